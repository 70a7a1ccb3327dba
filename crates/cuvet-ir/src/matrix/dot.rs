//! How an sm_90 tensor core sums floats.
//!
//! Products are exact and are not normalised. They and the addend are aligned to the largest exponent, cut to 25
//! fraction bits, and added as integers. Only that sum is rounded.

use std::hint::select_unpredictable;

use crate::float::{Format, Mode, Rounding, power_of_two};

pub(super) const KEPT_FRACTION_BITS: i32 = 25;

/// Alignment stops seven binades below the result's normal numbers.
#[inline(always)]
pub(super) fn lowest_alignment(format: Format) -> i32 {
    -format.bias() - 6
}

/// `W` numbers, each with the power of two that its encoding's exponent gives. Several are worked on side by side so
/// that the loops vectorise.
#[derive(Clone, Copy)]
pub(super) struct Terms<const W: usize> {
    values: [f64; W],
    /// That of zero is zero, since it takes no part in the alignment.
    powers: [f64; W],
}

pub(super) type Term = Terms<1>;

impl<const W: usize> Terms<W> {
    pub(super) const ZERO: Self = Terms { values: [0.0; W], powers: [0.0; W] };

    /// From encodings of `format`, whose exponents are then taken as `held_as` would have them.
    #[inline(always)]
    pub(super) fn new(format: Format, held_as: Format, encodings: &[u32; W]) -> Self {
        let (mut terms, least) = (Self::ZERO, power_of_two(1 - held_as.bias()));
        for (index, &encoding) in encodings.iter().enumerate() {
            let value = format.word_value(encoding);
            let power = larger(f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()), least);
            (terms.values[index], terms.powers[index]) = (value, select_unpredictable(value == 0.0, 0.0, power));
        }
        terms
    }

    /// The `N` from `first` on.
    #[inline(always)]
    pub(super) fn part<const N: usize>(&self, first: usize) -> Terms<N> {
        let mut part = Terms::ZERO;
        part.values.copy_from_slice(&self.values[first..][..N]);
        part.powers.copy_from_slice(&self.powers[first..][..N]);
        part
    }

    #[inline(always)]
    pub(super) fn negated(mut self) -> Self {
        self.values.iter_mut().for_each(|value| *value = -*value);
        self
    }

    #[inline(always)]
    pub(super) fn times(mut self, other: Term) -> Self {
        for index in 0..W {
            self.values[index] *= other.values[0];
            self.powers[index] *= other.powers[0];
        }
        self
    }
}

/// Keeps the compiler from vectorising the loop that calls it, with gathers, in place of the one inside.
#[inline(always)]
pub(super) fn keep_rolled() {
    std::hint::black_box(());
}

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Each sum of `products` plus its addend, which like the result is an encoding of `format`.
#[inline(always)]
pub(super) fn accumulate<const W: usize>(products: &[Terms<W>], format: Format, addends: &[u32; W]) -> [u32; W] {
    accumulate_keeping(KEPT_FRACTION_BITS, products, format, addends)
}

/// The same with terms of only `kept_bits` fraction bits. An `f32` result has no more than they.
#[inline(always)]
pub(super) fn accumulate_keeping<const W: usize>(
    kept_bits: i32,
    products: &[Terms<W>],
    format: Format,
    addends: &[u32; W],
) -> [u32; W] {
    let dropped = if format == Format::F32 { (1 << (23 - kept_bits).max(0)) - 1 } else { 0 };
    let addends = Terms::new(format, format, addends);
    let (mut plain, mut top) = (addends.values, addends.powers);
    for product in products {
        keep_rolled();
        for index in 0..W {
            plain[index] += product.values[index];
            top[index] = larger(top[index], product.powers[index]);
        }
    }
    let (mut scales, mut sums) = ([0.0; W], [0.0; W]);
    for index in 0..W {
        top[index] = larger(top[index], power_of_two(lowest_alignment(format)));
        scales[index] = power_of_two(kept_bits) / top[index];
        sums[index] = (addends.values[index] * scales[index]).trunc();
    }
    // These are whole numbers far below 2^53, so their sums are exact.
    for product in products {
        keep_rolled();
        // A closure might not be inlined, and would then lack the caller's vector instructions.
        for index in 0..W {
            sums[index] += (product.values[index] * scales[index]).trunc();
        }
    }
    let mut results = [0; W];
    for index in 0..W {
        let sum = sums[index] * top[index] * power_of_two(-kept_bits);
        let sum = select_unpredictable(plain[index].is_finite(), sum, plain[index]);
        // An `f32` is truncated, yet overflows to infinity.
        let truncates = (format == Format::F32) & (sum.abs() < power_of_two(format.bias() + 1));
        let rounding = select_unpredictable(truncates, Rounding::Zero, Rounding::Nearest);
        let result = format.round(sum, Mode::rounding(rounding));
        let result = select_unpredictable(sum.is_nan(), result, result & !dropped);
        results[index] = select_unpredictable(u64::from(result) == format.sign_bit(), 0, result);
    }
    results
}
