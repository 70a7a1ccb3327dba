//! Conversions of one number. Modifiers name the destination's type before the source's.

use cuvet_ir::float::{Format, Mode, Rounding, Test};
use cuvet_ir::pure::{BitOp, ConvertOp, DoubleOp, IntOp, Integer, Sign};
use cuvet_ir::{Number, Pair, Src};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Kind, Operand, Register};

const FORMATS: &[(&str, Format)] =
    &[("F16", Format::F16), ("BF16", Format::Bf16), ("F32", Format::F32), ("F64", Format::F64)];

impl<'a> Lowering<'a> {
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
        self.float_of(format, operand)
    }

    fn float_of(&mut self, format: Format, operand: Operand<'a>) -> Outcome<Pair> {
        Ok(match format {
            Format::F64 => self.double_of(operand)?,
            Format::F32 => [self.single_of(operand)?, Src::ZERO],
            _ => [self.one_half_of(format, operand)?, Src::ZERO],
        })
    }

    fn integer_source(&mut self, from: Integer) -> Outcome<Pair> {
        let operand = self.take()?;
        if from.bits == 64 {
            // An immediate is the high word alone.
            let is_immediate = matches!(operand.kind, Kind::Integer(_));
            return if is_immediate { Ok([Src::ZERO, self.word_of(operand)?]) } else { self.pair_of(operand) };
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
    let (d, operand) = (cx.destination()?, cx.take()?);
    // Like those of an `f64`, the modifiers of what becomes one leave a NaN's sign alone.
    let signs_later = to == Format::F64 && operand.register().is_some();
    let mut a = cx.float_of(from, if signs_later { operand.unsigned() } else { operand })?;
    if mode.flush && from.bits() == 16 {
        a[0] = cx.flush(from, a[0]);
    }
    let mut value = cx.ir.convert(Number::Float(from), Number::Float(to), mode, a);
    if signs_later {
        value = cx.apply_double_signs(operand, value);
    } else if mode.flush && to.bits() == 16 {
        value[0] = cx.flush(to, value[0]);
    }
    cx.write_number(d, to.bits(), value)
}

/// `d, a`. A NaN gives zero with `.NTZ`, and otherwise the top bit, which is not extended.
pub(in crate::lower) fn f2i(cx: &mut Lowering) -> Outcome {
    let (to, from) = (cx.integer_type().unwrap_or(Integer::S32), cx.choice(FORMATS).unwrap_or(Format::F32));
    let (to_zero, mode, d, a) = (cx.has("NTZ"), cx.integral_mode(), cx.destination()?, cx.float_source(from)?);
    let a = match from {
        Format::F16 | Format::Bf16 if mode.flush => [cx.flush(from, a[0]), Src::ZERO],
        Format::F64 if mode.flush => {
            let exponent = cx.ir.value(BitOp::And, (a[1], Src::pair(from.infinity())[1]));
            let is_normal = cx.ir.value(IntOp::NotEqual, (exponent, 0));
            a.map(|word| cx.select(is_normal.into(), word, Src::ZERO))
        }
        _ => a,
    };
    let of_nan = Src::pair(u64::from(!to_zero) << (to.bits - 1));
    let mut value = cx.ir.convert(Number::Float(from), Number::Integer(to), mode, a);
    let (usual, words) = (
        cx.ir.pair(ConvertOp::FloatToInteger(from, to, mode), Src::pair(from.nan())),
        usize::from(to.bits).div_ceil(32),
    );
    if usual[..words] != of_nan[..words] {
        let wide = cx.ir.convert(Number::Float(from), Number::Float(Format::F64), Mode::NEAREST, a);
        let is_nan = cx.ir.value(DoubleOp::Compare(Test::UNORDERED), (wide, wide));
        value = [0, 1].map(|word| cx.select(is_nan.into(), of_nan[word], value[word]));
    }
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
