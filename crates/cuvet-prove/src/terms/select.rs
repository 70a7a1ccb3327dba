//! Selections. Nested ones are flattened to a list of cases, so branches, predicates and `selp` all compare.

use std::collections::BTreeMap;
use std::rc::Rc;

use ethnum::I256;

use super::atoms::Atom;
use super::polynomial::{Polynomial, power};
use super::{Condition, Node, Predicate, Term, Terms};

const MAX_CASES: usize = 8;
/// As many as a comparison of 64 bits has.
const MAX_PREDICATES: usize = 7;
/// A jump table has many.
const MAX_CONSTANT_CASES: usize = 300;

/// Ordered by term.
pub(super) type Cases = Rc<[(Term, Condition)]>;

impl Terms {
    /// The values that it has, with conditions that exclude each other.
    pub(crate) fn cases(&self, term: Term) -> Cases {
        self.facts(term).cases.clone().unwrap_or_else(|| Rc::new([(term, Condition::TRUE)]))
    }

    /// The condition, and the values where it holds and where it does not.
    pub(super) fn two_constants(&self, term: Term) -> Option<(Condition, [Term; 2])> {
        match self.facts(term).cases.as_deref()? {
            &[(a, condition), (b, _)] if self.as_constant(a).and(self.as_constant(b)).is_some() => {
                Some((condition, [a, b]))
            }
            _ => None,
        }
    }

    /// Applies an operation case by case, if both operands have at most two values and so has the result.
    pub(super) fn distribute(
        &mut self,
        a: Term,
        b: Term,
        apply: impl Fn(&mut Self, Term, Term) -> Term,
    ) -> Option<Term> {
        let of = |term| self.as_constant(term).map(|_| (Condition::TRUE, [term; 2])).or(self.two_constants(term));
        let ((first, of_a), (second, of_b)) = (of(a)?, of(b)?);
        let results = of_a.map(|a| of_b.map(|b| apply(self, a, b)));
        let mut distinct = results.as_flattened().to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        (distinct.len() <= 2).then(|| {
            let [yes, no] = results.map(|[yes, no]| self.select(second, yes, no));
            self.select(first, yes, no)
        })
    }

    /// The same value wherever `care` holds, without the cases that do not arise there.
    pub(crate) fn narrow(&mut self, term: Term, care: Condition) -> Term {
        let Some(cases) = self.facts(term).cases.clone().filter(|_| care != Condition::TRUE) else { return term };
        let left: Vec<_> = cases.iter().copied().filter(|case| self.logic.overlap(case.1, care)).collect();
        match left[..] {
            [(only, _)] => self.narrow(only, care),
            _ if left.len() == cases.len() || left.is_empty() => term,
            _ => self.first_of(&left, care),
        }
    }

    /// The first value whose condition holds, or else the last one, wherever `care` holds. There must be one.
    pub(crate) fn first_of(&mut self, cases: &[(Term, Condition)], care: Condition) -> Term {
        // Each value comes once, and in an order that does not depend on the code's.
        let (mut open, mut merged) = (care, BTreeMap::new());
        for (index, &(value, condition)) in cases.iter().enumerate() {
            let reached = if index + 1 == cases.len() { open } else { self.logic.and(open, condition) };
            open = self.logic.without(open, condition);
            let any = merged.entry(value).or_insert(Condition::FALSE);
            *any = self.logic.or(*any, reached);
        }
        let oldest = merged.pop_first().map_or(cases[0].0, |case| case.0);
        merged.into_iter().fold(oldest, |otherwise, (value, condition)| {
            let condition = self.logic.restrict(condition, care);
            self.select(condition, value, otherwise)
        })
    }

    pub(crate) fn select(&mut self, condition: Condition, yes: Term, no: Term) -> Term {
        if condition == Condition::FALSE {
            return no;
        } else if condition == Condition::TRUE || yes == no {
            return yes;
        }
        let condition = self.with_ties_settled(condition, yes, no);
        let (opposite, width) = (self.logic.not(condition), self.width(yes));
        let (yes, no) = (self.narrow(yes, condition), self.narrow(no, opposite));
        let node = Node::Select(condition, yes, no);
        let cases = match self.by_node.get(&(node.clone(), width)) {
            Some(&known) => return known,
            None if yes == no => return yes,
            None => self.flatten([(yes, condition), (no, opposite)]),
        };
        let term = match (&cases[..], self.by_cases.get(&cases)) {
            (_, Some(&known)) | (&[(known, _)], _) => known,
            _ => self.selection(node.clone(), width, &cases),
        };
        self.by_cases.insert(cases, term);
        self.by_node.insert((node, width), term);
        term
    }

