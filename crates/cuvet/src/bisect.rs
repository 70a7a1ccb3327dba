//! `cuvet bisect`: the versions in which a failure begins and ends.

use std::io::{self, Write};

use anyhow::{Result, bail};
use clap::Args;
use cuvet_triage::{History, position_of};
use serde_json::json;

use crate::inputs::Inputs;
use crate::options::{Format, Options};

const NO_FAILURE: u8 = 3;

#[derive(Args, Debug)]
#[command(mut_args = Inputs::describe_for_trials)]
pub(crate) struct Bisect {
    #[command(flatten)]
    options: Options,

    /// Also check every version at every optimisation level, and print the table
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Bisect {
    pub(crate) fn execute(self) -> Result<u8> {
        if self.options.format == Format::Sarif {
            bail!("`cuvet bisect` has no SARIF form; use --format json");
        }
        let (toolchain, trial) = self.inputs.trial(&self.options)?;
        let versions = trial.versions();
        let start = position_of(&toolchain, &versions).unwrap_or(versions.len().saturating_sub(1));
        let levels = trial.levels();
        let mut history = History::new(toolchain.home().clone(), trial, |line| _ = writeln!(io::stderr(), "{line}"));
        // Bad input is not worth installing every version for.
        if let Err(why) = history.report(start) {
            bail!("{why}");
        }
        let found = history.find(start)?;
        let table = if self.all { history.table() } else { Vec::new() };
        let name = |index: Option<usize>| index.map(|index| versions[index].name());
        let (failure, span) = (found.as_ref().map(|found| &found.0), found.as_ref().map(|found| found.1));
        let [good, bad, fixed] = span.map_or([None; 3], |span| [span.good, Some(span.bad), span.fixed]).map(name);
        let mut out = io::stdout();
        if self.options.format == Format::Json {
            let checked =
                history.verdicts().map(|(at, verdict)| json!({"with": name(Some(at)), "verdict": verdict.to_string()}));
            let cells = table.iter().flat_map(|(with, row)| {
                levels
                    .iter()
                    .zip(row)
                    .map(move |(flags, verdict)| json!({"with": with, "flags": flags, "verdict": verdict.to_string()}))
            });
            let (checked, table): (Vec<_>, Vec<_>) = (checked.collect(), cells.collect());
            let report = json!({
                "format": 1, "verdict": failure, "good": good, "bad": bad, "fixed": fixed, "checked": checked, "table": table
            });
            writeln!(out, "{report:#}")?;
        } else {
            let heading = self.all.then(|| ("", levels.iter().map(|level| level.to_string()).collect()));
            let rows = table.iter().map(|(with, row)| (*with, Vec::from_iter(row.iter().map(ToString::to_string))));
            for (with, row) in heading.into_iter().chain(rows) {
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
