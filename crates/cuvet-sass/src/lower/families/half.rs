//! Arithmetic on two `f16` or two `bf16` in a register.

use cuvet_ir::float::{Clamp, Format, Mode, Rounding};
use cuvet_ir::pure::{BitOp, HalfOp, SingleOp};
use cuvet_ir::{Number, Src};

use crate::lower::algebra::{A, B, Condition};
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Kind, Operand};

const SIGN_BITS: u32 = 0x8000_8000;

impl<'a> Lowering<'a> {
    fn half_format(&mut self) -> Format {
        if self.has("BF16_V2") { Format::Bf16 } else { Format::F16 }
    }

    fn half_mode(&mut self) -> Mode {
        let clamp = self.choice(&[("SAT", Clamp::Unit), ("RELU", Clamp::Relu)]).unwrap_or_default();
        Mode { flush: self.has("FTZ"), clamp, ..Mode::NEAREST }
    }

    /// An immediate is printed as two operands, the high half first; this takes the second too.
    pub(super) fn halves_of(&mut self, format: Format, operand: Operand<'a>) -> Outcome<Src> {
        if let Kind::Float(high) = operand.kind {
            let second = self.take()?;
            let Kind::Float(low) = second.kind else { return second.rejected() };
            self.float_immediate(high, |bits| format.value((bits >> 16).into()))?;
            return self.float_immediate(low, |bits| format.value((bits & 0xffff).into())).map(Src::Imm);
        }
        let word = self.word_of(operand.unsigned().without_suffix())?;
        let word = match operand.suffix {
            "" | "H1_H0" => word,
            "H0_H0" => self.ir.value(BitOp::Permute, (word, 0, 0x1010)),
            "H1_H1" => self.ir.value(BitOp::Permute, (word, 0, 0x3232)),
            // Before sm_80, an `f32` can stand for both halves. It is rounded toward zero.
            "F32" => {
                let (from, to) = (Number::Float(Format::F32), Number::Float(format));
                let [half, _] = self.ir.convert(from, to, Mode::rounding(Rounding::Zero), [word, Src::ZERO]);
                self.ir.value(BitOp::Permute, (half, 0, 0x1010))
            }
            "H0_NH1" if !operand.absolute => {
                let low = self.ir.value(BitOp::Permute, (word, 0, 0x1032));
                self.ir.value(BitOp::Xor, (low, 0x8000))
            }
            _ => return operand.rejected(),
        };
        self.apply_signs(operand, word, SIGN_BITS)
    }

    fn halves(&mut self, format: Format) -> Outcome<Src> {
        let operand = self.take()?;
        self.halves_of(format, operand)
    }

    /// The half that `R0` or `R0.H1` names, in the low bits.
    pub(super) fn one_half_of(&mut self, format: Format, operand: Operand<'a>) -> Outcome<Src> {
        if let Kind::Float(shown) = operand.kind {
            return Ok(Src::Imm(self.float_immediate(shown, |bits| format.value((bits & 0xffff).into()))? & 0xffff));
        }
        let word = self.word_of(operand.unsigned().without_suffix())?;
        let half = self.shifted_down(word, operand.selected_bit(16)?);
        self.apply_signs(operand, half, 0x8000)
    }

    pub(super) fn shifted_down(&mut self, word: Src, bits: u32) -> Src {
        if bits == 0 { word } else { self.ir.value(BitOp::ShiftRightUnsigned, (word, bits)) }
    }
}

/// `d, a, b`. With `.F32`, the sum of the low halves as an `f32`, which is how ptxas widens an `f16`.
pub(in crate::lower) fn hadd2(cx: &mut Lowering) -> Outcome {
    let (format, mode, d) = (cx.half_format(), cx.half_mode(), cx.destination()?);
    let sources = [cx.halves(format)?, cx.halves(format)?];
    let value = if !cx.has("F32") {
        cx.ir.value(HalfOp::Add(format, mode), sources)
    } else if mode.flush || format != Format::F16 {
        return unknown("this variant");
    } else {
        let (from, to) = (Number::Float(format), Number::Float(Format::F32));
        let widened = sources.map(|half| cx.ir.convert(from, to, Mode::NEAREST, [half, Src::ZERO])[0]);
        cx.ir.value(SingleOp::add_in(mode), widened)
    };
    cx.write(d, value)
}

/// `d, a, b`
pub(in crate::lower) fn hmul2(cx: &mut Lowering) -> Outcome {
    let (format, mode, d) = (cx.half_format(), cx.half_mode(), cx.destination()?);
    let sources = [cx.halves(format)?, cx.halves(format)?];
    let value = cx.ir.value(HalfOp::Mul(format, mode), sources);
    cx.write(d, value)
}

/// `d, a, b, c`. `.MMA` only picks the unit that computes it.
pub(in crate::lower) fn hfma2(cx: &mut Lowering) -> Outcome {
    cx.allow(&["MMA"]);
    let (format, mode, d) = (cx.half_format(), cx.half_mode(), cx.destination()?);
    let sources = [cx.halves(format)?, cx.halves(format)?, cx.halves(format)?];
    let op = if cx.has("OOB") { HalfOp::FmaInBounds(format, mode) } else { HalfOp::Fma(format, mode) };
    let value = cx.ir.value(op, sources);
    cx.write(d, value)
}

/// `d, a, b, is minimum`
pub(in crate::lower) fn hmnmx2(cx: &mut Lowering) -> Outcome {
    extremum(cx, 2)
}

/// `d, a, b, c, is minimum`
pub(in crate::lower) fn vhmnmx(cx: &mut Lowering) -> Outcome {
    extremum(cx, 3)
}

fn extremum(cx: &mut Lowering, count: usize) -> Outcome {
    let (format, d) = (cx.half_format(), cx.destination()?);
    let value = cx.float_extremum(count, format)?;
    cx.write(d, value)
}

fn comparison(cx: &mut Lowering, format: Format) -> Outcome<[Src; 2]> {
    let (test, flush, sources) = (cx.test()?, cx.has("FTZ"), [cx.halves(format)?, cx.halves(format)?]);
    Ok(cx.ir.values(HalfOp::Compare(format, test, flush), sources))
}

/// `d, a, b, other`: in each half all ones or, with `.BF`, 1.0.
pub(in crate::lower) fn hset2(cx: &mut Lowering) -> Outcome {
    let (format, d) = (cx.half_format(), cx.destination()?);
    let yes = if cx.has("BF") { format.one() as u32 } else { 0xffff };
    let (holds, other, logic) = (comparison(cx, format)?, cx.condition()?, cx.logic()?);
    let halves = [0, 1].map(|half| {
        let joined = cx.combine(logic, holds[half], other);
        cx.select(joined.into(), Src::Imm(yes << (16 * half)), Src::ZERO)
    });
    let value = cx.ir.value(BitOp::Or, halves);
    cx.write(d, value)
}

/// `p, q, a, b, other`: a result for each half or, with `.H_AND`, for both together and its opposite.
pub(in crate::lower) fn hsetp2(cx: &mut Lowering) -> Outcome {
    let (format, to) = (cx.half_format(), cx.two_predicate_destinations()?);
    let ([low, high], other) = (comparison(cx, format)?, cx.condition()?);
    if cx.has("H_AND") {
        let both = cx.combine(A & B, low, high);
        return cx.write_comparison(to, both, other);
    }
    cx.write_joined(to, [low, high].map(Condition::from), other)
}
