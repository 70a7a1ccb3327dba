//! The multi-function unit, which approximates. Every result is truncated.

use std::hint::select_unpredictable;

use crate::approximate::{self, powers};
use crate::float::{Format, Mode, Rounding};

const NAN: u32 = 0x7fff_ffff;

#[inline(always)]
fn flush_below(least: f64, value: f64) -> f64 {
    select_unpredictable(value.abs() < least, 0f64.copysign(value), value)
}

#[inline(always)]
fn truncated(value: f64) -> u32 {
    let kept = f64::from_bits(value.to_bits() & !((1 << 29) - 1));
    select_unpredictable(value.is_nan(), NAN, (kept as f32).to_bits())
}

#[inline(always)]
fn single(a: f32, function: impl Fn(f64) -> f64) -> u32 {
    let least = f32::MIN_POSITIVE.into();
    truncated(flush_below(least, function(flush_below(least, a.into()))))
}

fn half(format: Format, function: MufuOp, a: u32) -> u32 {
    let (widened, mut result) = ((format.value((a & 0xffff).into()) as f32).to_bits(), [0]);
    super::Pure::from(function).evaluate(&[widened], &mut result);
    let value = f64::from(f32::from_bits(result[0]));
    let overflows = value.abs() >= 2f64.powi(format.bias() + 1);
    format.round(if overflows { value * f64::INFINITY } else { value }, Mode::rounding(Rounding::Zero))
}

operations! {
    /// `f32` subnormals are flushed, going in and coming out, except by `Tanh`.
    MufuOp;

    Reciprocal(a: u32) -> u32 { powers::reciprocal::<23>(a) }
    ReciprocalSqrt(a: u32) -> u32 { powers::reciprocal_root::<23>(a) }
    Sqrt(a: u32) -> u32 { powers::root::<23>(a) }
    Exp2(a: f32) -> u32 { single(a, approximate::exp2) }
    Log2(a: f32) -> u32 { single(a, approximate::log2) }
    /// Of an angle in turns.
    Sin(a: f32) -> u32 { single(a, approximate::sine) }
    Cos(a: f32) -> u32 { single(a, approximate::cosine) }
    Tanh(a: f32) -> u32 { truncated(approximate::tanh(a.into())) }
    /// From the high word of an `f64` to the high word of the result.
    ReciprocalHigh(high: u32) -> u32 { powers::reciprocal::<20>(high) }
    ReciprocalSqrtHigh(high: u32) -> u32 { powers::reciprocal_root::<20>(high) }
    /// Of the `f16` or `bf16` in the low half.
    ReciprocalHalf[format: Format](a: u32) -> u32 { half(format, MufuOp::Reciprocal, a) }
    ReciprocalSqrtHalf[format: Format](a: u32) -> u32 { half(format, MufuOp::ReciprocalSqrt, a) }
    SqrtHalf[format: Format](a: u32) -> u32 { half(format, MufuOp::Sqrt, a) }
    Exp2Half[format: Format](a: u32) -> u32 { half(format, MufuOp::Exp2, a) }
    Log2Half[format: Format](a: u32) -> u32 { half(format, MufuOp::Log2, a) }
    SinHalf[format: Format](a: u32) -> u32 { half(format, MufuOp::Sin, a) }
    CosHalf[format: Format](a: u32) -> u32 { half(format, MufuOp::Cos, a) }
    TanhHalf[format: Format](a: u32) -> u32 { half(format, MufuOp::Tanh, a) }
}

impl MufuOp {
    /// By its modifier in SASS, such as `RCP`. Only `f32`, `f16` and `bf16` are formats here.
    pub fn named(name: &str, format: Format) -> Option<Self> {
        let (single, half) = match name {
            "RCP" => (MufuOp::Reciprocal, Some(MufuOp::ReciprocalHalf(format))),
            "RSQ" => (MufuOp::ReciprocalSqrt, Some(MufuOp::ReciprocalSqrtHalf(format))),
            "SQRT" => (MufuOp::Sqrt, Some(MufuOp::SqrtHalf(format))),
            "EX2" => (MufuOp::Exp2, Some(MufuOp::Exp2Half(format))),
            "LG2" => (MufuOp::Log2, Some(MufuOp::Log2Half(format))),
            "SIN" => (MufuOp::Sin, Some(MufuOp::SinHalf(format))),
            "COS" => (MufuOp::Cos, Some(MufuOp::CosHalf(format))),
            "TANH" => (MufuOp::Tanh, Some(MufuOp::TanhHalf(format))),
            "RCP64H" => (MufuOp::ReciprocalHigh, None),
            "RSQ64H" => (MufuOp::ReciprocalSqrtHigh, None),
            _ => return None,
        };
        match format {
            Format::F32 => Some(single),
            Format::F16 | Format::Bf16 => half,
            _ => None,
        }
    }
}
