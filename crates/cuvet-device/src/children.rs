//! Work that the device starts by itself: what kernels give to the device runtime's streams, and the bodies of
//! conditional graph nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_ir::{Dim3, ThreadId};

use crate::memory::Allocation;
use crate::{Extent, FunctionSettings, Launch, Region, StreamPosition};

/// A stream of the device runtime. Each grid has its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DeviceStream {
    Named(u64),
    /// The null stream of this block.
    Block(u64),
    Thread(ThreadId),
    FireAndForget,
    Tail,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChildGrid {
    pub kernel: Arc<str>,
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: u32,
}

/// What a kernel gives a stream to do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChildWork {
    /// With its parameters.
    Launch(ChildGrid, Vec<u8>),
    Copy {
        to: Region,
        from: Region,
        extent: Extent,
    },
    Fill {
        to: Region,
        extent: Extent,
        value: u8,
    },
    Record(u64),
    Wait(u64),
}

/// A call in a grid: a thread, and how many calls that [issue work](cuvet_ir::RuntimeCall::issues_work) it had made.
pub type CallId = (ThreadId, u32);

#[derive(Debug, Clone)]
pub struct Child {
    pub call: CallId,
    pub site: CallSite,
    pub stream: DeviceStream,
    pub work: ChildWork,
}

/// A launch's place among the grids that launch each other.
#[derive(Debug, Clone, Default)]
pub struct Nesting {
    /// The mangled name of the kernel that launched it; `None` if the host did.
    pub parent: Option<Arc<str>>,
    /// How many grids cannot complete before it does, and have launched it or one of its ancestors.
    pub depth: u32,
    pub settings: Arc<RuntimeSettings>,
}

/// What the host has set that the device runtime heeds.
#[derive(Debug)]
pub struct RuntimeSettings {
    pub pending_launches: u64,
    pub cache_preference: u32,
    /// By mangled name.
    pub functions: BTreeMap<Arc<str>, FunctionSettings>,
}

impl Default for RuntimeSettings {
    fn default() -> Self {
        Self { pending_launches: 2048, cache_preference: 0, functions: BTreeMap::new() }
    }
}

/// What happens inside an operation of one of the host's streams. Each nested operation has a place in a stream of its
/// own, and ends with [`Finished`](crate::EventKind::Finished) as any other does.
#[derive(Debug, Clone)]
pub enum NestedEvent {
    /// It comes after `within` has started, and after `after`. If it has a `call`, that grid may still be running.
    Issued {
        at: StreamPosition,
        within: StreamPosition,
        after: Vec<StreamPosition>,
        call: Option<CallId>,
    },
    /// What the operation does from now on, and all that follows it, comes after these.
    Joined {
        at: StreamPosition,
        after: Vec<StreamPosition>,
    },
    /// The memory that holds a conditional handle's value.
    ConditionCreated(Arc<Allocation>),
    ConditionRead {
        at: StreamPosition,
        condition: Arc<Allocation>,
    },
    /// The program has ended, and the operation has not come to an end since.
    Abandoned,
}

impl StreamPosition {
    /// The streams of nested operations are numbered from here.
    pub const FIRST_NESTED: u64 = 1 << 62;

    pub fn is_nested(self) -> bool {
        self.stream >= Self::FIRST_NESTED
    }
}

impl Launch {
    /// The launch that one of its threads asks for. `child` must be a kernel of its module.
    pub fn child(&self, child: &ChildGrid, parameters: Vec<u8>) -> Launch {
        let nesting = Nesting { parent: Some(self.kernel.clone()), ..self.nesting.clone() };
        let mut launch = Launch {
            kernel: child.kernel.clone(),
            grid: child.grid,
            block: child.block,
            dynamic_shared_bytes: child.shared_bytes,
            parameters,
            cooperative: false,
            may_start_early: false,
            nesting,
            ..self.clone()
        };
        launch.cluster = launch.function_settings(&launch.kernel).cluster_of(launch.facts());
        launch.limits = self.limits.grown_for(launch.facts());
        launch
    }

    pub fn function_settings(&self, kernel: &str) -> FunctionSettings {
        self.nesting.settings.functions.get(kernel).copied().unwrap_or_default()
    }
}
