//! How an sm_90 tensor core sums floats.
//!
//! Products are exact and are not normalised. They and the addend are aligned to the largest exponent, cut to 25
//! fraction bits, and added as integers. Only that sum is rounded.

use crate::float::{Format, Mode, Rounding, power_of_two};

const KEPT_FRACTION_BITS: i32 = 25;

/// Alignment stops seven binades below the result's normal numbers.
fn lowest_alignment(format: Format) -> i32 {
    -format.bias() - 6
}

/// A number, with the exponent that its encoding has.
#[derive(Clone, Copy)]
pub(super) struct Term {
    value: f64,
    exponent: i32,
}

impl Term {
    /// Zero takes no part in the alignment.
    pub(super) const ZERO: Term = Term { value: 0.0, exponent: i16::MIN as i32 };

    /// `value` is a number of `format`.
    pub(super) fn new(format: Format, value: f64) -> Self {
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - format.bias());
        if value == 0.0 { Term::ZERO } else { Term { value, exponent } }
    }

    pub(super) fn times(self, other: Term) -> Term {
        Term { value: self.value * other.value, exponent: self.exponent + other.exponent }
    }
}

/// The products plus `addend`, which like the result is an encoding of `format`.
#[inline(always)]
pub(super) fn accumulate(products: impl Iterator<Item = Term> + Clone, format: Format, addend: u32) -> u32 {
    let addend = Term::new(format, format.value(addend.into()));
    let (plain, top) =
        products.clone().fold((addend.value, addend.exponent.max(lowest_alignment(format))), |(sum, top), term| {
            (sum + term.value, top.max(term.exponent))
        });
    if !plain.is_finite() {
        return format.round(plain, Mode::NEAREST);
    }
    let scale = power_of_two(KEPT_FRACTION_BITS - top);
    let aligned = |term: Term| (term.value * scale) as i64;
    let sum = (aligned(addend) + products.map(aligned).sum::<i64>()) as f64 * power_of_two(top - KEPT_FRACTION_BITS);
    // An `f32` is truncated, yet overflows to infinity.
    let truncates = format == Format::F32 && sum.abs() < power_of_two(format.bias() + 1);
    let result = format.round(sum, Mode::rounding(if truncates { Rounding::Zero } else { Rounding::Nearest }));
    if u64::from(result) == format.sign_bit() { 0 } else { result }
}
