//! What stays the same for a whole launch.

use std::sync::atomic::AtomicU64;

use cuvet_device::memory::View;
use cuvet_ir::{Dim3, FunctionId};

use super::{Code, CompiledFunction, Shown, Watch};
use crate::lanes::Layout;
use crate::{Launch, Schedule};

/// Is told of each watched instruction. `hooks` passes that on to the `observers`, which have a bit each.
pub(crate) trait Listener: Sync {
    fn guard(&self, shown: Shown, observers: u8);
    fn before(&self, shown: Shown, observers: u8);
    fn after(&self, shown: Shown, observers: u8);
}

/// One launch, as all its host threads see it.
pub(crate) struct RunState<'launch> {
    pub(crate) code: &'launch Code,
    /// The kernel's own function, in the form that this run takes.
    pub(crate) entry: &'launch CompiledFunction,
    pub(crate) launch: Launch<'launch>,
    pub(crate) view: View<'launch>,
    pub(crate) schedule: Schedule,
    pub(crate) listener: Option<&'launch dyn Listener>,
    pub(crate) observers: usize,
    /// Whether the kernel can wait, and the grid has more blocks than can be resident.
    pub(crate) may_wait_for_room: bool,
    /// Whether the view may record external writes, or play them back.
    pub(crate) is_tracked: bool,
    /// Who watches each instruction of each function. It is empty without an observer.
    pub(crate) watched: Vec<Vec<Watch>>,
    /// There is one layout for each of a block's groups.
    pub(crate) layouts: Vec<Layout>,
    /// Blocks in a cluster, and clusters in the grid.
    pub(crate) cluster: Dim3,
    pub(crate) cluster_size: u64,
    pub(crate) clusters: Dim3,
    /// The numbers of the clusters that run, if not all do.
    pub(crate) sampled: Option<Vec<u64>>,
    /// The bytes of shared memory that each block has.
    pub(crate) shared_size: u32,
    pub(crate) workspace: u64,
    /// How often the kernel has called `free`.
    pub(crate) frees: AtomicU64,
}

impl<'launch> RunState<'launch> {
    #[inline]
    pub(crate) fn function(&self, id: FunctionId) -> &'launch CompiledFunction {
        if id == FunctionId::KERNEL { self.entry } else { self.code.function(id) }
    }

    pub(crate) fn fill_word(&self) -> u32 {
        u32::from_ne_bytes([self.schedule.fill; 4])
    }

    #[inline]
    pub(crate) fn watched(&self, function: FunctionId) -> &[Watch] {
        self.watched.get(function.0 as usize).map_or(&[], |watched| watched)
    }
}
