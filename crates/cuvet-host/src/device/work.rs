//! What streams hold, and how each kind of it is done.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Grants, Reach};
use cuvet_device::{CudaError, EventKind, Extent, FreeOrder, Launch, Refusal, Region, StreamPosition, ValueWait, Word};
use cuvet_ir::address_map::RESERVED;

use super::queues::Job;
use super::transfer::hull;
use super::{ConditionalWork, Fill, LibraryWork, Process, Transfer};
use crate::LaunchOutcome;
use crate::error::panic_message;
use crate::link::Channel;

/// When an event happened.
pub(crate) type Stamp = Arc<OnceLock<Instant>>;

pub(crate) enum Work {
    Nothing,
    Stamp(Stamp),
    Launch(Box<Launch>),
    Conditional(Box<ConditionalWork>),
    /// `staged` holds the rows of a pageable source, as they were at the call.
    Copy {
        transfer: Transfer,
        staged: Option<Vec<u8>>,
    },
    Fill(Fill),
    Library(LibraryWork),
    WriteValue(Word, u64),
    WaitValue(ValueWait),
    /// Waits for an operation of another process.
    Follow(StreamPosition),
    HostFunction {
        function: u64,
        data: u64,
    },
    /// Unlike a host function, it runs after a fault too, and is told of it.
    Callback {
        function: u64,
        stream: u64,
        data: u64,
    },
    /// Backs addresses that a graph has reserved.
    Allocate {
        address: u64,
        size: u64,
        device: usize,
        grants: Arc<Grants>,
    },
    Free {
        address: u64,
    },
}

impl Work {
    /// Whether it may wait for the program, and so cannot be done in the call that issues it.
    pub(super) fn may_block(&self) -> bool {
        matches!(
            self,
            Self::Launch(_)
                | Self::Conditional(_)
                | Self::Library(_)
                | Self::HostFunction { .. }
                | Self::Callback { .. }
                | Self::WaitValue(_)
                | Self::Follow(_)
        )
    }
}

impl Process {
    /// Holds a copy or a memset against the program's own pools, as they are when it is issued.
    pub(crate) fn check_pieces(&self, work: &Work, site: &CallSite) {
        let (extent, to, from) = match work {
            Work::Copy { transfer, .. } => (transfer.extent, transfer.to, Some(transfer.from)),
            Work::Fill(fill) => (fill.extent, fill.to, None),
            _ => return,
        };
        let Some(heaps) = self.memory.heaps().filter(|_| extent.bytes() > 0) else { return };
        for (region, write) in from.map(|from| (from, false)).into_iter().chain([(to, true)]) {
            let end = region.at(extent.width, extent.height - 1, extent.depth - 1);
            if let Some(stray) = heaps.stray_transfer(region.address..end) {
                self.report(site, EventKind::LeftPiece { is_copy: from.is_some(), write, stray });
            }
        }
    }

    /// Closes the host's pages that work which has just been issued may touch.
    pub(super) fn close_pages_for(&self, caller: &Channel, work: &Work) {
        let close = |region: Region, extent: Extent| {
            self.close_pages(caller, &hull(region, extent));
            self.claim(caller, &hull(region, extent));
        };
        match work {
            Work::Launch(_) | Work::Conditional(_) | Work::Library(_) => {
                self.close_all_pages(caller);
                self.claim(caller, &(0..u64::MAX));
            }
            Work::Copy { transfer, .. } => {
                [transfer.to, transfer.from].into_iter().for_each(|end| close(end, transfer.extent))
            }
            Work::Fill(fill) => close(fill.to, fill.extent),
            &Work::WriteValue(word, _) | &Work::WaitValue(ValueWait { word, .. }) => {
                close(Region::new(word.address, 0, 1), Extent::line(word.bytes.into()))
            }
            _ => {}
        }
    }

