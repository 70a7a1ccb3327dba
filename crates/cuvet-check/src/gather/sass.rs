//! Holds the SASS against the PTX: first a quick run that only compares bytes, then replays of any difference.

use std::sync::Arc;

use cuvet_engine::{Failure, FaultKind, Schedule, Unfinished};
use cuvet_ir::{Callee, Op, Program};
use cuvet_report::{Gap, Reason};

use super::atomics::depends_on_order_of_atomics;
use super::{Case, Dispute, sanitizers};
use crate::compare::Difference;
use crate::evidence::{Agreement, Comparison};
use crate::explain;
use crate::nondeterminism::{Grounds, Nondeterminism};
use crate::variants::{LoweredKernel, Variant};

fn across_ptxas(is_in_budget: bool) -> Grounds {
    use Nondeterminism::*;
    Grounds {
        floats: [PtxasContraction, Approximation],
        others: &[TensorCores, Machine, NanBits, Uninitialized, Addresses],
        has_errors: false,
        is_in_budget,
        find_races: sanitizers::racy_words,
    }
}

/// Whether some function may be on the stack twice.
fn may_recurse(program: &Program) -> bool {
    // Those that call only functions of bounded depth are added until no more can be.
    let mut is_bounded = vec![false; program.functions.len()];
    while let Some(index) = program.functions.iter().zip(&is_bounded).position(|(function, &is_known)| {
        let is_shallow = |op: &Op| match op {
            Op::Call(Callee::Direct(callee)) => is_bounded[callee.0 as usize],
            other => !matches!(other, Op::Call(Callee::Indirect)),
        };
        !is_known && function.code.iter().all(|instr| is_shallow(&instr.op))
    }) {
        is_bounded[index] = true;
    }
    !is_bounded[0]
}

impl Case<'_> {
    /// A fault in the handling of divergence may show under only one order of the branches. The other order costs a
    /// run, so only a launch that is within the source level's budget gets it.
    pub(super) fn compare_sass(&mut self, threads: usize, is_in_budget: bool) {
        let compared = self.run_sass(threads, is_in_budget);
        let mut comparison = compared.unwrap_or_else(|gap| Agreement::Unknown(gap).into());
        if self.job.gpu().is_some_and(|gpu| !gpu.is_hardware_checked())
            && self.ptx.kernel.program().origins().any(|origin| origin.attributes.depends_on_generation())
        {
            comparison.depends_on.insert(0, Nondeterminism::Generation);
        }
        self.evidence.is_sass_of_other_ptx = matches!(comparison.agreement, Agreement::Differs)
            && !self.job.variants.is_assembled_from_ptx(&self.job.launch.kernel);
        self.evidence.ptx_vs_sass = Some(comparison);
    }

    fn run_sass(&mut self, threads: usize, is_in_budget: bool) -> Result<Comparison, Box<Gap>> {
        let job = self.job;
        let sass = job.code(Variant::Sass).map_err(|why| {
            Gap::new(Reason::Unavailable, format!("the SASS of {}", job.name()), why.to_string())
                .at(job.launch_location())
        })?;
        let quick = Schedule { threads, is_literal: false, ..self.replayer.schedule };
        let diverges = || sass.kernel.program().uses(|op| matches!(op, Op::Converge(_)));
        for late_branch_first in [false, true].into_iter().filter(|&late| !late || is_in_budget && diverges()) {
            let replay = self.replayer.replay_with(&sass, &Schedule { late_branch_first, ..quick }, None);
            if let Err(reason @ (Unfinished::Unsupported { .. } | Unfinished::OutOfMemory)) = &replay {
                return Err(explain::unfinished(job, &sass, "the SASS", reason).into());
            }
            if !replay.is_ok_and(|replay| Difference::between(self.real, replay.result()).is_empty()) {
                return self.confirm_difference(&sass, late_branch_first, is_in_budget);
            }
        }
        Ok(Agreement::Same.into())
    }

    fn confirm_difference(
        &mut self,
        sass: &Arc<LoweredKernel>,
        late_branch_first: bool,
        is_in_budget: bool,
    ) -> Result<Comparison, Box<Gap>> {
        let (job, mut replayer) = (self.job, self.replayer);
        replayer.schedule.late_branch_first = late_branch_first;
        let earlier =
            replayer.run_variant(self.ptx).map_err(|why| explain::unreplayable(job, self.ptx, "the SASS", &why))?;
        let later = replayer.run_variant(sass).map_err(|why| explain::unfinished(job, sass, "the SASS", &why))?;
        if earlier.failure().is_some() {
            return Err(explain::doubt(job, "two runs of the PTX", Nondeterminism::Schedule).into());
        }
        self.evidence.ptx_errors.extend(sanitizers::find_under_aligned(&replayer, self.ptx, later.failure()));
        // Nobody promises how much stack recursion takes, so the program has to ask for enough.
        let overflows =
            |failure: &&Failure| matches!(failure, Failure::Fault(it) if it.kind == FaultKind::StackOverflow);
        let overflow = later.failure().filter(|failure| overflows(failure) && may_recurse(self.ptx.kernel.program()));
        self.evidence.ptx_errors.extend(overflow.map(|failure| explain::failure(job, sass, failure)));
        let judgement = replayer.judge([&earlier, &later], &across_ptxas(is_in_budget));
        let mut comparison = Comparison::from(&judgement);
        // The difference may have gone with the fixed order, or have been another stream's writes to the real memory.
        if comparison.depends_on.is_empty()
            && judgement.unexplained.is_empty()
            && depends_on_order_of_atomics(&replayer, self.ptx, earlier.result())
        {
            comparison.depends_on.push(Nondeterminism::Schedule);
        }
        self.ptx_vs_sass = Some(Dispute { replayer, earlier, later, unexplained: judgement.unexplained });
        Ok(comparison)
    }
}
