//! The work queue that the host threads of one launch share, with their progress and their results.
//!
//! Clusters are claimed in order from an atomic counter, by guided self-scheduling. There is no work stealing.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cuvet_ir::{Dim3, FunctionId, ThreadId};
use parking_lot::Mutex;

use super::RunState;
use super::quiet::Quiet;
use crate::outcome::Stop;
use crate::{CodePoint, Failure, Outcome, Printed, Site, Unfinished, WaitKind, Waiter};

/// A batch is this part of a thread's share of the clusters that are left. Long ones keep the threads out of each other's
/// pages, and the short ones at the end let them finish together.
const BATCHES_IN_A_SHARE: u64 = 4;
const LARGEST_BATCH: u64 = 4096;

pub(super) struct WorkQueue {
    clusters: u64,
    /// The number of the next cluster to start.
    next: AtomicU64,
    /// A batch is the clusters that are left, over this.
    divisor: u64,
    /// How many more clusters would fit on the GPU. Each worker keeps the room for one as long as it lives.
    spare_room: AtomicU64,
    /// No cluster from this number on matters any more.
    horizon: AtomicU64,
    /// Whether any worker is watching `progress`.
    pub(super) has_idler: AtomicBool,
    pub(super) progress: AtomicU64,
    pub(super) quiet: Quiet,
    pub(super) is_stuck: AtomicBool,
    results: Mutex<Results>,
}

#[derive(Default)]
struct Results {
    /// Only the earliest cluster's stop is kept, so that the outcome does not depend on timing.
    stop: Option<(u64, Box<Stop>)>,
    printed: Vec<Printed>,
    steps: u64,
    waiters: Vec<Waiter>,
    /// Whether some waiters might yet go on by themselves, or be answered by the host.
    is_doubtful: bool,
}

impl WorkQueue {
    pub(super) fn new(run: &RunState, polls: bool) -> WorkQueue {
        let clusters = run.cluster_count();
        // A block that is claimed but not started would hold up those that poll for its result.
        let divisor = if polls { u64::MAX } else { BATCHES_IN_A_SHARE * run.schedule.threads.max(1) as u64 };
        WorkQueue {
            clusters,
            next: AtomicU64::new(0),
            divisor,
            spare_room: AtomicU64::new((run.launch.resident_blocks / run.cluster_size.max(1)).max(1)),
            horizon: AtomicU64::new(clusters),
            has_idler: AtomicBool::new(false),
            progress: AtomicU64::new(0),
            quiet: Quiet::default(),
            is_stuck: AtomicBool::new(false),
            results: Mutex::default(),
        }
    }

    pub(super) fn claim(&self) -> Range<u64> {
        let batch = (self.unclaimed() / self.divisor).clamp(1, LARGEST_BATCH);
        let first = self.next.fetch_add(batch, Relaxed);
        first..self.clusters.min(first + batch)
    }

    pub(super) fn unclaimed(&self) -> u64 {
        self.horizon.load(Relaxed).saturating_sub(self.next.load(Relaxed))
    }

    pub(super) fn take_room(&self) -> bool {
        self.spare_room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(1)).is_ok()
    }

    pub(super) fn return_room(&self) {
        self.spare_room.fetch_add(1, Relaxed);
    }

    pub(super) fn matters(&self, cluster: u64) -> bool {
        cluster < self.horizon.load(Relaxed)
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.horizon.load(Relaxed) < self.clusters
    }

    pub(super) fn stop(&self, cluster: u64, stop: Box<Stop>) {
        self.horizon.fetch_min(cluster, Relaxed);
        let earliest = &mut self.results.lock().stop;
        if earliest.as_ref().is_none_or(|earliest| cluster < earliest.0) {
            *earliest = Some((cluster, stop));
        }
    }

    pub(super) fn add_waiters(&self, waiters: Vec<Waiter>, is_doubtful: bool) {
        let mut results = self.results.lock();
        results.waiters.extend(waiters);
        results.is_doubtful |= is_doubtful;
    }

    pub(super) fn add_output(&self, printed: Vec<Printed>, steps: u64) {
        let mut results = self.results.lock();
        results.printed.extend(printed);
        results.steps += steps;
    }

    /// The threads for which there was never room.
    fn unstarted(&self, run: &RunState) -> Option<Waiter> {
        let clusters = Some(self.unclaimed()).filter(|&clusters| clusters > 0)?;
        let corner = run.cluster_position(self.next.load(Relaxed));
        let block = run.launch.grid.index(Dim3::from_fn(|axis| corner.along(axis) * run.cluster.along(axis)));
        let stack = vec![CodePoint { function: FunctionId::KERNEL, index: 0 }];
        Some(Waiter {
            kind: WaitKind::Room,
            site: Site { thread: ThreadId { block, thread: 0 }, stack },
            threads: clusters.saturating_mul(run.cluster_size * run.launch.block.count()),
        })
    }

    pub(super) fn into_outcome(self, run: &RunState) -> Result<Outcome, Unfinished> {
        let unstarted = self.unstarted(run);
        let Results { stop, mut printed, steps, waiters, is_doubtful } = self.results.into_inner();
        printed.sort_by_key(|printed| printed.thread.block);
        let failure = match stop.map(|(_, stop)| *stop) {
            Some(Stop::Unfinished(reason)) => return Err(reason),
            Some(Stop::Failed(failure)) => Some(failure),
            None if waiters.is_empty() => None,
            None if is_doubtful => return Err(Unfinished::Stalled(merged(waiters))),
            None => Some(Failure::Deadlock(merged(waiters).into_iter().chain(unstarted).collect())),
        };
        // How far later blocks got depends on timing.
        if let (Some(Failure::Fault(fault)), false) = (&failure, run.schedule.backward) {
            printed.retain(|printed| printed.thread.block <= fault.site.thread.block);
        }
        Ok(Outcome { printed, requests: Vec::new(), failure, steps })
    }
}

/// One entry for each place, earliest thread first.
pub(super) fn merged(mut waiters: Vec<Waiter>) -> Vec<Waiter> {
    waiters.sort_by_key(|waiter| waiter.site.thread);
    let mut places: Vec<Waiter> = Vec::new();
    for waiter in waiters {
        match places.iter_mut().find(|place| (place.kind, &place.site.stack) == (waiter.kind, &waiter.site.stack)) {
            Some(place) => place.threads += waiter.threads,
            None => places.push(waiter),
        }
    }
    places
}
