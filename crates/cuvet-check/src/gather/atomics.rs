//! Whether a launch's result depends on the order of its atomics.

use cuvet_engine::{Kernel, Schedule};
use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Op, Pure};

use crate::compare::{Difference, RunResult};
use crate::replay::Replayer;
use crate::variants::LoweredKernel;

/// Both levels may happen to take atomics in the same order, and a GPU need not.
pub(super) fn depends_on_order_of_atomics(replayer: &Replayer, code: &LoweredKernel, forward: RunResult) -> bool {
    let backward = || replayer.replay_with(code, &Schedule { backward: true, ..replayer.schedule }, None);
    code.kernel.program().uses(Op::is_atomic)
        && backward().is_ok_and(|replay| !Difference::between(forward, replay.result()).is_empty())
}

/// Whether the order of its threads cannot show, unless they race. Nothing then reads an atomic's result or polls, and all
/// atomics are one operation that is commutative and associative.
pub(super) fn has_one_result(kernel: &Kernel) -> bool {
    use IntOp::{MaxSigned, MaxUnsigned, MinSigned, MinUnsigned};
    let code = kernel.program().functions.iter().flat_map(|function| &function.code);
    let mut updates = code.filter(|instr| instr.op.is_atomic()).map(|instr| match instr.op {
        Op::Atomic(_, update) => Some(update.global).filter(|op| {
            matches!(op, Pure::Int(IntOp::Add | MinSigned | MinUnsigned | MaxSigned | MaxUnsigned))
                || matches!(op, Pure::Long(LongOp::Add) | Pure::Bit(BitOp::And | BitOp::Or | BitOp::Xor))
        }),
        _ => None,
    });
    !kernel.polls() && updates.next().is_none_or(|first| first.is_some() && updates.all(|other| other == first))
}
