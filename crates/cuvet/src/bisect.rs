//! `cuvet bisect`: the versions in which a failure begins and ends.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, bail};
use clap::Args;
use cuvet_toolchain::Package;
use cuvet_triage::bisect::{Span, Standing, span};
use cuvet_triage::{Judged, Trial, position_of};
use serde_json::json;

use crate::inputs::Inputs;
use crate::options::{Format, Options};

const NO_FAILURE: u8 = 3;

#[derive(Args, Debug)]
pub(crate) struct Bisect {
    #[command(flatten)]
    options: Options,

    /// Also check every version at every optimisation level, and print the table
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    inputs: Inputs,
}

/// The versions of one compiler, and what those that were checked have shown.
struct History {
    trial: Trial,
    versions: Vec<&'static Package>,
    judged: BTreeMap<usize, Result<Judged, String>>,
}

fn verdict(judged: &Result<Judged, String>) -> &str {
    judged.as_ref().map_or("not-built", |judged| &judged.verdict)
}

fn check(trial: &Trial, label: &str) -> Result<Judged, String> {
    let judged = trial.run().map_err(|error| error.to_string());
    let why = judged.as_ref().err().and_then(|why| why.lines().next()).map(|why| format!(" ({why})"));
    _ = writeln!(io::stderr(), "{label}: {}{}", verdict(&judged), why.unwrap_or_default());
    judged
}

impl History {
    fn judge(&mut self, index: usize) -> &Result<Judged, String> {
        let package = self.versions[index];
        self.judged.entry(index).or_insert_with(|| check(&self.trial.with_toolchain(package), package.name()))
    }

    /// The failure that is nearest to `start`.
    fn find(&mut self, start: usize) -> Option<(String, Span)> {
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

    /// For each version, its verdict at each level.
    fn table(&self) -> Vec<(&str, Vec<String>)> {
        let row = |package: &Package| {
            let cell = |level: &&str| {
                let trial = self.trial.with_toolchain(package).with_flags(level);
                verdict(&check(&trial, &format!("{} {level}", package.name()))).to_owned()
            };
            self.trial.levels().iter().map(cell).collect()
        };
        self.versions.iter().map(|package| (package.name(), row(package))).collect()
    }
}

impl Bisect {
    pub(crate) fn execute(self) -> Result<u8> {
        if self.options.format == Format::Sarif {
            bail!("`cuvet bisect` has no SARIF form");
        }
        let (toolchain, trial) = self.inputs.trial(&self.options)?;
        let versions = trial.versions();
        let start = position_of(&toolchain, &versions).unwrap_or(versions.len().saturating_sub(1));
        let mut history = History { trial, versions, judged: BTreeMap::new() };
        // Bad input is not worth installing every version for.
        if let Err(why) = history.judge(start) {
            bail!("{why}");
        }
        let found = history.find(start);
        let table = if self.all { history.table() } else { Vec::new() };
        let name = |index: Option<usize>| index.map(|index| history.versions[index].name());
        let (failure, span) = (found.as_ref().map(|found| &found.0), found.as_ref().map(|found| found.1));
        let [good, bad, fixed] = span.map_or([None; 3], |span| [span.good, Some(span.bad), span.fixed]).map(name);
        let (levels, mut out) = (history.trial.levels(), io::stdout());
        if self.options.format == Format::Json {
            let checked =
                history.judged.iter().map(|(&at, judged)| json!({"with": name(Some(at)), "verdict": verdict(judged)}));
            let cells = table.iter().flat_map(|(with, row)| {
                levels
                    .iter()
                    .zip(row)
                    .map(move |(flags, verdict)| json!({"with": with, "flags": flags, "verdict": verdict}))
            });
            let (checked, table): (Vec<_>, Vec<_>) = (checked.collect(), cells.collect());
            let report = json!({
                "format": 1, "verdict": failure, "good": good, "bad": bad, "fixed": fixed, "checked": checked, "table": table
            });
            writeln!(out, "{report:#}")?;
        } else {
            let heading = self.all.then(|| ("", levels.iter().map(|level| level.to_string()).collect()));
            for (with, row) in heading.iter().chain(&table) {
                let cells: String = row.iter().map(|cell| format!("{cell:16}")).collect();
                writeln!(out, "{with:11}{}", cells.trim_end())?;
            }
            match failure {
                None => writeln!(out, "no version fails")?,
                Some(failure) => {
                    let [good, bad, fixed] = [good, bad, fixed].map(|name| name.unwrap_or("none"));
                    writeln!(out, "verdict: {failure}\ngood:    {good}\nbad:     {bad}\nfixed:   {fixed}")?
                }
            }
        }
        Ok(if failure.is_some() { 0 } else { NO_FAILURE })
    }
}
