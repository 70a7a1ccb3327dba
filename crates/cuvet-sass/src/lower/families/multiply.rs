//! Integer multiplication.

use cuvet_ir::Src;
use cuvet_ir::pure::{BitOp, IntOp, LongOp, Sign};

use crate::lower::Outcome;
use crate::lower::algebra::Term;
use crate::lower::context::Lowering;
use crate::syntax::Operand;

/// `d, a, b, c`, and a carry in if `.X`: `a * b + c`.
pub(in crate::lower) fn imad(cx: &mut Lowering) -> Outcome {
    let (sign, extended) = (cx.sign(), cx.has("X"));
    if let Some(high_only) = cx.choice(&[("WIDE", false), ("HI", true)]) {
        return wide(cx, sign, extended, high_only);
    }
    // These only tell a reader what the operands already say.
    cx.allow(&["MOV", "SHL", "IADD"]);
    let (d, a, b, c, carry) = (cx.destination()?, cx.word()?, cx.word()?, cx.term()?, cx.carry_in(extended)?);
    let value = match (a, b) {
        (Src::ZERO, _) | (_, Src::ZERO) => cx.sum(&[c, carry.into()]),
        (_, Src::Imm(1)) => cx.sum(&[a.into(), c, carry.into()]),
        _ => {
            let addend = cx.sum(&[c, carry.into()]);
            match (b.imm().filter(|factor| factor.is_power_of_two()).map(u32::trailing_zeros), addend) {
                (Some(shift), Src::ZERO) => cx.ir.value(BitOp::ShiftLeft, (a, shift)),
                (Some(shift), _) => cx.ir.value(IntOp::ShiftAdd, (a, shift, addend)),
                (None, Src::ZERO) => cx.ir.value(IntOp::Mul, (a, b)),
                (None, _) => cx.ir.value(IntOp::MulAdd, (a, b, addend)),
            }
        }
    };
    cx.write(d, value)
}

/// `d, [carry,] a, b, c`, where `c` and the sum have 64 bits.
fn wide(cx: &mut Lowering, sign: Sign, extended: bool, high_only: bool) -> Outcome {
    let (d, carry_out) = (cx.destination()?, cx.optional_predicate_destination()?);
    let (a, b, operand) = (cx.word()?, cx.word()?, cx.take()?);
    let c = cx.pair_of(Operand { negated: false, inverted: false, ..operand })?;
    let c = c.map(|word| cx.invert_if(operand.negated || operand.inverted, word));
    let carry = cx.carry_in(extended)?;
    let carry = cx.sum(&[carry.into(), Term::from(Src::Imm(operand.negated.into()))]);

    let sum = if carry != Src::ZERO || carry_out.number.is_some() {
        let product = cx.ir.pair(LongOp::mul_add_wide(sign), (a, b, 0, 0));
        let [low, high, carry] = cx.ir.values(LongOp::AddCarry, (product, c, carry));
        cx.write(carry_out, carry)?;
        [low, high]
    } else if high_only && c == [Src::ZERO; 2] {
        [Src::ZERO, cx.ir.value(IntOp::MulHigh(sign), (a, b))]
    } else {
        cx.ir.pair(LongOp::mul_add_wide(sign), (a, b, c))
    };
    cx.write(d, &sum[usize::from(high_only)..])
}

/// `d, a, b, c`: `c` plus a dot product of the bytes or halves of `a` with bytes of `b`.
pub(in crate::lower) fn idp(cx: &mut Lowering) -> Outcome {
    const BYTES: &[(&str, Sign)] = &[("S8", Sign::Signed), ("U8", Sign::Unsigned)];
    const HALVES: &[(&str, Sign)] = &[("S16", Sign::Signed), ("U16", Sign::Unsigned)];
    let (d, a, mut b, c) = (cx.destination()?, cx.word()?, cx.word()?, cx.term()?);
    let c = cx.sum(&[c]);
    let op = if cx.one_of(&[("4A", true), ("2A", false)])? {
        IntOp::Dot4(cx.one_of(BYTES)?, cx.one_of(BYTES)?)
    } else {
        if cx.one_of(&[("HI", true), ("LO", false)])? {
            b = cx.ir.value(BitOp::ShiftRightUnsigned, (b, 16));
        }
        IntOp::Dot2(cx.one_of(HALVES)?, cx.one_of(BYTES)?)
    };
    let value = cx.ir.value(op, (a, b, c));
    cx.write(d, value)
}
