//! Exactly rounded floating-point arithmetic. A multiplication and an addition are never fused.

use cuvet_ir::float::{Clamp, Extremum, Format, Mode, Rounding, Test};
use cuvet_ir::pure::{BitOp, DoubleOp, HalfOp, IntOp, Sign, SingleOp};
use cuvet_ir::{Pure, Sources, Src};

use super::approximate;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

impl Lowering<'_> {
    /// Takes a type on which there is arithmetic.
    pub(super) fn float_type(&mut self) -> Outcome<(Type, Format)> {
        let ty = self.ty()?;
        match (ty.format(), ty.packed) {
            (Some(format @ (Format::F16 | Format::Bf16)), _) | (Some(format @ (Format::F32 | Format::F64)), false) => {
                Ok((ty, format))
            }
            _ => unknown("this type"),
        }
    }

    /// Takes the rounding, and for all but `f64` also `.ftz` and any clamp.
    fn mode(&mut self, format: Format) -> Mode {
        let mode = Mode::rounding(self.rounding().unwrap_or_default());
        if format == Format::F64 {
            return mode;
        }
        let clamp = self.choice(&[("sat", Clamp::Unit), ("relu", Clamp::Relu)]).unwrap_or_default();
        Mode { flush: self.has("ftz"), clamp, ..mode }
    }

    /// Runs an operation that gives a value of type `ty`.
    fn compute(&mut self, ty: Type, op: Pure, src: impl Sources) -> Words {
        self.by_width(ty, op, op, src)
    }

    fn negated(&mut self, format: Format, value: &[Src]) -> Words {
        match format {
            Format::F64 => self.ir.pair(DoubleOp::Negate, value).words(),
            _ => self.ir.value(BitOp::Xor, (value, sign_bits(format))).words(),
        }
    }
}

/// The sign bits of a word that holds one `f32`, two halves, or the top of an `f64`.
fn sign_bits(format: Format) -> u32 {
    if format.bits() == 16 { 0x8000_8000 } else { 0x8000_0000 }
}

fn add_op(format: Format, mode: Mode) -> Pure {
    match format {
        Format::F32 => SingleOp::add_in(mode).into(),
        Format::F64 => DoubleOp::add_in(mode.rounding).into(),
        _ => HalfOp::Add(format, mode).into(),
    }
}

/// `d, a, b`, and `c` for `fma` and `mad`.
pub(in crate::lower) fn arithmetic(cx: &mut Lowering) -> Outcome {
    if cx.has("f32x2") {
        return paired(cx);
    }
    let (ty, format) = cx.float_type()?;
    let (mode, d, a, mut rest) = (cx.mode(format), cx.take()?, cx.read(ty)?, cx.read(ty)?);
    let op: Pure = match (cx.opcode, format) {
        ("add", _) => add_op(format, mode),
        ("sub", Format::F32) if mode == Mode::NEAREST => SingleOp::Sub.into(),
        ("sub", Format::F64) if mode == Mode::NEAREST => DoubleOp::Sub.into(),
        ("sub", _) => {
            rest = cx.negated(format, &rest);
            add_op(format, mode)
        }
        ("mul", Format::F32) => SingleOp::mul_in(mode).into(),
        ("mul", Format::F64) => DoubleOp::mul_in(mode.rounding).into(),
        ("mul", _) => HalfOp::Mul(format, mode).into(),
        (_, Format::F32) => SingleOp::fma_in(mode).into(),
        (_, Format::F64) => DoubleOp::fma_in(mode.rounding).into(),
        _ if cx.has("oob") => HalfOp::FmaInBounds(format, mode).into(),
        _ => HalfOp::Fma(format, mode).into(),
    };
    if matches!(cx.opcode, "fma" | "mad") {
        rest.extend(cx.read(ty)?);
    }
    let value = cx.compute(ty, op, (&a[..], &rest[..]));
    cx.write(d, ty, &value[..])
}

/// The same on two `f32`s in 64 bits.
fn paired(cx: &mut Lowering) -> Outcome {
    let (mode, d) = (cx.mode(Format::F32), cx.take()?);
    let (op, count) = match cx.opcode {
        "add" | "sub" => (SingleOp::add_in(mode), 2),
        "mul" => (SingleOp::mul_in(mode), 2),
        _ => (SingleOp::fma_in(mode), 3),
    };
    let sources = (0..count).map(|_| cx.read(Type::B64)).collect::<Outcome<Vec<_>>>()?;
    let value = [0, 1].map(|half| {
        let mut words: Words = sources.iter().map(|pair| pair[half]).collect();
        if cx.opcode == "sub" {
            words[1] = cx.negated(Format::F32, &words[1..])[0];
        }
        cx.ir.value(op, &words[..])
    });
    cx.write(d, Type::B64, value)
}

/// `d, a, b`
pub(in crate::lower) fn divide(cx: &mut Lowering) -> Outcome {
    if let Some(full_range) = cx.choice(&[("approx", false), ("full", true)]) {
        return approximate::divide(cx, full_range);
    }
    let (ty, format) = cx.float_type()?;
    let (op, d, a, b) = (division(cx, format)?, cx.take()?, cx.read(ty)?, cx.read(ty)?);
    let value = cx.compute(ty, op, (&a[..], &b[..]));
    cx.write(d, ty, &value[..])
}

fn division(cx: &mut Lowering, format: Format) -> Outcome<Pure> {
    match format {
        Format::F32 => Ok(SingleOp::Div(cx.mode(format)).into()),
        Format::F64 => Ok(DoubleOp::div_in(cx.mode(format).rounding).into()),
        _ => unknown("this type"),
    }
}

