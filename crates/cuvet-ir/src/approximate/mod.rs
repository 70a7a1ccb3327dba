//! The functions of the multi-function unit, before their results are cut to a format.
//!
//! The unit picks a segment by the top bits of its argument, and evaluates a quadratic in the next 17. Arguments
//! and results are held exactly in `f64`s, so that one function serves every format.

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
    segments: [u64; N],
}

/// Puts each segment's constant, linear and square coefficients in one word, which takes one load.
const fn pack<const N: usize>(coefficients: [[i64; 3]; N]) -> [u64; N] {
    let (mut segments, mut index) = ([0; N], 0);
    while index < N {
        let [constant, linear, square] = coefficients[index];
        assert!(constant >> CONSTANT_BITS == 0 && linear.abs() >> (LINEAR_BITS - 1) == 0);
        assert!(square.abs() >> (SQUARE_BITS - 1) == 0);
        let slopes = square << LINEAR_BITS | linear & ((1 << LINEAR_BITS) - 1);
        segments[index] = (slopes << CONSTANT_BITS | constant) as u64;
        index += 1;
    }
    segments
}

impl<const N: usize> Table<N> {
    /// `position` is a segment's number above an offset in it. The sum is a whole number, and exact.
    #[inline(always)]
    fn sum(&self, position: u32) -> f64 {
        let segment = self.segments[(position >> OFFSET_BITS).min(N as u32 - 1) as usize] as i64;
        let constant = segment as i32 & ((1 << CONSTANT_BITS) - 1);
        let linear = (segment >> (CONSTANT_BITS + LINEAR_BITS - 32)) as i32 >> (32 - LINEAR_BITS);
        let square = (segment >> 32) as i32 >> (32 - SQUARE_BITS);
        let offset = position & ((1 << OFFSET_BITS) - 1);
        f64::from(constant) * power_of_two(self.constant_shift)
            + f64::from(self.bias)
            + f64::from(linear) * f64::from(offset as i32)
            + f64::from(square) * f64::from(squared(offset) as i32)
    }

    #[inline(always)]
    fn value(&self, position: u32) -> f64 {
        self.sum(position) * power_of_two(-self.fraction_bits)
    }
}

/// The square in units of 2^19, from a squarer that lacks every partial product below that.
#[inline(always)]
fn squared(offset: u32) -> u32 {
    let mut sum = 0;
    for bit in 10..OFFSET_BITS {
        let row = ((offset & ((1 << bit) - 1)) >> (18 - bit)) + (1 << (2 * bit - 19));
        sum += row & 0u32.wrapping_sub(offset >> bit & 1);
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
pub(crate) fn reciprocal(x: f64) -> f64 {
    let (exponent, fraction) = split(x);
    let scaled = select_unpredictable(fraction == 0, 1.0, tables::RECIPROCAL.value(fraction << 1));
    unless_special(x, scaled * power_of_two(-exponent), f64::INFINITY, 0.0).copysign(x)
}

/// The table's value for `x` brought between 1 and 4, and half the exponent that this took away.
#[inline(always)]
fn reduced_root(table: &Table<128>, x: f64) -> (f64, i32) {
    let (exponent, fraction) = split(x);
    let position = (exponent as u32 & 1) << FRACTION_BITS | fraction;
    (select_unpredictable(position == 0, 1.0, table.value(position)), exponent >> 1)
}

#[inline(always)]
pub(crate) fn reciprocal_root(x: f64) -> f64 {
    let (scaled, exponent) = reduced_root(&tables::RECIPROCAL_ROOT, x);
    unless_negative(x, unless_special(x, scaled * power_of_two(-exponent), f64::INFINITY.copysign(x), 0.0))
}

#[inline(always)]
pub(crate) fn root(x: f64) -> f64 {
    let (scaled, exponent) = reduced_root(&tables::ROOT, x);
    unless_negative(x, unless_special(x, scaled * power_of_two(exponent), x, x))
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
