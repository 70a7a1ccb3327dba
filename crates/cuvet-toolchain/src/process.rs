//! Finding and running tools.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, io, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::diagnose::{diagnose, without_trace};
use crate::error::{Error, Result, Tool};
use crate::{Home, descendants};

/// Names the cuvet that is told of each compiler that runs under a command.
pub const RECORDER_VARIABLE: &str = "CUVET_RECORDER";
/// After how many seconds a tool is taken to hang.
pub const TIMEOUT_VARIABLE: &str = "CUVET_COMPILER_SECONDS";
const DEFAULT_TIMEOUT: u64 = 1800;

pub(crate) struct Finished {
    pub(crate) status: ExitStatus,
    /// Standard error, then standard output unless the command sent that elsewhere.
    pub(crate) output: String,
}

/// A command whose temporary files land in `scratch`, and whose messages are in the language that we read.
pub(crate) fn command(program: &Path, scratch: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env("TMPDIR", scratch).env("LC_ALL", "C").env_remove(RECORDER_VARIABLE);
    command
}

impl Home {
    /// How long a tool may run.
    pub fn tool_timeout() -> Result<Duration> {
        Ok(Duration::from_secs(crate::home::number_from_env(TIMEOUT_VARIABLE)?.unwrap_or(DEFAULT_TIMEOUT)))
    }

    /// As [`Command::output`], but a tool that runs too long is killed with all that it started: [`Error::Hung`].
    pub fn output(&self, command: &mut Command) -> Result<Output> {
        self.wait_for(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    fn wait_for(&self, command: &mut Command) -> Result<Output> {
        let (name, timeout) = (command.get_program().display().to_string(), Self::tool_timeout()?);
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
        done.map_err(failed)
    }

    pub(crate) fn finish(&self, command: &mut Command) -> Result<Finished> {
        let Output { status, stdout, stderr } = self.wait_for(command)?;
        Ok(Finished { status, output: String::from_utf8_lossy(&[stderr, stdout].concat()).into() })
    }

    /// Runs `tool` to success, and returns all that it printed.
    pub(crate) fn run_traced(&self, tool: Tool, command: &mut Command) -> Result<String> {
        let finished = self.finish(command)?;
        if finished.status.success() { Ok(finished.output) } else { Err(diagnose(tool, &finished)) }
    }

    /// Runs `tool` to success, and returns its warnings.
    pub(crate) fn run(&self, tool: Tool, command: &mut Command) -> Result<String> {
        self.run_traced(tool, command).map(|output| without_trace(&output))
    }
}

/// Where a shell in `directory` with this `search_path` finds `program`. Links are kept: nvcc finds its toolkit by the
/// path it is run as.
pub(crate) fn find_from(directory: &Path, search_path: &OsStr, program: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_all_from(directory, search_path, program).next()
}

pub(crate) fn find_all_from<P: AsRef<OsStr>>(
    directory: &Path,
    search_path: &OsStr,
    program: P,
) -> impl Iterator<Item = PathBuf> + use<P> {
    let found = which::which_in_all(program, Some(search_path.to_owned()), Path::new(".").join(directory));
    found.into_iter().flatten().flat_map(std::path::absolute).collect::<Vec<_>>().into_iter()
}

pub(crate) fn find_on_path(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    find_from("".as_ref(), &env::var_os("PATH").unwrap_or_default(), program)
}

/// The tools that this thread runs from now on give way to those of other threads.
pub fn lower_priority() {
    // Two of them then weigh less than one other. It is only a hint.
    _ = rustix::process::nice(5);
}
