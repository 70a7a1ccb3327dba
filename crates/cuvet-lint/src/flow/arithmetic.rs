//! Operations on terms, folded where the operands allow.

use super::term::{Kind, Term, Traits};
use crate::tree::Operator::{self, *};

fn apply(operator: Operator, left: i128, right: i128) -> Option<i128> {
    let shift = || u32::try_from(right).ok().filter(|count| *count < 64);
    Some(match operator {
        Add => left.checked_add(right)?,
        Subtract => left.checked_sub(right)?,
        Multiply => left.checked_mul(right)?,
        Divide => left.checked_div(right)?,
        Remainder => left.checked_rem(right)?,
        ShiftLeft => left.checked_mul(1 << shift()?)?,
        ShiftRight => left >> shift()?,
        BitAnd => left & right,
        BitOr => left | right,
        BitXor => left ^ right,
        Less => (left < right).into(),
        LessOrEqual => (left <= right).into(),
        Greater => (left > right).into(),
        GreaterOrEqual => (left >= right).into(),
        Equal => (left == right).into(),
        NotEqual => (left != right).into(),
        And => (left != 0 && right != 0).into(),
        Or => (left != 0 || right != 0).into(),
        Min => left.min(right),
        Max => left.max(right),
    })
}

fn wrap(value: i128, bits: u32, is_signed: bool) -> i128 {
    let spare = 128 - bits.clamp(1, 128);
    if is_signed { (value << spare) >> spare } else { ((value as u128) << spare >> spare) as i128 }
}

fn opposite(operator: Operator) -> Option<Operator> {
    let pairs = [(Less, GreaterOrEqual), (Greater, LessOrEqual), (Equal, NotEqual)];
    pairs
        .into_iter()
        .flat_map(|(one, other)| [(one, other), (other, one)])
        .find(|pair| pair.0 == operator)
        .map(|pair| pair.1)
}

impl Term {
    pub(crate) fn binary(operator: Operator, left: Term, right: Term) -> Term {
        let size_of = if Traits::of([&left, &right]).has(Traits::SIZE_OF) { Traits::SIZE_OF } else { Traits::NONE };
        match (operator, left.kind(), right.kind()) {
            (_, Kind::Constant(one), Kind::Constant(other)) if let Some(value) = apply(operator, *one, *other) => {
                Term::new(Kind::Constant(value), value, size_of)
            }
            // A later round of a loop is not its first.
            (_, _, Kind::Constant(bound))
                if opposite(operator).is_some() && left.has(Traits::ITERATION) && left.least() > Some(*bound) =>
            {
                Term::constant(matches!(operator, Greater | GreaterOrEqual | NotEqual).into())
            }
            (Add | Subtract, Kind::Address(object, offset), other) if !matches!(other, Kind::Address(..)) => {
                Term::address(object.clone(), Term::binary(operator, offset.clone(), right))
            }
            (Subtract, Kind::Address(one, first), Kind::Address(other, second)) if one.id == other.id => {
                Term::binary(Subtract, first.clone(), second.clone())
            }
            (Add | Subtract | ShiftLeft | ShiftRight, _, Kind::Constant(0))
            | (Multiply | Divide, _, Kind::Constant(1)) => left.with_traits(size_of),
            (Add, Kind::Constant(0), _) | (Multiply, Kind::Constant(1), _) => right.with_traits(size_of),
            (Multiply | BitAnd | And, Kind::Constant(0), _) | (Multiply | BitAnd | And, _, Kind::Constant(0)) => {
                Term::constant(0)
            }
            (Remainder, _, Kind::Constant(1)) => Term::constant(0),
            (Or, Kind::Constant(value), _) | (Or, _, Kind::Constant(value)) if *value != 0 => Term::constant(1),
            (And | Or, Kind::Constant(_), _) => right.truth(),
            (And | Or, _, Kind::Constant(_)) => left.truth(),
            (Or, ..) if left == right.negated() => Term::constant(1),
            (Subtract | BitXor, ..) if left == right => Term::constant(0),
            _ => {
                let traits = match operator {
                    Subtract => Traits::SUBTRACTION,
                    Remainder | BitAnd => Traits::REMAINDER,
                    _ => Traits::NONE,
                };
                Term::new(Kind::Binary(operator, left, right), operator, traits)
            }
        }
    }

