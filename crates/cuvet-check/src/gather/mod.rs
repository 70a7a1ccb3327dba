//! Makes the runs and builds that a launch's [`Evidence`] comes from. Nothing here decides who is at fault.
//!
//! What every launch needs is gathered first. What only a difference calls for is gathered as blame asks for it.

mod atomics;
mod budget;
mod exact;
mod exchange;
mod external;
mod features;
mod gpu;
mod layouts;
mod questions;
mod sanitizers;
mod sass;
mod source;

use std::sync::Arc;

pub(crate) use budget::Budget;
use budget::Share;
use cuvet_report::Finding;
use cuvet_sanitize::{Suspicions, Unwritten};
pub(crate) use external::snapshot_for;
pub(crate) use features::Features;
pub(crate) use gpu::GpuRun;
pub(crate) use layouts::Mismatch;
use rustc_hash::FxHashMap;
pub(crate) use sanitizers::{run_with_fast_pass, with_context};
pub(crate) use source::usual_references;

use crate::blame::{Blames, blame};
use crate::compare::{Difference, RunResult};
use crate::evidence::{Agreement, Comparison, Evidence};
use crate::explain;
use crate::job::Job;
use crate::nondeterminism::Judgement;
use crate::replay::{Replayer, VariantRun};
use crate::variants::{LoweredKernel, Variant};

/// One launch whose PTX level has run: the evidence so far, and the runs behind it that a finding may have to show.
pub(crate) struct Case<'a> {
    pub(crate) job: Job<'a>,
    pub(crate) replayer: Replayer<'a>,
    pub(crate) ptx: &'a Arc<LoweredKernel>,
    /// The run that the program goes on with.
    real: RunResult<'a>,
    pub(crate) evidence: Evidence,
    pub(crate) mismatch: Option<Mismatch>,
    pub(crate) source_vs_ptx: Option<Dispute<'a>>,
    /// With its checks for undefined behaviour.
    clang: Option<VariantRun<'a>>,
    pub(crate) dissent: Option<Dissent<'a>>,
    pub(crate) ptx_vs_sass: Option<Dispute<'a>>,
    pub(crate) stale_reads: FxHashMap<Variant, Finding>,
    /// Threads that hand each other data through a `__restrict__` pointer.
    pub(crate) exchange: Option<Finding>,
    /// Or why the launch was not sent.
    pub(crate) on_gpu: Option<Result<GpuRun, String>>,
}

/// Two runs in one order, and what differs between them for no legal reason.
pub(crate) struct Dispute<'a> {
    pub(crate) replayer: Replayer<'a>,
    pub(crate) earlier: VariantRun<'a>,
    pub(crate) later: VariantRun<'a>,
    pub(crate) unexplained: Difference,
}

/// Another compiler's run that differs from the PTX, where the user's own unoptimised build does not.
pub(crate) struct Dissent<'a> {
    pub(crate) run: VariantRun<'a>,
    /// Once a second build agrees with it, only what the two agree on.
    pub(crate) unexplained: Difference,
    /// A type whose layout on the host it keeps to, and the PTX does not.
    pub(crate) misread_type: Option<String>,
    /// An exact function whose right result it has, and the PTX has not.
    pub(crate) miscomputed: Option<String>,
}

impl From<&Judgement> for Comparison {
    fn from(judgement: &Judgement) -> Self {
        let agreement = match judgement.doubt {
            _ if judgement.unexplained.is_empty() => Agreement::Same,
            Some(cause) => Agreement::MayDiffer(cause),
            None => Agreement::Differs,
        };
        let masked = || judgement.masked.iter();
        let mut depends_on = judgement.controlled.clone();
        for (source, _) in masked() {
            depends_on.extend((!depends_on.contains(source)).then_some(*source));
        }
        Self { agreement, depends_on, uncompared_bytes: masked().map(|(_, bytes)| bytes.byte_count()).sum() }
    }
}

impl<'a> Case<'a> {
    /// `errors` are what the fast pass found in the `real` run.
    pub(crate) fn new(
        replayer: Replayer<'a>,
        ptx: &'a Arc<LoweredKernel>,
        real: RunResult<'a>,
        errors: Vec<Finding>,
    ) -> Self {
        let job = replayer.job;
        let evidence = Evidence {
            family: job.variants.project.family(),
            ptx_errors: errors,
            ptx_failure: real.outcome.failure.as_ref().map(|failure| explain::failure(job, ptx, failure)),
            ..Evidence::default()
        };
        let (mismatch, source_vs_ptx, clang, dissent, ptx_vs_sass, stale_reads, exchange, on_gpu) = Default::default();
        Self {
            job,
            replayer,
            ptx,
            real,
            evidence,
            mismatch,
            source_vs_ptx,
            clang,
            dissent,
            ptx_vs_sass,
            stale_reads,
            exchange,
            on_gpu,
        }
    }

    /// Runs the slow sanitizers and the source level and, if the levels are to be compared, the SASS, on so many host
    /// threads. Gives the bytes to which the launch only copied uninitialized values.
    pub(crate) fn gather(
        &mut self,
        suspicions: &Suspicions,
        features: Option<&Features>,
        budget: &Budget,
        (compares_levels, threads): (bool, usize),
    ) -> Unwritten {
        let steps = self.try_recording();
        let uninitialized = self.follow_suspicions(suspicions);
        let has_error = !self.evidence.ptx_errors.is_empty() || self.evidence.ptx_failure.is_some();
        let share = budget.grant(self.job, (steps, self.ptx.kernel.polls()), features, compares_levels && has_error);
        if let Some(share) = share {
            self.run_source_level(share, compares_levels, threads);
        }
        self.find_wraps();
        self.note_silences();
        self.evidence.lacks_wait =
            compares_levels && !self.job.variants.missing_waits(&self.job.launch.kernel).is_empty();
        if compares_levels && self.evidence.ptx_failure.is_none() {
            self.compare_sass(threads, share == Some(Share::Whole));
        }
        uninitialized
    }

    /// For a kernel that has no PTX. Only the slow sanitizers are run, and it gives what [`Case::gather`] does.
    pub(crate) fn gather_errors(&mut self, suspicions: &Suspicions) -> Unwritten {
        self.try_recording();
        self.follow_suspicions(suspicions)
    }

    fn note_silences(&mut self) {
        let evidence = &mut self.evidence;
        evidence.are_errors_silenced = self.job.silences(evidence.ptx_errors.iter().chain(&evidence.source_errors));
    }

    /// Answers what blame asks until it has decided.
    pub(crate) fn settle(&mut self) -> Blames {
        loop {
            match blame(&self.evidence) {
                Ok(blames) => return blames,
                Err(question) => {
                    let answer = self.answer(question);
                    self.evidence.answers.insert(question, answer);
                }
            }
        }
    }
}
