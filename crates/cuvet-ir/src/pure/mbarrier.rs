//! The word of an mbarrier, laid out as the hardware has it, because ptxas builds and reads it with plain arithmetic.
//!
//! From the top: the phase's parity (1 bit), minus the arrivals still pending (20), a spare bit, minus the bytes
//! still awaited (21), minus the arrivals that each phase expects (20), and a spare bit.

const COUNT_MASK: u64 = (1 << 20) - 1;
const BYTES_MASK: u64 = (1 << 21) - 1;
const EXPECTED_SHIFT: u32 = 1;
const BYTES_SHIFT: u32 = 21;
const PENDING_SHIFT: u32 = 43;
const PHASE: u64 = 1 << 63;

fn update(old: u64, arrivals: u32, leaving: u32, awaited: u32) -> u64 {
    let expected = (old >> EXPECTED_SHIFT).wrapping_add(leaving.into()) & COUNT_MASK;
    let bytes = (old >> BYTES_SHIFT).wrapping_sub(awaited.into()) & BYTES_MASK;
    let pending = (old >> PENDING_SHIFT).wrapping_add(arrivals.into()) & COUNT_MASK;
    let (phase, pending) = if pending == 0 && bytes == 0 { (!old & PHASE, expected) } else { (old & PHASE, pending) };
    phase | pending << PENDING_SHIFT | bytes << BYTES_SHIFT | expected << EXPECTED_SHIFT
}

/// The fields of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MbarrierState {
    pub parity: u32,
    pub expected: u32,
    pub pending: u32,
    /// Negative if more bytes have come than were expected.
    pub awaited_bytes: i32,
}

impl From<u64> for MbarrierState {
    fn from(word: u64) -> Self {
        let count = |shift: u32| ((word >> shift).wrapping_neg() & COUNT_MASK) as u32;
        let spare = BYTES_MASK.leading_zeros();
        let awaited_bytes = (((word >> BYTES_SHIFT).wrapping_neg() << spare) as i64 >> spare) as i32;
        Self {
            parity: (word >> 63) as u32,
            expected: count(EXPECTED_SHIFT),
            pending: count(PENDING_SHIFT),
            awaited_bytes,
        }
    }
}

operations! {
    /// A phase is over when the word's top bit differs from that of a state taken during it.
    MbarrierOp;

    /// The word of a barrier whose phases each expect `count` arrivals.
    Initial(count: u32) -> u64 {
        let negated = u64::from(count.wrapping_neg()) & COUNT_MASK;
        negated << PENDING_SHIFT | negated << EXPECTED_SHIFT
    }
    /// An atomic update: counts `arrivals`, expects `leaving` fewer in later phases, and awaits `awaited` more bytes,
    /// or fewer if that is negative. The phase ends once nothing is pending or awaited.
    Update(old: u64, arrivals: u32, leaving: u32, awaited: u32) -> u64 { update(old, arrivals, leaving, awaited) }
    PendingCount(state: u64) -> u32 { MbarrierState::from(state).pending }
}
