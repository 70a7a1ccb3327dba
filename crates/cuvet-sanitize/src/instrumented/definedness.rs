//! Adds a trap for each read of a variable that has not been written.
//!
//! Most variables are written on every path to their reads. Each other gets a flag, which is clear when its call starts
//! and once its lifetime has ended.

use cuvet_ir::{Guard, Reg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::body::{Body, MOVE, Register, UNWRITE};

/// The search is given up if more registers than this are live at the average instruction.
const MOST_LIVE: usize = 512;

/// Gives for each register whether some path reads it first, or `None` if that takes too long to tell.
pub(super) fn insert_checks(body: &mut Body) -> Option<Vec<bool>> {
    let may_be_unwritten = live_at_entry(body)?;
    let (mut flags, mut cleared_at) = (FxHashMap::default(), FxHashMap::<u32, Vec<Reg>>::default());
    for index in (0..may_be_unwritten.len()).filter(|&index| may_be_unwritten[index]) {
        let Register { call, is_variable: true } = body.registers[index] else { continue };
        let flag = Reg(body.registers.len() as u32);
        body.registers.push(Register { call, is_variable: true });
        flags.insert(Reg(index as u32), flag);
        cleared_at.entry(body.calls[call].entry).or_default().push(flag);
    }
    body.rewrite(|out, _, instr| {
        cleared_at.get(&instr.origin).into_iter().flatten().for_each(|&flag| out.push(MOVE, None, &[flag], 0));
        instr.reads().filter_map(|reg| flags.get(&reg)).for_each(|&reg| out.trap(Some(Guard { reg, negated: true })));
        let writes = instr.op != UNWRITE;
        for &flag in instr.dst.iter().filter_map(|reg| flags.get(reg)) {
            out.push(MOVE, instr.guard, &[flag], u32::from(writes));
        }
        out.code.extend(writes.then_some(instr));
    });
    Some(may_be_unwritten)
}

/// Searches backward from the reads of each register, as far as its writes.
fn live_at_entry(body: &Body) -> Option<Vec<bool>> {
    let mut predecessors = vec![SmallVec::<[u32; 2]>::new(); body.code.len()];
    for (instr, index) in body.code.iter().zip(0..) {
        instr.successors(index).for_each(|next| predecessors[next as usize].push(index));
    }
    // For each instruction, the last register whose search has come to it.
    let mut seen = vec![None; body.code.len()];
    let mut steps_left = MOST_LIVE * body.code.len();
    let search = |(mut pending, reg): (SmallVec<[u32; 4]>, Reg)| {
        while let Some(index) = pending.pop() {
            steps_left = steps_left.checked_sub(1)?;
            if index == 0 {
                return Some(true);
            }
            for &earlier in &predecessors[index as usize] {
                let instr = &body.code[earlier as usize];
                let is_written = instr.guard.is_none() && instr.dst.contains(&reg);
                if is_written && instr.op == UNWRITE {
                    return Some(true);
                }
                if !is_written && seen[earlier as usize].replace(reg) != Some(reg) {
                    pending.push(earlier);
                }
            }
        }
        Some(false)
    };
    body.mentions(|instr| instr.reads()).into_iter().zip((0..).map(Reg)).map(search).collect()
}
