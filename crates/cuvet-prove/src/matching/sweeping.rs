//! SAT sweeping: a value of the SASS that agrees with one of the PTX in every sample is proved equal to it at once, and
//! replaced. So a difference of form never grows into a question that is too large.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Assumption;
use crate::context::Context;
use crate::solver::Effort;
use crate::terms::{Condition, Operator, Term};

const MAX_ALIKE: usize = 64;
const MAX_TRIES: usize = 2;

pub(super) struct Sweeper {
    known: FxHashSet<Term>,
    by_signature: FxHashMap<u64, Vec<Term>>,
    replacements: FxHashMap<Term, Term>,
    routines: Vec<Term>,
    /// How much more work the solver may do in vain.
    spare_work: u64,
}

impl Sweeper {
    pub(super) fn new(cx: &mut Context, values: &[Term]) -> Self {
        let (known, by_signature, replacements) = Default::default();
        let routines = values.iter().copied().filter(|&value| cx.terms.is_routine(value)).collect();
        let mut sweeper = Self { known, by_signature, replacements, routines, spare_work: cx.work_left() / 4 };
        for &value in values {
            let opposite = (cx.terms.bounds(value) == (0, 1)).then(|| cx.terms.with_constant(Operator::Xor, value, 1));
            for value in [value].into_iter().chain(opposite) {
                if let Some(signature) = sweeper.known.insert(value).then(|| cx.terms.signature(value)).flatten() {
                    sweeper.by_signature.entry(signature).or_default().push(value);
                }
            }
        }
        sweeper
    }

    pub(super) fn counterpart(&mut self, cx: &mut Context, value: Term) -> Term {
        if self.known.contains(&value) {
            return value;
        }
        *self.replacements.entry(value).or_insert_with(|| {
            let is_alike = |&&routine: &&Term| cx.terms.agreement(routine, value).count_ones() > 32;
            let routines: Vec<Term> = self.routines.iter().filter(is_alike).copied().collect();
            if let Some(routine) = routines.into_iter().find(|&routine| cx.terms.passes_trials(value, routine)) {
                cx.assume(Assumption::Routines);
                return routine;
            }
            let alike = cx.terms.signature(value).and_then(|signature| self.by_signature.get(&signature));
            // A selection looks like its usual case.
            let operands = cx.terms.operands(cx.terms.node(value));
            let mut candidates =
                alike.into_iter().flatten().copied().filter(|other| !operands.contains(other)).collect::<Vec<_>>();
            candidates.retain(|&other| !cx.terms.is_routine(other));
            candidates.truncate(MAX_ALIKE);
            candidates.sort_by_cached_key(|&other| cx.distance(value, other));
            let found = candidates.into_iter().take(MAX_TRIES).find(|&other| {
                let before = cx.work_left();
                let is_equal = self.spare_work > 0 && cx.are_equal(Condition::TRUE, value, other, Effort::Light);
                let wasted = if is_equal { 0 } else { before - cx.work_left() };
                self.spare_work = self.spare_work.saturating_sub(wasted);
                is_equal
            });
            found.unwrap_or(value)
        })
    }
}
