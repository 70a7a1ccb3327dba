//! Runs a launch again from the memory as it was, on a copy-on-write overlay, so that it has no effect.
//!
//! What the host or other streams wrote during the launch is played back from its recording.

use std::sync::Arc;

use cuvet_device::memory::{Overlay, Snapshot, View};
use cuvet_engine::{Failure, Observer, Outcome, Schedule, Unfinished};
use cuvet_sanitize::Instrumented;

use crate::compare::{Difference, RunResult};
use crate::job::Job;
use crate::variants::{LoweredKernel, Variant};

/// Replays one launch from the memory as it was.
#[derive(Clone, Copy)]
pub(crate) struct Replayer<'a> {
    pub(crate) job: Job<'a>,
    pub(crate) snapshot: &'a Snapshot<'a>,
    /// The fixed order.
    pub(crate) schedule: Schedule,
}

pub(crate) struct Replay<'a> {
    overlay: Overlay<'a>,
    pub(crate) outcome: Outcome,
    /// It is of an optimised form of the code, and so no evidence of a difference.
    pub(crate) is_instrumented: bool,
}

impl Replay<'_> {
    /// Two replays have the same if their threads saw the external writes at the same polls.
    pub(crate) fn timing(&self) -> u64 {
        self.overlay.timing()
    }

    pub(crate) fn result(&self) -> RunResult<'_> {
        RunResult { view: View::Overlay(&self.overlay), outcome: &self.outcome }
    }
}

/// One variant of the kernel, with its run in the fixed order.
pub(crate) struct VariantRun<'a> {
    pub(crate) code: Arc<LoweredKernel>,
    pub(crate) replay: Replay<'a>,
}

impl VariantRun<'_> {
    pub(crate) fn result(&self) -> RunResult<'_> {
        self.replay.result()
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.replay.outcome.failure.as_ref()
    }
}

impl<'a> Replayer<'a> {
    pub(crate) fn replay_with(
        &self,
        code: &LoweredKernel,
        schedule: &Schedule,
        observer: Option<&dyn Observer>,
    ) -> Result<Replay<'a>, Unfinished> {
        self.replay_observed(code, schedule, observer.as_slice())
    }

    pub(crate) fn replay_observed(
        &self,
        code: &LoweredKernel,
        schedule: &Schedule,
        observers: &[&dyn Observer],
    ) -> Result<Replay<'a>, Unfinished> {
        let overlay = Overlay::new(self.snapshot);
        let outcome = self.job.run_observed(code, View::Overlay(&overlay), schedule, observers)?;
        Ok(Replay { overlay, outcome, is_instrumented: false })
    }

    pub(crate) fn replay_instrumented(
        &self,
        (code, instrumented): (&LoweredKernel, &Instrumented),
        threads: usize,
        filter: &dyn Observer,
    ) -> Result<Replay<'a>, Unfinished> {
        let (overlay, schedule) =
            (Overlay::new(self.snapshot), Schedule { threads, is_literal: false, ..self.schedule });
        let outcome = self.job.run_as(code, &instrumented.kernel, View::Overlay(&overlay), &schedule, &[filter])?;
        Ok(Replay { overlay, outcome, is_instrumented: true })
    }

    pub(crate) fn run_variant(&self, code: &Arc<LoweredKernel>) -> Result<VariantRun<'a>, Unfinished> {
        Ok(VariantRun { code: code.clone(), replay: self.replay_with(code, &self.schedule, None)? })
    }

    /// How another variant's run differs from `from`, if it can be built and run.
    pub(crate) fn difference_of(&self, variant: Variant, from: RunResult) -> Option<Difference> {
        let replay = self.replay_with(&*self.job.code(variant).ok()?, &self.schedule, None).ok()?;
        Some(Difference::between(from, replay.result()))
    }
}
