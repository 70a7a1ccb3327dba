//! Whether a program that fails is at fault.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use cuvet_report::{Finding, Gap, Reason, Report, Rule, Severity, Stage, Verdict};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ};
use signal_hook::low_level::signal_name;

/// A shell adds this to the signal that killed its command.
const SIGNAL_BASE: i32 = 128;

pub(crate) struct Exit {
    pub(crate) status: ExitStatus,
    /// Whether any process used cuvet's runtime.
    pub(crate) used_cuda: bool,
    /// Whether the user named a command, which may be a shell that passes on the fate of others.
    pub(crate) is_command: bool,
    /// Whether a compiler under the command failed, and no process that used CUDA did.
    pub(crate) has_build_failed: bool,
}

impl Exit {
    /// A program that fails while every level agrees is itself at fault, unless cuvet or this machine let it down.
    pub(crate) fn explain(&self, report: &mut Report) {
        let subject = if self.is_command { "the command" } else { "the program" };
        let message = match self.status.signal().map(|signal| (signal, signal_name(signal))) {
            _ if self.status.success() => return,
            Some((_, Some(name))) => format!("{subject} is killed by {name}"),
            Some((signal, None)) => format!("{subject} is killed by signal {signal}"),
            None => format!("{subject} exits with status {}", self.status.code().unwrap_or_default()),
        };
        let has_cause = |report: &Report| !report.gaps.is_empty() || matches!(report.verdict(), Verdict::Fault(_));
        if !has_cause(report) {
            report
                .gaps
                .extend(self.outside_cause().map(|(reason, why)| Gap::new(reason, "the rest of the program", why)));
        }
        let is_explained = has_cause(report);
        let severity = if is_explained { Severity::Note } else { Severity::Error };
        let mut finding = Finding::new(severity, Stage::Source, Rule::ProgramFailure, message);
        if !is_explained && report.coverage.checked > 0 {
            finding
                .notes
                .push("every launch did what its source says, so the cause is in the program's own logic".into());
        }
        if !is_explained && report.uses_libraries {
            finding.notes.push("if it compares a math library's results, its tolerance must allow for rounding".into());
        }
        report.push(finding);
    }

    fn outside_cause(&self) -> Option<(Reason, String)> {
        let passed_on = self.status.code().filter(|_| self.is_command);
        let (reason, why) = match (self.status.signal().or(passed_on.map(|code| code - SIGNAL_BASE)), passed_on) {
            (Some(SIGKILL), _) => (Reason::OutOfMemory, "it was killed, perhaps for lack of memory"),
            (Some(SIGXFSZ), _) => (Reason::NotRun, "it wrote a larger file than `ulimit -f` allows"),
            (Some(SIGXCPU), _) => (Reason::Timeout, "it used more time than `ulimit -t` allows"),
            (Some(SIGALRM), _) | (_, Some(124)) => {
                (Reason::Timeout, "its own timeout ran out, and a check is slower than a GPU")
            }
            (Some(SIGPIPE), _) => (Reason::NotRun, "the reader of its output went away"),
            (Some(SIGHUP | SIGINT | SIGQUIT | SIGTERM), _) => (Reason::NotRun, "it was stopped from outside"),
            (_, Some(126 | 127)) => (Reason::NotRun, "a command or a shared library is missing, or cannot be run"),
            _ if self.has_build_failed => (Reason::NotRun, "its build failed"),
            _ if !self.used_cuda => (Reason::NotRun, "it failed before any process had called CUDA"),
            _ => {
                let want = cuvet_toolchain::shortage(&std::env::current_dir().ok()?)?;
                return Some((Reason::NotRun, format!("{want}, which may be why it failed")));
            }
        };
        Some((reason, why.into()))
    }
}
