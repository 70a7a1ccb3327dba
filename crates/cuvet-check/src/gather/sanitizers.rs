//! Runs the sanitizers on a launch: the screen on its real run, and their slow replays where that calls for them.

use std::sync::Arc;

use cuvet_device::memory::View;
use cuvet_engine::{Schedule, Site, Unfinished};
use cuvet_report::{Finding, Location};
use cuvet_sanitize::{FastPass, InitCheck, InitCheckResult, LaunchContext, Lines, RaceCheck, StaleReads, Suspicions};
use cuvet_toolchain::ReferenceBuild;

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

/// An error if a suspicion could not be looked into.
pub(crate) fn find_races(
    replayer: &Replayer,
    ptx: &Arc<LoweredKernel>,
    suspicions: &Suspicions,
) -> Result<Vec<Finding>, Unfinished> {
    let job = replayer.job;
    let is_restricted = |index: usize| {
        job.variants
            .parameters(ptx)
            .get(index)
            .is_some_and(|text| text.contains("restrict") || text.contains("RESTRICT"))
    };
    with_context(job, ptx, |context| {
        let Some(races) = RaceCheck::new(context, suspicions, is_restricted) else { return Ok(Vec::new()) };
        let replay = replayer.replay_with(ptx, &replayer.schedule, Some(&races));
        let findings = races.finish();
        if findings.is_empty() { replay.map(|_| findings) } else { Ok(findings) }
    })
}

pub(crate) fn trace<'b>(
    replayer: &Replayer<'b>,
    code: &Arc<LoweredKernel>,
) -> (Result<Replay<'b>, Unfinished>, InitCheckResult) {
    with_context(replayer.job, code, |context| {
        let initcheck = InitCheck::new(context, code.variant == Variant::Ptx);
        (replayer.replay_with(code, &replayer.schedule, Some(&initcheck)), initcheck.finish())
    })
}

pub(crate) fn find_stale_read(replayer: &Replayer, code: &Arc<LoweredKernel>) -> Option<Finding> {
    with_context(replayer.job, code, |context| {
        let reads = StaleReads::new(context)?;
        _ = replayer.replay_with(code, &replayer.schedule, Some(&reads));
        reads.finish()
    })
}

/// The shipped PTX has lost the comments that mark inline assembly, so this takes the build with line tables.
pub(crate) fn check_assembly(job: Job, ptx: &LoweredKernel) -> Vec<Finding> {
    let is_due = ptx.is_assembly_checked.set(()).is_ok() && job.variants.sources_mention(&ptx.name, &["asm"]);
    let lined = is_due.then(|| job.code(Variant::Reference(ReferenceBuild::LINES)).ok()).flatten();
    lined.map(|lined| with_context(job, &lined, cuvet_sanitize::check_assembly)).unwrap_or_default()
}

/// A side build's run, if it ends well and no sanitizer objects to it.
pub(crate) fn faultless_run<'b>(replayer: &Replayer<'b>, code: &Arc<LoweredKernel>) -> Option<Replay<'b>> {
    with_context(replayer.job, code, |context| {
        let (fast_pass, initcheck) = (FastPass::new(context), InitCheck::new(context, true));
        let replay = replayer
            .replay_with(code, &replayer.schedule, Some(&fast_pass))
            .ok()
            .filter(|replay| replay.outcome.failure.is_none())?;
        let (findings, suspicions) = fast_pass.finish();
        replayer.replay_with(code, &replayer.schedule, Some(&initcheck)).ok()?;
        let is_faultless = findings.is_empty()
            && initcheck.finish().findings.is_empty()
            && find_races(replayer, code, &suspicions).ok()?.is_empty();
        is_faultless.then_some(replay)
    })
}
