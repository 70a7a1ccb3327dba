//! The source level: unoptimised builds, where every access and every piece of arithmetic still exists.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};

use cuvet_engine::{Failure, FaultKind, Sample, Schedule, Unfinished};
use cuvet_ir::{Op, SystemCall};
use cuvet_report::{Finding, Rule};
use cuvet_toolchain::{Family, Project, ReferenceBuild};

use super::atomics::{depends_on_order_of_atomics, has_one_result};
use super::{Case, Dispute, Share, sanitizers};
use crate::compare::Difference;
use crate::evidence::{Agreement, Answer, CLANG, Comparison, Loss, NVCC, Question, SourceLevel};
use crate::explain;
use crate::job::Job;
use crate::nondeterminism::{Grounds, Nondeterminism};
use crate::replay::{Replay, Replayer, VariantRun};
use crate::variants::{LoweredKernel, Unavailable, Variant};

/// In warp instructions of the PTX level. A shorter launch is not worth a second thread.
const PARALLEL_FROM: u64 = 5000;

/// Memory errors and the like show in the user's own build too, unless they come from a layout of clang's.
const CLANGS_OWN: [Rule; 6] = [
    Rule::SignedOverflow,
    Rule::ShiftRange,
    Rule::MissingReturn,
    Rule::DivisionByZero,
    Rule::UninitializedLocal,
    Rule::FalseAssumption,
];

/// The reference builds that nearly every run needs.
pub(crate) fn usual_references(project: &Project, compares_levels: bool) -> Vec<ReferenceBuild> {
    match project.family().filter(|_| project.makes_program()) {
        None => Vec::new(),
        Some(Family::Clang) if compares_levels => vec![ReferenceBuild::SOURCE, CLANG, NVCC],
        Some(_) => vec![ReferenceBuild::SOURCE, CLANG],
    }
}

/// What may vary between two builds of one compiler or, if `is_loose`, between any two builds.
pub(super) fn between_builds(is_loose: bool, has_errors: bool) -> Grounds {
    use Nondeterminism::*;
    Grounds {
        floats: [FrontEndContraction, if is_loose { AnyFloat } else { MathsLibrary }],
        others: &[Uninitialized, Machine, NanBits, Addresses],
        has_errors,
        is_in_budget: true,
        find_races: sanitizers::racy_words,
    }
}

impl Loss {
    /// A kernel from a library has no sources here, and the layout of a lambda is no failure of a build.
    fn of_build(why: &Unavailable, is_wanted: bool) -> Self {
        let has_failed = matches!(why, Unavailable::Build(_) | Unavailable::Refused(_));
        Loss { why: why.to_string(), is_gap: is_wanted && has_failed }
    }

    /// A side build lacks the functions of a library.
    fn of_run(job: Job, reason: &Unfinished) -> Self {
        match reason {
            Unfinished::Unsupported { name, .. } if job.variants.has_code_without_sources() => {
                Loss { why: format!("the sources alone do not give {name}"), is_gap: false }
            }
            _ => Loss {
                why: reason.to_string(),
                is_gap: matches!(reason, Unfinished::Unsupported { .. } | Unfinished::OutOfMemory),
            },
        }
    }
}

