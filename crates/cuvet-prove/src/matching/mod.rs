//! Follows the SASS, and finds for each of its effects the effects of the PTX that it carries out.
//!
//! An effect's operands must be equal wherever it happens, and it must come after all that it conflicts with. It then
//! gets the results of the PTX's, so that what follows is again made of the same terms.

mod aggregation;
mod kinds;
mod loads;
mod sweeping;
mod variables;

use cuvet_ir::{AsyncOp, Instr, Op, Order};
use rustc_hash::FxHashMap;
use sweeping::Sweeper;
pub(crate) use variables::Guesses;

use crate::context::Context;
use crate::effect::{Effect, Kind, Point};
use crate::solver::Effort;
use crate::terms::{Condition, Node, Operator, Term, Words};
use crate::thread::{Listener, LoopRun, Run, Variable};
use crate::trace::{Entry, Trace, unknown_results};
use crate::{Assumption, Level, Mismatch, Obstacle};

/// How many effects of the PTX are tried in vain for one of the SASS.
const MAX_MISSES: usize = 6;

pub(crate) struct Matcher<'a> {
    trace: &'a [Entry],
    ptx: &'a Run,
    guesses: &'a Guesses,
    /// Where the PTX is within its bounds and well defined. Nothing else is of interest.
    covered: Condition,
    /// How many predicates there were before the SASS ran.
    ptx_variables: u32,
    /// For each effect of the PTX, where the SASS has carried it out.
    done: Vec<Condition>,
    /// For each loop of the SASS, the number of the PTX's.
    loops: FxHashMap<usize, usize>,
    sweeper: Sweeper,
    /// The warp operations that the SASS has on its own account, by their first result.
    own_exchanges: FxHashMap<Term, Effect>,
    last_fence: Option<Effect>,
    aggregates: Vec<aggregation::Aggregate>,
    /// Why an aggregated atomic is not the PTX's, which says more than that its leader's is not.
    aggregate_mismatch: Option<Obstacle>,
    choices: Vec<variables::Choice>,
}

/// The effects of the PTX that one of the SASS carries out.
struct Counterparts {
    /// By index, each with its condition.
    found: Vec<(usize, Condition)>,
    /// Where it carries out none.
    rest: Condition,
    /// Where the likeliest one has other operands.
    difference: Option<(Condition, [Term; 2])>,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(cx: &mut Context, trace: &'a Trace, ptx: &'a Run, guesses: &'a Guesses) -> Self {
        let excluded = cx.terms.logic.or(ptx.beyond_bounds, ptx.faults);
        let covered = cx.terms.logic.not(excluded);
        let (loops, own_exchanges, aggregates, choices) = Default::default();
        Self {
            trace: &trace.entries,
            ptx,
            guesses,
            covered,
            ptx_variables: cx.terms.logic.variable_count(),
            done: vec![Condition::FALSE; trace.entries.len()],
            loops,
            sweeper: Sweeper::new(cx, &trace.values, covered),
            own_exchanges,
            last_fence: None,
            aggregates,
            aggregate_mismatch: None,
            choices,
        }
    }

    fn never(&self, cx: &mut Context, condition: Condition, effort: Effort) -> bool {
        let condition = cx.terms.logic.and(condition, self.covered);
        cx.is_impossible(condition, effort)
    }

    /// Of a value of the PTX, and one of the SASS.
    fn are_equal(&self, cx: &mut Context, care: Condition, a: Term, b: Term) -> bool {
        let (covered, (defined, a)) = (cx.terms.logic.and(care, self.covered), cx.defined_part(a));
        let covered = cx.terms.logic.and(covered, defined);
        a == b || covered == Condition::FALSE || cx.are_equal(covered, a, b, Effort::Full)
    }

