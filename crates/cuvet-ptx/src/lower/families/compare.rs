//! Comparisons and selections.

use cuvet_ir::Src;
use cuvet_ir::float::{Format, Test};
use cuvet_ir::pure::{DoubleOp, HalfOp, IntOp, Sign, SingleOp};

use super::bits::CONNECTIVES;
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Class, Type};

const UNSIGNED_TESTS: &[(&str, Test)] =
    &[("lo", Test::LESS), ("ls", Test::AT_MOST), ("hi", Test::GREATER), ("hs", Test::AT_LEAST)];

impl Lowering<'_> {
    pub(super) fn test(&mut self) -> Outcome<Test> {
        self.modifier(Test::named).map_or_else(|| unknown("this comparison"), Ok)
    }
}

/// Takes `a, b`. Gives the outcome, and that of the high halves if the type is packed.
fn compare(cx: &mut Lowering) -> Outcome<(Src, Option<Src>)> {
    if cx.peek_type().is_some_and(|ty| ty.format().is_none()) {
        let ty = cx.integer_type(&[16, 32, 64])?;
        let (test, ty) = match cx.choice(UNSIGNED_TESTS) {
            Some(test) => (test, Type::new(Class::Unsigned, ty.bits)),
            None => (cx.test()?, ty),
        };
        let read =
            if test == Test::EQUAL || test == Test::NOT_EQUAL { Lowering::read } else { Lowering::read_extended };
        let (a, b) = (read(cx, ty)?, read(cx, ty)?);
        return Ok((cx.ir.compare_integers(test, ty.sign(), &a[..], &b[..]), None));
    }
    let ((ty, format), test, flush) = (cx.float_type()?, cx.test()?, cx.has("ftz"));
    let (a, b) = (cx.read(ty)?, cx.read(ty)?);
    let operands = (&a[..], &b[..]);
    Ok(match format {
        Format::F32 => (cx.ir.value(SingleOp::Compare(test, flush), operands), None),
        Format::F64 => (cx.ir.value(DoubleOp::Compare(test), operands), None),
        _ => {
            let [low, high] = cx.ir.pair(HalfOp::Compare(format, test, flush), operands);
            (low, ty.packed.then_some(high))
        }
    })
}

/// Takes `a, b[, c]`. Gives the outcome and its opposite, or those of the two halves, each combined with `c`.
fn outcomes(cx: &mut Lowering) -> Outcome<([Src; 2], bool)> {
    let (first, high) = compare(cx)?;
    let mut both = [first, high.unwrap_or_else(|| cx.ir.negate(first))];
    if let Some(connective) = cx.choice(CONNECTIVES) {
        let c = cx.predicate()?;
        both = both.map(|outcome| cx.ir.value(connective, (outcome, c)));
    }
    Ok((both, high.is_some()))
}

/// `p[|q], a, b[, c]`
pub(in crate::lower) fn setp(cx: &mut Lowering) -> Outcome {
    let ([p, q], ([first, second], _)) = (cx.take_both()?, outcomes(cx)?);
    cx.write(p, Type::PREDICATE, first)?;
    cx.write(q, Type::PREDICATE, second)
}

/// `d, a, b[, c]`: true is all ones in an integer, and one in a float.
pub(in crate::lower) fn set(cx: &mut Lowering) -> Outcome {
    let ty = cx.type_where(|ty| matches!(ty.bits, 16 | 32))?;
    let (d, (both, packed)) = (cx.take()?, outcomes(cx)?);
    if (packed && (ty.bits == 16 || ty == Type::F32)) || (ty.packed && !packed) {
        return unknown("these types");
    }
    let bits = if packed { 16 } else { ty.bits };
    let truth = ty.format().map_or(u32::MAX >> (32 - bits), |format| format.one() as u32);
    let values = both.map(|outcome| cx.ir.value(IntOp::Select, (outcome, truth, 0)));
    let value = cx.pack(&values[..1 + usize::from(packed)], bits);
    cx.write_clean(d, ty, &value[..])
}

/// `d, a, b, take a`
pub(in crate::lower) fn selp(cx: &mut Lowering) -> Outcome {
    let ty = cx.ty()?;
    let (d, a, b, take_a) = (cx.take()?, cx.read(ty)?, cx.read(ty)?, cx.predicate()?);
    let value = cx.select(take_a, &a, &b);
    cx.write_clean(d, ty, &value[..])
}

/// `d, a, b, c`: `a` if `c` is at least zero.
pub(in crate::lower) fn slct(cx: &mut Lowering) -> Outcome {
    let (ty, key) = (cx.ty()?, cx.type_where(|key| key == Type::S32 || key == Type::F32)?);
    let (d, a, b, c) = (cx.take()?, cx.read(ty)?, cx.read(ty)?, cx.read(key)?[0]);
    let take_a = if key == Type::F32 {
        let op = SingleOp::Compare(Test::AT_LEAST, cx.has("ftz"));
        cx.ir.value(op, (c, 0))
    } else {
        cx.ir.compare_integers(Test::AT_LEAST, Sign::Signed, c, 0)
    };
    let value = cx.select(take_a, &a, &b);
    cx.write_clean(d, ty, &value[..])
}
