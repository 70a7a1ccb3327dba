//! Register allocation: gives each register a slot.
//!
//! Registers that live inside one basic block share slots by linear scan, which keeps a group's rows in the cache.
//! Every other register has a slot of its own.

use cuvet_ir::{Function, Instr, Op, Reg, Src};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const UNASSIGNED: u32 = u32::MAX;

pub(super) type Operands = (SmallVec<[u32; 4]>, Option<(u32, bool)>, SmallVec<[u32; 4]>);

pub(super) struct SlotMap {
    slot_of: Vec<u32>,
    /// The slots below this belong to registers whose values cross from one basic block to another.
    pub(super) crossing_count: u32,
    last_mention: Vec<u32>,
    free: Vec<u32>,
    constants: FxHashMap<u32, u32>,
    initial: Vec<u32>,
}

/// Whether the old value of `reg` is of no more use once `instr` has written it.
pub(super) fn kills(instr: &Instr, reg: Reg, temporary: &[bool]) -> bool {
    instr.guard.is_none() || temporary[reg.0 as usize]
}

impl SlotMap {
    pub(super) fn new(function: &Function, temporary: &[bool], starts: &[bool]) -> SlotMap {
        let mut crosses = vec![false; temporary.len()];
        let mut home = vec![UNASSIGNED; temporary.len()];
        let mut last_mention = vec![0; temporary.len()];
        function.parameters.iter().for_each(|reg| crosses[reg.0 as usize] = true);
        let mut basic_block = 0;
        for (index, instr) in function.code.iter().enumerate() {
            basic_block += u32::from(starts[index]);
            for reg in instr.reads() {
                crosses[reg.0 as usize] |= home[reg.0 as usize] != basic_block;
                last_mention[reg.0 as usize] = index as u32;
            }
            // The results of a wait or a call arrive after other lanes have run.
            let arrives_late = matches!(instr.op, Op::Call(_) | Op::Barrier(_) | Op::SyncedWarp(_));
            for &reg in &instr.dst {
                let home = &mut home[reg.0 as usize];
                let is_fresh = *home == UNASSIGNED && kills(instr, reg, temporary);
                crosses[reg.0 as usize] |= arrives_late || !(is_fresh || *home == basic_block);
                *home = basic_block;
                last_mention[reg.0 as usize] = index as u32;
            }
        }
        let mut count = 0;
        let slot_of = crosses.iter().map(|&crosses| {
            count += u32::from(crosses);
            if crosses { count - 1 } else { UNASSIGNED }
        });
        let slot_of = slot_of.collect();
        let (free, constants, initial) = (Vec::new(), FxHashMap::default(), vec![0; count as usize]);
        SlotMap { slot_of, crossing_count: count, last_mention, free, constants, initial }
    }

    pub(super) fn crossing(&self, reg: Reg) -> Option<u32> {
        Some(self.slot_of[reg.0 as usize]).filter(|&slot| slot < self.crossing_count)
    }

    /// The slots of the sources, guard and destinations. To be called for each instruction in order.
    pub(super) fn operands(&mut self, index: usize, instr: &Instr) -> Operands {
        let src = instr.src.iter().map(|&src| self.source(src)).collect();
        let guard = instr.guard.map(|guard| (self.register(guard.reg), guard.negated));
        let dst = instr.dst.iter().map(|&reg| self.register(reg)).collect();
        for reg in instr.reads().chain(instr.dst.iter().copied()) {
            let slot = &mut self.slot_of[reg.0 as usize];
            if self.last_mention[reg.0 as usize] == index as u32 && (self.crossing_count..UNASSIGNED).contains(slot) {
                self.free.push(std::mem::replace(slot, UNASSIGNED));
            }
        }
        (src, guard, dst)
    }

    fn source(&mut self, src: Src) -> u32 {
        match src {
            Src::Reg(reg) => self.register(reg),
            Src::Imm(value) => *self.constants.entry(value).or_insert_with(|| {
                self.initial.push(value);
                self.initial.len() as u32 - 1
            }),
        }
    }

    fn register(&mut self, reg: Reg) -> u32 {
        let slot = &mut self.slot_of[reg.0 as usize];
        if *slot == UNASSIGNED {
            *slot = self.free.pop().unwrap_or_else(|| {
                self.initial.push(0);
                self.initial.len() as u32 - 1
            });
        }
        *slot
    }

    pub(super) fn into_initial(self) -> Vec<u32> {
        self.initial
    }
}
