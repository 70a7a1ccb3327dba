//! Loops. The first rounds are followed exactly, and one more stands for all the later ones.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::state::{Slot, State, is_mark};
use super::{GuardKind, Interpreter, Kind, Term, Traits};
use crate::tree::{ExprKind, Loop, Operator};

/// A loop that doubles or halves its counter is followed exactly for this many rounds.
const MAX_EXACT_ROUNDS: u32 = 12;
/// Enough for a loop that allocates a few buffers.
const EXACT_HOST_ROUNDS: u32 = 4;
const MAX_ATTEMPTS: u32 = 4;

/// How a slot changes from round to round.
struct Change {
    step: Option<Term>,
    traits: Traits,
}

impl<'t> Interpreter<'t> {
    pub(super) fn repeat(&mut self, repeat: &'t Loop) {
        let outer = (std::mem::take(&mut self.frame.breaks), std::mem::take(&mut self.frame.continues));
        let (entry, newest) = (self.state.clone(), self.names_used);
        let scales = |kind: &ExprKind| {
            use Operator::*;
            matches!(kind, ExprKind::Assign { operator: Some(Multiply | Divide | ShiftLeft | ShiftRight), .. })
        };
        let is_short = repeat.step.as_ref().is_some_and(|step| scales(&step.kind));
        let mut changes = BTreeMap::new();
        // A macro's `do { } while (0)` is no loop.
        let is_once =
            repeat.condition.as_ref().is_some_and(|test| matches!(test.without_casts().kind, ExprKind::Integer(0)));
        self.loops += u32::from(!is_once);
        for rounds in 1.. {
            let before = self.state.clone();
            self.round(repeat);
            if self.state.ended.is_some() {
                break;
            }
            match self.peek(repeat) {
                Some(0) => break,
                Some(_) if is_short && rounds < MAX_EXACT_ROUNDS && self.steps < self.allowance() / 2 => continue,
                Some(_) if !self.on_device() && rounds < EXACT_HOST_ROUNDS && self.steps < self.allowance() / 20 => {
                    continue;
                }
                _ => changes = self.later_rounds(repeat, &before, newest),
            }
            break;
        }
        self.loops -= u32::from(!is_once);
        let exits = std::mem::take(&mut self.frame.breaks);
        let guards = exits.iter().flat_map(|exit| exit.guards.iter().skip(entry.guards.len()));
        let trip_count = Traits::of(guards.map(|guard| &guard.condition));
        exits.into_iter().for_each(|exit| self.join(exit));
        self.reconverge(&entry);
        for (slot, change) in changes {
            let value = self.blurred(&entry.get(slot), &self.state.get(slot), change.traits | trip_count);
            self.state.slots.insert(slot, value);
        }
        (self.frame.breaks, self.frame.continues) = outer;
    }

    /// Returns the condition.
    fn round(&mut self, repeat: &'t Loop) -> Option<Term> {
        let before = if repeat.tests_first { self.test(repeat) } else { None };
        self.scoped(|this| this.statement(&repeat.body));
        for state in std::mem::take(&mut self.frame.continues) {
            self.join(state);
        }
        if let Some(step) = repeat.step.as_ref().filter(|_| self.state.ended.is_none()) {
            self.value(step);
        }
        if repeat.tests_first { before } else { self.test(repeat) }
    }

    fn test(&mut self, repeat: &'t Loop) -> Option<Term> {
        let written = repeat.condition.as_ref().filter(|_| self.state.ended.is_none())?;
        let condition = self.value(written).truth();
        match condition.as_constant() {
            Some(0) => {
                let exit = self.leave(GuardKind::Assertion);
                self.frame.breaks.push(exit);
            }
            Some(_) => {}
            None => {
                let mut exit = self.state.clone();
                exit.assume(condition.negated(), written.span, GuardKind::Loop);
                self.frame.breaks.push(exit);
                self.state.assume(condition.clone(), written.span, GuardKind::Loop);
            }
        }
        Some(condition)
    }

    /// The next round's condition, if it is a constant.
    fn peek(&mut self, repeat: &'t Loop) -> Option<i128> {
        let written = repeat.condition.as_ref().filter(|_| repeat.tests_first)?;
        let (state, events) = (self.state.clone(), self.events.len());
        let condition = self.value(written).as_constant();
        if condition != Some(0) {
            self.state = state;
            self.events.truncate(events);
        }
        condition
    }

