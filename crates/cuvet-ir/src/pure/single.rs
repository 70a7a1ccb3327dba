//! `f32` arithmetic. Every NaN that it gives is `7fffffff`.

use crate::float::Format::F32;
use crate::float::{Extremum, Mode, Test, odd_sum, power_of_two};

#[inline(always)]
pub(super) fn canonical(value: f32) -> u32 {
    if value.is_nan() { F32.nan() as u32 } else { value.to_bits() }
}

#[inline(always)]
fn fused(mode: Mode, a: u32, b: u32, c: u32) -> u32 {
    F32.round(odd_sum(F32.operand(mode, a) * F32.operand(mode, b), F32.operand(mode, c), mode.rounding), mode)
}

#[inline(always)]
fn scaled_product(mode: Mode, a: u32, b: u32, scale: i8) -> u32 {
    F32.round(F32.operand(mode, a) * F32.operand(mode, b) * power_of_two(scale.into()), mode)
}

// An inexact `f64` quotient or root of `f32`s is never near enough to an `f32`, or to a tie, to round wrongly.
#[inline(always)]
fn quotient(mode: Mode, a: u32, b: u32) -> u32 {
    F32.round(F32.operand(mode, a) / F32.operand(mode, b), mode)
}

#[inline(always)]
fn root(mode: Mode, a: u32) -> u32 {
    F32.round(F32.operand(mode, a).sqrt(), mode)
}

operations! {
    /// Those without a [`Mode`] round to nearest and keep subnormals; the constructors pick them when they can.
    SingleOp;

    Add(a: f32, b: f32) -> u32 { canonical(a + b) }
    Sub(a: f32, b: f32) -> u32 { canonical(a - b) }
    Mul(a: f32, b: f32) -> u32 { canonical(a * b) }
    Fma(a: f32, b: f32, c: f32) -> u32 { canonical(a.mul_add(b, c)) }
    AddIn[mode: Mode](a: u32, b: u32) -> u32 { fused(mode, a, F32.one() as u32, b) }
    /// The product times two to the power of `scale`, rounded once.
    MulIn[mode: Mode, scale: i8](a: u32, b: u32) -> u32 { scaled_product(mode, a, b, scale) }
    FmaIn[mode: Mode](a: u32, b: u32, c: u32) -> u32 { fused(mode, a, b, c) }
    Div[mode: Mode](a: u32, b: u32) -> u32 { quotient(mode, a, b) }
    Sqrt[mode: Mode](a: u32) -> u32 { root(mode, a) }
    /// Whether `a / b` is beyond the quick sequence that refines a reciprocal. It goes by the exponents alone.
    DivisionNeedsCare(a: u32, b: u32) -> bool {
        let (a, b) = ((a >> 23 & 0xff) as i32 - 127, (b >> 23 & 0xff) as i32 - 127);
        !((-102..=127).contains(&a) & (-125..=124).contains(&b) & (-124..=126).contains(&(a - b)))
    }
    MinMax[extremum: Extremum](a: u32, b: u32) -> u32 { extremum.of(F32, a, b) }
    Compare[test: Test, flush: bool](a: u32, b: u32) -> bool {
        test.holds(f32::from_bits(F32.flush_if(flush, a)), f32::from_bits(F32.flush_if(flush, b)))
    }
}

impl SingleOp {
    pub fn add_in(mode: Mode) -> Self {
        if mode == Mode::NEAREST { SingleOp::Add } else { SingleOp::AddIn(mode) }
    }

    pub fn mul_in(mode: Mode) -> Self {
        if mode == Mode::NEAREST { SingleOp::Mul } else { SingleOp::MulIn(mode, 0) }
    }

    pub fn fma_in(mode: Mode) -> Self {
        if mode == Mode::NEAREST { SingleOp::Fma } else { SingleOp::FmaIn(mode) }
    }
}
