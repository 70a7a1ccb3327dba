//! Another way to build a program, with which its verdict is `clean`.

use std::fmt;

use cuvet_report::Verdict;
use cuvet_toolchain::{Package, Toolchain};

use crate::Trial;
use crate::verdicts::is_failure;

/// Those of the compiler that may be tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Versions {
    Installed,
    All,
}

/// It has flags, a version, or one of each, and either is enough.
#[derive(Clone, Copy, Debug)]
pub struct Workaround {
    flags: Option<&'static str>,
    version: Option<&'static Package>,
}

impl Workaround {
    /// The highest optimisation level that is right, and the nearest version, a later one for choice.
    pub fn find(toolchain: &Toolchain, trial: &Trial, versions: Versions) -> Option<Self> {
        let is_clean = |trial: Trial| trial.run().is_ok_and(|report| report.verdict() == Verdict::Clean);
        let works = |flags: &&str| is_clean(trial.with_flags(flags));
        let (optimised, unoptimised) = trial.levels().split_at(trial.levels().len().min(4));
        // What the lowest level gets wrong, the higher ones do too.
        let flags = match optimised {
            [_, higher @ .., lowest] if works(lowest) => higher.iter().copied().find(works).or(Some(*lowest)),
            _ => unoptimised.iter().copied().find(works),
        };
        let all = trial.versions();
        let (earlier, later) =
            position_of(toolchain, &all).map_or((&all[..], &[][..]), |at| (&all[..at], &all[at + 1..]));
        let nearest = later.iter().chain(earlier.iter().rev()).copied();
        let (installed, others): (Vec<_>, Vec<_>) = nearest.partition(|package| package.is_installed(toolchain.home()));
        let others = others.into_iter().filter(|_| versions == Versions::All && flags.is_none());
        // Flags that keep some optimisation are cheap enough.
        let needs_version = flags.is_none_or(|flags| unoptimised.contains(&flags) || flags == "-O0");
        let mut candidates = installed.into_iter().chain(others).filter(|_| needs_version);
        let version = candidates.find(|package| is_clean(trial.with_toolchain(package)));
        (flags.is_some() || version.is_some()).then_some(Self { flags, version })
    }

    /// For a program that was cut down from the one that it was found for, and may have no launch left.
    pub(crate) fn holds_for(self, trial: &Trial) -> bool {
        let flagged = self.flags.map(|flags| trial.with_flags(flags));
        let mut builds = flagged.into_iter().chain(self.version.map(|version| trial.with_toolchain(version)));
        builds.all(|build| build.run().is_ok_and(|report| !is_failure(&report)))
    }

    pub(crate) fn apply(self, trial: &Trial) -> Trial {
        match self.version {
            Some(version) => trial.with_toolchain(version),
            None => trial.with_flags(self.flags.unwrap_or_default()),
        }
    }
}

impl fmt::Display for Workaround {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ways = [self.version.map(|version| version.name().into()), self.flags.map(|flags| format!("`{flags}`"))];
        write!(formatter, "build with {}", ways.into_iter().flatten().collect::<Vec<_>>().join(", or with "))
    }
}

/// Of the toolchain's own version, which need not have been installed by cuvet.
pub fn position_of(toolchain: &Toolchain, versions: &[&Package]) -> Option<usize> {
    let described = toolchain.describe();
    versions.iter().position(|package| described.contains(&format!(" {}.", package.version())))
}
