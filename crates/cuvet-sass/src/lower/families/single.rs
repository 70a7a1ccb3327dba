//! `f32` arithmetic, and the multi-function unit.

use cuvet_ir::Src;
use cuvet_ir::float::{Clamp, Extremum, Format, Mode, Rounding};
use cuvet_ir::pure::{BitOp, MufuOp, SingleOp};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Kind, Operand};

pub(super) const SIGN_BIT: u32 = 1 << 31;

impl<'a> Lowering<'a> {
    pub(super) fn single_of(&mut self, operand: Operand<'a>) -> Outcome<Src> {
        if let Kind::Float(shown) = operand.kind {
            return self.float_immediate(shown, |bits| f32::from_bits(bits).into()).map(Src::Imm);
        }
        let word = self.word_of(operand.unsigned())?;
        self.apply_signs(operand, word, SIGN_BIT)
    }

    pub(super) fn single(&mut self) -> Outcome<Src> {
        let operand = self.take()?;
        self.single_of(operand)
    }

    pub(super) fn rounding(&mut self) -> Rounding {
        let roundings =
            [("RN", Rounding::Nearest), ("RZ", Rounding::Zero), ("RM", Rounding::Down), ("RP", Rounding::Up)];
        self.choice(&roundings).unwrap_or_default()
    }

    fn mode(&mut self) -> Mode {
        let clamp = if self.has("SAT") { Clamp::Unit } else { Clamp::None };
        Mode { rounding: self.rounding(), flush: self.has("FTZ"), clamp }
    }

