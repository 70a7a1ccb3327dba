//! A line on the terminal that shows a long check at work.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cuvet_debuginfo::short_name;
use indicatif::ProgressBar;
use parking_lot::Mutex;

/// The program shares the terminal, so a short run shows nothing and a long one little.
const QUIET_FOR: Duration = Duration::from_secs(3);
const EVERY: Duration = Duration::from_millis(500);

pub struct Progress {
    /// With the time at which it is next drawn.
    bar: Option<Mutex<(ProgressBar, Instant)>>,
    count: AtomicU64,
}

impl Progress {
    pub(crate) fn new(is_wanted: bool) -> Self {
        let bar = (is_wanted && std::io::stderr().is_terminal())
            .then(|| Mutex::new((ProgressBar::new_spinner(), Instant::now() + QUIET_FOR)));
        Self { bar, count: AtomicU64::new(0) }
    }

    /// As the work on a kernel starts.
    pub fn show(&self, kernel: &str) {
        let Some(bar) = &self.bar else { return };
        let ((bar, due), done) = (&mut *bar.lock(), self.count.fetch_add(1, Ordering::Relaxed));
        if Instant::now() >= *due {
            *due = Instant::now() + EVERY;
            bar.set_message(format!("checking `{}`; {done} done in {} s", short_name(kernel), bar.elapsed().as_secs()));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(|bar| bar.lock().0.finish_and_clear());
    }
}
