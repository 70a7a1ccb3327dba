//! Conversions that put two results in one register.

use cuvet_ir::float::{Clamp, Format, Mode};
use cuvet_ir::pure::{BitOp, IntOp, Integer, Sign};
use cuvet_ir::{Number, Src};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::Kind;

const FORMATS: &[(&str, Format)] = &[
    ("E4M3", Format::E4m3),
    ("E5M2", Format::E5m2),
    ("F16", Format::F16),
    ("BF16", Format::Bf16),
    ("TF32", Format::Tf32),
    ("F32", Format::F32),
];

/// Where a float conversion's inputs are, and whether a last operand fills the half that its results leave.
#[derive(Clone, Copy)]
enum Inputs {
    Two { merge: bool },
    One { merge: bool },
    Packed { merge: bool },
}

/// The low `bits` of each field, from the lowest field up, and then `rest`.
pub(super) fn pack(cx: &mut Lowering, bits: u32, fields: &[Src], rest: Src) -> Src {
    fields.iter().rev().fold(rest, |above, &field| {
        let field = cx.ir.extend(Sign::Unsigned, field, bits);
        if above == Src::ZERO { field } else { cx.ir.value(IntOp::ShiftAdd, (above, bits, field)) }
    })
}

/// The low half of the next operand, or its high half if it has `.H1`, or all of it if `bits` is 32.
fn part(cx: &mut Lowering, bits: u32) -> Outcome<Src> {
    let operand = cx.take()?;
    let bare = operand.without_suffix();
    let word = if matches!(operand.kind, Kind::Float(_)) { cx.single_of(bare) } else { cx.word_of(bare) }?;
    Ok(cx.shifted_down(word, operand.selected_bit(bits)?))
}

/// `d, [a,] b[, c]`: `a` goes above `b`, and `c` above both.
pub(in crate::lower) fn f2fp(cx: &mut Lowering) -> Outcome {
    // Before sm_89 the text leaves out these two.
    let (to, from) = (cx.choice(FORMATS).unwrap_or(Format::F16), cx.choice(FORMATS).unwrap_or(Format::F32));
    let clamp = match (cx.has("SATFINITE"), cx.has("RELU")) {
        (false, false) => Clamp::None,
        (false, true) => Clamp::Relu,
        (true, false) => Clamp::Finite,
        (true, true) => Clamp::FiniteRelu,
    };
    let mode = Mode { rounding: cx.rounding(), flush: false, clamp };
    let inputs = cx.one_of(&[
        ("PACK_AB", Inputs::Two { merge: false }),
        ("PACK_AB_MERGE_C", Inputs::Two { merge: true }),
        ("PACK_B", Inputs::One { merge: false }),
        ("MERGE_C", Inputs::One { merge: true }),
        ("UNPACK_B", Inputs::Packed { merge: false }),
        ("UNPACK_B_MERGE_C", Inputs::Packed { merge: true }),
    ])?;
    let d = cx.destination()?;
    let (sources, merge) = match (inputs, from.bits(), to.bits()) {
        (Inputs::Two { merge: merge @ false }, 32, 16) | (Inputs::Two { merge: merge @ true }, 32, 8) => {
            let (a, b) = (cx.single()?, cx.single()?);
            (vec![b, a], merge)
        }
        (Inputs::One { merge: merge @ false }, 32, 19) | (Inputs::One { merge: merge @ true }, 32, 16) => {
            (vec![cx.single()?], merge)
        }
        (Inputs::Packed { merge: merge @ false }, bits @ 8, 16)
        | (Inputs::Packed { merge: merge @ true }, bits @ 16, 8) => {
            let both = part(cx, 2 * bits)?;
            (vec![both, cx.shifted_down(both, bits)], merge)
        }
        _ => return unknown("these types"),
    };
    let convert = |source| cx.ir.convert(Number::Float(from), Number::Float(to), mode, [source, Src::ZERO])[0];
    let results: Vec<Src> = sources.into_iter().map(convert).collect();
    let value = if to == Format::Tf32 {
        cx.ir.value(BitOp::ShiftLeft, (results[0], 32 - to.bits()))
    } else {
        let rest = if merge { part(cx, 16)? } else { Src::ZERO };
        pack(cx, to.bits(), &results, rest)
    };
    cx.write(d, value)
}

/// `d, a, b, c`: two floats as bytes, `a` above `b`, and `c` above both.
pub(in crate::lower) fn f2ip(cx: &mut Lowering) -> Outcome {
    let Some(to @ Integer { bits: 8, .. }) = cx.integer_type() else { return unknown("this type") };
    cx.require("F32")?;
    cx.require("NTZ")?;
    let (mode, d, a, b, c) = (cx.integral_mode(), cx.destination()?, cx.single()?, cx.single()?, part(cx, 16)?);
    let bytes = [b, a].map(|x| cx.ir.convert(Number::Float(Format::F32), Number::Integer(to), mode, [x, Src::ZERO])[0]);
    let value = pack(cx, 8, &bytes, c);
    cx.write(d, value)
}

/// `d, a, b, c`: two saturated integers, `a` above `b`, and above both as much of `c` as fits.
pub(in crate::lower) fn i2ip(cx: &mut Lowering) -> Outcome {
    cx.require("SAT")?;
    let (Some(to @ Integer { bits: ..=16, .. }), Some(from @ Integer::S32)) = (cx.integer_type(), cx.integer_type())
    else {
        return unknown("these types");
    };
    let (d, a, b, operand) = (cx.destination()?, cx.word()?, cx.word()?, cx.take()?);
    let bits = u32::from(to.bits);
    // Any other suffix counts the bits of `c` that are kept.
    let is_upper_half = bits == 8 && operand.suffix == "H1";
    if !is_upper_half && !operand.suffix.is_empty() && operand.suffix.parse() != Ok(32 - 2 * bits) {
        return operand.rejected();
    }
    let c = cx.word_of(operand.without_suffix())?;
    let c = if is_upper_half { cx.shifted_down(c, 16) } else { c };
    let fields =
        [b, a].map(|x| cx.ir.convert(Number::Integer(from), Number::Integer(to), Mode::NEAREST, [x, Src::ZERO])[0]);
    let value = pack(cx, bits, &fields, c);
    cx.write(d, value)
}
