//! `cvt`. Where the manual leaves NaNs and subnormals open, this does what ptxas's choice of instructions does.

use cuvet_ir::float::{Clamp, Format, Mode, Rounding, Test};
use cuvet_ir::pure::{BitOp, ConvertOp, IntOp, Integer, Sign, SingleOp};
use cuvet_ir::{Number, Pair, Src};

use super::float::through_adder;
use crate::lower::context::Lowering;
use crate::lower::operands::pair_of;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Class, Type};

const TO_INTEGRAL: &[(&str, Rounding)] =
    &[("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];

fn number(ty: Type) -> Outcome<Number> {
    match ty.class {
        Class::Float(format) => Ok(Number::Float(format)),
        Class::Signed | Class::Unsigned if !ty.packed => {
            Ok(Number::Integer(Integer { sign: ty.sign(), bits: ty.bits as u8 }))
        }
        _ => unknown("this type"),
    }
}

fn mode(cx: &mut Lowering, rounding: Option<Rounding>) -> Mode {
    let clamp = match (cx.has("satfinite"), cx.has("relu")) {
        (true, true) => Clamp::FiniteRelu,
        (true, false) => Clamp::Finite,
        (false, true) => Clamp::Relu,
        (false, false) if cx.has("sat") => Clamp::Unit,
        (false, false) => Clamp::None,
    };
    Mode { rounding: rounding.unwrap_or_default(), flush: cx.has("ftz"), clamp }
}

/// `d, a`, or `d, a, b` to make a packed value from two.
pub(in crate::lower) fn cvt(cx: &mut Lowering) -> Outcome {
    if cx.has("pack") {
        return pack_integers(cx);
    }
    let (to, from, d) = (cx.ty()?, cx.ty()?, cx.take()?);
    let (target, source) = (number(to)?, number(from)?);
    let value = match (source, target) {
        (Number::Float(source), Number::Float(target)) if to.packed => packed_floats(cx, from, source, target)?,
        _ if from.packed || to.packed => return unknown("these types"),
        (Number::Integer(_), Number::Integer(_)) if !cx.has("sat") => {
            let a = cx.read_extended(from)?;
            let value = if a.len() == 2 { pair_of(&a) } else { cx.ir.widen(from.sign(), a[0]) };
            if from.class == Class::Unsigned && from.bits <= to.bits {
                return cx.write_clean(d, to, value);
            }
            value
        }
        (Number::Float(source), Number::Float(target)) => {
            let a = pair_of(&cx.read(from)?);
            between_floats(cx, to, source, target, a)?
        }
        (Number::Float(_), Number::Integer(_)) => {
            // Such a conversion always saturates.
            cx.allow(&["sat"]);
            let mode = Mode { flush: cx.has("ftz"), ..Mode::rounding(cx.one_of(TO_INTEGRAL)?) };
            let a = pair_of(&cx.read(from)?);
            cx.ir.convert(source, target, mode, a)
        }
        (Number::Integer(_), _) => {
            let rounding = cx.rounding();
            let (mode, a) = (mode(cx, rounding), pair_of(&cx.read(from)?));
            cx.ir.convert(source, target, mode, a)
        }
    };
    cx.write(d, to, value)
}

fn between_floats(cx: &mut Lowering, ty: Type, from: Format, to: Format, mut a: Pair) -> Outcome<Pair> {
    if from == Format::F32 && to == Format::Tf32 && cx.has("rna") {
        return Ok([nearest_away_tf32(cx, a[0]), Src::ZERO]);
    }
    if from.bits() < 16 || to.bits() < 16 || from == Format::Tf32 {
        return unknown("these types");
    }
    if from == to
        && let Some(rounding) = cx.choice(TO_INTEGRAL)
    {
        let mode = mode(cx, Some(rounding));
        return Ok(cx.ir.pair(ConvertOp::ToIntegral(to, mode), a));
    }
    let rounding = cx.rounding();
    let mut mode = mode(cx, rounding);
    match (from, to) {
        (Format::F32, Format::F32) | (Format::F64, Format::F64) if mode == Mode::NEAREST => return Ok(a),
        (Format::F16, Format::F16) | (Format::Bf16, Format::Bf16) => {
            return Ok(pair_of(&through_adder(cx, ty, to, mode, &a[..1])));
        }
        (Format::Bf16, Format::F32) if mode == Mode::NEAREST => {
            return Ok([cx.ir.value(BitOp::ShiftLeft, (a[0], 16)), Src::ZERO]);
        }
        (Format::F32, Format::F64) if mode.flush => {
            a = pair_of(&through_adder(cx, Type::F32, from, Mode { clamp: Clamp::None, ..mode }, &a[..1]));
        }
        (Format::F32, Format::F16) => mode.flush = false,
        _ => {}
    }
    let mut value = cx.ir.convert(Number::Float(from), Number::Float(to), mode, a);
    if to == Format::Tf32 {
        value[0] = cx.ir.value(BitOp::ShiftLeft, (value[0], 32 - to.bits()));
    }
    Ok(value)
}

/// Done on the bits, so a NaN keeps the top of its payload, and `.satfinite` lowers that too.
fn nearest_away_tf32(cx: &mut Lowering, a: Src) -> Src {
    const LAST_PLACE: u32 = 1 << 13;
    let is_finite = |cx: &mut Lowering, value: Src| {
        let magnitude = cx.ir.value(BitOp::And, (value, 0x7fff_ffff));
        cx.ir.value(SingleOp::Compare(Test::LESS, false), (magnitude, f32::INFINITY.to_bits()))
    };
    let finite = is_finite(cx, a);
    let raised = cx.ir.value(IntOp::MulAdd, (finite, LAST_PLACE / 2, a));
    let rounded = cx.ir.value(BitOp::And, (raised, LAST_PLACE.wrapping_neg()));
    if !cx.has("satfinite") {
        return rounded;
    }
    let (finite, lowered) = (is_finite(cx, rounded), cx.ir.value(IntOp::Sub, (rounded, LAST_PLACE)));
    cx.ir.value(IntOp::Select, (finite, rounded, lowered))
}

/// Takes a packed `a`, or `a, b` of which `a` goes to the high half.
fn packed_floats(cx: &mut Lowering, ty: Type, from: Format, to: Format) -> Outcome<Pair> {
    if to.bits() > 16 || ty.bits > 32 {
        return unknown("these types");
    }
    let rounding = cx.rounding();
    let (mode, a) = (mode(cx, rounding), cx.read(ty)?[0]);
    let sources = if ty.packed { [a, cx.field(a, ty.bits / 2, ty.bits / 2)] } else { [cx.read(ty)?[0], a] };
    let halves = sources.map(|x| cx.ir.convert(Number::Float(from), Number::Float(to), mode, [x, Src::ZERO])[0]);
    Ok(pair_of(&cx.pack(&halves, to.bits())))
}

/// `d, a, b[, c]`: two saturated integers, `a` above `b`, and above both as much of `c` as fits.
fn pack_integers(cx: &mut Lowering) -> Outcome {
    cx.require("sat")?;
    let to = cx.integer_type(&[2, 4, 8, 16])?;
    cx.require("s32")?;
    let (d, a, b) = (cx.take()?, cx.word()?, cx.word()?);
    let mut value = if cx.has("b32") { cx.word()? } else { Src::ZERO };
    for source in [a, b] {
        let [field, _] = cx.ir.convert(Number::Integer(Integer::S32), number(to)?, Mode::NEAREST, [source, Src::ZERO]);
        let field = cx.ir.extend(Sign::Unsigned, field, to.bits);
        value = cx.ir.value(IntOp::ShiftAdd, (value, to.bits, field));
    }
    cx.write(d, Type::B32, value)
}
