//! The device behind `cuvet check` and `cuvet run --sanitize`. It takes each launch through its steps: the PTX level on
//! the real memory under the fast pass, then evidence, blame and the report.

use std::ops::Range;
use std::sync::Arc;

use cuvet_device::memory::{Overlay, View};
use cuvet_device::{Event, EventKind, Launch};
use cuvet_engine::Schedule;
use cuvet_host::{Backend, LaunchOutcome};
use cuvet_report::{Finding, Gap, KernelCoverage, LevelStatus, Reason, Report, Rule, Stage, Verdict};
use cuvet_sanitize::{Moment, Suspicions};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::copies::Copies;
use super::journal::When;
use super::repeats::{Candidate, Turn};
use super::{Device, Level, runner, sass_only};
use crate::blame::Blame;
use crate::compare::RunResult;
use crate::conclude::{add_missing_wait, add_once, conclude};
use crate::evidence::Loss;
use crate::explain;
use crate::gather::{self, Budget, Case, Features};
use crate::job::{Job, seen_by_program};
use crate::replay::Replayer;
use crate::saved_launch::SavedLaunch;
use crate::variants::{Unavailable, Variant};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Task {
    Check,
    /// Only the user's own errors are looked for, and the program goes on with this level's result.
    Sanitize(Level),
}

pub(super) struct Checker {
    device: Arc<Device>,
    /// How often each kernel has been launched.
    counts: Mutex<FxHashMap<Arc<str>, u64>>,
    budget: Budget,
    copies: Copies,
    task: Task,
    /// The notes on builds that have been given.
    told: Mutex<FxHashSet<String>>,
}

impl Backend for Checker {
    fn launch(&self, launch: &Launch) -> LaunchOutcome {
        self.device.with_job(launch, |job| {
            let mut report = Report::default();
            let seen = if self.selects(launch) {
                let seen = self.device.progress.checking(&launch.kernel, || self.examine(job, &mut report));
                if matches!(report.verdict(), Verdict::Fault(Stage::FrontEnd | Stage::Ptxas)) {
                    self.device.miscompiled.get_or_init(|| job.variants.project.clone());
                }
                self.ask_for_build(job, &mut report);
                let coverage = KernelCoverage { seen: 1, inconclusive: (!report.gaps.is_empty()).into() };
                report.kernels.insert(launch.kernel.to_string(), coverage);
                seen
            } else {
                job.shadow.lose_track();
                let message = "some launches were run unchecked, as --kernel or --launches asks";
                report.push(Finding::note(Stage::Source, Rule::Coverage, message));
                runner::run(&self.device, job, Level::Ptx, &mut report)
            };
            explain::name_parent(job, &mut report);
            self.device.python.follow(launch, &mut report);
            self.device.journal.add(When::at(launch), report);
            seen
        })
    }

    fn event(&self, event: Event) {
        if let EventKind::Unsupported { is_query: false, .. } | EventKind::Exhausted { .. } = event.kind {
            self.device.journal.note_unserved_call(When::after(&event));
        }
        self.device.note(&event, true);
        self.copies.follow(&event).into_iter().for_each(|report| self.device.journal.add(When::after(&event), report));
    }

    fn unclaimed(&self, process: u32, allocation: u64, address: u64, write: bool) -> Range<u64> {
        self.device.shadow_of(process).unclaimed(allocation, address, write)
    }

    fn unwritten(&self, process: u32, bytes: Range<u64>) -> Vec<Range<u64>> {
        self.device.shadow_of(process).unwritten(bytes)
    }

    fn is_all_awaited(&self, process: u32) -> bool {
        self.device.shadow_of(process).is_all_awaited()
    }
}

impl Checker {
    pub(super) fn new(device: Arc<Device>, task: Task) -> Self {
        let budget = Budget::new((task == Task::Check).then_some(device.settings.limits.source_program));
        Checker { budget, device, counts: Mutex::default(), copies: Copies::default(), task, told: Mutex::default() }
    }

