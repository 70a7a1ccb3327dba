//! `f64` arithmetic. A NaN operand comes through, quieted; which of several does is in each `settle`'s order.

use crate::float::double::{self, settle};
use crate::float::{Rounding, Test};

#[inline(always)]
fn picks_first(max: bool, a: f64, b: f64) -> bool {
    !a.is_nan() && (b.is_nan() || a.total_cmp(&b).is_gt() == max)
}

#[inline(always)]
fn extremum(max: bool, a: f64, b: f64) -> f64 {
    settle(if picks_first(max, a, b) { a } else { b }, [b])
}

operations! {
    /// Those without a [`Rounding`] round to nearest; the constructors pick them when they can.
    DoubleOp;

    Add(a: f64, b: f64) -> f64 { settle(a + b, [a, b]) }
    Sub(a: f64, b: f64) -> f64 { settle(a - b, [a, b]) }
    Mul(a: f64, b: f64) -> f64 { settle(a * b, [a, b]) }
    Fma(a: f64, b: f64, c: f64) -> f64 { settle(a.mul_add(b, c), [a, c, b]) }
    Div(a: f64, b: f64) -> f64 { settle(a / b, [b, a]) }
    Sqrt(a: f64) -> f64 { settle(a.sqrt(), [a]) }
    AddIn[rounding: Rounding](a: f64, b: f64) -> f64 { settle(double::add(a, b, rounding), [a, b]) }
    MulIn[rounding: Rounding](a: f64, b: f64) -> f64 { settle(double::mul(a, b, rounding), [a, b]) }
    FmaIn[rounding: Rounding](a: f64, b: f64, c: f64) -> f64 { settle(double::fma(a, b, c, rounding), [a, c, b]) }
    DivIn[rounding: Rounding](a: f64, b: f64) -> f64 { settle(double::div(a, b, rounding), [b, a]) }
    SqrtIn[rounding: Rounding](a: f64) -> f64 { settle(double::sqrt(a, rounding), [a]) }
    /// An operand's `-` modifier, which leaves a NaN's sign alone.
    Negate(a: f64) -> f64 { if a.is_nan() { a } else { -a } }
    /// An operand's `| |` modifier, which leaves a NaN's sign alone.
    Abs(a: f64) -> f64 { if a.is_nan() { a } else { a.abs() } }
    Min(a: f64, b: f64) -> f64 { extremum(false, a, b) }
    Max(a: f64, b: f64) -> f64 { extremum(true, a, b) }
    /// Whether the minimum or maximum is `a`.
    PicksFirst[max: bool](a: f64, b: f64) -> bool { picks_first(max, a, b) }
    Compare[test: Test](a: f64, b: f64) -> bool { test.holds(a, b) }
}

impl DoubleOp {
    pub fn div_in(rounding: Rounding) -> Self {
        if rounding == Rounding::Nearest { DoubleOp::Div } else { DoubleOp::DivIn(rounding) }
    }

    pub fn sqrt_in(rounding: Rounding) -> Self {
        if rounding == Rounding::Nearest { DoubleOp::Sqrt } else { DoubleOp::SqrtIn(rounding) }
    }

    pub fn add_in(rounding: Rounding) -> Self {
        if rounding == Rounding::Nearest { DoubleOp::Add } else { DoubleOp::AddIn(rounding) }
    }

    pub fn mul_in(rounding: Rounding) -> Self {
        if rounding == Rounding::Nearest { DoubleOp::Mul } else { DoubleOp::MulIn(rounding) }
    }

    pub fn fma_in(rounding: Rounding) -> Self {
        if rounding == Rounding::Nearest { DoubleOp::Fma } else { DoubleOp::FmaIn(rounding) }
    }
}
