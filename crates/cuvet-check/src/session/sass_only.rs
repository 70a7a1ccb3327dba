//! A launch of a kernel that has no PTX, as those in PyTorch's wheels. The sanitizers run on its SASS.

use std::sync::Arc;

use cuvet_device::memory::View;
use cuvet_engine::Schedule;
use cuvet_host::LaunchOutcome;
use cuvet_report::{Finding, Gap, LevelStatus, Reason, Report, Rule, Severity};

use crate::compare::RunResult;
use crate::explain;
use crate::gather::{self, Case};
use crate::job::{Job, seen_by_program};
use crate::replay::Replayer;
use crate::variants::{LoweredKernel, Unavailable};

/// ptxas rewrites barriers, masks and stack frames in ways that these rules would take for errors.
const ONLY_IN_PTX: [Rule; 6] = [
    Rule::DivergentBarrier,
    Rule::WarpMask,
    Rule::UninitializedLocal,
    Rule::LocalOutOfBounds,
    Rule::WgmmaWait,
    Rule::ClusterSharedLifetime,
];

/// Adds the launch's part to `report`, and gives what the program gets to see. `why` says that there is no PTX.
pub(super) fn examine(
    job: Job,
    sass: &Arc<LoweredKernel>,
    threads: usize,
    why: &Unavailable,
    report: &mut Report,
) -> LaunchOutcome {
    let snapshot = gather::snapshot_for(job, sass);
    let (view, schedule) = (View::Recorded(&snapshot), Schedule { threads, ..Schedule::default() });
    let (ending, mut errors, suspicions) = gather::run_with_fast_pass(job, sass, view, &schedule, None);
    snapshot.finish_recording();
    let is_sure = |finding: &Finding| !finding.rule.is_among(&ONLY_IN_PTX);
    errors.retain(is_sure);
    match &ending {
        Ok(outcome) => {
            let schedule = Schedule { step_limit: job.limits().for_replay(outcome.steps), ..Schedule::default() };
            let replayer = Replayer { job, snapshot: &snapshot, schedule };
            let mut case = Case::new(replayer, sass, RunResult { view, outcome }, errors);
            let uninitialized = case.gather_errors(&suspicions);
            let errors = case.evidence.ptx_errors.into_iter().filter(is_sure);
            for mut error in errors.chain(case.evidence.ptx_failure) {
                // Tiled kernels compute on the empty part of a tile, and no argument of the user's could fill it.
                if error.rule == Rule::UninitializedShared && is_from_package(job) {
                    error.severity = Severity::Warning;
                }
                report.push(error);
            }
            let fails = report.findings.iter().any(Finding::is_error);
            report.levels.sass = if fails { LevelStatus::Fails } else { LevelStatus::Ok };
            let races =
                gather::with_context(job, sass, |context| job.shadow.settle(context, suspicions, &uninitialized));
            report.findings.extend(races);
        }
        Err(reason) => {
            report.findings.extend(errors);
            report.levels.sass = LevelStatus::Incomplete;
            report.push_gap(explain::unfinished(job, sass, "the SASS", reason));
            job.shadow.lose_track();
        }
    }
    // The user can add PTX to a build of their own, and only with it can ptxas be checked.
    if is_from_package(job) {
        report.coverage.sass_only = ending.is_ok().into();
        report.coverage.checked = report.coverage.sass_only;
    } else {
        report.levels.ptx = LevelStatus::Incomplete;
        let gap = Gap::new(Reason::Unavailable, format!("the PTX of {}", job.name()), why.to_string());
        report.push_gap(gap.at(job.launch_location()));
    }
    report.absorb(job.tally.take());
    seen_by_program(job, sass, &ending)
}

/// Whether the kernel was built into an installed library, or is one that PyTorch compiles for an operator of its own.
/// Other code that a package compiles or loads is the user's.
pub(super) fn is_from_package(job: Job) -> bool {
    let (code, launcher) = (job.launch.module.code(), job.launch.site.binary());
    launcher.is_some_and(if code.fingerprints.is_empty() {
        cuvet_debuginfo::is_pytorchs
    } else {
        cuvet_debuginfo::is_installed
    })
}
