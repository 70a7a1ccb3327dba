//! `f32` arithmetic, and the multi-function unit.

use cuvet_ir::float::{Clamp, Extremum, Format, Mode, Rounding};
use cuvet_ir::pure::{BitOp, HalfOp, IntOp, MufuOp, SingleOp};
use cuvet_ir::{Pure, Src};

use crate::lower::algebra::{A, B, C};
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

    /// `count` operands and `is minimum`, for one `f32` or two halves. With `.XORSIGN` the result's sign is the product
    /// of the operands' before their `-` and `| |`.
    pub(super) fn float_extremum(&mut self, count: usize, format: Format) -> Outcome<Src> {
        let (flush, keep_nan, xor_sign) = (self.has("FTZ"), self.has("NAN"), self.has("XORSIGN"));
        let is_single = format == Format::F32;
        let each = |bits: u64| bits as u32 * if is_single { 1 } else { 0x1_0001 };
        let op = |extremum| {
            if is_single { Pure::from(SingleOp::MinMax(extremum)) } else { HalfOp::MinMax(format, extremum).into() }
        };
        let mut sources = Vec::new();
        for _ in 0..count {
            let operand = self.take()?;
            let word = if is_single {
                self.single_of(operand.unsigned())
            } else {
                self.halves_of(format, operand.unsigned())
            }?;
            sources.push((word, self.apply_signs(operand, word, each(format.sign_bit()))?));
        }
        let is_min = self.condition()?;
        let step = |(bare_a, a), &(bare_b, b)| {
            let [min, max] =
                [false, true].map(|max| self.ir.value(op(Extremum { max, flush, keep_nan, xor_sign: false }), (a, b)));
            let mut value = self.select(is_min, min, max);
            if xor_sign {
                // The lesser of a magnitude and an infinity takes on a sign, unless it is a NaN.
                let flips = self.lookup_bits(A ^ B ^ C, [bare_a, bare_b, value]);
                let [signs, infinity] = [format.sign_bit(), format.infinity()].map(|bits| Src::Imm(each(bits)));
                let bound = self.lookup_bits(A & B | C, [flips, signs, infinity]);
                value = self.ir.value(op(Extremum { keep_nan: true, xor_sign, ..Extremum::default() }), (value, bound));
            }
            (value, value)
        };
        Ok(sources[1..].iter().fold(sources[0], step).1)
    }

    /// Zero of the same sign for a subnormal in the low bits of `word`.
    pub(super) fn flush(&mut self, format: Format, word: Src) -> Src {
        let exponent = self.ir.value(BitOp::And, (word, format.infinity() as u32));
        let (is_small, sign) =
            (self.ir.value(IntOp::Equal, (exponent, 0)), self.ir.value(BitOp::And, (word, format.sign_bit() as u32)));
        self.select(is_small.into(), sign, word)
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
    let value = cx.float_extremum(2, Format::F32)?;
    cx.write(d, value)
}

/// `d, a, b, c, is minimum`
pub(in crate::lower) fn fmnmx3(cx: &mut Lowering) -> Outcome {
    let d = cx.destination()?;
    let value = cx.float_extremum(3, Format::F32)?;
    cx.write(d, value)
}

/// `d` and `count` sources, each two floats in either order or one for both.
fn paired(cx: &mut Lowering, count: usize, op: fn(Mode) -> SingleOp) -> Outcome {
    let (op, d, mut sources) = (op(cx.mode()), cx.destination()?, [Vec::new(), Vec::new()]);
    for _ in 0..count {
        let operand = cx.take()?;
        let bare = operand.without_suffix();
        let pair = match operand.suffix {
            "" if matches!(operand.kind, Kind::Float(_)) => [cx.single_of(bare.unsigned())?; 2],
            "F32" => [cx.single_of(bare.unsigned())?; 2],
            "HI_LO" => cx.pair_of(bare.unsigned())?,
            "LO_HI" => cx.pair_of(bare.unsigned()).map(|[low, high]| [high, low])?,
            _ => return operand.rejected(),
        };
        for (sources, word) in sources.iter_mut().zip(pair) {
            sources.push(cx.apply_signs(operand, word, SIGN_BIT)?);
        }
    }
    let value = sources.map(|sources| cx.ir.value(op, &sources[..]));
    cx.write(d, value)
}

pub(in crate::lower) fn fadd2(cx: &mut Lowering) -> Outcome {
    paired(cx, 2, SingleOp::add_in)
}

pub(in crate::lower) fn fmul2(cx: &mut Lowering) -> Outcome {
    paired(cx, 2, SingleOp::mul_in)
}

pub(in crate::lower) fn ffma2(cx: &mut Lowering) -> Outcome {
    paired(cx, 3, SingleOp::fma_in)
}

/// `d, a, b, take a`. It only moves bits, so ptxas uses it on the words of an `f64` too.
pub(in crate::lower) fn fsel(cx: &mut Lowering) -> Outcome {
    let (d, a, b, take_a) = (cx.destination()?, cx.single()?, cx.single()?, cx.condition()?);
    let value = cx.select(take_a, a, b);
    let value = if cx.has("FTZ") { cx.flush(Format::F32, value) } else { value };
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
    let pair = cx.choice(&[("F16x2", Format::F16), ("BF16x2", Format::Bf16)]);
    let format = pair.or(cx.choice(&[("F16", Format::F16), ("BF16", Format::Bf16)])).unwrap_or(Format::F32);
    let Some(op) = cx.modifier(|name| MufuOp::named(name, format)) else { return unknown("this function") };
    let (d, operand) = (cx.destination()?, cx.take()?);
    if pair.is_some() {
        let both = cx.halves_of(format, operand)?;
        let halves = [0, 16].map(|bits| {
            let half = cx.shifted_down(both, bits);
            cx.ir.value(op, half)
        });
        let value = super::pack::pack(cx, 16, &halves, Src::ZERO);
        return cx.write(d, value);
    }
    let a = match (op, operand.kind) {
        _ if format != Format::F32 => cx.one_half_of(format, operand)?,
        (MufuOp::ReciprocalHigh | MufuOp::ReciprocalSqrtHigh, Kind::Float(_)) => cx.double_of(operand)?[1],
        _ => cx.single_of(operand)?,
    };
    let value = cx.ir.value(op, a);
    cx.write(d, value)
}
