//! Holds the SASS against the PTX.

use cuvet_engine::{Schedule, Unfinished};
use cuvet_ir::Op;
use cuvet_report::{Finding, Gap, LevelStatus, Reason, Rule, Stage};

use super::Case;
use crate::compare::Difference;
use crate::explain;
use crate::localize::{self, Pair};
use crate::nondeterminism::{Nondeterminism, depends_on_generation};
use crate::replay::VariantRun;
use crate::variants::{LoweredKernel, Variant};

const FREEDOMS: [Nondeterminism; 8] = [
    Nondeterminism::PtxasContraction,
    Nondeterminism::Schedule,
    Nondeterminism::Approximation,
    Nondeterminism::TensorCores,
    Nondeterminism::Machine,
    Nondeterminism::NanBits,
    Nondeterminism::Uninitialized,
    Nondeterminism::Addresses,
];

impl Case<'_> {
    pub(super) fn check_ptxas(&mut self) {
        let mut origins = self.ptx.kernel.program().functions.iter().flat_map(|function| &function.origins);
        if self.job.gpu().is_some_and(|gpu| !gpu.is_hardware_checked())
            && origins.any(|origin| depends_on_generation(origin.opcode()))
        {
            self.report.push(explain::nondeterminism_note(self.job, Nondeterminism::Generation));
        }
        self.report.levels.sass = match self.compare_sass() {
            Ok(status) => {
                self.report.coverage.checked = 1;
                status
            }
            Err(gap) => {
                self.report.push_gap(gap);
                LevelStatus::Incomplete
            }
        };
    }

    fn compare_sass(&mut self) -> Result<LevelStatus, Gap> {
        let job = self.job;
        let lacking = |why| {
            Gap::new(Reason::Unavailable, format!("the SASS of {}", job.name()), format!("{why}"))
                .at(job.launch_location())
        };
        let sass = job.code(Variant::Sass).map_err(lacking)?;
        let quick = Schedule { threads: self.threads, is_literal: false, ..self.replayer.schedule };
        // A fault in the handling of divergence may show under only one order of the branches.
        let diverges =
            || sass.kernel.program().functions[0].code.iter().any(|instr| matches!(instr.op, Op::Converge(_)));
        let orders =
            [false, true].into_iter().filter(|&late| !late || self.report.coverage.at_source_level > 0 && diverges());
        for late_branch_first in orders.collect::<Vec<_>>() {
            let replay = self.replayer.replay_with(&sass, &Schedule { late_branch_first, ..quick }, None);
            if let Err(reason @ (Unfinished::Unsupported { .. } | Unfinished::OutOfMemory)) = &replay {
                return Err(explain::unfinished(job, &sass, "the SASS", reason));
            }
            if !replay.is_ok_and(|replay| Difference::between(self.real, replay.result()).is_empty()) {
                return self.confirm_sass(&sass, late_branch_first);
            }
        }
        Ok(LevelStatus::Ok)
    }

    fn confirm_sass(&mut self, sass: &LoweredKernel, late_branch_first: bool) -> Result<LevelStatus, Gap> {
        let (job, mut replayer) = (self.job, self.replayer);
        replayer.schedule.late_branch_first = late_branch_first;
        let before = replayer
            .run_variant(self.ptx)
            .map_err(|reason| explain::unreplayable(job, self.ptx, "the SASS", &reason))?;
        let after = replayer.run_variant(sass).map_err(|reason| explain::unfinished(job, sass, "the SASS", &reason))?;
        if before.replay.outcome.failure.is_some() {
            return Err(explain::doubt(job, "two runs of the PTX", Nondeterminism::Schedule));
        }
        let judgement = replayer.judge(&before, &after, &FREEDOMS);
        if judgement.reasons.is_empty() && judgement.unexplained.is_empty() {
            self.report.push(explain::nondeterminism_note(job, Nondeterminism::Schedule));
        }
        judgement.reasons.iter().for_each(|&reason| self.report.push(explain::nondeterminism_note(job, reason)));
        if judgement.unexplained.is_empty() {
            return Ok(LevelStatus::Ok);
        }
        // ptxas may do anything with a race or a wild access.
        if self.report.levels.ptx == LevelStatus::Fails {
            return Ok(LevelStatus::Differs);
        }
        if let Some(nondeterminism) = judgement.doubt {
            return Err(explain::doubt(job, "the PTX and the SASS", nondeterminism));
        }
        if let Some(finding) = self.stale_read(&replayer).transpose()? {
            self.report.push(finding);
            self.report.levels.ptx = LevelStatus::Fails;
            return Ok(LevelStatus::Differs);
        }
        let finding = self.blame_ptxas(replayer, &before, &after, &judgement.unexplained);
        self.report.push(finding);
        Ok(LevelStatus::Differs)
    }

    fn blame_ptxas(
        &self,
        replayer: crate::replay::Replayer,
        before: &VariantRun,
        after: &VariantRun,
        wrong: &Difference,
    ) -> Finding {
        let (job, variants) = (self.job, self.job.variants);
        let message =
            format!("{} miscompiles {} for sm_{}", variants.describe_ptxas(), job.name(), variants.module.cubin().sm());
        let right = if self.report.levels.source == LevelStatus::Ok { "the source and the PTX" } else { "the PTX" };
        let pair = Pair { replayer, right: before, wrong: after, right_name: right, wrong_name: "the SASS" };
        let mut finding = localize::show(Finding::error(Stage::Ptxas, Rule::WrongCode, message), &pair, wrong);
        if replayer.schedule.late_branch_first {
            finding.notes.push("it shows when diverged threads that are later in the code run first".into());
        }
        if let Some(unoptimised) = replayer.difference_of(Variant::Reassembled("-O0"), before.replay.result()) {
            let verdict = if wrong.within(&unoptimised).is_empty() { "gets it right" } else { "gets it wrong too" };
            finding.notes.push(format!("ptxas -O0 {verdict}"));
        }
        finding
    }
}
