//! What a program does besides launching kernels, and the order of its operations.

use std::ops::Range;
use std::sync::Arc;

use cuvet_debuginfo::CallSite;

use crate::memory::{Allocation, Denial, Memory, Stray};
use crate::{NestedEvent, OperandAccess, OperandFault, Refusal, ValueWait, Word};

/// An operation's place in a stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct StreamPosition {
    /// See [`StreamPosition::stream_id`]. The parallel branches of a graph have streams of their own.
    pub stream: u64,
    /// Counts the stream's operations from 1.
    pub position: u64,
}

impl StreamPosition {
    /// Differs for every stream under one command. Processes and GPUs count from 0 here, and stream 0 of each GPU is its
    /// legacy default stream.
    pub fn stream_id(process: u32, device: usize, number: u64) -> u64 {
        u64::from(process) << 40 | (device as u64) << 36 | number
    }

    /// The process, the GPU and the number that [`StreamPosition::stream_id`] was given.
    pub fn parts_of(stream: u64) -> (u32, usize, u64) {
        (((stream % Self::FIRST_NESTED) >> 40) as u32, (stream >> 36) as usize % 16, stream % (1 << 36))
    }

    /// Whether it is in the legacy stream of its process's first GPU, which is all that many programs use.
    pub fn is_in_first_stream(self) -> bool {
        matches!(Self::parts_of(self.stream), (_, 0, 0))
    }
}

/// When memory is freed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FreeOrder {
    /// The call has waited for the device.
    AfterAll,
    InStream(StreamPosition),
    /// The call has waited for nothing, as `cudaFree` of a pool's memory does not.
    AtOnce,
    /// The same, for `cuMemUnmap`. The memory may live on at other addresses.
    Unmapped,
}

/// The size of a copy or memset: `depth` slices of `height` rows of `width` bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// Where the rows of an [`Extent`] lie. An address in no allocation is the program's pageable memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Extent {
    pub fn line(width: u64) -> Self {
        Self { width, height: 1, depth: 1 }
    }

    pub fn bytes(self) -> u64 {
        self.width.saturating_mul(self.height).saturating_mul(self.depth)
    }
}

impl From<[u64; 3]> for Extent {
    fn from([width, height, depth]: [u64; 3]) -> Self {
        Self { width, height, depth }
    }
}

impl Region {
    pub fn new(address: u64, row_pitch: u64, rows_per_slice: u64) -> Self {
        Self { address, row_pitch, slice_pitch: row_pitch.saturating_mul(rows_per_slice) }
    }

    /// The address of each row, in order.
    pub fn rows(self, extent: Extent) -> impl Iterator<Item = u64> {
        (0..extent.depth).flat_map(move |z| (0..extent.height).map(move |y| self.at(0, y, z)))
    }

    pub fn at(self, x: u64, y: u64, z: u64) -> u64 {
        let offset = self.row_pitch.saturating_mul(y).saturating_add(self.slice_pitch.saturating_mul(z));
        self.address.saturating_add(x).saturating_add(offset)
    }

    /// The first address that its rows share with those of `other`.
    pub fn first_shared(self, other: Self, extent: Extent) -> Option<u64> {
        let [end, other_end] = [self, other].map(|region| region.address.saturating_add(region.span(extent)));
        if self.address.max(other.address) >= end.min(other_end) {
            return None;
        }
        let (mut ours, mut theirs) = (self.rows(extent).peekable(), other.rows(extent).peekable());
        loop {
            let (&a, &b) = ours.peek().zip(theirs.peek())?;
            if a.abs_diff(b) < extent.width {
                return Some(a.max(b));
            }
            if a < b {
                ours.next()
            } else {
                theirs.next()
            };
        }
    }

    /// The distance from the first byte to just past the last.
    pub fn span(self, extent: Extent) -> u64 {
        Self { address: 0, ..self }.at(extent.width, extent.height.saturating_sub(1), extent.depth.saturating_sub(1))
    }
}

#[derive(Debug, Clone)]
pub struct Event {
    /// Counts the CUDA processes under the command from 1. Each has an address space of its own.
    pub process: u32,
    /// How many launches the process had issued by then.
    pub launches: u64,
    /// The call that caused the event.
    pub site: CallSite,
    pub kind: EventKind,
}

