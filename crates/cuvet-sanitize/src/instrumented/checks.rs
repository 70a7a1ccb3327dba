//! Adds a trap for undefined arithmetic, for an index at the end of its array, and for what the filter cannot follow.

use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Guard, Instr, Op, Reg, Src};

use super::body::{Body, Emitter};
use crate::{LaunchContext, subscripts};

pub(super) fn insert(context: &LaunchContext, body: &mut Body) {
    let ends = subscripts::allowed_ends(context);
    body.rewrite(|out, _, instr| {
        let Some(point) = out.place.point else { return out.code.push(instr) };
        match instr.op {
            Op::Hook(_) | Op::Call(_) | Op::System(_) | Op::Bulk(_) | Op::WarpgroupMma(_) => {
                return out.trap(instr.guard);
            }
            Op::Pure(op) if op.divisor_words() > 0 => {
                let divisor = &instr.src[instr.src.len() - op.divisor_words()..];
                let bits = divisor.iter().copied().reduce(|low, high| out.value(BitOp::Or, (low, high)).into());
                let is_zero = out.value(IntOp::Equal, (bits.unwrap_or(Src::ZERO), 0));
                trap_if(out, &instr, is_zero);
            }
            _ if let Some(&end) = ends.get(&point) => {
                let is_at_end = out.value(IntOp::Equal, (instr.src[0], end));
                trap_if(out, &instr, is_at_end);
            }
            _ => {}
        }
        out.code.push(instr);
    });
}

/// For the lanes that execute `instr`.
fn trap_if(out: &mut Emitter, instr: &Instr, condition: Reg) {
    let reg = match instr.guard {
        None => condition,
        Some(Guard { reg, negated: false }) => out.value(IntOp::Select, (reg, condition, 0)),
        Some(Guard { reg, negated: true }) => out.value(IntOp::Select, (reg, 0, condition)),
    };
    out.trap(Some(Guard { reg, negated: false }));
}
