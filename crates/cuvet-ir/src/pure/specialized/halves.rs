//! `f16` and `bf16` arithmetic that rounds to nearest, by way of `f32`.
//!
//! An `f32` has over twice their bits, so a sum or a product may be rounded to it first. A fused sum is rounded to odd.

use std::hint::select_unpredictable as pick;

use crate::float::Format::{Bf16, F16};
use crate::float::{Mode, Rounding, odd_sum};
use crate::pure::{HalfOp, Visitor};

const NAN: u32 = 0x7fff;
/// What the exponent of an `f32` has over that of an equal `f16`.
const BIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL: f32 = 1.0 / 16384.0;

/// Of the low half.
#[inline(always)]
pub(super) fn from_half(word: u32) -> f32 {
    let magnitude = word & 0x7fff;
    let subnormal = magnitude as i32 as f32 * (LEAST_NORMAL / 1024.0);
    let normal = (magnitude << 13) + pick(magnitude >= 0x7c00, 2 * BIAS, BIAS);
    f32::from_bits(pick(magnitude < 0x400, subnormal.to_bits(), normal) | (word & 0x8000) << 16)
}

#[inline(always)]
fn from_bfloat(word: u32) -> f32 {
    f32::from_bits(word << 16)
}

/// Drops so many bits, and rounds to the nearest, with ties to even.
#[inline(always)]
fn rounded(bits: u32, dropped: u32) -> u32 {
    bits.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
}

#[inline(always)]
pub(super) fn to_half(value: f32) -> u32 {
    // The last bit of 0.5 is that of a subnormal `f16`.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = rounded(value.abs().to_bits().wrapping_sub(BIAS), 13).min(0x7c00);
    pick(value.is_nan(), NAN, pick(value.abs() < LEAST_NORMAL, subnormal, normal) | value.to_bits() >> 16 & 0x8000)
}

#[inline(always)]
pub(super) fn to_bfloat(value: f32) -> u32 {
    pick(value.is_nan(), NAN, rounded(value.to_bits(), 16))
}

/// The product of two `f16` is exact in an `f32`.
#[inline(always)]
fn half_fma(a: u32, b: u32, c: u32) -> u32 {
    let (product, term) = (from_half(a) * from_half(b), from_half(c));
    let sum = product + term;
    let term_part = sum - product;
    let error = (product - (sum - term_part)) + (term - term_part);
    let odd = f32::from_bits(sum.to_bits().wrapping_sub(((error < 0.0) != (sum < 0.0)).into()) | 1);
    to_half(pick(sum.is_finite() & (error != 0.0), odd, sum))
}

/// That of two `bf16` may overflow it.
#[inline(always)]
fn bfloat_fma(a: u32, b: u32, c: u32) -> u32 {
    let (a, b, c) = (f64::from(from_bfloat(a)), f64::from(from_bfloat(b)), f64::from(from_bfloat(c)));
    let sum = odd_sum(a * b, c, Rounding::Nearest);
    let (near, size) = (sum as f32, f64::from(sum as f32).abs());
    let odd = f32::from_bits(near.to_bits().wrapping_sub((size > sum.abs()).into()) | 1);
    to_bfloat(pick(size == sum.abs(), near, odd))
}

pub(super) fn accept<V: Visitor>(op: HalfOp, visitor: V) -> V::Output {
    macro_rules! per_half {
        (|$($operand:ident),+| $result:expr) => {
            give!(visitor, [$($operand),+] {
                let low = $result;
                $(let $operand = $operand >> 16;)+
                low | $result << 16
            })
        };
    }
    match op {
        HalfOp::Add(F16, Mode::NEAREST) => per_half!(|a, b| to_half(from_half(a) + from_half(b))),
        HalfOp::Mul(F16, Mode::NEAREST) => per_half!(|a, b| to_half(from_half(a) * from_half(b))),
        HalfOp::Fma(F16, Mode::NEAREST) => per_half!(|a, b, c| half_fma(a, b, c)),
        HalfOp::Add(Bf16, Mode::NEAREST) => per_half!(|a, b| to_bfloat(from_bfloat(a) + from_bfloat(b))),
        HalfOp::Mul(Bf16, Mode::NEAREST) => per_half!(|a, b| to_bfloat(from_bfloat(a) * from_bfloat(b))),
        HalfOp::Fma(Bf16, Mode::NEAREST) => per_half!(|a, b, c| bfloat_fma(a, b, c)),
        _ => op.accept(visitor),
    }
}
