//! Hooks through which others watch, or steer, chosen instructions.

use cuvet_ir::{Function, Instr, Op};

use crate::exec::{Env, Group};
use crate::lanes::Mask;
use crate::prepare::Step;
use crate::{CodePoint, Site, ThreadId};

/// Called from every thread that runs the launch.
pub trait Observer: Sync {
    /// Asked once for each instruction, before the launch. The others run at full speed.
    fn watches(&self, function: &Function, instr: &Instr) -> bool;

    /// The sources can be read.
    fn before(&self, _moment: &Moment<'_, '_>) {}

    /// The results can be read and replaced. A lane that has to wait gets here when it is released.
    /// Jumps, calls and returns have no `after`.
    fn after(&self, _moment: &mut Moment<'_, '_>) {}
}

/// One instruction, as some lanes of a group execute it.
pub struct Moment<'a, 'launch> {
    pub(crate) group: &'a mut Group,
    pub(crate) env: &'a Env<'a, 'launch>,
    pub(crate) frame: usize,
    pub(crate) pc: u32,
    pub(crate) lanes: Mask,
}

impl<'launch> Moment<'_, 'launch> {
    pub fn point(&self) -> CodePoint {
        CodePoint { function: self.group.frames[self.frame].function, index: self.pc }
    }

    pub fn instr(&self) -> &'launch Instr {
        self.env.run.kernel.instr(self.point())
    }

    fn step(&self) -> &'launch Step {
        &self.env.run.kernel.function(self.point().function).steps[self.pc as usize]
    }

    /// The lanes that execute it, after its guard.
    pub fn lanes(&self) -> Mask {
        self.lanes
    }

    pub fn thread(&self, lane: usize) -> ThreadId {
        self.env.thread(lane)
    }

    /// How many calls deep the lanes are.
    pub fn depth(&self) -> u32 {
        self.group.frames[self.frame].depth
    }

    pub fn site(&self, lane: usize) -> Site {
        self.group.site(self.env, self.frame, self.pc, lane)
    }

    pub fn source(&self, word: usize, lane: usize) -> u32 {
        self.group.frames[self.frame].slots[self.step().src[word] as usize].lane(lane, self.env.layout)
    }

    /// A source word, if it is known to be the same in every lane.
    pub fn uniform_source(&self, word: usize) -> Option<u32> {
        self.group.frames[self.frame].slots[self.step().src[word] as usize].uniform()
    }

    pub fn result(&self, word: usize, lane: usize) -> u32 {
        self.group.frames[self.frame].slots[self.step().dst[word] as usize].lane(lane, self.env.layout)
    }

    pub fn set_result(&mut self, word: usize, lane: usize, value: u32) {
        let slot = self.step().dst[word] as usize;
        self.group.frames[self.frame].slots[slot].set_lane(lane, value, self.env.layout);
    }

    /// The generic address that a load, store or atomic is about to touch, unless it reads a constant bank.
    pub fn address(&self, lane: usize) -> Option<u64> {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &self.instr().op else { return None };
        let high = if access.space.address_words() == 2 { self.source(1, lane) } else { 0 };
        crate::exec::generic_address(access, self.source(0, lane), high)
    }
}
