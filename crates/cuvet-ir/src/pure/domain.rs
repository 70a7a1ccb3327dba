//! The values over which the integer and bit operations are written: machine words, or a prover's terms.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::Sign;

pub trait Domain: Sized {
    /// 32 bits.
    type Word: Bits<Self>;
    /// 64 bits.
    type Long: Bits<Self>;
    type Truth: Copy + Not<Output = Self::Truth> + BitAnd<Output = Self::Truth> + BitOr<Output = Self::Truth>;

    fn join(low: Self::Word, high: Self::Word) -> Self::Long;
    fn split(long: Self::Long) -> (Self::Word, Self::Word);
    fn widen(sign: Sign, word: Self::Word) -> Self::Long;
    /// The sum, and its carry as 0 or 1.
    fn add_with_carry(a: Self::Word, b: Self::Word) -> (Self::Word, Self::Word);
    /// The difference, and its borrow as 0 or 1.
    fn sub_with_borrow(a: Self::Word, b: Self::Word) -> (Self::Word, Self::Word);
    /// The high half of the whole product.
    fn high_product(sign: Sign, a: Self::Long, b: Self::Long) -> Self::Long;
    /// Bit `4a + 2b + c` of the table, for each bit position.
    fn lookup(table: u8, a: Self::Word, b: Self::Word, c: Self::Word) -> Self::Word;
}

/// Arithmetic wraps, and a shift by the width or more shifts everything out.
pub trait Bits<D: Domain>:
    Copy + Not<Output = Self> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
    /// The low bits of `value`.
    fn of(value: u64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn left(self, count: D::Word) -> Self;
    fn right(self, sign: Sign, count: D::Word) -> Self;
    fn equals(self, other: Self) -> D::Truth;
    fn is_below(self, sign: Sign, other: Self) -> D::Truth;
    fn select(condition: D::Truth, if_true: Self, if_false: Self) -> Self;
    fn least(self, sign: Sign, other: Self) -> Self;
    fn greatest(self, sign: Sign, other: Self) -> Self;

    #[inline(always)]
    fn is_zero(self) -> D::Truth {
        self.equals(Self::of(0))
    }

    #[inline(always)]
    fn is_negative(self) -> D::Truth {
        self.is_below(Sign::Signed, Self::of(0))
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        Self::select(self.is_negative(), Self::of(0).minus(self), self)
    }

    #[inline(always)]
    fn at_most(self, limit: u64) -> Self {
        self.least(Sign::Unsigned, Self::of(limit))
    }

    /// `count` ones, from the lowest bit up.
    #[inline(always)]
    fn ones(count: D::Word) -> Self {
        !Self::of(u64::MAX).left(count)
    }
}

/// What the engine computes with.
pub(super) struct Machine;

impl Domain for Machine {
    type Word = u32;
    type Long = u64;
    type Truth = bool;

    #[inline(always)]
    fn join(low: u32, high: u32) -> u64 {
        u64::from(low) | u64::from(high) << 32
    }

    #[inline(always)]
    fn split(long: u64) -> (u32, u32) {
        (long as u32, (long >> 32) as u32)
    }

    #[inline(always)]
    fn widen(sign: Sign, word: u32) -> u64 {
        if sign == Sign::Signed { i64::from(word as i32) as u64 } else { word.into() }
    }

    #[inline(always)]
    fn add_with_carry(a: u32, b: u32) -> (u32, u32) {
        (a.wrapping_add(b), (a.wrapping_add(b) < a).into())
    }

    #[inline(always)]
    fn sub_with_borrow(a: u32, b: u32) -> (u32, u32) {
        (a.wrapping_sub(b), (a < b).into())
    }

    #[inline(always)]
    fn high_product(sign: Sign, a: u64, b: u64) -> u64 {
        (sign.extend(a, 64).wrapping_mul(sign.extend(b, 64)) >> 64) as u64
    }

    #[inline(always)]
    fn lookup(table: u8, a: u32, b: u32, c: u32) -> u32 {
        let entry = |index: u32| 0u32.wrapping_sub(u32::from(table) >> index & 1);
        let choose = |selector: u32, if_set: u32, if_clear: u32| if_clear ^ (selector & (if_set ^ if_clear));
        let by_c = |index: u32| choose(c, entry(index + 1), entry(index));
        choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)))
    }
}

macro_rules! machine_bits {
    ($($unsigned:ty, $signed:ty;)+) => {$(
        impl Bits<Machine> for $unsigned {
            #[inline(always)]
            fn of(value: u64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            #[inline(always)]
            fn left(self, count: u32) -> Self {
                self.unbounded_shl(count)
            }

            #[inline(always)]
            fn right(self, sign: Sign, count: u32) -> Self {
                match sign {
                    Sign::Signed => (self as $signed >> count.min(Self::BITS - 1)) as Self,
                    Sign::Unsigned => self.unbounded_shr(count),
                }
            }

            #[inline(always)]
            fn equals(self, other: Self) -> bool {
                self == other
            }

            #[inline(always)]
            fn is_below(self, sign: Sign, other: Self) -> bool {
                if sign == Sign::Signed { (self as $signed) < other as $signed } else { self < other }
            }

            #[inline(always)]
            fn select(condition: bool, if_true: Self, if_false: Self) -> Self {
                if condition { if_true } else { if_false }
            }

            #[inline(always)]
            fn least(self, sign: Sign, other: Self) -> Self {
                if sign == Sign::Signed { (self as $signed).min(other as $signed) as Self } else { self.min(other) }
            }

            #[inline(always)]
            fn greatest(self, sign: Sign, other: Self) -> Self {
                if sign == Sign::Signed { (self as $signed).max(other as $signed) as Self } else { self.max(other) }
            }
        }
    )+};
}

machine_bits! {
    u32, i32;
    u64, i64;
}

/// How an operand or a result of each type lies in words.
macro_rules! layout {
    (words Word) => {
        1
    };
    (words Truth) => {
        1
    };
    (words Long) => {
        2
    };
    ($domain:ident read Word, $next:ident) => {
        $next()
    };
    ($domain:ident read Truth, $next:ident) => {
        !$next().is_zero()
    };
    ($domain:ident read Long, $next:ident) => {
        $domain::join($next(), $next())
    };
    ($domain:ident write Word, $value:expr, $put:ident) => {
        $put($value)
    };
    ($domain:ident write Truth, $value:expr, $put:ident) => {
        $put($domain::Word::select($value, $domain::Word::of(1), $domain::Word::of(0)))
    };
    ($domain:ident write Long, $value:expr, $put:ident) => {{
        let (low, high) = $domain::split($value);
        $put(low);
        $put(high)
    }};
    (is_test Truth) => {
        true
    };
    (is_test $($other:ident)+) => {
        false
    };
}