    /// Says what is wrong with the source level of code that was compiled ahead of time.
    fn ask_for_build(&self, job: Job, report: &mut Report) {
        let note = |message: String| Finding::note(Stage::Source, Rule::Coverage, message);
        let is_missed = !job.variants.project.has_sources() && !job.launch.module.code().fingerprints.is_empty();
        let note = match &job.variants.build_problem {
            _ if self.task != Task::Check || sass_only::is_from_package(job) => return,
            Some(Loss { why, is_gap: true }) => {
                return report.push_gap(Gap::new(Reason::Unavailable, format!("the source of {}", job.name()), why));
            }
            Some(Loss { why, .. }) => note(format!("some device code has no source level, since {why}")),
            None if is_missed => {
                note("some kernels have no source level, since cuvet did not see them being built".into())
                    .with_note("help: clean the build, and run it again under `cuvet build` or `cuvet check`")
            }
            None if job.variants.has_newer_sources(&job.launch.kernel) => note(
                "some sources have changed since the build, and the source level is of the files as they are now"
                    .into(),
            ),
            None => return,
        };
        self.tell_once(note);
    }

    fn tell_once(&self, note: Finding) {
        if self.told.lock().insert(note.message.clone()) {
            self.device.journal.finding(When::END, note);
        }
    }

    fn selects(&self, launch: &Launch) -> bool {
        let is_early = |most: u64| {
            *self.counts.lock().entry(launch.kernel.clone()).and_modify(|count| *count += 1).or_insert(1) <= most
        };
        self.device.settings.selects(&launch.kernel) && self.device.settings.launches.is_none_or(is_early)
    }

    /// Adds the launch's part to `report`, and gives what the program gets to see.
    pub(super) fn examine(&self, job: Job, report: &mut Report) -> LaunchOutcome {
        let (threads, at_sass_level) = (self.device.settings.threads, self.task == Task::Sanitize(Level::Sass));
        report.coverage.seen = 1;
        let ptx = match job.code(Variant::Ptx) {
            Ok(ptx) => ptx,
            Err(why @ Unavailable::NoPtx(_)) if let Ok(sass) = job.code(Variant::Sass) => {
                let outcome = sass_only::examine(job, &sass, threads, &why, report);
                if self.task == Task::Check {
                    add_missing_wait(job, report);
                }
                return outcome;
            }
            Err(why) => {
                let gap = Gap::new(Reason::Unavailable, format!("the PTX of {}", job.name()), why.to_string());
                self.give_up(job, gap.at(job.launch_location()), report);
                return runner::run(&self.device, job, Level::Sass, report);
            }
        };
        let wants_each_run = at_sass_level || self.device.settings.gpu.is_some();
        let to_record = match if wants_each_run { Turn::Run } else { self.device.repeats.turn(job, &ptx, true) } {
            Turn::Run => None,
            Turn::Record(candidate) => Some((candidate, Moment::now())),
            Turn::Repeated(record) => {
                *report = record.check_order(job, &ptx, threads);
                record.effects.apply(&job.launch.memory);
                return LaunchOutcome::default();
            }
        };
        if let Some(note) = gather::with_context(job, &ptx, |context| context.undescribed_pool()) {
            self.tell_once(note);
        }
        let snapshot = gather::snapshot_for(job, &ptx).with_threads(threads);
        let aside = Overlay::new(&snapshot);
        let view = if at_sass_level { View::Overlay(&aside) } else { View::Recorded(&snapshot) };
        let chooses_blocks = self.task == Task::Check && job.variants.project.has_sources();
        let features = chooses_blocks.then(|| Features::new(job.launch));
        let schedule = Schedule { threads, ..Schedule::default() };
        let (ending, errors, suspicions) = gather::run_with_fast_pass(job, &ptx, view, &schedule, features.as_ref());
        snapshot.finish_recording();
        let touched: Vec<u64> = suspicions.touched().collect();
        let mut to_record = to_record.and_then(|(candidate, start)| {
            let candidate = Some(candidate.after_run(&snapshot)).filter(Candidate::is_worth_keeping)?;
            Some((candidate, suspicions.repeatable(start)))
        });
        match &ending {
            Ok(outcome) => {
                let step_limit = job.limits().for_replay(outcome.steps);
                let schedule = Schedule { step_limit, is_literal: true, ..Schedule::default() };
                let case = Case::new(
                    Replayer { job, snapshot: &snapshot, schedule },
                    &ptx,
                    RunResult { view, outcome },
                    errors,
                );
                let (decided, is_its_own) = self.decide(case, suspicions, features.as_ref(), &touched);
                to_record = to_record.filter(|_| is_its_own);
                report.absorb(decided);
                explain::requests(job, &ptx, &outcome.requests).into_iter().for_each(|finding| report.push(finding));
                explain::note_unstarted_children(&outcome.requests, report);
            }
            Err(reason) => {
                report.findings.extend(errors);
                self.give_up(job, explain::unfinished(job, &ptx, "the PTX", reason), report);
            }
        }
        report.absorb(job.tally.take());
        if let (Some((candidate, repeatable)), Ok(outcome)) = (to_record, &ending) {
            self.device.repeats.keep(candidate, (job, &ptx), (&snapshot, outcome), Some((report.clone(), repeatable)));
        }
        if let Some((on_launch, binding)) = self.device.settings.on_launch.as_ref().zip(ptx.binding.as_ref()) {
            let texts: Vec<&str> = binding.modules.iter().map(|module| module.text()).collect();
            on_launch(report, &texts, &|| {
                SavedLaunch::capture(job.launch, View::Overlay(&Overlay::new(&snapshot)), touched.iter().copied())
            });
        }
        if !at_sass_level {
            return seen_by_program(job, &ptx, &ending);
        }
        let mut of_sass = Report::default();
        let seen = runner::run(&self.device, job, Level::Sass, &mut of_sass);
        of_sass.findings.into_iter().for_each(|finding| add_once(report, finding));
        report.gaps.extend(of_sass.gaps);
        seen
    }

