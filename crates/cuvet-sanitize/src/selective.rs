//! Tells which stores depend on data for whether or where they write, as those that fill a list through a counter do.
//!
//! This is a flow-insensitive taint analysis within the kernel's own function. Whatever comes from memory or from a call
//! is data, and the parameters and the thread's position are not. Every store in another function counts as selective.

use std::ops::Range;

use cuvet_ir::{Function, Op, Program, Space};

use crate::provenance::Plan;

/// The code that runs, or repeats, only for some outcomes of the branch at `index`. Paths meet again in the order of the
/// code, so that is the shortest stretch around the branch which no jump leaves.
fn controlled_by(function: &Function, index: usize) -> Range<usize> {
    let (mut stretch, mut seen) = (index..index + 1, index..index);
    while seen != stretch {
        let unseen = (stretch.start..seen.start).chain(seen.end..stretch.end);
        seen = stretch.clone();
        for op in unseen.map(|at| &function.code[at].op) {
            let end = matches!(op, Op::Exit | Op::Return).then_some(function.code.len());
            for target in op.targets().map(|label| label.0 as usize).chain(end) {
                stretch = stretch.start.min(target)..stretch.end.max(target);
            }
        }
    }
    stretch
}

pub(crate) fn assign(program: &Program, plan: &mut Plan) {
    plan.iter_mut().skip(1).flatten().for_each(|facts| facts.is_selective = true);
    let kernel = &program.functions[0];
    let (mut is_data, mut is_controlled) =
        (vec![false; kernel.register_count as usize], vec![false; kernel.code.len()]);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (index, instr) in kernel.code.iter().enumerate() {
            let guard = instr.guard.is_some_and(|guard| is_data[guard.reg.0 as usize]);
            let reads_data = instr.reads().any(|reg| is_data[reg.0 as usize]);
            if !is_controlled[index] && (guard || reads_data && matches!(instr.op, Op::Switch(_))) {
                is_controlled[controlled_by(kernel, index)].fill(true);
                has_changed = true;
            }
            let gives_data = match instr.op {
                Op::Load(access) => access.space != Space::Param,
                Op::Atomic(..) | Op::Texture(_) | Op::Call(_) | Op::System(_) => true,
                _ => false,
            };
            for reg in instr.dst.iter().filter(|_| gives_data || reads_data || is_controlled[index]) {
                has_changed |= !std::mem::replace(&mut is_data[reg.0 as usize], true);
            }
        }
    }
    for ((instr, facts), is_controlled) in kernel.code.iter().zip(&mut plan[0]).zip(is_controlled) {
        facts.is_selective =
            is_controlled || instr.src.first().and_then(|src| src.reg()).is_some_and(|reg| is_data[reg.0 as usize]);
    }
}
