//! `cp.async`. A copy is a load and a store whose agent is not the thread.

use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Access, Agent, AsyncOp, Op, Order, Queue, Sources, Space, Src};

use super::memory::{CACHE_HINTS, Place};
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};

fn by_copy(place: &Place, bytes: u8) -> Access {
    Access { agent: Agent::AsyncCopy, ..place.access(bytes, Order::Weak) }
}

pub(in crate::lower) fn ldgdepbar(cx: &mut Lowering) -> Outcome {
    cx.ir.effect(Op::Async(AsyncOp::Commit(Queue::Copies)), ());
    Ok(())
}

/// `[scoreboard, count][, {scoreboards}]`. Groups of copies count on the first scoreboard. The others are for
/// instructions that here complete before the next.
pub(in crate::lower) fn depbar(cx: &mut Lowering) -> Outcome {
    if cx.has("LE") {
        let (is_first, pending) = (cx.name()? == "SB0", cx.integer()? as u32);
        for queue in [Queue::Copies, Queue::BulkCopies].into_iter().filter(|_| is_first) {
            cx.ir.effect(Op::Async(AsyncOp::wait(queue, pending)), ());
        }
    }
    if cx.peek().is_some() {
        cx.name()?;
    }
    Ok(())
}

fn copy(cx: &mut Lowering, to: &Place, from: &Place, bytes: u8) {
    let load = by_copy(from, bytes);
    let data = cx.ir.results(Op::Load(load), load.data_words(), &from.base[..]);
    cx.ir.effect(Op::Store(by_copy(to, bytes)), (&to.base[..], &data[..]));
}

/// `[shared], [global][, read]`. It stores zeros if `read` is false. With `.ZFILL`, the low bits of the global
/// address count the bytes at the end that are zeros too.
pub(in crate::lower) fn ldgsts(cx: &mut Lowering) -> Outcome {
    cx.allow(CACHE_HINTS);
    let ((bytes, _), partial) = (cx.size(), cx.has("ZFILL"));
    let (to, from, read) = (cx.place(Space::Shared)?, cx.place(Space::Global)?, cx.optional_condition()?);
    if bytes < 4 {
        return unknown("this size");
    }
    if partial || read.known() != Some(true) {
        let zeros = &[Src::ZERO; 4][..usize::from(bytes / 4)];
        cx.ir.effect(Op::Store(by_copy(&to, bytes)), (&to.base[..], zeros));
    }
    if !partial {
        cx.only_if(read, |cx| copy(cx, &to, &from, bytes));
        return Ok(());
    }

    let size = u32::from(bytes);
    let [low, high] = cx.whole_address(&from);
    let (missing, aligned) = (cx.ir.value(BitOp::And, (low, size - 1)), cx.ir.value(BitOp::And, (low, !(size - 1))));
    let present = cx.ir.value(IntOp::Sub, (size, missing));
    let present = cx.select(read, present, Src::ZERO);
    // The source may end where the copy does, so each bit of the length gets an access of its own.
    for piece in [16, 8, 4, 2, 1].into_iter().filter(|&piece| piece <= size) {
        let wanted = cx.ir.value(BitOp::And, (present, piece));
        let start = cx.ir.value(BitOp::And, (present, !(2 * piece - 1)));
        let to = Place { base: cx.ir.value(IntOp::Add, (to.base[0], start)).words(), ..to.clone() };
        let from =
            Place { space: Space::Global, base: (cx.ir.value(BitOp::Or, (aligned, start)), high).words(), offset: 0 };
        let wanted = cx.ir.value(IntOp::NotEqual, (wanted, 0));
        cx.only_if(wanted.into(), |cx| copy(cx, &to, &from, piece as u8));
    }
    Ok(())
}
