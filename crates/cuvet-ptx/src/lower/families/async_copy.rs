//! `cp.async`. A copy is a load and a store whose agent is not the thread.

use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Access, Agent, AsyncOp, Op, Order, Queue, Scope, Sources, Src};

use super::mbarrier::Change;
use crate::lower::context::Lowering;
use crate::lower::place::{Named, Place};
use crate::lower::{Outcome, unknown};
use crate::syntax::{Operand, Type};

pub(in crate::lower) fn cp(cx: &mut Lowering) -> Outcome {
    cx.require("async")?;
    if cx.has("bulk") {
        return super::bulk::bulk(cx);
    }
    if cx.has("commit_group") {
        cx.ir.effect(Op::Async(AsyncOp::Commit(Queue::Copies)), ());
    } else if cx.has("wait_all") {
        [AsyncOp::Commit(Queue::Copies), AsyncOp::wait(Queue::Copies, 0)]
            .into_iter()
            .for_each(|op| cx.ir.effect(Op::Async(op), ()));
    } else if cx.has("wait_group") {
        let pending = cx.constant()?;
        cx.ir.effect(Op::Async(AsyncOp::wait(Queue::Copies, pending)), ());
    } else {
        return if cx.has("mbarrier") { arrive(cx) } else { copy(cx) };
    }
    Ok(())
}

/// `[barrier]`. Without `.noinc`, the arrival is one that it first added to those pending.
fn arrive(cx: &mut Lowering) -> Outcome {
    cx.require("arrive")?;
    cx.require("b64")?;
    let (arrivals, named) = (Src::Imm(cx.has("noinc").into()), cx.state_space());
    let barrier = cx.place(named)?;
    Change { arrivals, agent: Agent::AsyncCopy, ..Change::NONE }.apply(cx, &barrier, Order::Release(Scope::Block));
    Ok(())
}

fn by_copy(place: &Place, bytes: u32) -> Access {
    Access { agent: Agent::AsyncCopy, ..place.access(bytes, Order::Weak) }
}

fn move_bytes(cx: &mut Lowering, to: &Place, from: &Place, bytes: u32) {
    let load = by_copy(from, bytes);
    let data = cx.ir.results(Op::Load(load), load.data_words(), &from.base[..]);
    cx.ir.effect(Op::Store(by_copy(to, bytes)), (&to.base[..], &data[..]));
}

/// Takes the optional count of bytes to read, or the predicate that says to read none.
fn source_size(cx: &mut Lowering, size: u32) -> Outcome<Src> {
    let is_predicate = match cx.operands.first() {
        Some(Operand::Not(_)) => true,
        Some(operand) => matches!(cx.register(operand), Ok((_, Type::PREDICATE))),
        None => false,
    };
    if !is_predicate {
        return cx.word_or(size);
    }
    let ignored = cx.predicate()?;
    Ok(cx.ir.value(IntOp::Select, (ignored, 0, size)))
}

/// `[shared], [global], size[, source size]`. What the source does not supply is zero.
fn copy(cx: &mut Lowering) -> Outcome {
    cx.cache_hints()?;
    if (cx.state_space(), cx.state_space()) != (Named::SHARED, Named::Global) {
        return unknown("these state spaces");
    }
    let (to, from, size) = (cx.place(Named::SHARED)?, cx.place(Named::Global)?, cx.constant()?);
    if !matches!(size, 4 | 8 | 16) {
        return unknown("this size");
    }
    let present = source_size(cx, size)?;
    if present == Src::Imm(size) {
        move_bytes(cx, &to, &from, size);
        return Ok(());
    }
    cx.ir.effect(Op::Store(by_copy(&to, size)), (&to.base[..], &[Src::ZERO; 4][..size as usize / 4]));
    // The source may end where the copy does, so each bit of the length gets an access of its own.
    for piece in [16, 8, 4, 2, 1].into_iter().filter(|&piece| piece <= size) {
        let start = cx.ir.value(BitOp::And, (present, (2 * size - 1) & !(2 * piece - 1)));
        let to = Place { base: cx.ir.value(IntOp::Add, (to.base[0], start)).words(), ..to.clone() };
        let from = Place { base: cx.ir.pair(LongOp::Add, (&from.base[..], start, 0)).words(), ..from.clone() };
        let wanted = cx.field(present, piece.ilog2(), 1);
        cx.only_if(wanted, |cx| move_bytes(cx, &to, &from, piece));
    }
    Ok(())
}
