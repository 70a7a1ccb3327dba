//! The versions of one compiler, and what those that were checked have shown.

use std::collections::BTreeMap;

use cuvet_toolchain::{Home, Package, Toolchain};

use crate::bisect::{Span, Standing, span};
use crate::{Judged, Result, Trial};

/// Versions go by their index in [`Trial::versions`].
pub struct History {
    home: Home,
    trial: Trial,
    versions: Vec<&'static Package>,
    judged: BTreeMap<usize, Result<Judged, String>>,
    /// Why a version could not be installed. Passing over it would move the failure's ends.
    obstacle: Option<cuvet_toolchain::Error>,
    progress: fn(&str),
}

fn verdict(judged: &Result<Judged, String>) -> &str {
    judged.as_ref().map_or("not-built", |judged| &judged.verdict)
}

fn check(trial: &Trial, label: &str, progress: fn(&str)) -> Result<Judged, String> {
    let judged = trial.run().map_err(|error| error.to_string());
    let why = judged.as_ref().err().and_then(|why| why.lines().next()).map(|why| format!(" ({why})"));
    progress(&format!("{label}: {}{}", verdict(&judged), why.unwrap_or_default()));
    judged
}

impl History {
    pub fn new(home: Home, trial: Trial, progress: fn(&str)) -> Self {
        Self { home, versions: trial.versions(), trial, judged: BTreeMap::new(), obstacle: None, progress }
    }

    pub fn judge(&mut self, index: usize) -> &Result<Judged, String> {
        let (package, progress) = (self.versions[index], self.progress);
        self.judged.entry(index).or_insert_with(|| match Toolchain::pinned(&self.home, package) {
            Ok(_) => check(&self.trial.with_toolchain(package), package.name(), progress),
            Err(error) => Err(self.obstacle.get_or_insert(error).to_string()),
        })
    }

    /// The failure that is nearest to `start`.
    pub fn find(&mut self, start: usize) -> Result<Option<(String, Span)>> {
        let found = self.search(start);
        self.obstacle.take().map_or(Ok(found), |error| Err(error.into()))
    }

    fn search(&mut self, start: usize) -> Option<(String, Span)> {
        let mut order: Vec<usize> = (0..self.versions.len()).collect();
        order.sort_by_key(|index| index.abs_diff(start));
        let wrong = order.into_iter().find(|&index| self.judge(index).as_ref().is_ok_and(Judged::is_failure))?;
        let failure = verdict(self.judge(wrong)).to_owned();
        let span = span(self.versions.len(), wrong, |index| match verdict(self.judge(index)) {
            "clean" => Standing::Right,
            other if other == failure => Standing::Wrong,
            _ => Standing::Unknown,
        });
        Some((failure, span))
    }

    /// Of the versions that have been checked.
    pub fn verdicts(&self) -> impl Iterator<Item = (usize, &str)> {
        self.judged.iter().map(|(&index, judged)| (index, verdict(judged)))
    }

    /// For each version, its verdict at each level.
    pub fn table(&self) -> Vec<(&str, Vec<String>)> {
        let row = |package: &Package| {
            let cell = |level: &&str| {
                let trial = self.trial.with_toolchain(package).with_flags(level);
                verdict(&check(&trial, &format!("{} {level}", package.name()), self.progress)).to_owned()
            };
            self.trial.levels().iter().map(cell).collect()
        };
        self.versions.iter().map(|package| (package.name(), row(package))).collect()
    }
}
