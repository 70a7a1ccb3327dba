//! Streams that write values to memory and wait for them, and the waits that can never end.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use cuvet_debuginfo::CallSite;
use cuvet_device::{CudaError, EventKind, StreamPosition, ValueWait, Word};

use super::Process;
use super::exports::POLL;
use super::queues::Queues;
use crate::LaunchOutcome;

/// A program that has asked whether work is over is taken to be waiting for it for this long.
const POLLING_SPELL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) enum ValueStep {
    Write(Word, u64),
    Wait(ValueWait),
    /// It orders nothing that the reference device does not order anyway.
    Barrier,
}

enum Prospect {
    Open,
    /// Only a thread that is not in a call, or another process, could end the wait.
    Idle,
    Hopeless,
}

impl Process {
    pub(super) fn write_value(&self, at: StreamPosition, site: &CallSite, word: Word, new: u64) {
        let Some(old) = word.read(&self.memory) else { return self.report_lost(site, "cuStreamWriteValue", word) };
        self.report(site, EventKind::WritesValue { at, word, old, new, memory: self.memory.clone() });
        // This fails only if the memory has just been freed.
        let _ = self.memory.write(word.address, &new.to_le_bytes()[..word.bytes.into()]);
    }

    fn report_lost(&self, site: &CallSite, call: &'static str, Word { address, bytes }: Word) {
        let refusal =
            CudaError::INVALID_VALUE.because("its word has been freed by the time that the stream gets to it");
        self.report(site, EventKind::OutOfBounds { call, address, size: bytes.into(), refusal });
    }

    pub(super) fn wait_for_value(&self, at: StreamPosition, site: &CallSite, wait: ValueWait) {
        if self.memory.find(wait.word.address).is_some_and(|found| found.kind().is_host_visible()) {
            self.report(site, EventKind::WaitsForHost { at });
        }
        self.queues.lock().value_waits.insert(at.stream, wait);
        let outcome = self.poll_value(at, wait);
        self.queues.lock().value_waits.remove(&at.stream);
        match outcome {
            None if wait.word.read(&self.memory).is_none() => self.report_lost(site, "cuStreamWaitValue", wait.word),
            None => {}
            Some(arrived @ EventKind::ValueArrived { .. }) => self.report(site, arrived),
            Some(never) => {
                // A program that has failed has not got as far as the write.
                if !self.link.is_closed() || self.has_exited_well() {
                    self.report(site, never);
                }
                let failed = LaunchOutcome { error: Some(CudaError::LAUNCH_TIMEOUT), ..LaunchOutcome::default() };
                self.absorb(StreamPosition::parts_of(at.stream).1, failed);
            }
        }
    }

    /// Gives how the wait has ended, unless it was cancelled or its memory is gone.
    fn poll_value(&self, at: StreamPosition, wait: ValueWait) -> Option<EventKind> {
        let mut idle_since = Instant::now();
        while !self.health[StreamPosition::parts_of(at.stream).1].cancel.load(Relaxed) {
            let found = wait.word.read(&self.memory)?;
            // The backend must have heard of a copy that has written the value.
            if wait.is_met_by(found) && self.session.transfers.try_write().is_some() {
                return Some(EventKind::ValueArrived { at, wait, memory: self.memory.clone() });
            }
            match self.prospect(at.stream) {
                Prospect::Hopeless => return Some(EventKind::ValueNeverArrives { wait, found, is_certain: true }),
                Prospect::Open => idle_since = Instant::now(),
                Prospect::Idle if self.shares.load(Relaxed) && self.are_sharers_busy() => idle_since = Instant::now(),
                Prospect::Idle if idle_since.elapsed() < self.session.options.timeout => {}
                Prospect::Idle => return Some(EventKind::ValueNeverArrives { wait, found, is_certain: false }),
            }
            thread::sleep(POLL);
        }
        None
    }

    /// Whether no operation can go on until a value arrives.
    pub(super) fn is_held_up(&self, queues: &Queues) -> bool {
        let is_unmet = |wait: &ValueWait| wait.word.read(&self.memory).is_some_and(|found| !wait.is_met_by(found));
        queues.running == queues.value_waits.len() + queues.following
            && !queues.has_ready_job()
            && queues.value_waits.values().all(is_unmet)
    }

    fn prospect(&self, stream: u64) -> Prospect {
        let queues = self.queues.lock();
        // Of several waits, the same one is given up first in every run.
        if queues.value_waits.keys().next() != Some(&stream) || !self.is_held_up(&queues) {
            return Prospect::Open;
        }
        let blocked = queues.blocked_on.iter().filter(|&&goal| !queues.is_over(goal)).count() as u64;
        let is_gone = self.link.is_closed();
        if !is_gone && blocked == 0 && queues.last_poll.is_none_or(|last| last.elapsed() > POLLING_SPELL) {
            return Prospect::Open;
        }
        let are_all_blocked =
            is_gone || self.link.thread_count() == Some(blocked + u64::from(self.has_agent.load(Relaxed)));
        // A thread may have written the value and ended since it was last read.
        let is_hopeless = are_all_blocked && !self.shares.load(Relaxed) && self.is_held_up(&queues);
        if is_hopeless { Prospect::Hopeless } else { Prospect::Idle }
    }

    /// Waits in a stream for an operation of another process.
    pub(super) fn follow(&self, device: usize, point: StreamPosition) {
        self.queues.lock().following += 1;
        while self.is_pending_elsewhere(point) && !self.health[device].cancel.load(Relaxed) {
            thread::sleep(POLL);
        }
        self.queues.lock().following -= 1;
    }
}
