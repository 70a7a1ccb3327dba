//! The reciprocal and the roots, which every division and norm needs. They keep to 32 bits, which vectorises best.
//!
//! A number has a sign, an exponent and `F` bits of fraction: an `f32`, or the high word of an `f64`. Subnormals are
//! flushed, and results are truncated.

use std::hint::select_unpredictable;

use super::{FRACTION, FRACTION_BITS, tables};

const SIGN: u32 = 1 << 31;
const NAN: u32 = 0x7fff_ffff;

#[derive(Clone, Copy)]
struct FloatBits<const F: u32>(u32);

impl<const F: u32> FloatBits<F> {
    const BIAS: i32 = (1 << (30 - F)) - 1;
    const LEAST_NORMAL: u32 = 1 << F;
    const INFINITY: u32 = SIGN - Self::LEAST_NORMAL;

    #[inline(always)]
    fn exponent(self) -> i32 {
        ((self.0 & !SIGN) >> F) as i32 - Self::BIAS
    }

    #[inline(always)]
    fn fraction(self) -> u32 {
        self.0 << (FRACTION_BITS - F) & FRACTION
    }

    /// Its place among the numbers from 1 to 4.
    #[inline(always)]
    fn root_position(self) -> u32 {
        (self.exponent() as u32 & 1) << FRACTION_BITS | self.fraction()
    }

    /// `2^exponent` times a number that is 1 if it `is_exact`, and otherwise from a half to 1: `sum / 2^32`.
    #[inline(always)]
    fn scaled(exponent: i32, is_exact: bool, sum: u32) -> i32 {
        ((Self::BIAS + exponent) << F) + select_unpredictable(is_exact, 0, sum as i32 >> (31 - F))
    }

    /// What a root gives, whose `value` holds for a positive normal number.
    #[inline(always)]
    fn root(self, value: u32, of_zero: u32, of_infinity: u32) -> u32 {
        let value = select_unpredictable(self.0 == Self::INFINITY, of_infinity, value);
        let value = select_unpredictable(self.0 > Self::INFINITY, NAN, value);
        select_unpredictable(self.0 & Self::INFINITY == 0, self.0 & SIGN | of_zero, value)
    }
}

#[inline(always)]
pub(crate) fn reciprocal<const F: u32>(a: u32) -> u32 {
    let (x, least, infinity) = (FloatBits::<F>(a), FloatBits::<F>::LEAST_NORMAL, FloatBits::<F>::INFINITY);
    let sum = tables::RECIPROCAL.short_sum(x.fraction() << 1);
    let value = FloatBits::<F>::scaled(-x.exponent(), x.fraction() == 0, sum);
    let value = select_unpredictable(value < least as i32, 0, value as u32);
    let value = select_unpredictable(a & infinity == 0, infinity, value);
    select_unpredictable(a & !SIGN > infinity, NAN, a & SIGN | value)
}

#[inline(always)]
pub(crate) fn reciprocal_root<const F: u32>(a: u32) -> u32 {
    let x = FloatBits::<F>(a);
    let sum = tables::RECIPROCAL_ROOT.short_sum(x.root_position());
    x.root(
        FloatBits::<F>::scaled(-(x.exponent() >> 1), x.root_position() == 0, sum) as u32,
        FloatBits::<F>::INFINITY,
        0,
    )
}

#[inline(always)]
pub(crate) fn root<const F: u32>(a: u32) -> u32 {
    let x = FloatBits::<F>(a);
    // The sum is from 1 to 2, so its short form is just the fraction.
    let fraction = tables::ROOT.short_sum(x.root_position()) >> (32 - F);
    let power = ((FloatBits::<F>::BIAS + (x.exponent() >> 1)) as u32) << F;
    x.root(power | select_unpredictable(x.root_position() == 0, 0, fraction), 0, FloatBits::<F>::INFINITY)
}
