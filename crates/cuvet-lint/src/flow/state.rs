//! What is known at one point of a path, and how paths join.

use std::collections::BTreeMap;

use super::term::{Kind, Term, Traits};
use crate::source::Span;
use crate::tree::Operator;

/// An object and an offset in it, or one of the pseudo-offsets below.
pub(super) type Slot = (u32, i64);

/// The table that the slots not listed come from.
const REST: i64 = i64::MIN + 3;
/// One more than the index of the event that freed the object.
pub(super) const FREED: i64 = i64::MIN;
/// One more than the index of the event that started work on the object which nothing has waited for.
pub(super) const BUSY: i64 = i64::MIN + 1;
/// It is there while an object lives whose destructor fetches the last error.
pub(super) const CHECKS: i64 = i64::MIN + 2;

/// A condition that holds on the way to some code.
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    pub(crate) condition: Term,
    pub(crate) span: Span,
    pub(crate) kind: GuardKind,
}

/// What becomes of the threads for which a guard does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GuardKind {
    /// They stop the program.
    Assertion,
    /// They return from the kernel.
    Exit,
    /// They return from a function that was called.
    Return,
    /// They have left the loop.
    Loop,
    /// They go another way.
    Branch,
}

/// An event whose error, if any, is still to be fetched.
#[derive(Clone)]
pub(super) struct Unchecked {
    pub(super) event: usize,
    pub(super) conditions: Vec<Term>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) slots: BTreeMap<Slot, Term>,
    pub(super) guards: Vec<Guard>,
    pub(super) unchecked: Vec<Unchecked>,
    /// Why no path gets here, if none does.
    pub(super) ended: Option<GuardKind>,
}

pub(super) fn is_mark((_, offset): Slot) -> bool {
    offset < REST
}

impl State {
    pub(super) fn ended(why: GuardKind) -> Self {
        Self { ended: Some(why), ..Self::default() }
    }

    pub(super) fn get(&self, slot @ (object, offset): Slot) -> Term {
        self.slots.get(&slot).cloned().unwrap_or_else(|| match offset {
            FREED | BUSY | CHECKS => Term::constant(0),
            REST => Term::new(Kind::Unknown, ("contents", object), Traits::NONE),
            _ => Term::lookup(self.get((object, REST)), Term::constant(offset.into())),
        })
    }

    pub(super) fn rest(&self, object: u32) -> Term {
        self.get((object, REST))
    }

    pub(super) fn set_rest(&mut self, object: u32, table: Term) {
        self.slots.insert((object, REST), table);
    }

    /// The known slots from `start` on, within `length` bytes if that is known.
    pub(super) fn fields(&self, object: u32, start: i64, length: Option<i64>) -> Vec<(i64, Term)> {
        let start = start.max(REST + 1);
        let end = length.map_or(i64::MAX, |length| start.saturating_add(length));
        self.slots.range((object, start)..(object, end)).map(|((_, offset), value)| (*offset, value.clone())).collect()
    }

    pub(super) fn contents(&self, object: u32) -> Vec<(i64, Term)> {
        self.fields(object, i64::MIN, None)
    }

    pub(super) fn discard(&mut self, object: u32) {
        self.slots.extract_if((object, i64::MIN)..=(object, i64::MAX), |_, _| true).for_each(drop);
    }

    pub(super) fn assume(&mut self, condition: Term, span: Span, kind: GuardKind) {
        let opposite = condition.negated();
        if condition.as_constant() == Some(0) || self.guards.iter().any(|guard| guard.condition == opposite) {
            *self = Self::ended(GuardKind::Assertion);
        }
        if condition.as_constant().is_some() || self.ended.is_some() {
            return;
        }
        // Once a call has failed, an error has been noticed.
        let success = |leaf: &Term| leaf.has(Traits::STATUS).then_some(0);
        let has_failed = condition.has(Traits::STATUS) && condition.evaluate(&success) == Some(0);
        self.unchecked.retain(|launch| !has_failed && !launch.conditions.contains(&opposite));
        self.guards.push(Guard { condition, span, kind });
    }

    /// The state in which either this path or `other` was taken. `coin` decides where the guards do not.
    pub(super) fn join(mut self, other: Self, coin: Term) -> Self {
        match (self.ended, other.ended) {
            (Some(one), Some(other)) => return Self::ended(one.max(other)),
            (Some(_), None) => return other,
            (None, Some(_)) => return self,
            (None, None) => {}
        }
        let shared =
            self.guards.iter().zip(&other.guards).take_while(|(one, other)| one.condition == other.condition).count();
        let (ours, theirs) = (self.guards.split_off(shared), &other.guards[shared..]);
        let opposed =
            ours.first().zip(theirs.first()).is_some_and(|(one, other)| one.condition.opposes(&other.condition));
        let choice = match (&ours[..], theirs) {
            ([first, ..], _) if opposed => first.condition.clone(),
            ([], []) => coin,
            ([], _) => conjunction(theirs).negated(),
            _ => conjunction(&ours),
        };
        let escapes = ours.iter().chain(theirs).filter(|guard| guard.kind != GuardKind::Assertion);
        let later = ours.iter().skip(1).chain(theirs.iter().skip(1)).filter(|guard| guard.kind != GuardKind::Assertion);
        let reason =
            if opposed { later.max_by_key(|guard| guard.kind) } else { escapes.max_by_key(|guard| guard.kind) };
        if let Some(reason) = reason {
            let condition = Term::binary(Operator::Or, conjunction(&ours), conjunction(theirs));
            self.guards.extend(condition.as_constant().is_none().then(|| Guard { condition, ..reason.clone() }));
        }

        let differing = self.differences(&other);
        let chosen: Vec<_> = differing
            .into_iter()
            .map(|slot| (slot, Term::select(choice.clone(), self.get(slot), other.get(slot))))
            .collect();
        self.slots.extend(chosen);
        for launch in other.unchecked {
            if self.unchecked.iter().all(|known| known.event != launch.event) {
                self.unchecked.push(launch);
            }
        }
        self
    }

    pub(super) fn differences(&self, other: &Self) -> Vec<Slot> {
        let changed = self.slots.iter().filter(|(slot, value)| other.slots.get(slot) != Some(value));
        let added = other.slots.keys().filter(|slot| !self.slots.contains_key(slot));
        changed.map(|(slot, _)| slot).chain(added).copied().collect()
    }
}

fn conjunction(guards: &[Guard]) -> Term {
    let conditions =
        guards.iter().filter(|guard| guard.kind != GuardKind::Assertion).map(|guard| guard.condition.clone());
    conditions.reduce(|all, next| Term::binary(Operator::And, all, next)).unwrap_or(Term::constant(1))
}