    /// The part of `condition` in which it is the turn of an effect of the PTX.
    fn in_turn(&self, cx: &mut Context, index: usize, mut condition: Condition) -> Condition {
        let entry = &self.trace[index];
        for (position, (other, &done)) in self.trace.iter().zip(&self.done).enumerate() {
            let is_awaited =
                position < index && done != other.effect.condition && kinds::is_required(&other.effect.kind);
            // Nothing waits for a weak load, so it must see for itself that it is not too late.
            let is_past = position > index
                && done != Condition::FALSE
                && entry.effect.kind.is_weak_load()
                && !other.effect.kind.is_weak_load();
            if !(is_awaited || is_past) || !entry.conflicts_with(cx, other) {
                continue;
            }
            let blocked = if is_past { done } else { cx.terms.logic.without(other.effect.condition, done) };
            if !cx.terms.logic.overlap(condition, blocked) || loads::are_apart(cx, entry, other) {
                continue;
            }
            condition = cx.terms.logic.without(condition, blocked);
            if condition == Condition::FALSE {
                break;
            }
        }
        condition
    }

    /// The effects of the PTX that may be meant, the likeliest first, each with the operands that must be equal.
    fn candidates(&self, cx: &mut Context, effect: &Effect) -> Vec<(usize, Vec<[Term; 2]>)> {
        let mut ranked = Vec::new();
        for (index, entry) in self.trace.iter().enumerate() {
            let (theirs, done) = (entry.effect.condition, self.done[index]);
            if done == theirs && !effect.kind.is_repeatable() {
                continue;
            }
            let Some(pairs) = self.operand_pairs(&entry.effect, effect) else { continue };
            let agreement = pairs.iter().fold(u64::MAX, |all, &[a, b]| {
                let defined = cx.defined_part(a).0;
                all & (cx.terms.agreement(a, b) | !cx.terms.logic.samples(defined))
            });
            let logic = &mut cx.terms.logic;
            let together = logic.samples(theirs) & logic.samples(effect.condition);
            if agreement == 0 && effect.kind.is_repeatable() || !logic.overlap(theirs, effect.condition) {
                continue;
            }
            let is_same = pairs.iter().all(|[a, b]| a == b);
            let is_nested = logic.implies(effect.condition, theirs) || logic.implies(theirs, effect.condition);
            let rank = (
                effect.kind.place().is_some() && pairs[0][0] != pairs[0][1],
                !is_same && effect.kind.is_repeatable(),
                together & !agreement != 0,
                done == theirs,
                !is_nested && together == 0,
                agreement.count_zeros(),
            );
            ranked.push((rank, index, pairs));
        }
        ranked.sort_unstable_by_key(|candidate| (candidate.0, candidate.1));
        ranked.into_iter().map(|candidate| (candidate.1, candidate.2)).collect()
    }

    fn counterparts(&self, cx: &mut Context, effect: &Effect) -> Counterparts {
        let (mut result, mut misses) =
            (Counterparts { found: Vec::new(), rest: effect.condition, difference: None }, 0);
        for (index, pairs) in self.candidates(cx, effect) {
            let mut region = cx.terms.logic.and(result.rest, self.trace[index].effect.condition);
            if !effect.kind.is_repeatable() {
                region = cx.terms.logic.without(region, self.done[index]);
            }
            region = if region == Condition::FALSE { region } else { self.in_turn(cx, index, region) };
            if region == Condition::FALSE {
                continue;
            } else if let Some(&unequal) = pairs.iter().find(|&&[a, b]| !self.are_equal(cx, region, a, b)) {
                result.difference.get_or_insert((region, unequal));
                misses += 1;
                if misses < MAX_MISSES { continue } else { break }
            }
            result.found.push((index, region));
            result.rest = cx.terms.logic.without(result.rest, region);
            if self.never(cx, result.rest, Effort::Light) {
                result.rest = Condition::FALSE;
                break;
            }
        }
        if !result.found.is_empty() && !effect.kind.is_weak_load() && self.never(cx, result.rest, Effort::Full) {
            result.rest = Condition::FALSE;
        }
        result
    }

