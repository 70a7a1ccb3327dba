//! 32-bit integer arithmetic and comparison.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    pub fn signed_if(signed: bool) -> Sign {
        if signed { Sign::Signed } else { Sign::Unsigned }
    }

    /// The number that the low `bits` (1 to 64) of `value` stand for.
    #[inline(always)]
    pub fn extend(self, value: u64, bits: u32) -> i128 {
        let top = value << (64 - bits);
        match self {
            Sign::Signed => i128::from(top as i64 >> (64 - bits)),
            Sign::Unsigned => i128::from(top >> (64 - bits)),
        }
    }

    /// The number nearest to `value` that `bits` (1 to 64) can hold.
    #[inline(always)]
    pub fn saturate(self, value: i128, bits: u32) -> i128 {
        match self {
            Sign::Signed => value.clamp(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            Sign::Unsigned => value.clamp(0, (1 << bits) - 1),
        }
    }

    #[inline(always)]
    fn widen(self, value: u32) -> i64 {
        match self {
            Sign::Signed => i64::from(value as i32),
            Sign::Unsigned => i64::from(value),
        }
    }
}

#[inline(always)]
fn per_half(a: u32, b: u32, op: impl Fn(u32, u32) -> u32) -> u32 {
    op(a & 0xffff, b & 0xffff) & 0xffff | op(a >> 16, b >> 16) << 16
}

operations! {
    /// Arithmetic wraps unless its name says otherwise.
    IntOp;

    Move(a: u32) -> u32 { a }
    Select(condition: bool, if_true: u32, if_false: u32) -> u32 { if condition { if_true } else { if_false } }

    Add(a: u32, b: u32) -> u32 { a.wrapping_add(b) }
    Add3(a: u32, b: u32, c: u32) -> u32 { a.wrapping_add(b).wrapping_add(c) }
    Sub(a: u32, b: u32) -> u32 { a.wrapping_sub(b) }
    /// The sum and its carry.
    AddCarryOut(a: u32, b: u32) -> (u32, bool) { (a.wrapping_add(b), a.wrapping_add(b) < a) }
    /// The sum and its carry, for a `carry` of 0 or 1.
    AddCarry(a: u32, b: u32, carry: u32) -> (u32, bool) {
        let partial = a.wrapping_add(b);
        let sum = partial.wrapping_add(carry);
        (sum, (partial < a) | (sum < partial))
    }
    /// The sum, whether it reached 2^32, and whether it reached 2^33.
    Add3Carries(a: u32, b: u32, c: u32, carries: u32) -> (u32, bool, bool) {
        let sum = u64::from(a) + u64::from(b) + u64::from(c) + u64::from(carries);
        (sum as u32, sum >> 32 != 0, sum >> 33 != 0)
    }
    AddSaturate(a: i32, b: i32) -> i32 { a.saturating_add(b) }
    SubSaturate(a: i32, b: i32) -> i32 { a.saturating_sub(b) }
    /// `(a << shift) + b`, for a shift below 32.
    ShiftAdd(a: u32, shift: u32, b: u32) -> u32 { a.wrapping_shl(shift).wrapping_add(b) }
    Mul(a: u32, b: u32) -> u32 { a.wrapping_mul(b) }
    MulAdd(a: u32, b: u32, c: u32) -> u32 { a.wrapping_mul(b).wrapping_add(c) }
    MulHigh[sign: Sign](a: u32, b: u32) -> u32 { (sign.widen(a).wrapping_mul(sign.widen(b)) >> 32) as u32 }
    /// Division by zero gives all ones, as ptxas's routine does.
    Div[sign: Sign](a: u32, b: u32) -> u32 { sign.widen(a).checked_div(sign.widen(b)).unwrap_or(-1) as u32 }
    Rem[sign: Sign](a: u32, b: u32) -> u32 { sign.widen(a).checked_rem(sign.widen(b)).unwrap_or(-1) as u32 }
    Abs(a: i32) -> i32 { a.wrapping_abs() }
    /// `|a - b| + c`
    AbsDiffAdd[sign: Sign](a: u32, b: u32, c: u32) -> u32 { (sign.widen(a).abs_diff(sign.widen(b)) as u32).wrapping_add(c) }
    AbsDiffBytes(a: u32, b: u32) -> u32 {
        let (a, b) = (a.to_le_bytes(), b.to_le_bytes());
        u32::from_le_bytes(std::array::from_fn(|byte| a[byte].abs_diff(b[byte])))
    }
    MinSigned(a: i32, b: i32) -> i32 { a.min(b) }
    MinUnsigned(a: u32, b: u32) -> u32 { a.min(b) }
    MaxSigned(a: i32, b: i32) -> i32 { a.max(b) }
    MaxUnsigned(a: u32, b: u32) -> u32 { a.max(b) }

    Equal(a: u32, b: u32) -> bool { a == b }
    NotEqual(a: u32, b: u32) -> bool { a != b }
    LessSigned(a: i32, b: i32) -> bool { a < b }
    LessUnsigned(a: u32, b: u32) -> bool { a < b }
    AtMostSigned(a: i32, b: i32) -> bool { a <= b }
    AtMostUnsigned(a: u32, b: u32) -> bool { a <= b }

    AddHalves(a: u32, b: u32) -> u32 { per_half(a, b, u32::wrapping_add) }
    MinHalves[sign: Sign](a: u32, b: u32) -> u32 {
        per_half(a, b, |a, b| sign.extend(a.into(), 16).min(sign.extend(b.into(), 16)) as u32)
    }
    MaxHalves[sign: Sign](a: u32, b: u32) -> u32 {
        per_half(a, b, |a, b| sign.extend(a.into(), 16).max(sign.extend(b.into(), 16)) as u32)
    }
    /// `c` plus the dot product of the four bytes of `a` and of `b`.
    Dot4[a_sign: Sign, b_sign: Sign](a: u32, b: u32, c: u32) -> u32 {
        let term = |byte: u32| a_sign.extend((a >> (8 * byte)).into(), 8) * b_sign.extend((b >> (8 * byte)).into(), 8);
        (0..4).fold(c, |sum, byte| sum.wrapping_add(term(byte) as u32))
    }
    /// `c` plus the dot product of the halves of `a` and the two low bytes of `b`.
    Dot2[a_sign: Sign, b_sign: Sign](a: u32, b: u32, c: u32) -> u32 {
        let term = |at: u32| a_sign.extend((a >> (16 * at)).into(), 16) * b_sign.extend((b >> (8 * at)).into(), 8);
        (0..2).fold(c, |sum, at| sum.wrapping_add(term(at) as u32))
    }
}
