//! Which thread runs an operation, and when.
//!
//! Waking a thread costs more than a small kernel does. So a queue's worker looks for work at short intervals instead
//! of being woken, and a thread that waits for a queue runs its operations itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use cuvet_debuginfo::CallSite;
use cuvet_device::{EventKind, StreamPosition};
use parking_lot::MutexGuard;

use super::exports::POLL;
use super::queues::{Job, Queues, Ticket};
use super::{Process, Work};
use crate::link::Channel;

/// For every thread on which the backend may be called.
pub(crate) const STACK_BYTES: usize = 32 << 20;
const NAP: Duration = Duration::from_millis(1);
const NAPS_BEFORE_LEAVING: u32 = 100;
/// A stream this long holds up its caller, as a GPU's does.
const LONGEST_QUEUE: u64 = 4096;

type Locked<'a> = MutexGuard<'a, Queues>;

impl Process {
    pub(crate) fn open_queue(&self, device: usize, blocking: bool) -> u64 {
        self.queues.lock().open(device, blocking)
    }

    pub(crate) fn legacy_queue(&self, device: usize) -> u64 {
        StreamPosition::stream_id(self.number - 1, device, 0)
    }

    pub(crate) fn retire_queue(&self, queue: u64) {
        self.queues.lock().retire(queue);
    }

    /// What must be over for a queue to be idle, or with `None` every device.
    pub(crate) fn ends(&self, queue: Option<u64>) -> Vec<StreamPosition> {
        self.queues.lock().ends(queue)
    }

    /// What must be over for these devices to be idle.
    pub(crate) fn ends_on(&self, devices: &[usize]) -> Vec<StreamPosition> {
        let mut ends = self.ends(None);
        ends.retain(|end| devices.contains(&StreamPosition::parts_of(end.stream).1));
        ends
    }

    /// What must be over for no copy or memset to be left.
    pub(crate) fn transfer_ends(&self) -> Vec<StreamPosition> {
        let queues = self.queues.lock();
        queues
            .by_stream
            .iter()
            .map(|(&stream, queue)| StreamPosition { stream, position: queue.last_transfer })
            .collect()
    }

    /// Makes all that is issued from now on, in any queue of the device, wait for `point`.
    pub(crate) fn hold_all_until(&self, device: usize, point: StreamPosition) {
        self.queues.lock().add_gate(device, point);
    }

    /// The queues must still be locked, so that the backend's view of the order is the same as theirs.
    fn announce(&self, ticket: &Ticket, may_start_early: bool, site: &CallSite) {
        self.report(site, EventKind::Issued { at: ticket.at, after: ticket.after.clone(), may_start_early });
    }

    /// For a call that is about to wait for these operations. Nothing new can then race with them, which saves the
    /// backend work.
    pub(crate) fn announce_wait(&self, points: &[StreamPosition]) {
        if self.session.options.watch_host && !self.are_all_over(points) && self.link.has_one_thread() {
            self.report(&CallSite::default(), EventKind::Awaiting { points: points.to_vec() });
        }
    }

    fn are_all_over(&self, points: &[StreamPosition]) -> bool {
        let queues = self.queues.lock();
        points.iter().all(|&point| queues.is_over(point))
    }

