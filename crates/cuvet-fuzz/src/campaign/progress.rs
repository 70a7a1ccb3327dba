//! What a campaign shows on standard error.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

/// How often a log gets a line.
const EVERY: Duration = Duration::from_secs(30);

pub(super) enum Progress {
    Terminal(ProgressBar),
    /// With the time at which the next line is due.
    Log(Mutex<Instant>),
}

impl Progress {
    pub(super) fn new(duration: Duration) -> Self {
        if !io::stderr().is_terminal() {
            return Self::Log(Mutex::new(Instant::now() + EVERY));
        }
        let style = ProgressStyle::with_template("{elapsed_precise} {bar:20} {wide_msg}");
        let bar =
            ProgressBar::new(duration.as_secs()).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.enable_steady_tick(Duration::from_millis(500));
        Self::Terminal(bar)
    }

    pub(super) fn show(&self, status: String) {
        match self {
            Self::Terminal(bar) => {
                bar.set_position(bar.elapsed().as_secs());
                bar.set_message(status);
            }
            Self::Log(due) => {
                let mut due = due.lock();
                if Instant::now() >= *due {
                    *due = Instant::now() + EVERY;
                    self.say(&status);
                }
            }
        }
    }

    /// A line that stays.
    pub(super) fn say(&self, line: &str) {
        match self {
            Self::Terminal(bar) => bar.println(line),
            Self::Log(_) => _ = writeln!(io::stderr(), "{line}"),
        }
    }

    pub(super) fn clear(&self) {
        if let Self::Terminal(bar) = self {
            bar.finish_and_clear();
        }
    }
}