    /// With whether an equal launch would have the same findings, since none is about other work.
    fn decide(
        &self,
        mut case: Case,
        suspicions: Suspicions,
        features: Option<&Features>,
        touched: &[u64],
    ) -> (Report, bool) {
        let (job, settings) = (case.job, &self.device.settings);
        if let Some(report) = self.decide_layouts(&mut case) {
            job.shadow.lose_track();
            return (report, false);
        }
        let uninitialized =
            case.gather(&suspicions, features, &self.budget, (self.task == Task::Check, settings.threads));
        let mut blames = case.settle();
        if let Some(hardware) = &settings.gpu {
            case.run_on_gpu(hardware, &blames, touched);
            blames = case.settle();
        }
        let mut report = conclude(&case, &blames);
        let races =
            gather::with_context(job, case.ptx, |context| job.shadow.settle(context, suspicions, &uninitialized));
        let is_its_own = races.is_empty();
        report.findings.extend(races);
        (report, is_its_own)
    }

    /// A wrong layout matters only in memory that the host uses too, so its report may have to wait for a copy.
    fn decide_layouts(&self, case: &mut Case) -> Option<Report> {
        for mismatch in case.mismatches() {
            let memory = mismatch.device_memory.clone();
            case.consider(Some(mismatch));
            let blames = case.settle();
            if self.task != Task::Check && matches!(blames.ptx, Blame::FrontEnd(_)) {
                continue;
            }
            let report = conclude(case, &blames);
            let Some(memory) = memory else { return Some(report) };
            if let Some(due) = self.copies.defer(case.job.launch.process, memory, report) {
                return Some(due);
            }
        }
        case.consider(None);
        None
    }

    /// Later launches can still be checked, though it is no longer known which bytes are written. The SASS's waits
    /// need no run.
    fn give_up(&self, job: Job, gap: Gap, report: &mut Report) {
        report.levels.ptx = LevelStatus::Incomplete;
        report.push_gap(gap);
        job.shadow.lose_track();
        if self.task == Task::Check {
            add_missing_wait(job, report);
        }
    }
}
