//! The generators and the catalogue, against real compilers.

mod catalogue;
mod generators;
mod proofs;

use cuvet_fuzz::{BatchRunner, Target};
use cuvet_toolchain::{Arch, Home};

fn target(with: &str) -> Target {
    Target { with: with.into(), arch: Arch::SM_90, flags: Vec::new() }
}

fn batch_runner(target: &Target) -> BatchRunner {
    BatchRunner::new(&Home::from_env().unwrap(), target).unwrap()
}
