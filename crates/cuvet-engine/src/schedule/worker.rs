//! One host thread's share of a launch.
//!
//! It runs one cluster at a time. While those that it has seem to wait for others it doubles their number, up to what
//! a GPU would hold. Progress is judged by a fingerprint of each group, so a loop that polls for very long and would
//! then give up by itself is taken for one that never ends.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use cuvet_device::memory::View;
use cuvet_device::parallel;

use super::RunState;
use super::cluster::Cluster;
use super::cycle::Cycle;
use super::queue::WorkQueue;
use super::quiet::Member;
use crate::outcome::Stop;
use crate::state::{Env, Group, Scratch, digest_of};
use crate::{Unfinished, WaitKind};

/// A shorter launch is over before another thread could help.
const HELP_AFTER: Duration = Duration::from_micros(200);
/// A launch of so many threads takes longer than that, whatever they do.
const LARGE: u64 = 1 << 20;
/// After waiting this long, a worker naps between turns.
const NAP_AFTER: Duration = Duration::from_millis(50);
const NAP: Duration = Duration::from_micros(50);
/// Only a cluster's own threads can end a wait for an mbarrier, so that needs no more time than it takes to see it repeat.
const MBARRIER_TIMEOUT: Duration = Duration::from_millis(200);

struct Worker<'a, 'launch> {
    run: &'a RunState<'launch>,
    queue: &'a WorkQueue,
    member: Member<'a>,
    scratch: Scratch<'a>,
    claimed: Range<u64>,
    resident: Vec<Cluster>,
    spare: Vec<Cluster>,
    fingerprint: u64,
    idle: Option<Idle>,
    cycle: Cycle,
}

/// A time in which no worker has made progress.
struct Idle {
    since: Instant,
    /// The worker's count of warp instructions when it began.
    steps: u64,
    progress: u64,
    /// A digest of all registers, taken halfway through the wait.
    state: Option<u64>,
    /// Whether the registers were seen to change, as in a loop that gives up after so many tries.
    is_counting: bool,
}

/// How much of its time, or of its spin limit, a wait has used up.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Used {
    Little,
    Half,
    All,
}

impl Used {
    fn of<T: PartialOrd>(waited: T, half: T, limit: T) -> Used {
        if waited > limit {
            Used::All
        } else if waited > half {
            Used::Half
        } else {
            Used::Little
        }
    }
}

/// Runs the launch on this thread, and on others once it has taken a while.
pub(super) fn work(run: &RunState, queue: &WorkQueue, max_results: usize) {
    // Each is a member before it takes room, so that no other gives up for want of that room.
    let worker = || Some(Worker::new(run, queue, max_results)).filter(|_| queue.take_room());
    let work_on = |threads: usize| {
        parallel::run(queue.unclaimed().min(threads as u64) as usize, || worker().into_iter().for_each(Worker::finish));
    };
    let (threads, clusters) = (run.schedule.threads, queue.unclaimed());
    if threads <= 1 || clusters <= 1 || clusters.saturating_mul(run.cluster_size * run.launch.block.count()) >= LARGE {
        return work_on(threads);
    }
    thread::scope(|scope| {
        let start = || {
            if queue.unclaimed() > 0 {
                // Without the thread the launch is only slower.
                let _ = thread::Builder::new().spawn_scoped(scope, || work_on(threads - 1));
            }
        };
        let mut first = Worker::new(run, queue, max_results);
        queue.take_room();
        first.scratch.help = Some((Instant::now() + HELP_AFTER, &start));
        first.finish();
    });
}

impl<'a, 'launch> Worker<'a, 'launch> {
    fn new(run: &'a RunState<'launch>, queue: &'a WorkQueue, max_results: usize) -> Self {
        let (member, scratch) = (queue.quiet.join(), Scratch::new(max_results));
        let (claimed, resident, spare, fingerprint, idle, cycle) = Default::default();
        Worker { run, queue, member, scratch, claimed, resident, spare, fingerprint, idle, cycle }
    }

    fn finish(mut self) {
        while self.round() {
            self.scratch.start_help_if_due();
        }
        self.queue.add_output(self.scratch.printed, self.scratch.steps);
    }

