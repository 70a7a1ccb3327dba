//! Accesses to memory that something outside the launch may write. Each is shown to the view, which records external
//! writes or plays them back.

use cuvet_device::memory::{AllocationView, Strong, Transfer};
use cuvet_ir::{Access, Order};

use super::{Done, StepContext, Words};
use crate::exec::{Env, Trap};
use crate::lanes::Mask;
use crate::state::{Action, Step, Target, digest_of};

impl StepContext<'_, '_> {
    /// How the view is to count an access by `lanes`. `None` if it is weak, or if the view tracks nothing.
    #[inline(always)]
    pub(super) fn strong(&self, access: &Access, step: &Step, lanes: impl FnOnce() -> Mask) -> Option<Strong> {
        let is_atomic = matches!(step.action, Action::Atomic(..));
        (self.env.run.is_tracked && (is_atomic || access.order != Order::Weak)).then(|| {
            let lanes = lanes();
            let hashes = lanes.iter().map(|lane| (digest_of(self.env.thread(lane)) | 1).wrapping_pow(3));
            // ptxas may merge the atomics of a warp into one.
            let is_first_of_warp = || (self.regs.lanes() & lanes.whole_warps()).first() == lanes.first();
            Strong {
                signals: if is_atomic { is_first_of_warp().into() } else { lanes.count().into() },
                instruction: std::ptr::from_ref(step).addr(),
                is_atomic,
                threads: lanes.count().into(),
                thread_hash: hashes.fold(0, u64::wrapping_add),
            }
        })
    }
}

impl<'a> Target<'a> {
    #[inline(always)]
    pub(super) fn tracked(&self) -> Option<&'a AllocationView> {
        self.paged.filter(|region| region.is_tracked())
    }

    /// Runs `access`, which gives the words that it read and those that it wrote. Gives the former.
    #[cold]
    pub(super) fn track(
        &self,
        (env, region): (&Env, &AllocationView),
        bytes: u8,
        (strong, polls): (Option<Strong>, bool),
        access: impl FnOnce() -> [Option<Words>; 2],
    ) -> Done<Words> {
        let spread = |words: Words| {
            std::array::from_fn(|at| if at < bytes.into() { words[at / 4].to_le_bytes()[at % 4] } else { 0 })
        };
        let mut result = Words::default();
        let transfer = || {
            let [read, written] = access();
            result = read.unwrap_or_default();
            Transfer { read: read.map(spread), written: written.map(spread) }
        };
        env.run.view.track(region, (self.offset, bytes.into()), (strong, polls), transfer).ok_or(Trap::OutOfMemory)?;
        Ok(result)
    }
}
