//! Weak accesses, which ptxas merges, narrows, moves and makes ahead of need.

use cuvet_ir::Space;

use super::{Counterparts, Matcher};
use crate::context::Context;
use crate::effect::{Effect, Kind, Place};
use crate::solver::Effort;
use crate::terms::{Condition, Operator, Term};
use crate::trace::{Entry, unknown_results};
use crate::{Assumption, Obstacle};

/// Whether the bounds of their addresses keep two accesses from conflicting.
pub(super) fn are_apart(cx: &mut Context, one: &Entry, other: &Entry) -> bool {
    let span = |entry: &Entry| {
        let (least, greatest) = cx.terms.bounds(entry.effect.operands[0]?);
        let place = entry.effect.kind.place()?;
        Some((place.access.space, least, greatest + u128::from(place.bytes)))
    };
    let spans = one.conflicts_by_address(other).then(|| span(one).zip(span(other))).flatten();
    spans.is_some_and(|(a, b)| a.0 == b.0 && (a.2 <= b.1 || b.2 <= a.1))
}

/// The access of so many bytes at a distance from another.
fn beside(cx: &mut Context, effect: &Effect, distance: i8, bytes: u8) -> Option<Effect> {
    let (place, mut effect) = (*effect.kind.place()?, effect.clone());
    let mut moved = |address: Term| cx.terms.with_constant(Operator::Add, address, distance as u128);
    let place = Place {
        start: place.start.wrapping_add_signed(distance),
        bytes,
        generic: place.generic.map(&mut moved),
        ..place
    };
    effect.operands[0] = effect.operands[0].map(moved);
    if let [_, Some(value)] = &mut effect.operands[..] {
        *value = cx.terms.field(*value, 8 * distance as u32, 8 * u32::from(bytes), false);
    }
    effect.kind = if matches!(effect.kind, Kind::Load(_)) { Kind::Load(place) } else { Kind::Store(place) };
    Some(effect)
}

