//! Quicker code for the usual forms of operations whose meaning covers every format, width and rounding.
//!
//! It is up to a hundred times as fast, since it has no branches and leaves the rounding to the processor.

use std::hint::select_unpredictable as pick;

use conversions::{exact, twos_complement};

use super::single::canonical;
use super::{IntOp, Integer, Pure, Sign, SingleOp, Visitor};
use crate::float::Format::F32;
use crate::float::{Mode, Test};

/// Visits with a function of so many words that gives one word, or a `u64`.
macro_rules! give {
    ($visitor:ident, [$($operand:pat),+] -> u64 $result:block) => {
        $visitor.visit::<_, 2, false>(#[inline(always)] move |[$($operand),+]| {
            let result: u64 = $result;
            [result as u32, (result >> 32) as u32]
        })
    };
    ($visitor:ident, [$($operand:pat),+] $result:block) => {
        $visitor.visit::<_, 1, false>(#[inline(always)] move |[$($operand),+]| [$result])
    };
}

mod conversions;
mod halves;

#[inline(always)]
fn single(flush: bool, bits: u32) -> f32 {
    f32::from_bits(F32.flush_if(flush, bits))
}

/// As [`SingleOp::Add`].
#[inline(always)]
pub fn sum(a: u32, b: u32) -> u32 {
    canonical(f32::from_bits(a) + f32::from_bits(b))
}

/// As [`SingleOp::AddIn`] with [`Mode::FLUSHING`]. A sum that is small enough to be flushed is exact.
#[inline(always)]
pub fn flushing_sum(a: u32, b: u32) -> u32 {
    F32.flush_if(true, canonical(single(true, a) + single(true, b)))
}

/// A result is flushed by how it would round if exponents had no lower limit, which twice the result shows. Where
/// doubling an operand overflows, the result is zero or normal.
#[inline(always)]
fn flushing_fma(operands: [u32; 3]) -> u32 {
    let (a, b, c) = (single(true, operands[0]), single(true, operands[1]), single(true, operands[2]));
    let (result, doubled) = (a.mul_add(b, c), (2.0 * a).mul_add(b, 2.0 * c));
    pick(doubled.abs() < 2.0 * f32::MIN_POSITIVE, result.to_bits() & F32.sign_bit() as u32, canonical(result))
}

/// The quotient and the remainder. No inexact `f64` quotient of two words is near enough to a whole number to round to it.
#[inline(always)]
fn divided(sign: Sign, a: u32, b: u32) -> [u32; 2] {
    let word = Integer { sign, bits: 32 };
    let (dividend, divisor) = (exact(word, a), exact(word, b));
    let quotient = (dividend / divisor).trunc();
    let of = |whole: f64| pick(b == 0, u32::MAX, twos_complement(whole) as u32);
    [of(quotient), of(dividend - quotient * divisor)]
}

impl Pure {
    /// As [`Pure::accept`], with a function that gives the same results and may be quicker.
    pub fn accept_specialized<V: Visitor>(self, visitor: V) -> V::Output {
        // With the test a constant, a comparison is one instruction and not four.
        macro_rules! comparisons {
            ($($test:expr),+) => {$(
                if self == SingleOp::Compare($test, false).into() {
                    let holds = |[a, b]: [u32; 2]| [const { $test }.holds(f32::from_bits(a), f32::from_bits(b)).into()];
                    return visitor.visit::<2, 1, true>(holds);
                }
            )+};
        }
        comparisons!(Test::LESS, Test::AT_MOST, Test::GREATER, Test::AT_LEAST);
        comparisons!(Test::LESS.inverse(), Test::AT_MOST.inverse(), Test::GREATER.inverse(), Test::AT_LEAST.inverse());
        match self {
            Pure::Int(IntOp::Div(sign)) => give!(visitor, [a, b] { divided(sign, a, b)[0] }),
            Pure::Int(IntOp::Rem(sign)) => give!(visitor, [a, b] { divided(sign, a, b)[1] }),
            Pure::Single(op) => singles(op, visitor),
            Pure::Half(op) => halves::accept(op, visitor),
            Pure::Convert(op) => conversions::accept(op, visitor),
            _ => self.accept(visitor),
        }
    }
}

/// Fast math makes nearly every operation one that flushes.
fn singles<V: Visitor>(op: SingleOp, visitor: V) -> V::Output {
    match op {
        SingleOp::AddIn(Mode::FLUSHING) => give!(visitor, [a, b] { flushing_sum(a, b) }),
        SingleOp::MulIn(Mode::FLUSHING, 0) => give!(visitor, [a, b] { flushing_fma([a, b, F32.sign_bit() as u32]) }),
        SingleOp::FmaIn(Mode::FLUSHING) => give!(visitor, [a, b, c] { flushing_fma([a, b, c]) }),
        SingleOp::Div(Mode::NEAREST) => give!(visitor, [a, b] { canonical(single(false, a) / single(false, b)) }),
        SingleOp::Sqrt(Mode::NEAREST) => give!(visitor, [a] { canonical(single(false, a).sqrt()) }),
        _ => op.accept(visitor),
    }
}

#[cfg(test)]
mod tests;
