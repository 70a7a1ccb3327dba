//! 32-bit integer arithmetic and comparison.

use Sign::{Signed, Unsigned};

use super::{Bits, Domain};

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

/// Part `index` of a word's parts of so many bits, extended through the word.
#[inline(always)]
fn part<D: Domain>(sign: Sign, word: D::Word, bits: u64, index: u64) -> D::Word {
    word.left(D::Word::of(32 - bits * (index + 1))).right(sign, D::Word::of(32 - bits))
}

#[inline(always)]
fn per_half<D: Domain>(sign: Sign, a: D::Word, b: D::Word, op: impl Fn(D::Word, D::Word) -> D::Word) -> D::Word {
    let half = |index| op(part::<D>(sign, a, 16, index), part::<D>(sign, b, 16, index));
    half(0) & D::Word::of(0xffff) | half(1).left(D::Word::of(16))
}

#[inline(always)]
fn distance<D: Domain>(sign: Sign, a: D::Word, b: D::Word) -> D::Word {
    D::Word::select(a.is_below(sign, b), b.minus(a), a.minus(b))
}

/// The result of a signed operation on `a`, which has overflowed where `overflow` has its sign bit set.
#[inline(always)]
fn saturated<D: Domain>(a: D::Word, result: D::Word, overflow: D::Word) -> D::Word {
    let limit = D::Word::select(a.is_negative(), D::Word::of(0x8000_0000), D::Word::of(0x7fff_ffff));
    D::Word::select(overflow.is_negative(), limit, result)
}

operations! {
    /// Arithmetic wraps unless its name says otherwise.
    IntOp;

    /// Division by zero gives all ones, as ptxas's routine does.
    Div[sign: Sign](a: u32, b: u32) -> u32 { sign.widen(a).checked_div(sign.widen(b)).unwrap_or(-1) as u32 }
    Rem[sign: Sign](a: u32, b: u32) -> u32 { sign.widen(a).checked_rem(sign.widen(b)).unwrap_or(-1) as u32 };

    over D

    Move(a: Word) -> (same: Word) { a }
    Select(condition: Truth, if_true: Word, if_false: Word) -> (chosen: Word) {
        D::Word::select(condition, if_true, if_false)
    }

    Add(a: Word, b: Word) -> (sum: Word) { a.plus(b) }
    Add3(a: Word, b: Word, c: Word) -> (sum: Word) { a.plus(b).plus(c) }
    Sub(a: Word, b: Word) -> (difference: Word) { a.minus(b) }
    AddCarryOut(a: Word, b: Word) -> (sum: Word, carry_out: Word) { D::add_with_carry(a, b) }
    /// For a `carry` of 0 or 1.
    AddCarry(a: Word, b: Word, carry: Word) -> (sum: Word, carry_out: Word) {
        let (partial, first) = D::add_with_carry(a, b);
        let (sum, second) = D::add_with_carry(partial, carry);
        (sum, first.plus(second))
    }
    /// The carries say whether the sum reached 2^32, and whether it reached 2^33.
    Add3Carries(a: Word, b: Word, c: Word, carries: Word) -> (sum: Word, first: Word, second: Word) {
        let wide = |word| D::widen(Unsigned, word);
        let (sum, high) = D::split(wide(a).plus(wide(b)).plus(wide(c)).plus(wide(carries)));
        // `high` is at most 3. In this form a prover sees that the two carries add up to it wherever it is less.
        let (one, second) = (D::Word::of(1), high.right(Unsigned, D::Word::of(1)));
        (sum, high.minus(second).minus(high.plus(one).right(Unsigned, D::Word::of(2))), second)
    }
    AddSaturate(a: Word, b: Word) -> (sum: Word) { saturated::<D>(a, a.plus(b), !(a ^ b) & (a ^ a.plus(b))) }
    SubSaturate(a: Word, b: Word) -> (difference: Word) { saturated::<D>(a, a.minus(b), (a ^ b) & (a ^ a.minus(b))) }
    /// `(a << shift) + b`, for a shift below 32.
    ShiftAdd(a: Word, shift: Word, b: Word) -> (sum: Word) { a.left(shift & D::Word::of(31)).plus(b) }
    Mul(a: Word, b: Word) -> (product: Word) { a.times(b) }
    MulAdd(a: Word, b: Word, c: Word) -> (sum: Word) { a.times(b).plus(c) }
    MulHigh[sign: Sign](a: Word, b: Word) -> (high: Word) { D::split(D::widen(sign, a).times(D::widen(sign, b))).1 }
    Abs(a: Word) -> (magnitude: Word) { a.magnitude() }
    /// `|a - b| + c`
    AbsDiffAdd[sign: Sign](a: Word, b: Word, c: Word) -> (sum: Word) { distance::<D>(sign, a, b).plus(c) }
    AbsDiffBytes(a: Word, b: Word) -> (distances: Word) {
        let byte = |at| {
            let (a, b) = (part::<D>(Unsigned, a, 8, at), part::<D>(Unsigned, b, 8, at));
            (distance::<D>(Unsigned, a, b) & D::Word::of(0xff)).left(D::Word::of(8 * at))
        };
        byte(0) | byte(1) | byte(2) | byte(3)
    }
    MinSigned(a: Word, b: Word) -> (least: Word) { a.least(Signed, b) }
    MinUnsigned(a: Word, b: Word) -> (least: Word) { a.least(Unsigned, b) }
    MaxSigned(a: Word, b: Word) -> (greatest: Word) { a.greatest(Signed, b) }
    MaxUnsigned(a: Word, b: Word) -> (greatest: Word) { a.greatest(Unsigned, b) }

    Equal(a: Word, b: Word) -> (holds: Truth) { a.equals(b) }
    NotEqual(a: Word, b: Word) -> (holds: Truth) { !a.equals(b) }
    LessSigned(a: Word, b: Word) -> (holds: Truth) { a.is_below(Signed, b) }
    LessUnsigned(a: Word, b: Word) -> (holds: Truth) { a.is_below(Unsigned, b) }
    AtMostSigned(a: Word, b: Word) -> (holds: Truth) { !b.is_below(Signed, a) }
    AtMostUnsigned(a: Word, b: Word) -> (holds: Truth) { !b.is_below(Unsigned, a) }

    AddHalves(a: Word, b: Word) -> (sums: Word) { per_half::<D>(Unsigned, a, b, |a, b| a.plus(b)) }
    MinHalves[sign: Sign](a: Word, b: Word) -> (least: Word) { per_half::<D>(sign, a, b, |a, b| a.least(sign, b)) }
    MaxHalves[sign: Sign](a: Word, b: Word) -> (greatest: Word) { per_half::<D>(sign, a, b, |a, b| a.greatest(sign, b)) }
    /// `c` plus the dot product of the four bytes of `a` and of `b`.
    Dot4[a_sign: Sign, b_sign: Sign](a: Word, b: Word, c: Word) -> (sum: Word) {
        (0..4).fold(c, |sum, at| sum.plus(part::<D>(a_sign, a, 8, at).times(part::<D>(b_sign, b, 8, at))))
    }
    /// `c` plus the dot product of the halves of `a` and the two low bytes of `b`.
    Dot2[a_sign: Sign, b_sign: Sign](a: Word, b: Word, c: Word) -> (sum: Word) {
        (0..2).fold(c, |sum, at| sum.plus(part::<D>(a_sign, a, 16, at).times(part::<D>(b_sign, b, 8, at))))
    }
}