/// `d, a`
pub(in crate::lower) fn reciprocal_or_root(cx: &mut Lowering) -> Outcome {
    if cx.has("approx") {
        return approximate::unary(cx);
    }
    let (ty, format) = cx.float_type()?;
    let (d, a) = (cx.take()?, cx.read(ty)?);
    let (op, dividend): (Pure, &[Src]) = match (cx.opcode, format) {
        ("rcp", _) => (division(cx, format)?, &Src::pair(format.one())[..ty.words()]),
        (_, Format::F32) => (SingleOp::Sqrt(cx.mode(format)).into(), &[]),
        (_, Format::F64) => (DoubleOp::sqrt_in(cx.mode(format).rounding).into(), &[]),
        _ => return unknown("this type"),
    };
    let value = cx.compute(ty, op, (dividend, &a[..]));
    cx.write(d, ty, &value[..])
}

/// `value` plus minus zero, which is how the hardware moves a float: only a NaN or a flushed subnormal changes.
pub(super) fn through_adder(cx: &mut Lowering, ty: Type, format: Format, mode: Mode, value: &[Src]) -> Words {
    let minus_zero = [Src::ZERO, Src::Imm(sign_bits(format))];
    let mode = Mode { rounding: Rounding::Nearest, ..mode };
    cx.compute(ty, add_op(format, mode), (&minus_zero[2 - ty.words()..], value))
}

/// `d, a`
pub(in crate::lower) fn change_sign(cx: &mut Lowering) -> Outcome {
    let (ty, format) = cx.float_type()?;
    let (mode, d, a) =
        (Mode { flush: format != Format::F64 && cx.has("ftz"), ..Mode::NEAREST }, cx.take()?, cx.read(ty)?);
    let changed = match (cx.opcode, format) {
        ("neg", _) => cx.negated(format, &a),
        (_, Format::F64) => cx.ir.pair(DoubleOp::Abs, &a[..]).words(),
        _ => cx.ir.value(BitOp::And, (a[0], !sign_bits(format))).words(),
    };
    let value = through_adder(cx, ty, format, mode, &changed);
    cx.write(d, ty, &value[..])
}

/// `d, a, b[, c]`
pub(in crate::lower) fn extremum(cx: &mut Lowering) -> Outcome {
    let ((ty, format), max) = (cx.float_type()?, cx.opcode == "max");
    let op: Pure = if format == Format::F64 {
        if max { DoubleOp::Max } else { DoubleOp::Min }.into()
    } else {
        let xor_sign = cx.has("xorsign") && cx.require("abs").map(|()| true)?;
        let extremum = Extremum { max, flush: cx.has("ftz"), keep_nan: cx.has("NaN"), xor_sign };
        if format == Format::F32 { SingleOp::MinMax(extremum).into() } else { HalfOp::MinMax(format, extremum).into() }
    };
    let (d, a, b) = (cx.take()?, cx.read(ty)?, cx.read(ty)?);
    let mut value = cx.compute(ty, op, (&a[..], &b[..]));
    if format == Format::F32 && !cx.operands.is_empty() {
        let c = cx.read(ty)?;
        value = cx.compute(ty, op, (value[0], c[0]));
    }
    cx.write(d, ty, &value[..])
}

fn wide_type(cx: &mut Lowering) -> Outcome<(Type, Format)> {
    Some(cx.float_type()?).filter(|(_, format)| format.bits() >= 32).map_or_else(|| unknown("this type"), Ok)
}

/// `d, sign, magnitude`
pub(in crate::lower) fn copysign(cx: &mut Lowering) -> Outcome {
    const FIRST_WHERE_MASKED: u8 = 0xe4;
    let (ty, format) = wide_type(cx)?;
    let (d, sign, mut value, top) = (cx.take()?, cx.read(ty)?, cx.read(ty)?, ty.words() - 1);
    value[top] = cx.ir.value(BitOp::Lookup(FIRST_WHERE_MASKED), (sign[top], value[top], sign_bits(format)));
    cx.write(d, ty, &value[..])
}

/// `p, a`. The hardware counts zero as normal.
pub(in crate::lower) fn testp(cx: &mut Lowering) -> Outcome {
    let (ty, format) = wide_type(cx)?;
    let (p, mut magnitude, top) = (cx.take()?, cx.read(ty)?, ty.words() - 1);
    magnitude[top] = cx.ir.value(BitOp::And, (magnitude[top], !sign_bits(format)));
    let compare = |cx: &mut Lowering, test: Test, bits: u64| {
        cx.ir.compare_integers(test, Sign::Unsigned, &magnitude[..], &Src::pair(bits)[..=top])
    };
    let classes =
        [("finite", Test::LESS), ("infinite", Test::EQUAL), ("number", Test::AT_MOST), ("notanumber", Test::GREATER)];
    if let Some(test) = cx.choice(&classes) {
        let holds = compare(cx, test, format.infinity());
        return cx.write(p, Type::PREDICATE, holds);
    }
    let (small, nonzero) = (compare(cx, Test::LESS, 1 << format.fraction_bits()), compare(cx, Test::NOT_EQUAL, 0));
    let mut holds = cx.ir.value(BitOp::And, (small, nonzero));
    if cx.one_of(&[("normal", true), ("subnormal", false)])? {
        let finite = compare(cx, Test::LESS, format.infinity());
        holds = cx.ir.value(IntOp::Select, (holds, 0, finite));
    }
    cx.write(p, Type::PREDICATE, holds)
}
