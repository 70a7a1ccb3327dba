//! Chores for cuvet's developers: `cargo xtask --help`.

mod pins;

use std::path::{Path, PathBuf};

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Regenerate the pinned lists of toolchain files (needs micromamba and pip)
    Pins {
        /// The packages to pin afresh, such as nvcc@13.0 [default: all]
        names: Vec<String>,
    },
}

fn workspace_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Pins { names } => pins::regenerate(&names),
    }
}
