//! The multi-function unit, which approximates. Each function here is the correctly rounded value.

use crate::float::{Format, Mode};

const FLUSHED: Mode = Mode { flush: true, ..Mode::NEAREST };

fn single(a: u32, function: impl Fn(f64) -> f64) -> u32 {
    Format::F32.round(function(Format::F32.operand(FLUSHED, a)), FLUSHED)
}

fn high_word(high: u32, function: impl Fn(f64) -> f64) -> u32 {
    let flush = |value: f64| if value.is_subnormal() { 0f64.copysign(value) } else { value };
    let result = flush(function(flush(f64::from_bits(u64::from(high) << 32))));
    if result.is_nan() { 0x7fff_ffff } else { (result.to_bits() >> 32) as u32 }
}

operations! {
    /// `f32` subnormals are flushed, going in and coming out.
    MufuOp;

    Reciprocal(a: u32) -> u32 { single(a, f64::recip) }
    ReciprocalSqrt(a: u32) -> u32 { single(a, |x| x.sqrt().recip()) }
    Sqrt(a: u32) -> u32 { single(a, f64::sqrt) }
    Exp2(a: u32) -> u32 { single(a, f64::exp2) }
    Log2(a: u32) -> u32 { single(a, f64::log2) }
    /// Of an angle in turns.
    Sin(a: u32) -> u32 { single(a, |x| (x.fract() * std::f64::consts::TAU).sin()) }
    Cos(a: u32) -> u32 { single(a, |x| (x.fract() * std::f64::consts::TAU).cos()) }
    Tanh(a: f32) -> u32 { Format::F32.round(f64::from(a).tanh(), Mode::NEAREST) }
    /// From the high word of an `f64` to the high word of the result.
    ReciprocalHigh(high: u32) -> u32 { high_word(high, f64::recip) }
    ReciprocalSqrtHigh(high: u32) -> u32 { high_word(high, |x| x.sqrt().recip()) }
    /// Of the `f16` or `bf16` in the low half.
    Exp2Half[format: Format](a: u32) -> u32 { format.round(format.value(a.into()).exp2(), Mode::NEAREST) }
    TanhHalf[format: Format](a: u32) -> u32 { format.round(format.value(a.into()).tanh(), Mode::NEAREST) }
}
