//! Launches that talk to the host or to other streams while they run.

use cuvet_device::memory::{RecordingScope, Snapshot};
use cuvet_report::Limit;

use super::Case;
use crate::job::Job;
use crate::variants::LoweredKernel;

/// The snapshot for a launch's real run. It records external writes if the kernel has the means to wait for them.
pub(crate) fn snapshot_for<'a>(job: Job<'a>, ptx: &LoweredKernel) -> Snapshot<'a> {
    let (launch, limits) = (job.launch, job.limits());
    if !ptx.kernel.communicates() {
        return Snapshot::new(&launch.memory);
    }
    let scope = RecordingScope {
        covers_device_memory: launch.has_other_streams,
        accesses: limits.recorded_accesses,
        bytes: limits.recorded_bytes,
    };
    Snapshot::with_recording(&launch.memory, scope)
}

impl Case<'_> {
    /// Tries the recording on the PTX that made it. Gives the launch's warp instructions, without its idle waiting.
    pub(super) fn try_recording(&self) -> u64 {
        let (job, snapshot, real) = (self.job, self.replayer.snapshot, self.real.outcome);
        if !snapshot.has_external_writes() {
            return real.steps;
        }
        if snapshot.has_missed_writes() {
            let is_full = snapshot.is_recording_full();
            let limit = if is_full { Limit::RecordedBytes } else { Limit::RecordedAccesses };
            job.tally.drop_check(job.limits().gap(limit, format!("all that {} was sent as it ran", job.name())));
        }
        match self.replayer.replay_with(self.ptx, &self.replayer.schedule, None) {
            Ok(replay) if replay.outcome.failure.is_some() == real.failure.is_some() => replay.outcome.steps,
            // What a replay finds must not be the recording's own doing.
            _ => {
                snapshot.discard_external_writes();
                real.steps
            }
        }
    }
}
