//! The device behind `cuvet check` and `cuvet run --sanitize`: the PTX level on the real memory with the sanitizers,
//! and the other levels on overlays.

mod budget;
mod copies;
mod front_end;
mod gpu;
mod layouts;
mod ptxas;
mod sanitizers;
mod source;
mod undefined;

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::thread;

use cuvet_device::memory::{Overlay, Snapshot, View};
use cuvet_device::{Event, Launch};
use cuvet_engine::{Outcome, Schedule, Unfinished};
use cuvet_host::{Backend, LaunchOutcome};
use cuvet_report::{Finding, Gap, KernelCoverage, LevelStatus, Reason, Report, Rule, Severity, Stage, Verdict};
use cuvet_sanitize::Suspicions;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::compare::RunResult;
use crate::job::{Job, seen_by_program};
use crate::replay::Replayer;
use crate::session::journal::When;
use crate::session::{Device, runner};
use crate::variants::{LoweredKernel, Variant};
use crate::{Finished, Level, SavedLaunch, Session, StartError, explain};
use budget::Budget;
use copies::Copies;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Check,
    /// Only the user's own errors are looked for, and the program goes on with this level's result.
    Sanitize(Level),
}

pub(crate) struct Checker {
    device: Arc<Device>,
    /// How often each kernel has been launched.
    counts: Mutex<FxHashMap<Arc<str>, u64>>,
    budget: Budget,
    copies: Copies,
    task: Task,
}

/// One launch under examination, after its PTX level has run.
struct Case<'a> {
    job: Job<'a>,
    task: Task,
    replayer: Replayer<'a>,
    threads: usize,
    ptx: &'a Arc<LoweredKernel>,
    real: RunResult<'a>,
    /// The sanitizers object to the shipped code, and not to the unoptimised build.
    has_errors_only_in_ptx: bool,
    /// They are reported only if optimisation changes the result.
    latent_errors: Vec<Finding>,
    report: &'a mut Report,
}

impl Session {
    /// Runs the program with every launch checked at every level.
    pub fn check(&self) -> Result<Finished, StartError> {
        self.examine(Task::Check).map(with_ending)
    }

    /// As [`Session::run`], and the report has the user's own errors too.
    pub fn sanitize(self, level: Level) -> Result<Finished, StartError> {
        self.examine(Task::Sanitize(level))
    }

    fn examine(&self, task: Task) -> Result<Finished, StartError> {
        let checker = Checker::new(self.device.clone(), task);
        if self.project.makes_program() {
            self.project.build()?;
        }
        thread::scope(|scope| {
            for reference in source::usual_references(&self.project, task) {
                let (project, references) = (&self.project, &self.device.modules.references);
                scope.spawn(move || {
                    project.device_sources().iter().for_each(|source| _ = references.ptx(source, reference))
                });
            }
            self.serve(Arc::new(checker), true)
        })
    }
}

/// A program that fails while every level agrees is itself at fault, unless cuvet let it down first.
fn with_ending(mut finished: Finished) -> Finished {
    let Some(status) = finished.status.filter(|status| !status.success()) else { return finished };
    let report = &mut finished.report;
    let message = match status.signal() {
        Some(signal) => format!("the program is killed by {}", explain::signal_name(signal)),
        None => format!("the program exits with status {}", status.code().unwrap_or_default()),
    };
    let is_explained = !report.gaps.is_empty() || matches!(report.verdict(), Verdict::Fault(_));
    let severity = if is_explained { Severity::Note } else { Severity::Error };
    let mut finding = Finding::new(severity, Stage::Source, Rule::ProgramFailure, message);
    if !is_explained && report.coverage.checked > 0 {
        finding.notes.push("every launch did what its source says, so the cause is in the program's own logic".into());
    }
    report.push(finding);
    finished
}

