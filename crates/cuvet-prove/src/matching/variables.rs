//! Relates the variables of a loop of the SASS to those of the PTX's.
//!
//! A variable is guessed to be one that starts out the same. If the next turn does not bear that out, the guess is
//! struck off and both levels run again (Flanagan and Leino's Houdini, 2001).

use rustc_hash::FxHashSet;

use super::Matcher;
use crate::context::Context;
use crate::solver::Effort;
use crate::terms::{Condition, Operator, Term};
use crate::thread::{LoopKey, LoopRun, Run, Variable};
use crate::trace::unknown_variable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Relation {
    Same,
    /// Of predicates.
    Opposite,
    /// The SASS's is greater by this.
    Offset(u32),
}

/// The guesses that have failed: a loop and register of the SASS, and a register of the PTX.
#[derive(Default)]
pub(crate) struct Guesses {
    failed: FxHashSet<(LoopKey, u32, u32, Relation)>,
    /// Whether the SASS ran on one of them.
    pub(crate) was_used: bool,
}

impl Guesses {
    pub(crate) fn strike_off(&mut self, failed: Guesses) {
        self.failed.extend(failed.failed);
    }
}

/// What a variable of the SASS may be. It runs as the first.
pub(super) struct Choice {
    sass_loop: usize,
    register: u32,
    candidates: Vec<(Variable, Relation)>,
}

impl Relation {
    fn apply(self, cx: &mut Context, value: Term) -> Term {
        match self {
            Relation::Same => value,
            Relation::Opposite => cx.terms.with_constant(Operator::Xor, value, 1),
            Relation::Offset(amount) => cx.terms.with_constant(Operator::Add, value, amount.into()),
        }
    }
}

impl Matcher<'_> {
    pub(super) fn guess(&mut self, cx: &mut Context, run: &LoopRun, variable: &Variable) -> Term {
        let others = self.loops.get(&run.number).map_or(&[][..], |&number| &self.ptx.loops[number].variables);
        let (entered, mut ranked) = (cx.terms.logic.and(run.entered, self.covered), Vec::new());
        for other in others {
            let offset = cx.terms.sub(variable.initial, other.initial);
            let offset = cx
                .terms
                .as_constant(offset)
                .filter(|&offset| offset != 0 && cx.terms.as_constant(other.initial).is_none());
            let relations = [
                Some(Relation::Same),
                other.is_predicate.then_some(Relation::Opposite),
                offset.map(|it| Relation::Offset(it as u32)),
            ];
            for relation in relations.into_iter().flatten() {
                if self.guesses.failed.contains(&(run.key.clone(), variable.register, other.register, relation)) {
                    continue;
                }
                let (defined, initial) = cx.defined_part(other.initial);
                let (expected, is_open) = (relation.apply(cx, initial), defined == Condition::FALSE);
                let entered = cx.terms.logic.and(entered, defined);
                let is_likely =
                    expected == variable.initial || cx.terms.agreement(expected, variable.initial).count_ones() > 4;
                if is_open || is_likely && cx.are_equal(entered, expected, variable.initial, Effort::Light) {
                    let is_odd = relation != Relation::Same && relation != Relation::Opposite;
                    let rank = (is_open, is_odd, other.is_predicate != variable.is_predicate, other.stepped.is_some());
                    ranked.push((rank, (*other, relation)));
                }
            }
        }
        ranked.sort_by_key(|candidate| candidate.0);
        let candidates: Vec<_> = ranked.into_iter().map(|candidate| candidate.1).collect();
        let Some(&(first, relation)) = candidates.first() else { return unknown_variable(cx, variable) };
        self.choices.push(Choice { sass_loop: run.number, register: variable.register, candidates });
        relation.apply(cx, first.value)
    }

    /// The guesses that the next turn does not bear out.
    pub(crate) fn failed_guesses(&self, cx: &mut Context, sass: &Run) -> Guesses {
        let mut failed = Guesses::default();
        for Choice { sass_loop, register, candidates } in &self.choices {
            let run = &sass.loops[*sass_loop];
            let own =
                run.variables.iter().find(|variable| variable.register == *register).map_or(cx.undefined, |it| it.next);
            for (rank, &(other, relation)) in candidates.iter().enumerate() {
                let (defined, next) = cx.defined_part(other.next);
                let (expected, repeats) = (relation.apply(cx, next), cx.terms.logic.and(run.repeats, defined));
                let differs = cx.terms.logic.samples(repeats) & !cx.terms.agreement(expected, own) != 0;
                if if rank == 0 {
                    !self.are_equal(cx, repeats, expected, own)
                } else {
                    differs || cx.terms.agreement(expected, own) == 0
                } {
                    failed.failed.insert((run.key.clone(), *register, other.register, relation));
                    failed.was_used |= rank == 0;
                }
            }
        }
        failed
    }
}