impl Matcher<'_> {
    /// Whether the PTX has an access of that kind and of such a size.
    fn has_size(&self, effect: &Effect, is_wanted: impl Fn(u8) -> bool) -> bool {
        let is_alike = |kind: &Kind| std::mem::discriminant(kind) == std::mem::discriminant(&effect.kind);
        let kinds = self.trace.iter().map(|entry| &entry.effect.kind).filter(|kind| is_alike(kind));
        kinds.filter_map(Kind::place).any(|place| is_wanted(place.bytes))
    }

    /// A wider access than the PTX's needs more alignment than the PTX vouches for.
    pub(super) fn check_alignment(
        &self,
        cx: &mut Context,
        effect: &Effect,
        counterparts: &Counterparts,
    ) -> Result<(), Obstacle> {
        let (Some(own), Some(&Some(address))) = (effect.kind.place(), effect.operands.first()) else { return Ok(()) };
        let bytes = own.access.bytes;
        let vouches = |&(index, _): &(usize, _)| {
            let place = self.trace[index].effect.kind.place();
            place.is_some_and(|place| place.access.bytes >= bytes && place.start % bytes == own.start % bytes)
        };
        if !counterparts.found.is_empty() && counterparts.found.iter().all(vouches) {
            return Ok(());
        }
        let rest = cx.terms.with_constant(Operator::And, address, u128::from(bytes) - 1);
        let is_aligned = cx.terms.within(rest, (own.start % bytes).into(), 1);
        let mut misaligned = cx.terms.logic.without(effect.condition, is_aligned);
        // The PTX is well defined only where its own accesses are aligned.
        let wide =
            self.trace.iter().filter_map(|entry| Some((entry, entry.effect.kind.place()?, entry.effect.operands[0]?)));
        for (entry, place, address) in
            wide.filter(|(_, place, _)| place.start == 0 && place.access.space == own.access.space)
        {
            if misaligned != Condition::FALSE
                && place.access.bytes > 1
                && cx.terms.logic.overlap(misaligned, entry.effect.condition)
            {
                let rest =
                    cx.terms.with_constant(Operator::And, address, u128::from(place.access.bytes.min(bytes)) - 1);
                let is_off = cx.terms.is_nonzero(rest);
                let faults = cx.terms.logic.and(is_off, entry.effect.condition);
                misaligned = cx.terms.logic.without(misaligned, faults);
            }
        }
        if self.never(cx, misaligned, Effort::Full) {
            return Ok(());
        }
        Err(self.mismatch(cx, effect, &Counterparts { found: Vec::new(), rest: misaligned, difference: None }))
    }

    pub(super) fn store_in_halves(&mut self, cx: &mut Context, effect: &Effect) -> bool {
        let half = effect.kind.place().map_or(0, |place| place.bytes / 2);
        self.has_size(effect, |bytes| bytes <= half)
            && [0, half as i8]
                .into_iter()
                .all(|start| beside(cx, effect, start, half).is_some_and(|part| self.follow(cx, part).is_ok()))
    }

    /// The value of at most one word, and where the PTX reads none of it.
    fn load(&mut self, cx: &mut Context, effect: &Effect, may_widen: bool) -> Result<(Term, Condition), Obstacle> {
        let (mut counterparts, bytes) =
            (self.counterparts(cx, effect), effect.kind.place().map_or(0, |place| place.bytes));
        if counterparts.found.is_empty() {
            let wider = [2, 4]
                .into_iter()
                .filter(|&wider| may_widen && wider > bytes && self.has_size(effect, |size| size == wider));
            for (wider, start) in wider
                .flat_map(|wider| (0..wider).step_by(bytes.into()).map(move |start| (wider, start)))
                .collect::<Vec<_>>()
            {
                let Some(whole) = beside(cx, effect, -(start as i8), wider) else { continue };
                let counterparts = self.counterparts(cx, &whole);
                if !counterparts.found.is_empty() {
                    let value = self.carry_out(cx, &whole, &counterparts)[0];
                    return Ok((
                        cx.terms.field(value, 8 * u32::from(start), 8 * u32::from(bytes), false),
                        counterparts.rest,
                    ));
                }
            }
            if let [Some(low), Some(high)] = [0, bytes as i8 / 2].map(|start| beside(cx, effect, start, bytes / 2))
                && self.has_size(effect, |size| size < bytes)
            {
                let (low, high) = (self.load(cx, &low, false)?, self.load(cx, &high, false)?);
                let shifted = cx.terms.with_constant(Operator::Left, high.0, 4 * u128::from(bytes));
                return Ok((cx.terms.add(low.0, shifted), cx.terms.logic.and(low.1, high.1)));
            }
            return Ok((unknown_results(cx, effect)[0], effect.condition));
        }
        self.check_alignment(cx, effect, &counterparts)?;
        let unread = counterparts.rest;
        if let Some(&(index, _)) = counterparts.found.first().filter(|_| unread != Condition::FALSE)
            && self.trace[index].is_unconditional
            && self.trace[index].effect.operands == effect.operands
            && self.in_turn(cx, index, effect.condition) == effect.condition
        {
            counterparts =
                Counterparts { found: vec![(index, effect.condition)], rest: Condition::FALSE, difference: None };
        }
        Ok((self.carry_out(cx, effect, &counterparts)[0], unread))
    }

    /// The words of one instruction. An aligned vector cannot fault if any of it is read by the PTX.
    pub(super) fn loads(&mut self, cx: &mut Context, effects: &[Effect]) -> Result<Vec<Term>, Obstacle> {
        let (mut values, mut unread) = (Vec::new(), Condition::TRUE);
        for effect in effects {
            let (value, rest) = self.load(cx, effect, true)?;
            values.push(value);
            unread = cx.terms.logic.and(unread, rest);
        }
        let Some(first) = effects.first().filter(|_| unread != Condition::FALSE) else { return Ok(values) };
        if first.kind.place().is_some_and(|place| place.access.space == Space::Shared) {
            if !self.never(cx, unread, Effort::Light) {
                self.check_alignment(cx, first, &Counterparts { found: Vec::new(), rest: unread, difference: None })?;
                cx.assume(Assumption::EarlySharedLoads);
            }
        } else if !self.never(cx, unread, Effort::Full) {
            let counterparts = self.counterparts(cx, first);
            return Err(self.mismatch(cx, first, &Counterparts { rest: unread, ..counterparts }));
        }
        Ok(values)
    }
}