    /// Notes that they have been carried out, and gives their results.
    fn carry_out(&mut self, cx: &mut Context, effect: &Effect, counterparts: &Counterparts) -> Vec<Term> {
        for &(index, region) in &counterparts.found {
            let pairs = self.operand_pairs(&self.trace[index].effect, effect).unwrap_or_default();
            pairs.into_iter().filter(|[a, b]| a != b).for_each(|pair| self.sweeper.note_equal(cx, pair, region));
            let (condition, done) = (self.trace[index].effect.condition, cx.terms.logic.or(self.done[index], region));
            let left = cx.terms.logic.without(condition, done);
            let is_done = !effect.kind.is_weak_load() && self.never(cx, left, Effort::Light);
            self.done[index] = if is_done { condition } else { done };
        }
        let mut own = unknown_results(cx, effect);
        for (word, own) in own.iter_mut().enumerate() {
            let theirs = |&(index, region): &(usize, _)| Some((*self.trace[index].results.get(word)?, region));
            let mut cases: Vec<_> = counterparts.found.iter().filter_map(theirs).collect();
            if counterparts.rest != Condition::FALSE || cases.len() < counterparts.found.len().max(1) {
                cases.push((*own, Condition::TRUE));
            }
            *own = cx.terms.first_of(&cases, effect.condition);
        }
        own
    }

    fn mismatch(&self, cx: &mut Context, effect: &Effect, counterparts: &Counterparts) -> Obstacle {
        let condition = match counterparts.difference {
            Some((region, [a, b])) => {
                let are_equal = cx.terms.equal(a, b);
                cx.terms.logic.without(region, are_equal)
            }
            None => counterparts.rest,
        };
        let condition = cx.terms.logic.and(condition, self.covered);
        Obstacle::Mismatch(Mismatch { level: Level::Sass, point: effect.point, noun: effect.kind.noun(), condition })
    }

    fn follow(&mut self, cx: &mut Context, mut effect: Effect) -> Result<Vec<Term>, Obstacle> {
        if effect.condition == Condition::FALSE || effect.kind == Kind::WarpSync && self.has_known_mask(cx, &effect) {
            return Ok(Vec::new());
        } else if let Some(results) = self.shared_out(cx, &effect) {
            return Ok(results);
        }
        // A mask that is limited to the active lanes is the whole mask, if the warp has converged.
        if let (Kind::Exchange { has_mask: true, .. }, Some(Some(mask))) = (&effect.kind, effect.operands.last_mut())
            && let Node::Binary(Operator::And, members, active) = *cx.terms.node(*mask)
            && self.own_exchanges.contains_key(&active)
        {
            *mask = members;
        }
        let counterparts = self.counterparts(cx, &effect);
        if matches!(effect.kind, Kind::Fence(_)) {
            self.last_fence = Some(effect.clone());
        }
        match (&effect.kind, &counterparts.found[..], counterparts.rest == Condition::FALSE) {
            (Kind::Exchange { .. }, _, true) => cx.assume(Assumption::Convergence),
            (Kind::Exchange { .. }, ..) => {
                let results = unknown_results(cx, &effect);
                self.own_exchanges.extend(results.first().map(|&first| (first, effect)));
                return Ok(results);
            }
            (Kind::LoopEntry(number, _), &[(index, _)], true) => {
                if let Kind::LoopEntry(theirs, _) = self.trace[index].effect.kind {
                    self.loops.insert(*number, theirs);
                }
            }
            (Kind::LoopEntry(..), [_, _, ..], _) => return Err(self.mismatch(cx, &effect, &counterparts)),
            (Kind::Fence(_) | Kind::Other(Op::ProxyFence(..) | Op::Async(AsyncOp::Wait { .. })), ..) | (_, _, true) => {
            }
            _ if self.never(cx, counterparts.rest, Effort::Full) => {}
            _ => return self.unmatched(cx, &effect, &counterparts),
        }
        self.check_alignment(cx, &effect, &counterparts)?;
        Ok(self.carry_out(cx, &effect, &counterparts))
    }

