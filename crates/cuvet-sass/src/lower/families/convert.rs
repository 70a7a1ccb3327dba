//! Conversions of one number. Modifiers name the destination's type before the source's.

use cuvet_ir::float::{Format, Mode, Rounding};
use cuvet_ir::pure::{ConvertOp, Integer, Sign};
use cuvet_ir::{Number, Pair, Src};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::Register;

const FORMATS: &[(&str, Format)] =
    &[("F16", Format::F16), ("BF16", Format::Bf16), ("F32", Format::F32), ("F64", Format::F64)];

impl Lowering<'_> {
    /// A modifier such as `.S8` or `.U64`.
    pub(super) fn integer_type(&mut self) -> Option<Integer> {
        self.modifier(|name| {
            let bits =
                name.strip_prefix(['S', 'U'])?.parse().ok().filter(|bits| [2, 4, 8, 16, 32, 64].contains(bits))?;
            Some(Integer { sign: Sign::signed_if(name.starts_with('S')), bits })
        })
    }

    pub(super) fn integral_mode(&mut self) -> Mode {
        let rounding = self.choice(&[("TRUNC", Rounding::Zero), ("FLOOR", Rounding::Down), ("CEIL", Rounding::Up)]);
        Mode { flush: self.has("FTZ"), ..Mode::rounding(rounding.unwrap_or_default()) }
    }

    fn float_source(&mut self, format: Format) -> Outcome<Pair> {
        let operand = self.take()?;
        Ok(match format {
            Format::F64 => self.double_of(operand)?,
            Format::F32 => [self.single_of(operand)?, Src::ZERO],
            _ => [self.one_half_of(operand)?, Src::ZERO],
        })
    }

    fn integer_source(&mut self, from: Integer) -> Outcome<Pair> {
        let operand = self.take()?;
        if from.bits == 64 {
            return self.pair_of(operand);
        }
        let word = self.word_of(operand.without_suffix())?;
        Ok([self.shifted_down(word, operand.selected_bit(from.bits.into())?), Src::ZERO])
    }

    fn write_number(&mut self, d: Register, bits: u32, value: Pair) -> Outcome {
        self.write(d, &value[..if bits == 64 { 2 } else { 1 }])
    }
}

/// `d, a`
pub(in crate::lower) fn f2f(cx: &mut Lowering) -> Outcome {
    let (to, from) = (cx.one_of(FORMATS)?, cx.one_of(FORMATS)?);
    let mode = Mode { flush: cx.has("FTZ"), ..Mode::rounding(cx.rounding()) };
    let (d, a) = (cx.destination()?, cx.float_source(from)?);
    let value = cx.ir.convert(Number::Float(from), Number::Float(to), mode, a);
    cx.write_number(d, to.bits(), value)
}

/// `d, a`. A NaN gives zero with `.NTZ`, and otherwise the top bit.
pub(in crate::lower) fn f2i(cx: &mut Lowering) -> Outcome {
    let (to, from) = (cx.integer_type().unwrap_or(Integer::S32), cx.choice(FORMATS).unwrap_or(Format::F32));
    if cx.has("NTZ") == (from == Format::F64 || to.bits == 64) {
        return unknown("this treatment of NaN");
    }
    let (mode, d, a) = (cx.integral_mode(), cx.destination()?, cx.float_source(from)?);
    let value = cx.ir.convert(Number::Float(from), Number::Integer(to), mode, a);
    cx.write_number(d, to.bits.into(), value)
}

/// `d, a`
pub(in crate::lower) fn i2f(cx: &mut Lowering) -> Outcome {
    let (to, from) = (cx.choice(FORMATS).unwrap_or(Format::F32), cx.integer_type().unwrap_or(Integer::S32));
    let (mode, d, a) = (Mode::rounding(cx.rounding()), cx.destination()?, cx.integer_source(from)?);
    let value = cx.ir.convert(Number::Integer(from), Number::Float(to), mode, a);
    cx.write_number(d, to.bits(), value)
}

/// `d, a`
pub(in crate::lower) fn i2i(cx: &mut Lowering) -> Outcome {
    cx.require("SAT")?;
    let (Some(to), Some(Integer::S32)) = (cx.integer_type(), cx.integer_type()) else { return unknown("these types") };
    let (d, a) = (cx.destination()?, cx.word()?);
    let [value, _] = cx.ir.convert(Number::Integer(Integer::S32), Number::Integer(to), Mode::NEAREST, [a, Src::ZERO]);
    cx.write(d, value)
}

/// `d, a`: rounds to a whole number.
pub(in crate::lower) fn frnd(cx: &mut Lowering) -> Outcome {
    let (format, mode) = (cx.choice(FORMATS).unwrap_or(Format::F32), cx.integral_mode());
    let (d, a) = (cx.destination()?, cx.float_source(format)?);
    let value = cx.ir.pair(ConvertOp::ToIntegral(format, mode), a);
    cx.write_number(d, format.bits(), value)
}
