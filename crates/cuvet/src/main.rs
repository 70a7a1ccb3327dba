//! The command line.

#[expect(dead_code, reason = "no command takes these options yet")]
mod options;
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
    /// List, install and remove the compilers that cuvet can download
    #[command(subcommand)]
    Toolchain(toolchain::Action),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Toolchain(action) => action.run().map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            let _ = writeln!(io::stderr(), "error: {error:#}");
        }
        ExitCode::from(COULD_NOT_START)
    })
}