    pub(super) fn run(&self, caller: Option<&Channel>, Job { ticket, site, work }: Job) {
        // A graph may have kernels of other devices than its stream's.
        let (at, device) = match &work {
            Work::Launch(launch) => (ticket.at, launch.memory.device()),
            Work::Library(work) => (ticket.at, work.memory.device()),
            _ => (ticket.at, StreamPosition::parts_of(ticket.at.stream).1),
        };
        let done = catch_unwind(AssertUnwindSafe(|| self.perform(caller, at, device, &site, work)));
        if let Err(panic) = done {
            self.absorb(device, LaunchOutcome { error: Some(CudaError::UNKNOWN), ..LaunchOutcome::default() });
            self.report(&site, EventKind::Internal { message: panic_message(&*panic) });
        }
    }

    fn perform(&self, caller: Option<&Channel>, at: StreamPosition, device: usize, site: &CallSite, work: Work) {
        let fault = self.fault(device);
        // A graph's operations are checked only now, and no call is left to fail.
        let check = |call, regions: &[Region], result: Result<(), Refusal>| {
            let Some(refusal) = result.err().filter(|_| !self.link.is_closed()) else { return };
            // Another stream may have freed the memory since the call.
            let is_gone = |&address: &u64| RESERVED.contains(&address) && self.memory.find(address).is_none();
            match regions.iter().map(|region| region.address).find(is_gone) {
                Some(address) => self.report(site, EventKind::OutOfBounds { call, address, size: 1, refusal }),
                None => {
                    self.report(site, EventKind::CallFailed { call, refusal, loses_work: true, is_recovered: false })
                }
            }
        };
        match work {
            Work::Nothing => {}
            Work::Stamp(stamp) => drop(stamp.set(Instant::now())),
            Work::Callback { function, stream, data } => {
                self.call_back(at, function, [stream, fault.unwrap_or_default().0.into(), data]);
            }
            Work::Allocate { address, size, device, grants } => {
                match self.memory.on(device).allocate_at(address, size, Reach::Pool(grants)) {
                    Ok(allocation) => self.report(site, EventKind::Allocated { allocation, at: Some(at) }),
                    Err(error) => {
                        self.report(site, EventKind::Exhausted { call: "cudaGraphLaunch", reason: error.to_string() })
                    }
                }
            }
            Work::Free { address } => {
                if let Some(allocation) = self.memory.free(address) {
                    self.report(site, EventKind::Freed { allocation, order: FreeOrder::InStream(at) });
                }
            }
            Work::Follow(point) => self.follow(device, point),
            _ if fault.is_some() => {}
            Work::WriteValue(word, value) => self.write_value(at, site, word, value),
            Work::WaitValue(wait) => self.wait_for_value(at, site, wait),
            Work::Launch(mut launch) => {
                launch.at = at;
                launch.has_other_streams =
                    self.shares.load(Relaxed) || !at.is_in_first_stream() || self.queues.lock().by_stream.len() > 1;
                self.run_launch(caller, *launch);
            }
            Work::Conditional(node) => self.nest(caller, at, |nested| node.run(nested, at)),
            Work::Copy { transfer, staged } => {
                let copied = self.copy(caller, at, site, &transfer, staged.as_deref());
                check("cudaMemcpyAsync", &[transfer.to, transfer.from], copied);
            }
            Work::Fill(fill) => check("cudaMemsetAsync", &[fill.to], self.fill(at, site, &fill)),
            Work::Library(work) => self.run_library(at, site, &work),
            Work::HostFunction { function, data } => self.call_back(at, function, [data, 0, 0]),
        }
    }

    fn call_back(&self, at: StreamPosition, function: u64, arguments: [u64; 3]) {
        self.report(&CallSite::default(), EventKind::HostFunctionStarts { at });
        // This fails only if the guest is gone.
        let _ = self.link.with_agent(|agent| {
            self.open_pages_if_all_awaited(agent);
            self.flush_output(agent, StreamPosition::parts_of(at.stream).1);
            agent.invoke(function, arguments).inspect(|_| self.close_pages_unless_all_awaited(agent))
        });
    }
}
