//! Measures in warp instructions how long a launch has gone without progress.
//!
//! This is termination detection by a shared epoch. Any progress starts a new epoch, and the launch has been quiet
//! only for as long as every worker has in the present one. A worker that is busy or slow therefore keeps all the
//! others waiting, however the host schedules it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct Quiet {
    /// The last report of each worker, or `None` once it has left.
    reports: Mutex<Vec<Option<Report>>>,
}

#[derive(Clone, Copy, Default)]
struct Report {
    epoch: u64,
    steps: u64,
}

/// One worker's part in the measurement, which ends when this is dropped.
pub(super) struct Member<'a> {
    quiet: &'a Quiet,
    index: usize,
}

impl Quiet {
    pub(super) fn join(&self) -> Member<'_> {
        let mut reports = self.reports.lock();
        reports.push(Some(Report::default()));
        Member { quiet: self, index: reports.len() - 1 }
    }
}

impl Member<'_> {
    /// Reports `steps` without progress since `epoch` began, and gives the least of all workers in the present epoch.
    pub(super) fn report(&self, epoch: u64, steps: u64, present: &AtomicU64) -> u64 {
        let mut reports = self.quiet.reports.lock();
        reports[self.index] = Some(Report { epoch, steps });
        // Read under the lock, so that the last progress of a worker that has left is seen.
        let present = present.load(Relaxed);
        reports.iter().flatten().map(|report| if report.epoch == present { report.steps } else { 0 }).min().unwrap_or(0)
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.quiet.reports.lock()[self.index] = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_is_only_as_quiet_as_its_busiest_worker() {
        let (quiet, epoch) = (Quiet::default(), AtomicU64::new(0));
        let (first, second) = (quiet.join(), quiet.join());
        assert_eq!(first.report(0, 900, &epoch), 0);
        assert_eq!(second.report(0, 40, &epoch), 40);
        drop(second);
        assert_eq!(first.report(0, 1000, &epoch), 1000);
    }

    #[test]
    fn progress_voids_earlier_reports() {
        let (quiet, epoch) = (Quiet::default(), AtomicU64::new(0));
        let (first, second) = (quiet.join(), quiet.join());
        second.report(0, 500, &epoch);
        epoch.store(1, Relaxed);
        assert_eq!(first.report(1, 500, &epoch), 0);
        drop(second);
        assert_eq!(first.report(0, 500, &epoch), 0);
    }
}
