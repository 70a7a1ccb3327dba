//! Runs the sanitizers on a launch: the fast pass on its real run, and their slow replays where that calls for them.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cuvet_debuginfo::{Owner, SourceFile};
use cuvet_device::memory::View;
use cuvet_engine::{Schedule, Site, Unfinished};
use cuvet_report::{Finding, Location};
use cuvet_sanitize::{FastPass, InitCheck, InitCheckResult, LaunchContext, Lines, RaceCheck, StaleReads, Suspicions};
use cuvet_toolchain::ReferenceBuild;

use super::Case;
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
) -> (Ending, Vec<Finding>, Suspicions) {
    with_context(job, ptx, |context| {
        let fast_pass = FastPass::new(context);
        let ending = job.run(ptx, view, schedule, Some(&fast_pass));
        let (findings, suspicions) = fast_pass.finish();
        (ending, findings, suspicions)
    })
}

impl Case<'_> {
    /// Gives the bytes to which the launch only copied uninitialized values.
    pub(super) fn follow_suspicions(&mut self, suspicions: &Suspicions) -> Vec<Range<u64>> {
        let (job, ptx, errors) = (self.job, self.ptx, &mut self.evidence.ptx_errors);
        let mut cut_short = find_races(&self.replayer, ptx, suspicions).map(|races| errors.extend(races)).err();
        let mut uninitialized = Vec::new();
        if suspicions.reads_uninitialized {
            let (replay, result) = initcheck(&self.replayer, ptx);
            cut_short = cut_short.or(replay.err());
            errors.extend(result.findings);
            uninitialized = result.uninitialized;
        }
        if let Some(reason) = cut_short {
            job.tally.drop_check(explain::unreplayable(job, ptx, "the memory accesses", &reason));
        }
        self.evidence.may_have_unseen_errors = job.tally.has_dropped_checks();
        uninitialized
    }
}

/// An error if a suspicion could not be looked into.
fn find_races(
    replayer: &Replayer,
    ptx: &Arc<LoweredKernel>,
    suspicions: &Suspicions,
) -> Result<Vec<Finding>, Unfinished> {
    let job = replayer.job;
    with_context(job, ptx, |context| {
        let is_restrict = |index: usize| job.variants.is_restrict(ptx, index);
        let Some(races) = RaceCheck::new(context, suspicions, is_restrict) else { return Ok(Vec::new()) };
        let replay = replayer.replay_with(ptx, &replayer.schedule, Some(&races));
        let findings = races.finish();
        if findings.is_empty() { replay.map(|_| findings) } else { Ok(findings) }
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
    // nvcc marks some of its own expansions, such as a 128-bit division, as inline assembly.
    let has_any = || job.variants.any_source(&ptx.name, SourceFile::has_asm);
    let is_due = ptx.is_assembly_checked.set(()).is_ok() && has_any();
    let lined = is_due.then(|| job.code(Variant::Reference(ReferenceBuild::LINES)).ok()).flatten();
    lined.map(|lined| with_context(job, &lined, cuvet_sanitize::check_assembly)).unwrap_or_default()
}

/// A reference build's run, if it ends well and no sanitizer objects to it.
pub(super) fn faultless_run<'a>(replayer: &Replayer<'a>, code: &Arc<LoweredKernel>) -> Option<Replay<'a>> {
    with_context(replayer.job, code, |context| {
        let (fast_pass, initcheck) = (FastPass::new(context), InitCheck::new(context, true));
        let replay = replayer.replay_with(code, &replayer.schedule, Some(&fast_pass)).ok();
        let replay = replay.filter(|replay| replay.outcome.failure.is_none())?;
        let (findings, suspicions) = fast_pass.finish();
        replayer.replay_with(code, &replayer.schedule, Some(&initcheck)).ok()?;
        let is_faultless = findings.is_empty()
            && initcheck.finish().findings.is_empty()
            && find_races(replayer, code, &suspicions).ok()?.is_empty();
        is_faultless.then_some(replay)
    })
}
