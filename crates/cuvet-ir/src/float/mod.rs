//! Floating-point formats, roundings and modifiers, shared by the float operations.
//!
//! Formats of up to 32 bits are computed in `f64`, rounded to odd where that is not exact, and then rounded once
//! more by [`Format::round`]. The odd bit makes the second rounding give what a single one would.

pub mod double;
mod format;

use std::hint::select_unpredictable;

pub use format::Format;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    /// Ties go to even.
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
    /// Ties go away from zero.
    NearestAway,
}

impl Rounding {
    #[inline(always)]
    pub fn to_integral(self, value: f64) -> f64 {
        match self {
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Zero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
            Rounding::NearestAway => value.round(),
        }
    }
}

/// The modifiers of an arithmetic operation or a conversion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub rounding: Rounding,
    /// Subnormal operands and results become zeros of the same sign.
    pub flush: bool,
    pub clamp: Clamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clamp {
    #[default]
    None,
    /// To `[0, 1]`; NaN gives 0.
    Unit,
    /// Negative results give 0; NaN stays.
    Relu,
    /// Overflow gives the largest finite number.
    Finite,
    FiniteRelu,
}

impl Mode {
    pub const NEAREST: Mode = Mode::rounding(Rounding::Nearest);
    pub const FLUSHING: Mode = Mode { flush: true, ..Mode::NEAREST };

    #[inline(always)]
    pub const fn rounding(rounding: Rounding) -> Mode {
        Mode { rounding, flush: false, clamp: Clamp::None }
    }
}

/// The modifiers of a minimum or maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extremum {
    pub max: bool,
    pub flush: bool,
    /// One NaN operand gives NaN, instead of the other operand.
    pub keep_nan: bool,
    /// Compares magnitudes, and gives the result the product of the signs.
    pub xor_sign: bool,
}

impl Extremum {
    /// On the bits of a format of at most 32 bits.
    #[inline(always)]
    pub fn of(self, format: Format, a: u32, b: u32) -> u32 {
        let sign = format.sign_bit() as u32;
        let prepare = |bits: u32| format.flush_if(self.flush, bits) & if self.xor_sign { !sign } else { !0 };
        let (x, y) = (prepare(a), prepare(b));
        let (x_nan, y_nan) = (format.is_nan(x), format.is_nan(y));
        let order = |bits: u32| if bits & sign == 0 { bits as i32 } else { !(bits & !sign) as i32 };
        let take_x = !x_nan & (y_nan | ((order(x) > order(y)) == self.max));
        let picked = (if take_x { x } else { y }) | if self.xor_sign { (a ^ b) & sign } else { 0 };
        if (x_nan & y_nan) | (self.keep_nan & (x_nan | y_nan)) { format.nan() as u32 } else { picked }
    }
}

/// A comparison, as the set of outcomes for which it holds. Integers are never unordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test(u8);

impl Test {
    pub const NEVER: Test = Test(0);
    pub const LESS: Test = Test(1);
    pub const EQUAL: Test = Test(2);
    pub const AT_MOST: Test = Test(3);
    pub const GREATER: Test = Test(4);
    pub const NOT_EQUAL: Test = Test(5);
    pub const AT_LEAST: Test = Test(6);
    pub const ORDERED: Test = Test(7);
    pub const UNORDERED: Test = Test(8);

    /// By the spelling that PTX and SASS share, in either case: `lt`, `NEU`, `num`.
    pub fn named(name: &str) -> Option<Test> {
        const NAMES: [&str; 16] =
            ["f", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu", "t"];
        NAMES.iter().position(|known| known.eq_ignore_ascii_case(name)).map(|outcomes| Test(outcomes as u8))
    }

    /// The opposite, which holds for unordered values if this does not.
    pub const fn inverse(self) -> Test {
        Test(self.0 ^ 15)
    }

    pub fn without_unordered(self) -> Test {
        Test(self.0 & 7)
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        let has = |outcome: Test| self.0 & outcome.0 != 0;
        let ordered = (less & has(Test::LESS)) | (equal & has(Test::EQUAL)) | (greater & has(Test::GREATER));
        ordered | (!(less | equal | greater) & has(Test::UNORDERED))
    }
}

/// `a + b`, rounded to odd. An exact zero has the sign that `rounding` gives it.
#[inline(always)]
pub fn odd_sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = select_unpredictable(rounding == Rounding::Down, -(-a - b), a + b);
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    let overshot = (error < 0.0) != (sum < 0.0);
    let odd = f64::from_bits(sum.to_bits().wrapping_sub(overshot.into()) | 1);
    select_unpredictable(sum.is_finite() & (error != 0.0), odd, sum)
}

/// Zero for -1023.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// An integer of up to 64 bits, rounded to odd.
pub fn odd_integer(value: i128) -> f64 {
    let magnitude = value.unsigned_abs() as u64;
    let dropped = 11u32.saturating_sub(magnitude.leading_zeros());
    let kept = magnitude >> dropped | u64::from(magnitude & ((1 << dropped) - 1) != 0);
    let rounded = (kept << dropped) as f64;
    if value < 0 { -rounded } else { rounded }
}