impl Backend for Checker {
    fn launch(&self, launch: &Launch) -> LaunchOutcome {
        self.device.with_job(launch, |job| {
            let mut report = Report::default();
            let seen = if self.selects(launch) {
                self.device.progress.show(&launch.kernel);
                report.coverage.seen = 1;
                let seen = self.examine(job, &mut report);
                let coverage = KernelCoverage { seen: 1, inconclusive: (!report.gaps.is_empty()).into() };
                report.kernels.insert(launch.kernel.to_string(), coverage);
                seen
            } else {
                job.shadow.lose_track();
                report.push(Finding::note(
                    Stage::Source,
                    Rule::Coverage,
                    "some launches were run unchecked, as --kernel or --launches asks",
                ));
                runner::run(job, Level::Ptx, self.device.settings.threads, &mut report)
            };
            self.device.journal.add(job.when(), report);
            seen
        })
    }

    fn event(&self, event: Event) {
        self.device.note(&event, true);
        self.copies.follow(&event).into_iter().for_each(|report| self.device.journal.add(When::after(&event), report));
    }
}

impl Checker {
    fn new(device: Arc<Device>, task: Task) -> Self {
        let budget = Budget::new(device.settings.thorough);
        Checker { budget, device, counts: Mutex::default(), copies: Copies::default(), task }
    }

    pub(crate) fn for_check(device: Arc<Device>) -> Self {
        Self::new(device, Task::Check)
    }

    fn selects(&self, launch: &Launch) -> bool {
        let is_early = |most: u64| {
            *self.counts.lock().entry(launch.kernel.clone()).and_modify(|count| *count += 1).or_insert(1) <= most
        };
        self.device.settings.selects(&launch.kernel) && self.device.settings.launches.is_none_or(is_early)
    }

    pub(crate) fn examine(&self, job: Job, report: &mut Report) -> LaunchOutcome {
        let (threads, task) = (self.device.settings.threads, self.task);
        report.levels.ptx = LevelStatus::Incomplete;
        let ptx = match job.code(Variant::Ptx) {
            Ok(ptx) => ptx,
            Err(why) => {
                report.push_gap(
                    Gap::new(Reason::Unavailable, format!("the PTX of {}", job.name()), &*why)
                        .at(job.launch_location()),
                );
                // Later launches can still be checked, though it is no longer known which bytes are written.
                job.shadow.lose_track();
                return runner::run(job, Level::Sass, threads, report);
            }
        };
        let snapshot = Snapshot::new(&job.launch.memory);
        let aside = Overlay::new(&snapshot);
        let view = if task == Task::Sanitize(Level::Sass) { View::Overlay(&aside) } else { View::Recorded(&snapshot) };
        let (ending, findings, suspicions) =
            sanitizers::run_with_fast_pass(job, &ptx, view, &Schedule { threads, ..Schedule::default() });
        report.findings.extend(findings);
        let touched: Vec<u64> = suspicions.touched().collect();
        match &ending {
            Ok(outcome) => {
                let replayer = Replayer { job, snapshot: &snapshot, schedule: replay_schedule(outcome) };
                Case {
                    job,
                    task,
                    replayer,
                    threads,
                    ptx: &ptx,
                    real: RunResult { view, outcome },
                    has_errors_only_in_ptx: false,
                    latent_errors: Vec::new(),
                    report,
                }
                .examine(self, suspicions);
                if let Some(hardware) = &self.device.settings.gpu {
                    gpu::GpuLevel { hardware, replayer, ptx: &ptx, touched: &touched }.examine(report);
                }
            }
            Err(reason) => {
                report.push_gap(explain::unfinished(job, &ptx, "the PTX", reason));
                job.shadow.lose_track();
            }
        }
        if let Some((on_launch, binding)) = self.device.settings.on_launch.as_ref().zip(ptx.binding.as_ref()) {
            let texts: Vec<&str> = binding.modules.iter().map(|module| module.text()).collect();
            on_launch(report, &texts, &|| {
                SavedLaunch::capture(job.launch, View::Overlay(&Overlay::new(&snapshot)), touched.iter().copied())
            });
        }
        if task != Task::Sanitize(Level::Sass) {
            return seen_by_program(&ending);
        }
        let mut at_sass_level = Report::default();
        let seen = runner::run(job, Level::Sass, threads, &mut at_sass_level);
        at_sass_level.findings.into_iter().for_each(|finding| add_once(report, finding));
        report.gaps.extend(at_sass_level.gaps);
        seen
    }
}

