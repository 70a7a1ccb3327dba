//! Which observers are to be shown an instruction: those that watch it, less those that have waived it for now.

use std::ops::Range;

use super::{Env, Frame, Path, Step, Threads};
use crate::lanes::Slot;

/// An instruction as some lanes execute it, with all that an observer may reach.
pub(crate) struct Shown<'a, 'launch> {
    pub(crate) env: &'a Env<'a, 'launch>,
    pub(crate) at: Path,
    pub(crate) step: &'a Step,
    /// Those of the lanes' frame, which has lent them.
    pub(crate) slots: &'a mut [Slot],
    pub(crate) frames: &'a [Frame],
    pub(crate) threads: &'a mut Threads,
}

/// Each field has a bit for each observer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Watch {
    pub(crate) before: u8,
    pub(crate) after: u8,
}

/// An observer that has dealt with the rest of a basic block, up to an instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Skip {
    pub(crate) observer: u8,
    pub(crate) end: u32,
}

impl Skip {
    /// Those of `observers` that still want the instruction at `pc`.
    #[inline(always)]
    pub(crate) fn filter(self, observers: u8, pc: u32) -> u8 {
        if pc < self.end { observers & !self.observer } else { observers }
    }
}

/// Addresses that one load of the kernel may read with no word to an observer.
#[derive(Clone, Default)]
pub(crate) struct Waiver {
    pub(crate) observer: u8,
    /// If it holds only in this block.
    pub(crate) block: Option<u64>,
    pub(crate) addresses: Range<u64>,
}
