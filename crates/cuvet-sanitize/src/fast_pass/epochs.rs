//! Who last wrote and read each word, in so little detail that it is cheap. It misses no race, and suspects many
//! accesses that fences, flags or warp operations have ordered.
//!
//! Each stretch of a block between two barriers, a phase, gets a range of numbers, and each thread one of them.
//! A stamp is that number, with the access's width in its two low bits.

use cuvet_device::memory::Storage;
use cuvet_engine::{AddressRun, RawAccess, Simd};
use cuvet_ir::{Op, Scope, Space};

use crate::racecheck::scope_of;

/// Numbers that a phase has beyond one for each thread.
pub(super) const SPARE_NUMBERS: u32 = 5;
/// In place of a width: several readers or, one number higher, atomics.
const SEVERAL: u32 = 3;
const ATOMIC: u32 = 4 + SEVERAL;
const CHUNK: usize = 16;

pub(crate) struct ShadowEpochs {
    writes: Storage,
    reads: Storage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AccessKind {
    Read,
    Write,
    Atomic,
}

impl AccessKind {
    /// An atomic whose scope may leave out another block counts as a write.
    pub(super) fn of(op: &Op) -> AccessKind {
        match op {
            Op::Load(_) => AccessKind::Read,
            Op::Atomic(access, _)
                if access.space == Space::Shared
                    || scope_of(access.order).is_none_or(|scope| scope >= Scope::Device) =>
            {
                AccessKind::Atomic
            }
            _ => AccessKind::Write,
        }
    }
}

/// The first stamp of the launch, of the block, and of the block's present phase.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub(super) launch: u32,
    pub(super) block: u32,
    pub(super) phase: u32,
}

impl Times {
    /// Whether no barrier or launch has come between.
    #[inline(always)]
    fn is_live(self, stamp: u32) -> bool {
        (stamp >= self.launch) & (stamp.wrapping_sub(self.block) >= self.phase - self.block)
    }

    /// What stands for a live stamp and ours together. If that is another block's, no barrier ends it.
    #[inline(always)]
    fn merged(self, stamp: u32, own: u32, marker: u32) -> u32 {
        if stamp.wrapping_sub(self.phase) < own { self.phase + marker } else { self.launch + marker }
    }

    /// Updates one word's stamps. Whether the access may race.
    #[inline(always)]
    fn touch(self, touch: AccessKind, mine: u32, own: u32, written: &mut u32, read: &mut u32) -> bool {
        let is_others = |stamp: u32| self.is_live(stamp) & (stamp != mine);
        let (other_wrote, other_read) = (is_others(*written), is_others(*read));
        match touch {
            AccessKind::Read => {
                *read = if other_read { self.merged(*read, own, SEVERAL) } else { mine };
                other_wrote
            }
            AccessKind::Write => {
                *written = mine;
                other_wrote | other_read
            }
            AccessKind::Atomic => {
                let was_plain = *written & 3 != SEVERAL;
                // A plain write that this atomic follows may still race with another block's, as a read would.
                *read = if was_plain & (*written >= self.launch) & !self.is_live(*read) { *written } else { *read };
                *written = if other_wrote { self.merged(*written, own, ATOMIC) } else { self.phase + ATOMIC };
                other_wrote & was_plain | other_read
            }
        }
    }
}

/// One instruction's accesses.
#[derive(Clone, Copy)]
pub(super) struct EpochUpdate {
    pub(super) touch: AccessKind,
    pub(super) times: Times,
    pub(super) bytes: u32,
    pub(super) first_thread: u32,
    /// How many stamps a phase has.
    pub(super) own: u32,
    pub(super) simd: Simd,
}

impl ShadowEpochs {
    pub(crate) fn new(bytes: u64) -> Option<Self> {
        let size = bytes.next_multiple_of(4) as usize + 4;
        Some(ShadowEpochs { writes: Storage::zeroed(size)?, reads: Storage::zeroed(size)? })
    }

    #[inline(always)]
    fn word(&self, how: &EpochUpdate, offset: usize, mine: u32) -> bool {
        let (old_written, old_read): (u32, u32) = (self.writes.get(offset), self.reads.get(offset));
        let (mut written, mut read) = (old_written, old_read);
        let may_race = how.times.touch(how.touch, mine, how.own, &mut written, &mut read);
        if read != old_read {
            self.reads.set(offset, read);
        }
        if written != old_written {
            self.writes.set(offset, written);
        }
        may_race
    }

    /// Whether any of the run's accesses may race. `offset` is that of its address.
    #[inline(always)]
    pub(super) fn run(&self, how: &EpochUpdate, offset: usize, run: AddressRun) -> bool {
        let thread = how.first_thread + run.lane as u32;
        let stamp = |thread: u32, width: u32| how.times.phase + ((thread + SPARE_NUMBERS) << 2 | width);
        if how.bytes < 4 {
            // Neighbours in one word get one stamp: if that is equal, then so are the threads or else the bytes differ.
            return (0..run.count).fold(false, |may_race, lane| {
                let at = offset + lane * run.stride as usize;
                let mine = stamp(thread + lane as u32, how.bytes) - ((at as u32 % 4 / how.bytes) << 2);
                may_race | self.word(how, at & !3, mine)
            });
        }
        let words = how.bytes as usize / 4;
        if run.stride == 0 || run.count == 1 {
            // A second lane shows all that more of them would.
            let lanes = 0..run.count.min(2) as u32;
            return lanes.fold(false, |any, lane| {
                (0..words).fold(any, |any, word| any | self.word(how, offset + 4 * word, stamp(thread + lane, 0)))
            });
        }
        let (count, shift, first) = (run.count * words, words.trailing_zeros(), stamp(thread, 0));
        let whole = count / CHUNK * CHUNK;
        let in_chunks = whole > 0
            && how.simd.run(
                &mut (),
                #[inline(always)]
                |(), _| match how.touch {
                    AccessKind::Read => self.chunks(AccessKind::Read, how, offset, whole, first, shift),
                    AccessKind::Write => self.chunks(AccessKind::Write, how, offset, whole, first, shift),
                    AccessKind::Atomic => self.chunks(AccessKind::Atomic, how, offset, whole, first, shift),
                },
            );
        (whole..count)
            .fold(in_chunks, |any, word| any | self.word(how, offset + 4 * word, first + ((word as u32 >> shift) << 2)))
    }

    #[inline(always)]
    fn chunks(
        &self,
        touch: AccessKind,
        how: &EpochUpdate,
        offset: usize,
        words: usize,
        first: u32,
        shift: u32,
    ) -> bool {
        let (writes, reads, times, own) = (self.writes.bytes(offset), self.reads.bytes(offset), how.times, how.own);
        let mut may_race = [0u32; CHUNK];
        for start in (0..words).step_by(CHUNK) {
            let (mut written, mut read) =
                (writes.get_run::<u32, CHUNK>(4 * start), reads.get_run::<u32, CHUNK>(4 * start));
            for word in 0..CHUNK {
                let mine = first + (((start + word) as u32 >> shift) << 2);
                may_race[word] |= u32::from(times.touch(touch, mine, own, &mut written[word], &mut read[word]));
            }
            if touch != AccessKind::Write {
                reads.set_run(4 * start, read);
            }
            if touch != AccessKind::Read {
                writes.set_run(4 * start, written);
            }
        }
        may_race.iter().fold(0, |any, word| any | word) != 0
    }
}
