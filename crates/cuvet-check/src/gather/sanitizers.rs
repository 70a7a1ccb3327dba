//! Runs the sanitizers on a launch: the fast pass on its real run, and their slow replays where that calls for them.

use std::path::Path;
use std::sync::Arc;

use cuvet_debuginfo::{Owner, SourceFile};
use cuvet_device::memory::View;
use cuvet_engine::{Failure, Fault, FaultKind, Observer, Schedule, Site, Unfinished};
use cuvet_report::{Finding, Location, Rule, Severity};
use cuvet_sanitize::{
    AccessFilter, FastPass, InitCheck, InitCheckResult, Instrumented, LaunchContext, Lines, Misalignment, Races,
    Search, StaleReads, Subscripts, Suspicions, Tally, Unwritten, Word, Wraps,
};
use cuvet_toolchain::ReferenceBuild;
use rustc_hash::FxHashSet;

use super::{Case, Features};
use crate::explain;
use crate::job::{Ending, Job};
use crate::replay::{Replay, Replayer};
use crate::variants::{LoweredKernel, ModuleVariants, Variant};

struct LinesOf(Arc<ModuleVariants>, Arc<LoweredKernel>);

impl Lines for LinesOf {
    fn stack(&self, site: &Site) -> Vec<Location> {
        self.0.call_stack(&self.1, &site.stack)
    }

    fn shown(&self, site: &Site) -> Vec<Location> {
        self.0.locations(&self.1, site)
    }

    fn owner(&self, file: &Path) -> Owner {
        self.0.owner(&self.1, file)
    }

    fn has_line_tables(&self) -> bool {
        self.0.has_line_tables(&self.1)
    }
}

pub(crate) fn with_context<R>(job: Job, code: &Arc<LoweredKernel>, act: impl FnOnce(&LaunchContext) -> R) -> R {
    act(&LaunchContext {
        launch: job.launch,
        kernel: &code.kernel,
        modules: code.binding.as_ref().map_or(&[], |binding| &binding.modules),
        is_sass: code.variant.is_sass(),
        name: &code.shown_name,
        lines: Arc::new(LinesOf(job.variants.clone(), code.clone())),
        shadow: job.shadow,
        plans: &code.plans,
        tally: job.tally,
    })
}

pub(crate) fn run_with_fast_pass(
    job: Job,
    ptx: &Arc<LoweredKernel>,
    view: View,
    schedule: &Schedule,
    features: Option<&Features>,
) -> (Ending, Vec<Finding>, Suspicions) {
    with_context(job, ptx, |context| {
        let fast_pass = FastPass::new(context);
        let observers = [&fast_pass as &dyn Observer].into_iter().chain(features.map(|one| one as &dyn Observer));
        let parent = ptx.issues_work.then(|| cuvet_sanitize::ParentWatch::new(context));
        let observers = observers.chain(parent.as_ref().map(|one| one as &dyn Observer));
        let ending = job.run_observed(ptx, view, schedule, &observers.collect::<Vec<_>>());
        parent.into_iter().for_each(cuvet_sanitize::ParentWatch::finish);
        let (findings, suspicions) = fast_pass.finish();
        (ending, findings, suspicions)
    })
}

impl Case<'_> {
    /// Gives the bytes to which the launch only copied uninitialized values.
    pub(super) fn follow_suspicions(&mut self, suspicions: &Suspicions) -> Unwritten {
        let (job, ptx, errors) = (self.job, self.ptx, &mut self.evidence.ptx_errors);
        let warnings = &mut self.evidence.ptx_warnings;
        let (cut_short, uninitialized) = with_context(job, ptx, |context| {
            let initcheck = suspicions.reads_uninitialized.then(|| InitCheck::new(context, true));
            let mut replays = Replays::new(&self.replayer, ptx, initcheck.as_ref().map(|check| check as &dyn Observer));
            let mut keep = |race: Finding| if race.is_error() { errors.push(race) } else { warnings.push(race) };
            let races = find_races_past_silences(&mut replays, suspicions);
            let cut_short = races.map(|races| races.findings.into_iter().for_each(&mut keep)).err();
            let cut_short = cut_short.or(replays.finish().err());
            let Some(result) = initcheck.map(InitCheck::finish) else { return (cut_short, Unwritten::default()) };
            errors.extend(result.findings);
            (cut_short, result.uninitialized)
        });
        if let Some(reason) = cut_short {
            job.tally.drop_check(explain::unreplayable(job, ptx, "the memory accesses", &reason));
        }
        let cause = find_under_aligned(&self.replayer, ptx, self.real.outcome.failure.as_ref());
        self.evidence.ptx_failure = cause.or(self.evidence.ptx_failure.take());
        self.evidence.may_have_unseen_errors = job.tally.has_dropped_checks();
        uninitialized
    }

    pub(super) fn find_wraps(&mut self) {
        if !self.evidence.source_errors.is_empty() {
            return;
        }
        let warnings = with_context(self.job, self.ptx, |context| {
            let wraps = Wraps::new(context)?;
            if let Err(reason) = self.replayer.replay_with(self.ptx, &self.replayer.schedule, Some(&wraps)) {
                self.job.tally.drop_check(explain::unreplayable(self.job, self.ptx, "the indices", &reason));
            }
            Some(wraps.finish())
        });
        self.evidence.source_warnings.extend(warnings.into_iter().flatten());
    }
}

