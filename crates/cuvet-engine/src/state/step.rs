//! One instruction, ready to be run.

use cuvet_ir::bulk::BulkCopy;
use cuvet_ir::matrix::WarpgroupMma;
use cuvet_ir::texture::TextureOp;
use cuvet_ir::{Access, Op, Pure, Special, SystemCall, Update, WarpOp};
use smallvec::SmallVec;

use super::StepContext;
use crate::lanes::{Layout, Mask, Slot};

pub(crate) struct Step {
    pub(crate) handler: Box<dyn Handler>,
    /// The next instruction that does anything, or that starts a basic block.
    pub(crate) next: u32,
    pub(crate) count: Count,
    pub(crate) action: Action,
    pub(crate) src: SmallVec<[u32; 4]>,
    pub(crate) dst: SmallVec<[u32; 4]>,
    /// The guard's slot, and whether it is negated.
    pub(crate) guard: Option<(u32, bool)>,
    pub(crate) per_warp: bool,
    /// Whether lanes whose guard fails may read the destinations later.
    pub(crate) keeps_old: bool,
    /// Whether it reads memory that another thread may be changing, so that a loop around it may be a wait.
    pub(crate) polls: bool,
    /// Whether anything reads its last result.
    pub(crate) last_result_read: bool,
}

/// A step's part in the count of warp instructions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    /// How many counted steps come before this one in its function.
    pub(crate) before: i32,
    /// What taking its jump adds to the difference of `before` between two steps.
    pub(crate) if_taken: i32,
    /// Whether the step starts a PTX or SASS instruction.
    pub(crate) is_counted: bool,
    /// Whether the step is a jump to an exit, which it carries out itself.
    pub(crate) skips_exit: bool,
}

pub(crate) enum Action {
    Nothing,
    /// A move of several words that do not overlap.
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
    Bulk(BulkCopy),
    WarpgroupMma(WarpgroupMma),
    /// An operation that moves lanes about, or concerns their waiting.
    Control(Op),
}

/// What follows an instruction.
pub(crate) enum Then {
    Next,
    Jump(u32),
    /// It has not been run, since it parts the lanes or makes them wait.
    Leave,
    /// It did not complete, and the context holds the trap.
    Fail,
}

pub(crate) trait Handler: Send + Sync {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then;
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
