//! The device behind `cuvet check`: the PTX level on the real memory, and the others on overlays.

mod budget;
mod front_end;
mod ptxas;

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::thread;

use cuvet_engine::{Outcome, Schedule, Snapshot, Unfinished, View};
use cuvet_host::{Backend, Event, Launch, LaunchOutcome};
use cuvet_report::{Finding, Gap, LevelStatus, Report, Severity, Stage, Verdict};

use crate::code::{Form, Runnable};
use crate::confirm::{Bench, Ran};
use crate::job::{Job, refused, seen_by_program};
use crate::session::Device;
use crate::{Finished, Session, StartError, explain};
use budget::Budget;

struct Checker {
    device: Arc<Device>,
    budget: Budget,
}

/// One launch under examination, after its PTX level has run.
struct Case<'a> {
    job: Job<'a>,
    bench: Bench<'a>,
    threads: usize,
    ptx: &'a Runnable,
    real: Ran<'a>,
    report: Report,
}

impl Session {
    /// Runs the program with every launch checked at every level.
    pub fn check(self) -> Result<Finished, StartError> {
        let checker = Checker { device: self.device.clone(), budget: Budget::new(self.device.settings.thorough) };
        if self.project.has_sources() {
            self.project.build()?;
        }
        let mut finished = thread::scope(|scope| {
            for side in front_end::usual_sides(&self.project) {
                let project = &self.project;
                scope.spawn(move || project.device_sources().iter().for_each(|source| _ = project.side(source, side)));
            }
            self.serve(Arc::new(checker))
        })?;
        add_ending(&mut finished);
        Ok(finished)
    }
}

/// A program that fails while every level agrees is itself at fault, unless cuvet let it down first.
fn add_ending(finished: &mut Finished) {
    let Some(status) = finished.status.filter(|status| !status.success()) else { return };
    let report = &mut finished.report;
    let message = match status.signal() {
        Some(signal) => format!("the program is killed by {}", explain::signal_name(signal)),
        None => format!("the program exits with status {}", status.code().unwrap_or_default()),
    };
    let is_explained = !report.gaps.is_empty() || matches!(report.verdict(), Verdict::Fault(_));
    let severity = if is_explained { Severity::Note } else { Severity::Error };
    let mut finding = Finding::new(severity, Stage::Source, "program-failure", message);
    if !is_explained && report.coverage.checked > 0 {
        finding.notes.push("every launch did what its source says, so the cause is in the program's own logic".into());
    }
    report.push(finding);
}

impl Backend for Checker {
    fn launch(&self, launch: &Launch) -> LaunchOutcome {
        let job = Job { launch, library: &self.device.libraries.of(launch) };
        let mut report = Report::default();
        report.coverage.seen = 1;
        let seen = self.examine(job, &mut report);
        self.device.journal.add(job.when(), report);
        seen
    }

    fn event(&self, event: Event) {
        self.device.note(&event);
    }
}

impl Checker {
    fn examine(&self, job: Job, report: &mut Report) -> LaunchOutcome {
        let threads = self.device.settings.threads;
        let schedule = Schedule { threads, ..Schedule::default() };
        report.levels.ptx = LevelStatus::Incomplete;
        let ptx = match job.code(Form::Ptx) {
            Ok(ptx) => ptx,
            Err(why) => {
                report.push_gap(Gap::new(format!("the PTX of {}", job.name()), &*why).at(job.launch_location()));
                return keep_going(job, &schedule, report);
            }
        };
        let snapshot = Snapshot::new(&job.launch.memory);
        let ending = job.run(&ptx, View::Recorded(&snapshot), &schedule, None);
        match &ending {
            Ok(outcome) => {
                let bench = Bench { job, snapshot: &snapshot, schedule: replay_schedule(outcome) };
                let real = Ran { view: View::Recorded(&snapshot), outcome };
                let mut case = Case { job, bench, threads, ptx: &ptx, real, report: std::mem::take(report) };
                case.examine(&self.budget);
                *report = case.report;
            }
            Err(reason) => report.push_gap(explain::unfinished(job, &ptx, "the PTX", reason)),
        }
        seen_by_program(&ending)
    }
}

/// Generous, but finite: wrong code may loop for ever.
fn replay_schedule(real: &Outcome) -> Schedule {
    Schedule { step_limit: real.steps.saturating_mul(300).saturating_add(1 << 26), ..Schedule::default() }
}

/// Runs the SASS of a launch that has no PTX, so that later launches can still be checked.
fn keep_going(job: Job, schedule: &Schedule, report: &mut Report) -> LaunchOutcome {
    let Ok(sass) = job.code(Form::Sass) else { return refused() };
    let ending = job.run(&sass, View::Real(&job.launch.memory), schedule, None);
    if let Err(reason @ Unfinished::Unsupported { .. }) = &ending {
        report.push_gap(explain::unfinished(job, &sass, "the SASS", reason));
    }
    seen_by_program(&ending)
}

impl Case<'_> {
    fn examine(&mut self, budget: &Budget) {
        self.report.levels.ptx = LevelStatus::Ok;
        self.check_front_end(budget);
        let Some(failure) = &self.real.outcome.failure else { return self.check_ptxas() };
        if !self.report.findings.iter().any(|finding| finding.stage == Stage::FrontEnd) {
            self.report.levels.ptx = LevelStatus::Fails;
            self.report.push(explain::failure(self.job, self.ptx, failure));
        }
    }

    fn has_source_error(&self) -> bool {
        self.report.findings.iter().any(|finding| (finding.stage, finding.severity) == (Stage::Source, Severity::Error))
    }
}
