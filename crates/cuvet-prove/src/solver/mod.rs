//! Decides questions about terms: by samples, then by simplifying, and last with z3.

mod cone;
mod formula;
mod process;

use cone::{Cone, Reach};
use formula::Formula;
use process::Answer;
pub use process::Solver;
use rustc_hash::FxHashMap;

use crate::terms::{Condition, Node, Rewriter, Term, Terms};

/// How hard a question is tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// The proof may succeed without it.
    Light,
    Full,
}

/// Each with z3's limit on work.
const ATTEMPTS: [(Reach, u64); 4] = [
    (Reach { depth: 1, own_terms: 60 }, 400_000),
    (Reach { depth: 4, own_terms: 200 }, 1_000_000),
    (Reach { depth: 12, own_terms: 1000 }, 2_000_000),
    (Reach { depth: 60, own_terms: 4000 }, 4_000_000),
];

pub(crate) struct Decider<'a> {
    pub(crate) terms: Terms,
    solver: &'a mut Solver,
    /// The solver's count of work at which no more is asked of it.
    deadline: u64,
}

impl<'a> Decider<'a> {
    pub(crate) fn new(solver: &'a mut Solver) -> Self {
        Self { terms: Terms::default(), solver, deadline: 0 }
    }

    pub(crate) fn allow(&mut self, work: u64) {
        self.deadline = self.solver.work + work;
    }

    pub(crate) fn work_left(&self) -> u64 {
        self.deadline.saturating_sub(self.solver.work)
    }

    fn is_spent(&self) -> bool {
        self.work_left() == 0
    }

    /// In how many terms they differ, up to a limit.
    pub(crate) fn distance(&self, a: Term, b: Term) -> usize {
        Cone::of(&self.terms, &[a, b], &[], Reach { depth: 0, own_terms: 100 }).inner.len()
    }

    /// Whether the solver shows that `condition` never holds while the `unequal` terms differ.
    fn refutes(&mut self, condition: Condition, unequal: Option<[Term; 2]>, effort: Effort) -> bool {
        let subjects = self.terms.compared_in(condition);
        let (compared, context) = unequal.as_ref().map_or((&subjects[..], &[][..]), |pair| (pair, &subjects));
        for (index, (reach, limit)) in ATTEMPTS.into_iter().enumerate() {
            if self.is_spent() || effort == Effort::Light && index == 2 {
                break;
            }
            let cone = Cone::of(&self.terms, compared, context, reach);
            let mut formula = Formula::new(&self.terms, &cone, index >= 2);
            let mut claims = vec![formula.condition(condition)];
            claims.extend(unequal.map(|[a, b]| format!("(distinct {} {})", formula.term(a), formula.term(b))));
            claims.iter().for_each(|claim| formula.assert(claim));
            let is_exact = formula.is_exact;
            match self.solver.ask(formula.text, &[], limit) {
                Answer::Impossible => return true,
                Answer::Possible(_) if is_exact => break,
                Answer::Unknown if index >= 2 => break,
                _ => {}
            }
        }
        false
    }

    pub(crate) fn is_impossible(&mut self, condition: Condition, effort: Effort) -> bool {
        if condition == Condition::FALSE || self.terms.logic.samples(condition) != 0 {
            return condition == Condition::FALSE;
        }
        self.refutes(condition, None, effort)
    }

    /// Whether they have the same value wherever `care` holds.
    pub(crate) fn are_equal(&mut self, care: Condition, a: Term, b: Term, effort: Effort) -> bool {
        if a == b || self.terms.logic.samples(care) & !self.terms.agreement(a, b) != 0 {
            return a == b;
        }
        let mut splits = if effort == Effort::Light { 12 } else { 200 };
        let mut open = Vec::new();
        if !self.reduce(care, a, b, &mut splits, &mut open) {
            return false;
        }
        let is_whole = open[..] == [(care, [a, b])];
        open.len() <= 16 && open.into_iter().all(|(care, pair)| self.refutes(care, Some(pair), effort))
            || !is_whole && self.refutes(care, Some([a, b]), effort)
    }