    /// Gives each resident cluster a turn. False once there is nothing left to do.
    fn round(&mut self) -> bool {
        if self.resident.is_empty() && !self.admit() {
            return false;
        }
        if self.run.schedule.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.queue.stop(0, Box::new(Stop::Unfinished(Unfinished::OutOfTime)));
            return false;
        }
        // Until its helpers have started, the first worker has to look at the clock.
        let is_quick = self.scratch.help.is_none() && self.run.schedule.deadline.is_none();
        let (before, mut index) = (self.resident.len(), 0);
        while let Some(cluster) = self.resident.get_mut(index) {
            let turn = loop {
                if self.queue.matters(cluster.number) {
                    match cluster.turn(self.run, &mut self.scratch) {
                        Ok(true) => {}
                        Ok(false) => break Ok(false),
                        Err(stop) => break Err(stop),
                    }
                }
                // The usual case: a cluster on its own ends in one turn, and the next of the batch takes its place.
                let number = self.claimed.start;
                if before > 1 || !is_quick || self.claimed.is_empty() || !self.queue.matters(number) {
                    break Ok(true);
                }
                self.claimed.start += 1;
                cluster.start(self.run, &mut self.scratch, number);
            };
            if let Ok(false) = turn {
                index += 1;
                continue;
            }
            let cluster = self.resident.remove(index);
            if !self.resident.is_empty() {
                self.queue.return_room();
            }
            match turn {
                Err(stop) => self.queue.stop(cluster.number, stop),
                Ok(_) if self.queue.matters(cluster.number) => self.spare.push(cluster),
                Ok(_) => {}
            }
        }
        let fingerprint = self.groups().fold(0u64, |all, group| all.rotate_left(7) ^ group.fingerprint());
        let has_finished_any = self.resident.len() < before;
        let has_changed = std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint;
        if has_finished_any || has_changed | self.admit_more(has_changed) | self.deliver_if_waiting() {
            self.idle = None;
            if self.queue.has_idler.load(Relaxed) {
                self.queue.progress.fetch_add(1, Relaxed);
            }
            return true;
        }
        self.wait()
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.resident.iter().flat_map(Cluster::groups)
    }

    fn admit(&mut self) -> bool {
        if self.claimed.is_empty() {
            self.claimed = self.queue.claim();
        }
        let Some(number) = self.claimed.next().filter(|&number| self.queue.matters(number)) else { return false };
        let Some(mut cluster) = self.spare.pop().or_else(|| Cluster::new(self.run)) else {
            self.queue.stop(number, Box::new(Stop::Unfinished(Unfinished::OutOfMemory)));
            return false;
        };
        cluster.start(self.run, &mut self.scratch, number);
        self.resident.push(cluster);
        true
    }

    /// Doubles the resident clusters if they may be waiting for some that have not started.
    fn admit_more(&mut self, has_changed: bool) -> bool {
        // The cluster that they wait for may be running on another thread, and about to finish.
        let is_patient = self.run.schedule.threads > 1 && !self.run.launch.cooperative;
        // However small the spin limit is, the other clusters get their chance before it ends the wait.
        let has_spun =
            |idle: &Idle| self.run.schedule.spin_limit.is_some_and(|limit| self.scratch.steps - idle.steps > limit / 2);
        let has_waited = self.idle.as_ref().is_some_and(|idle| idle.since.elapsed() > HELP_AFTER || has_spun(idle));
        let is_busy_polling = has_changed && self.groups().any(Group::polls_in_vain);
        if !(is_busy_polling || !has_changed && (has_waited || !is_patient)) {
            return false;
        }
        self.double()
    }

    /// False if no more clusters can start.
    fn double(&mut self) -> bool {
        let before = self.resident.len();
        while self.resident.len() < 2 * before && self.queue.take_room() {
            if !self.admit() {
                self.queue.return_room();
                break;
            }
        }
        self.resident.len() > before
    }

    /// In a replay, gives a launch that only goes round in circles its next external writes. Whether anything changed.
    fn deliver_if_waiting(&mut self) -> bool {
        let Some(signals) = self.run.view.awaits_external_writes() else { return false };
        let state = digest_of((self.digest(Group::cycle_state), signals));
        if self.cycle.laps(state) <= 3 * u32::from(self.run.schedule.external_delay) {
            return false;
        }
        self.cycle = Cycle::default();
        self.double() || self.deliver()
    }

    /// False if no external writes are left.
    fn deliver(&mut self) -> bool {
        let has_any = self.run.view.awaits_external_writes().is_some();
        if has_any && !self.run.view.deliver_external_writes(self.scratch.steps) {
            self.queue.stop(0, Box::new(Stop::Unfinished(Unfinished::OutOfMemory)));
        }
        has_any
    }

    /// After a round that changed nothing. False if it is time to give up.
    fn wait(&mut self) -> bool {
        let (run, queue) = (self.run, self.queue);
        if queue.has_stopped() {
            return false;
        }
        if run.launch.abandoned.is_some_and(|abandoned| abandoned.load(Relaxed)) {
            queue.stop(self.resident[0].number, Box::new(Stop::Unfinished(Unfinished::Abandoned)));
            return false;
        }
        queue.has_idler.store(true, Relaxed);
        let progress = queue.progress.load(Relaxed);
        let steps = self.scratch.steps;
        let mut idle = self.idle.take().unwrap_or_else(|| Idle {
            since: Instant::now(),
            steps,
            progress,
            state: None,
            is_counting: false,
        });
        let has_polled_host = self.groups().any(Group::has_polled_host);
        let awaits_host = has_polled_host && run.schedule.spin_limit.is_none() && !matches!(run.view, View::Overlay(_));
        // The host may take any time to answer.
        if idle.progress != progress || awaits_host && idle.since.elapsed() > NAP_AFTER * 2 {
            let now = Instant::now();
            let since = now.checked_sub(idle.since.elapsed().min(NAP_AFTER)).unwrap_or(now);
            idle = Idle { since, steps, progress, state: None, is_counting: false };
        }
        let is_brief = run.schedule.spin_limit.is_none()
            && !idle.is_counting
            && idle.since.elapsed() > MBARRIER_TIMEOUT / 2
            && self.only_awaits_mbarriers();
        let used = match run.schedule.spin_limit {
            Some(limit) => self.wait_by_steps(&idle, limit.saturating_mul(1 + u64::from(run.schedule.external_delay))),
            None if is_brief => wait_by_clock(&idle, run.schedule.timeout.min(MBARRIER_TIMEOUT)),
            None => wait_by_clock(&idle, run.schedule.timeout),
        };
        if used >= Used::Half && idle.state.is_none() {
            if self.resident.iter_mut().fold(false, |any, cluster| any | cluster.unstick(run)) {
                return true;
            }
            idle.state = Some(self.digest(Group::whole_state));
        } else if used == Used::All && is_brief && idle.state != Some(self.digest(Group::whole_state)) {
            (idle.state, idle.is_counting) = (None, true);
        } else if used == Used::All && self.deliver() {
            return true;
        } else if used == Used::All || queue.is_stuck.load(Relaxed) {
            queue.is_stuck.store(true, Relaxed);
            // Whatever wrote from outside might have answered this run in another way.
            let is_doubtful =
                has_polled_host || run.view.has_playback() || idle.state != Some(self.digest(Group::whole_state));
            queue.add_waiters(self.resident.iter_mut().flat_map(|cluster| cluster.waiters(run)).collect(), is_doubtful);
            return false;
        }
        self.idle = Some(idle);
        true
    }

    fn only_awaits_mbarriers(&mut self) -> bool {
        let run = self.run;
        !self.groups().any(|group| group.threads.watchdog.polled_global)
            && self
                .resident
                .iter_mut()
                .flat_map(|cluster| cluster.waiters(run))
                .all(|one| one.kind != WaitKind::Spinning)
    }

    fn wait_by_steps(&self, idle: &Idle, limit: u64) -> Used {
        let own = self.scratch.steps - idle.steps;
        // No worker may give up before every other has tried what it tries halfway. A limit below 3 has no halfway.
        let limit = limit.max(3);
        let reported = if idle.state.is_some() { own } else { own.min(limit / 2 + 1) };
        let least = self.member.report(idle.progress, reported, &self.queue.progress);
        if own > limit && least <= limit {
            thread::sleep(NAP);
        }
        Used::of(least, limit / 2, limit)
    }

    fn digest(&mut self, of: fn(&Group, &Env) -> u64) -> u64 {
        self.resident.iter_mut().fold(0, |all, cluster| digest_of((all, cluster.digest(self.run, of))))
    }
}

fn wait_by_clock(idle: &Idle, timeout: Duration) -> Used {
    let waited = idle.since.elapsed();
    if waited < NAP_AFTER {
        thread::yield_now()
    } else {
        thread::sleep(NAP)
    }
    Used::of(waited, timeout / 2, timeout)
}
