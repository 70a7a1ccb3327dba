//! Instructions that pass values between the lanes of a warp.

use cuvet_ir::pure::{BitOp, IntOp, Sign};
use cuvet_ir::{Op, Reduction, ShuffleMode, Sources, Special, Src, WarpOp};

use crate::lower::algebra::{A, B};
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::INSTRUCTION_SIZE;

/// The hidden register that holds a thread's member mask while [`Lowering::group`] is set.
const MEMBERS: &str = "members";
const EXCHANGES: &[&str] = &["SHFL", "VOTE", "VOTEU", "MATCH", "REDUX", "CREDUX", "ELECT"];

/// After some kinds of `WARPSYNC`, the hardware runs the lanes of each member mask on their own. Here they run
/// together, and each exchange is limited to the thread's own mask instead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::lower) enum Group {
    /// Until `ENDCOLLECTIVE`. The members may be in different copies of the code.
    Collective,
    /// Until paths next join.
    Exclusive,
}

impl Lowering<'_> {
    pub(super) fn exchange(&mut self, op: WarpOp, results: usize, inputs: impl Sources) -> Words {
        let Some(group) = self.group else { return self.ir.results(Op::Warp(op), results, inputs) };
        let mut members = self.hidden(MEMBERS).into();
        if group == Group::Exclusive {
            let active = self.ir.special(Special::ActiveMask);
            members = self.ir.value(BitOp::And, (members, active));
        }
        self.ir.results(Op::SyncedWarp(op), results, (members, inputs))
    }
}

/// `in range, d, value, lane, clamp`
pub(in crate::lower) fn shfl(cx: &mut Lowering) -> Outcome {
    let mode = cx.one_of(&[
        ("IDX", ShuffleMode::Index),
        ("UP", ShuffleMode::Up),
        ("DOWN", ShuffleMode::Down),
        ("BFLY", ShuffleMode::Butterfly),
    ])?;
    let (p, d, inputs) = (cx.predicate_destination()?, cx.destination()?, [cx.word()?, cx.word()?, cx.word()?]);
    let results = cx.exchange(WarpOp::Shuffle(mode), 2, inputs);
    cx.write(d, results[0])?;
    cx.write(p, results[1])
}

/// `[ballot,] p, predicate`
pub(in crate::lower) fn vote(cx: &mut Lowering) -> Outcome {
    let op = cx.one_of(&[("ANY", WarpOp::Any), ("ALL", WarpOp::All), ("EQ", WarpOp::Same)])?;
    let d = if cx.next_is_predicate() { None } else { Some(cx.destination()?) };
    let (p, condition) = (cx.predicate_destination()?, cx.condition()?);
    let d = d.filter(|d| d.number.is_some());
    let predicate = cx.truth(condition);
    if let Some(d) = d {
        let ballot = cx.exchange(WarpOp::Ballot, 1, predicate);
        cx.write(d, ballot[0])?;
    }
    if p.number.is_some() || d.is_none() {
        let result = cx.exchange(op, 1, predicate);
        cx.write(p, result[0])?;
    }
    Ok(())
}

/// `[all same,] d, value`
pub(in crate::lower) fn match_values(cx: &mut Lowering) -> Outcome {
    let (all, words) = (cx.one_of(&[("ALL", true), ("ANY", false)])?, if cx.has("U64") { 2 } else { 1 });
    let p = if all { Some(cx.optional_predicate_destination()?) } else { None };
    let (d, value) = (cx.destination()?, cx.words(words)?);
    let results =
        if all { cx.exchange(WarpOp::MatchAll, 2, &value[..]) } else { cx.exchange(WarpOp::MatchAny, 1, &value[..]) };
    cx.write(d, results[0])?;
    p.map_or(Ok(()), |p| cx.write(p, results[1]))
}

