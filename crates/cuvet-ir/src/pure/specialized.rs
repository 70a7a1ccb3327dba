//! Quicker code for the usual forms of operations whose meaning covers every format, width and rounding.
//!
//! It is up to a hundred times as fast, since it has no branches and leaves the rounding to the processor.

use std::hint::select_unpredictable as pick;

use super::half::fused;
use super::single::canonical;
use super::{ConvertOp, HalfOp, IntOp, Integer, Pure, Sign, SingleOp, Visitor};
use crate::float::Format::{Bf16, F16, F32, F64};
use crate::float::double::{quiet, settle};
use crate::float::{Clamp, Format, Mode, Rounding, Test};

/// Visits with a function of so many words that gives one word, or a `u64`.
macro_rules! give {
    ($visitor:ident, [$($operand:pat),+] -> u64 $result:block) => {
        $visitor.visit::<_, 2, false>(#[inline(always)] move |[$($operand),+]| {
            let result: u64 = $result;
            [result as u32, (result >> 32) as u32]
        })
    };
    ($visitor:ident, [$($operand:pat),+] $result:block) => {
        $visitor.visit::<_, 1, false>(#[inline(always)] move |[$($operand),+]| [$result])
    };
}

#[inline(always)]
fn single(flush: bool, bits: u32) -> f32 {
    f32::from_bits(F32.flush_if(flush, bits))
}

