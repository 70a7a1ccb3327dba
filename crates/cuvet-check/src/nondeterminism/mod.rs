//! Decides which of the differences between two levels CUDA allows.
//!
//! Both levels are replayed in one fixed order. Then each source of nondeterminism is varied in turn, and the bytes
//! that it changes are masked. What is left is the same in every legal run of the first level, and wrong in the second.
//! Only a few variations of each kind are tried, and a fault that touches only masked bytes is missed.

mod perturb;

use cuvet_device::Gpu;
use cuvet_engine::{Observer, Schedule};
use cuvet_toolchain::{Compiler, PtxBuild, ReferenceBuild};
use perturb::{Direction, Perturbation};

use crate::compare::Difference;
use crate::replay::{Replayer, VariantRun};
use crate::variants::{LoweredKernel, Variant};

/// Anything other than zero, with every byte of a float or an index plainly odd.
const OTHER_FILL: u8 = 0xa5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nondeterminism {
    /// The order of threads, and so of atomics.
    Schedule,
    /// At which of its polls a thread sees what the host or another stream writes.
    Timing,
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
    /// What a real driver's `malloc` gives. The reference device cannot vary it.
    Heap,
}

#[derive(Default)]
pub(crate) struct Judgement {
    pub(crate) unexplained: Difference,
    /// Each source that masked something, with that.
    pub(crate) masked: Vec<(Nondeterminism, Difference)>,
    /// One whose effect could not be told, because the launch did not survive it.
    pub(crate) doubt: Option<Nondeterminism>,
}

impl Replayer<'_> {
    /// `before` is PTX. If only `after` `has_errors`, such as races, then what its result owes to order or to stale
    /// bytes is a symptom, and is not masked.
    pub(crate) fn judge(
        &self,
        [before, after]: [&VariantRun; 2],
        sources: &[Nondeterminism],
        has_errors: bool,
    ) -> Judgement {
        let bindings = [before, after].into_iter().flat_map(|run| &run.code.binding);
        let unbound = Difference::of_bytes(bindings.flat_map(|binding| binding.unbound.clone()).collect());
        let found = Difference::between(before.result(), after.result()).without(&unbound);
        self.mask_all(found, [before, after], sources, has_errors)
    }

    /// Takes from `found` whatever one of `sources` changes in either run.
    pub(crate) fn mask_all(
        &self,
        found: Difference,
        [before, after]: [&VariantRun; 2],
        sources: &[Nondeterminism],
        has_errors: bool,
    ) -> Judgement {
        use Nondeterminism::{Addresses, Schedule, Timing, Uninitialized};
        let mut judgement = Judgement { unexplained: found, ..Judgement::default() };
        for &source in sources {
            let all = &judgement.unexplained;
            if all.is_empty() {
                break;
            }
            // Where the two runs had the same timing, it excuses nothing.
            if source == Timing && before.replay.timing() == after.replay.timing() {
                continue;
            }
            let is_symptom = has_errors && matches!(source, Schedule | Uninitialized | Addresses);
            let mut left = all.clone();
            let runs = [before].into_iter().chain((!is_symptom).then_some(after));
            let mut is_known = runs.filter(|run| !self.mask(run, source, &mut left)).count() == 0;
            // A contraction masks only what goes away without it.
            if (left != *all || !is_known)
                && let Some(persisting) = self.without_contraction(before, source)
            {
                let changed = if is_known { all.without(&left) } else { all.clone() };
                (left, is_known) = (all.without(&changed.without(&persisting.widened())), true);
            }
            judgement.doubt = judgement.doubt.or((!is_known).then_some(source));
            if left != *all {
                judgement.masked.push((source, all.without(&left)));
                judgement.unexplained = left;
            }
        }
        judgement
    }

    /// Takes from `left` what `source` changes in this run. False if some variation ended otherwise.
    fn mask(&self, run: &VariantRun, source: Nondeterminism, left: &mut Difference) -> bool {
        let code = &*run.code;
        // A variation that loops for ever must not hang the check.
        let fixed = Schedule { step_limit: self.job.limits().for_replay(run.replay.outcome.steps), ..self.schedule };
        let (mut is_known, mut has_changed) = (true, false);
        let mut vary = |code: &LoweredKernel, schedule: Schedule, observer: Option<&dyn Observer>| {
            if left.is_empty() {
                return;
            }
            let replay = self.replay_with(code, &schedule, observer);
            match replay.map(|replay| Difference::between(run.result(), replay.result())) {
                Ok(changed) if !changed.ending => {
                    has_changed |= !changed.is_empty();
                    *left = left.without(&changed.widened());
                }
                // In SASS, one order of the branches may show a fault that another hides.
                Ok(_) if code.variant.is_sass() && left.ending => {}
                _ => is_known = false,
            }
        };
        match source {
            Nondeterminism::Schedule => {
                vary(code, Schedule { backward: true, ..fixed }, None);
                vary(code, Schedule { warp_by_warp: true, ..fixed }, None);
                if !code.variant.is_sass() {
                    vary(code, Schedule { warp_by_warp: true, backward: true, late_branch_first: true, ..fixed }, None);
                    vary(code, Schedule { late_branch_first: true, ..fixed }, None);
                }
            }
            Nondeterminism::Timing => {
                (1..=2).for_each(|external_delay| vary(code, Schedule { external_delay, ..fixed }, None));
                // Two delays need not change all that depends on timing.
                is_known &= !has_changed;
            }
            // The rest is a matter of what the PTX means. SASS that reads an uninitialized register is simply wrong.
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
                *left =
                    left.without(&left.pointers(run.result(), |value| cuvet_ir::address_map::PRIVATE.contains(&value)));
            }
            _ => {
                let mut perturbation = Perturbation::new(source, code.kernel.program());
                let count = match source {
                    _ if !perturbation.applies() => 0,
                    Nondeterminism::Machine => 1,
                    Nondeterminism::NanBits => 2,
                    _ => Direction::ALL.len(),
                };
                for direction in Direction::ALL.into_iter().take(count) {
                    perturbation.direction = direction;
                    vary(code, fixed, Some(&perturbation));
                }
            }
        }
        is_known
    }

    /// Those of the bytes that are padding in a type which host and device share. One build may copy it and another not.
    fn padding_among(&self, bytes: &Difference) -> Difference {
        let (types, mut padding) =
            (self.job.variants.shared_types(&self.job.launch.kernel).unwrap_or_default(), Vec::new());
        for shared_type in types.iter().filter(|shared_type| !shared_type.differs()) {
            let Some(values) = self.job.values_of(shared_type) else { continue };
            let within = bytes.bytes.iter().flat_map(|range| range.start.max(values.start)..range.end.min(values.end));
            padding.extend(within.filter(|at| shared_type.is_padding(at - values.start)).map(|at| at..at + 1));
        }
        Difference::of_bytes(padding)
    }

    /// How the two levels differ when the compiler between them is told not to contract.
    fn without_contraction(&self, before: &VariantRun, source: Nondeterminism) -> Option<Difference> {
        let own = |build| Variant::Reference(ReferenceBuild(Compiler::Own, build));
        match source {
            Nondeterminism::PtxasContraction => {
                self.difference_of(Variant::Reassembled("--fmad=false"), before.result())
            }
            Nondeterminism::FrontEndContraction => {
                let unoptimised =
                    self.run_variant(&self.job.code(own(PtxBuild::UnoptimisedUncontracted)).ok()?).ok()?;
                self.difference_of(own(PtxBuild::ShippedUncontracted), unoptimised.result())
            }
            _ => None,
        }
    }
}
