//! 64-bit integer arithmetic and comparison.

use super::Sign;

operations! {
    /// Arithmetic wraps. Bitwise logic and selection are done a word at a time.
    LongOp;

    // Written on words, which vectorises twice as wide.
    Add(a_low: u32, a_high: u32, b_low: u32, b_high: u32) -> (u32, u32) {
        let low = a_low.wrapping_add(b_low);
        (low, a_high.wrapping_add(b_high).wrapping_add((low < a_low).into()))
    }
    Sub(a_low: u32, a_high: u32, b_low: u32, b_high: u32) -> (u32, u32) {
        (a_low.wrapping_sub(b_low), a_high.wrapping_sub(b_high).wrapping_sub((a_low < b_low).into()))
    }
    /// The sum and its carry, for a `carry` of 0 or 1.
    AddCarry(a: u64, b: u64, carry: u32) -> (u64, bool) {
        let sum = u128::from(a) + u128::from(b) + u128::from(carry);
        (sum as u64, sum >> 64 != 0)
    }
    Mul(a: u64, b: u64) -> u64 { a.wrapping_mul(b) }
    MulHigh[sign: Sign](a: u64, b: u64) -> u64 { (sign.extend(a, 64).wrapping_mul(sign.extend(b, 64)) >> 64) as u64 }
    /// The whole product of two words, plus `c`.
    MulAddWideSigned(a: i32, b: i32, c: i64) -> i64 { (i64::from(a) * i64::from(b)).wrapping_add(c) }
    MulAddWideUnsigned(a: u32, b: u32, c: u64) -> u64 { (u64::from(a) * u64::from(b)).wrapping_add(c) }
    /// Division by zero gives all ones.
    Div[sign: Sign](a: u64, b: u64) -> u64 { sign.extend(a, 64).checked_div(sign.extend(b, 64)).unwrap_or(-1) as u64 }
    Rem[sign: Sign](a: u64, b: u64) -> u64 { sign.extend(a, 64).checked_rem(sign.extend(b, 64)).unwrap_or(-1) as u64 }
    Abs(a: i64) -> i64 { a.wrapping_abs() }
    Min[sign: Sign](a: u64, b: u64) -> u64 { if sign.extend(a, 64) < sign.extend(b, 64) { a } else { b } }
    Max[sign: Sign](a: u64, b: u64) -> u64 { if sign.extend(a, 64) > sign.extend(b, 64) { a } else { b } }

    /// Shifts of 64 or more shift everything out.
    ShiftLeft(a: u64, count: u32) -> u64 { a.unbounded_shl(count) }
    ShiftRightUnsigned(a: u64, count: u32) -> u64 { a.unbounded_shr(count) }
    ShiftRightSigned(a: i64, count: u32) -> i64 { a >> count.min(63) }

    Equal(a: u64, b: u64) -> bool { a == b }
    NotEqual(a: u64, b: u64) -> bool { a != b }
    LessSigned(a: i64, b: i64) -> bool { a < b }
    LessUnsigned(a: u64, b: u64) -> bool { a < b }
    AtMostSigned(a: i64, b: i64) -> bool { a <= b }
    AtMostUnsigned(a: u64, b: u64) -> bool { a <= b }
}

impl LongOp {
    pub fn mul_add_wide(sign: Sign) -> Self {
        if sign == Sign::Signed { LongOp::MulAddWideSigned } else { LongOp::MulAddWideUnsigned }
    }
}
