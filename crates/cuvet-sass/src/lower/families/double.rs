//! `f64` arithmetic.

use cuvet_ir::float::{Rounding, Test};
use cuvet_ir::pure::DoubleOp;
use cuvet_ir::{Pair, Src};

use super::single::SIGN_BIT;
use crate::lower::Outcome;
use crate::lower::algebra::{A, B};
use crate::lower::context::Lowering;
use crate::syntax::{Kind, Operand};

impl<'a> Lowering<'a> {
    /// An immediate is the high word alone.
    pub(super) fn double_of(&mut self, operand: Operand<'a>) -> Outcome<Pair> {
        if let Kind::Float(shown) = operand.kind {
            let high = self.float_immediate(shown, |high| f64::from_bits(u64::from(high) << 32))?;
            return Ok([Src::ZERO, Src::Imm(high)]);
        }
        let value = self.pair_of(Operand { negated: false, absolute: false, ..operand })?;
        Ok(self.apply_double_signs(operand, value))
    }

    pub(super) fn apply_double_signs(&mut self, operand: Operand, mut value: Pair) -> Pair {
        if operand.absolute {
            value = self.ir.pair(DoubleOp::Abs, value);
        }
        if operand.negated {
            value = self.ir.pair(DoubleOp::Negate, value);
        }
        value
    }

    fn double(&mut self) -> Outcome<Pair> {
        let operand = self.take()?;
        self.double_of(operand)
    }

    /// Cheaper than [`Self::double`], where a NaN's sign cannot matter.
    fn compared_double(&mut self) -> Outcome<Pair> {
        let operand = self.take()?;
        let [low, high] = self.double_of(operand.unsigned())?;
        Ok([low, self.apply_signs(operand, high, SIGN_BIT)?])
    }
}

/// `d, a, b`
pub(in crate::lower) fn dadd(cx: &mut Lowering) -> Outcome {
    let (rounding, d, a, b) = (cx.rounding(), cx.destination()?, cx.double()?, cx.take()?);
    let subtracts = rounding == Rounding::Nearest && b.negated;
    let b = cx.double_of(Operand { negated: b.negated && !subtracts, ..b })?;
    let value = cx.ir.pair(if subtracts { DoubleOp::Sub } else { DoubleOp::add_in(rounding) }, (a, b));
    cx.write(d, value)
}

/// `d, a, b`
pub(in crate::lower) fn dmul(cx: &mut Lowering) -> Outcome {
    let (rounding, d, sources) = (cx.rounding(), cx.destination()?, [cx.double()?, cx.double()?]);
    let value = cx.ir.pair(DoubleOp::mul_in(rounding), sources);
    cx.write(d, value)
}

/// `d, a, b, c`
pub(in crate::lower) fn dfma(cx: &mut Lowering) -> Outcome {
    let (rounding, d, sources) = (cx.rounding(), cx.destination()?, [cx.double()?, cx.double()?, cx.double()?]);
    let value = cx.ir.pair(DoubleOp::fma_in(rounding), sources);
    cx.write(d, value)
}

/// `p, q, a, b, other`. With `.MIN` or `.MAX`, `p` says that the result is `a`, and `q`, whatever `other` is,
/// that both are NaNs.
pub(in crate::lower) fn dsetp(cx: &mut Lowering) -> Outcome {
    let to = cx.two_predicate_destinations()?;
    let (a, b, other) = (cx.compared_double()?, cx.compared_double()?, cx.condition()?);
    let Some(max) = cx.choice(&[("MIN", false), ("MAX", true)]) else {
        let test = cx.test()?;
        let holds = cx.ir.value(DoubleOp::Compare(test), (a, b));
        return cx.write_comparison(to, holds, other);
    };
    let picks_a = cx.ir.value(DoubleOp::PicksFirst(max), (a, b));
    let [a_is_nan, b_is_nan] = [a, b].map(|value| cx.ir.value(DoubleOp::Compare(Test::UNORDERED), (value, value)));
    let both_nan = cx.combine(A & B, a_is_nan, b_is_nan);
    let logic = cx.logic()?;
    let joined = cx.combine(logic, picks_a, other);
    cx.write(to[0], joined)?;
    cx.write(to[1], both_nan)
}
