//! Warp-aggregated atomics. Where all lanes update one address, ptxas has one lane do it for them all.

use cuvet_ir::pure::{AtomicOp, BitOp, IntOp, LongOp, Sign};
use cuvet_ir::{Pure, Reduction, ShuffleMode, Special, WarpOp};

use super::Matcher;
use crate::Assumption;
use crate::context::Context;
use crate::effect::{Effect, Kind};
use crate::terms::{Condition, Dependence, Operator, Term};
use crate::trace::unknown_results;

/// An aggregated addition of one value for each lane.
pub(super) struct Aggregate {
    /// What the leader gets, a word at a time.
    results: Vec<Term>,
    leader: Term,
    condition: Condition,
    /// The same, in terms of what this lane would have got from an atomic of its own.
    before_all: Vec<Term>,
}

fn reduction_of(update: Pure) -> Option<Reduction> {
    Some(match update {
        Pure::Int(IntOp::Add) => Reduction::Add,
        Pure::Int(IntOp::MinSigned) => Reduction::MinSigned,
        Pure::Int(IntOp::MinUnsigned) => Reduction::MinUnsigned,
        Pure::Int(IntOp::MaxSigned) => Reduction::MaxSigned,
        Pure::Int(IntOp::MaxUnsigned) => Reduction::MaxUnsigned,
        Pure::Bit(BitOp::And) => Reduction::And,
        Pure::Bit(BitOp::Or) => Reduction::Or,
        Pure::Bit(BitOp::Xor) => Reduction::Xor,
        _ => return None,
    })
}

fn joined(cx: &mut Context, words: &[Option<Term>]) -> Option<Term> {
    match *words {
        [word] => word,
        [low, high] => Some(cx.terms.join(low?, high?)),
        _ => None,
    }
}

/// `value` times the number of lanes in `mask`.
fn for_each_lane(cx: &mut Context, value: Term, mask: Term) -> Term {
    let (count, width) = (cx.terms.value_of(BitOp::CountOnes, &[mask]), cx.terms.width(value));
    let count = cx.terms.extend(count, false, width);
    cx.terms.binary(Operator::Mul, value, count)
}

