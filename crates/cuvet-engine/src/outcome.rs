//! How a launch ends. What the kernel did wrong ([`Failure`]) and what cuvet could not do ([`Unfinished`]) never
//! share a type.

use cuvet_device::{ChildWork, DeviceStream, Refusal};
use cuvet_ir::bulk::IllegalCopy;
use cuvet_ir::{FunctionId, RuntimeCall, Space, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// By block, and in each block as it happened.
    pub printed: Vec<Printed>,
    /// In the order in which they were made. Whoever serves the device runtime fills them in.
    pub requests: Vec<Request>,
    pub failure: Option<Failure>,
    /// How many warp instructions ran. One is a PTX or SASS instruction that a warp executes with at least one lane,
    /// whatever its guard says.
    ///
    /// The count follows from the kernel, its input and where its warps diverge and rejoin. Waiting in a loop adds to
    /// it, and [`Schedule::late_branch_first`](crate::Schedule::late_branch_first) changes where warps rejoin.
    pub steps: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Printed {
    pub thread: ThreadId,
    pub text: Vec<u8>,
}

/// A call of the device runtime that gives a stream something to do, or that fails.
#[derive(Clone, Debug)]
pub struct Request {
    pub site: Site,
    pub call: RuntimeCall,
    /// As in [`cuvet_device::CallId`].
    pub number: u32,
    pub effect: Result<(DeviceStream, ChildWork), Refusal>,
    /// Whether the thread has fetched the error, and whether it has then printed something.
    pub is_checked: bool,
    pub is_printed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodePoint {
    pub function: FunctionId,
    /// An index into the function's code.
    pub index: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub thread: ThreadId,
    /// The instruction, then the calls that led to it.
    pub stack: Vec<CodePoint>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Fault(Fault),
    /// No thread can ever go on.
    Deadlock(Vec<Waiter>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub site: Site,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// `space` is never generic, and `address` is one of that space.
    OutOfBounds {
        access: AccessKind,
        space: Space,
        address: u64,
        bytes: u8,
    },
    Misaligned {
        access: AccessKind,
        space: Space,
        address: u64,
        bytes: u8,
    },
    /// A store to read-only memory, or an atomic on local memory.
    WrongSpace {
        access: AccessKind,
        space: Space,
    },
    StackOverflow,
    /// An indirect jump or call to something that is not code.
    BadTarget(u64),
    BadBarrier(u32),
    /// `free` of something that `malloc` did not give.
    InvalidFree(u64),
    /// A handle that is no texture or surface object.
    NoSuchTexture(u32),
    /// With the boundary mode that traps. A GPU reports an illegal address.
    OutsideSurface,
    IllegalCopy(IllegalCopy),
    /// A `wgmma` in a warp that lacks some of its threads.
    PartialWarpgroup,
    Trap,
    /// With one line for each thread that failed it, as the driver prints them.
    Assert {
        condition: String,
        output: Vec<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

/// Threads that wait at one place; the site is that of the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    pub kind: WaitKind,
    pub site: Site,
    pub threads: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    Barrier(u32),
    ClusterBarrier,
    /// For the other warps of their warpgroup.
    Warpgroup,
    /// For the lanes of this mask.
    Warp(u32),
    Convergence,
    /// In a loop, for memory to change.
    Spinning,
    /// In a loop, for the phase of the mbarrier at this shared address to end.
    Mbarrier {
        address: u32,
        word: u64,
    },
    /// For room on the GPU. Their blocks have not started.
    Room,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfinished {
    #[error("cuvet does not support {name}")]
    Unsupported { name: Box<str>, site: Site },
    #[error("it ran for longer than it was allowed to")]
    StepLimit,
    #[error("the time ran out")]
    OutOfTime,
    #[error("it kept waiting for memory that nothing wrote")]
    Stalled(Vec<Waiter>),
    #[error("the program ended while it was still waiting")]
    Abandoned,
    #[error("there is not enough memory to run it")]
    OutOfMemory,
}

/// Why a group cannot go on.
#[derive(Debug)]
pub(crate) enum Stop {
    Failed(Failure),
    Unfinished(Unfinished),
}
