//! One small function for each operation that has a rule for affine values.

use cuvet_ir::Pure;
use cuvet_ir::pure::{BitOp, IntOp, LongOp};

use super::affine::propagate;
use super::{Affine, Registers};

/// Takes the slots of the sources and destinations. False, with nothing done, if the results are not affine.
pub(crate) type Shortcut = fn(&mut Registers<'_>, &[u32], &[u32]) -> bool;

#[inline(always)]
fn apply(op: Pure, regs: &mut Registers<'_>, src: &[u32], dst: &[u32]) -> Option<()> {
    let input = |word: usize| src.get(word).map_or(Some(Affine::default()), |&slot| regs.slot(slot).affine());
    let [first, second] = propagate(op, &[input(0)?, input(1)?, input(2)?, input(3)?], regs.layout)?;
    regs.put(dst[0], first);
    if let Some(&slot) = dst.get(1) {
        regs.put(slot, second);
    }
    Some(())
}

macro_rules! shortcuts {
    ($($variant:ident($family:ident): $($name:ident)+;)+) => {
        #[cfg(test)]
        pub(super) const OPERATIONS: &[Pure] = &[$($(Pure::$variant($family::$name),)+)+];

        pub(crate) fn shortcut(op: Pure) -> Option<Shortcut> {
            match op {
                $($(Pure::$variant($family::$name) => {
                    Some(|regs, src, dst| apply(Pure::$variant($family::$name), regs, src, dst).is_some())
                })+)+
                _ => None,
            }
        }
    };
}

shortcuts! {
    Int(IntOp): Select Add Add3 Sub Mul MulAdd ShiftAdd AddCarryOut AddCarry Equal NotEqual LessSigned LessUnsigned
        AtMostSigned AtMostUnsigned MinSigned MinUnsigned MaxSigned MaxUnsigned;
    Bit(BitOp): ShiftLeft ShiftRightSigned ShiftRightUnsigned FunnelLeft Xor Or And;
    Long(LongOp): Add Sub Mul ShiftLeft MulAddWideSigned MulAddWideUnsigned LessSigned LessUnsigned AtMostSigned
        AtMostUnsigned;
}