/// Replays of one build in the fixed order. An observer that needs only one shares the first.
struct Replays<'r, 'a> {
    replayer: &'r Replayer<'a>,
    code: &'r Arc<LoweredKernel>,
    sharer: Option<&'r dyn Observer>,
    /// Why the shared replay did not end.
    cut_short: Option<Unfinished>,
}

impl<'r, 'a> Replays<'r, 'a> {
    fn new(replayer: &'r Replayer<'a>, code: &'r Arc<LoweredKernel>, sharer: Option<&'r dyn Observer>) -> Self {
        Replays { replayer, code, sharer, cut_short: None }
    }

    fn run(&mut self, observer: &dyn Observer) -> Result<Replay<'a>, Unfinished> {
        let Replays { replayer, code, .. } = *self;
        let Some(sharer) = self.sharer.take() else {
            return replayer.replay_with(code, &replayer.schedule, Some(observer));
        };
        let replay = replayer.replay_observed(code, &replayer.schedule, &[observer, sharer]);
        replay.inspect_err(|reason| self.cut_short = Some(reason.clone()))
    }

    /// Gives the sharer a replay of its own if there was none to share.
    fn finish(mut self) -> Result<(), Unfinished> {
        match self.sharer.take() {
            Some(sharer) => self.run(sharer).map(drop),
            None => self.cut_short.map_or(Ok(()), Err),
        }
    }
}

/// An error if a suspicion could not be looked into.
fn find_races(replays: &mut Replays, suspicions: &Suspicions, search: Search) -> Result<Races, Unfinished> {
    let (job, ptx) = (replays.replayer.job, replays.code);
    with_context(job, ptx, |context| {
        let is_restrict = |index: usize| job.variants.is_restrict(ptx, index);
        let replay = |observer: &dyn Observer| Ok(replays.run(observer)?.outcome.failure.is_none());
        cuvet_sanitize::find_races(context, suspicions, search, is_restrict, replay)
    })
}

/// An accepted race must not hide the next one.
fn find_races_past_silences(replays: &mut Replays, suspicions: &Suspicions) -> Result<Races, Unfinished> {
    let races = find_races(replays, suspicions, Search::ToFirstError)?;
    if replays.replayer.job.silences(races.findings.iter().filter(|race| race.is_error())) {
        return find_races(replays, suspicions, Search::Exhaustive);
    }
    Ok(races)
}

/// Every word that the build's threads race on, if all could be found.
pub(super) fn racy_words(replayer: &Replayer, code: &Arc<LoweredKernel>) -> Option<FxHashSet<Word>> {
    // What this search leaves out is no gap in the report.
    let tally = Tally::default();
    let replayer = Replayer { job: Job { tally: &tally, ..replayer.job }, ..*replayer };
    let suspicions = with_context(replayer.job, code, |context| {
        let fast_pass = FastPass::new(context);
        replayer.replay_with(code, &replayer.schedule, Some(&fast_pass)).ok()?;
        Some(fast_pass.finish().1)
    })?;
    let races = find_races(&mut Replays::new(&replayer, code, None), &suspicions, Search::Exhaustive).ok()?;
    (!tally.has_dropped_checks()).then_some(races.words)
}

pub(super) type Undefined<'a> = (Result<Replay<'a>, Unfinished>, InitCheckResult, Vec<Finding>);

/// The run of an unoptimised build's instrumented form, if it shows that [`check_undefined`] would find nothing.
pub(super) fn pass_filter<'a>(
    replayer: &Replayer<'a>,
    code: &Arc<LoweredKernel>,
    threads: usize,
) -> Option<Replay<'a>> {
    let replay = with_context(replayer.job, code, |context| {
        let instrumented = Instrumented::of(context)?;
        let filter = AccessFilter::new(context, instrumented);
        let replay = replayer.replay_instrumented((code, instrumented), threads, &filter).ok();
        let replay = replay.filter(|replay| replay.outcome.failure.is_none() && !filter.has_suspicion());
        if replay.is_none() {
            instrumented.give_up();
        }
        replay
    })?;
    if cfg!(debug_assertions) {
        let (slow, InitCheckResult { findings, latent, .. }, overruns) = check_undefined(replayer, code);
        let faults = slow.is_ok_and(|slow| matches!(slow.outcome.failure, Some(Failure::Fault(_))));
        assert!(!faults, "the filter has let a fault through");
        assert_eq!([findings, latent, overruns].concat(), [], "the filter has let an error through");
    }
    Some(replay)
}

