//! The command line.

mod architectures;
mod bisect;
mod build;
mod cache;
mod cc;
mod check;
mod explain;
mod fuzz;
mod hints;
mod inputs;
mod interruption;
mod lint;
#[cfg(test)]
mod manual;
mod options;
mod prove;
mod reduce;
mod run;
mod supervisor;
mod toolchain;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use cuvet_report::{Verdict, printable};
use signal_hook::consts::SIGKILL;

use supervisor::Ending;

/// Bad usage, source that the compiler rightly rejects, or no toolchain.
const COULD_NOT_START: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Download nothing, and fail if a toolchain is missing
    #[arg(long, global = true)]
    offline: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run every launch at the source, PTX and SASS levels, and name the stage at fault
    Check(check::Check),
    /// Run a CUDA program on the CPU, from its PTX unless --level says otherwise
    Run(run::Run),
    /// Run your own build, and remember how each kernel was compiled
    Build(build::Build),
    /// Prove that the SASS of each kernel does what its PTX says, for every input
    Prove(prove::Prove),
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
    Toolchain(toolchain::ToolchainAction),
    /// Show the size of the cache, or clear it
    #[command(subcommand)]
    Cache(cache::CacheAction),
    /// Print the script that completes cuvet's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Hold the real driver for `check --gpu`
    #[command(hide = true)]
    GpuWorker,
    #[command(flatten)]
    BuildStep(build::BuildStep),
}

/// The exit statuses of what is not the program's doing.
#[derive(Clone, Copy)]
struct Statuses {
    could_not_start: u8,
    own_failure: u8,
}

fn main() -> ExitCode {
    // Any other status of `run` and `build` is the program's own.
    let statuses = match std::env::args_os().skip(1).find(|word| word != "--offline") {
        Some(word) if word == "run" || word == "build" => {
            Statuses { could_not_start: run::COULD_NOT_RUN, own_failure: run::COULD_NOT_RUN }
        }
        _ => Statuses { could_not_start: COULD_NOT_START, own_failure: Verdict::Inconclusive.exit_status() },
    };
    ExitCode::from(match std::panic::catch_unwind(|| start(statuses)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            // A reader such as `head` has seen all that it wants.
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
                let message = format!("{error:#}");
                let help = hints::for_error(&message).map(|hint| format!("\nhelp: {hint}")).unwrap_or_default();
                _ = writeln!(io::stderr(), "error: {}", printable(&(message + &help)));
            }
            statuses.could_not_start
        }
        Err(_) => own_failure("failed", statuses),
    })
}

fn own_failure(what: &str, statuses: Statuses) -> u8 {
    _ = writeln!(io::stderr(), "error: cuvet itself {what}, which says nothing about the program");
    statuses.own_failure
}

fn start(statuses: Statuses) -> anyhow::Result<u8> {
    if let Some(status) = cuvet_triage::cc::stand_in() {
        return Ok(status?);
    }
    let cli = match Cli::try_parse().map_err(hints::for_usage) {
        Ok(cli) => cli,
        Err(usage) => {
            return Ok(usage.print().map(|()| if usage.use_stderr() { statuses.could_not_start } else { 0 })?);
        }
    };
    if !cli.command.runs_tools() || supervisor::join() {
        return cli.command.execute();
    }
    Ok(match supervisor::supervise(cli.offline)? {
        Ending::Exited(status) => status,
        Ending::Signalled { signal: SIGKILL } => own_failure("was killed, perhaps for lack of memory", statuses),
        Ending::Signalled { signal } => own_failure(&format!("died of signal {signal}"), statuses),
    })
}

impl Command {
    fn runs_tools(&self) -> bool {
        !matches!(
            self,
            Self::Explain(_) | Self::Cache(_) | Self::Completions { .. } | Self::GpuWorker | Self::BuildStep(_)
        )
    }

    fn execute(self) -> anyhow::Result<u8> {
        match self {
            Self::Check(check) => return check.execute(),
            Self::Run(run) => return run.execute(),
            Self::Build(build) => return build.execute(),
            Self::BuildStep(step) => step.run()?,
            Self::Prove(prove) => return prove.execute(),
            Self::Lint(lint) => return lint.execute(),
            Self::Cc(cc) => return cc.execute(),
            Self::Bisect(bisect) => return bisect.execute(),
            Self::Reduce(reduce) => return reduce.execute(),
            Self::Fuzz(fuzz) => return fuzz.execute(),
            Self::Explain(explain) => explain.execute()?,
            Self::Toolchain(action) => action.run()?,
            Self::Cache(action) => action.run()?,
            Self::GpuWorker => cuvet_gpu::serve_gpu()?,
            Self::Completions { shell } => {
                // The generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "cuvet", &mut script);
                io::stdout().write_all(&script)?;
            }
        }
        Ok(0)
    }
}
