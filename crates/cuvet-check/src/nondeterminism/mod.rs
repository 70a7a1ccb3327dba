//! Decides whether a difference between two levels is legal.
//!
//! Both are replayed in one fixed order. Then each freedom that CUDA leaves is exercised in turn, and whatever it
//! changes is excused. What survives is the same in every legal run of the first level, and wrong in the second.

mod perturb;

use cuvet_device::Gpu;
use cuvet_engine::{Observer, Schedule};
use cuvet_toolchain::{Compiler, PtxBuild, ReferenceBuild};

use crate::compare::Difference;
use crate::replay::{Replayer, VariantRun};
use crate::variants::{LoweredKernel, Variant};
pub(crate) use perturb::depends_on_generation;
use perturb::{Direction, Perturbation};

/// Anything other than zero, with every byte of a float or an index plainly odd.
const OTHER_FILL: u8 = 0xa5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nondeterminism {
    /// The order of threads, and so of atomics.
    Schedule,
    PtxasContraction,
    FrontEndContraction,
    /// Approximate instructions, which ptxas may fold or merge.
    Approximation,
    MathsLibrary,
    /// Under fast-math flags, or between two compilers.
    AnyFloat,
    /// On an architecture of which there are no recordings, ptxas may split a matrix product in another way.
    TensorCores,
    /// And there a real GPU may round those and approximate functions in another way.
    Generation,
    NanBits,
    /// Clocks, `activemask` and the like.
    Machine,
    /// What registers, local memory and shared memory hold before they are written.
    Uninitialized,
    /// Where local and shared variables lie.
    Addresses,
}

#[derive(Default)]
pub(crate) struct Judgement {
    pub(crate) unexplained: Difference,
    /// Each freedom that excused something.
    pub(crate) reasons: Vec<Nondeterminism>,
    /// One whose effect could not be told, because the launch did not survive it.
    pub(crate) doubt: Option<Nondeterminism>,
}