#[inline(always)]
fn long(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// As [`SingleOp::Add`].
#[inline(always)]
pub fn sum(a: u32, b: u32) -> u32 {
    canonical(f32::from_bits(a) + f32::from_bits(b))
}

/// As [`SingleOp::AddIn`] with [`Mode::FLUSHING`]. A sum that is small enough to be flushed is exact.
#[inline(always)]
pub fn flushing_sum(a: u32, b: u32) -> u32 {
    F32.flush_if(true, canonical(single(true, a) + single(true, b)))
}

/// A result is flushed by how it would round if exponents had no lower limit, which twice the result shows. Where
/// doubling an operand overflows, the result is zero or normal.
#[inline(always)]
fn flushing_fma(operands: [u32; 3]) -> u32 {
    let (a, b, c) = (single(true, operands[0]), single(true, operands[1]), single(true, operands[2]));
    let (result, doubled) = (a.mul_add(b, c), (2.0 * a).mul_add(b, 2.0 * c));
    pick(doubled.abs() < 2.0 * f32::MIN_POSITIVE, result.to_bits() & F32.sign_bit() as u32, canonical(result))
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
fn twos_complement(whole: f64) -> u64 {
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
fn exact(from: Integer, word: u32) -> f64 {
    let spare = 32 - u32::from(from.bits);
    pick(from.sign == Sign::Signed, f64::from((word << spare) as i32 >> spare), f64::from(word << spare >> spare))
}

/// The quotient and the remainder. No inexact `f64` quotient of two words is near enough to a whole number to round to it.
#[inline(always)]
fn divided(sign: Sign, a: u32, b: u32) -> [u32; 2] {
    let word = Integer { sign, bits: 32 };
    let (dividend, divisor) = (exact(word, a), exact(word, b));
    let quotient = (dividend / divisor).trunc();
    let of = |whole: f64| pick(b == 0, u32::MAX, twos_complement(whole) as u32);
    [of(quotient), of(dividend - quotient * divisor)]
}

impl Pure {
    /// As [`Pure::accept`], with a function that gives the same results and may be quicker.
    pub fn accept_specialized<V: Visitor>(self, visitor: V) -> V::Output {
        // With the test a constant, a comparison is one instruction and not four.
        macro_rules! comparisons {
            ($($test:expr),+) => {$(
                if self == SingleOp::Compare($test, false).into() {
                    let holds = |[a, b]: [u32; 2]| [const { $test }.holds(f32::from_bits(a), f32::from_bits(b)).into()];
                    return visitor.visit::<2, 1, true>(holds);
                }
            )+};
        }
        comparisons!(Test::LESS, Test::AT_MOST, Test::GREATER, Test::AT_LEAST);
        comparisons!(Test::LESS.inverse(), Test::AT_MOST.inverse(), Test::GREATER.inverse(), Test::AT_LEAST.inverse());
        match self {
            Pure::Int(IntOp::Div(sign)) => give!(visitor, [a, b] { divided(sign, a, b)[0] }),
            Pure::Int(IntOp::Rem(sign)) => give!(visitor, [a, b] { divided(sign, a, b)[1] }),
            Pure::Single(op) => singles(op, visitor),
            Pure::Half(op) => halves(op, visitor),
            Pure::Convert(op) => conversions(op, visitor),
            _ => self.accept(visitor),
        }
    }
}

/// Fast math makes nearly every operation one that flushes.
fn singles<V: Visitor>(op: SingleOp, visitor: V) -> V::Output {
    match op {
        SingleOp::AddIn(Mode::FLUSHING) => give!(visitor, [a, b] { flushing_sum(a, b) }),
        SingleOp::MulIn(Mode::FLUSHING, 0) => give!(visitor, [a, b] { flushing_fma([a, b, F32.sign_bit() as u32]) }),
        SingleOp::FmaIn(Mode::FLUSHING) => give!(visitor, [a, b, c] { flushing_fma([a, b, c]) }),
        SingleOp::Div(Mode::NEAREST) => give!(visitor, [a, b] { canonical(single(false, a) / single(false, b)) }),
        SingleOp::Sqrt(Mode::NEAREST) => give!(visitor, [a] { canonical(single(false, a).sqrt()) }),
        _ => op.accept(visitor),
    }
}

fn halves<V: Visitor>(op: HalfOp, visitor: V) -> V::Output {
    macro_rules! formats {
        ($($format:ident),+) => {
            match op {
                $(HalfOp::Add($format, Mode::NEAREST) => {
                    give!(visitor, [a, b] { fused($format, Mode::NEAREST, [a, $format.one() as u32 * 0x1_0001, b]) })
                }
                HalfOp::Mul($format, Mode::NEAREST) => {
                    give!(visitor, [a, b] { fused($format, Mode::NEAREST, [a, b, 0x8000_8000]) })
                }
                HalfOp::Fma($format, Mode::NEAREST) => {
                    give!(visitor, [a, b, c] { fused($format, Mode::NEAREST, [a, b, c]) })
                })+
                _ => op.accept(visitor),
            }
        };
    }
    formats!(F16, Bf16)
}

fn conversions<V: Visitor>(op: ConvertOp, visitor: V) -> V::Output {
    use ConvertOp::*;
    match op {
        TruncateSingleToSigned => give!(visitor, [a] {
            let value = f64::from(single(false, a));
            pick(value.is_nan(), 0, saturated(Integer::S32, value.trunc()) as u32)
        }),
        Reformat(F32, F16, Mode::NEAREST) => give!(visitor, [a] { F16.round(single(false, a).into(), Mode::NEAREST) }),
        Reformat(F32, Bf16, Mode::NEAREST) => {
            give!(visitor, [a] { Bf16.round(single(false, a).into(), Mode::NEAREST) })
        }
        Reformat(F16, F32, Mode::NEAREST) => give!(visitor, [a] { canonical(F16.word_value(a) as f32) }),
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

#[cfg(test)]
mod tests {
    use super::super::Once;
    use super::*;

    fn forms() -> Vec<Pure> {
        let (signs, formats) = ([Sign::Signed, Sign::Unsigned], [F16, Bf16, F32, F64]);
        let integers = signs.into_iter().flat_map(|sign| [8, 16, 32, 64].map(|bits| Integer { sign, bits }));
        let mut forms: Vec<Pure> = vec![ConvertOp::TruncateSingleToSigned.into()];
        forms.extend(signs.into_iter().flat_map(|sign| [IntOp::Div(sign), IntOp::Rem(sign)].map(Pure::from)));
        let tests = [Test::LESS, Test::AT_MOST, Test::GREATER, Test::AT_LEAST].into_iter();
        forms.extend(
            tests.flat_map(|test| [test, test.inverse()]).map(|test| Pure::from(SingleOp::Compare(test, false))),
        );
        let roundings = [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up, Rounding::NearestAway];
        let others = [(false, Clamp::None), (true, Clamp::None), (true, Clamp::Unit)];
        for mode in
            roundings.into_iter().flat_map(|rounding| others.map(|(flush, clamp)| Mode { rounding, flush, clamp }))
        {
            use SingleOp::{AddIn, Div, FmaIn, MulIn, Sqrt};
            forms.extend([AddIn(mode), MulIn(mode, 0), FmaIn(mode), Div(mode), Sqrt(mode)].map(Pure::from));
            for half in [F16, Bf16] {
                forms.extend([HalfOp::Add, HalfOp::Mul, HalfOp::Fma].map(|op| Pure::from(op(half, mode))));
                forms.extend(
                    [(F32, half), (half, F32)].map(|(from, to)| Pure::from(ConvertOp::Reformat(from, to, mode))),
                );
            }
            for format in formats {
                forms.push(ConvertOp::ToIntegral(format, mode).into());
                forms.extend(formats.map(|to| Pure::from(ConvertOp::FloatToFloat(format, to, mode))));
                for integer in integers.clone() {
                    forms.push(ConvertOp::FloatToInteger(format, integer, mode).into());
                    forms.push(ConvertOp::IntegerToFloat(integer, format, mode).into());
                }
            }
        }
        forms
    }

    /// Mostly at the edge of a range, as an integer, an `f32` or the high word of an `f64`.
    fn word(rng: &mut fastrand::Rng) -> u32 {
        const SINGLE: [u32; 20] =
            [0, 1, 2, 51, 52, 63, 64, 102, 103, 126, 127, 128, 134, 135, 142, 158, 159, 190, 254, 255];
        const DOUBLE: [u32; 14] = [0, 873, 896, 897, 1022, 1023, 1024, 1030, 1054, 1055, 1086, 1087, 1150, 2047];
        let any = rng.u32(..);
        let fraction = [0, 1, 2, u32::MAX, u32::MAX - 1, 1 << 22, 1 << 19, any][rng.usize(..8)];
        match rng.u8(..5) {
            0 | 1 => any & 1 << 31 | SINGLE[rng.usize(..SINGLE.len())] << 23 | fraction & 0x7f_ffff,
            2 => any & 1 << 31 | DOUBLE[rng.usize(..DOUBLE.len())] << 20 | fraction & 0xf_ffff,
            3 => fraction,
            _ => any >> rng.u32(..32),
        }
    }

    #[test]
    fn each_form_gives_what_its_meaning_does() {
        let rng = &mut fastrand::Rng::with_seed(0);
        for op in forms() {
            for _ in 0..if matches!(op, Pure::Convert(_)) { 4_000 } else { 40_000 } {
                let (inputs, mut quick, mut meant) = ([(); 3].map(|()| word(rng)), [0; 2], [0; 2]);
                op.accept_specialized(Once(&inputs, &mut quick));
                op.evaluate(&inputs, &mut meant);
                assert_eq!(quick, meant, "{op:?} of {inputs:x?}");
            }
        }
    }

    #[test]
    fn a_product_that_only_a_subnormal_would_round_up_is_flushed() {
        let (least, below_one) = (f32::MIN_POSITIVE, 1f32.next_down());
        assert_eq!((least * below_one, flushing_fma([least.to_bits(), below_one.to_bits(), 0])), (least, 0));
    }
}
