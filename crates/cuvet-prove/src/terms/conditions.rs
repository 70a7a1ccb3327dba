//! Comparisons, as decision diagrams over predicates.
//!
//! A new comparison is written in terms of the earlier ones of the same terms, so that the diagrams know that `x < 3`
//! implies `x < 5`, and that just one of `x < y`, `x == y` and `x > y` holds.

use std::ops::Bound::{Excluded, Unbounded};

use super::{Condition, Operator, Term, Terms, Words, ones};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Predicate {
    /// Unsigned.
    Below(Term, u128),
    Less {
        signed: bool,
        a: Term,
        b: Term,
    },
}

impl Terms {
    /// The terms that a condition compares.
    pub(crate) fn compared_in(&self, condition: Condition) -> Words {
        let mut terms = Words::new();
        for predicate in self.logic.support(condition) {
            match predicate {
                Predicate::Below(term, _) => terms.push(term),
                Predicate::Less { a, b, .. } => terms.extend([a, b]),
            }
        }
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    fn variable(&mut self, predicate: Predicate) -> Condition {
        self.logic.variable(predicate, self.sample_predicate(predicate))
    }

    fn below(&mut self, term: Term, limit: u128) -> Condition {
        let (least, greatest) = self.bounds(term);
        if limit <= least || limit > greatest {
            return if limit <= least { Condition::FALSE } else { Condition::TRUE };
        }
        let known = self.thresholds.entry(term).or_default();
        if let Some(&condition) = known.get(&limit) {
            return condition;
        }
        let lower = known.range(..limit).next_back().map_or(Condition::FALSE, |entry| *entry.1);
        let upper = known.range((Excluded(limit), Unbounded)).next().map_or(Condition::TRUE, |entry| *entry.1);
        let own = self.variable(Predicate::Below(term, limit));
        let condition = self.logic.choose(own, upper, lower);
        self.thresholds.entry(term).or_default().insert(limit, condition);
        condition
    }

    /// Whether a word is one of the `count` values from `start` on, which wrap around.
    pub(crate) fn within(&mut self, word: Term, start: u128, count: u128) -> Condition {
        let all = ones(self.width(word));
        let holds = |value: u128| value.wrapping_sub(start) & all < count;
        let (cases, (least, greatest)) = (self.cases(word), self.bounds(word));
        if cases.iter().all(|case| self.as_constant(case.0).is_some()) {
            let holding: Vec<_> = cases.iter().filter(|case| holds(self.bounds(case.0).0)).collect();
            return holding.into_iter().fold(Condition::FALSE, |any, case| self.logic.or(any, case.1));
        }
        let is_inside = |edge: u128| (least + 1..=greatest).contains(&(edge & all));
        if count == 0 || count > all || !is_inside(start) && !is_inside(start + count) {
            return if holds(least) { Condition::TRUE } else { Condition::FALSE };
        }
        // Words that differ by a constant or by their sign share their thresholds.
        let offset = self.offset_of(word);
        let (mut subject, mut start) =
            (self.with_constant(Operator::Sub, word, offset), start.wrapping_sub(offset) & all);
        if self.facts(subject).normal_form.parts.first().is_some_and(|part| part.1 < 0) {
            let zero = self.constant(0, self.width(word));
            (subject, start) = (self.sub(zero, subject), 1u128.wrapping_sub(start + count) & all);
        }
        let before = self.below(subject, start);
        if start + count <= all + 1 {
            let before_end = self.below(subject, start + count);
            return self.logic.without(before_end, before);
        }
        let wrapped = self.below(subject, (start + count) & all);
        self.logic.choose(before, wrapped, Condition::TRUE)
    }

    pub(crate) fn is_nonzero(&mut self, word: Term) -> Condition {
        let is_zero = self.within(word, 0, 1);
        self.logic.not(is_zero)
    }

    pub(crate) fn equal(&mut self, a: Term, b: Term) -> Condition {
        if self.width(a) == 64 {
            let ([a_low, a_high], [b_low, b_high]) = (self.split(a), self.split(b));
            let (low, high) = (self.equal(a_low, b_low), self.equal(a_high, b_high));
            return self.logic.and(low, high);
        }
        match (self.as_constant(a), self.as_constant(b)) {
            (_, Some(value)) => self.within(a, value, 1),
            (Some(value), _) => self.within(b, value, 1),
            _ if self.bounds(a).1 < self.bounds(b).0 || self.bounds(b).1 < self.bounds(a).0 => Condition::FALSE,
            _ => self.compare_cases(a, b, Self::equal).unwrap_or_else(|| {
                let difference = self.sub(a, b);
                self.within(difference, 0, 1)
            }),
        }
    }

    /// For two words with two values each, such as predicates.
    fn compare_cases(
        &mut self,
        a: Term,
        b: Term,
        compare: impl Fn(&mut Self, Term, Term) -> Condition,
    ) -> Option<Condition> {
        let (condition, cases) = self.two_constants(a).filter(|_| self.two_constants(b).is_some())?;
        let [yes, no] = cases.map(|case| compare(self, case, b));
        Some(self.logic.choose(condition, yes, no))
    }

    pub(crate) fn less(&mut self, signed: bool, a: Term, b: Term) -> Condition {
        if self.width(a) == 64 {
            let ([a_low, a_high], [b_low, b_high]) = (self.split(a), self.split(b));
            let (low, high) = (self.less(false, a_low, b_low), self.less(signed, a_high, b_high));
            let is_tied = self.equal(a_high, b_high);
            return self.logic.choose(is_tied, low, high);
        }
        let (all, of_a, of_b) = (ones(self.width(a)), self.bounds(a), self.bounds(b));
        let signed = signed && of_a.1.max(of_b.1) > all >> 1;
        let lowest = if signed { (all >> 1) + 1 } else { 0 };
        match (self.as_constant(a), self.as_constant(b)) {
            (_, Some(limit)) => return self.within(a, lowest, limit ^ lowest),
            (Some(limit), _) => return self.within(b, (limit + 1) & all, all - (limit ^ lowest)),
            _ if a == b || !signed && of_a.0 >= of_b.1 => return Condition::FALSE,
            _ if !signed && of_a.1 < of_b.0 => return Condition::TRUE,
            _ => {}
        }
        self.compare_cases(a, b, |terms, a, b| terms.less(signed, a, b)).unwrap_or_else(|| {
            let (is_tied, predicate) = (self.equal(a, b), Predicate::Less { signed, a: a.min(b), b: a.max(b) });
            let known = self.orders.get(&predicate).copied();
            let ascends = known.unwrap_or_else(|| self.variable(predicate));
            self.orders.insert(predicate, ascends);
            let holds = if a < b { ascends } else { self.logic.not(ascends) };
            self.logic.without(holds, is_tied)
        })
    }

    /// 1 where the condition holds, and 0 elsewhere.
    pub(crate) fn truth(&mut self, condition: Condition) -> Term {
        let (one, zero) = (self.word(1), self.word(0));
        self.select(condition, one, zero)
    }
}