    /// `a, b, is minimum`, for either width. `.XORSIGN` reads the signs that the operands' `| |` would drop.
    pub(super) fn float_extremum(
        &mut self,
        read: impl Fn(&mut Self, Operand<'a>) -> Outcome<Src>,
        op: impl Fn(Extremum) -> cuvet_ir::Pure,
    ) -> Outcome<Src> {
        let (flush, keep_nan, xor_sign) = (self.has("FTZ"), self.has("NAN"), self.has("XORSIGN"));
        let mut sources = [Src::ZERO; 2];
        for source in &mut sources {
            let operand = self.take()?;
            *source = match (xor_sign, operand.absolute && !operand.negated) {
                (false, _) => read(self, operand)?,
                (true, true) => read(self, Operand { absolute: false, ..operand })?,
                (true, false) => return operand.rejected(),
            };
        }
        let is_min = self.condition()?;
        let [min, max] =
            [false, true].map(|max| self.ir.value(op(Extremum { max, flush, keep_nan, xor_sign }), sources));
        Ok(self.select(is_min, min, max))
    }
}

/// `d, a, b`
pub(in crate::lower) fn fadd(cx: &mut Lowering) -> Outcome {
    let (mode, d, mut a, mut b) = (cx.mode(), cx.destination()?, cx.take()?, cx.take()?);
    let subtracts = mode == Mode::NEAREST && a.negated != b.negated;
    if subtracts {
        (a, b) = if a.negated { (b, a) } else { (a, b) };
        b.negated = false;
    }
    let sources = [cx.single_of(a)?, cx.single_of(b)?];
    let value = cx.ir.value(if subtracts { SingleOp::Sub } else { SingleOp::add_in(mode) }, sources);
    cx.write(d, value)
}

/// `d, a, b`, divided or multiplied by 2, 4 or 8 if a modifier says so.
pub(in crate::lower) fn fmul(cx: &mut Lowering) -> Outcome {
    let scale = cx.choice(&[("D8", -3), ("D4", -2), ("D2", -1), ("M2", 1), ("M4", 2), ("M8", 3)]);
    let (mode, d, sources) = (cx.mode(), cx.destination()?, [cx.single()?, cx.single()?]);
    let value = cx.ir.value(scale.map_or(SingleOp::mul_in(mode), |scale| SingleOp::MulIn(mode, scale)), sources);
    cx.write(d, value)
}

/// `d, a, b, c`
pub(in crate::lower) fn ffma(cx: &mut Lowering) -> Outcome {
    let (mode, d, sources) = (cx.mode(), cx.destination()?, [cx.single()?, cx.single()?, cx.single()?]);
    let value = cx.ir.value(SingleOp::fma_in(mode), sources);
    cx.write(d, value)
}

/// `d, a, b, is minimum`
pub(in crate::lower) fn fmnmx(cx: &mut Lowering) -> Outcome {
    let d = cx.destination()?;
    let value = cx.float_extremum(Lowering::single_of, |extremum| SingleOp::MinMax(extremum).into())?;
    cx.write(d, value)
}

/// `d, a, b, take a`. It only moves bits, so ptxas uses it on the words of an `f64` too.
pub(in crate::lower) fn fsel(cx: &mut Lowering) -> Outcome {
    let (d, a, b, take_a) = (cx.destination()?, cx.single()?, cx.single()?, cx.condition()?);
    let value = cx.select(take_a, a, b);
    cx.write(d, value)
}

fn comparison(cx: &mut Lowering) -> Outcome<Src> {
    let (test, flush, sources) = (cx.test()?, cx.has("FTZ"), [cx.single()?, cx.single()?]);
    Ok(cx.ir.value(SingleOp::Compare(test, flush), sources))
}

/// `d, a, b, other`: 1.0 or 0.
pub(in crate::lower) fn fset(cx: &mut Lowering) -> Outcome {
    cx.require("BF")?;
    let (d, holds, other, logic) = (cx.destination()?, comparison(cx)?, cx.condition()?, cx.logic()?);
    let joined = cx.combine(logic, holds, other);
    let value = cx.select(joined.into(), Src::Imm(1f32.to_bits()), Src::ZERO);
    cx.write(d, value)
}

/// `p, q, a, b, other`
pub(in crate::lower) fn fsetp(cx: &mut Lowering) -> Outcome {
    let (to, holds, other) = (cx.two_predicate_destinations()?, comparison(cx)?, cx.condition()?);
    cx.write_comparison(to, holds, other)
}

/// `p, a, b`: whether `a / b` needs the slow routine.
pub(in crate::lower) fn fchk(cx: &mut Lowering) -> Outcome {
    let (p, sources) = (cx.predicate_destination()?, [cx.single()?, cx.single()?]);
    let value = cx.ir.value(SingleOp::DivisionNeedsCare, sources);
    cx.write(p, value)
}

/// `d, a`
pub(in crate::lower) fn mufu(cx: &mut Lowering) -> Outcome {
    let op = cx.one_of(&[
        ("RCP", MufuOp::Reciprocal),
        ("RSQ", MufuOp::ReciprocalSqrt),
        ("SQRT", MufuOp::Sqrt),
        ("EX2", MufuOp::Exp2),
        ("LG2", MufuOp::Log2),
        ("SIN", MufuOp::Sin),
        ("COS", MufuOp::Cos),
        ("TANH", MufuOp::Tanh),
        ("RCP64H", MufuOp::ReciprocalHigh),
        ("RSQ64H", MufuOp::ReciprocalSqrtHigh),
    ])?;
    let (half, d, operand) =
        (cx.choice(&[("F16", Format::F16), ("BF16", Format::Bf16)]), cx.destination()?, cx.take()?);
    let (op, a) = match (op, half, operand.kind) {
        (MufuOp::Exp2, Some(format), _) => (MufuOp::Exp2Half(format), cx.one_half_of(operand)?),
        (MufuOp::Tanh, Some(format), _) => (MufuOp::TanhHalf(format), cx.one_half_of(operand)?),
        (_, Some(_), _) => return unknown("this function in half precision"),
        (MufuOp::ReciprocalHigh | MufuOp::ReciprocalSqrtHigh, _, Kind::Float(_)) => (op, cx.double_of(operand)?[1]),
        _ => (op, cx.single_of(operand)?),
    };
    let a = if half.is_some() { cx.ir.value(BitOp::And, (a, 0xffff)) } else { a };
    let value = cx.ir.value(op, a);
    cx.write(d, value)
}
