//! Chores for cuvet's developers: `cargo xtask --help`.

mod pins;
mod real_world;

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
    /// Run Thrust, CUB and Kokkos programs, which are slow to build
    RealWorld {
        /// The binary under test
        #[arg(long, default_value = "target/release/cuvet")]
        cuvet: PathBuf,
        /// Run only the cases whose names contain one of these
        filters: Vec<String>,
    },
}

fn workspace_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Pins { names } => pins::regenerate(&names),
        Chore::RealWorld { cuvet, filters } => real_world::run(&cuvet, &filters),
    }
}
