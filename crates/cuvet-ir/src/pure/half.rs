//! Arithmetic on two `f16` or two `bf16` in a word. A scalar uses the low half.

use crate::float::{Extremum, Format, Mode, Test, odd_sum};

const OUT_OF_BOUNDS: u32 = 0x7ff7;

#[inline(always)]
fn per_half<const N: usize>(words: [u32; N], op: impl Fn([u32; N]) -> u32) -> u32 {
    op(words.map(|word| word & 0xffff)) | op(words.map(|word| word >> 16)) << 16
}

#[inline(always)]
fn fused_half(format: Format, mode: Mode, a: u32, b: u32, c: u32) -> u32 {
    let (a, b) = (operand(format, mode.flush, a), operand(format, mode.flush, b));
    format.round(odd_sum(a * b, operand(format, mode.flush, c), mode.rounding), mode)
}

#[inline(always)]
fn fused(format: Format, mode: Mode, [a, b, c]: [u32; 3]) -> u32 {
    fused_half(format, mode, a, b, c) | fused_half(format, mode, a >> 16, b >> 16, c >> 16) << 16
}

/// The value of the low half.
#[inline(always)]
fn operand(format: Format, flush: bool, word: u32) -> f64 {
    format.word_value(format.flush_if(flush, word & 0xffff))
}

#[inline(always)]
fn compare(format: Format, test: Test, flush: bool, a: u32, b: u32) -> bool {
    test.holds(operand(format, flush, a), operand(format, flush, b))
}

operations! {
    HalfOp;

    Add[format: Format, mode: Mode](a: u32, b: u32) -> u32 { fused(format, mode, [a, format.one() as u32 * 0x1_0001, b]) }
    Mul[format: Format, mode: Mode](a: u32, b: u32) -> u32 { fused(format, mode, [a, b, 0x8000_8000]) }
    Fma[format: Format, mode: Mode](a: u32, b: u32, c: u32) -> u32 { fused(format, mode, [a, b, c]) }
    /// Gives zero in each half where a factor is the NaN that marks an element outside a tensor.
    FmaInBounds[format: Format, mode: Mode](a: u32, b: u32, c: u32) -> u32 {
        let outside = |half: u32| half & 0x7fff == OUT_OF_BOUNDS;
        fused(format, mode, [a, b, c]) & per_half([a, b], |[a, b]| if outside(a) || outside(b) { 0 } else { 0xffff })
    }
    MinMax[format: Format, extremum: Extremum](a: u32, b: u32) -> u32 {
        per_half([a, b], |[a, b]| extremum.of(format, a, b))
    }
    /// The low halves' result, then the high halves'.
    Compare[format: Format, test: Test, flush: bool](a: u32, b: u32) -> (bool, bool) {
        (compare(format, test, flush, a, b), compare(format, test, flush, a >> 16, b >> 16))
    }
}
