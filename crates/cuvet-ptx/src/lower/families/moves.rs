//! `mov`, and the instructions that move the stack pointer.

use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Reg, Src};

use crate::lower::context::Lowering;
use crate::lower::operands::{Words, rejected};
use crate::lower::{Outcome, unknown};
use crate::syntax::{Class, Operand, Type};

/// The type of each of `count` equal parts of `ty`.
fn part_of(ty: Type, count: usize) -> Outcome<Type> {
    match count {
        1 => Ok(ty),
        2 | 4 if ty.bits >= 8 * count as u32 => Ok(Type::new(Class::Bits, ty.bits / count as u32)),
        _ => unknown("this many elements"),
    }
}

/// `d, a`. Either can be a vector that stands for the parts of the other.
pub(in crate::lower) fn mov(cx: &mut Lowering) -> Outcome {
    let (length, ty, d, a) = (cx.vector_length(), cx.ty()?, cx.take()?, cx.take()?);
    if length > 1 {
        let sources = match *a {
            Operand::Name(special) if cx.find_register(special).is_none() => {
                ["x", "y", "z", "w"].map(|axis| Operand::Selected(special, axis)).into()
            }
            _ => cx.elements_exactly(a, length)?,
        };
        for (d, a) in cx.elements_exactly(d, length)?.iter().zip(&sources) {
            let value = cx.value_of(a, ty)?;
            cx.write_clean(d, ty, &value[..])?;
        }
        return Ok(());
    }
    let (read, written) = (cx.elements(a).len(), cx.elements(d).len());
    let value: Words = cx.read_packed(a, part_of(ty, read)?, read)?;
    cx.write_packed(d, part_of(ty, written)?, written, &value)
}

fn stack_pointer(cx: &Lowering) -> Outcome<Reg> {
    cx.frame.stack_pointer.reg().map_or_else(|| unknown("a fixed stack"), Ok)
}

/// `d, size[, alignment]`
pub(in crate::lower) fn alloca(cx: &mut Lowering) -> Outcome {
    let (ty, d, size) = (cx.integer_type(&[32, 64])?, cx.take()?, cx.take()?);
    let (size, pointer) = (cx.value_of(size, Type::U32)?[0], stack_pointer(cx)?);
    let align = if cx.operands.is_empty() { 0 } else { cx.constant()? };
    if align != 0 && !align.is_power_of_two() {
        return rejected(&Operand::Integer(align.into()));
    }
    let lowered = cx.ir.value(IntOp::Sub, (pointer, size));
    let address = cx.ir.value(BitOp::And, (lowered, align.max(8).wrapping_neg()));
    cx.writes.push((pointer, address));
    cx.write(d, ty, (address, 0))
}

/// `d`
pub(in crate::lower) fn stacksave(cx: &mut Lowering) -> Outcome {
    let (ty, d) = (cx.integer_type(&[32, 64])?, cx.take()?);
    cx.write(d, ty, [cx.frame.stack_pointer, Src::ZERO])
}

/// `saved pointer`
pub(in crate::lower) fn stackrestore(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32, 64])?;
    let write = (stack_pointer(cx)?, cx.read(ty)?[0]);
    cx.writes.push(write);
    Ok(())
}
