//! Turns a program into the form that runs: operands become slot numbers, and operations become handlers.

mod liveness;
mod slots;

use std::fmt;

use cuvet_ir::pure::IntOp;
use cuvet_ir::texture::TextureOp;
use cuvet_ir::{
    Access, Function, FunctionId, Instr, Op, Order, Origin, Program, Pure, Space, Special, SystemCall, Update, WarpOp,
};
use smallvec::SmallVec;

use crate::exec::{Lanewise, lanewise};
use crate::lanes::{Layout, Mask, Slot};
use crate::{CodePoint, Simd};
use liveness::Liveness;
use slots::SlotMap;

/// A program that is ready to be launched, any number of times and from any thread.
pub struct Kernel {
    program: Program,
    functions: Vec<Prepared>,
    pub(crate) simd: Simd,
    /// The most words that one instruction writes.
    pub(crate) most_results: usize,
    /// Whether any of its steps does.
    pub(crate) polls: bool,
}

pub(crate) struct Prepared {
    /// One for each instruction.
    pub(crate) steps: Vec<Step>,
    pub(crate) parameters: Vec<u32>,
    /// What each slot holds in a new frame. Constants are slots too.
    pub(crate) initial: Vec<u32>,
    pub(crate) liveness: Liveness,
}

pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) src: SmallVec<[u32; 4]>,
    pub(crate) dst: SmallVec<[u32; 4]>,
    /// The slot, and whether it is negated.
    pub(crate) guard: Option<(u32, bool)>,
    pub(crate) per_warp: bool,
    pub(crate) is_control: bool,
    /// Neither guarded nor per warp.
    pub(crate) is_plain: bool,
    /// Whether lanes whose guard fails may read the destinations later.
    pub(crate) keeps_old: bool,
    /// Whether it reads memory that another thread may be changing, so that a loop around it may be a wait.
    pub(crate) polls: bool,
    /// Whether anything reads its last result.
    pub(crate) last_result_read: bool,
}

pub(crate) enum Action {
    Pure(Box<dyn Lanewise>),
    Load(Access),
    /// Whole words of the parameters, from this offset.
    Parameter(usize),
    Move,
    Store(Access),
    Atomic(Access, Update),
    Special(Special),
    Warp(WarpOp),
    Fence,
    Sleep,
    Hook,
    System(SystemCall),
    Texture(TextureOp),
    /// One that moves lanes about, or concerns their waiting.
    Control(Op),
}

impl Action {
    fn of(op: &Op) -> Action {
        match *op {
            Op::Pure(Pure::Int(IntOp::Move)) => Action::Move,
            Op::Pure(op) => Action::Pure(lanewise(op)),
            Op::Load(access) => Action::Load(access),
            Op::Store(access) => Action::Store(access),
            Op::Atomic(access, update) => Action::Atomic(access, update),
            Op::Special(special) => Action::Special(special),
            Op::Warp(op) => Action::Warp(op),
            Op::Fence(_) => Action::Fence,
            Op::Sleep => Action::Sleep,
            Op::Hook(_) => Action::Hook,
            Op::System(call) => Action::System(call),
            Op::Texture(op) => Action::Texture(op),
            _ => Action::Control(op.clone()),
        }
    }
}

impl Step {
    /// Those of `lanes` whose guard holds.
    #[inline(always)]
    pub(crate) fn executing(&self, slots: &mut [Slot], lanes: &Mask, layout: &Layout) -> Mask {
        let Some((slot, negated)) = self.guard else { return *lanes };
        let holding = slots[slot as usize].non_zero(lanes, layout);
        if negated { *lanes - holding } else { holding }
    }
}

impl Kernel {
    pub fn new(program: Program, simd: Simd) -> Kernel {
        let functions = program.functions.iter().enumerate().map(|(index, function)| prepare(function, index == 0));
        let code = program.functions.iter().flat_map(|function| &function.code);
        let most_results = code.map(|instr| instr.dst.len()).max().unwrap_or(0);
        let functions: Vec<Prepared> = functions.collect();
        let polls = functions.iter().flat_map(|function| &function.steps).any(|step| step.polls);
        Kernel { functions, program, simd, most_results, polls }
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Whether it reads memory that another thread may be changing.
    pub fn polls(&self) -> bool {
        self.polls
    }

    pub fn instr(&self, point: CodePoint) -> &Instr {
        &self.program.functions[point.function.0 as usize].code[point.index as usize]
    }

    pub fn origin(&self, point: CodePoint) -> &Origin {
        self.program.functions[point.function.0 as usize].origin_of(self.instr(point))
    }

    #[inline]
    pub(crate) fn function(&self, id: FunctionId) -> &Prepared {
        &self.functions[id.0 as usize]
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.program.functions.first().map(|kernel| &kernel.name)).finish()
    }
}

fn prepare(function: &Function, is_kernel: bool) -> Prepared {
    let temporary = function.temporaries();
    let starts = liveness::segment_starts(function);
    let mut slots = SlotMap::new(function, &temporary, &starts);
    let liveness = Liveness::new(function, &temporary, &starts, &slots);
    let mut is_read = vec![false; temporary.len()];
    function.code.iter().flat_map(Instr::reads).for_each(|reg| is_read[reg.0 as usize] = true);

    let ends_thread = |instr: &Instr| instr.op == Op::Exit || is_kernel && instr.op == Op::Return;
    let steps = function.code.iter().enumerate().map(|(index, instr)| {
        let action = match &instr.op {
            // Lanes that leave at once need not be waited for.
            Op::Jump(label)
                if function.code.get(label.0 as usize).is_some_and(|to| ends_thread(to) && to.guard.is_none()) =>
            {
                Action::Control(Op::Exit)
            }
            _ if ends_thread(instr) => Action::Control(Op::Exit),
            Op::Load(Access { space: Space::Param, bytes: bytes @ 4.., offset, .. })
                if let Some(start) = instr.src[0]
                    .imm()
                    .map(|base| base.wrapping_add_signed(*offset))
                    .filter(|start| start % u32::from(*bytes) == 0) =>
            {
                Action::Parameter(start as usize)
            }
            op => Action::of(op),
        };
        let polls = match &instr.op {
            Op::Load(access) => access.order != Order::Weak,
            Op::Atomic(..) => instr.dst.iter().any(|reg| is_read[reg.0 as usize]),
            _ => false,
        };
        let (src, guard, dst) = slots.operands(index, instr);
        Step {
            is_control: matches!(action, Action::Control(_)),
            action,
            src,
            dst,
            guard,
            per_warp: instr.per_warp,
            is_plain: instr.guard.is_none() && !instr.per_warp,
            keeps_old: instr.guard.is_some() && instr.dst.iter().any(|reg| !temporary[reg.0 as usize]),
            polls,
            last_result_read: instr.dst.last().is_some_and(|reg| is_read[reg.0 as usize]),
        }
    });
    let steps = steps.collect();
    let parameters = function.parameters.iter().filter_map(|&reg| slots.crossing(reg)).collect();
    Prepared { steps, parameters, initial: slots.into_initial(), liveness }
}
