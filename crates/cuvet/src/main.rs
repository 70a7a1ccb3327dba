//! The command line.

mod architectures;
mod bisect;
mod cc;
mod check;
mod explain;
mod fuzz;
mod inputs;
mod lint;
mod options;
mod reduce;
mod run;
mod toolchain;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Bad usage, source that the compiler rightly rejects, or no toolchain.
const COULD_NOT_START: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run every launch at the source, PTX and SASS levels, and name the stage at fault
    Check(check::Check),
    /// Run a CUDA program on the reference device
    Run(run::Run),
    /// Find defects in CUDA source without running it
    Lint(lint::Lint),
    /// Build as nvcc does, checking each kernel and repairing what ptxas gets wrong
    Cc(cc::Cc),
    /// Find the compiler versions in which a failure begins and ends
    Bisect(bisect::Bisect),
    /// Shrink a fault of a compiler to a bug report
    Reduce(reduce::Reduce),
    /// Generate programs, and find and reduce the ones that a compiler gets wrong
    Fuzz(fuzz::Fuzz),
    /// Print the manual page of a rule, or list the rules
    Explain(explain::Explain),
    /// List, install and remove the compilers that cuvet can download
    #[command(subcommand)]
    Toolchain(toolchain::Action),
    /// Hold the real driver for `check --gpu`
    #[command(hide = true)]
    GpuWorker,
}

fn main() -> ExitCode {
    // Any other status of `run` is the program's own.
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    let failure = if is_run { run::COULD_NOT_RUN } else { COULD_NOT_START };
    match std::panic::catch_unwind(|| execute(failure)) {
        Ok(status) => ExitCode::from(status),
        Err(_) => {
            let _ = writeln!(io::stderr(), "error: cuvet itself failed, which says nothing about the program");
            ExitCode::from(if is_run { failure } else { cuvet_report::Verdict::Inconclusive.exit_status() })
        }
    }
}

fn execute(failure: u8) -> u8 {
    let outcome = match Cli::try_parse().map(|cli| cli.command) {
        _ if cuvet_triage::cc::is_standing_in() => {
            cuvet_triage::cc::stand_in_for_ptxas(&std::env::args_os().skip(1).collect::<Vec<_>>()).map_err(Into::into)
        }
        Ok(Command::Cc(cc)) => cc.execute(),
        Ok(Command::Bisect(bisect)) => bisect.execute(),
        Ok(Command::Reduce(reduce)) => reduce.execute(),
        Ok(Command::Fuzz(fuzz)) => fuzz.execute(),
        Ok(Command::Check(check)) => check.execute(),
        Ok(Command::Run(run)) => run.execute(),
        Ok(Command::Lint(lint)) => lint.execute(),
        Ok(Command::Explain(explain)) => explain.execute().map(|()| 0),
        Ok(Command::Toolchain(action)) => action.run().map(|()| 0),
        Ok(Command::GpuWorker) => cuvet_check::serve_gpu().map(|()| 0).map_err(Into::into),
        Err(usage) => usage.print().map(|()| if usage.use_stderr() { failure } else { 0 }).map_err(Into::into),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            let _ = writeln!(io::stderr(), "error: {error:#}");
        }
        failure
    })
}
