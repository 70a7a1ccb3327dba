//! Spares a kernel the work that is the same in every block, or whose result nothing reads.
//!
//! It makes one pass each of constant and copy propagation, with launch-invariant code hoisted to a prologue, and of
//! dead-code elimination. Control flow is left alone. Each instruction keeps its index, and each that stays finds the
//! same values in its sources. A `Move` may come to have any number of words, or none.

mod dead;
mod forward;
mod fuse;
mod reach;

use cuvet_ir::pure::IntOp;
use cuvet_ir::{Function, Instr, Op, Pure, Space, Special};

const MOVE: Op = Op::Pure(Pure::Int(IntOp::Move));

/// Gives the new function, and the instructions to run once for each group. Their results are its parameters.
pub(super) fn simplify(kernel: &Function) -> (Function, Vec<Instr>) {
    let mut function = Function {
        code: kernel.code.clone(),
        register_count: kernel.register_count,
        variables: kernel.variables.clone(),
        ..Function::default()
    };
    let mut prologue = forward::propagate(&mut function);
    dead::remove(&mut function, &mut prologue);
    function.parameters = prologue.iter().flat_map(|instr| instr.dst.iter().copied()).collect();
    (function, prologue)
}

/// Whether the instruction may be replaced or dropped. Its results then depend on its sources and the launch alone,
/// and it cannot fail.
pub(crate) fn may_change(instr: &Instr) -> bool {
    use Special::*;
    match &instr.op {
        Op::Pure(op) => op.divisor_words() == 0,
        Op::Load(access) if matches!(access.space, Space::Param | Space::Table(_)) => instr.src[0]
            .imm()
            .is_some_and(|base| base.wrapping_add_signed(access.offset) % u32::from(access.bytes) == 0),
        Op::Special(special) => matches!(
            special,
            ThreadId(_) | BlockDim(_) | GridDim(_) | ClusterCount(_) | ClusterDim(_) | ClusterSize | LaneId | WarpId
        ),
        _ => false,
    }
}