#[derive(Debug, Clone)]
pub enum EventKind {
    /// A kernel never ran. Its mangled name is missing if the function is null or no kernel. This and `CallFailed` are
    /// sent once it is known whether the program has recovered, with the count of launches that they had at the time.
    LaunchRefused {
        kernel: Option<Arc<str>>,
        refusal: Refusal,
        is_recovered: bool,
    },
    /// cuvet lacks this call, or the use of it that `detail` names. The program got `cudaErrorNotSupported`. Unless the
    /// call only asks for something, the program now lacks memory, data or order that it would have had.
    Unsupported {
        call: &'static str,
        detail: Option<String>,
        is_query: bool,
    },
    /// This machine lacks memory or a thread that the modelled one would have. The program got
    /// `cudaErrorMemoryAllocation`.
    Exhausted {
        call: &'static str,
        reason: String,
    },
    /// This process launched nothing after an answer that offered it less than a real machine might, and the command
    /// has failed or has seen no GPU at all. It is sent when all processes have ended.
    Withheld {
        why: &'static str,
    },
    /// Any other call failed as it would on a GPU. Repeats of a kernel's fault and "not ready" are left out.
    CallFailed {
        call: &'static str,
        refusal: Refusal,
        /// Some work is not done, or not in the order that was asked for.
        loses_work: bool,
        is_recovered: bool,
    },
    /// The byte at `address` is in both the source and the destination of a copy.
    CopyOverlaps {
        call: &'static str,
        address: u64,
        is_onto_itself: bool,
    },
    /// A launch's buffer of arguments ends before the kernel's parameters do.
    ArgumentsMissing {
        given: u64,
        needed: u64,
    },
    /// A graph has more parallel branches than the host's `graph_branches` option, so some of them run in turn.
    BranchesMerged,
    /// A call was asked to free what it cannot.
    InvalidFree {
        call: &'static str,
        address: u64,
        refusal: Refusal,
    },
    /// A copy or memset was refused because these bytes are not inside one live allocation.
    OutOfBounds {
        call: &'static str,
        address: u64,
        size: u64,
        refusal: Refusal,
    },
    /// A call was refused because no GPU may access the memory at this address in that way.
    Denied {
        call: &'static str,
        address: u64,
        denial: Denial,
        refusal: Refusal,
    },
    /// Host code touched an address of the device's that is not mapped for the host, and gets `SIGSEGV` for it.
    HostFault {
        address: u64,
        write: bool,
    },
    /// Host code touches managed or pinned memory that the backend has not said to be free of the device's work. Of an
    /// instruction's bytes only the first is known. Only with the host's `watch_host` option, as is the next.
    HostAccessed {
        allocation: u64,
        bytes: Range<u64>,
        write: bool,
    },
    /// These bytes of managed or pinned memory count as written from now on. Sent before any work that follows the
    /// host's stores to them.
    HostWrote {
        bytes: Vec<Range<u64>>,
    },
    /// Some of those accesses were not seen, since the program has replaced cuvet's handler of `SIGSEGV` or `SIGTRAP`.
    HostUnwatched,
    /// A pageable buffer is freed or out of scope. The copy at `at` uses it in stream order, and was set up at `copy`.
    HostBufferDied {
        at: StreamPosition,
        copy: CallSite,
        death: Option<CallSite>,
    },
    /// cuvet itself failed: a panic in the host or the backend, or a resource that it could not get.
    Internal {
        message: String,
    },
    /// The program asked for this memory, in stream order if `at` is present. Module variables are not announced.
    Allocated {
        allocation: Arc<Allocation>,
        at: Option<StreamPosition>,
    },
    Freed {
        allocation: Arc<Allocation>,
        order: FreeOrder,
    },
    /// Sent once the bytes are in place.
    Copied {
        at: StreamPosition,
        to: Region,
        from: Region,
        extent: Extent,
        memory: Arc<Memory>,
    },
    /// Sent as `Copied` is. `pattern` repeats from each multiple of four.
    Filled {
        at: StreamPosition,
        to: Region,
        extent: Extent,
        pattern: [u8; 4],
        memory: Arc<Memory>,
    },
    /// A stand-in for a math library has done a call's work. Sent as `Copied` is.
    LibraryRan {
        at: StreamPosition,
        call: &'static str,
        accesses: Vec<OperandAccess>,
        memory: Arc<Memory>,
    },
    /// It could not use an operand, and has left the rest of the work undone.
    LibraryFaulted {
        call: &'static str,
        operand: &'static str,
        fault: OperandFault,
    },
    /// Sent once, when such a stand-in is first given work.
    LibraryStandsIn,
    /// A copy or a memset that has just been issued leaves its piece of one of the program's pools.
    LeftPiece {
        is_copy: bool,
        write: bool,
        stray: Stray,
    },
    /// A stream is about to replace `old` with `new`. Whoever sees the new value so finds the event sent.
    WritesValue {
        at: StreamPosition,
        word: Word,
        old: u64,
        new: u64,
        memory: Arc<Memory>,
    },
    /// A stream has reached a wait for a word that the host can write.
    WaitsForHost {
        at: StreamPosition,
    },
    /// A stream's wait for a value is over, and the events of what wrote the value have been sent.
    ValueArrived {
        at: StreamPosition,
        wait: ValueWait,
        memory: Arc<Memory>,
    },
    /// A stream's wait for a value has been given up. Unless that `is_certain`, something may yet have written it.
    ValueNeverArrives {
        wait: ValueWait,
        found: u64,
        is_certain: bool,
    },
    /// The process is about to share memory or an event with others. Its events may name their streams from now on.
    Shares,
    /// An operation has its place. It comes after these in other streams, and after all that the host has awaited.
    Issued {
        at: StreamPosition,
        after: Vec<StreamPosition>,
        may_start_early: bool,
    },
    Nested(NestedEvent),
    /// The operation is a host function or callback, and is about to be called.
    HostFunctionStarts {
        at: StreamPosition,
    },
    /// Sent after the operation's other events, and before anything that is ordered after it starts.
    Finished {
        at: StreamPosition,
    },
    /// The program's only thread is blocked, and can do nothing before it knows these operations to be over.
    Awaiting {
        points: Vec<StreamPosition>,
    },
    /// A call has told the program that these operations are over.
    Awaited {
        points: Vec<StreamPosition>,
    },
    /// The process has exited with status 0, and no failure has cut its work short. `ProcessEnded` follows.
    Completed,
    /// The process is gone and all of its work has been handed on.
    ProcessEnded,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_share_an_address_only_where_their_rows_do() {
        let extent = Extent { width: 3, height: 2, depth: 2 };
        let bytes = |region: Region| region.rows(extent).flat_map(|row| row..row + extent.width);
        let first = Region::new(40, 8, 3);
        for (address, pitch, rows) in (0..90).flat_map(|at| [(at, 8, 3), (at, 3, 2), (at, 5, 4), (at, 16, 2)]) {
            let second = Region::new(address, pitch, rows);
            let shared = bytes(first).find(|&byte| bytes(second).any(|other| other == byte));
            assert_eq!(first.first_shared(second, extent), shared, "{second:?}");
        }
    }
}
