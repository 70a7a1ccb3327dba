//! One instruction, ready to be run.

use cuvet_ir::pure::IntOp;
use cuvet_ir::texture::TextureOp;
use cuvet_ir::{Access, Function, Instr, Op, Order, Pure, Space, Special, SystemCall, Update, WarpOp};
use smallvec::SmallVec;

use super::slots::Operands;
use crate::exec::{Handler, Nothing, handler};
use crate::lanes::{Layout, Mask, Slot};

pub(crate) struct Step {
    pub(crate) handler: Box<dyn Handler>,
    /// The next instruction that does anything, or that starts a segment.
    pub(crate) next: u32,
    pub(crate) action: Action,
    pub(crate) src: SmallVec<[u32; 4]>,
    pub(crate) dst: SmallVec<[u32; 4]>,
    /// The slot, and whether it is negated.
    pub(crate) guard: Option<(u32, bool)>,
    pub(crate) per_warp: bool,
    /// Whether lanes whose guard fails may read the destinations later.
    pub(crate) keeps_old: bool,
    /// Whether it reads memory that another thread may be changing, so that a loop around it may be a wait.
    pub(crate) polls: bool,
    /// Whether anything reads its last result.
    pub(crate) last_result_read: bool,
}

pub(crate) enum Action {
    Nothing,
    /// Of several words that do not overlap.
    Copy,
    Pure(Pure),
    Load(Access),
    /// Whole words of the parameters, from this offset.
    Parameter(usize),
    Store(Access),
    Atomic(Access, Update),
    Special(Special),
    Warp(WarpOp),
    Fence,
    Sleep,
    System(SystemCall),
    Texture(TextureOp),
    /// One that moves lanes about, or concerns their waiting.
    Control(Op),
}

impl Action {
    fn of(instr: &Instr) -> Action {
        match instr.op {
            Op::Pure(Pure::Int(IntOp::Move)) if instr.dst.is_empty() => Action::Nothing,
            Op::Pure(Pure::Int(IntOp::Move)) if instr.dst.len() > 1 => Action::Copy,
            Op::Pure(op) => Action::Pure(op),
            Op::Load(Access { space: Space::Param, bytes: bytes @ 4.., offset, .. })
                if let Some(start) = instr.src[0]
                    .imm()
                    .map(|base| base.wrapping_add_signed(offset))
                    .filter(|start| start % u32::from(bytes) == 0) =>
            {
                Action::Parameter(start as usize)
            }
            Op::Load(access) => Action::Load(access),
            Op::Store(access) => Action::Store(access),
            Op::Atomic(access, update) => Action::Atomic(access, update),
            Op::Special(special) => Action::Special(special),
            Op::Warp(op) => Action::Warp(op),
            Op::Fence(_) => Action::Fence,
            Op::Sleep => Action::Sleep,
            Op::Hook(_) => Action::Nothing,
            Op::System(call) => Action::System(call),
            Op::Texture(op) => Action::Texture(op),
            _ => Action::Control(instr.op.clone()),
        }
    }
}

/// What a step needs to know of its function's registers.
pub(super) struct Uses {
    pub(super) temporary: Vec<bool>,
    is_read: Vec<bool>,
}

impl Uses {
    pub(super) fn new(function: &Function) -> Self {
        let mut is_read = vec![false; function.register_count as usize];
        function.code.iter().flat_map(Instr::reads).for_each(|reg| is_read[reg.0 as usize] = true);
        Uses { temporary: function.temporaries(), is_read }
    }

    pub(super) fn polls(&self, instr: &Instr) -> bool {
        match &instr.op {
            Op::Load(access) => access.order != Order::Weak,
            Op::Atomic(..) => instr.dst.iter().any(|reg| self.is_read[reg.0 as usize]),
            _ => false,
        }
    }
}

impl Step {
    pub(super) fn new(instr: &Instr, pc: u32, (src, guard, dst): Operands, uses: &Uses, exits: bool) -> Step {
        let mut step = Step {
            handler: Box::new(Nothing),
            next: pc + 1,
            action: if exits { Action::Control(Op::Exit) } else { Action::of(instr) },
            src,
            dst,
            guard,
            per_warp: instr.per_warp,
            keeps_old: instr.guard.is_some() && instr.dst.iter().any(|reg| !uses.temporary[reg.0 as usize]),
            polls: uses.polls(instr),
            last_result_read: instr.dst.last().is_some_and(|reg| uses.is_read[reg.0 as usize]),
        };
        step.handler = handler(&step, pc);
        step
    }

    /// Those of `lanes` whose guard holds.
    #[inline(always)]
    pub(crate) fn executing(&self, slots: &mut [Slot], lanes: &Mask, layout: &Layout) -> Mask {
        let Some((slot, negated)) = self.guard else { return *lanes };
        let holding = slots[slot as usize].non_zero(lanes, layout);
        if negated { *lanes - holding } else { holding }
    }
}
