//! The functions of the multi-function unit, before their results are cut to a format.
//!
//! The unit picks a segment by the top bits of its argument, and evaluates a quadratic in the next 17. Arguments
//! and results are held exactly in `f64`s, but for those of [`powers`].

pub(crate) mod powers;
mod tables;

use std::hint::select_unpredictable;

use crate::float::power_of_two;

const OFFSET_BITS: u32 = 17;
const FRACTION_BITS: u32 = 23;
const CONSTANT_BITS: u32 = 26;
const LINEAR_BITS: u32 = 20;
const SQUARE_BITS: u32 = 18;
const FRACTION: u32 = (1 << FRACTION_BITS) - 1;

struct Table<const N: usize> {
    /// Of a sum.
    fraction_bits: i32,
    constant_shift: i32,
    /// Added to every sum, which is then truncated instead of rounded.
    bias: i32,
    /// The low words of the packed coefficients, and the high ones.
    segments: [[i32; N]; 2],
}

/// Puts each segment's constant, linear and square coefficients in two words. One of 64 bits would halve the lanes of
/// every vector.
const fn pack<const N: usize>(coefficients: [[i64; 3]; N]) -> [[i32; N]; 2] {
    let (mut segments, mut index) = ([[0; N]; 2], 0);
    while index < N {
        let [constant, linear, square] = coefficients[index];
        assert!(constant >> CONSTANT_BITS == 0 && linear.abs() >> (LINEAR_BITS - 1) == 0);
        assert!(square.abs() >> (SQUARE_BITS - 1) == 0);
        let slopes = square << LINEAR_BITS | linear & ((1 << LINEAR_BITS) - 1);
        let packed = slopes << CONSTANT_BITS | constant;
        (segments[0][index], segments[1][index]) = (packed as i32, (packed >> 32) as i32);
        index += 1;
    }
    segments
}

impl<const N: usize> Table<N> {
    /// `position` is a segment's number above an offset in it. Gives the three coefficients, and the offset.
    #[inline(always)]
    fn terms(&self, position: u32) -> ([i32; 3], i32) {
        let segment = (position >> OFFSET_BITS).min(N as u32 - 1) as usize;
        let (low, high) = (self.segments[0][segment], self.segments[1][segment]);
        let constant = low & ((1 << CONSTANT_BITS) - 1);
        let linear = (high << SQUARE_BITS >> (32 - LINEAR_BITS)) | (low as u32 >> CONSTANT_BITS) as i32;
        let square = high >> (32 - SQUARE_BITS);
        ([constant, linear, square], position as i32 & ((1 << OFFSET_BITS) - 1))
    }

    /// A whole number, and exact.
    #[inline(always)]
    fn sum(&self, position: u32) -> f64 {
        let ([constant, linear, square], offset) = self.terms(position);
        f64::from(constant) * power_of_two(self.constant_shift)
            + f64::from(self.bias)
            + f64::from(linear) * f64::from(offset)
            + f64::from(square) * f64::from(squared(offset))
    }

    /// Bits 8 to 39 of the sum.
    #[inline(always)]
    fn short_sum(&self, position: u32) -> u32 {
        let ([constant, linear, square], offset) = self.terms(position);
        let small_terms = self.bias + linear * (offset & 0xff) + square * squared(offset);
        (constant << (self.constant_shift - 8)).wrapping_add(linear * (offset >> 8) + (small_terms >> 8)) as u32
    }

    #[inline(always)]
    fn value(&self, position: u32) -> f64 {
        self.sum(position) * power_of_two(-self.fraction_bits)
    }
}

/// The square in units of 2^19, from a squarer that lacks every partial product below that.
#[inline(always)]
fn squared(offset: i32) -> i32 {
    // No product of two of the high bits is that small.
    let (high, low) = (offset >> 10, offset & 0x3ff);
    let mut sum = 2 * high * high;
    for bit in 10..OFFSET_BITS {
        sum += select_unpredictable(offset & 1 << bit == 0, 0, low >> (18 - bit));
    }
    sum
}

/// The whole part of a number from 0 to 2^32. Unlike a cast, this vectorises.
#[inline(always)]
fn whole_part(x: f64) -> u32 {
    (x.trunc() + power_of_two(52)).to_bits() as u32
}

