//! Which effect of the SASS may stand for which of the PTX.

use cuvet_ir::{Op, Order, Scope, Space, SystemCall};

use super::Matcher;
use crate::context::Context;
use crate::effect::{Effect, Kind, Place};
use crate::solver::Effort;
use crate::terms::{Condition, Term};

/// Whether the SASS must have it. A fence that only acquires needs no more than a cache to be invalidated.
pub(super) fn is_required(kind: &Kind) -> bool {
    !kind.is_repeatable() && !matches!(kind, Kind::Fence(Order::Acquire(_)))
}

fn scope_of(order: Order) -> Option<Scope> {
    if order == Order::Volatile { Some(Scope::System) } else { order.scope() }
}

/// Whether the SASS's access is to the same memory, and at least as strong.
pub(super) fn may_stand_for(sass: &Place, ptx: &Place) -> bool {
    let (ours, theirs) = (sass.access, ptx.access);
    // Shared memory has no cache, so every access to it is strong.
    let is_strong = ours.space == Space::Shared || scope_of(ours.order) >= scope_of(theirs.order);
    let is_whole = ptx.is_weak() || theirs.order == Order::Volatile || ours.bytes >= theirs.bytes;
    let is_there = match (ours.space, theirs.space) {
        (Space::Global, Space::Global) | (Space::Generic, Space::Global | Space::Generic) => true,
        (Space::Shared, Space::Shared) => sass.generic.is_none() || ptx.generic.is_some(),
        (Space::Generic, _) => ptx.generic.is_some(),
        _ => false,
    };
    is_there
        && is_strong
        && is_whole
        && ours.agent == theirs.agent
        && (!sass.is_read_only() || ptx.is_read_only() || ptx.is_weak())
}

impl Matcher<'_> {
    /// Whether the SASS synchronizes the whole warp, the active lanes, or the members of an operation of the PTX.
    pub(super) fn has_known_mask(&self, cx: &mut Context, sync: &Effect) -> bool {
        let Some(&Some(mask)) = sync.operands.last() else { return true };
        let has_mask = |effect: &&Effect| matches!(effect.kind, Kind::WarpSync | Kind::Exchange { has_mask: true, .. });
        if mask == cx.terms.word(u32::MAX) || self.own_exchanges.contains_key(&mask) {
            return true;
        }
        let mut rest = sync.condition;
        for other in self.trace.iter().map(|entry| &entry.effect).filter(has_mask) {
            let Some(&Some(theirs)) = other.operands.last() else { continue };
            if theirs == mask || rest == Condition::FALSE {
                return true;
            }
            let both = cx.terms.logic.and(rest, other.condition);
            if self.are_equal(cx, both, theirs, mask) {
                rest = cx.terms.logic.without(rest, both);
            }
        }
        self.never(cx, rest, Effort::Full)
    }

    /// The operands that must be equal, if the effects are of one kind.
    pub(super) fn operand_pairs(&self, ptx: &Effect, sass: &Effect) -> Option<Vec<[Term; 2]>> {
        let (mut theirs, mut ours) = (ptx.operands.clone(), sass.operands.clone());
        let is_alike = match (&ptx.kind, &sass.kind) {
            (Kind::Load(_), Kind::Load(_)) | (Kind::Store(_), Kind::Store(_)) => true,
            (Kind::Atomic(place, one), Kind::Atomic(own, other)) => match (place.access.space, own.access.space) {
                (Space::Shared, _) => one.shared == other.shared,
                (Space::Global, _) | (_, Space::Global) => one.global == other.global,
                _ => one == other,
            },
            (Kind::Exchange { op: one, has_mask: theirs_has }, Kind::Exchange { op: other, has_mask }) => {
                // Without a mask, the members are the lanes that execute it together.
                theirs.truncate(theirs.len() - usize::from(*theirs_has && !has_mask));
                ours.truncate(ours.len() - usize::from(*has_mask && !theirs_has));
                one == other
            }
            (Kind::Fence(one), Kind::Fence(other)) => {
                other.scope() >= one.scope()
                    && (matches!(other, Order::Sequential(_)) || !matches!(one, Order::Sequential(_)))
            }
            (Kind::LoopEntry(..), Kind::LoopEntry(..)) => true,
            (Kind::LoopTurn(one), Kind::LoopTurn(other)) => self.loops.get(other) == Some(one),
            (Kind::Other(one), Kind::Other(other)) => {
                if *one == Op::System(SystemCall::Printf) {
                    ours.resize(theirs.len(), None);
                }
                one == other
            }
            _ => false,
        };
        (is_alike && theirs.len() == ours.len()).then_some(())?;
        if let Some((place, own)) = ptx.kind.place().zip(sass.kind.place()) {
            (place.bytes == own.bytes && may_stand_for(own, place) && theirs[0].is_some()).then_some(())?;
            if place.access.space == Space::Shared && own.generic.is_some() {
                // Only its low word would be compared otherwise.
                match own.access.space {
                    Space::Shared => theirs.extend([place.generic]),
                    _ => theirs[0] = place.generic,
                }
                ours.extend((own.access.space == Space::Shared).then_some(own.generic));
            }
        }
        theirs.into_iter().zip(ours).filter_map(|(theirs, ours)| theirs.map(|theirs| Some([theirs, ours?]))).collect()
    }
}
