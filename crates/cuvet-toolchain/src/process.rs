//! Finding and running tools.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::descendants;
use crate::diagnose::{diagnose, without_trace};
use crate::error::{Error, Result, Tool};

pub(crate) const TIMEOUT_VARIABLE: &str = "CUVET_COMPILER_SECONDS";
const DEFAULT_TIMEOUT: u64 = 1800;

static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

pub(crate) struct Finished {
    pub(crate) status: ExitStatus,
    /// Standard error, then standard output unless the command sent that elsewhere.
    pub(crate) output: String,
}

/// A command whose temporary files land in `scratch`, and whose messages are in the language that we read.
pub(crate) fn command(program: &Path, scratch: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env("TMPDIR", scratch).env("LC_ALL", "C");
    command
}

/// Tools that are still running then are killed, as are later ones.
pub fn stop_tools_at(deadline: Option<Instant>) {
    *DEADLINE.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
}

/// How long a tool that starts now may run.
fn timeout() -> Result<Duration> {
    let own = Duration::from_secs(crate::home::number_from_env(TIMEOUT_VARIABLE)?.unwrap_or(DEFAULT_TIMEOUT));
    let deadline = *DEADLINE.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(deadline.map_or(own, |deadline| own.min(deadline.saturating_duration_since(Instant::now()))))
}

pub(crate) fn finish(command: &mut Command) -> Result<Finished> {
    let (name, timeout) = (command.get_program().display().to_string(), timeout()?);
    let failed = |error: io::Error| Error::ToolMissing { name: name.clone(), reason: error.to_string() };
    let child = command.spawn().map_err(failed)?;
    let (pid, (ending, ended)) = (Pid::from_child(&child), mpsc::channel::<()>());
    let watchdog = thread::spawn(move || {
        let is_overdue = ended.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
        if is_overdue {
            [pid].into_iter().chain(descendants::of(pid, &[])).for_each(|pid| _ = kill_process(pid, Signal::KILL));
        }
        is_overdue
    });
    let done = child.wait_with_output();
    drop(ending);
    if watchdog.join().unwrap_or(false) {
        return Err(Error::Hung { name, seconds: timeout.as_secs_f64().round() as u64 });
    }
    let done = done.map_err(failed)?;
    Ok(Finished { status: done.status, output: String::from_utf8_lossy(&[done.stderr, done.stdout].concat()).into() })
}

/// Runs `tool` to success, and returns all that it printed.
pub(crate) fn run_traced(tool: Tool, command: &mut Command) -> Result<String> {
    let finished = finish(command)?;
    if finished.status.success() { Ok(finished.output) } else { Err(diagnose(tool, &finished)) }
}

/// Runs `tool` to success, and returns its warnings.
pub(crate) fn run(tool: Tool, command: &mut Command) -> Result<String> {
    run_traced(tool, command).map(|output| without_trace(&output))
}

/// Where a shell with this `search_path` finds `program`. Links are kept: nvcc finds its toolkit by the path it is run as.
pub(crate) fn find_in(search_path: &OsStr, program: &str) -> Option<PathBuf> {
    let found = if program.contains('/') {
        Some(PathBuf::from(program)).filter(|path| is_executable(path))
    } else {
        env::split_paths(search_path).map(|folder| folder.join(program)).find(|path| is_executable(path))
    };
    std::path::absolute(found?).ok()
}

pub(crate) fn find_on_path(program: &str) -> Option<PathBuf> {
    find_in(&env::var_os("PATH").unwrap_or_default(), program)
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
