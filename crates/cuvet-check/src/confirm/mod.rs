//! Decides whether a difference between two levels is legal.
//!
//! Both are replayed in one fixed order. Then each freedom that CUDA leaves is exercised in turn, and whatever it
//! changes is excused. What survives is the same in every legal run of the first level, and wrong in the second.

mod difference;
mod nudge;

use cuvet_engine::{Observer, Outcome, Overlay, Schedule, Snapshot, Unfinished, View};
use cuvet_host::Gpu;
use cuvet_toolchain::PtxBuild;

use crate::code::{Form, Runnable};
use crate::job::Job;
use crate::project::{Compiler, Side};
pub(crate) use difference::{Difference, Result as Ran};
pub(crate) use nudge::depends_on_generation;
use nudge::{Direction, Nudge};

/// Anything other than zero, with every byte of a float or an index plainly odd.
const OTHER_FILL: u8 = 0xa5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freedom {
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
    Unwritten,
    /// Where local and shared variables lie.
    Addresses,
}

/// Replays one launch from the memory as it was.
#[derive(Clone, Copy)]
pub(crate) struct Bench<'a> {
    pub(crate) job: Job<'a>,
    pub(crate) snapshot: &'a Snapshot<'a>,
    /// The fixed order.
    pub(crate) schedule: Schedule,
}

pub(crate) struct Trial<'a> {
    overlay: Overlay<'a>,
    pub(crate) outcome: Outcome,
}

impl Trial<'_> {
    pub(crate) fn ran(&self) -> Ran<'_> {
        Ran { view: View::Overlay(&self.overlay), outcome: &self.outcome }
    }
}

/// One form of the kernel, with its run in the fixed order.
pub(crate) struct Witness<'a> {
    pub(crate) code: &'a Runnable,
    pub(crate) trial: Trial<'a>,
}

#[derive(Default)]
pub(crate) struct Judgement {
    pub(crate) survivors: Difference,
    /// Each freedom that excused something.
    pub(crate) reasons: Vec<Freedom>,
    /// One whose effect could not be told, because the launch did not survive it.
    pub(crate) doubt: Option<Freedom>,
}

