//! What the report says of SASS that lacks a wait on a scoreboard.

use cuvet_report::{Finding, LevelStatus, Report, Rule, Stage};
use cuvet_sass::{Conflict, Hazard, Place};

use crate::explain::count;
use crate::job::Job;

/// Adds one finding for the kernel, if it lacks any wait.
pub(crate) fn add_missing_wait(job: Job, report: &mut Report) {
    let (variants, kernel) = (job.variants, &job.launch.kernel);
    let hazards = variants.missing_waits(kernel);
    let [Hazard { producer, consumer, conflict, register, scoreboard }, others @ ..] = &hazards[..] else { return };
    let (ptxas, cubin) = (variants.describe_ptxas(), variants.module.cubin());
    let message = format!("{ptxas} leaves out a wait in {} for sm_{}", job.name(), cubin.sm());
    let (verb, done) = match conflict {
        Conflict::ReadsResult => ("reads", "written"),
        Conflict::OverwritesResult => ("overwrites", "written"),
        Conflict::OverwritesOperand => ("overwrites", "read"),
    };
    let line = |place: &Place, label: String| {
        Some(variants.sass_locations(kernel, place.position)?.into_iter().next()?.with_label(label))
    };
    let mut finding = Finding::error(Stage::Ptxas, Rule::MissingWait, message)
        .at(line(consumer, format!("the SASS {verb} {register} too early")))
        .at(line(producer, format!("this may not have {done} it yet")));
    if finding.locations.is_empty() {
        finding = finding.at(job.launch_location().map(|location| location.with_label("launched here")));
    }
    for place in [producer, consumer] {
        let (function, offset) = cubin.locate(kernel, place.position);
        let within = (function != &**kernel).then(|| format!(" in `{}`", cuvet_debuginfo::short_name(function)));
        finding.notes.push(format!("SASS  /*{offset:04x}*/  {}{}", place.text, within.unwrap_or_default()));
    }
    let cause = match scoreboard {
        Some(number) => format!("it does not wait on scoreboard SB{number}"),
        None => "the first has no scoreboard, and no wait for a later instruction covers it".into(),
    };
    finding.notes.push(format!("the second {verb} {register} before the first has surely {done} it: {cause}"));
    if !others.is_empty() {
        finding.notes.push(format!("the kernel has {} like this", count(others.len() as u64, "more hazard")));
    }
    report.levels.sass = LevelStatus::Fails;
    report.push(finding.with_note("whether a GPU gives a wrong result depends on timing"));
}