/// Generous, but finite: wrong code may loop for ever.
fn replay_schedule(real: &Outcome) -> Schedule {
    let step_limit = real.steps.saturating_mul(600).saturating_add(1 << 26);
    Schedule { step_limit, is_literal: true, ..Schedule::default() }
}

/// Each level finds the same error, in its own words.
fn add_once(report: &mut Report, finding: Finding) {
    let lines = |finding: &Finding| {
        finding
            .locations
            .iter()
            .map(|place| (place.file.file_name().map(Box::from), place.line))
            .collect::<Vec<(Option<Box<std::ffi::OsStr>>, u32)>>()
    };
    let ours = lines(&finding);
    let is_same =
        |other: &Finding| other.rule == finding.rule && lines(other).iter().any(|line| ours.first() == Some(line));
    if !report.findings.iter().any(is_same) {
        report.push(finding);
    }
}

impl Case<'_> {
    fn examine(&mut self, checker: &Checker, suspicions: Suspicions) {
        let (job, ptx) = (self.job, self.ptx);
        if self.check_layouts(&checker.copies) {
            return job.shadow.lose_track();
        }
        let uninitialized = self.follow_suspicions(&suspicions);
        self.report.levels.ptx = if self.has_source_error() { LevelStatus::Fails } else { LevelStatus::Ok };
        self.check_source(&checker.budget);
        match &self.real.outcome.failure {
            None if self.task == Task::Check => self.check_ptxas(),
            Some(failure) if !self.report.findings.iter().any(|finding| finding.stage == Stage::FrontEnd) => {
                self.report.levels.ptx = LevelStatus::Fails;
                add_once(self.report, explain::failure(job, ptx, failure));
            }
            _ => {}
        }
        self.ask_for_lines();
        self.report.findings.extend(sanitizers::with_context(job, ptx, |context| {
            job.shadow.settle(context, suspicions, &uninitialized)
        }));
    }

    fn ask_for_lines(&mut self) {
        let mut origins = self.ptx.kernel.program().functions.iter().flat_map(|function| &function.origins);
        let project = &self.job.variants.project;
        if self.report.exit_status() == 1
            && !project.has_sources()
            && project.ptx_file().is_none()
            && origins.all(|origin| origin.source.is_none())
        {
            let message =
                "the device code has no line tables; build it with `-lineinfo`, or give its build folder with -p";
            self.report.push(Finding::note(Stage::Source, Rule::Coverage, message));
        }
    }

    /// Gives the bytes to which the launch only copied unwritten values.
    fn follow_suspicions(&mut self, suspicions: &Suspicions) -> Vec<std::ops::Range<u64>> {
        let mut cut_short: Option<Unfinished> = None;
        match sanitizers::find_races(&self.replayer, self.ptx, suspicions) {
            Ok(findings) => self.report.findings.extend(findings),
            Err(reason) => cut_short = Some(reason),
        }
        let traced = suspicions.reads_uninitialized.then(|| sanitizers::trace(&self.replayer, self.ptx));
        let uninitialized = traced.map(|(replay, traced)| {
            cut_short = cut_short.take().or(replay.err());
            traced.findings.into_iter().for_each(|finding| add_once(self.report, finding));
            traced.uninitialized
        });
        self.report
            .gaps
            .extend(cut_short.map(|reason| explain::unreplayable(self.job, self.ptx, "the memory accesses", &reason)));
        uninitialized.unwrap_or_default()
    }

    fn has_source_error(&self) -> bool {
        self.report.findings.iter().any(|finding| (finding.stage, finding.severity) == (Stage::Source, Severity::Error))
    }
}
