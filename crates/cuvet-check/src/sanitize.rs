//! Runs the sanitizers on a launch: the screen on its real run, and their slow replays where that calls for them.

use std::sync::Arc;

use cuvet_engine::{Schedule, Site, Unfinished, View};
use cuvet_report::{Finding, Location};
use cuvet_sanitize::{Lines, Races, Screen, Screened, StaleReads, Subject, Traced, Tracer};

use crate::code::{Form, Library, Runnable};
use crate::confirm::{Bench, Trial};
use crate::job::{Ending, Job};
use crate::project::Side;

struct LinesOf(Arc<Library>, Arc<Runnable>);

impl Lines for LinesOf {
    fn stack(&self, site: &Site) -> Vec<Location> {
        self.0.call_stack(&self.1, &site.stack)
    }

    fn shown(&self, site: &Site) -> Vec<Location> {
        self.0.locations(&self.1, site)
    }
}

pub(crate) fn with_subject<R>(job: Job, code: &Arc<Runnable>, act: impl FnOnce(&Subject) -> R) -> R {
    act(&Subject {
        launch: job.launch,
        kernel: &code.kernel,
        modules: code.binding.as_ref().map_or(&[], |binding| &binding.modules),
        name: &code.shown_name,
        lines: Arc::new(LinesOf(job.library.clone(), code.clone())),
        tracker: job.tracker,
        plans: &code.plans,
    })
}

pub(crate) fn screened_run(
    job: Job,
    ptx: &Arc<Runnable>,
    view: View,
    schedule: &Schedule,
) -> (Ending, Vec<Finding>, Screened) {
    with_subject(job, ptx, |subject| {
        let screen = Screen::new(subject);
        let ending = job.run(ptx, view, schedule, Some(&screen));
        let (findings, screened) = screen.finish();
        (ending, findings, screened)
    })
}

/// An error if a suspicion could not be looked into.
pub(crate) fn find_races(bench: &Bench, ptx: &Arc<Runnable>, screened: &Screened) -> Result<Vec<Finding>, Unfinished> {
    let job = bench.job;
    let is_restricted = |index: usize| {
        job.library
            .parameters(ptx)
            .get(index)
            .is_some_and(|text| text.contains("restrict") || text.contains("RESTRICT"))
    };
    with_subject(job, ptx, |subject| {
        let Some(races) = Races::new(subject, screened, is_restricted) else { return Ok(Vec::new()) };
        let trial = bench.trial_with(ptx, &bench.schedule, Some(&races));
        let findings = races.finish();
        if findings.is_empty() { trial.map(|_| findings) } else { Ok(findings) }
    })
}

pub(crate) fn trace<'b>(bench: &Bench<'b>, code: &Arc<Runnable>) -> (Result<Trial<'b>, Unfinished>, Traced) {
    with_subject(bench.job, code, |subject| {
        let tracer = Tracer::new(subject, code.form == Form::Ptx);
        (bench.trial_with(code, &bench.schedule, Some(&tracer)), tracer.finish())
    })
}

pub(crate) fn find_stale_read(bench: &Bench, code: &Arc<Runnable>) -> Option<Finding> {
    with_subject(bench.job, code, |subject| {
        let reads = StaleReads::new(subject)?;
        _ = bench.trial_with(code, &bench.schedule, Some(&reads));
        reads.finish()
    })
}

/// The shipped PTX has lost the comments that mark inline assembly, so this takes the build with line tables.
pub(crate) fn check_assembly(job: Job, ptx: &Runnable) -> Vec<Finding> {
    let is_due = ptx.is_assembly_checked.set(()).is_ok() && job.library.sources_mention(&ptx.name, &["asm"]);
    let lined = is_due.then(|| job.code(Form::Side(Side::LINES)).ok()).flatten();
    lined.map(|lined| with_subject(job, &lined, cuvet_sanitize::check_assembly)).unwrap_or_default()
}

/// A side build's run, if it ends well and no sanitizer objects to it.
pub(crate) fn faultless_run<'b>(bench: &Bench<'b>, code: &Arc<Runnable>) -> Option<Trial<'b>> {
    with_subject(bench.job, code, |subject| {
        let (screen, tracer) = (Screen::new(subject), Tracer::new(subject, true));
        let trial = bench
            .trial_with(code, &bench.schedule, Some(&screen))
            .ok()
            .filter(|trial| trial.outcome.failure.is_none())?;
        let (findings, screened) = screen.finish();
        bench.trial_with(code, &bench.schedule, Some(&tracer)).ok()?;
        let is_faultless = findings.is_empty()
            && tracer.finish().findings.is_empty()
            && find_races(bench, code, &screened).ok()?.is_empty();
        is_faultless.then_some(trial)
    })
}
