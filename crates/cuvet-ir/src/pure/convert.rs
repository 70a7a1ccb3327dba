//! Conversions. [`crate::Builder::convert`] picks among them.

use super::Sign;
use crate::float::{Clamp, Format, Mode, Rounding, double, odd_integer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer {
    pub sign: Sign,
    /// 1 to 64.
    pub bits: u8,
}

impl Integer {
    pub const S32: Integer = Integer { sign: Sign::Signed, bits: 32 };
    pub const U32: Integer = Integer { sign: Sign::Unsigned, bits: 32 };

    #[inline(always)]
    fn value(self, bits: u64) -> i128 {
        self.sign.extend(bits, self.bits.into())
    }

    #[inline(always)]
    fn saturate(self, value: i128) -> u64 {
        self.sign.saturate(value, self.bits.into()) as u64
    }
}

/// In a conversion, flushing concerns `f32` alone.
fn mode_for(format: Format, mode: Mode) -> Mode {
    Mode { flush: mode.flush && format == Format::F32, ..mode }
}

fn read(format: Format, mode: Mode, bits: u64) -> f64 {
    if format == Format::F32 { format.operand(mode, bits as u32) } else { format.value(bits) }
}

fn write(format: Format, mode: Mode, value: f64) -> u64 {
    match format {
        Format::F64 if mode.clamp == Clamp::Unit => (if value > 0.0 { value.min(1.0) } else { 0.0 }).to_bits(),
        Format::F64 => double::settle(value, [value]).to_bits(),
        _ => format.round(value, mode_for(format, mode)).into(),
    }
}

fn between_floats(from: Format, to: Format, mode: Mode, bits: u64) -> u64 {
    let value = read(from, mode, bits);
    if value.is_nan() && from == Format::F64 && to != Format::F64 && mode.clamp == Clamp::None {
        let payload = (double::quiet(value).to_bits() & ((1 << 52) - 1)) >> (52 - to.fraction_bits());
        return (bits >> 63) * to.sign_bit() + to.infinity() + payload;
    }
    write(to, mode, value)
}

fn to_integer(from: Format, to: Integer, mode: Mode, bits: u64) -> u64 {
    let value = read(from, mode, bits);
    if !value.is_nan() {
        to.saturate(mode.rounding.to_integral(value) as i128)
    } else if from == Format::F64 || to.bits == 64 {
        to.value(1 << (to.bits - 1)) as u64
    } else {
        0
    }
}

fn from_integer(to: Format, mode: Mode, value: i128) -> u64 {
    write(to, mode, if to == Format::F64 { double::from_integer(value, mode.rounding) } else { odd_integer(value) })
}

fn integral(format: Format, mode: Mode, bits: u64) -> u64 {
    let value = read(format, mode, bits);
    let whole = if value.is_nan() { value } else { mode.rounding.to_integral(value) };
    write(format, Mode { rounding: Rounding::Nearest, ..mode }, whole)
}

operations! {
    /// The general forms take and give 64 bits, of which a narrower type uses the low ones. An integer result is
    /// extended through all 64.
    ConvertOp;

    SignedToSingle(a: i32) -> f32 { a as f32 }
    UnsignedToSingle(a: u32) -> f32 { a as f32 }
    TruncateSingleToSigned(a: f32) -> i32 { a as i32 }
    /// Between formats of at most 32 bits, with no flushing.
    Reformat[from: Format, to: Format, mode: Mode](a: u32) -> u32 { to.round(from.word_value(a), mode) }
    FloatToFloat[from: Format, to: Format, mode: Mode](a: u64) -> u64 { between_floats(from, to, mode, a) }
    FloatToInteger[from: Format, to: Integer, mode: Mode](a: u64) -> u64 { to_integer(from, to, mode, a) }
    IntegerToFloat[from: Integer, to: Format, mode: Mode](a: u64) -> u64 { from_integer(to, mode, from.value(a)) }
    SaturateInteger[from: Integer, to: Integer](a: u64) -> u64 { to.saturate(from.value(a)) }
    /// Rounds to a whole number of the same format.
    ToIntegral[format: Format, mode: Mode](a: u64) -> u64 { integral(format, mode, a) }
}
