//! Barriers that are 64-bit words in shared memory.

use cuvet_ir::pure::{BitOp, IntOp, MbarrierOp};
use cuvet_ir::{Access, Agent, Op, Order, Scope, Sources, Space, Src, Update};

use super::atomic::integer_reduction;
use super::memory::Place;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::Kind;

const ORDER: Order = Order::AcquireRelease(Scope::Cluster);

/// Counts arrivals, lowers later phases' count by `leaving`, and adds to the bytes awaited. Gives the old word.
/// `counts` are the operands of [`MbarrierOp::Update`].
fn update(cx: &mut Lowering, barrier: &Place, counts: [Src; 3], agent: Agent) -> Words {
    let op = Op::Atomic(Access { agent, ..barrier.access(8, ORDER) }, Update::everywhere(MbarrierOp::Update));
    cx.ir.results(op, 2, (&barrier.base[..], &counts[..]))
}

pub(in crate::lower) fn syncs(cx: &mut Lowering) -> Outcome {
    type Handler = fn(&mut Lowering) -> Outcome;
    let variants: [(&str, Handler); 4] =
        [("EXCH", initialise), ("ARRIVE", arrive), ("PHASECHK", test_phase), ("CCTL", invalidate)];
    cx.one_of(&variants)?(cx)
}

/// `URZ, [barrier], word`
fn initialise(cx: &mut Lowering) -> Outcome {
    cx.require("64")?;
    if cx.destination()?.number.is_some() {
        return unknown("a result");
    }
    cx.set_uniform(false);
    let (barrier, word) = (cx.place(Space::Shared)?, cx.words(2)?);
    cx.ir.effect(Op::Store(barrier.access(8, Order::Weak)), (&barrier.base[..], &word[..]));
    Ok(())
}

/// `state, [barrier], count`. In `.A1T0` and its kin, `A` gives the arrivals and `T` the bytes to await: `R` means
/// `count`, and `X` that `count` bytes have come. The default is `.A1TR`.
fn arrive(cx: &mut Lowering) -> Outcome {
    cx.require("TRANS64")?;
    // `.RED` has no result.
    cx.allow(&["RED"]);
    let (d, barrier, count) = (cx.destination()?, cx.place(Space::Shared)?, cx.word()?);
    let (zero, one, completed) = (Src::ZERO, Src::Imm(1), cx.ir.value(IntOp::Sub, (0, count)));
    let variants = [
        ("A1T0", (one, zero)),
        ("ART0", (count, zero)),
        ("A0T1", (zero, one)),
        ("A0TR", (zero, count)),
        ("A0TX", (zero, completed)),
    ];
    let (arrivals, awaited) = cx.choice(&variants).unwrap_or((one, count));
    let leaving = if cx.has("OPTOUT") { arrivals } else { zero };
    let mut state = update(cx, &barrier, [arrivals, leaving, awaited], Agent::Thread);
    // With `.TMASK`, the low word names the lanes whose arrivals the high word does not count. Here it counts all.
    if cx.has("TMASK") {
        state[0] = zero;
    }
    cx.write(d, &state[..])
}

/// `p, [barrier], state`: whether the phase in the top bit of `state` is over.
fn test_phase(cx: &mut Lowering) -> Outcome {
    cx.require("TRANS64")?;
    // The hardware may wait a while before it answers no.
    cx.allow(&["TRYWAIT"]);
    let (p, barrier, state) = (cx.predicate_destination()?, cx.place(Space::Shared)?, cx.word()?);
    let word = cx.ir.results(Op::Load(barrier.access(8, Order::Acquire(Scope::Cluster))), 2, &barrier.base[..]);
    let changes = cx.ir.value(BitOp::Xor, (word[1], state));
    let is_over = cx.ir.value(BitOp::ShiftRightUnsigned, (changes, 31));
    cx.write(p, is_over)
}