    /// A choice between two values that it compares may give a tie to either, so the older one always gets it.
    fn with_ties_settled(&mut self, condition: Condition, yes: Term, no: Term) -> Condition {
        let order = |signed| Predicate::Less { signed, a: yes.min(no), b: yes.max(no) };
        let orders = [false, true].map(order);
        let is_ordered = orders.iter().any(|order| self.orders.contains_key(order));
        let tests = if is_ordered { self.logic.support(condition) } else { Vec::new() };
        if tests.len() > MAX_PREDICATES || !tests.iter().any(|test| orders.contains(test)) {
            return condition;
        }
        let is_tied = self.equal(yes, no);
        if yes < no { self.logic.or(condition, is_tied) } else { self.logic.without(condition, is_tied) }
    }

    fn flatten(&mut self, mut arms: [(Term, Condition); 2]) -> Cases {
        let inner = arms.map(|arm| self.cases(arm.0));
        let mut values: Vec<Term> = inner.iter().flat_map(|cases| cases.iter().map(|case| case.0)).collect();
        values.sort_unstable();
        values.dedup();
        let is_constant = values.iter().all(|&value| self.as_constant(value).is_some());
        if values.len() > if is_constant { MAX_CONSTANT_CASES } else { MAX_CASES } {
            arms.sort_unstable();
            return arms.into();
        }
        let case = |value| {
            let of = |cases: &Cases| cases.iter().find(|case| case.0 == value).map_or(Condition::FALSE, |case| case.1);
            (value, self.logic.choose(arms[0].1, of(&inner[0]), of(&inner[1])))
        };
        values.into_iter().map(case).filter(|case| case.1 != Condition::FALSE).collect()
    }

    fn selection(&mut self, node: Node, width: u32, cases: &Cases) -> Term {
        let least = cases.iter().map(|case| self.bounds(case.0).0).min().unwrap_or(0);
        let greatest = cases.iter().map(|case| self.bounds(case.0).1).max().unwrap_or(0);
        let is_constant = cases.iter().all(|case| self.as_constant(case.0).is_some());
        let linear = self.as_sum(cases, width);
        let newest = Term(self.facts.len() as u32);
        let term = match linear {
            Some(value) => self.normalised(node, width, &value, is_constant.then_some((least.into(), greatest.into()))),
            None => self.opaque(node, width, (least, greatest)),
        };
        let facts = &mut self.facts[term.0 as usize];
        if term >= newest && matches!(facts.node, Node::Select(..)) {
            (facts.least, facts.greatest) = (facts.least.max(least), facts.greatest.min(greatest));
            facts.cases = Some(cases.clone());
        }
        term
    }

    /// ptxas turns `x + (p ? y : 0)` into a predicated addition, and back.
    fn as_sum(&mut self, cases: &Cases, width: u32) -> Option<Polynomial> {
        let base = cases.iter().find(|case| self.logic.holds_at_zero(case.1))?.0;
        let form = |terms: &Self, term| terms.facts(term).normal_form.clone();
        let step = |terms: &Self, from, to| match terms.as_constant(from).zip(terms.as_constant(to)) {
            Some((from, to)) => Polynomial::of(I256::from(to) - I256::from(from)),
            None => form(terms, to).plus(-1, &form(terms, from)).reduced(power(width)),
        };
        let steps: Option<Vec<I256>> = cases.iter().map(|case| step(self, base, case.0).as_constant()).collect();
        if let Some(steps) = steps {
            let changes = cases.iter().zip(steps).filter(|(case, _)| case.0 != base);
            return Some(changes.fold((*self.facts(base).value).clone(), |sum, (case, step)| {
                sum.plus(step, &self.atoms.polynomial(Atom::Truth(case.1), (I256::ZERO, I256::ONE)))
            }));
        }
        let &[first, second] = &cases[..] else { return None };
        let length = |term| form(self, term).parts.len();
        let (short, long) = if length(first.0) < length(second.0) { (first, second) } else { (second, first) };
        let (start, added) = (form(self, short.0), step(self, short.0, long.0));
        if start.parts.is_empty() || start.parts.len() + added.parts.len() != length(long.0) {
            return None;
        }
        let (added, zero) = (self.sub(long.0, short.0), self.constant(0, width));
        let added = self.select(long.1, added, zero);
        Some(start.plus(1, &form(self, added)))
    }
}
