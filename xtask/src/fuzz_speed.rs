//! How many PTX kernels a whole campaign checks in a second of processor time, and how much of that is NVIDIA's.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const LEAST_RATE: f64 = 100.0;
const LEAST_SHARE: f64 = 0.5;

pub(crate) fn run(cuvet: &Path, programs: u64) -> Result<()> {
    let out = tempfile::tempdir()?;
    let mut command = Command::new(cuvet);
    command.args(["fuzz", "--with=nvcc@13.0", "--language=ptx", "--threads=1", "--seconds=86400", "--no-survey"]);
    command.args(["--format=json", &format!("--programs={programs}"), "--out"]).arg(out.path());
    let done = command.output().with_context(|| format!("cannot run {}", cuvet.display()))?;
    ensure!(done.status.success(), "the campaign failed:\n{}", String::from_utf8_lossy(&done.stderr));
    let summary: Value = serde_json::from_slice(&done.stdout)?;
    let figure = |name: &str| summary["this_run"][name].as_f64().with_context(|| format!("the summary has no {name}"));
    let seconds = figure("own_seconds")? + figure("tool_seconds")?;
    let (rate, share) = (figure("programs")? / seconds, figure("tool_seconds")? / seconds);
    let faults = summary["faults"].as_array().map_or(0, Vec::len);
    println!("{programs} kernels in {seconds:.1} s, with {} faulty ones reduced to {faults} faults", summary["faulty"]);
    println!("{rate:.0} kernels a second, {:.0}% of the time in NVIDIA's tools", 100.0 * share);
    ensure!(rate >= LEAST_RATE && share >= LEAST_SHARE, "the aim is {LEAST_RATE} a second, and half of the time");
    Ok(())
}
