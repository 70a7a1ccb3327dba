//! How many new PTX kernels the fuzzer checks in a second of processor time, and how much of that is NVIDIA's.

use std::time::Duration;

use anyhow::{Result, ensure};
use cuvet_fuzz::{BatchRunner, Campaign, LARGEST_BATCH, Language, Program, Shard, Summary, Target, Usage};
use cuvet_toolchain::{Arch, DEFAULT_TOOLCHAIN, Home};

const LEAST_RATE: f64 = 100.0;
const LEAST_SHARE: f64 = 0.5;

pub(crate) fn run(programs: u64, with_reductions: bool) -> Result<()> {
    let (home, target) =
        (Home::from_env()?, Target { with: DEFAULT_TOOLCHAIN.into(), arch: Arch::SM_90, flags: vec![] });
    let (checked, usage) =
        if with_reductions { campaign(&home, target, programs)? } else { search(&home, &target, programs)? };
    let seconds = usage.own + usage.tools;
    let (rate, share) = (checked as f64 / seconds, usage.tools / seconds);
    println!("{checked} kernels in {seconds:.1} s: {rate:.0} a second, {:.0}% of it in NVIDIA's tools", 100.0 * share);
    ensure!(rate >= LEAST_RATE && share >= LEAST_SHARE, "the aim is {LEAST_RATE} a second, and half of the time");
    Ok(())
}

/// Generates, builds, runs and compares. Only kernels that got an answer count.
fn search(home: &Home, target: &Target, programs: u64) -> Result<(u64, Usage)> {
    let (batch_runner, before, mut checked) = (BatchRunner::new(home, target)?, Usage::so_far(), 0);
    for first in (0..programs).step_by(LARGEST_BATCH as usize) {
        let seeds = first..programs.min(first + LARGEST_BATCH);
        let samples: Vec<_> = seeds.map(|seed| Program::generate(Language::Ptx, target.arch, seed).sample()).collect();
        checked +=
            batch_runner.test(&Vec::from_iter(&samples))?.iter().filter(|outcome| outcome.expected().is_some()).count();
    }
    Ok((checked as u64, Usage::so_far().since(before)))
}

fn campaign(home: &Home, target: Target, programs: u64) -> Result<(u64, Usage)> {
    let out = tempfile::tempdir()?;
    let campaign = Campaign {
        out: out.path().into(),
        target,
        seed: 0,
        shard: Shard::default(),
        language: Some(Language::Ptx),
        duration: Duration::from_secs(u32::MAX.into()),
        programs: Some(programs),
        threads: 1,
        surveys: false,
    };
    let Summary { folder, programs, usage } = campaign.run(home)?;
    println!("{} faulty kernels were reduced to {} findings", folder.runs[0].faulty(), folder.findings.len());
    Ok((programs - folder.runs[0].unchecked_programs(), usage))
}