impl<'a> Case<'a> {
    pub(super) fn run_source_level(&mut self, share: Share, compares_levels: bool, threads: usize) {
        let (job, mut replayer) = (self.job, self.replayer);
        match share {
            Share::Whole => {}
            Share::Sample(clusters, extra_blocks) => {
                replayer.schedule.sample = Some(Sample { clusters, is_spread: !self.ptx.kernel.polls(), extra_blocks })
            }
            Share::Start => replayer.schedule.step_limit = job.limits().source_start,
        }
        let source = match job.code(Variant::SOURCE) {
            Ok(source) => source,
            Err(why) => {
                // The shipped code still shows some uninitialized variables.
                self.evidence.ptx_errors.extend(sanitizers::initcheck(&replayer, self.ptx).1.findings);
                if job.variants.project.has_sources() {
                    self.evidence.source_level = SourceLevel::Lost(Loss::of_build(&why, compares_levels));
                }
                return;
            }
        };
        self.evidence.family = job.variants.project.family();
        self.evidence.source_level = if share == Share::Whole { SourceLevel::Whole } else { SourceLevel::Part };
        // Only the optimiser's word makes such a load non-coherent, and the engine has no cache to show the harm in.
        let needs_no_difference =
            self.evidence.ptx_errors.iter().all(|error| error.rule.is_among(&[Rule::RestrictAliasing]));
        self.evidence.are_errors_only_in_ptx = compares_levels
            && share == Share::Whole
            && !self.evidence.ptx_errors.is_empty()
            && !job.silences(self.evidence.ptx_errors.iter())
            && sanitizers::faultless_run(&replayer, &source).is_some_and(|(replay, _)| {
                needs_no_difference || !Difference::between(replay.result(), self.real).is_empty()
            });
        let may_filter = share != Share::Start
            && self.evidence.ptx_errors.is_empty()
            && self.evidence.ptx_failure.is_none()
            && !replayer.snapshot.has_external_writes();
        let unoptimised = self.sanitize_source(&replayer, source, threads, may_filter);
        self.evidence.does_source_fail = unoptimised.as_ref().is_ok_and(|run| run.failure().is_some());
        self.evidence.lacks_clang.iter_mut().for_each(|loss| loss.is_gap &= compares_levels);
        self.note_silences();
        if !compares_levels || self.evidence.has_users_error() && !self.evidence.may_hide_a_fault() {
            return;
        }
        if unoptimised.as_ref().is_ok_and(|unoptimised| self.settle_if_all_agree(&replayer, unoptimised, threads)) {
            return;
        }
        let as_lowered = |run: VariantRun<'a>| {
            if run.replay.is_instrumented { replayer.run_variant(&run.code) } else { Ok(run) }
        };
        match self.clang.take().map(as_lowered) {
            Some(Err(reason)) => self.evidence.lacks_clang = Some(Loss::of_run(job, &reason)),
            run => self.clang = run.and_then(Result::ok),
        }
        match unoptimised.and_then(|unoptimised| Ok((as_lowered(unoptimised)?, replayer.run_variant(self.ptx)?))) {
            Ok((unoptimised, shipped)) => self.compare_source(replayer, unoptimised, shipped),
            Err(reason @ Unfinished::OutOfMemory) => {
                job.tally.drop_check(explain::unfinished(job, self.ptx, "the source level", &reason));
            }
            Err(reason) if share == Share::Whole => {
                self.evidence.source_level = SourceLevel::Lost(Loss::of_run(job, &reason))
            }
            Err(_) => {}
        }
    }

    /// Runs the user's unoptimised build and clang's under the sanitizers, and gives the former's run.
    fn sanitize_source(
        &mut self,
        replayer: &Replayer<'a>,
        source: Arc<LoweredKernel>,
        threads: usize,
        may_filter: bool,
    ) -> Result<VariantRun<'a>, Unfinished> {
        let job = self.job;
        self.evidence.source_errors = sanitizers::check_assembly(job, self.ptx);
        let clang = job.code(Variant::Reference(CLANG));
        let may_be_repacked = clang.is_err() || job.may_take_closures();
        // A run that allocates would get other addresses beside another.
        let allocates = self.ptx.kernel.program().uses(|op| matches!(op, Op::System(SystemCall::Malloc)));
        let is_parallel =
            threads > 1 && self.real.outcome.steps > PARALLEL_FROM && !allocates && !self.ptx.calls_runtime;
        let threads_each = if is_parallel { self.threads_in_any_order(threads.div_ceil(2)) } else { 1 };
        let filter =
            |code: &Arc<_>| may_filter.then(|| sanitizers::pass_filter(replayer, code, threads_each)).flatten();
        let check_clang = |code: &Arc<_>| match filter(code) {
            Some(replay) => (Ok(replay), Default::default(), Vec::new()),
            None => sanitizers::check_undefined(replayer, code),
        };
        let run_clang = |code: Result<_, _>| code.map(|code| (check_clang(&code), code));
        let ((replay, result), clang) = thread::scope(|scope| {
            let other =
                is_parallel.then(|| thread::Builder::new().spawn_scoped(scope, || run_clang(clang.clone())).ok());
            let own = match filter(&source) {
                Some(replay) => (Ok(replay), Default::default()),
                None => sanitizers::initcheck(replayer, &source),
            };
            let join = |other: ScopedJoinHandle<_>| other.join().unwrap_or_else(|panic| resume_unwind(panic));
            (own, other.flatten().map_or_else(|| run_clang(clang.clone()), join))
        });
        let unoptimised = replay.map(|replay| VariantRun { code: source, replay });
        let mut checked = self.accept_clang(clang, unoptimised.as_ref().ok());
        if checked.is_err() && may_be_repacked {
            checked = self.accept_clang(run_clang(job.code(Variant::Repacked(CLANG))), None);
        }
        match checked {
            Ok(Ok(run)) => self.clang = Some(run),
            // Both builds stop there.
            Ok(Err(Unfinished::StepLimit)) if unoptimised.is_err() => {}
            Ok(Err(reason)) => self.evidence.lacks_clang = Some(Loss::of_run(job, &reason)),
            Err(loss) => self.evidence.lacks_clang = Some(loss),
        }
        // A missing return shows in the user's own build only as an uninitialized value.
        let errors = &mut self.evidence.source_errors;
        let misses_return = errors.iter().any(|error| error.rule == Rule::MissingReturn);
        errors.extend(
            result.findings.into_iter().filter(|error| !(misses_return && error.rule == Rule::UninitializedLocal)),
        );
        // An index that leaves its object has been found already.
        let bounds = [Rule::OutOfBounds, Rule::SharedOutOfBounds, Rule::LocalOutOfBounds];
        let evidence = &mut self.evidence;
        let mut others = evidence.ptx_errors.iter().chain(&evidence.source_errors).chain(&evidence.ptx_failure);
        let is_known = others.any(|error| error.rule.is_among(&bounds));
        let overruns = std::mem::take(&mut evidence.source_warnings).into_iter().filter(|_| !is_known);
        let (errors, warnings): (Vec<_>, _) = overruns.partition(Finding::is_error);
        evidence.source_errors.extend(errors);
        evidence.source_warnings = warnings;
        unoptimised
    }

    /// What clang's checks find counts only if clang reads the arguments as they were meant.
    fn accept_clang(
        &mut self,
        run: Result<(sanitizers::Undefined<'a>, Arc<LoweredKernel>), Unavailable>,
        own: Option<&VariantRun>,
    ) -> Result<Result<VariantRun<'a>, Unfinished>, Loss> {
        let ((replay, result, overruns), code) = run.map_err(|why| Loss::of_build(&why, true))?;
        let is_own_family = self.evidence.family == Some(Family::Clang);
        let may_misread = !is_own_family && code.repack.is_none() && self.job.may_take_closures();
        let run = replay.map(|replay| VariantRun { code, replay });
        let agrees = |(a, b): (&VariantRun, &VariantRun)| Difference::between(a.result(), b.result()).is_empty();
        if may_misread && !run.as_ref().ok().zip(own).is_some_and(agrees) {
            return Err(Loss { why: "clang may lay out its lambdas otherwise".into(), is_gap: false });
        }
        let counts = |error: &Finding| is_own_family || error.rule.is_among(&CLANGS_OWN);
        self.evidence.source_errors.extend(result.findings.into_iter().filter(counts));
        self.evidence.latent_errors = result.latent;
        self.evidence.latent_errors.retain(|error| is_own_family || error.rule != Rule::ConversionRange);
        self.evidence.source_warnings = overruns;
        Ok(run)
    }

    /// Whether the order of the launch's threads may show in what it leaves.
    fn may_vary(&self) -> bool {
        !self.evidence.ptx_warnings.is_empty() || !has_one_result(&self.ptx.kernel)
    }

    /// How many of these host threads a run may take, and still leave what one would.
    fn threads_in_any_order(&self, threads: usize) -> usize {
        if self.may_vary() { 1 } else { threads }
    }

    /// The usual case, which needs no replay as lowered: both of nvcc's builds and clang's leave the same.
    fn settle_if_all_agree(&mut self, replayer: &Replayer<'a>, unoptimised: &VariantRun, threads: usize) -> bool {
        let Some(clang) = self.clang.as_ref().filter(|_| self.evidence.family == Some(Family::Nvcc)) else {
            return false;
        };
        if !unoptimised.replay.is_instrumented && !clang.replay.is_instrumented {
            return false;
        }
        let quick = Schedule { threads: self.threads_in_any_order(threads), is_literal: false, ..replayer.schedule };
        let Ok(sample) = quick.sample.map(|_| replayer.replay_with(self.ptx, &quick, None)).transpose() else {
            return false;
        };
        let shipped = sample.as_ref().map_or(self.real, Replay::result);
        let agrees = |run: &VariantRun| Difference::between(run.result(), shipped).is_empty();
        if shipped.outcome.failure.is_some() || !agrees(unoptimised) || !agrees(clang) {
            return false;
        }
        let mut comparison = Comparison::from(Agreement::Same);
        if self.may_vary() && depends_on_order_of_atomics(replayer, self.ptx, shipped) {
            comparison.depends_on.push(Nondeterminism::Schedule);
        }
        self.evidence.source_vs_ptx = Some(comparison);
        self.evidence.answers.insert(Question::Dissents(CLANG), Answer::No);
        self.clang = None;
        true
    }

    fn compare_source(&mut self, replayer: Replayer<'a>, unoptimised: VariantRun<'a>, shipped: VariantRun<'a>) {
        let (job, evidence) = (self.job, &mut self.evidence);
        let files = job.variants.sources_of(&job.launch.kernel).unwrap_or_default();
        let has_fast_math = files.iter().any(|file| job.variants.project.has_fast_math(file));
        let grounds = between_builds(has_fast_math, evidence.are_errors_only_in_ptx);
        let judgement = replayer.judge([&unoptimised, &shipped], &grounds);
        let mut comparison = Comparison::from(&judgement);
        if judgement.unexplained.is_empty() && depends_on_order_of_atomics(&replayer, &shipped.code, shipped.result()) {
            comparison.depends_on.push(Nondeterminism::Schedule);
        }
        evidence.source_vs_ptx = Some(comparison);
        evidence.source_failure =
            unoptimised.failure().map(|failure| explain::failure(job, &unoptimised.code, failure));
        evidence.is_failure_the_sources =
            shipped.failure().is_some_and(|failure| is_the_sources(&shipped.code, failure));
        self.source_vs_ptx =
            Some(Dispute { replayer, earlier: unoptimised, later: shipped, unexplained: judgement.unexplained });
    }
}

/// Whether the source answers for this failure of optimised code, whatever the unoptimised build does. An optimiser
/// widens accesses on the strength of a type's alignment.
fn is_the_sources(ptx: &LoweredKernel, failure: &Failure) -> bool {
    let Failure::Fault(fault) = failure else { return true };
    match fault.kind {
        FaultKind::Misaligned { address, bytes, .. } => {
            bytes >= 8 && address % 4 == 0 || ptx.kernel.origin(fault.site.stack[0]).attributes.is_vector
        }
        _ => fault.kind == FaultKind::StackOverflow,
    }
}
