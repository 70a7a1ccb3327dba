//! 64-bit integer arithmetic and comparison.

use super::Sign::{self, Signed, Unsigned};
use super::{Bits, Domain};

#[inline(always)]
fn wide_product<D: Domain>(sign: Sign, a: D::Word, b: D::Word) -> D::Long {
    D::widen(sign, a).times(D::widen(sign, b))
}

operations! {
    /// Arithmetic wraps. Bitwise logic and selection are done a word at a time.
    LongOp;

    /// Division by zero gives all ones.
    Div[sign: Sign](a: u64, b: u64) -> u64 { sign.extend(a, 64).checked_div(sign.extend(b, 64)).unwrap_or(-1) as u64 }
    Rem[sign: Sign](a: u64, b: u64) -> u64 { sign.extend(a, 64).checked_rem(sign.extend(b, 64)).unwrap_or(-1) as u64 };

    over D

    // Written on words, which vectorises twice as wide.
    Add(a_low: Word, a_high: Word, b_low: Word, b_high: Word) -> (low: Word, high: Word) {
        let (low, carry) = D::add_with_carry(a_low, b_low);
        (low, a_high.plus(b_high).plus(carry))
    }
    Sub(a_low: Word, a_high: Word, b_low: Word, b_high: Word) -> (low: Word, high: Word) {
        let (low, borrow) = D::sub_with_borrow(a_low, b_low);
        (low, a_high.minus(b_high).minus(borrow))
    }
    /// For a `carry` of 0 or 1.
    AddCarry(a_low: Word, a_high: Word, b_low: Word, b_high: Word, carry: Word) -> (sum: Long, carry_out: Word) {
        let wide = |word| D::widen(Unsigned, word);
        let (low, middle) = D::split(wide(a_low).plus(wide(b_low)).plus(wide(carry)));
        let (high, carry_out) = D::split(wide(a_high).plus(wide(b_high)).plus(wide(middle)));
        (D::join(low, high), carry_out)
    }
    Mul(a: Long, b: Long) -> (product: Long) { a.times(b) }
    MulHigh[sign: Sign](a: Long, b: Long) -> (high: Long) { D::high_product(sign, a, b) }
    /// The whole product of two words, plus `c`.
    MulAddWideSigned(a: Word, b: Word, c: Long) -> (sum: Long) { wide_product::<D>(Signed, a, b).plus(c) }
    MulAddWideUnsigned(a: Word, b: Word, c: Long) -> (sum: Long) { wide_product::<D>(Unsigned, a, b).plus(c) }
    Abs(a: Long) -> (magnitude: Long) { a.magnitude() }
    Min[sign: Sign](a: Long, b: Long) -> (least: Long) { a.least(sign, b) }
    Max[sign: Sign](a: Long, b: Long) -> (greatest: Long) { a.greatest(sign, b) }

    /// Shifts of 64 or more shift everything out.
    ShiftLeft(a: Long, count: Word) -> (shifted: Long) { a.left(count) }
    ShiftRightUnsigned(a: Long, count: Word) -> (shifted: Long) { a.right(Unsigned, count) }
    ShiftRightSigned(a: Long, count: Word) -> (shifted: Long) { a.right(Signed, count) }

    Equal(a: Long, b: Long) -> (holds: Truth) { a.equals(b) }
    NotEqual(a: Long, b: Long) -> (holds: Truth) { !a.equals(b) }
    LessSigned(a: Long, b: Long) -> (holds: Truth) { a.is_below(Signed, b) }
    LessUnsigned(a: Long, b: Long) -> (holds: Truth) { a.is_below(Unsigned, b) }
    AtMostSigned(a: Long, b: Long) -> (holds: Truth) { !b.is_below(Signed, a) }
    AtMostUnsigned(a: Long, b: Long) -> (holds: Truth) { !b.is_below(Unsigned, a) }
}

impl LongOp {
    pub fn mul_add_wide(sign: Sign) -> Self {
        if sign == Sign::Signed { LongOp::MulAddWideSigned } else { LongOp::MulAddWideUnsigned }
    }
}
