//! Reads from a failed run whose fault it was.

use std::os::unix::process::ExitStatusExt;

use crate::error::{Crash, CrashCause, Error, Tool};
use crate::process::Finished;

/// What nvcc puts before each step under `--verbose` and `--dryrun`.
pub(crate) const TRACE_PREFIX: &str = "#$ ";

/// ILL, TRAP, ABRT, BUS, FPE and SEGV, which a program brings on itself. Other signals come from outside.
const FAULT_SIGNALS: [i32; 6] = [4, 5, 6, 7, 8, 11];
const SHELL_NOT_FOUND: i32 = 127;
const SHELL_SIGNAL_BASE: i32 = 128;

const EXHAUSTION: &[&str] = &[
    "No space left on device",
    "Disk quota exceeded",
    "File too large",
    "File size limit exceeded",
    "CPU time limit exceeded",
    "Too many open files",
    "Resource temporarily unavailable",
    "virtual memory exhausted",
    "out of memory allocating",
    "Cannot allocate memory",
    "Memory allocation failure",
    "LLVM ERROR: out of memory",
    "error: out of memory",
    "std::bad_alloc'",
    "Killed signal terminated program",
    "unable to execute command: Killed",
    "unable to execute command: Terminated",
    "unable to execute command: Interrupt",
];

/// ptxas is the first to notice that a source uses what its target lacks.
const WRONG_TARGET: &[&str] = &["requires .target", "not supported on .target", "requires PTX ISA"];

pub(crate) fn without_trace(output: &str) -> String {
    let is_trace = |line: &str| line.starts_with(TRACE_PREFIX) || line.starts_with("# --error");
    output.lines().filter(|line| !is_trace(line)).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

/// The error for a failed run of `started`, which may be a driver that ran other tools.
pub(crate) fn diagnose(started: Tool, finished: &Finished) -> Error {
    let tool = failing_tool(started, &finished.output);
    let output = without_trace(&finished.output);
    let messages = || output.lines().filter(|line| !quotes_the_user(line));
    let crashed = |cause| Error::Crashed(Box::new(Crash { tool, cause, output: output.clone(), file: None }));

    if let Some(line) = messages().find(|line| EXHAUSTION.iter().any(|sign| line.contains(sign))) {
        return Error::Aborted { tool, reason: line.to_owned() };
    }
    let signal = fatal_signal(finished, messages());
    if let Some(signal) = signal.filter(|signal| !FAULT_SIGNALS.contains(signal)) {
        return Error::Aborted { tool, reason: format!("it was stopped by signal {signal}") };
    }
    if let Some(line) = messages().find(|line| reports_internal_error(line)) {
        return crashed(CrashCause::InternalError(line.split_whitespace().collect::<Vec<_>>().join(" ")));
    }
    if let Some(signal) = signal {
        return crashed(CrashCause::Signal(signal));
    }
    if finished.status.code() == Some(SHELL_NOT_FOUND) || messages().any(|line| line.ends_with("\" doesn't exist!")) {
        return Error::ToolMissing { name: tool.to_string(), reason: output };
    }
    let undefined = undefined_symbols(&output);
    if !undefined.is_empty() {
        return Error::Link { output, undefined };
    }
    let lines: Vec<u32> = messages().filter_map(invalid_ptx_line).collect();
    if tool == Tool::Ptxas && !lines.is_empty() && !WRONG_TARGET.iter().any(|sign| output.contains(sign)) {
        return Error::InvalidPtx { output, lines, file: None };
    }
    Error::Rejected { tool, output }
}

fn failing_tool(started: Tool, output: &str) -> Tool {
    let name = match started {
        Tool::Nvcc => output.lines().rev().filter_map(|line| line.strip_prefix(TRACE_PREFIX)).find_map(step_name),
        Tool::Clang => output.lines().find_map(|line| {
            let (name, _) = line.split_once(": error: ")?.1.split_once(" command failed")?;
            Some(name.to_owned())
        }),
        _ => None,
    };
    match name.as_deref() {
        Some("cudafe++") => Tool::Cudafe,
        Some("cicc") => Tool::Cicc,
        Some("ptxas") => Tool::Ptxas,
        Some("fatbinary") => Tool::Fatbinary,
        Some("nvlink") => Tool::Nvlink,
        Some(_) if started == Tool::Nvcc => Tool::HostCompiler,
        _ => started,
    }
}

/// The program of one traced step; `None` for a line that sets a variable.
fn step_name(step: &str) -> Option<String> {
    let program = shlex::Shlex::new(step).next().filter(|word| !word.contains('='))?;
    program.rsplit('/').next().map(str::to_owned)
}

/// Source lines and the messages of the user's own assertions can say anything.
fn quotes_the_user(line: &str) -> bool {
    let is_numbered = line.split_once(" | ").is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    let carriers = ["#error", "static assertion", "static_assert", ": warning", ": note"];
    line.starts_with(char::is_whitespace) || is_numbered || carriers.iter().any(|carrier| line.contains(carrier))
}

fn fatal_signal<'a>(finished: &Finished, mut messages: impl Iterator<Item = &'a str>) -> Option<i32> {
    let by_shell =
        finished.status.code().map(|code| code - SHELL_SIGNAL_BASE).filter(|signal| (1..32).contains(signal));
    let named = |line: &str| match line.split_once("' died due to signal ") {
        Some((_, rest)) => rest.split(' ').next()?.parse().ok(),
        None => {
            let (_, name) = line.split_once(": error: unable to execute command: ")?;
            let names =
                ["Illegal instruction", "Trace", "Aborted", "Bus error", "Floating point", "Segmentation fault"];
            names.iter().position(|known| name.starts_with(known)).map(|index| FAULT_SIGNALS[index])
        }
    };
    messages.find_map(named).or(finished.status.signal()).or(by_shell)
}

