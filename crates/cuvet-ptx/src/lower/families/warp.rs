//! Exchanges among the lanes of a warp.

use cuvet_ir::{Op, Reduction, ShuffleMode, Sources, Special, WarpOp};

use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::syntax::Type;

/// With `.sync`, takes the member mask, which is the last operand.
fn exchange(cx: &mut Lowering, op: WarpOp, outputs: usize, inputs: impl Sources) -> Outcome<Words> {
    if !cx.has("sync") {
        return Ok(cx.ir.results(Op::Warp(op), outputs, inputs));
    }
    let members = cx.word()?;
    Ok(cx.ir.results(Op::SyncedWarp(op), outputs, (members, inputs)))
}

/// As [`exchange`], for an operation that gives a word and a predicate.
fn exchange_both(cx: &mut Lowering, op: WarpOp, inputs: impl FnOnce(&mut Lowering) -> Outcome<Words>) -> Outcome {
    let ([d, p], inputs) = (cx.take_both()?, inputs(cx)?);
    let results = exchange(cx, op, 2, &inputs[..])?;
    cx.write(d, Type::B32, results[0])?;
    cx.write(p, Type::PREDICATE, results[1])
}

/// `d[|p], a, lane, clamp`
pub(in crate::lower) fn shfl(cx: &mut Lowering) -> Outcome {
    cx.require("b32")?;
    let modes = [
        ("idx", ShuffleMode::Index),
        ("up", ShuffleMode::Up),
        ("down", ShuffleMode::Down),
        ("bfly", ShuffleMode::Butterfly),
    ];
    let op = WarpOp::Shuffle(cx.one_of(&modes)?);
    exchange_both(cx, op, |cx| Ok([cx.word()?, cx.word()?, cx.word()?].words()))
}

/// `d, predicate`
pub(in crate::lower) fn vote(cx: &mut Lowering) -> Outcome {
    let op =
        cx.one_of(&[("ballot", WarpOp::Ballot), ("all", WarpOp::All), ("any", WarpOp::Any), ("uni", WarpOp::Same)])?;
    let ty = cx.type_where(|ty| ty == if op == WarpOp::Ballot { Type::B32 } else { Type::PREDICATE })?;
    let (d, predicate) = (cx.take()?, cx.predicate()?);
    let result = exchange(cx, op, 1, predicate)?;
    cx.write(d, ty, result[0])
}

/// `d[|p], a`
pub(in crate::lower) fn match_lanes(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32, 64])?;
    if cx.one_of(&[("all", true), ("any", false)])? {
        return exchange_both(cx, WarpOp::MatchAll, |cx| cx.read(ty));
    }
    let (d, a) = (cx.take()?, cx.read(ty)?);
    let result = exchange(cx, WarpOp::MatchAny, 1, &a[..])?;
    cx.write(d, Type::B32, result[0])
}

/// `d, a`
pub(in crate::lower) fn redux(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32])?;
    let (min, max) = match ty {
        Type::S32 => (Reduction::MinSigned, Reduction::MaxSigned),
        _ => (Reduction::MinUnsigned, Reduction::MaxUnsigned),
    };
    let reduction = cx.one_of(&[
        ("add", Reduction::Add),
        ("min", min),
        ("max", max),
        ("and", Reduction::And),
        ("or", Reduction::Or),
        ("xor", Reduction::Xor),
    ])?;
    let (d, a) = (cx.take()?, cx.word()?);
    let result = exchange(cx, WarpOp::Reduce(reduction), 1, a)?;
    cx.write(d, ty, result[0])
}

/// `d|p`
pub(in crate::lower) fn elect(cx: &mut Lowering) -> Outcome {
    exchange_both(cx, WarpOp::Elect, |_| Ok(Words::new()))
}

/// `d`
pub(in crate::lower) fn activemask(cx: &mut Lowering) -> Outcome {
    cx.require("b32")?;
    let (d, mask) = (cx.take()?, cx.ir.special(Special::ActiveMask));
    cx.write(d, Type::B32, mask)
}
