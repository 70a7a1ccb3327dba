//! Short sequences that both PTX and SASS need.

use crate::float::{Format, Mode, Rounding, Test};
use crate::pure::{BitOp, ConvertOp, IntOp, Integer, LongOp, Sign};
use crate::{Builder, Guard, Op, Pair, Pure, Sources, Src};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Integer(Integer),
    Float(Format),
}

impl Builder {
    /// The opposite of a predicate.
    pub fn negate(&mut self, predicate: Src) -> Src {
        self.value(BitOp::Xor, (predicate, 1))
    }

    /// Emits `body` for only those executing threads in which `predicate` holds.
    pub fn only_where<T>(&mut self, predicate: Src, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.guard();
        // Computed in every thread, because a guarded temporary is stale in the others.
        self.set_guard(None);
        let executes = outer.map_or(Src::Imm(1), |Guard { reg, negated }| {
            self.value(if negated { IntOp::Equal } else { IntOp::NotEqual }, (reg, 0))
        });
        let reg = self.temporary();
        self.emit(Op::Pure(BitOp::And.into()), &[reg], (executes, predicate));
        self.set_guard(Some(Guard { reg, negated: false }));
        let result = body(self);
        self.set_guard(outer);
        result
    }

    /// Compares two integers of one word each, or of two.
    pub fn compare_integers(&mut self, test: Test, sign: Sign, a: impl Sources, b: impl Sources) -> Src {
        let (mut a, mut b, test) = (a.words(), b.words(), test.without_unordered());
        if test == Test::GREATER || test == Test::AT_LEAST {
            std::mem::swap(&mut a, &mut b);
        }
        let (word, long) = match (test, sign) {
            (Test::EQUAL, _) => (IntOp::Equal, LongOp::Equal),
            (Test::NOT_EQUAL, _) => (IntOp::NotEqual, LongOp::NotEqual),
            (Test::LESS | Test::GREATER, Sign::Signed) => (IntOp::LessSigned, LongOp::LessSigned),
            (Test::LESS | Test::GREATER, Sign::Unsigned) => (IntOp::LessUnsigned, LongOp::LessUnsigned),
            (Test::AT_MOST | Test::AT_LEAST, Sign::Signed) => (IntOp::AtMostSigned, LongOp::AtMostSigned),
            (Test::AT_MOST | Test::AT_LEAST, Sign::Unsigned) => (IntOp::AtMostUnsigned, LongOp::AtMostUnsigned),
            _ => return Src::Imm((test == Test::ORDERED).into()),
        };
        let op = if a.len() == 2 { Pure::from(long) } else { Pure::from(word) };
        self.value(op, (&a[..], &b[..]))
    }

    /// The low `bits` of `word`, extended through the word.
    pub fn extend(&mut self, sign: Sign, word: Src, bits: u32) -> Src {
        match sign {
            _ if bits >= 32 => word,
            Sign::Signed => self.value(BitOp::SignExtend, (word, bits)),
            Sign::Unsigned => self.value(BitOp::And, (word, (1 << bits) - 1)),
        }
    }

    /// `word`, extended to 64 bits.
    pub fn widen(&mut self, sign: Sign, word: Src) -> Pair {
        [word, if sign == Sign::Signed { self.value(BitOp::ShiftRightSigned, (word, 31)) } else { Src::ZERO }]
    }

    /// Converts the low bits of `value`, saturating an integer result. Only a 64-bit result has a high word.
    pub fn convert(&mut self, from: Number, to: Number, mode: Mode, value: Pair) -> Pair {
        let quick = match (from, to) {
            (Number::Integer(Integer::S32), Number::Float(Format::F32)) if mode == Mode::NEAREST => {
                Some(ConvertOp::SignedToSingle)
            }
            (Number::Integer(Integer::U32), Number::Float(Format::F32)) if mode == Mode::NEAREST => {
                Some(ConvertOp::UnsignedToSingle)
            }
            (Number::Float(Format::F32), Number::Integer(Integer::S32)) if mode.rounding == Rounding::Zero => {
                Some(ConvertOp::TruncateSingleToSigned)
            }
            (Number::Float(from), Number::Float(to)) if !mode.flush && from.bits().max(to.bits()) <= 32 => {
                Some(ConvertOp::Reformat(from, to, mode))
            }
            _ => None,
        };
        if let Some(op) = quick {
            return [self.value(op, value[0]), Src::ZERO];
        }
        let op = match (from, to) {
            (Number::Float(from), Number::Float(to)) => ConvertOp::FloatToFloat(from, to, mode),
            (Number::Float(from), Number::Integer(to)) => ConvertOp::FloatToInteger(from, to, mode),
            (Number::Integer(from), Number::Float(to)) => ConvertOp::IntegerToFloat(from, to, mode),
            (Number::Integer(from), Number::Integer(to)) => ConvertOp::SaturateInteger(from, to),
        };
        self.pair(op, value)
    }
}
