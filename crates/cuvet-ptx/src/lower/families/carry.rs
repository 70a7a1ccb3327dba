//! Extended-precision arithmetic. As on the hardware, a subtraction leaves the flag set when it does not borrow.

use cuvet_ir::Src;
use cuvet_ir::pure::{BitOp, IntOp, LongOp};

use super::integer::{HALVES, product};
use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::syntax::Type;

fn sum(cx: &mut Lowering, ty: Type, terms: [&[Src]; 2], carry_in: Src, sets_carry: bool) -> Words {
    let mut results: Words = if ty.bits == 64 {
        cx.ir.values::<3>(LongOp::AddCarry, (terms, carry_in))[..].into()
    } else {
        cx.ir.values::<2>(IntOp::AddCarry, (terms, carry_in))[..].into()
    };
    if let Some(carry_out) = results.pop().filter(|_| sets_carry) {
        let flag = cx.carry();
        cx.writes.push((flag, carry_out));
    }
    results
}

/// `d, a, b`
pub(super) fn add(cx: &mut Lowering, uses_carry: bool, sets_carry: bool) -> Outcome {
    let (ty, subtracts) = (cx.integer_type(&[32, 64])?, cx.opcode.starts_with("sub"));
    let (d, a, mut b) = (cx.take()?, cx.read(ty)?, cx.read(ty)?);
    if subtracts {
        b.iter_mut().for_each(|word| *word = cx.ir.value(BitOp::Xor, (*word, u32::MAX)));
    }
    let carry_in = if uses_carry { cx.carry().into() } else { Src::Imm(subtracts.into()) };
    let value = sum(cx, ty, [&a, &b], carry_in, sets_carry);
    cx.write(d, ty, &value[..])
}

/// `d, a, b, c`
pub(super) fn multiply(cx: &mut Lowering, uses_carry: bool, sets_carry: bool) -> Outcome {
    let (part, ty) = (cx.one_of(HALVES)?, cx.integer_type(&[32, 64])?);
    let (d, a, b, c) = (cx.take()?, cx.read(ty)?, cx.read(ty)?, cx.read(ty)?);
    let product = product(cx, ty, part, &a, &b);
    let carry_in = if uses_carry { cx.carry().into() } else { Src::ZERO };
    let value = sum(cx, ty, [&product, &c], carry_in, sets_carry);
    cx.write(d, ty, &value[..])
}

pub(in crate::lower) fn add_with_carry(cx: &mut Lowering) -> Outcome {
    let sets_carry = cx.has("cc");
    add(cx, true, sets_carry)
}

pub(in crate::lower) fn multiply_with_carry(cx: &mut Lowering) -> Outcome {
    let sets_carry = cx.has("cc");
    multiply(cx, true, sets_carry)
}