impl Replayer<'_> {
    /// `before` is PTX.
    pub(crate) fn judge(&self, before: &VariantRun, after: &VariantRun, freedoms: &[Nondeterminism]) -> Judgement {
        self.judge_suspect(before, after, freedoms, false)
    }

    /// If only `after` `has_errors`, such as races, then what its result owes to order or to stale bytes is no excuse.
    pub(crate) fn judge_suspect(
        &self,
        before: &VariantRun,
        after: &VariantRun,
        freedoms: &[Nondeterminism],
        has_errors: bool,
    ) -> Judgement {
        let unbound =
            [before, after].into_iter().flat_map(|run| &run.code.binding).flat_map(|binding| binding.unbound.clone());
        let unexplained = Difference::between(before.replay.result(), after.replay.result())
            .without(&Difference::of_bytes(unbound.collect()));
        let mut judgement = Judgement { unexplained, ..Judgement::default() };
        for &nondeterminism in freedoms {
            if judgement.unexplained.is_empty() {
                break;
            }
            let mut left = judgement.unexplained.clone();
            let is_symptom = has_errors
                && matches!(
                    nondeterminism,
                    Nondeterminism::Schedule | Nondeterminism::Uninitialized | Nondeterminism::Addresses
                );
            for run in [before].into_iter().chain((!is_symptom).then_some(after)) {
                if !self.mask(run, nondeterminism, &mut left) {
                    judgement.doubt.get_or_insert(nondeterminism);
                }
            }
            // A contraction excuses only what goes away without it.
            if let Some(persisting) = (left != judgement.unexplained || judgement.doubt == Some(nondeterminism))
                .then(|| self.without_contraction(before, nondeterminism))
                .flatten()
            {
                let masked = if judgement.doubt.take_if(|doubt| *doubt == nondeterminism).is_some() {
                    judgement.unexplained.clone()
                } else {
                    judgement.unexplained.without(&left)
                };
                left = judgement.unexplained.without(&masked.without(&persisting.widened()));
            }
            if left != judgement.unexplained {
                judgement.reasons.push(nondeterminism);
                judgement.unexplained = left;
            }
        }
        judgement
    }

    /// Takes from `left` what `freedom` changes in this witness. False if some variation ended otherwise.
    pub(crate) fn mask(&self, run: &VariantRun, nondeterminism: Nondeterminism, left: &mut Difference) -> bool {
        let (code, fixed) = (run.code, self.schedule);
        // A variation that loops for ever must not hang the check.
        let fixed =
            Schedule { step_limit: run.replay.outcome.steps.saturating_mul(600).saturating_add(1 << 24), ..fixed };
        let mut is_known = true;
        let mut vary = |code: &LoweredKernel, schedule: Schedule, observer: Option<&dyn Observer>| {
            if left.is_empty() {
                return;
            }
            match self
                .replay_with(code, &schedule, observer)
                .map(|replay| Difference::between(run.replay.result(), replay.result()))
            {
                Ok(changed) if !changed.ending => *left = left.without(&changed.widened()),
                // In SASS, one order of the branches may show a fault that another hides.
                Ok(_) if code.variant.is_sass() && left.ending => {}
                _ => is_known = false,
            }
        };
        match nondeterminism {
            Nondeterminism::Schedule => {
                vary(code, Schedule { backward: true, ..fixed }, None);
                vary(code, Schedule { warp_by_warp: true, ..fixed }, None);
                if !code.variant.is_sass() {
                    vary(code, Schedule { warp_by_warp: true, backward: true, late_branch_first: true, ..fixed }, None);
                    vary(code, Schedule { late_branch_first: true, ..fixed }, None);
                }
            }
            // The rest is a matter of what the PTX means. SASS that reads an unwritten register is simply wrong.
            _ if code.variant.is_sass() => {}
            Nondeterminism::Uninitialized => {
                vary(code, Schedule { fill: OTHER_FILL, ..fixed }, None);
                if code.variant != Variant::Ptx {
                    *left = left.without(&self.padding_among(left));
                }
            }
            Nondeterminism::TensorCores | Nondeterminism::Generation
                if self.job.gpu().is_none_or(Gpu::is_hardware_checked) => {}
            Nondeterminism::Addresses => {
                self.job.variants.displaced(code).iter().for_each(|displaced| vary(displaced, fixed, None));
                *left = left.without(&self.private_pointers(run, left));
            }
            _ => {
                let functions = &code.kernel.program().functions[..];
                let folds = functions.iter().filter(|_| nondeterminism == Nondeterminism::Approximation);
                let foldable = folds.map(perturb::foldable_registers).collect();
                let mut perturb = Perturbation { nondeterminism, direction: Direction::Up, functions, foldable };
                let count = match nondeterminism {
                    _ if !perturb.applies() => 0,
                    Nondeterminism::Machine => 1,
                    Nondeterminism::NanBits => 2,
                    _ => Direction::ALL.len(),
                };
                for direction in Direction::ALL.into_iter().take(count) {
                    perturb.direction = direction;
                    vary(code, fixed, Some(&perturb));
                }
            }
        }
        is_known
    }

    /// The values among `left` that point to storage which only this build has, such as its string literals.
    fn private_pointers(&self, run: &VariantRun, left: &Difference) -> Difference {
        let result = run.replay.result();
        let values = left.clone().widened().bytes.into_iter().flat_map(|range| range.step_by(8));
        let is_private = |&at: &u64| {
            cuvet_ir::address_map::PRIVATE
                .contains(&(u64::from(result.word(at + 4)) << 32 | u64::from(result.word(at))))
        };
        Difference::of_bytes(values.filter(is_private).map(|at| at..at + 8).collect())
    }

    /// How the two levels differ when the compiler between them is told not to contract.
    fn without_contraction(&self, before: &VariantRun, nondeterminism: Nondeterminism) -> Option<Difference> {
        let own = |build| Variant::Reference(ReferenceBuild(Compiler::Own, build));
        match nondeterminism {
            Nondeterminism::PtxasContraction => {
                self.difference_of(Variant::Reassembled("--fmad=false"), before.replay.result())
            }
            Nondeterminism::FrontEndContraction => {
                let source = self.replay_with(
                    &*self.job.code(own(PtxBuild::UnoptimisedUncontracted)).ok()?,
                    &self.schedule,
                    None,
                );
                self.difference_of(own(PtxBuild::ShippedUncontracted), source.ok()?.result())
            }
            _ => None,
        }
    }
}
