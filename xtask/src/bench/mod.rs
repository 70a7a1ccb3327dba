//! Times the programs in `bench/`. Every figure but the rate of launches is a ratio of two measurements from one run.

mod kernels;
mod opencl;
mod scaling;
mod timing;
mod waits;
mod wider;

use std::path::Path;

use anyhow::{Result, ensure};

use timing::Bench;

type Part = fn(&Bench) -> Result<()>;

/// What there is beside the columns of the kernels' table.
const PARTS: [(&str, Part); 5] = [
    ("wider", wider::run),
    ("products", wider::products),
    ("waits", waits::run),
    ("scaling", scaling::growth),
    ("memory", scaling::sanitizers),
];

pub(crate) fn run(cuvet: &Path, modes: &[String]) -> Result<()> {
    ensure!(cuvet.is_file(), "there is no {}; build it, or name another with --cuvet", cuvet.display());
    let all: Vec<&str> = kernels::names().chain(PARTS.map(|part| part.0)).collect();
    ensure!(modes.iter().all(|mode| all.contains(&mode.as_str())), "the modes are {}", all.join(", "));
    let is_wanted = |name: &str| modes.is_empty() || modes.iter().any(|mode| mode == name);
    let bench = Bench::new(cuvet)?;
    kernels::run(&bench, is_wanted)?;
    PARTS.iter().filter(|part| is_wanted(part.0)).try_for_each(|part| part.1(&bench))
}
