//! Operations that run inside another: a kernel's children, and the bodies of conditional graph nodes.
//!
//! They run one at a time, on the thread of the operation that holds them. The backend is told the order that CUDA
//! promises, and not this one: operations that may overlap get different streams.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_debuginfo::CallSite;
use cuvet_device::{CallId, EventKind, Launch, NestedEvent, StreamPosition};

use super::Process;
use crate::link::Channel;

/// The streams that nested operations have used. Each stream makes every vector clock longer, so one is used again by
/// whatever comes after all of its operations.
#[derive(Default)]
pub(super) struct NestedStreams {
    /// Their last positions, by the queue in which their operations were held.
    by_queue: BTreeMap<u64, Vec<StreamPosition>>,
    opened: u64,
}

/// Nested operations that run in order.
#[derive(Default)]
pub(super) struct Chain {
    pub(super) last: Option<StreamPosition>,
    /// What its next operation has to wait for in other chains.
    pub(super) waits: Vec<StreamPosition>,
    /// The streams that its operations have used inside.
    spare: Vec<StreamPosition>,
}

/// Runs all that one operation of a queue holds.
pub(super) struct Nested<'a> {
    pub(super) process: &'a Process,
    pub(super) caller: Option<&'a Channel>,
    pub(super) device: usize,
    /// A kernel has failed. Even if the device stays usable, a loop that it should have ended must not go on.
    pub(super) has_failed: bool,
    /// The ends of the streams that the running operation comes after.
    spare: Vec<StreamPosition>,
    /// The fewest that there have been since it started.
    fewest: usize,
}

impl Process {
    pub(super) fn nest(&self, caller: Option<&Channel>, at: StreamPosition, act: impl FnOnce(&mut Nested)) {
        let spare = self.nested.lock().by_queue.remove(&at.stream).unwrap_or_default();
        let device = StreamPosition::parts_of(at.stream).1;
        let mut nested = Nested { process: self, caller, device, has_failed: false, spare, fewest: 0 };
        act(&mut nested);
        self.nested.lock().by_queue.insert(at.stream, nested.spare);
    }
}

impl Nested<'_> {
    pub(super) fn tell(&self, site: &CallSite, event: NestedEvent) {
        self.process.report(site, EventKind::Nested(event));
    }

    /// Whether the rest is to be left undone, after a fault or for a program that has ended.
    pub(super) fn must_stop(&self, launch: &Launch) -> bool {
        self.is_stopped(launch.cancel.load(Relaxed), &launch.site)
    }

    pub(super) fn is_stopped(&self, is_cancelled: bool, site: &CallSite) -> bool {
        let has_faulted = self.has_failed || self.process.fault(self.device).is_some();
        if is_cancelled && !has_faulted {
            self.tell(site, NestedEvent::Abandoned);
        }
        is_cancelled || has_faulted
    }

    fn take_stream(&mut self) -> StreamPosition {
        let spare = self.spare.pop();
        self.fewest = self.fewest.min(self.spare.len());
        spare.unwrap_or_else(|| {
            let opened = &mut self.process.nested.lock().opened;
            *opened += 1;
            let stream = StreamPosition::stream_id(self.process.number - 1, self.device, *opened);
            StreamPosition { stream: StreamPosition::FIRST_NESTED + stream, position: 0 }
        })
    }

    /// Runs `act` as the chain's next operation. For `within` and `call`, see [`NestedEvent::Issued`].
    pub(super) fn run_in<T>(
        &mut self,
        chain: &mut Chain,
        within: StreamPosition,
        call: Option<CallId>,
        act: impl FnOnce(&mut Self, StreamPosition) -> T,
    ) -> T {
        let last = chain.last.unwrap_or_else(|| self.take_stream());
        let (at, nowhere) = (StreamPosition { position: last.position + 1, ..last }, CallSite::default());
        chain.last = Some(at);
        self.tell(&nowhere, NestedEvent::Issued { at, within, after: std::mem::take(&mut chain.waits), call });
        let outer = std::mem::replace(&mut self.fewest, self.spare.len());
        self.spare.append(&mut chain.spare);
        let result = act(self, at);
        chain.spare = self.spare.split_off(self.fewest);
        self.fewest = self.fewest.min(outer);
        self.process.report(&nowhere, EventKind::Finished { at });
        result
    }

    /// Puts the rest of the operation `at` after these chains.
    pub(super) fn join(&mut self, at: StreamPosition, chains: impl IntoIterator<Item = Chain>) {
        let mut after = Vec::new();
        for chain in chains {
            after.extend(chain.last);
            self.spare.extend(chain.spare.into_iter().chain(chain.last));
        }
        if !after.is_empty() {
            self.tell(&CallSite::default(), NestedEvent::Joined { at, after });
        }
    }
}
