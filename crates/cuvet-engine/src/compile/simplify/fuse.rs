//! A peephole pass that turns the two or three instructions that index an array into one, within a basic block.

use cuvet_ir::pure::{BitOp, LongOp, Sign};
use cuvet_ir::{Instr, Op, Pure, Reg, Src};

/// `definition` gives the instruction that wrote a register, if it could as well be run here.
pub(super) fn fuse<'a>(instr: &mut Instr, definition: impl Fn(Reg) -> Option<&'a Instr>) {
    let definition = |src: Src| definition(src.reg()?).filter(|other| other.per_warp == instr.per_warp);
    let product = |low: Src, high: Src| {
        let other = definition(low).filter(|other| other.dst.iter().copied().map(Src::Reg).eq([low, high]))?;
        match (&other.op, &other.src[..]) {
            (
                &Op::Pure(Pure::Long(op @ (LongOp::MulAddWideSigned | LongOp::MulAddWideUnsigned))),
                &[a, b, Src::ZERO, Src::ZERO],
            ) => Some((op, a, b)),
            _ => None,
        }
    };
    let extension = |low: Src, high: Src| {
        let is_sign = |other: &Instr| {
            other.op == Op::Pure(BitOp::ShiftRightSigned.into()) && other.src[..] == [low, Src::Imm(31)]
        };
        if high == Src::ZERO {
            Some(Sign::Unsigned)
        } else {
            definition(high).is_some_and(is_sign).then_some(Sign::Signed)
        }
    };
    let fused = match (&instr.op, &instr.src[..]) {
        (Op::Pure(Pure::Long(LongOp::ShiftLeft)), &[low, high, Src::Imm(count @ ..31)]) => extension(low, high)
            .map(|sign| (LongOp::mul_add_wide(sign), [low, Src::Imm(1 << count), Src::ZERO, Src::ZERO])),
        (Op::Pure(Pure::Long(LongOp::Add)), &[a, b, c, d]) => {
            [(a, b, c, d), (c, d, a, b)].into_iter().find_map(|(low, high, c, d)| {
                let extended = || {
                    extension(low, high)
                        .filter(|&sign| sign == Sign::Signed)
                        .map(|_| (LongOp::MulAddWideSigned, low, Src::Imm(1)))
                };
                product(low, high).or_else(extended).map(|(op, a, b)| (op, [a, b, c, d]))
            })
        }
        _ => None,
    };
    if let Some((op, src)) = fused {
        (instr.op, instr.src) = (Op::Pure(op.into()), src.into());
    }
}
