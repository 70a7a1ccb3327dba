//! Works out ahead of time how many warp instructions each stretch of code stands for.
//!
//! Each step holds a prefix sum of the PTX or SASS instructions before it. Running from one step to another adds the
//! difference, and a taken jump adds a constant, so nothing is counted instruction by instruction. The simplifier
//! keeps every origin and jump in its place, so simplified code counts as the code that was lowered does.
//!
//! An instruction that lowers to no IR at all, such as `NOP`, is not counted.

use cuvet_ir::{Instr, Label, Op};

use crate::state::{Action, Count, Step};

/// Sets the count of each of `steps`, which were compiled from `code`.
pub(super) fn assign(code: &[Instr], steps: &mut [Step]) {
    let mut is_counted: Vec<bool> =
        (0..code.len()).map(|pc| pc == 0 || code[pc].origin != code[pc - 1].origin).collect();
    // An instruction that loops within itself counts each time round, so that every loop reaches the limits.
    for (instr, pc) in code.iter().zip(0..) {
        instr.op.targets().filter(|label| label.0 <= pc).for_each(|label| is_counted[label.0 as usize] = true);
    }
    let mut before = vec![0];
    for (pc, &is_counted) in is_counted.iter().enumerate() {
        before.push(before[pc] + i32::from(is_counted));
    }
    for (pc, (instr, step)) in code.iter().zip(steps).enumerate() {
        step.count = Count { before: before[pc], is_counted: is_counted[pc], ..Count::default() };
        if let Op::Jump(Label(target)) = instr.op {
            step.count.if_taken = before[pc + 1] - before[target as usize];
            step.count.skips_exit = matches!(step.action, Action::Control(Op::Exit)) && is_counted[target as usize];
        }
    }
}
