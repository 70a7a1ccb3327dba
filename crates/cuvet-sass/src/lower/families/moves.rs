//! Moves between registers, predicates and special registers.

use cuvet_ir::Src;
use cuvet_ir::pure::{BitOp, IntOp};

use crate::lower::algebra::{A, B, C};
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::{File, Kind, Register};

const PREDICATES: u8 = 7;

/// `d, a`
pub(in crate::lower) fn mov(cx: &mut Lowering) -> Outcome {
    let (wide, d) = (cx.has("64"), cx.destination()?);
    let a = cx.integer_words(wide)?;
    cx.write(d, &a[..])
}

/// `d, a, b, take a`
pub(in crate::lower) fn sel(cx: &mut Lowering) -> Outcome {
    let (wide, d) = (cx.has("64"), cx.destination()?);
    let (a, b, take_a) = (cx.integer_words(wide)?, cx.integer_words(wide)?, cx.condition()?);
    let value: Words = a.into_iter().zip(b).map(|(a, b)| cx.select(take_a, a, b)).collect();
    cx.write(d, &value[..])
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

/// Those that a constant mask names, or all that one in a register may.
fn predicates_in(file: File, mask: Src) -> impl Iterator<Item = (u32, Register)> {
    let numbers = (0..PREDICATES).filter(move |number| mask.imm().is_none_or(|mask| mask >> number & 1 == 1));
    numbers.map(move |number| (number.into(), Register { file, number: Some(number) }))
}

/// The text leaves out a mask of all eight bits.
fn byte_mask(cx: &mut Lowering) -> Outcome<Src> {
    let mask = if cx.peek().is_some() { cx.word()? } else { Src::Imm(0xff) };
    Ok(cx.ir.value(BitOp::And, (mask, 0xff)))
}

/// `d, PR[, a, mask]`: `a` with the masked bits of one byte replaced by the predicates.
pub(in crate::lower) fn p2r(cx: &mut Lowering) -> Outcome {
    let shift = cx.choice(&[("B1", 8), ("B2", 16), ("B3", 24)]).unwrap_or(0);
    let (d, file) = (cx.destination()?, predicate_file(cx)?);
    let (a, mask) = (if cx.peek().is_some() { cx.word()? } else { Src::ZERO }, byte_mask(cx)?);
    let mut bits = Src::ZERO;
    for (bit, predicate) in predicates_in(file, mask) {
        let predicate = cx.register(predicate, 0)?;
        bits = cx.ir.value(IntOp::ShiftAdd, (predicate, shift + bit, bits));
    }
    let mask = cx.ir.value(BitOp::ShiftLeft, (mask, shift));
    let value = cx.lookup_bits(A & !C | B & C, [a, bits, mask]);
    cx.write(d, value)
}

/// `PR, a[, mask]`: sets the masked predicates from one byte of `a`.
pub(in crate::lower) fn r2p(cx: &mut Lowering) -> Outcome {
    let (file, operand) = (predicate_file(cx)?, cx.take()?);
    cx.set_uniform(file == File::UniformPredicate);
    let (shift, a, mask) = (operand.selected_bit(8)?, cx.word_of(operand.without_suffix())?, byte_mask(cx)?);
    for (bit, predicate) in predicates_in(file, mask) {
        let [is_set, is_wanted] = [(a, shift + bit), (mask, bit)].map(|(word, bit)| {
            let masked = cx.ir.value(BitOp::And, (word, 1 << bit));
            cx.ir.value(IntOp::NotEqual, (masked, 0))
        });
        let before = cx.register(predicate, 0)?;
        let value = cx.select(is_wanted.into(), is_set, before);
        cx.write(predicate, value)?;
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
