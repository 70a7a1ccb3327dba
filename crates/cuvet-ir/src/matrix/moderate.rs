//! The sums of [`super::dot`] for numbers of moderate size, which is nearly all. They take half the bits, and a third of
//! the instructions.
//!
//! Factors have at most 11 significant bits, so their products are exact in `f32` unless they leave its range.
#![allow(unsafe_code, reason = "a saturating cast does not vectorise")]

use std::hint::select_unpredictable;

use super::dot::keep_rolled;
use crate::float::{Format, Mode};

/// The largest exponent of a factor, either way. An addend may have twice that.
const WIDEST: i32 = 50;
/// An aligned product is below 2^27, so this many and an addend fit in an `i32`.
const TERMS_IN_A_SUM: usize = 8;

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// As [`super::dot::Terms`]. Each value is finite, and less than twice its power.
#[derive(Clone, Copy)]
pub(super) struct Factors<const W: usize> {
    values: [f32; W],
    powers: [f32; W],
}

impl<const W: usize> Factors<W> {
    pub(super) const ZERO: Self = Factors { values: [0.0; W], powers: [0.0; W] };

    /// From encodings of a format with at most 10 bits of fraction. `None` unless all are moderate.
    #[inline(always)]
    pub(super) fn new(format: Format, encodings: &[u32; W]) -> Option<Self> {
        Self::within(WIDEST, format, encodings)
    }

    #[inline(always)]
    fn within(widest: i32, format: Format, encodings: &[u32; W]) -> Option<Self> {
        let (mut factors, mut outliers) = (Self::ZERO, 0);
        let (fraction_bits, unit) = (format.fraction_bits(), power_of_two(-(format.fraction_bits() as i32)));
        let (magnitudes, sign, bias) = (format.nan() as u32, format.sign_bit() as u32, format.bias());
        let first_special = magnitudes.min(format.infinity() as u32);
        for (index, &encoding) in encodings.iter().enumerate() {
            let magnitude = encoding & magnitudes;
            let field = (magnitude >> fraction_bits).max(1);
            let (significand, exponent) = ((magnitude - ((field - 1) << fraction_bits)) as i32, field as i32 - bias);
            outliers |= u32::from((magnitude >= first_special) | (magnitude != 0) & (exponent.abs() > widest));
            let power = select_unpredictable(magnitude == 0, 0.0, power_of_two(exponent));
            let value = significand as f32 * unit * power;
            factors.values[index] = select_unpredictable(encoding & sign == 0, value, -value);
            factors.powers[index] = power;
        }
        (outliers == 0).then_some(factors)
    }

    /// The `N` from `first` on.
    #[inline(always)]
    pub(super) fn part<const N: usize>(&self, first: usize) -> Factors<N> {
        let mut part = Factors::ZERO;
        part.values.copy_from_slice(&self.values[first..][..N]);
        part.powers.copy_from_slice(&self.powers[first..][..N]);
        part
    }

    #[inline(always)]
    pub(super) fn negated(mut self) -> Self {
        self.values.iter_mut().for_each(|value| *value = -*value);
        self
    }
}

/// As [`super::dot::accumulate_keeping`], for the products of `depth` pairs. `None` unless the addends are moderate.
/// `pair` must give the same each time.
#[inline(always)]
pub(super) fn accumulate<const W: usize>(
    kept_bits: i32,
    (depth, pair): (usize, impl Fn(usize) -> (Factors<1>, Factors<W>)),
    format: Format,
    addends: &[u32; W],
) -> Option<[u32; W]> {
    let addends = Factors::within(2 * WIDEST, format, addends)?;
    let mut top = addends.powers;
    for at in 0..depth {
        keep_rolled();
        let (a, b) = pair(at);
        for (top, power) in top.iter_mut().zip(&b.powers) {
            *top = larger(*top, a.powers[0] * power);
        }
    }
    let (lowest, mut scales) = (power_of_two(super::dot::lowest_alignment(format).max(-2 * WIDEST)), [0.0; W]);
    let (mut sums, mut partial) = ([0.0; W], [0i32; W]);
    for index in 0..W {
        top[index] = larger(top[index], lowest);
        scales[index] = f32::from_bits(((254 + kept_bits.min(25) as u32) << 23) - top[index].to_bits());
        // SAFETY: it is finite, and below twice `top` times the scale, which is at most 2^26.
        partial[index] = unsafe { (addends.values[index] * scales[index]).to_int_unchecked() };
    }
    for first in (0..depth).step_by(TERMS_IN_A_SUM) {
        for at in first..depth.min(first + TERMS_IN_A_SUM) {
            keep_rolled();
            let (a, b) = pair(at);
            for index in 0..W {
                // SAFETY: likewise below 2^27, since `pair` gives what it gave for `top`.
                let term: i32 = unsafe { (a.values[0] * b.values[index] * scales[index]).to_int_unchecked() };
                partial[index] = partial[index].wrapping_add(term);
            }
        }
        for index in 0..W {
            sums[index] += f64::from(std::mem::take(&mut partial[index]));
        }
    }
    let mut results = [0; W];
    for index in 0..W {
        let sum = sums[index] * f64::from(top[index] * power_of_two(-kept_bits));
        results[index] = if format == Format::F32 {
            // It is zero or a normal number, so truncating is dropping bits.
            let dropped = (1 << (52 - kept_bits.min(23))) - 1;
            (f64::from_bits(sum.to_bits() & !dropped) as f32).to_bits()
        } else {
            let rounded = format.round(sum, Mode::NEAREST);
            select_unpredictable(u64::from(rounded) == format.sign_bit(), 0, rounded)
        };
    }
    Some(results)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::dot::{Terms, accumulate_keeping};
    use super::*;

    /// An encoding whose exponent is mostly near zero.
    fn encoding(format: Format, (bits, spread): (u32, u32)) -> u32 {
        let exponent = (format.bias() + (bits as i32 >> 24) / (1 << (spread % 8))).clamp(0, 2 * format.bias() + 1);
        let fraction = if spread & 8 == 0 { bits } else { u32::MAX } & ((1 << format.fraction_bits()) - 1);
        let sign = if bits & 1 << 23 == 0 || spread & 16 == 0 { 0 } else { format.sign_bit() as u32 };
        if bits % 11 == 0 { sign } else { sign | (exponent as u32) << format.fraction_bits() | fraction }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn sums_equal_the_general_ones(bits in proptest::collection::vec(any::<u32>(), 65), spread: u32, kind in 0..6usize) {
            use Format::*;
            let (input, output, depth, kept) = [
                (F16, F32, 16, 25), (F16, F16, 16, 25), (Bf16, F32, 16, 25),
                (Tf32, F32, 8, 25), (E4m3, F32, 32, 13), (E5m2, F16, 32, 13),
            ][kind];
            let encodings: Vec<[u32; 1]> = bits.iter().map(|&bits| [encoding(input, (bits, spread))]).collect();
            let addend = [encoding(output, (bits[64], spread >> 5))];
            let factors: Option<Vec<_>> = encodings[..2 * depth].iter().map(|one| Factors::new(input, one)).collect();
            let sum = factors.and_then(|all| accumulate(kept, (depth, |at| (all[at], all[depth + at])), output, &addend));
            let term = |at: usize| Terms::new(input, input, &encodings[at]);
            let products: Vec<_> = (0..depth).map(|at| term(at).times(term(depth + at))).collect();
            prop_assert!(sum.is_none_or(|sum| sum == accumulate_keeping(kept, &products, output, &addend)));
        }
    }
}