/// `d, value`
pub(in crate::lower) fn redux(cx: &mut Lowering) -> Outcome {
    let sign = Sign::signed_if(cx.has("S32"));
    let (min, max) = match sign {
        Sign::Signed => (Reduction::MinSigned, Reduction::MaxSigned),
        Sign::Unsigned => (Reduction::MinUnsigned, Reduction::MaxUnsigned),
    };
    let reductions =
        [("SUM", Reduction::Add), ("MIN", min), ("MAX", max), ("OR", Reduction::Or), ("XOR", Reduction::Xor)];
    let (reduction, d, value) = (cx.choice(&reductions).unwrap_or(Reduction::And), cx.destination()?, cx.word()?);
    let result = cx.exchange(WarpOp::Reduce(reduction), 1, value);
    cx.write(d, result[0])
}

/// `[differs,] d, value`: one lane's value, and whether this lane's is another. `.OR` accumulates that.
pub(in crate::lower) fn r2ur(cx: &mut Lowering) -> Outcome {
    let (p, d, value) = (cx.optional_predicate_destination()?, cx.destination()?, cx.word()?);
    let first = match cx.group {
        // Every member holds the same value, and the others must not be waited for.
        Some(Group::Collective) => value,
        _ => cx.exchange(WarpOp::First, 1, value)[0],
    };
    let mut differs = cx.ir.value(IntOp::NotEqual, (value, first));
    if cx.has("OR") {
        let before = cx.register(p, 0)?;
        differs = cx.combine(A | B, differs, before);
    }
    cx.write(p, differs)?;
    cx.write(d, first)
}

/// `is leader, leader's lane, candidates`, which a predicate or a mask gives.
pub(in crate::lower) fn elect(cx: &mut Lowering) -> Outcome {
    let (p, d) = (cx.predicate_destination()?, cx.destination()?);
    let (willing, allowed) =
        if cx.next_is_predicate() { (cx.predicate()?, Src::Imm(u32::MAX)) } else { (Src::Imm(1), cx.bits()?) };
    let present = cx.exchange(WarpOp::Ballot, 1, willing)[0];
    let candidates = cx.ir.value(BitOp::And, (present, allowed));
    let negated = cx.ir.value(IntOp::Sub, (0, candidates));
    let lowest = cx.ir.value(BitOp::And, (candidates, negated));
    let (leader, lane) = (cx.ir.value(BitOp::FindHighest(Sign::Unsigned), lowest), cx.ir.special(Special::LaneId));
    let is_leader = cx.ir.value(IntOp::Equal, (leader, lane));
    cx.write(d, leader)?;
    cx.write(p, is_leader)
}

/// `[member mask][, end of the collective]`
pub(in crate::lower) fn warpsync(cx: &mut Lowering) -> Outcome {
    let group = cx.choice(&[("COLLECTIVE", Group::Collective), ("EXCLUSIVE", Group::Exclusive)]);
    let members = if cx.has("ALL") { Src::Imm(u32::MAX) } else { cx.bits()? };
    let mut meets_later = false;
    if group == Some(Group::Collective) {
        let end = cx.local_label()?;
        let body =
            cx.section.listing.lines.get((cx.offset / INSTRUCTION_SIZE) as usize..(end / INSTRUCTION_SIZE) as usize);
        let Some(body) = body.filter(|body| body.last().is_some_and(|line| line.opcode() == "ENDCOLLECTIVE")) else {
            return unknown("a collective that does not end at its label");
        };
        meets_later = body.iter().any(|line| EXCHANGES.contains(&line.opcode()));
    }
    if group.is_some() {
        // Threads that a guard excludes go on as part of the whole warp.
        let (register, guard) = (cx.hidden(MEMBERS), cx.ir.guard());
        if guard.is_some() {
            cx.ir.set_guard(None);
            cx.ir.assign(register, Src::Imm(u32::MAX));
            cx.ir.set_guard(guard);
        }
        cx.ir.assign(register, members);
    }
    if !meets_later {
        cx.ir.effect(Op::SyncedWarp(WarpOp::Sync), members);
    }
    cx.group = group;
    Ok(())
}

pub(in crate::lower) fn endcollective(cx: &mut Lowering) -> Outcome {
    cx.group = None;
    Ok(())
}