    /// Of a counter that rises by constant steps.
    fn least(&self) -> Option<i128> {
        match self.kind() {
            Kind::Constant(value) => Some(*value),
            Kind::Iteration(_) => Some(1),
            Kind::Binary(Add, one, other) => one.least()?.checked_add(other.least()?),
            Kind::Binary(Multiply, one, step) => one.least()?.checked_mul(step.as_constant().filter(|step| *step > 0)?),
            _ => None,
        }
    }

    pub(crate) fn plus(self, bytes: i64) -> Term {
        Term::binary(Add, self, Term::constant(bytes.into()))
    }

    pub(crate) fn times(self, factor: i64) -> Term {
        Term::binary(Multiply, self, Term::constant(factor.into()))
    }

    /// As 0 or 1.
    pub(crate) fn truth(self) -> Term {
        match self.kind() {
            Kind::Binary(operator, ..) if opposite(*operator).is_some() || matches!(operator, And | Or) => self,
            _ => Term::binary(NotEqual, self, Term::constant(0)),
        }
    }

    pub(crate) fn negated(&self) -> Term {
        match self.kind() {
            Kind::Binary(operator, left, right) if let Some(opposite) = opposite(*operator) => {
                Term::binary(opposite, left.clone(), right.clone())
            }
            _ => Term::binary(Equal, self.clone(), Term::constant(0)),
        }
    }

    pub(crate) fn opposes(&self, other: &Term) -> bool {
        self.negated() == *other || other.negated() == *self
    }

    /// Whether one of these operations is applied anywhere in it.
    pub(crate) fn uses(&self, operators: &[Operator]) -> bool {
        self.contains(&mut |part| matches!(part.kind(), Kind::Binary(operator, ..) if operators.contains(operator)))
    }

    /// As an integer of this type. Terms that can only grow are left alone, so that their form stays plain.
    pub(crate) fn wrapped(self, bits: u32, is_signed: bool) -> Term {
        match self.kind() {
            Kind::Constant(value) => Term::constant(wrap(*value, bits, is_signed)).with_traits(self.traits()),
            Kind::Address(..) => self,
            _ if bits < 32 || (self.has(Traits::SUBTRACTION) && self.varies()) => {
                Term::new(Kind::Wrapped { bits, is_signed, value: self }, (bits, is_signed), Traits::NONE)
            }
            _ => self,
        }
    }

    /// The value, given those of the parts that are not arithmetic.
    pub(crate) fn evaluate(&self, leaf: &dyn Fn(&Term) -> Option<i128>) -> Option<i128> {
        match self.kind() {
            Kind::Constant(value) => Some(*value),
            Kind::Binary(operator @ (And | Or), left, right) => {
                let decisive = *operator == Or;
                match [left, right].map(|side| side.evaluate(leaf).map(|value| value != 0)) {
                    sides if sides.contains(&Some(decisive)) => Some(decisive.into()),
                    [left, right] => left.and(right).map(i128::from),
                }
            }
            Kind::Binary(operator, left, right) => apply(*operator, left.evaluate(leaf)?, right.evaluate(leaf)?),
            Kind::Wrapped { bits, is_signed, value } => Some(wrap(value.evaluate(leaf)?, *bits, *is_signed)),
            Kind::Select(condition, then, otherwise) => {
                if condition.evaluate(leaf)? != 0 { then } else { otherwise }.evaluate(leaf)
            }
            _ => leaf(self),
        }
    }
}
