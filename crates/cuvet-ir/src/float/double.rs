//! `f64` arithmetic in every rounding, with the GPU's NaNs.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use super::Rounding;

/// What an invalid operation gives.
pub const INVALID: f64 = f64::from_bits(0xfff8 << 48);

#[inline(always)]
pub fn quiet(nan: f64) -> f64 {
    f64::from_bits(nan.to_bits() | 1 << 51)
}

/// `result`, or if that is a NaN, the last NaN among `operands`, quieted.
#[inline(always)]
pub fn settle<const N: usize>(result: f64, operands: [f64; N]) -> f64 {
    let nan = operands.into_iter().fold(INVALID, |nan, operand| if operand.is_nan() { operand } else { nan });
    if result.is_nan() { quiet(nan) } else { result }
}

pub(crate) fn library_rounding(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        Rounding::NearestAway => Round::NearestTiesToAway,
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn hard(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

pub fn add(a: f64, b: f64, rounding: Rounding) -> f64 {
    hard(soft(a).add_r(soft(b), library_rounding(rounding)).value)
}

pub fn mul(a: f64, b: f64, rounding: Rounding) -> f64 {
    hard(soft(a).mul_r(soft(b), library_rounding(rounding)).value)
}

pub fn fma(a: f64, b: f64, c: f64, rounding: Rounding) -> f64 {
    hard(soft(a).mul_add_r(soft(b), soft(c), library_rounding(rounding)).value)
}

pub fn div(a: f64, b: f64, rounding: Rounding) -> f64 {
    if rounding == Rounding::Nearest { a / b } else { hard(soft(a).div_r(soft(b), library_rounding(rounding)).value) }
}

pub fn from_integer(value: i128, rounding: Rounding) -> f64 {
    if rounding == Rounding::Nearest {
        return value as f64;
    }
    hard(Double::from_i128_r(value, library_rounding(rounding)).value)
}

pub fn sqrt(a: f64, rounding: Rounding) -> f64 {
    let root = a.sqrt();
    if !root.is_normal() {
        return root;
    }
    // Scaled so that the residual cannot underflow.
    let scale = if a < 1.0 { 2f64.powi(200) } else { 1.0 };
    let excess = (root * scale).mul_add(root * scale, -(a * scale * scale));
    match rounding {
        Rounding::Zero | Rounding::Down if excess > 0.0 => root.next_down(),
        Rounding::Up if excess < 0.0 => root.next_up(),
        _ => root,
    }
}