/// `[barrier]`: drops it from the barrier unit's cache.
fn invalidate(cx: &mut Lowering) -> Outcome {
    cx.require("IV")?;
    cx.place(Space::Shared).map(drop)
}

/// `[barrier]`: once this thread's copies are done, arrives or reports one byte.
pub(in crate::lower) fn arrives(cx: &mut Lowering) -> Outcome {
    cx.require("LDGSTSBAR")?;
    cx.require("64")?;
    let (counts, barrier) = (cx.choice(&[("ARVCNT", (1, 0)), ("TRANSCNT", (0, u32::MAX))]), cx.place(Space::Shared)?);
    match counts {
        Some((arrivals, awaited)) => update(cx, &barrier, [arrivals, 0, awaited].map(Src::Imm), Agent::AsyncCopy),
        None => arrive_before_sm_90(cx, &barrier),
    };
    Ok(())
}

/// One arrival, which gives the old word. There the low half is 2^30 less the arrivals that each phase expects, and the
/// high half is 2^31 less those still pending, so that the last one carries into the phase's bit.
pub(super) fn arrive_before_sm_90(cx: &mut Lowering, barrier: &Place) -> Words {
    const COUNT: u32 = (1 << 31) - 1;
    let add = || Op::Atomic(barrier.plus(4).access(4, ORDER), Update::everywhere(IntOp::Add));
    let low = cx.ir.results(Op::Load(barrier.access(4, Order::Relaxed(Scope::Cluster))), 1, &barrier.base[..])[0];
    let high = cx.ir.results(add(), 1, (&barrier.base[..], 1))[0];
    let (count, refill) = (cx.ir.value(BitOp::And, (high, COUNT)), cx.ir.value(IntOp::Add, (low, 1 << 30)));
    let is_last = cx.ir.value(IntOp::Equal, (count, COUNT));
    cx.only_if(is_last.into(), |cx| cx.ir.effect(add(), (&barrier.base[..], refill)));
    (low, high).words()
}

/// Takes a register pair that holds two shared addresses: a destination and the barrier that is told of its bytes.
fn destination_and_barrier(cx: &mut Lowering) -> Outcome<[Place; 2]> {
    let operand = cx.take()?;
    let Kind::Memory(address) = operand.kind else { return operand.rejected() };
    let (Some((pair, "64")), None, 0) = (address.general, address.uniform, address.offset) else {
        return operand.rejected();
    };
    let bases = [cx.register(pair, 0)?, cx.register(pair, 1)?];
    Ok(bases.map(|base| Place { space: Space::Shared, base: base.words(), offset: 0 }))
}

fn complete(cx: &mut Lowering, barrier: &Place, bytes: u8) {
    update(cx, barrier, [Src::ZERO, Src::ZERO, Src::Imm(u32::from(bytes).wrapping_neg())], Agent::Thread);
}

/// `[destination and barrier], data`: `st.async`.
pub(in crate::lower) fn stas(cx: &mut Lowering) -> Outcome {
    let ((bytes, _), [to, barrier]) = (cx.size(), destination_and_barrier(cx)?);
    let access = to.access(bytes, Order::Weak);
    let data = cx.words(access.data_words())?;
    cx.ir.effect(Op::Store(access), (&to.base[..], &data[..]));
    complete(cx, &barrier, bytes);
    Ok(())
}

/// `[destination and barrier], data`: `red.async`.
pub(in crate::lower) fn redas(cx: &mut Lowering) -> Outcome {
    let ((op, words), [to, barrier]) = (integer_reduction(cx)?, destination_and_barrier(cx)?);
    let (access, data) = (to.access(4 * words as u8, Order::Relaxed(Scope::Cluster)), cx.words(words)?);
    cx.ir.effect(Op::Atomic(access, Update::everywhere(op)), (&to.base[..], &data[..]));
    complete(cx, &barrier, access.bytes);
    Ok(())
}