    /// Tries a round with all that changes unknown, until nothing else turns out to change.
    fn later_rounds(&mut self, repeat: &'t Loop, before: &State, newest: u32) -> BTreeMap<Slot, Change> {
        let outlives = |slot: &Slot| slot.0 <= newest && !is_mark(*slot);
        let after = self.state.clone();
        let mut changes = BTreeMap::new();
        // A global's object may be newer than the loop, but none that is has a slot before it.
        let lasting = |this: &Self, slot: &Slot| {
            outlives(slot) || (!is_mark(*slot) && this.globals.values().any(|global| global.id == slot.0))
        };
        for slot in before.differences(&after).into_iter().filter(|slot| lasting(self, slot)) {
            let (old, new) = (before.get(slot), after.get(slot));
            changes.insert(slot, Change { step: step_between(&old, &new), traits: Traits::of([&old, &new]) });
        }
        let (events, breaks, returns) = (self.events.len(), self.frame.breaks.len(), self.frame.returns.len());
        for _ in 0..if self.steps < self.allowance() * 2 { MAX_ATTEMPTS } else { 0 } {
            let last = Rc::new(Cell::new(None));
            let iteration = Term::new(Kind::Iteration(last.clone()), self.fresh_name(), Traits::ITERATION);
            for (slot, change) in &changes {
                let value = match &change.step {
                    Some(step) => {
                        let advance = Term::binary(Operator::Multiply, iteration.clone(), step.clone());
                        Term::binary(Operator::Add, before.get(*slot), advance)
                    }
                    None => self.blurred(&before.get(*slot), &after.get(*slot), change.traits),
                };
                self.state.slots.insert(*slot, value);
            }
            let start = self.state.clone();
            let condition = self.round(repeat);
            let mut is_stable = true;
            let touched = if self.state.ended.is_none() { start.differences(&self.state) } else { Vec::new() };
            for slot in touched.into_iter().filter(|slot| lasting(self, slot)) {
                let (old, new) = (start.get(slot), self.state.get(slot));
                let holds = |change: &Change| match &change.step {
                    Some(step) => step_between(&old, &new).as_ref() == Some(step),
                    None => old.varies() || !new.varies(),
                };
                if old != new && !changes.get(&slot).is_some_and(holds) {
                    changes.insert(slot, Change { step: None, traits: Traits::of([&old, &new]) });
                    is_stable = false;
                }
            }
            if is_stable {
                last.set(condition.as_ref().and_then(|condition| self.last_round(condition, &iteration)));
                if repeat.condition.is_none() {
                    self.leave(GuardKind::Assertion);
                }
                return changes;
            }
            self.state = after.clone();
            self.events.truncate(events);
            self.frame.breaks.truncate(breaks);
            self.frame.returns.truncate(returns);
            self.frame.gotos.iter_mut().for_each(|(_, state)| state.unchecked.retain(|launch| launch.event < events));
        }
        changes
    }

    /// A value of which only the traits are known, and the object if it is a pointer that stays in one.
    fn blurred(&mut self, old: &Term, new: &Term, traits: Traits) -> Term {
        let unknown = self.unknown(traits | Traits::UNFOLLOWED);
        match (old.as_address(), new.as_address()) {
            (Some((one, _)), Some((other, _))) if one.id == other.id => Term::address(one.clone(), unknown),
            _ => unknown,
        }
    }

    /// The last round that the first thread goes through.
    fn last_round(&self, condition: &Term, iteration: &Term) -> Option<i128> {
        let geometry = self.geometry.clone().unwrap_or_default();
        let scenario = geometry.first();
        let holds = |round| {
            let leaf = |leaf: &Term| if leaf == iteration { Some(round) } else { scenario.value(leaf, 0) };
            condition.evaluate(&leaf).map(|value| value != 0)
        };
        let (mut low, mut high) = (1, 1 << 24);
        if !holds(low)? || holds(high)? {
            return None;
        }
        while high - low > 1 {
            let middle = (low + high) / 2;
            *(if holds(middle)? { &mut low } else { &mut high }) = middle;
        }
        Some(low)
    }
}

/// What was added to `old` to give `new`, if that could be the same in every round.
fn step_between(old: &Term, new: &Term) -> Option<Term> {
    let step = match (old.kind(), new.kind()) {
        (Kind::Constant(old), Kind::Constant(new)) => Term::constant(new.checked_sub(*old)?),
        (Kind::Address(one, old), Kind::Address(other, new)) if one.id == other.id => step_between(old, new)?,
        (_, Kind::Binary(Operator::Add, base, step)) if base == old => step.clone(),
        (_, Kind::Binary(Operator::Subtract, base, step)) if base == old => {
            Term::binary(Operator::Subtract, Term::constant(0), step.clone())
        }
        (_, Kind::Wrapped { bits: 32.., value, .. }) => step_between(old, value)?,
        (Kind::Constant(0), _) => new.clone(),
        _ => return None,
    };
    (!step.has(Traits::MEMORY | Traits::UNFOLLOWED)).then_some(step)
}
