//! Conversions among `f32`, `f64` and integers, and to and from the 16-bit floats.

use std::hint::select_unpredictable as pick;

use super::halves::{from_half, to_bfloat, to_half};
use super::{canonical, single};
use crate::float::Format::{Bf16, F16, F32, F64};
use crate::float::double::{quiet, settle};
use crate::float::{Clamp, Format, Mode, Rounding};
use crate::pure::{ConvertOp, Integer, Pure, Sign, Visitor};

#[inline(always)]
fn long(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Not for [`Rounding::NearestAway`].
#[inline(always)]
fn integral(rounding: Rounding, value: f64) -> f64 {
    let directed =
        pick(rounding == Rounding::Down, value.floor(), pick(rounding == Rounding::Up, value.ceil(), value.trunc()));
    pick(rounding == Rounding::Nearest, value.round_ties_even(), directed)
}

/// Of a whole number below 2^51 in size. A cast would test its range, and not vectorise.
#[inline(always)]
pub(super) fn twos_complement(whole: f64) -> u64 {
    const UNIT_IS_LAST_BIT: f64 = (3u64 << 51) as f64;
    (whole + UNIT_IS_LAST_BIT).to_bits().wrapping_sub(UNIT_IS_LAST_BIT.to_bits())
}

/// For an integer of at most 32 bits.
#[inline(always)]
fn saturated(to: Integer, whole: f64) -> u64 {
    let count = (1u64 << to.bits) as f64;
    let least = pick(to.sign == Sign::Signed, -count / 2.0, 0.0);
    let (greatest, above) = (least + count - 1.0, pick(whole > least, whole, least));
    twos_complement(pick(above < greatest, above, greatest))
}

/// For an integer of at most 32 bits.
#[inline(always)]
pub(super) fn exact(from: Integer, word: u32) -> f64 {
    let spare = 32 - u32::from(from.bits);
    pick(from.sign == Sign::Signed, f64::from((word << spare) as i32 >> spare), f64::from(word << spare >> spare))
}

pub(super) fn accept<V: Visitor>(op: ConvertOp, visitor: V) -> V::Output {
    use ConvertOp::*;
    match op {
        TruncateSingleToSigned => give!(visitor, [a] {
            let value = f64::from(single(false, a));
            pick(value.is_nan(), 0, saturated(Integer::S32, value.trunc()) as u32)
        }),
        Reformat(F32, F16, Mode::NEAREST) => give!(visitor, [a] { to_half(single(false, a)) }),
        Reformat(F32, Bf16, Mode::NEAREST) => give!(visitor, [a] { to_bfloat(single(false, a)) }),
        Reformat(F16, F32, Mode::NEAREST) => give!(visitor, [a] { canonical(from_half(a)) }),
        FloatToFloat(F32, F64, Mode { flush, clamp: Clamp::None, .. }) => give!(visitor, [a, _] -> u64 {
            let value = f64::from(single(flush, a));
            settle(value, [value]).to_bits()
        }),
        FloatToFloat(F64, F32, Mode { rounding: Rounding::Nearest, flush, clamp: Clamp::None }) => {
            give!(visitor, [low, high] -> u64 {
                let value = f64::from_bits(long(low, high));
                let nan = high & 1 << 31 | (quiet(value).to_bits() >> 29) as u32 & !(1 << 31);
                pick(value.is_nan(), nan, F32.round(value, Mode { flush, ..Mode::NEAREST })).into()
            })
        }
        FloatToFloat(F32, to, mode) if to != F64 => {
            let rounding = Mode { flush: mode.flush && to == F32, ..mode };
            give!(visitor, [a, _] -> u64 { to.round(F32.operand(mode, a), rounding).into() })
        }
        FloatToInteger(from @ (F32 | F64), to, mode) if mode.rounding != Rounding::NearestAway => {
            to_integer((from, to, mode), visitor)
        }
        IntegerToFloat(from, F32, mode) if from.bits <= 32 => {
            give!(visitor, [a, _] -> u64 { F32.round(exact(from, a), mode).into() })
        }
        IntegerToFloat(from, F64, Mode { clamp: Clamp::None, .. }) if from.bits <= 32 => {
            give!(visitor, [a, _] -> u64 { exact(from, a).to_bits() })
        }
        IntegerToFloat(Integer { sign, bits: 64 }, to @ (F32 | F64), Mode::NEAREST | Mode::FLUSHING) => {
            give!(visitor, [low, high] -> u64 {
                let (unsigned, signed) = (long(low, high), long(low, high) as i64);
                let narrow = pick(sign == Sign::Signed, signed as f32, unsigned as f32);
                let wide = pick(sign == Sign::Signed, signed as f64, unsigned as f64);
                pick(to == F32, narrow.to_bits().into(), wide.to_bits())
            })
        }
        ToIntegral(_, mode) if mode.rounding == Rounding::NearestAway || mode.clamp != Clamp::None => {
            op.accept(visitor)
        }
        ToIntegral(F32, Mode { rounding, flush, .. }) => {
            give!(visitor, [a, _] -> u64 { canonical(integral(rounding, single(flush, a).into()) as f32).into() })
        }
        ToIntegral(F64, Mode { rounding, .. }) => give!(visitor, [low, high] -> u64 {
            let value = f64::from_bits(long(low, high));
            settle(integral(rounding, value), [value]).to_bits()
        }),
        _ => op.accept(visitor),
    }
}

fn to_integer<V: Visitor>((from, to, mode): (Format, Integer, Mode), visitor: V) -> V::Output {
    let mut of_nan = [0; 2];
    Pure::from(ConvertOp::FloatToInteger(from, to, mode)).evaluate(&[u32::MAX; 2], &mut of_nan);
    macro_rules! with {
        ($whole:ident => $result:expr) => {
            give!(visitor, [low, high] -> u64 {
                let value = pick(from == F64, f64::from_bits(long(low, high)), single(mode.flush, low).into());
                let $whole = integral(mode.rounding, value);
                pick(value.is_nan(), long(of_nan[0], of_nan[1]), $result)
            })
        };
    }
    match to.bits {
        ..=32 => with!(whole => saturated(to, whole)),
        64 => with!(whole => pick(to.sign == Sign::Signed, whole as i64 as u64, whole as u64)),
        _ => ConvertOp::FloatToInteger(from, to, mode).accept(visitor),
    }
}