impl Matcher<'_> {
    /// The mask of active lanes whose highest alone runs the atomic, and the condition on which they are active.
    fn group_of(&self, cx: &mut Context, atomic: &Effect) -> Option<(Term, Condition)> {
        let (always, lane) = (Some(cx.terms.word(1)), cx.special(Special::LaneId));
        let is_ballot = |effect: &Effect| {
            effect.kind == Kind::Exchange { op: WarpOp::Ballot, has_mask: false } && effect.operands == [always]
        };
        let mut ballots: Vec<_> = self
            .own_exchanges
            .iter()
            .filter(|entry| is_ballot(entry.1))
            .map(|(&mask, it)| (mask, it.condition))
            .collect();
        ballots.sort_unstable();
        ballots.into_iter().find(|&(mask, active)| {
            let leader = cx.terms.value_of(BitOp::FindHighest(Sign::Unsigned), &[mask]);
            let leads = cx.terms.equal(leader, lane);
            cx.terms.logic.and(active, leads) == atomic.condition
        })
    }

    /// Follows an atomic as the one that each lane would have made.
    pub(super) fn aggregated(&mut self, cx: &mut Context, atomic: &Effect) -> Option<Vec<Term>> {
        let Kind::Atomic(_, update) = atomic.kind else { return None };
        let (mask, condition) = self.group_of(cx, atomic)?;
        let is_uniform = |cx: &Context, term| !cx.terms.depends_on(term, Dependence::LANE);
        atomic.operands[0].filter(|&address| is_uniform(cx, address))?;
        let (total, mut each) = (joined(cx, &atomic.operands[1..])?, Effect { condition, ..atomic.clone() });
        let adds = matches!(update.global, Pure::Int(IntOp::Add) | Pure::Long(LongOp::Add));
        let reduced = reduction_of(update.global).map(|it| Kind::Exchange { op: WarpOp::Reduce(it), has_mask: false });
        let is_idempotent = !adds && reduced.is_some() && update.global != BitOp::Xor.into()
            || matches!(
                update.global,
                Pure::Long(LongOp::Min(_) | LongOp::Max(_)) | Pure::Atomic(AtomicOp::AndLong | AtomicOp::OrLong)
            );
        let mut share = None;
        match self.own_exchanges.get(&total) {
            Some(exchange) if Some(&exchange.kind) == reduced.as_ref() && exchange.condition == condition => {
                each.operands[1] = exchange.operands[0];
            }
            _ if is_idempotent && is_uniform(cx, total) => {}
            _ if adds => {
                let atomics = self.trace.iter().filter(|entry| matches!(entry.effect.kind, Kind::Atomic(..)));
                let words = atomics.map(|entry| &entry.effect.operands[1..]).find(|words| {
                    share = joined(cx, words)
                        .filter(|&value| words.len() + 1 == each.operands.len() && is_uniform(cx, value));
                    share.is_some_and(|value| {
                        let expected = for_each_lane(cx, value, mask);
                        self.are_equal(cx, atomic.condition, expected, total)
                    })
                })?;
                each.operands[1..].copy_from_slice(words);
            }
            _ => return None,
        }
        // The leader's fence is the whole warp's too.
        if let Some(fence) = self.last_fence.take().filter(|fence| fence.condition == atomic.condition) {
            self.follow(cx, Effect { condition, ..fence }).ok()?;
        }
        let counterparts = self.counterparts(cx, &each);
        if counterparts.rest != Condition::FALSE {
            self.aggregate_mismatch = Some(self.mismatch(cx, &each, &counterparts));
            return None;
        }
        cx.assume(Assumption::Convergence);
        let (own, results) = (self.carry_out(cx, &each, &counterparts), unknown_results(cx, atomic));
        if let Some((value, own)) = share.zip(joined(cx, &own.into_iter().map(Some).collect::<Vec<_>>())) {
            // The lanes take their turns from the lowest up, which is one of the orders that the PTX allows.
            let (lane, all) = (cx.special(Special::LaneId), cx.terms.word(u32::MAX));
            let from_lane = cx.terms.binary(Operator::Left, all, lane);
            let below = cx.terms.invert(from_lane);
            let earlier = cx.terms.binary(Operator::And, mask, below);
            let added = for_each_lane(cx, value, earlier);
            let start = cx.terms.sub(own, added);
            let before_all = (0..results.len() as u32).map(|word| cx.terms.slice(start, 32 * word, 32)).collect();
            let leader = cx.terms.value_of(BitOp::FindHighest(Sign::Unsigned), &[mask]);
            self.aggregates.push(Aggregate { results: results.clone(), leader, condition, before_all });
        }
        Some(results)
    }

    /// The results of a shuffle by which the leader shares what its atomic has returned.
    pub(super) fn shared_out(&self, cx: &mut Context, shuffle: &Effect) -> Option<Vec<Term>> {
        let (
            Kind::Exchange { op: WarpOp::Shuffle(ShuffleMode::Index), .. },
            &[Some(value), Some(lane), Some(control), ..],
        ) = (&shuffle.kind, &shuffle.operands[..])
        else {
            return None;
        };
        let is_from = |cx: &mut Context, leader| cx.terms.with_constant(Operator::And, leader, 31) == lane;
        let aggregate =
            self.aggregates.iter().find(|it| it.condition == shuffle.condition && is_from(cx, it.leader))?;
        let (own_lane, whole_warp) = (cx.special(Special::LaneId), cx.terms.word(31));
        let leads = cx.terms.equal(aggregate.leader, own_lane);
        let in_leader = cx.terms.logic.and(leads, shuffle.condition);
        let word = aggregate.results.iter().position(|&result| self.are_equal(cx, in_leader, result, value))?;
        (control == whole_warp).then(|| vec![aggregate.before_all[word], cx.terms.word(1)])
    }
}
