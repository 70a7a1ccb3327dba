//! `--arch`: the GPUs that are modelled.

use std::str::FromStr;

use cuvet_device::Gpu;
use cuvet_toolchain::{Arch, Error};

/// One architecture, several with commas between them, or `all`.
#[derive(Clone, Debug)]
pub(crate) struct Architectures(pub(crate) Vec<Arch>);

impl FromStr for Architectures {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "all" => Ok(Self(Gpu::all().iter().map(|gpu| Arch::new(gpu.sm)).collect())),
            _ => text.split(',').map(|name| name.trim().parse()).collect::<Result<_, _>>().map(Self),
        }
    }
}
