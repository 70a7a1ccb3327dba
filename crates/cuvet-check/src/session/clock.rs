//! The time that a program has had, for `--timeout`. It stands still while something is being built or installed.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Clock {
    left: Mutex<Duration>,
    pub(super) has_run_out: Arc<AtomicBool>,
}

impl Clock {
    pub fn new(seconds: u32) -> Self {
        Self { left: Mutex::new(Duration::from_secs(seconds.into())), has_run_out: Arc::default() }
    }

    pub(super) fn advance(&self, time: Duration) {
        let left = &mut *self.left.lock();
        *left = left.saturating_sub(time);
        self.has_run_out.store(left.is_zero(), Relaxed);
    }

    pub(super) fn has_run_out(&self) -> bool {
        self.has_run_out.load(Relaxed)
    }

    /// For work that starts now and builds nothing.
    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + *self.left.lock()
    }

    /// The clock moves in steps, so such work may reach its deadline first.
    pub(crate) fn catch_up_with(&self, deadline: Instant) {
        if Instant::now() >= deadline {
            self.advance(Duration::MAX);
        }
    }
}