    /// Drops the cases that `care` rules out from the parts in which two terms differ.
    fn simplify(&mut self, care: Condition, a: Term, b: Term) -> (Term, Term) {
        let (mut a, mut b) = (self.terms.narrow(a, care), self.terms.narrow(b, care));
        for depth in [0, 6] {
            if a != b && care != Condition::TRUE {
                let cone = Cone::of(&self.terms, &[a, b], &[], Reach { depth, own_terms: 600 });
                let mut rewriter = Rewriter::new(care, cone.border.into_iter().map(|term| (term, term)));
                let simpler = (rewriter.term(&mut self.terms, a), rewriter.term(&mut self.terms, b));
                (a, b) = if depth == 0 || simpler.0 == simpler.1 { simpler } else { (a, b) };
            }
        }
        (a, b)
    }

    /// Splits a question by cases and by operands, and adds what is left of it to `open`. False if they differ.
    fn reduce(
        &mut self,
        care: Condition,
        a: Term,
        b: Term,
        splits: &mut u32,
        open: &mut Vec<(Condition, [Term; 2])>,
    ) -> bool {
        if a == b || care == Condition::FALSE {
            return true;
        } else if self.terms.logic.samples(care) & !self.terms.agreement(a, b) != 0 {
            return false;
        }
        let (a, b) = self.simplify(care, a, b);
        if a == b {
            return true;
        }
        let before = open.len();
        if *splits > 0 {
            *splits -= 1;
            let parts = match (self.terms.node(a).clone(), self.terms.node(b).clone()) {
                (Node::Select(test, yes, no), _) => self.by_cases(care, test, [yes, no], b),
                (_, Node::Select(test, yes, no)) => self.by_cases(care, test, [yes, no], a),
                (Node::Apply(one, these), Node::Apply(other, those)) if one == other => {
                    self.by_operands(care, &these, &those)
                }
                (Node::Binary(one, p, q), Node::Binary(other, r, s)) if one == other => {
                    self.by_operands(care, &[p, q], &[r, s])
                }
                _ => Vec::new(),
            };
            let is_reduced =
                !parts.is_empty() && parts.into_iter().all(|(care, a, b)| self.reduce(care, a, b, splits, open));
            // One question about the whole costs less than several about its parts.
            if is_reduced && (open.len() <= before + 1 || matches!(self.terms.node(a), Node::Apply(..))) {
                return true;
            }
        }
        open.truncate(before);
        open.push((care, [a, b]));
        true
    }

    fn by_cases(
        &mut self,
        care: Condition,
        test: Condition,
        [yes, no]: [Term; 2],
        other: Term,
    ) -> Vec<(Condition, Term, Term)> {
        vec![(self.terms.logic.and(care, test), yes, other), (self.terms.logic.without(care, test), no, other)]
    }

    /// Only where the samples say that the operands are the same.
    fn by_operands(&mut self, care: Condition, these: &[Term], those: &[Term]) -> Vec<(Condition, Term, Term)> {
        let samples = self.terms.logic.samples(care);
        let agree =
            |a: Term, b: Term| self.terms.agreement(a, b) & samples == samples && self.terms.agreement(a, b) != 0;
        let pairs = these.iter().zip(those).map(|(&a, &b)| agree(a, b).then_some((care, a, b)));
        pairs.collect::<Option<_>>().unwrap_or_default()
    }

    /// Values for which `condition` holds, of those `wanted` terms that have a say in it.
    pub(crate) fn example(&mut self, condition: Condition, wanted: &[Term]) -> Option<FxHashMap<Term, u128>> {
        const LIMIT: u64 = 3_000_000;
        (condition != Condition::FALSE && !self.is_spent()).then_some(())?;
        let cone = Cone::of(&self.terms, &[], &self.terms.compared_in(condition), Reach::WHOLE);
        let mut formula = Formula::new(&self.terms, &cone, true);
        let claim = formula.condition(condition);
        formula.assert(&claim);
        let (used, names): (Vec<_>, Vec<_>) =
            wanted.iter().filter_map(|&term| Some((term, formula.name_of(term)?.clone()))).unzip();
        let Answer::Possible(values) = self.solver.ask(formula.text, &names, LIMIT) else { return None };
        Some(used.into_iter().zip(values).collect())
    }
}
