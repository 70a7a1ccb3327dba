//! The generators and the catalogue, against real compilers.

mod catalogue;
mod generators;

use cuvet_fuzz::{Rig, Target};
use cuvet_toolchain::{Arch, Home};

fn target(with: &str) -> Target {
    Target { with: with.into(), arch: Arch::SM_90, flags: Vec::new() }
}

fn rig(target: &Target) -> Rig {
    Rig::new(&Home::from_env().unwrap(), target).unwrap()
}
