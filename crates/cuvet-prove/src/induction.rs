//! Finds induction variables: those to which each turn of a loop adds the same amount.
//!
//! Both levels write them in terms of one count of turns, so it does not matter which of them ptxas has kept.

use crate::Obstacle;
use crate::context::Context;
use crate::effect::Effect;
use crate::solver::Effort;
use crate::terms::{Condition, Dependence, Rewriter, Term};
use crate::thread::{Listener, LoopRun, Run, Step, Strategy, Variable};
use crate::trace::{unknown_results, unknown_variable};

/// Runs a level on its own, with an unknown for each result and for each variable.
pub(crate) struct Alone;

impl Listener for Alone {
    fn effects(&mut self, cx: &mut Context, effects: Vec<Effect>) -> Result<Vec<Term>, Obstacle> {
        Ok(effects.iter().flat_map(|effect| unknown_results(cx, effect)).collect())
    }

    fn header_value(&mut self, cx: &mut Context, _: &LoopRun, variable: &Variable) -> Term {
        unknown_variable(cx, variable)
    }
}

/// What is added to the words of a value, if that is the same throughout the launch.
fn step_of(cx: &mut Context, words: &[&Variable]) -> Option<Term> {
    let terms = &mut cx.terms;
    let [value, next] = [|it: &Variable| it.value, |it: &Variable| it.next].map(|word| match words {
        [low, high] => terms.join(word(low), word(high)),
        _ => word(words[0]),
    });
    // The difference may be written with the variable, though it does not depend on it.
    let (zero, step) = (terms.word(0), terms.sub(next, value));
    let step = match terms.depends_on(step, Dependence::STATE) {
        true if !terms.normal_form_depends_on(step, Dependence::STATE) => {
            Rewriter::new(Condition::TRUE, words.iter().map(|it| (it.value, zero))).term(terms, next)
        }
        _ => step,
    };
    (!terms.depends_on(step, Dependence::STATE) && terms.add(value, step) == next).then_some(step)
}

/// From a run of the level [`Alone`].
pub(crate) fn find_steps(cx: &mut Context, run: &Run, strategy: &mut Strategy) {
    for LoopRun { key, variables, .. } in &run.loops {
        let mut add = |step: Step| {
            strategy.steps.extend([step.low].into_iter().chain(step.high).map(|it| ((key.clone(), it), step)))
        };
        let single: Vec<_> = variables
            .iter()
            .map(|variable| {
                let is_old = |case: &(Term, Condition)| case.0 == variable.initial || case.0 == variable.value;
                let is_kept = cx.terms.cases(variable.next).iter().all(is_old) && variable.initial != cx.undefined;
                if is_kept {
                    Some(cx.terms.word(0))
                } else {
                    step_of(cx, &[variable]).filter(|_| !variable.is_predicate)
                }
            })
            .collect();
        for (low, amount) in variables.iter().zip(&single).filter_map(|(low, amount)| Some((low, (*amount)?))) {
            add(Step { low: low.register, high: None, amount });
            for (high, _) in variables.iter().zip(&single).filter(|(high, own)| own.is_none() && !high.is_predicate) {
                if let Some(amount) = step_of(cx, &[low, high]) {
                    add(Step { low: low.register, high: Some(high.register), amount });
                }
            }
        }
    }
}

/// Forgets the steps that a run does not bear out. Gives whether there were any.
pub(crate) fn drop_wrong_steps(cx: &mut Context, run: &Run, strategy: &mut Strategy) -> bool {
    let before = strategy.steps.len();
    for LoopRun { key, variables, repeats, .. } in &run.loops {
        for variable in variables {
            if variable.stepped.is_some_and(|stepped| !cx.are_equal(*repeats, stepped, variable.next, Effort::Full)) {
                strategy.steps.remove(&(key.clone(), variable.register));
            }
        }
    }
    strategy.steps.len() < before
}
