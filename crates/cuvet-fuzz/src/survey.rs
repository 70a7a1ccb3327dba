//! Tries reduced programs with other versions, architectures and optimisation levels.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use cuvet_toolchain::{Arch, Family, Home, Package};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{BatchRunner, Language, Outcome, Sample, Target};

/// Those that cuvet has no model of are passed over.
pub const ARCHITECTURES: [u32; 7] = [75, 80, 86, 89, 90, 100, 120];
/// From the highest down, for nvcc and for clang.
const LEVELS: [&[&str]; 2] = [&["-Xptxas=-O2", "-Xptxas=-O1", "-Xptxas=-O0", "-G"], &["-O1", "-O0"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Right,
    Wrong,
    Crash,
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub target: Target,
    pub mark: Mark,
}

impl Mark {
    pub fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Right(_) => Self::Right,
            Outcome::Faulty(fault) => fault.symptom.mark(),
            Outcome::Unchecked(_) => Self::Unchecked,
        }
    }

    pub fn is_faulty(self) -> bool {
        matches!(self, Self::Wrong | Self::Crash)
    }
}

impl Target {
    /// At each lower optimisation level.
    pub fn lower_levels(&self, family: Family) -> Vec<Self> {
        let with_level =
            |level: &&str| Self { flags: [&self.flags[..], &[level.to_string()]].concat(), ..self.clone() };
        LEVELS[usize::from(family == Family::Clang)].iter().map(with_level).collect()
    }

    /// With each version of the compiler that cuvet can install, oldest first.
    pub fn versions(&self, family: Family) -> impl Iterator<Item = (&'static Package, Self)> {
        let tool = if family == Family::Nvcc { "nvcc" } else { "clang" };
        let packages = Package::all().iter().filter(move |package| package.tool() == tool);
        packages.map(|package| (package, Self { with: package.name().into(), ..self.clone() }))
    }

    /// Those that differ in one thing, and need no download.
    pub(crate) fn neighbours(&self, home: &Home, family: Family) -> Vec<Self> {
        let versions = self.versions(family).filter(|(package, _)| package.is_installed(home));
        let architectures = ARCHITECTURES.map(|number| Self { arch: Arch::new(number), ..self.clone() });
        let mut all = self.lower_levels(family);
        all.extend(versions.map(|(_, target)| target).chain(architectures).filter(|other| other != self));
        all
    }

    /// The level that `self` has and `base` has not.
    pub(crate) fn level_beyond(&self, base: &Self) -> Option<&str> {
        let (level, rest) = self.flags.split_last()?;
        ((&self.with, self.arch, rest) == (&base.with, base.arch, &base.flags)).then_some(level)
    }

    /// Orders the versions of one compiler.
    pub(crate) fn release(&self) -> (String, Vec<u32>) {
        let (tool, version) = self.with.split_once('@').unwrap_or((&self.with, ""));
        (tool.into(), version.split('.').filter_map(|part| part.parse().ok()).collect())
    }
}

/// For each job, a mark for each of its samples. A target that cannot be had leaves them unchecked.
pub fn survey(home: &Home, jobs: &[(Target, Vec<&Sample>)], threads: usize) -> Vec<Vec<Mark>> {
    let marks: Vec<_> = jobs.iter().map(|(_, samples)| vec![Mark::Unchecked; samples.len()]).collect();
    let (marks, next) = (Mutex::new(marks), AtomicUsize::new(0));
    let work = || {
        for job in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&job| job < jobs.len()) {
            let (target, samples) = &jobs[job];
            let Some(batch_runner) = (!samples.is_empty()).then(|| BatchRunner::new(home, target).ok()).flatten()
            else {
                continue;
            };
            for language in [Language::Ptx, Language::Cuda] {
                let own = samples.iter().enumerate().filter(|(_, sample)| sample.language == language);
                let (places, own): (Vec<usize>, Vec<&Sample>) = own.map(|(place, sample)| (place, *sample)).unzip();
                for (place, outcome) in places.into_iter().zip(batch_runner.test(&own).unwrap_or_default()) {
                    marks.lock()[job][place] = Mark::of(&outcome);
                }
            }
        }
    };
    thread::scope(|scope| (0..threads.min(jobs.len())).for_each(|_| _ = scope.spawn(work)));
    marks.into_inner()
}

/// The first of these with which the code is right: a lower level, a later version, an earlier one.
pub(crate) fn workaround(found: &Target, cells: &[Cell]) -> Option<String> {
    let right = || cells.iter().filter(|cell| cell.mark == Mark::Right).map(|cell| &cell.target);
    let is_used = |level: &&&str| right().any(|other| other.level_beyond(found) == Some(level));
    if let Some(level) = LEVELS.iter().copied().flatten().find(is_used) {
        return Some(format!("build with `{level}`"));
    }
    let versions = || right().filter(|other| (other.arch, &other.flags) == (found.arch, &found.flags));
    let later = versions().filter(|other| other.release() > found.release()).min_by_key(|other| other.release());
    later.or_else(|| versions().max_by_key(|other| other.release())).map(|other| format!("build with {}", other.with))
}
