//! Cubins and launches for a machine with a real GPU, which needs neither cuvet nor the compilers that made them.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cuvet_fuzz::{BatchRunner, Folder, Language, Program, Sample, Target, catalogue};
use cuvet_toolchain::{Arch, DEFAULT_TOOLCHAIN, Home};

/// How many kernels share a cubin.
const MODULE: usize = 400;

struct Case {
    name: String,
    target: Target,
    sample: Sample,
}

pub(crate) fn write(out: &Path, campaigns: &[PathBuf], fresh: u64) -> Result<()> {
    let mut cases = gather(campaigns, fresh)?;
    let key = |case: &Case| (case.target.to_string(), case.sample.language);
    cases.sort_by_cached_key(key);
    fs::create_dir_all(out)?;
    let (home, mut list) = (Home::from_env()?, String::new());
    for (number, module) in cases.chunk_by(|a, b| key(a) == key(b)).flat_map(|same| same.chunks(MODULE)).enumerate() {
        let samples: Vec<&Sample> = module.iter().map(|case| &case.sample).collect();
        let (outcomes, built) = BatchRunner::new(&home, &module[0].target)?.test_and_keep(&samples)?;
        fs::write(out.join(format!("{number}.cubin")), built.map(|built| built.cubin).unwrap_or_default())?;
        for (index, (case, outcome)) in module.iter().zip(outcomes).enumerate() {
            // Code that crashes or hangs on the model is kept off the GPU.
            let predicted = outcome.fault().map_or(outcome.expected(), |fault| Some(&fault.actual));
            let Some((expected, predicted)) = outcome.expected().zip(predicted.filter(|bytes| !bytes.is_empty()))
            else {
                println!("left out {}", case.name);
                continue;
            };
            let launch = case.sample.launch_as(index);
            let [parameters, input] = [&launch.parameters, &launch.allocations[0].data[0].bytes].map(hex::encode);
            let (name, kernel, threads) = (&case.name, &launch.kernel, launch.block[0]);
            let [expected, predicted] = [expected, predicted].map(hash);
            writeln!(list, "{name} {number}.cubin {kernel} {threads} {parameters} {input} {expected} {predicted}")?;
        }
    }
    fs::write(out.join("cases.txt"), &list)?;
    fs::write(out.join("run.cpp"), include_str!("gpu_batch.cpp"))?;
    println!(
        "{} cases; in that folder on the GPU: nvcc run.cpp -lcuda -o run && ./run > results.txt",
        list.lines().count()
    );
    Ok(())
}

fn gather(campaigns: &[PathBuf], fresh: u64) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for entry in catalogue::read(&crate::faults::folder())? {
        let case = Case { name: format!("faults/{}", entry.name), target: entry.facts.target, sample: entry.sample };
        cases.extend(entry.facts.symptom.is_wrong_code().then_some(case));
    }
    for (number, campaign) in campaigns.iter().enumerate() {
        for finding in Folder::read(campaign)?.findings.into_iter().filter(|finding| finding.symptom.is_wrong_code()) {
            let all = [(finding.exhibit.target, finding.exhibit.sample)].into_iter().chain(finding.others).enumerate();
            let name = |index| format!("campaign-{number}/{}/{index}", finding.name);
            cases.extend(all.map(|(index, (target, sample))| Case { name: name(index), target, sample }));
        }
    }
    let target = Target { with: DEFAULT_TOOLCHAIN.into(), arch: Arch::SM_90, flags: Vec::new() };
    for (language, seed) in (0..fresh).flat_map(|seed| [(Language::Ptx, seed), (Language::Cuda, seed)]) {
        let sample = Program::generate(language, target.arch, seed).sample();
        cases.push(Case { name: format!("fresh/{}/{seed}", language.name()), target: target.clone(), sample });
    }
    cases.retain(|case| case.target.arch.number() == 90);
    Ok(cases)
}

/// FNV-1a, as the runner has it.
fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
