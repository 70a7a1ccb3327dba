//! The binary formats, and rounding into them.

use super::{Clamp, Mode, Rounding};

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
    #[inline(always)]
    pub const fn exponent_bits(self) -> u32 {
        match self {
            Format::E4m3 => 4,
            Format::E5m2 | Format::F16 => 5,
            Format::Bf16 | Format::Tf32 | Format::F32 => 8,
            Format::F64 => 11,
        }
    }

    #[inline(always)]
    pub const fn fraction_bits(self) -> u32 {
        match self {
            Format::E4m3 => 3,
            Format::E5m2 => 2,
            Format::F16 | Format::Tf32 => 10,
            Format::Bf16 => 7,
            Format::F32 => 23,
            Format::F64 => 52,
        }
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
        match self {
            Format::E4m3 => self.nan(),
            _ => self.sign_bit() - (1 << self.fraction_bits()),
        }
    }

    #[inline(always)]
    pub fn is_nan(self, bits: u32) -> bool {
        let magnitude = bits & self.nan() as u32;
        magnitude > self.infinity() as u32 || magnitude == self.nan() as u32
    }

    #[inline(always)]
    pub fn flush_if(self, flush: bool, bits: u32) -> u32 {
        let subnormal = (bits & self.nan() as u32) >> self.fraction_bits() == 0;
        if flush & subnormal { bits & self.sign_bit() as u32 } else { bits }
    }

    /// The exact value of the low bits of `bits`.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Format::F64 => return f64::from_bits(bits),
            Format::F32 => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let (magnitude, fraction_bits) = (bits & self.nan(), self.fraction_bits());
        let size = if self.is_nan(bits as u32) {
            f64::from_bits(Format::F64.infinity() | 1 << 51 | magnitude << (52 - fraction_bits) & ((1 << 52) - 1))
        } else if magnitude == self.infinity() {
            f64::INFINITY
        } else {
            let exponent = (magnitude >> fraction_bits).max(1);
            let significand = magnitude - ((exponent - 1) << fraction_bits);
            let scale = exponent as i32 - self.bias() - fraction_bits as i32;
            significand as f64 * f64::from_bits(((scale + 1023) as u64) << 52)
        };
        f64::from_bits(size.to_bits() | u64::from(bits & self.sign_bit() != 0) << 63)
    }

    /// The operand that an operation in `mode` sees.
    #[inline]
    pub fn operand(self, mode: Mode, bits: u32) -> f64 {
        self.value(self.flush_if(mode.flush, bits).into())
    }

    /// Rounds to this format, which has at most 32 bits, and applies the modifiers.
    #[inline]
    pub fn round(self, value: f64, mode: Mode) -> u32 {
        if value.is_nan() {
            return if mode.clamp == Clamp::Unit { 0 } else { self.nan() as u32 };
        }
        let negative = value.is_sign_negative();
        let mut magnitude = self.round_magnitude(value, mode);
        match mode.clamp {
            Clamp::Unit | Clamp::Relu | Clamp::FiniteRelu if negative => return 0,
            Clamp::Unit => magnitude = magnitude.min(self.one()),
            Clamp::Finite | Clamp::FiniteRelu => magnitude = magnitude.min(self.infinity() - 1),
            Clamp::None | Clamp::Relu => {}
        }
        (magnitude | if negative { self.sign_bit() } else { 0 }) as u32
    }

    #[inline]
    fn round_magnitude(self, value: f64, mode: Mode) -> u64 {
        if value.is_infinite() {
            return self.infinity();
        }
        let bits = value.abs().to_bits();
        let significand = if bits >> 52 == 0 { bits } else { bits & ((1 << 52) - 1) | 1 << 52 };
        let exponent = (bits >> 52) as i32 - 1023 + self.bias();
        // Flushing looks at the result rounded as if exponents had no lower limit.
        let lowest = if mode.flush { 0 } else { 1 };
        let dropped = (52 - self.fraction_bits() + (lowest - exponent).max(0) as u32).min(60);
        let (kept, rest, half) = (significand >> dropped, significand & ((1 << dropped) - 1), 1 << (dropped - 1));
        let outward = mode.rounding == if value < 0.0 { Rounding::Down } else { Rounding::Up };
        let (increment, can_overflow) = match mode.rounding {
            Rounding::Nearest => (rest + (kept & 1) > half, true),
            Rounding::NearestAway => (rest >= half, true),
            _ => (outward && rest != 0, outward),
        };
        let encoded =
            (i64::from(exponent.max(lowest) - 1) << self.fraction_bits()) + (kept + u64::from(increment)) as i64;
        if mode.flush && encoded < 1 << self.fraction_bits() {
            return 0;
        }
        (encoded as u64).min(self.infinity() - u64::from(!can_overflow))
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
