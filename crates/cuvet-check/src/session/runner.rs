//! The device behind `cuvet run`: one level, on the real memory.

use std::sync::Arc;

use cuvet_device::memory::{Snapshot, View};
use cuvet_device::{Event, EventKind, FreeOrder, Launch};
use cuvet_engine::{Failure, FaultKind, Schedule, Unfinished};
use cuvet_host::{Backend, LaunchOutcome};
use cuvet_report::{Finding, Gap, Reason, Report, Rule, Stage};

use super::journal::When;
use super::repeats::Turn;
use super::{Device, Level};
use crate::explain;
use crate::job::{Job, refused, seen_by_program};
use crate::variants::Variant;

pub(super) struct Runner {
    pub(super) device: Arc<Device>,
    pub(super) level: Level,
}

impl Backend for Runner {
    fn launch(&self, launch: &Launch) -> LaunchOutcome {
        self.device.with_job(launch, |job| {
            let mut report = Report::default();
            let lacks_ptx = launch.module.code().ptx.is_empty() && !job.variants.project.has_sources();
            let stands_in = self.level == Level::Ptx && lacks_ptx && self.device.settings.sass_may_stand_in;
            if stands_in {
                report.push(Finding::note(
                    Stage::Source,
                    Rule::Coverage,
                    "kernels that came with no PTX ran at the SASS level",
                ));
            }
            let level = if stands_in { Level::Sass } else { self.level };
            let seen = run(&self.device, job, level, &mut report);
            explain::name_parent(job, &mut report);
            self.device.python.follow(launch, &mut report);
            self.device.journal.add(When::at(launch), report);
            // A test suite can go on to its next test. A check cannot, since it would blame what follows.
            LaunchOutcome { is_recoverable: seen.is_recoverable || seen.error == refused().error, ..seen }
        })
    }

    fn event(&self, event: Event) {
        use EventKind::{
            Allocated, CallFailed, Exhausted, Freed, HostFault, LaunchRefused, LibraryFaulted, LibraryStandsIn,
            Withheld,
        };
        // The program may well expect a call to fail.
        if !matches!(
            event.kind,
            CallFailed { .. }
                | Exhausted { .. }
                | LaunchRefused { is_recovered: true, .. }
                | Withheld { .. }
                | LibraryStandsIn
        ) {
            let is_followed = matches!(
                event.kind,
                Allocated { .. }
                    | Freed { order: FreeOrder::AfterAll | FreeOrder::AtOnce | FreeOrder::Unmapped, .. }
                    | HostFault { .. }
                    | LibraryFaulted { .. }
            );
            self.device.note(&event, is_followed);
        }
    }
}

pub(super) fn run(device: &Device, job: Job, level: Level, report: &mut Report) -> LaunchOutcome {
    let (variant, what) = match level {
        Level::Ptx => (Variant::Ptx, "the PTX"),
        Level::Sass => (Variant::Sass, "the SASS"),
    };
    let code = match job.code(variant) {
        Ok(code) => code,
        Err(why) => {
            report.push_gap(
                Gap::new(Reason::Unavailable, format!("{what} of {}", job.name()), why.to_string())
                    .at(job.launch_location()),
            );
            return refused();
        }
    };
    let schedule = Schedule { threads: device.settings.threads, ..Schedule::default() };
    let ending = match device.repeats.turn(job, &code, false) {
        Turn::Run => job.run(&code, View::Real(&job.launch.memory), &schedule, None),
        Turn::Record(candidate) => {
            let memory = &job.launch.memory;
            let snapshot = if candidate.is_due { Snapshot::new(memory) } else { Snapshot::without_pages(memory) };
            let snapshot = snapshot.with_threads(schedule.threads);
            let ending = job.run(&code, View::Recorded(&snapshot), &schedule, None);
            ending.inspect(|outcome| {
                device.repeats.keep(candidate.after_run(&snapshot), (job, &code), (&snapshot, outcome), None)
            })
        }
        Turn::Repeated(record) => {
            record.effects.apply(&job.launch.memory);
            return LaunchOutcome::default();
        }
    };
    match &ending {
        Ok(outcome) => {
            report.findings.extend(outcome.failure.iter().map(|failure| explain::failure(job, &code, failure)));
            // The program may well expect a call to fail.
            let unchecked = outcome.requests.iter().filter(|request| request.effect.is_err() && !request.is_checked);
            let lost: Vec<_> = unchecked.filter(|request| request.call.issues_work()).cloned().collect();
            report.findings.extend(explain::requests(job, &code, &lost));
            explain::note_unstarted_children(&outcome.requests, report);
        }
        Err(Unfinished::Abandoned) => return LaunchOutcome::default(),
        Err(reason) => report.push_gap(explain::unfinished(job, &code, what, reason)),
    }
    let failure = ending.as_ref().ok().and_then(|outcome| outcome.failure.as_ref());
    let is_recoverable = failure.is_some_and(|failure| is_in_padding(failure, job.launch));
    LaunchOutcome { is_recoverable, ..seen_by_program(job, &code, &ending) }
}

/// Whether it is an overrun that a GPU would not have noticed, and so would not have lost the device for.
fn is_in_padding(failure: &Failure, launch: &Launch) -> bool {
    const ALLOCATION_GRAIN: u64 = 512;
    let Failure::Fault(fault) = failure else { return false };
    let FaultKind::OutOfBounds { address, .. } = fault.kind else { return false };
    launch.memory.denial(address, true).is_none()
        && launch.memory.nearest(address).is_some_and(|near| {
            address.checked_sub(near.address()).is_some_and(|at| at < near.size().next_multiple_of(ALLOCATION_GRAIN))
        })
}
