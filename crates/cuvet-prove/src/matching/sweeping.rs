//! SAT sweeping: a value of the SASS that agrees with one of the PTX in every sample is proved equal to it at once, and
//! replaced. So a difference of form never grows into a question that is too large.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Assumption;
use crate::context::Context;
use crate::solver::Effort;
use crate::terms::{Condition, Dependence, Operator, Term};

const MAX_ALIKE: usize = 64;
const MAX_TRIES: usize = 2;

pub(super) struct Sweeper {
    known: FxHashSet<Term>,
    by_signature: FxHashMap<u64, Vec<Term>>,
    /// The selections, by the values that they choose from.
    by_cases: FxHashMap<Vec<Term>, Vec<Term>>,
    /// Values that an effect has shown to be one of the PTX's, and where.
    shown: FxHashMap<Term, (Term, Condition)>,
    replacements: FxHashMap<Term, Term>,
    /// Values need only be equal where this holds.
    care: Condition,
    routines: Vec<Term>,
    /// How much more work the solver may do in vain.
    spare_work: u64,
}

fn are_equal(cx: &mut Context, care: Condition, [a, b]: [Term; 2], spare_work: &mut u64) -> bool {
    let before = cx.work_left();
    let is_equal = *spare_work > 0 && cx.are_equal(care, a, b, Effort::Light);
    *spare_work = spare_work.saturating_sub(if is_equal { 0 } else { before - cx.work_left() });
    is_equal
}

fn choices(cx: &Context, value: Term) -> Option<Vec<Term>> {
    Some(Vec::from_iter(cx.terms.cases(value).iter().map(|case| case.0)))
        .filter(|cases| cases.len() > 1 && cx.terms.bounds(value) != (0, 1))
}

impl Sweeper {
    pub(super) fn note_equal(&mut self, cx: &mut Context, [theirs, ours]: [Term; 2], region: Condition) {
        if !self.known.contains(&ours) && !cx.terms.depends_on(theirs, Dependence::UNDEFINED) {
            let known = self.shown.entry(ours).or_insert((theirs, Condition::FALSE));
            known.1 = if known.0 == theirs { cx.terms.logic.or(known.1, region) } else { known.1 };
        }
    }

    /// For a value in which paths have met. It need only be right where it is read, which few samples may reach.
    pub(super) fn merged(&mut self, cx: &mut Context, value: Term, read: Condition) -> Term {
        let value = self.counterpart(cx, value);
        if let Some(&(theirs, region)) = self.shown.get(&value) {
            let care = cx.terms.logic.and(self.care, read);
            return if cx.terms.logic.implies(care, region) { theirs } else { value };
        }
        let Some(cases) = choices(cx, value).filter(|_| !self.known.contains(&value)) else { return value };
        let (care, alike) =
            (cx.terms.logic.and(self.care, read), self.by_cases.get(&cases).cloned().unwrap_or_default());
        alike
            .into_iter()
            .take(MAX_TRIES)
            .find(|&other| are_equal(cx, care, [value, other], &mut self.spare_work))
            .unwrap_or(value)
    }

    pub(super) fn new(cx: &mut Context, values: &[Term], care: Condition) -> Self {
        let (known, by_signature, by_cases, shown, replacements) = Default::default();
        let routines = values.iter().copied().filter(|&value| cx.terms.is_routine(value)).collect();
        let mut sweeper =
            Self { known, by_signature, by_cases, shown, replacements, care, routines, spare_work: cx.work_left() / 4 };
        for &value in values {
            if let Some(cases) = choices(cx, value).filter(|_| !sweeper.known.contains(&value)) {
                sweeper.by_cases.entry(cases).or_default().push(value);
            }
            let opposite = (cx.terms.bounds(value) == (0, 1)).then(|| cx.terms.with_constant(Operator::Xor, value, 1));
            for value in [value].into_iter().chain(opposite) {
                if let Some(signature) = sweeper
                    .known
                    .insert(value)
                    .then(|| cx.terms.signature(value, cx.terms.logic.samples(care)))
                    .flatten()
                {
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
            let alike = cx
                .terms
                .signature(value, cx.terms.logic.samples(self.care))
                .and_then(|signature| self.by_signature.get(&signature));
            // A selection looks like its usual case.
            let operands = cx.terms.operands(cx.terms.node(value));
            let mut candidates =
                alike.into_iter().flatten().copied().filter(|other| !operands.contains(other)).collect::<Vec<_>>();
            candidates.retain(|&other| !cx.terms.is_routine(other));
            candidates.truncate(MAX_ALIKE);
            candidates.sort_by_cached_key(|&other| cx.distance(value, other));
            let found = candidates
                .into_iter()
                .take(MAX_TRIES)
                .find(|&other| are_equal(cx, self.care, [value, other], &mut self.spare_work));
            found.unwrap_or(value)
        })
    }
}
