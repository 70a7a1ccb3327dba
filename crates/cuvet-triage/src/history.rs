//! The versions of one compiler, and what those that were checked have shown.

use std::collections::BTreeMap;
use std::fmt;

use cuvet_report::{Report, Verdict};
use cuvet_toolchain::{Home, Package, Toolchain};

use crate::bisect::{Span, Standing, span};
use crate::verdicts::is_failure;
use crate::{Result, Trial};

/// Versions go by their index in [`Trial::versions`].
pub struct History {
    home: Home,
    trial: Trial,
    versions: Vec<&'static Package>,
    reports: BTreeMap<usize, Result<Report, String>>,
    /// Why a version could not be installed. Passing over it would move the failure's ends.
    obstacle: Option<cuvet_toolchain::Error>,
    progress: fn(&str),
}

/// The verdict of one build. `None` if the program could not be built in that way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuildVerdict(pub Option<Verdict>);

impl fmt::Display for BuildVerdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(verdict) => verdict.fmt(formatter),
            None => formatter.write_str("not-built"),
        }
    }
}

fn verdict(report: &Result<Report, String>) -> BuildVerdict {
    BuildVerdict(report.as_ref().ok().map(Report::verdict))
}

fn check(trial: &Trial, label: &str, progress: fn(&str)) -> Result<Report, String> {
    let report = trial.run().map_err(|error| error.to_string());
    let why = report.as_ref().err().and_then(|why| why.lines().next()).map(|why| format!(" ({why})"));
    progress(&format!("{label}: {}{}", verdict(&report), why.unwrap_or_default()));
    report
}

impl History {
    pub fn new(home: Home, trial: Trial, progress: fn(&str)) -> Self {
        Self { home, versions: trial.versions(), trial, reports: BTreeMap::new(), obstacle: None, progress }
    }

    pub fn report(&mut self, index: usize) -> &Result<Report, String> {
        let (package, progress) = (self.versions[index], self.progress);
        self.reports.entry(index).or_insert_with(|| match Toolchain::pinned(&self.home, package) {
            Ok(_) => check(&self.trial.with_toolchain(package), package.name(), progress),
            Err(error) => Err(self.obstacle.get_or_insert(error).to_string()),
        })
    }

    /// The failure that is nearest to `start`.
    pub fn find(&mut self, start: usize) -> Result<Option<(Verdict, Span)>> {
        let found = self.search(start);
        self.obstacle.take().map_or(Ok(found), |error| Err(error.into()))
    }

    fn search(&mut self, start: usize) -> Option<(Verdict, Span)> {
        let mut order: Vec<usize> = (0..self.versions.len()).collect();
        order.sort_by_key(|index| index.abs_diff(start));
        let wrong = order.into_iter().find(|&index| self.report(index).as_ref().is_ok_and(is_failure))?;
        let failure = verdict(self.report(wrong)).0?;
        let span = span(self.versions.len(), wrong, |index| match verdict(self.report(index)).0 {
            Some(Verdict::Clean) => Standing::Right,
            Some(other) if other == failure => Standing::Wrong,
            _ => Standing::Unknown,
        });
        Some((failure, span))
    }

    /// Of the versions that have been checked.
    pub fn verdicts(&self) -> impl Iterator<Item = (usize, BuildVerdict)> {
        self.reports.iter().map(|(&index, report)| (index, verdict(report)))
    }

    /// For each version, its verdict at each level.
    pub fn table(&self) -> Vec<(&str, Vec<BuildVerdict>)> {
        let row = |package: &Package| {
            let cell = |level: &&str| {
                let trial = self.trial.with_toolchain(package).with_flags(level);
                verdict(&check(&trial, &format!("{} {level}", package.name()), self.progress))
            };
            self.trial.levels().iter().map(cell).collect()
        };
        self.versions.iter().map(|package| (package.name(), row(package))).collect()
    }
}
