//! Decides which of the differences between two levels CUDA allows.
//!
//! Both levels are replayed in one fixed order. Where it can, cuvet gives them the same choices and compares everything:
//! see `fusion` and `order`. Each other source of nondeterminism is varied in turn, and the bytes that it changes are
//! masked and counted. What is left is the same in every legal run of the first level, and wrong in the second.

mod floats;
mod fusion;
mod library;
mod order;
mod perturb;
mod trace;

use cuvet_device::Gpu;
use cuvet_engine::{Observer, Schedule};
use cuvet_ir::{Op, Special};
pub(crate) use library::is_exact_function;
pub(crate) use order::FindRaces;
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

impl Nondeterminism {
    fn is_contraction(self) -> bool {
        matches!(self, Self::PtxasContraction | Self::FrontEndContraction)
    }
}

/// What may make two runs differ.
pub(crate) struct Grounds {
    /// The contraction, and the inexact results.
    pub(crate) floats: [Nondeterminism; 2],
    /// Those besides floats and the order of threads.
    pub(crate) others: &'static [Nondeterminism],
    /// Only the later run has errors, such as races. What its result owes to order or to stale bytes is then a symptom,
    /// and is not masked.
    pub(crate) has_errors: bool,
    /// The launch is within the source level's budget, so it may take slower and more exact replays.
    pub(crate) is_in_budget: bool,
    pub(crate) find_races: FindRaces,
}

/// A hash whose sums and chains are unlikely to collide.
fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0x243f_6a88_85a3_08d3, |state, word| {
        let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
        ((product >> 64) as u64 ^ product as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(29)
    })
}

#[derive(Default)]
pub(crate) struct Judgement {
    pub(crate) unexplained: Difference,
    /// Each source that masked something, with that.
    pub(crate) masked: Vec<(Nondeterminism, Difference)>,
    /// Those that the result depends on, and that both runs had alike.
    pub(crate) controlled: Vec<Nondeterminism>,
    /// One whose effect could not be told, because the launch did not survive it.
    pub(crate) doubt: Option<Nondeterminism>,
}

/// Whether a function that the kernel calls asks which lanes are running.
fn polls_lanes_in_a_call(code: &LoweredKernel) -> bool {
    let mut called = code.kernel.program().functions.iter().skip(1).flat_map(|function| &function.code);
    called.any(|instr| instr.op == Op::Special(Special::ActiveMask))
}

impl Judgement {
    /// Puts all but `left` down to `source`.
    fn mask(&mut self, source: Nondeterminism, left: Difference) {
        if left != self.unexplained {
            self.masked.push((source, self.unexplained.without(&left)));
            self.unexplained = left;
        }
    }
}

impl Replayer<'_> {
    /// The first run is PTX.
    pub(crate) fn judge(&self, runs: [&VariantRun; 2], grounds: &Grounds) -> Judgement {
        let bindings = runs.into_iter().flat_map(|run| &run.code.binding);
        let unbound = Difference::of_bytes(bindings.flat_map(|binding| binding.unbound.clone()).collect());
        let found = Difference::between(runs[0].result(), runs[1].result()).without(&unbound);
        let mut judgement = Judgement { unexplained: found, ..Judgement::default() };
        // Where the two runs had the same timing, it excuses nothing.
        if runs[0].replay.timing() != runs[1].replay.timing() {
            self.mask_each(&mut judgement, runs, &[Nondeterminism::Timing], false);
        }
        if !judgement.unexplained.is_empty() {
            let doubt = judgement.doubt.take();
            self.mask_floats(&mut judgement, runs, grounds);
            judgement.doubt = doubt.or(judgement.doubt);
        }
        self.mask_each(&mut judgement, runs, grounds.others, grounds.has_errors);
        if !judgement.unexplained.is_empty() {
            self.mask_order(&mut judgement, runs, grounds);
        }
        judgement
    }

    /// Masks whatever one of `sources` changes in either run. For `has_errors`, see [`Grounds`].
    pub(crate) fn mask_each(
        &self,
        judgement: &mut Judgement,
        [before, after]: [&VariantRun; 2],
        sources: &[Nondeterminism],
        has_errors: bool,
    ) {
        for &source in sources {
            if judgement.unexplained.is_empty() {
                break;
            }
            let is_symptom = has_errors && matches!(source, Nondeterminism::Uninitialized | Nondeterminism::Addresses);
            let mut left = judgement.unexplained.clone();
            let runs = [before].into_iter().chain((!is_symptom).then_some(after));
            let mut is_known = runs.filter(|run| !self.mask(run, source, &mut left)).count() == 0;
            if source == Nondeterminism::Machine && after.code.variant.is_sass() && polls_lanes_in_a_call(&before.code)
            {
                // In SASS, lanes that call a function from two places may meet in it, unless it runs before its callers.
                let order =
                    Schedule { late_branch_first: !self.schedule.late_branch_first, ..self.schedule_for(after) };
                let other = self.replay_with(&after.code, &order, None);
                let changed = other.map(|other| Difference::between(after.result(), other.result()).widened());
                is_known &= changed.as_ref().is_ok_and(Difference::is_empty);
                left = left.without(&changed.unwrap_or_default());
            }
            judgement.doubt = judgement.doubt.or((!is_known).then_some(source));
            judgement.mask(source, left);
        }
    }

    /// The fixed order, for a variation of `run`. One that loops for ever must not hang the check.
    fn schedule_for(&self, run: &VariantRun) -> Schedule {
        Schedule { step_limit: self.job.limits().for_replay(run.replay.outcome.steps), ..self.schedule }
    }

    fn other_orders(&self, run: &VariantRun) -> impl Iterator<Item = Schedule> {
        let fixed = self.schedule_for(run);
        let orders = [
            Schedule { backward: true, ..fixed },
            Schedule { warp_by_warp: true, ..fixed },
            Schedule { warp_by_warp: true, backward: true, late_branch_first: true, ..fixed },
            Schedule { late_branch_first: true, ..fixed },
        ];
        orders.into_iter().take(if run.code.variant.is_sass() { 2 } else { 4 })
    }

    /// Takes from `left` what `source` changes in this run. False if some variation ended otherwise.
    fn mask(&self, run: &VariantRun, source: Nondeterminism, left: &mut Difference) -> bool {
        let code = &*run.code;
        let fixed = self.schedule_for(run);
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
            Nondeterminism::Schedule => self.other_orders(run).for_each(|schedule| vary(code, schedule, None)),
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
                    _ => 5,
                };
                for direction in Direction::all(count) {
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
}
