//! Live-variable analysis: a backward dataflow pass over basic blocks, iterated to a fixed point on bit sets.
//!
//! It covers only the slots that cross from one basic block to another. A guarded write does not kill a variable.

use cuvet_ir::{Function, Instr};

use super::slots::{SlotMap, kills};
use crate::state::Liveness;

/// For each instruction, whether a basic block starts there. Threads stop and rejoin only between them.
pub(super) fn basic_block_starts(function: &Function) -> Vec<bool> {
    let mut starts = vec![false; function.code.len() + 1];
    starts[0] = true;
    for (index, instr) in function.code.iter().enumerate() {
        starts[index + 1] |= instr.op.ends_basic_block();
        instr.op.targets().for_each(|label| starts[label.0 as usize] = true);
    }
    starts.pop();
    starts
}

impl Liveness {
    pub(super) fn new(function: &Function, temporary: &[bool], starts: &[bool], slots: &SlotMap) -> Liveness {
        let code = &function.code;
        let firsts: Vec<usize> = (0..code.len()).filter(|&index| starts[index]).collect();
        let basic_block_of = starts.iter().scan(0, |count, &starts| {
            *count += u32::from(starts);
            Some(*count - 1)
        });
        let words = (slots.crossing_count as usize).div_ceil(64);
        let sets = vec![0; words * firsts.len()];
        let mut liveness = Liveness { basic_block_of: basic_block_of.collect(), words, sets, at_entry: Vec::new() };

        let mut live = vec![0; words];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (basic_block, &first) in firsts.iter().enumerate().rev() {
                let end = firsts.get(basic_block + 1).copied().unwrap_or(code.len());
                liveness.after(code, end, &mut live);
                for instr in code[first..end].iter().rev() {
                    let killed = instr.dst.iter().filter(|&&reg| kills(instr, reg, temporary));
                    for slot in killed.filter_map(|&reg| slots.crossing(reg)) {
                        live[slot as usize / 64] &= !(1 << (slot % 64));
                    }
                    for slot in instr.reads().filter_map(|reg| slots.crossing(reg)) {
                        live[slot as usize / 64] |= 1 << (slot % 64);
                    }
                }
                let stored = &mut liveness.sets[basic_block * words..][..words];
                changed |= *stored != live[..];
                stored.copy_from_slice(&live);
            }
        }
        liveness.at_entry = liveness.slots_at(0).collect();
        liveness
    }

    /// Sets `live` to the slots that are needed after the basic block that ends before `end`.
    pub(super) fn after(&self, code: &[Instr], end: usize, live: &mut Vec<u64>) {
        live.clear();
        live.resize(self.words, 0);
        code[end - 1]
            .successors(end as u32 - 1)
            .filter(|&next| next < code.len() as u32)
            .for_each(|next| self.add_to(live, next));
    }
}
