//! Times the kernels in `bench/`. Every figure is a ratio of two measurements from one run.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// The kernels that also exist in plain C.
const KERNELS: [&str; 8] = ["saxpy", "sgemm", "reduce", "stencil", "histogram", "mandelbrot", "nbody", "gather"];
const REPEATS: usize = 3;

/// A name, cuvet's arguments, and its instruction set if not the widest.
const MODES: [(&str, &[&str], Option<&str>); 6] = [
    ("ptx", &["run", "--threads", "1"], None),
    ("sass", &["run", "--threads", "1", "--level", "sass"], None),
    ("sanitize", &["run", "--threads", "1", "--sanitize"], None),
    ("check", &["check", "--threads", "1"], None),
    ("two-threads", &["run", "--threads", "2"], None),
    ("avx2", &["run", "--threads", "1"], Some("avx2")),
];

fn folder() -> PathBuf {
    crate::workspace_root().join("bench")
}

fn cuvet_on(cuvet: &Path, arguments: &[&str], source: &str) -> Command {
    let mut command = Command::new(cuvet);
    command.args(arguments).args(["--with", "nvcc@13.0"]).arg(folder().join(source).with_extension("cu"));
    command
}

/// The number that follows `key` on a line of standard error.
fn figure(output: &Output, key: &str) -> Result<f64> {
    let said = String::from_utf8_lossy(&output.stderr);
    let value = said.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok());
    value.with_context(|| format!("no `{key}` in: {said}"))
}

/// The least time by the program's own clock, and the least wall time.
fn best_seconds(command: &mut Command, checksum: &str) -> Result<(f64, f64)> {
    let (mut kernel, mut wall) = (f64::MAX, f64::MAX);
    for _ in 0..REPEATS {
        let start = Instant::now();
        let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
        wall = wall.min(start.elapsed().as_secs_f64());
        ensure!(
            output.status.success() && output.stdout.starts_with(checksum.as_bytes()),
            "{command:?} gave {output:?}"
        );
        kernel = kernel.min(figure(&output, "kernel_seconds")?);
    }
    Ok((kernel, wall))
}

/// The time of each mode, over plain C's for the two levels and over the PTX level's for the rest.
fn ratios(cuvet: &Path, kernel: &str, modes: &[String], scratch: &Path) -> Result<Vec<f64>> {
    let checksum = std::fs::read_to_string(folder().join(kernel).with_extension("expected"))?;
    let (plain, mut compiler) = (scratch.join(kernel), Command::new("cc"));
    compiler
        .args(["-O3", "-march=native", "-fno-math-errno", "-ffp-contract=off"])
        .arg(folder().join(kernel).with_extension("c"));
    ensure!(
        compiler.arg("-o").arg(&plain).arg("-lm").status().context("cannot run cc")?.success(),
        "cannot build {kernel}.c"
    );
    let plain = best_seconds(&mut Command::new(plain), &checksum)?.0;
    let ptx = best_seconds(&mut cuvet_on(cuvet, MODES[0].1, kernel), &checksum)?;
    let ratio = |&(name, arguments, simd): &(&str, &[&str], Option<&str>)| {
        let time =
            || best_seconds(cuvet_on(cuvet, arguments, kernel).envs(simd.map(|simd| ("CUVET_SIMD", simd))), &checksum);
        Ok(match name {
            "ptx" => ptx.0 / plain,
            "sass" => time()?.0 / plain,
            // Checking may go on after the program's clock has stopped, so it is charged all the wall time that it adds.
            "check" => time().map(|(kernel, wall)| kernel.max(ptx.0 + wall - ptx.1))? / ptx.0,
            _ => time()?.0 / ptx.0,
        })
    };
    MODES.iter().filter(|mode| modes.iter().any(|wanted| wanted == mode.0)).map(ratio).collect()
}

fn speed(cuvet: &Path, modes: &[String]) -> Result<()> {
    let names: Vec<&str> =
        MODES.iter().map(|mode| mode.0).filter(|name| modes.iter().any(|wanted| wanted == name)).collect();
    let row = |title: &str, cells: Vec<String>| println!("| {title} | {} |", cells.join(" | "));
    let numbers = |ratios: &[f64]| ratios.iter().map(|ratio| format!("{ratio:.2}")).collect();
    if names.is_empty() {
        return Ok(());
    }
    row(
        "kernel",
        names
            .iter()
            .map(|name| format!("{name} / {}", if ["ptx", "sass"].contains(name) { "C" } else { "ptx" }))
            .collect(),
    );
    row("---", vec!["---".into(); names.len()]);
    let (scratch, mut products) = (tempfile::tempdir()?, vec![1.0; names.len()]);
    for kernel in KERNELS {
        let ratios = ratios(cuvet, kernel, modes, scratch.path())?;
        row(kernel, numbers(&ratios));
        products.iter_mut().zip(ratios).for_each(|(product, ratio)| *product *= ratio.powf(1.0 / KERNELS.len() as f64));
    }
    row("geometric mean", numbers(&products));
    Ok(())
}

/// What the sanitizers add to cuvet's peak memory, over the device memory that the program touches.
fn memory(cuvet: &Path) -> Result<()> {
    for megabytes in [100, 1000] {
        let peak = |arguments: &[&str]| {
            let output = cuvet_on(cuvet, arguments, "footprint").args(["--", &megabytes.to_string()]).output()?;
            figure(&output, "peak_megabytes")
        };
        let (plain, sanitized) = (peak(&["run"])?, peak(&["run", "--sanitize"])?);
        println!(
            "with {megabytes} MB touched, --sanitize adds {:.2} times that",
            (sanitized - plain) / f64::from(megabytes)
        );
    }
    Ok(())
}

pub(crate) fn run(cuvet: &Path, modes: &[String]) -> Result<()> {
    ensure!(cuvet.is_file(), "there is no {}; build it, or name another with --cuvet", cuvet.display());
    let all: Vec<String> = MODES.iter().map(|mode| mode.0).chain(["memory"]).map(String::from).collect();
    ensure!(modes.iter().all(|mode| all.contains(mode)), "the modes are {}", all.join(", "));
    let modes = if modes.is_empty() { &all } else { modes };
    speed(cuvet, modes)?;
    if modes.iter().any(|mode| mode == "memory") { memory(cuvet) } else { Ok(()) }
}
