//! The questions that triage asks of a report.

use cuvet_report::{Finding, Report, Stage, Verdict};

pub(crate) fn errors(report: &Report) -> impl Iterator<Item = &Finding> {
    report.findings.iter().filter(|finding| finding.is_error())
}

pub(crate) fn is_failure(report: &Report) -> bool {
    matches!(report.verdict(), Verdict::Fault(_))
}

pub fn blames_compiler(report: &Report) -> bool {
    matches!(report.verdict(), Verdict::Fault(Stage::FrontEnd | Stage::Ptxas | Stage::CompilerCrash))
}

/// The finding against ptxas, if nobody else is at fault.
pub(crate) fn miscompilation(report: &Report) -> Option<&Finding> {
    errors(report).next().filter(|_| errors(report).all(|error| error.stage == Stage::Ptxas))
}

/// Whether `report` has the verdict of `original`, and no new kind of error.
pub(crate) fn fails_as(report: &Report, original: &Report) -> bool {
    let is_old = |new: &Finding| errors(original).any(|old| old.stage == new.stage && old.rule == new.rule);
    report.verdict() == original.verdict() && errors(report).all(is_old)
}