impl<'a> Bench<'a> {
    pub(crate) fn trial_with(
        &self,
        code: &Runnable,
        schedule: &Schedule,
        observer: Option<&dyn Observer>,
    ) -> Result<Trial<'a>, Unfinished> {
        let overlay = Overlay::new(self.snapshot);
        let outcome = self.job.run(code, View::Overlay(&overlay), schedule, observer)?;
        Ok(Trial { overlay, outcome })
    }

    pub(crate) fn witness(&self, code: &'a Runnable) -> Result<Witness<'a>, Unfinished> {
        Ok(Witness { code, trial: self.trial_with(code, &self.schedule, None)? })
    }

    /// How another form's run differs from `from`, if it can be built and run.
    pub(crate) fn difference_of(&self, form: Form, from: Ran) -> Option<Difference> {
        let trial = self.trial_with(&*self.job.code(form).ok()?, &self.schedule, None).ok()?;
        Some(Difference::between(from, trial.ran()))
    }

    /// `before` is PTX.
    pub(crate) fn judge(&self, before: &Witness, after: &Witness, freedoms: &[Freedom]) -> Judgement {
        self.judge_suspect(before, after, freedoms, false)
    }

    /// If only `after` `has_errors`, such as races, then what its result owes to order or to stale bytes is no excuse.
    pub(crate) fn judge_suspect(
        &self,
        before: &Witness,
        after: &Witness,
        freedoms: &[Freedom],
        has_errors: bool,
    ) -> Judgement {
        let unbound = [before, after]
            .into_iter()
            .flat_map(|witness| &witness.code.binding)
            .flat_map(|binding| binding.unbound.clone());
        let survivors = Difference::between(before.trial.ran(), after.trial.ran())
            .without(&Difference::of_bytes(unbound.collect()));
        let mut judgement = Judgement { survivors, ..Judgement::default() };
        for &freedom in freedoms {
            if judgement.survivors.is_empty() {
                break;
            }
            let mut left = judgement.survivors.clone();
            let is_symptom =
                has_errors && matches!(freedom, Freedom::Schedule | Freedom::Unwritten | Freedom::Addresses);
            for witness in [before].into_iter().chain((!is_symptom).then_some(after)) {
                if !self.excuse(witness, freedom, &mut left) {
                    judgement.doubt.get_or_insert(freedom);
                }
            }
            // A contraction excuses only what goes away without it.
            if let Some(persisting) = (left != judgement.survivors || judgement.doubt == Some(freedom))
                .then(|| self.without_contraction(before, freedom))
                .flatten()
            {
                let excused = if judgement.doubt.take_if(|doubt| *doubt == freedom).is_some() {
                    judgement.survivors.clone()
                } else {
                    judgement.survivors.without(&left)
                };
                left = judgement.survivors.without(&excused.without(&persisting.widened()));
            }
            if left != judgement.survivors {
                judgement.reasons.push(freedom);
                judgement.survivors = left;
            }
        }
        judgement
    }

    /// Takes from `left` what `freedom` changes in this witness. False if some variation ended otherwise.
    pub(crate) fn excuse(&self, witness: &Witness, freedom: Freedom, left: &mut Difference) -> bool {
        let (code, fixed) = (witness.code, self.schedule);
        // A variation that loops for ever must not hang the check.
        let fixed =
            Schedule { step_limit: witness.trial.outcome.steps.saturating_mul(600).saturating_add(1 << 24), ..fixed };
        let mut is_known = true;
        let mut vary = |code: &Runnable, schedule: Schedule, observer: Option<&dyn Observer>| {
            if left.is_empty() {
                return;
            }
            match self
                .trial_with(code, &schedule, observer)
                .map(|trial| Difference::between(witness.trial.ran(), trial.ran()))
            {
                Ok(changed) if !changed.ending => *left = left.without(&changed.widened()),
                // In SASS, one order of the branches may show a fault that another hides.
                Ok(_) if code.form.is_sass() && left.ending => {}
                _ => is_known = false,
            }
        };
        match freedom {
            Freedom::Schedule => {
                vary(code, Schedule { backward: true, ..fixed }, None);
                vary(code, Schedule { warp_by_warp: true, ..fixed }, None);
                if !code.form.is_sass() {
                    vary(code, Schedule { warp_by_warp: true, backward: true, late_branch_first: true, ..fixed }, None);
                    vary(code, Schedule { late_branch_first: true, ..fixed }, None);
                }
            }
            // The rest is a matter of what the PTX means. SASS that reads an unwritten register is simply wrong.
            _ if code.form.is_sass() => {}
            Freedom::Unwritten => {
                vary(code, Schedule { fill: OTHER_FILL, ..fixed }, None);
                if code.form != Form::Ptx {
                    *left = left.without(&self.padding_among(left));
                }
            }
            Freedom::TensorCores | Freedom::Generation if self.job.gpu().is_none_or(Gpu::is_hardware_checked) => {}
            Freedom::Addresses => {
                self.job.library.displaced(code).iter().for_each(|displaced| vary(displaced, fixed, None));
                *left = left.without(&self.private_pointers(witness, left));
            }
            _ => {
                let functions = &code.kernel.program().functions[..];
                let folds = functions.iter().filter(|_| freedom == Freedom::Approximation);
                let foldable = folds.map(nudge::foldable_registers).collect();
                let mut nudge = Nudge { freedom, direction: Direction::Up, functions, foldable };
                let count = match freedom {
                    _ if !nudge.applies() => 0,
                    Freedom::Machine => 1,
                    Freedom::NanBits => 2,
                    _ => Direction::ALL.len(),
                };
                for direction in Direction::ALL.into_iter().take(count) {
                    nudge.direction = direction;
                    vary(code, fixed, Some(&nudge));
                }
            }
        }
        is_known
    }

    /// The values among `left` that point to storage which only this build has, such as its string literals.
    fn private_pointers(&self, witness: &Witness, left: &Difference) -> Difference {
        let ran = witness.trial.ran();
        let values = left.clone().widened().bytes.into_iter().flat_map(|range| range.step_by(8));
        let is_private = |&at: &u64| {
            cuvet_ir::address_map::PRIVATE.contains(&(u64::from(ran.word(at + 4)) << 32 | u64::from(ran.word(at))))
        };
        Difference::of_bytes(values.filter(is_private).map(|at| at..at + 8).collect())
    }

    /// How the two levels differ when the compiler between them is told not to contract.
    fn without_contraction(&self, before: &Witness, freedom: Freedom) -> Option<Difference> {
        let own = |build| Form::Side(Side(Compiler::Own, build));
        match freedom {
            Freedom::PtxasContraction => self.difference_of(Form::Reassembled("--fmad=false"), before.trial.ran()),
            Freedom::FrontEndContraction => {
                let source = self.trial_with(
                    &*self.job.code(own(PtxBuild::UnoptimisedUncontracted)).ok()?,
                    &self.schedule,
                    None,
                );
                self.difference_of(own(PtxBuild::ShippedUncontracted), source.ok()?.ran())
            }
            _ => None,
        }
    }
}
