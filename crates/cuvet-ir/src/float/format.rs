//! The binary formats, and rounding into them.

use std::hint::select_unpredictable as pick;

use super::{Clamp, Mode, Rounding, power_of_two};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Has no infinity, and one NaN of each sign.
    E4m3,
    E5m2,
    F16,
    Bf16,
    /// Its 19 bits; a register holds them shifted left by 13.
    Tf32,
    F32,
    F64,
}

impl Format {
    /// This format's entry. A `match` here would keep loops over lanes from vectorising.
    #[inline(always)]
    const fn entry(self, in_declared_order: [u8; 8]) -> u32 {
        (u64::from_le_bytes(in_declared_order) >> (8 * self as u32)) as u8 as u32
    }

    #[inline(always)]
    pub const fn exponent_bits(self) -> u32 {
        self.entry([4, 5, 5, 8, 8, 8, 11, 0])
    }

    #[inline(always)]
    pub const fn fraction_bits(self) -> u32 {
        self.entry([3, 2, 10, 7, 10, 23, 52, 0])
    }

    #[inline(always)]
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits() + self.fraction_bits()
    }

    #[inline(always)]
    pub const fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    #[inline(always)]
    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits() - 1)) - 1
    }

    /// The NaN that operations in every format but `F64` give.
    #[inline(always)]
    pub const fn nan(self) -> u64 {
        self.sign_bit() - 1
    }

    #[inline(always)]
    pub const fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits()
    }

    /// The encoding just above the largest finite number.
    #[inline(always)]
    pub const fn infinity(self) -> u64 {
        self.sign_bit() - (1 << self.entry([0, 2, 10, 7, 10, 23, 52, 0]))
    }

    #[inline(always)]
    pub fn is_nan(self, bits: u32) -> bool {
        let magnitude = bits & self.nan() as u32;
        (magnitude > self.infinity() as u32) | (magnitude == self.nan() as u32)
    }

    #[inline(always)]
    pub fn flush_if(self, flush: bool, bits: u32) -> u32 {
        let subnormal = (bits & self.nan() as u32) >> self.fraction_bits() == 0;
        if flush & subnormal { bits & self.sign_bit() as u32 } else { bits }
    }

    /// The exact value of the low bits of `bits`.
    #[inline(always)]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Format::F64 => f64::from_bits(bits),
            Format::F32 => f32::from_bits(bits as u32).into(),
            _ => self.word_value(bits as u32),
        }
    }

    /// [`Format::value`] for a format of at most 32 bits. It has no branches, even if the format is not a constant.
    #[inline(always)]
    pub(crate) fn word_value(self, bits: u32) -> f64 {
        let (magnitude, fraction_bits) = (bits & self.nan() as u32, self.fraction_bits());
        let exponent = (magnitude >> fraction_bits).max(1);
        let significand = magnitude - ((exponent - 1) << fraction_bits);
        let finite = f64::from(significand as i32) * power_of_two(exponent as i32 - self.bias() - fraction_bits as i32);
        let nan = Format::F64.infinity() | 1 << 51 | u64::from(magnitude) << (52 - fraction_bits) & ((1 << 52) - 1);
        let size = pick(magnitude == self.infinity() as u32, Format::F64.infinity(), finite.to_bits());
        f64::from_bits(pick(self.is_nan(bits), nan, size) | u64::from(bits & self.sign_bit() as u32 != 0) << 63)
    }

    /// The operand that an operation in `mode` sees.
    #[inline(always)]
    pub fn operand(self, mode: Mode, bits: u32) -> f64 {
        self.value(self.flush_if(mode.flush, bits).into())
    }

    /// Rounds to this format, which has at most 32 bits, and applies the modifiers. It has no branches.
    #[inline(always)]
    pub fn round(self, value: f64, mode: Mode) -> u32 {
        let (negative, infinity) = (value.is_sign_negative(), self.infinity() as u32);
        let is = |clamp: Clamp| mode.clamp == clamp;
        let (is_unit, is_finite) = (is(Clamp::Unit), is(Clamp::Finite) | is(Clamp::FiniteRelu));
        let limit = pick(is_unit, self.one() as u32, infinity - u32::from(is_finite));
        let (keeps_negative, of_nan) = (is(Clamp::None) | is(Clamp::Finite), pick(is_unit, 0, self.nan() as u32));
        let magnitude = self.round_magnitude(value, mode).min(limit);
        let of_negative = pick(keeps_negative, magnitude | self.sign_bit() as u32, 0);
        pick(value.is_nan(), of_nan, pick(negative, of_negative, magnitude))
    }

    #[inline(always)]
    fn round_magnitude(self, value: f64, mode: Mode) -> u32 {
        let bits = value.abs().to_bits();
        let significand = pick(bits >> 52 == 0, bits, bits & ((1 << 52) - 1) | 1 << 52);
        let exponent = (bits >> 52) as i64 - 1023 + i64::from(self.bias());
        // Flushing looks at the result rounded as if exponents had no lower limit.
        let lowest = i64::from(!mode.flush);
        let dropped = (52 - i64::from(self.fraction_bits()) + (lowest - exponent).max(0)).min(60);
        let (is_even, is_away) = (mode.rounding == Rounding::Nearest, mode.rounding == Rounding::NearestAway);
        let outward = pick(value < 0.0, mode.rounding == Rounding::Down, mode.rounding == Rounding::Up);
        let half = 1 << (dropped - 1);
        let to_nearest = half - pick(is_even, !(significand >> dropped) & 1, 0);
        let increment = pick(is_even | is_away, to_nearest, pick(outward, 2 * half - 1, 0));
        let encoded =
            ((exponent.max(lowest) - 1) << self.fraction_bits()) + ((significand + increment) >> dropped) as i64;
        let can_overflow = is_even | is_away | outward | value.is_infinite();
        let bounded = encoded.min(self.infinity() as i64 - i64::from(!can_overflow));
        pick(mode.flush & (encoded < 1 << self.fraction_bits()), 0, bounded as u32)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rustc_apfloat::Float;
    use rustc_apfloat::ieee::{Half, Single};

    use super::*;
    use crate::float::{double, odd_sum};

    fn roundings() -> impl Strategy<Value = Rounding> {
        prop::sample::select(&[Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up][..])
    }

    fn both_ways<F: Float>(format: Format, operands: [u32; 3], rounding: Rounding) -> (u32, u32) {
        let [a, b, c] = operands.map(|bits| format.value(bits.into()));
        let ours = format.round(odd_sum(a * b, c, rounding), Mode::rounding(rounding));
        let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
        let exact = a.mul_add_r(b, c, double::library_rounding(rounding)).value;
        (ours, if exact.is_nan() { format.nan() as u32 } else { exact.to_bits() as u32 })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn single_fma_matches_a_software_float(operands: [u32; 3], rounding in roundings()) {
            let (ours, exact) = both_ways::<Single>(Format::F32, operands, rounding);
            prop_assert_eq!(ours, exact);
        }

        #[test]
        fn half_fma_matches_a_software_float(operands: [u16; 3], rounding in roundings()) {
            let (ours, exact) = both_ways::<Half>(Format::F16, operands.map(u32::from), rounding);
            prop_assert_eq!(ours, exact);
        }
    }
}
