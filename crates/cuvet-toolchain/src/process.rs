//! Finding and running tools.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use crate::diagnose::{diagnose, without_trace};
use crate::error::{Error, Result, Tool};

pub(crate) struct Finished {
    pub(crate) status: ExitStatus,
    /// Standard error, then standard output unless the command sent that elsewhere.
    pub(crate) output: String,
}

/// A command whose temporary files land in `scratch`, and whose messages are in the language that we read.
pub(crate) fn command(program: &Path, scratch: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).env("TMPDIR", scratch).env("LC_ALL", "C");
    command
}

pub(crate) fn finish(command: &mut Command) -> Result<Finished> {
    let done = command.output().map_err(|error| Error::ToolMissing {
        name: command.get_program().display().to_string(),
        reason: error.to_string(),
    })?;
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