fn reports_internal_error(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let openings = ["fatal error: error in backend", "llvm error:", "unreachable executed", "internal error"];
    let kinds = [": internal error", ": internal compiler error", ") internal compiler error", "error: broken module"];
    // clang prints the text of an `#error` as if it were its own message, after a position.
    let is_positioned_error = line
        .split_once(": error: ")
        .is_some_and(|(place, _)| place.ends_with(|last: char| last.is_ascii_digit()) && place.contains(':'));
    !is_positioned_error
        && (openings.iter().any(|opening| line.starts_with(opening)) || kinds.iter().any(|kind| line.contains(kind)))
}

/// The 12 of `ptxas a.ptx, line 12; error : ...`.
fn invalid_ptx_line(message: &str) -> Option<u32> {
    let (number, kind) = message.strip_prefix("ptxas ")?.split_once(", line ")?.1.split_once("; ")?;
    (kind.starts_with("error") || kind.starts_with("fatal")).then(|| number.parse().ok())?
}

fn undefined_symbols(output: &str) -> Vec<String> {
    let symbol = |line: &str| {
        let openings = ["undefined reference to `", "Undefined reference to '", "undefined symbol: "];
        let (_, rest) = openings.iter().find_map(|opening| line.split_once(opening))?;
        rest.split('\'').next().map(str::to_owned)
    };
    let mut symbols: Vec<String> = output.lines().filter_map(symbol).collect();
    symbols.sort();
    symbols.dedup();
    symbols
}

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use super::*;

    fn failed(tool: Tool, code: i32, output: &str) -> Error {
        diagnose(tool, &Finished { status: ExitStatus::from_raw(code << 8), output: output.into() })
    }

    #[test]
    fn the_last_traced_step_is_the_one_that_died() {
        let error = failed(
            Tool::Nvcc,
            139,
            "#$ A=b\n#$ gcc -E\n#$ \"$CICC_PATH/cicc\" x\nSegmentation fault\n# --error 0x8b --",
        );
        let Error::Crashed(crash) = error else { panic!("{error}") };
        assert_eq!(
            (crash.tool, crash.cause, &*crash.output),
            (Tool::Cicc, CrashCause::Signal(11), "Segmentation fault")
        );
    }

    #[test]
    fn a_kill_or_a_full_disk_blames_no_compiler() {
        for (code, said) in [(137, "Killed"), (9, "nvcc error   : 'cicc' died due to signal 9 (Kill signal)")] {
            assert!(matches!(failed(Tool::Nvcc, code, said), Error::Aborted { .. }), "{said}");
        }
        let said = "fatal error: error in backend: IO failure on output stream: No space left on device";
        assert!(matches!(failed(Tool::Clang, 70, said), Error::Aborted { .. }));
    }

    #[test]
    fn the_users_own_words_are_no_crash() {
        for said in [
            "a.cu(3): error: expected a \";\"\n    puts(\"x: internal compiler error\")",
            "a.cu(3): error: static assertion failed with \"x: internal error\"",
            "a.cu:1:2: error: internal error\n    1 | #error internal error",
        ] {
            assert!(matches!(failed(Tool::Clang, 1, said), Error::Rejected { .. }), "{said}");
        }
    }

    #[test]
    fn ptxas_enforcing_a_limit_is_not_invalid_ptx() {
        for said in [
            "ptxas error   : Entry function 'k' uses too much shared data (0x40000 bytes, 0xc000 max)",
            "ptxas a.ptx, line 9; error   : Feature 'redux' requires .target sm_80 or higher",
        ] {
            assert!(matches!(failed(Tool::Ptxas, 255, said), Error::Rejected { tool: Tool::Ptxas, .. }), "{said}");
        }
    }
}
