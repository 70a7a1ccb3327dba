//! The kinds of instruction.

use crate::bulk::BulkCopy;
use crate::matrix::WarpgroupMma;
use crate::texture::TextureOp;
use crate::{Access, FunctionId, Label, Order, Proxy, Pure, RuntimeCall, Space, Special, Update, WarpOp};

/// Each variant's comment gives its operands as `sources -> destinations`.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// As the operation declares.
    Pure(Pure),
    /// `-> value`
    Special(Special),
    /// `address -> data`
    Load(Access),
    /// `address, data ->`
    Store(Access),
    /// `address, operands -> old value`; the old value may be left out.
    Atomic(Access, Update),
    Fence(Order),
    /// Orders the generic proxy with this one, in one space or in all.
    ProxyFence(Proxy, Option<Space>),
    Async(AsyncOp),
    /// `the words of a` [`Request`](crate::bulk::Request) `->`
    Bulk(BulkCopy),
    /// As the operation declares. It belongs to the thread's next [`Queue::Products`] group.
    WarpgroupMma(WarpgroupMma),
    /// Waits for the four warps of the thread's warpgroup. It orders no memory.
    WarpgroupSync,
    /// `setmaxnreg`. The reference device has no register file, so it only shows itself to observers.
    RegisterLimit(u32),
    /// As the operation declares.
    Texture(TextureOp),
    /// `inputs -> outputs`, among the lanes of each warp that execute it together.
    Warp(WarpOp),
    /// `member mask, inputs -> outputs`. Each lane first waits until every live lane of its mask has reached an
    /// instruction with the same operation and mask, here or anywhere else.
    SyncedWarp(WarpOp),
    /// `barrier, thread count[, predicate] [-> result]`. A count of 0 means every warp that has not exited.
    Barrier(BarrierKind),
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
    Converge(Convergence),
    /// Says that the thread is waiting for another, like `nanosleep`.
    Sleep,
    /// Launches never overlap on the reference device, so it only shows itself to observers.
    GridDependency(GridDependency),
    Jump(Label),
    /// `key ->`. Jumps to the label with that key; any other key is a fault.
    Switch(Box<[(u32, Label)]>),
    /// `[function pointer (2 words),] stack pointer, arguments -> results`. The callee has registers of its own.
    Call(Callee),
    /// `results ->`. In the kernel itself it ends the thread.
    Return,
    Exit,
    Trap,
    System(SystemCall),
    /// `arguments ->`. A call to one of a sanitizer's functions, by name. It does nothing but show itself to observers.
    Hook(Box<str>),
    /// `local address ->`. So many bytes at this offset from it are of variables whose lifetime has ended. It does nothing
    /// but show itself to observers.
    EndLifetime {
        offset: u32,
        bytes: u32,
    },
    /// Something that cuvet cannot run, by name. It matters only if a thread reaches it.
    Unsupported(Box<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierKind {
    Sync,
    /// Counts as arrived without waiting.
    Arrive,
    /// Gives the number of threads whose predicate holds.
    Count,
    All,
    Any,
}

/// How a thread waits for the asynchronous operations that it has issued; see [`Agent`](crate::Agent).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AsyncOp {
    /// Makes a group of those since the last commit, which may be none.
    Commit(Queue),
    /// Waits for all but so many of the latest groups: until they are over, or only until they have read their sources.
    Wait { queue: Queue, pending: u32, only_reads: bool },
}

impl AsyncOp {
    pub fn wait(queue: Queue, pending: u32) -> Self {
        AsyncOp::Wait { queue, pending, only_reads: false }
    }

    pub fn queue(self) -> Queue {
        let (AsyncOp::Commit(queue) | AsyncOp::Wait { queue, .. }) = self;
        queue
    }
}

/// Each kind of asynchronous operation has groups of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// `cp.async`
    Copies,
    /// Bulk copies to global memory.
    BulkCopies,
    /// `wgmma`
    Products,
}

/// The two halves of programmatic dependent launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridDependency {
    /// Lets the stream's next launch start, once every block has done so or ended.
    Trigger,
    /// Waits until the launches that this one depends on are over, and their writes are visible.
    Wait,
}

/// The reconvergence barriers of SASS. A barrier register holds a handle, so saving one is a plain move, and a
/// zero or spent handle has no members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convergence {
    /// `-> handle`. The executing lanes of each warp become members.
    Begin,
    /// `handle ->`. Waits for the warp's other members, except those that have exited, left or are spinning.
    Wait,
    /// `handle ->`. The executing lanes stop being members.
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Direct(FunctionId),
    /// Looked up in [`crate::Program::function_pointers`].
    Indirect,
}

/// Functions that the driver supplies. Pointers are generic addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemCall {
    /// `format pointer, argument buffer pointer -> status`
    Printf,
    /// `size (2 words) -> pointer`
    Malloc,
    /// `pointer ->`
    Free,
    /// `message pointer, file pointer, line, function pointer ->`
    AssertFail,
    /// A function of the device runtime. An observer serves it, by replacing its results.
    Runtime(RuntimeCall),
}

impl SystemCall {
    pub fn named(symbol: &str) -> Option<Self> {
        Some(match symbol {
            "vprintf" => SystemCall::Printf,
            "malloc" => SystemCall::Malloc,
            "free" => SystemCall::Free,
            "__assertfail" => SystemCall::AssertFail,
            _ => return None,
        })
    }

    /// How many words it reads and writes.
    pub fn arity(self) -> (usize, usize) {
        match self {
            SystemCall::Printf => (4, 1),
            SystemCall::Malloc => (2, 2),
            SystemCall::Free => (2, 0),
            SystemCall::AssertFail => (7, 0),
            SystemCall::Runtime(call) => call.arity(),
        }
    }
}

impl Op {
    /// Every label that this instruction can jump to.
    pub fn targets(&self) -> impl Iterator<Item = Label> + '_ {
        let (one, many) = match self {
            Op::Jump(label) => (Some(*label), &[][..]),
            Op::Switch(cases) => (None, &cases[..]),
            _ => (None, &[][..]),
        };
        one.into_iter().chain(many.iter().map(|&(_, label)| label))
    }

    pub fn retarget(&mut self, new: impl Fn(Label) -> Label) {
        match self {
            Op::Jump(label) => *label = new(*label),
            Op::Switch(cases) => cases.iter_mut().for_each(|(_, label)| *label = new(*label)),
            _ => {}
        }
    }

    /// Whether it updates memory atomically.
    pub fn is_atomic(&self) -> bool {
        matches!(self, Op::Atomic(..) | Op::Bulk(BulkCopy { reduction: Some(_), .. }))
    }

    /// Whether it is a call of the device runtime that [issues work](RuntimeCall::issues_work).
    pub fn issues_work(&self) -> bool {
        matches!(self, Op::System(SystemCall::Runtime(call)) if call.issues_work())
    }

    /// Whether a thread that executes it never reaches the next instruction.
    pub fn never_falls_through(&self) -> bool {
        matches!(self, Op::Jump(_) | Op::Switch(_) | Op::Return | Op::Exit | Op::Trap | Op::Unsupported(_))
    }

    /// Whether threads can stop or part ways here.
    pub fn ends_basic_block(&self) -> bool {
        self.never_falls_through()
            || matches!(self, Op::SyncedWarp(_) | Op::Barrier(_) | Op::ClusterWait | Op::Call(_))
            || matches!(self, Op::Converge(Convergence::Wait) | Op::WarpgroupSync)
    }
}