/// As [`initcheck`], for a build with clang's checks. It also gives the indices that leave a row or a member.
pub(super) fn check_undefined<'a>(replayer: &Replayer<'a>, code: &Arc<LoweredKernel>) -> Undefined<'a> {
    let job = replayer.job;
    let may_be_member = |elements| job.variants.has_member_array(&code.name, elements);
    with_context(job, code, |context| {
        let (initcheck, subscripts) = (InitCheck::new(context, false), Subscripts::new(context, &may_be_member));
        let observers = [&initcheck as &dyn Observer].into_iter().chain(subscripts.as_ref().map(|one| one as _));
        let replay = replayer.replay_observed(code, &replayer.schedule, &observers.collect::<Vec<_>>());
        (replay, initcheck.finish(), subscripts.map(Subscripts::finish).unwrap_or_default())
    })
}

pub(super) fn initcheck<'a>(
    replayer: &Replayer<'a>,
    code: &Arc<LoweredKernel>,
) -> (Result<Replay<'a>, Unfinished>, InitCheckResult) {
    with_context(replayer.job, code, |context| {
        let initcheck = InitCheck::new(context, code.variant == Variant::Ptx);
        (replayer.replay_with(code, &replayer.schedule, Some(&initcheck)), initcheck.finish())
    })
}

/// If shipped code fails on a misaligned address, the access to a variable that is declared with too little alignment.
pub(super) fn find_under_aligned(
    replayer: &Replayer,
    ptx: &Arc<LoweredKernel>,
    failure: Option<&Failure>,
) -> Option<Finding> {
    let Some(&Failure::Fault(Fault { kind: FaultKind::Misaligned { space, address, bytes, .. }, .. })) = failure else {
        return None;
    };
    with_context(replayer.job, ptx, |context| {
        let initcheck = InitCheck::new(context, false).explaining(Misalignment { space, address, bytes });
        drop(replayer.replay_with(ptx, &replayer.schedule, Some(&initcheck)));
        initcheck.finish().findings.into_iter().find(|finding| finding.rule == Rule::Misaligned)
    })
}

/// The outer `None` if none was found, but the search did not get to the launch's end.
pub(super) fn find_stale_read(replayer: &Replayer, code: &Arc<LoweredKernel>) -> Option<Option<Finding>> {
    with_context(replayer.job, code, |context| {
        let Some(reads) = StaleReads::new(context) else { return Some(None) };
        let replay = replayer.replay_with(code, &replayer.schedule, Some(&reads));
        let found = reads.finish().inspect_err(|&limit| replayer.job.tally.reach(limit)).ok()?;
        (found.is_some() || replay.is_ok()).then_some(found)
    })
}

/// The shipped PTX has lost the comments that mark inline assembly, so this takes the build with line tables.
pub(super) fn check_assembly(job: Job, ptx: &LoweredKernel) -> Vec<Finding> {
    let has_any = || job.variants.any_source(&ptx.name, SourceFile::has_asm);
    let is_due = ptx.is_assembly_checked.set(()).is_ok() && has_any();
    let lined = is_due.then(|| job.code(Variant::Reference(ReferenceBuild::LINES)).ok()).flatten();
    let mut findings = lined.map(|lined| with_context(job, &lined, cuvet_sanitize::check_assembly)).unwrap_or_default();
    findings
        .retain(|finding| finding.locations.first().is_some_and(|main| job.variants.has_assembly_at(&ptx.name, main)));
    findings
}

/// A reference build's run, if it ends well and has no error but those that the user has accepted. With it comes whether
/// it has warnings.
pub(super) fn faultless_run<'a>(replayer: &Replayer<'a>, code: &Arc<LoweredKernel>) -> Option<(Replay<'a>, bool)> {
    with_context(replayer.job, code, |context| {
        let (fast_pass, initcheck) = (FastPass::new(context), InitCheck::new(context, true));
        let replay = replayer.replay_observed(code, &replayer.schedule, &[&fast_pass, &initcheck]).ok();
        let replay = replay.filter(|replay| replay.outcome.failure.is_none())?;
        let (findings, suspicions) = fast_pass.finish();
        let races = find_races_past_silences(&mut Replays::new(replayer, code, None), &suspicions).ok()?.findings;
        let errors = [findings, initcheck.finish().findings, races].concat();
        let has_warnings = errors.iter().any(|finding| finding.severity == Severity::Warning);
        let mut errors = errors.iter().filter(|finding| finding.is_error()).peekable();
        (errors.peek().is_none() || replayer.job.silences(errors)).then_some((replay, has_warnings))
    })
}
