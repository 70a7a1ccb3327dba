//! The barriers of a block and a cluster, and those that bring a warp's lanes together again.

use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{BarrierKind, Convergence, Op, Reg, Src};

use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::syntax::{File, Register};

/// The hidden register in which `BAR.RED` leaves its result for `B2R`.
const RESULT: &str = "barrier result";

/// `barrier[, thread count]`, and a predicate if `.RED`.
pub(in crate::lower) fn bar(cx: &mut Lowering) -> Outcome {
    cx.allow(&["DEFER_BLOCKING"]);
    let reduces = cx.has("RED");
    let kind = if reduces {
        cx.one_of(&[("POPC", BarrierKind::Count), ("AND", BarrierKind::All), ("OR", BarrierKind::Any)])?
    } else {
        cx.one_of(&[("SYNC", BarrierKind::Sync), ("ARV", BarrierKind::Arrive)])?
    };
    let barrier = cx.word()?;
    let mut threads = if cx.peek().is_some() && !cx.next_is_predicate() { cx.word()? } else { Src::ZERO };
    // When both are in registers it is the same one, with the count in its high half.
    if barrier.reg().is_some() && threads == barrier {
        threads = cx.ir.value(BitOp::ShiftRightUnsigned, (threads, 16));
    }
    let barrier = cx.ir.value(BitOp::And, (barrier, 0xf));
    if reduces {
        let (predicate, result) = (cx.predicate()?, cx.hidden(RESULT));
        cx.ir.emit(Op::Barrier(kind), &[result], (barrier, threads, predicate));
    } else {
        cx.ir.effect(Op::Barrier(kind), (barrier, threads));
    }
    Ok(())
}

/// `count[, p]`
pub(in crate::lower) fn b2r(cx: &mut Lowering) -> Outcome {
    cx.require("RESULT")?;
    let (d, p, result) = (cx.destination()?, cx.optional_predicate_destination()?, cx.hidden(RESULT));
    let holds = cx.ir.value(IntOp::NotEqual, (result, 0));
    cx.write(p, holds)?;
    cx.write(d, result)
}

/// An arrival that releases has a `MEMBAR` before it.
pub(in crate::lower) fn cluster_arrive(cx: &mut Lowering) -> Outcome {
    cx.ir.effect(Op::ClusterArrive { releases: false }, ());
    Ok(())
}

pub(in crate::lower) fn cluster_wait(cx: &mut Lowering) -> Outcome {
    cx.ir.effect(Op::ClusterWait, ());
    Ok(())
}

fn convergence_barrier(cx: &mut Lowering) -> Outcome<Reg> {
    // They say whether the code after the meeting relies on it. Here the lanes always meet if they can.
    cx.allow(&["RECONVERGENT", "RELIABLE"]);
    let operand = cx.take()?;
    match operand.register() {
        Some(Register { file: File::Barrier, number: Some(number) }) => {
            Ok(cx.registers.numbered(&mut cx.ir, File::Barrier, number))
        }
        _ => operand.rejected(),
    }
}

/// `[condition,] barrier, where the lanes will meet`
pub(in crate::lower) fn bssy(cx: &mut Lowering) -> Outcome {
    let (condition, barrier) = (cx.optional_condition()?, convergence_barrier(cx)?);
    cx.local_label()?;
    cx.only_if(condition, |cx| cx.ir.emit(Op::Converge(Convergence::Begin), &[barrier], ()));
    Ok(())
}

fn converge(cx: &mut Lowering, step: Convergence) -> Outcome {
    let (condition, barrier) = (cx.optional_condition()?, convergence_barrier(cx)?);
    cx.only_if(condition, |cx| cx.ir.effect(Op::Converge(step), barrier));
    Ok(())
}

/// `[condition,] barrier`
pub(in crate::lower) fn bsync(cx: &mut Lowering) -> Outcome {
    cx.group = None;
    converge(cx, Convergence::Wait)
}

/// `[condition,] barrier`
pub(in crate::lower) fn leave(cx: &mut Lowering) -> Outcome {
    converge(cx, Convergence::Leave)
}

/// `barrier, a` or `d, barrier`: how a callee saves and restores its caller's barriers.
pub(in crate::lower) fn bmov(cx: &mut Lowering) -> Outcome {
    cx.require("32")?;
    if cx.peek().and_then(|operand| operand.register()).is_some_and(|register| register.file == File::Barrier) {
        let (barrier, a) = (convergence_barrier(cx)?, cx.word()?);
        cx.ir.assign(barrier, a);
        return Ok(());
    }
    let (d, barrier) = (cx.destination()?, convergence_barrier(cx)?);
    cx.write(d, barrier)?;
    if cx.has("CLEAR") {
        cx.writes.push((barrier, Src::ZERO, false));
    }
    Ok(())
}