    /// Puts work at the end of a queue. It never waits for other work.
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        caller: &Channel,
        queue: u64,
        after: Vec<StreamPosition>,
        site: CallSite,
        mut work: Work,
    ) -> StreamPosition {
        if let Work::Launch(launch) = &mut work {
            launch.number = self.launches.fetch_add(1, Relaxed) + 1;
            launch.cancel = self.health[launch.memory.device()].cancel.clone();
        } else if let Work::Conditional(node) = &mut work {
            node.number = self.launches.fetch_add(1, Relaxed) + 1;
            node.cancel = self.health[StreamPosition::parts_of(queue).1].cancel.clone();
        } else if let Work::Library(work) = &mut work {
            work.launches = self.launches.load(Relaxed);
        }
        self.check_pieces(&work, &site);
        let mut queues = self.queues.lock();
        let job = Job { ticket: queues.place(queue, after), site, work };
        self.announce(&job.ticket, matches!(&job.work, Work::Launch(launch) if launch.may_start_early), &job.site);
        let at = job.ticket.at;
        match job.work {
            Work::Copy { .. } | Work::Fill(_) => {
                _ = queues.by_stream.entry(queue).and_modify(|entry| entry.last_transfer = at.position)
            }
            Work::WaitValue(_) | Work::Follow(_) => queues.has_open_ended_waits = true,
            _ => {}
        }
        self.close_pages_for(caller, &job.work);
        if !job.work.may_block() && queues.blocker(&job.ticket).is_none() {
            self.complete(&mut queues, Some(caller), job);
        } else if let Some(entry) = queues.by_stream.get_mut(&queue) {
            entry.queue.push_back(job);
            entry.has_worker = entry.has_worker || self.start_worker(queue);
        }
        at
    }

    /// Runs `action` on this thread, as the queue's next operation.
    pub(crate) fn in_order<T>(
        &self,
        caller: &Channel,
        queue: u64,
        site: &CallSite,
        action: impl FnOnce(StreamPosition) -> T,
    ) -> (StreamPosition, T) {
        let mut queues = self.queues.lock();
        let ticket = queues.place(queue, Vec::new());
        self.announce(&ticket, false, site);
        while let Some(blocker) = queues.blocker(&ticket) {
            self.advance(&mut queues, caller, blocker);
        }
        queues.running += 1;
        drop(queues);
        let at = ticket.at;
        // Whatever happens, the queue must not be left waiting for this place.
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| action(at)));
        self.finish(&mut self.queues.lock(), at);
        (at, result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Holds up a caller that has got too far ahead of the operation that it has just issued.
    pub(crate) fn pace(&self, caller: &Channel, issued: StreamPosition) {
        if issued.position.is_multiple_of(LONGEST_QUEUE / 4) {
            self.pace_after(caller, issued);
        }
    }

    /// As [`Process::pace`], for a call that issues many operations, from `first` on.
    pub(crate) fn pace_after(&self, caller: &Channel, first: StreamPosition) {
        self.wait_for(caller, &[StreamPosition { position: first.position.saturating_sub(LONGEST_QUEUE), ..first }]);
    }

    pub(crate) fn wait_for(&self, caller: &Channel, points: &[StreamPosition]) {
        while points.iter().any(|&point| self.is_pending_elsewhere(point)) && !self.link.is_closed() {
            self.queues.lock().last_poll = Some(Instant::now());
            thread::sleep(POLL);
        }
        let mut queues = self.queues.lock();
        for &point in points {
            while !queues.is_over(point) {
                self.advance(&mut queues, caller, point);
            }
        }
    }

    /// For a call that would not wait on a GPU. It leaves alone what the program itself may be holding up.
    pub(crate) fn let_finish(&self, caller: &Channel, points: &[StreamPosition]) {
        if !self.queues.lock().has_open_ended_waits {
            return self.wait_for(caller, points);
        }
        while !self.are_all_over(points) && !self.is_held_up(&self.queues.lock()) {
            thread::sleep(POLL);
        }
    }

    pub(crate) fn are_over(&self, points: &[StreamPosition]) -> bool {
        let is_pending_elsewhere = points.iter().any(|&point| self.is_pending_elsewhere(point));
        let mut queues = self.queues.lock();
        let Some(pending) = points.iter().find(|&&point| !queues.is_over(point)) else { return !is_pending_elsewhere };
        queues.by_stream[&pending.stream].nudge.notify_one();
        queues.last_poll = Some(Instant::now());
        false
    }

    /// Notes that a thread of the program knows these operations to be over.
    pub(crate) fn note_awaited(&self, caller: &Channel, points: Vec<StreamPosition>) {
        // The lock keeps another thread that has waited for the same from issuing work before the backend knows.
        let mut queues = self.queues.lock();
        let points = queues.note_awaited(points);
        if !points.is_empty() {
            self.report(&CallSite::default(), EventKind::Awaited { points });
            self.open_pages_if_all_awaited(caller);
        }
    }

    /// Sees through the work of a process that is gone.
    pub(crate) fn drain(&self) {
        let mut queues = self.queues.lock();
        while let Some(point) = queues.ends(None).into_iter().find(|&point| !queues.is_over(point)) {
            let finished = queues.finished;
            want(&mut queues, point);
            let waited = self.progress.wait_for(&mut queues, self.session.options.timeout);
            if waited.timed_out() && queues.finished == finished {
                self.health.iter().for_each(|health| health.cancel.store(true, Relaxed));
            }
        }
    }

    /// Runs one operation on the way to `goal`, or else sleeps until something has changed.
    fn advance(&self, queues: &mut Locked, caller: &Channel, goal: StreamPosition) {
        queues.blocked_on.push(goal);
        match queues.take_ready(goal.stream) {
            Some(job) => self.complete(queues, Some(caller), job),
            None => {
                want(queues, goal);
                self.progress.wait(queues);
            }
        }
        if let Some(index) = queues.blocked_on.iter().position(|&other| other == goal) {
            queues.blocked_on.swap_remove(index);
        }
    }

    fn complete(&self, queues: &mut Locked, caller: Option<&Channel>, job: Job) {
        let at = job.ticket.at;
        queues.running += 1;
        MutexGuard::unlocked(queues, || self.run(caller, job));
        self.finish(queues, at);
    }

    fn finish(&self, queues: &mut Queues, at: StreamPosition) {
        self.report(&CallSite::default(), EventKind::Finished { at });
        queues.running -= 1;
        if queues.finish(at) {
            self.progress.notify_all();
        }
    }

    fn start_worker(self: &Arc<Self>, queue: u64) -> bool {
        let process = self.clone();
        let builder = thread::Builder::new().name(format!("stream {queue}")).stack_size(STACK_BYTES);
        let started = builder.spawn(move || process.work(queue));
        if let Err(error) = &started {
            let message = format!("cannot start a thread for a stream: {error}");
            self.report(&CallSite::default(), EventKind::Internal { message });
        }
        started.is_ok()
    }

    fn work(&self, stream: u64) {
        let mut queues = self.queues.lock();
        let mut naps = 0;
        loop {
            while let Some(job) = queues.take_ready(stream) {
                self.complete(&mut queues, None, job);
                naps = 0;
            }
            let Some(queue) = queues.by_stream.get(&stream) else { return };
            let nudge = queue.nudge.clone();
            match queue.queue.front().and_then(|job| queues.blocker(&job.ticket)) {
                Some(blocker) if blocker.stream != stream => {
                    want(&mut queues, blocker);
                    self.progress.wait(&mut queues);
                }
                None if naps >= NAPS_BEFORE_LEAVING => {
                    queues.by_stream.entry(stream).and_modify(|queue| queue.has_worker = false);
                    return;
                }
                _ => {
                    naps = naps.saturating_add(1);
                    nudge.wait_for(&mut queues, NAP);
                }
            }
        }
    }
}

/// Asks for `progress` to be signalled when `point` is over.
fn want(queues: &mut Queues, point: StreamPosition) {
    if let Some(queue) = queues.by_stream.get_mut(&point.stream) {
        queue.wanted = Some(queue.wanted.unwrap_or(u64::MAX).min(point.position));
        queue.nudge.notify_one();
    }
}