    /// For an effect that may still be several of the PTX's, or a warp's worth of them.
    fn unmatched(
        &mut self,
        cx: &mut Context,
        effect: &Effect,
        counterparts: &Counterparts,
    ) -> Result<Vec<Term>, Obstacle> {
        let done = self.done.clone();
        let results = match effect.kind {
            Kind::Atomic(..) => self.aggregated(cx, effect),
            Kind::Store(_) => self.store_in_halves(cx, effect).then(Vec::new),
            _ => None,
        };
        results.ok_or_else(|| {
            self.done = done;
            self.aggregate_mismatch.take().unwrap_or_else(|| self.mismatch(cx, effect, counterparts))
        })
    }

    /// The header of the PTX's loop that the SASS was due to enter or to go round when it went astray.
    pub(crate) fn awaited_loop(&self, cx: &mut Context, astray: Condition) -> Option<usize> {
        self.trace.iter().zip(&self.done).find_map(|(entry, &done)| {
            let (Kind::LoopEntry(number, _) | Kind::LoopTurn(number)) = entry.effect.kind else { return None };
            let run = &self.ptx.loops[number];
            (done != entry.effect.condition && cx.terms.logic.overlap(run.entered, astray)).then_some(run.key.0)
        })
    }

    /// Checks that the SASS has left nothing out, and has done nothing that cannot be followed.
    pub(crate) fn finish(&self, cx: &mut Context, sass: &Run) -> Result<(), Obstacle> {
        for (Entry { effect, .. }, &done) in self.trace.iter().zip(&self.done) {
            // A lane that stays away from an exchange changes what the others get.
            let is_begun = matches!(effect.kind, Kind::Exchange { .. }) && done != Condition::FALSE;
            let left = cx.terms.logic.without(effect.condition, done);
            if (is_begun || kinds::is_required(&effect.kind)) && !self.never(cx, left, Effort::Full) {
                let condition = cx.terms.logic.and(left, self.covered);
                return Err(Obstacle::Mismatch(Mismatch {
                    level: Level::Ptx,
                    point: effect.point,
                    noun: effect.kind.noun(),
                    condition,
                }));
            }
            match effect.kind {
                Kind::WarpSync => cx.assume(Assumption::Convergence),
                Kind::Fence(Order::Acquire(_)) => cx.assume(Assumption::Caches),
                _ if effect.kind.place().is_some_and(|place| place.access.order.acquires()) => {
                    cx.assume(Assumption::Caches)
                }
                _ => {}
            }
        }
        if !self.never(cx, sass.beyond_bounds, Effort::Full) {
            return Err(Obstacle::LongerLoop);
        }
        if self.never(cx, sass.faults, Effort::Full) {
            Ok(())
        } else {
            Err(Obstacle::Astray(cx.terms.logic.and(sass.faults, self.covered)))
        }
    }
}

impl Listener for Matcher<'_> {
    fn effects(&mut self, cx: &mut Context, effects: Vec<Effect>) -> Result<Vec<Term>, Obstacle> {
        if effects.iter().all(|effect| effect.kind.is_weak_load()) {
            return self.loads(cx, &effects);
        }
        effects.into_iter().try_fold(Vec::new(), |results, effect| Ok([results, self.follow(cx, effect)?].concat()))
    }

    fn computed(&mut self, cx: &mut Context, _: Point, _: &Instr, _: &[Term], results: Words) -> Words {
        results.into_iter().map(|result| self.sweeper.counterpart(cx, result)).collect()
    }

    fn merged(&mut self, cx: &mut Context, value: Term, care: Condition) -> Term {
        self.sweeper.merged(cx, value, care)
    }

    fn header_value(&mut self, cx: &mut Context, run: &LoopRun, variable: &Variable) -> Term {
        self.guess(cx, run, variable)
    }

    fn is_excluded(&mut self, cx: &mut Context, condition: Condition, is_turn: bool) -> bool {
        // Only a test of the SASS's own can lead where the PTX does not go, as into a loop that ptxas has unrolled.
        let is_own = self.covered != Condition::TRUE && cx.terms.logic.is_newer_than(condition, self.ptx_variables);
        match is_turn || is_own {
            true => self.never(cx, condition, if is_own { Effort::Full } else { Effort::Light }),
            false => !cx.terms.logic.overlap(condition, self.covered),
        }
    }
}
