//! Moves between registers, predicates and special registers.

use cuvet_ir::Src;
use cuvet_ir::pure::{BitOp, IntOp};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{File, Kind, Register};

const PREDICATES: u8 = 7;

/// `d, a`
pub(in crate::lower) fn mov(cx: &mut Lowering) -> Outcome {
    let (d, a) = (cx.destination()?, cx.word()?);
    cx.write(d, a)
}

/// `d, a, b, take a`
pub(in crate::lower) fn sel(cx: &mut Lowering) -> Outcome {
    let (d, a, b, take_a) = (cx.destination()?, cx.word()?, cx.word()?, cx.condition()?);
    let value = cx.select(take_a, a, b);
    cx.write(d, value)
}

/// `d, special register`
pub(in crate::lower) fn s2r(cx: &mut Lowering) -> Outcome {
    let (d, name) = (cx.destination()?, cx.name()?);
    let value = cx.special_register(name)?;
    cx.write(d, value)
}

/// `d, special register`, of 64 bits unless `.32`.
pub(in crate::lower) fn cs2r(cx: &mut Lowering) -> Outcome {
    if cx.has("32") {
        return s2r(cx);
    }
    let (d, name) = (cx.destination()?, cx.name()?);
    let low = cx.special_register(name)?;
    let high = match name.strip_suffix("LO") {
        Some(counter) => cx.special_register(&format!("{counter}HI"))?,
        None if name == "SRZ" => Src::ZERO,
        None => return unknown(format!("the high word of {name}")),
    };
    cx.write(d, (low, high))
}

fn predicate_file(cx: &mut Lowering) -> Outcome<File> {
    match cx.name()? {
        "PR" => Ok(File::Predicate),
        "UPR" => Ok(File::UniformPredicate),
        name => unknown(format!("operand `{name}`")),
    }
}

fn predicates_in(file: File, mask: u8) -> impl Iterator<Item = (u32, Register)> {
    let numbers = (0..PREDICATES).filter(move |number| mask >> number & 1 == 1);
    numbers.map(move |number| (number.into(), Register { file, number: Some(number) }))
}

/// `d, PR, a, mask`: `a` with the masked bits of one byte replaced by the predicates.
pub(in crate::lower) fn p2r(cx: &mut Lowering) -> Outcome {
    let shift = cx.choice(&[("B1", 8), ("B2", 16), ("B3", 24)]).unwrap_or(0);
    let (d, file, a, mask) = (cx.destination()?, predicate_file(cx)?, cx.word()?, cx.small_integer(u8::MAX)?);
    let mut value = cx.ir.value(BitOp::And, (a, !(u32::from(mask) << shift)));
    for (bit, predicate) in predicates_in(file, mask) {
        let predicate = cx.register(predicate, 0)?;
        value = cx.ir.value(IntOp::ShiftAdd, (predicate, shift + bit, value));
    }
    cx.write(d, value)
}

/// `PR, a[, mask]`: sets the masked predicates from one byte of `a`.
pub(in crate::lower) fn r2p(cx: &mut Lowering) -> Outcome {
    let (file, operand) = (predicate_file(cx)?, cx.take()?);
    cx.set_uniform(file == File::UniformPredicate);
    let (shift, a) = (operand.selected_bit(8)?, cx.word_of(operand.without_suffix())?);
    let mask = if cx.peek().is_some() { cx.small_integer(u8::MAX)? } else { u8::MAX };
    for (bit, predicate) in predicates_in(file, mask) {
        let masked = cx.ir.value(BitOp::And, (a, 1 << (shift + bit)));
        let is_set = cx.ir.value(IntOp::NotEqual, (masked, 0));
        cx.write(predicate, is_set)?;
    }
    Ok(())
}

/// `Rpc.LO, a` or `d, Rpc.LO`, and likewise `.HI`. ptxas borrows these registers when it has no other to spare.
pub(in crate::lower) fn rpcmov(cx: &mut Lowering) -> Outcome {
    fn half(cx: &mut Lowering) -> Outcome<cuvet_ir::Reg> {
        match cx.name()? {
            "Rpc.LO" => Ok(cx.hidden("Rpc.LO")),
            "Rpc.HI" => Ok(cx.hidden("Rpc.HI")),
            name => unknown(format!("operand `{name}`")),
        }
    }
    cx.require("32")?;
    if matches!(cx.peek().map(|operand| operand.kind), Some(Kind::Name(_))) {
        let (half, a) = (half(cx)?, cx.word()?);
        cx.ir.assign(half, a);
        return Ok(());
    }
    let (d, half) = (cx.destination()?, half(cx)?);
    cx.write(d, half)
}