/// The exponent, and the top of the fraction.
#[inline(always)]
fn split(x: f64) -> (i32, u32) {
    let bits = x.to_bits();
    ((bits >> 52 & 0x7ff) as i32 - 1023, (bits >> (52 - FRACTION_BITS)) as u32 & FRACTION)
}

/// `value`, or one of the three given results if `x` is zero, infinite or a NaN.
#[inline(always)]
fn unless_special(x: f64, value: f64, of_zero: f64, of_infinity: f64) -> f64 {
    let value = select_unpredictable(x == 0.0, of_zero, value);
    let value = select_unpredictable(x.is_infinite(), of_infinity, value);
    select_unpredictable(x.is_nan(), x, value)
}

#[inline(always)]
fn unless_negative(x: f64, value: f64) -> f64 {
    select_unpredictable(x < 0.0, f64::NAN, value)
}

#[inline(always)]
pub(crate) fn exp2(x: f64) -> f64 {
    // Beyond 255, every format has overflowed or underflowed.
    let magnitude = whole_part(x.abs().min(255.0) * power_of_two(FRACTION_BITS as i32)) as i32;
    // A negative argument is only complemented, unless it is whole.
    let negated = !magnitude + i32::from(magnitude as u32 & FRACTION == 0);
    let fixed = select_unpredictable(x < 0.0, negated, magnitude);
    let value = tables::EXP2.value(fixed as u32 & FRACTION) * power_of_two(fixed >> FRACTION_BITS);
    select_unpredictable(x.is_nan(), x, value)
}

#[inline(always)]
pub(crate) fn log2(x: f64) -> f64 {
    let ((exponent, fraction), point) = (split(x), tables::LOG2.fraction_bits);
    let sum = tables::LOG2.sum(fraction) + f64::from(exponent) * power_of_two(point);
    // A negative sum is only complemented, and the two lowest bits are lost.
    let magnitude = (select_unpredictable(sum < 0.0, -1.0 - sum, sum) / 4.0).trunc() * power_of_two(2 - point);
    let value = select_unpredictable(x == 1.0, 0.0, select_unpredictable(sum < 0.0, -magnitude, magnitude));
    unless_negative(x, unless_special(x, value, f64::NEG_INFINITY, x))
}

/// The sine of `|turns|` plus some quarter turns.
#[inline(always)]
fn shifted_sine(turns: f64, quarters: u32) -> f64 {
    let phase = whole_part(turns.abs().fract() * power_of_two(FRACTION_BITS as i32 + 2))
        .wrapping_add(quarters << FRACTION_BITS);
    let (falling, negative) = (phase >> FRACTION_BITS & 1 == 1, phase >> FRACTION_BITS & 2 == 2);
    let magnitude = tables::SINE.value(select_unpredictable(falling, !phase, phase) & FRACTION).min(1.0);
    select_unpredictable(turns.is_finite(), select_unpredictable(negative, -magnitude, magnitude), f64::NAN)
}

#[inline(always)]
pub(crate) fn sine(turns: f64) -> f64 {
    shifted_sine(turns, 0) * 1f64.copysign(turns)
}

#[inline(always)]
pub(crate) fn cosine(turns: f64) -> f64 {
    shifted_sine(turns, 1)
}

#[inline(always)]
pub(crate) fn tanh(x: f64) -> f64 {
    const LOWEST: i32 = -8;
    /// The first segment of each binade, and the end of the last.
    const STARTS: [u32; 12] = [0, 1, 2, 3, 5, 7, 11, 15, 19, 27, 43, 51];
    let (exponent, fraction) = split(x);
    let binade = (exponent - LOWEST).clamp(0, STARTS.len() as i32 - 2) as usize;
    let (first, count) = (STARTS[binade], STARTS[binade + 1] - STARTS[binade]);
    let position = (first << OFFSET_BITS) + ((fraction * count) >> (FRACTION_BITS - OFFSET_BITS));
    let magnitude = select_unpredictable(x.abs() >= 8.0, 1.0, tables::TANH.value(position).min(1.0));
    select_unpredictable((exponent < LOWEST) | x.is_nan(), x, magnitude.copysign(x))
}
