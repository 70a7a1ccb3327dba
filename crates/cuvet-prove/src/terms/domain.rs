//! Terms as a [`Domain`], so that the instruction set's own meanings build them.

use std::cell::RefCell;
use std::ops::{BitAnd, BitOr, BitXor, Not};

use cuvet_ir::Pure;
use cuvet_ir::pure::{Bits, Domain, Sign};

use super::{Condition, Operator, Term, Terms, Words, is_signed};

thread_local! {
    /// The meanings pass no context around, so the store is lent to this while one runs.
    static STORE: RefCell<Terms> = RefCell::default();
}

fn with<R>(act: impl FnOnce(&mut Terms) -> R) -> R {
    STORE.with_borrow_mut(act)
}

impl Terms {
    /// `None` unless the operation is written over a [`Domain`].
    pub(super) fn interpret(&mut self, operation: Pure, operands: &[Term]) -> Option<Words> {
        let (mut taken, mut results) = (0, Words::new());
        let next = || {
            taken += 1;
            Value(operands[taken - 1])
        };
        with(|store| std::mem::swap(self, store));
        let is_interpreted = operation.apply::<Symbolic>(next, |word| results.push(word.0));
        with(|store| std::mem::swap(self, store));
        is_interpreted.then_some(results)
    }
}

struct Symbolic;

#[derive(Clone, Copy)]
struct Value<const WIDTH: u32>(Term);

#[derive(Clone, Copy)]
struct Truth(Condition);

type Word = Value<32>;
type Long = Value<64>;

impl Domain for Symbolic {
    type Word = Word;
    type Long = Long;
    type Truth = Truth;

    fn join(low: Word, high: Word) -> Long {
        Value(with(|terms| terms.join(low.0, high.0)))
    }

    fn split(long: Long) -> (Word, Word) {
        with(|terms| terms.split(long.0)).map(Value).into()
    }

    fn widen(sign: Sign, word: Word) -> Long {
        Value(with(|terms| terms.extend(word.0, is_signed(sign), 64)))
    }

    fn add_with_carry(a: Word, b: Word) -> (Word, Word) {
        let wide = |word| Self::widen(Sign::Unsigned, word);
        (a.plus(b), Self::split(wide(a).plus(wide(b))).1)
    }

    fn sub_with_borrow(a: Word, b: Word) -> (Word, Word) {
        let wide = |word| Self::widen(Sign::Unsigned, word);
        (a.minus(b), Word::of(1).minus(Self::split(wide(a).plus(Long::of(1 << 32)).minus(wide(b))).1))
    }

    fn high_product(sign: Sign, a: Long, b: Long) -> Long {
        Value(with(|terms| {
            let [a, b] = [a, b].map(|factor| terms.extend(factor.0, is_signed(sign), 128));
            let product = terms.binary(Operator::Mul, a, b);
            terms.slice(product, 64, 64)
        }))
    }

    fn lookup(table: u8, a: Word, b: Word, c: Word) -> Word {
        Value(with(|terms| terms.lookup(table, [a.0, b.0, c.0])))
    }
}

impl<const WIDTH: u32> Value<WIDTH> {
    fn binary(self, operator: Operator, other: Self) -> Self {
        Value(with(|terms| terms.binary(operator, self.0, other.0)))
    }

    fn shift(self, operator: Operator, count: Word) -> Self {
        self.binary(operator, Value(with(|terms| terms.extend(count.0, false, WIDTH))))
    }

    /// Logic and selections are made a word at a time, as both levels have them.
    fn by_words(self, other: Self, combine: impl Fn(&mut Terms, Term, Term) -> Term) -> Self {
        Value(with(|terms| {
            if WIDTH == 32 {
                return combine(terms, self.0, other.0);
            }
            let (a, b) = (terms.split(self.0), terms.split(other.0));
            let [low, high] = [0, 1].map(|word| combine(terms, a[word], b[word]));
            terms.join(low, high)
        }))
    }

    /// In an order that does not depend on the instruction's.
    fn sorted(self, other: Self) -> (Self, Self) {
        if self.0 < other.0 { (self, other) } else { (other, self) }
    }
}

impl<const WIDTH: u32> Bits<Symbolic> for Value<WIDTH> {
    fn of(value: u64) -> Self {
        Value(with(|terms| terms.constant(value.into(), WIDTH)))
    }

    fn plus(self, other: Self) -> Self {
        self.binary(Operator::Add, other)
    }

    fn minus(self, other: Self) -> Self {
        self.binary(Operator::Sub, other)
    }

    fn times(self, other: Self) -> Self {
        self.binary(Operator::Mul, other)
    }

    fn left(self, count: Word) -> Self {
        self.shift(Operator::Left, count)
    }

    fn right(self, sign: Sign, count: Word) -> Self {
        self.shift(Operator::Right { signed: is_signed(sign) }, count)
    }

    fn equals(self, other: Self) -> Truth {
        Truth(with(|terms| terms.equal(self.0, other.0)))
    }

    fn is_below(self, sign: Sign, other: Self) -> Truth {
        Truth(with(|terms| terms.less(is_signed(sign), self.0, other.0)))
    }

    fn select(condition: Truth, if_true: Self, if_false: Self) -> Self {
        if_true.by_words(if_false, |terms, yes, no| terms.select(condition.0, yes, no))
    }

    fn least(self, sign: Sign, other: Self) -> Self {
        let (a, b) = self.sorted(other);
        Self::select(a.is_below(sign, b), a, b)
    }

    fn greatest(self, sign: Sign, other: Self) -> Self {
        let (a, b) = self.sorted(other);
        Self::select(a.is_below(sign, b), b, a)
    }
}

macro_rules! logic {
    ($($trait:ident $method:ident $operator:ident $on_truths:ident;)+) => {$(
        impl<const WIDTH: u32> $trait for Value<WIDTH> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.by_words(other, |terms, a, b| terms.binary(Operator::$operator, a, b))
            }
        }

        impl $trait for Truth {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Truth(with(|terms| terms.logic.$on_truths(self.0, other.0)))
            }
        }
    )+};
}

logic! {
    BitAnd bitand And and;
    BitOr bitor Or or;
    BitXor bitxor Xor xor;
}

impl<const WIDTH: u32> Not for Value<WIDTH> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ Self::of(u64::MAX)
    }
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        self ^ Truth(Condition::TRUE)
    }
}
