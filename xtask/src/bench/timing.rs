//! Runs one program, reads its clock, and prints tables.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub(super) use crate::succeed;

pub(super) const REPEATS: usize = 3;
pub(super) const TOOLCHAIN: &str = "nvcc@13.0";
pub(super) const PLAIN_FLAGS: [&str; 4] = ["-O3", "-march=native", "-fno-math-errno", "-ffp-contract=off"];
pub(super) const PTX: &[&str] = &["run", "--threads", "1"];
pub(super) const SASS: &[&str] = &["run", "--threads", "1", "--level", "sass"];
pub(super) const SANITIZE: &[&str] = &["run", "--threads", "1", "--sanitize"];
pub(super) const CHECK: &[&str] = &["check", "--threads", "1"];

pub(super) struct Bench {
    cuvet: PathBuf,
    pub(super) folder: PathBuf,
    pub(super) scratch: TempDir,
}

/// In seconds.
#[derive(Clone, Copy)]
pub(super) struct Time {
    /// By the program's own clock.
    pub(super) kernel: f64,
    pub(super) wall: f64,
}

impl Bench {
    pub(super) fn new(cuvet: &Path) -> Result<Self> {
        let folder = crate::workspace_root().canonicalize()?.join("bench");
        Ok(Bench { cuvet: cuvet.canonicalize()?, folder, scratch: tempfile::tempdir()? })
    }

    /// `source` is in `bench/`, unless it is absolute.
    pub(super) fn cuvet(&self, arguments: &[&str], source: impl AsRef<Path>) -> Command {
        let mut command = Command::new(&self.cuvet);
        command.args(arguments).args(["--with", TOOLCHAIN]).arg(self.folder.join(source).with_extension("cu"));
        command
    }

    /// Builds a C program of `bench/`.
    pub(super) fn build(&self, name: &str, libraries: &[&str]) -> Result<PathBuf> {
        let (program, source) = (self.scratch.path().join(name), self.folder.join(name).with_extension("c"));
        succeed(Command::new("cc").args(PLAIN_FLAGS).arg(source).arg("-o").arg(&program).arg("-lm").args(libraries))?;
        Ok(program)
    }
}

/// The number that follows `key` on a line of standard error.
pub(super) fn figure(output: &Output, key: &str) -> Result<f64> {
    let said = String::from_utf8_lossy(&output.stderr);
    let value = said.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok());
    value.with_context(|| format!("no `{key}` in: {said}"))
}

pub(super) fn timed(command: &mut Command) -> Result<(Output, f64)> {
    let start = Instant::now();
    Ok((succeed(command)?, start.elapsed().as_secs_f64()))
}

/// The least of several runs, each of which must begin its output with `checksum`.
pub(super) fn best(command: &mut Command, checksum: &str) -> Result<Time> {
    let mut least = Time { kernel: f64::MAX, wall: f64::MAX };
    for _ in 0..REPEATS {
        let (output, wall) = timed(command)?;
        ensure!(output.stdout.starts_with(checksum.as_bytes()), "{command:?} gave {output:?}");
        least = Time { kernel: least.kernel.min(figure(&output, "kernel_seconds")?), wall: least.wall.min(wall) };
    }
    Ok(least)
}

/// Prints each row of ratios as it is measured, and then their geometric means.
pub(super) fn table<'a>(titles: &[&str], rows: impl Iterator<Item = (&'a str, Result<Vec<f64>>)>) -> Result<()> {
    let print = |name: &str, ratios: &[f64]| {
        let cell = |ratio: &f64| format!(" {ratio:.*} |", if *ratio < 100.0 { 2 } else { 0 });
        println!("| {name} |{}", ratios.iter().map(cell).collect::<String>());
    };
    println!("| kernel | {} |\n|{}", titles.join(" | "), " --- |".repeat(titles.len() + 1));
    let (mut logarithms, mut count) = (vec![0.0; titles.len()], 0.0);
    for (name, ratios) in rows {
        let ratios = ratios?;
        print(name, &ratios);
        logarithms.iter_mut().zip(ratios).for_each(|(sum, ratio)| *sum += ratio.ln());
        count += 1.0;
    }
    print("geometric mean", &logarithms.iter().map(|sum| (sum / count).exp()).collect::<Vec<f64>>());
    println!();
    Ok(())
}
