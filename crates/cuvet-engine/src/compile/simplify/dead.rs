//! Dead-code elimination: drops the results that nothing reads.
//!
//! Liveness is computed once, so a chain of dead instructions that spans basic blocks may stay.

use cuvet_ir::{Function, Instr, Reg};

use super::{MOVE, may_change};
use crate::compile::liveness::basic_block_starts;
use crate::compile::slots::{SlotMap, kills};
use crate::state::Liveness;

pub(super) fn remove(function: &mut Function, prologue: &mut Vec<Instr>) {
    let (temporary, starts) = (function.temporaries(), basic_block_starts(function));
    let slots = SlotMap::new(function, &temporary, &starts);
    let liveness = Liveness::new(function, &temporary, &starts, &slots);
    let mut is_per_warp = vec![false; temporary.len()];
    function
        .code
        .iter()
        .filter(|instr| instr.per_warp)
        .flat_map(|instr| &instr.dst)
        .for_each(|reg| is_per_warp[reg.0 as usize] = true);

    // What the rest of the basic block does first with a register: the basic block's end, and whether it reads it.
    let mut next_use = vec![(0, false); temporary.len()];
    let (mut end, mut live_after) = (function.code.len(), Vec::new());
    let mut is_read = vec![false; temporary.len()];
    for index in (0..function.code.len()).rev() {
        if starts.get(index + 1).is_none_or(|&starts| starts) {
            end = index + 1;
            liveness.after(&function.code, end, &mut live_after);
        }
        let is_live = |reg: Reg| match (next_use[reg.0 as usize], slots.crossing(reg)) {
            ((basic_block, is_read), _) if basic_block == end => is_read,
            // Lanes that are elsewhere may read what a whole warp was given.
            (_, Some(slot)) => is_per_warp[reg.0 as usize] || live_after[slot as usize / 64] >> (slot % 64) & 1 == 1,
            _ => false,
        };
        let instr = &mut function.code[index];
        drop_dead(instr, is_live);
        let overwrites = |&&reg: &&Reg| kills(instr, reg, &temporary) && instr.per_warp == is_per_warp[reg.0 as usize];
        instr.dst.iter().filter(overwrites).for_each(|reg| next_use[reg.0 as usize] = (end, false));
        instr.reads().for_each(|reg| (next_use[reg.0 as usize], is_read[reg.0 as usize]) = ((end, true), true));
    }
    for instr in prologue.iter_mut().rev() {
        drop_dead(instr, |reg| is_read[reg.0 as usize]);
        instr.reads().for_each(|reg| is_read[reg.0 as usize] = true);
    }
    prologue.retain(|instr| !instr.dst.is_empty());
}

fn drop_dead(instr: &mut Instr, is_live: impl Fn(Reg) -> bool) {
    let has_no_effect = may_change(instr);
    if instr.op == MOVE {
        (instr.src, instr.dst) =
            instr.src.iter().copied().zip(instr.dst.iter().copied()).filter(|word| is_live(word.1)).unzip();
    }
    if has_no_effect && !instr.dst.iter().copied().any(is_live) {
        *instr = Instr {
            op: MOVE,
            guard: None,
            per_warp: false,
            dst: Default::default(),
            src: Default::default(),
            origin: instr.origin,
        };
    }
}
