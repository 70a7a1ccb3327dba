//! Watches what a run is busy with, to advance its [`Clock`] and to show a line on the terminal.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cuvet_debuginfo::short_name;
use cuvet_toolchain::{Home, descendants, is_installing};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Clock;
use crate::explain::count;

const TICK: Duration = Duration::from_millis(100);
/// The program shares the terminal, so a short run shows nothing.
const QUIET_FOR: Duration = Duration::from_secs(3);

/// As the kernel names their processes. Their drivers and helpers run beside one of these.
const BUILD_TOOLS: &[&str] =
    &["nvcc", "ptxas", "nvlink", "nvdisasm", "cc1", "cc1plus", "f951", "as", "collect2", "rustc", "cuvet-tool"];

pub struct Progress {
    launches: Arc<Mutex<Launches>>,
    /// Dropping the sender ends the thread.
    watcher: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

#[derive(Default)]
struct Launches {
    done: u64,
    /// One for each that is under way.
    kernels: Vec<Arc<str>>,
    /// It stays until it has been shown, since most launches end between two ticks.
    latest: Option<Arc<str>>,
}

impl Progress {
    pub(crate) fn new(is_shown: bool, clock: Option<Arc<Clock>>) -> Self {
        let (launches, is_shown) = (Arc::<Mutex<Launches>>::default(), is_shown && std::io::stderr().is_terminal());
        let watcher = (is_shown || clock.is_some()).then(|| {
            let ((stop, stopped), now) = (mpsc::channel(), Instant::now());
            let (launches, tools) = (launches.clone(), FxHashMap::default());
            let mut watcher = Watcher { launches, clock, is_shown, bar: None, start: now, last: now, tools };
            let thread = thread::spawn(move || {
                let mut pause = TICK;
                while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    watcher.tick();
                    // Listing the processes of a busy machine takes long.
                    pause = TICK.max(10 * watcher.last.elapsed());
                }
            });
            (stop, thread)
        });
        Self { launches, watcher: Mutex::new(watcher) }
    }

    /// Shows that `work` checks a launch of `kernel`.
    pub fn checking<R>(&self, kernel: &Arc<str>, work: impl FnOnce() -> R) -> R {
        self.launches.lock().kernels.push(kernel.clone());
        let result = work();
        let launches = &mut *self.launches.lock();
        launches.latest = launches.kernels.iter().position(|own| own == kernel).map(|at| launches.kernels.remove(at));
        launches.done += 1;
        result
    }

    /// Clears the line for good.
    pub fn finish(&self) {
        if let Some((stop, thread)) = self.watcher.lock().take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}

struct Watcher {
    launches: Arc<Mutex<Launches>>,
    clock: Option<Arc<Clock>>,
    is_shown: bool,
    bar: Option<ProgressBar>,
    start: Instant,
    last: Instant,
    /// When each build tool that is running was first seen, by its process.
    tools: FxHashMap<i32, Instant>,
}

impl Watcher {
    fn tick(&mut self) {
        let now = Instant::now();
        let is_tool = |name: &str| BUILD_TOOLS.contains(&name) || name.starts_with("clang");
        let tools: Vec<_> = descendants::names().into_iter().filter(|(_, name, _)| is_tool(name)).collect();
        let seen = |process: i32| (process, self.tools.get(&process).copied().unwrap_or(now));
        self.tools = tools.iter().map(|(process, ..)| seen(process.as_raw_pid())).collect();
        // cuvet does not stop a compiler of the user's build, so one that hangs has to use up the time.
        let is_at_work = |since: &Instant| Home::tool_timeout().is_ok_and(|limit| now - *since <= limit + TICK);
        let time = now - std::mem::replace(&mut self.last, now);
        if !is_installing() && !self.tools.values().any(is_at_work) {
            self.clock.iter().for_each(|clock| clock.advance(time));
        }
        if self.is_shown && now - self.start >= QUIET_FOR {
            self.draw(tools.iter().any(|(.., is_ours)| *is_ours));
        }
    }

    /// The line goes while the command or a download has the terminal.
    fn draw(&mut self, is_building: bool) {
        let launches = &mut *self.launches.lock();
        let kernel = launches.kernels.last().cloned().or(launches.latest.take()).map(|kernel| short_name(&kernel));
        let doing = match (is_building, kernel) {
            _ if is_installing() => None,
            (true, Some(kernel)) => Some(format!("building the source of `{kernel}`")),
            (true, None) => Some("building".into()),
            (false, kernel) => kernel.map(|kernel| format!("checking `{kernel}`")),
        };
        let Some(doing) = doing else { return self.bar = None };
        let style = || ProgressStyle::with_template("{wide_msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
        // A bar clears its line when it is dropped.
        let bar = self.bar.get_or_insert_with(|| ProgressBar::new_spinner().with_style(style()));
        let done = if launches.done == 1 { count(1, "launch") } else { format!("{} launches", launches.done) };
        bar.set_message(format!("{} s, {done} checked; {doing}", self.start.elapsed().as_secs()));
    }
}
