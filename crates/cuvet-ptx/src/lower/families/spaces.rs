//! Moves addresses between state spaces, and between the blocks of a cluster.

use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, SHARED_WINDOW};
use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Pair, Space, Special, Src};

use crate::lower::context::Lowering;
use crate::lower::operands::pair_of;
use crate::lower::place::{Named, window};
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

/// `d, a`: to a generic address, or from one with `.to`.
pub(in crate::lower) fn cvta(cx: &mut Lowering) -> Outcome {
    let (from_generic, named, ty, d) = (cx.has("to"), cx.state_space(), cx.integer_type(&[32, 64])?, cx.take()?);
    if named == Named::Generic || (ty.bits == 32 && !from_generic) {
        return unknown("these modifiers");
    }
    let (space, address) = match cx.operands.first().and_then(|operand| cx.variable_in(operand)) {
        Some((name, offset)) if !from_generic => {
            cx.take()?;
            let (space, address) = cx.address_of(name)?;
            (space, cx.add_offset(address, offset))
        }
        _ => (named.space(), pair_of(&cx.read(ty)?)),
    };
    let start = window(space) as i64;
    let converted = match space {
        Space::Shared => [address[0], if from_generic { Src::ZERO } else { Src::pair(SHARED_WINDOW)[1] }],
        _ => cx.add_offset(address, if from_generic { -start } else { start }),
    };
    cx.write(d, ty, converted)
}

fn in_window(cx: &mut Lowering, address: Pair, start: u64) -> Src {
    cx.ir.value(IntOp::Equal, (address[1], Src::pair(start)[1]))
}

fn is_constant(cx: &mut Lowering, address: Pair) -> Src {
    cx.link.constants().into_iter().fold(Src::ZERO, |found, range| {
        let distance = cx.ir.pair(LongOp::Sub, (address, Src::pair(range.start)));
        let inside = cx.ir.value(LongOp::LessUnsigned, (distance, Src::pair(range.end - range.start)));
        cx.ir.value(BitOp::Or, (found, inside))
    })
}

/// `p, generic address`
pub(in crate::lower) fn isspacep(cx: &mut Lowering) -> Outcome {
    let (named, p, address) = (cx.state_space(), cx.take()?, pair_of(&cx.read(Type::B64)?));
    let holds = match named {
        Named::Generic => return unknown("no state space"),
        Named::Global => {
            let mut elsewhere = is_constant(cx, address);
            for start in [SHARED_WINDOW, LOCAL_WINDOW] {
                let inside = in_window(cx, address, start);
                elsewhere = cx.ir.value(BitOp::Or, (elsewhere, inside));
            }
            cx.ir.negate(elsewhere)
        }
        Named::Constant => is_constant(cx, address),
        Named::SHARED => {
            let (owner, rank) = (owner_of(cx, address[0]), cx.ir.special(Special::ClusterRank));
            cx.ir.value(LongOp::Equal, (owner, address[1], rank, Src::pair(SHARED_WINDOW)[1]))
        }
        _ => in_window(cx, address, window(named.space())),
    };
    cx.write(p, Type::PREDICATE, holds)
}

fn owner_of(cx: &mut Lowering, address: Src) -> Src {
    cx.ir.value(BitOp::ShiftRightUnsigned, (address, CLUSTER_RANK_SHIFT))
}

/// `d, address, rank`: the same place in another block.
pub(in crate::lower) fn mapa(cx: &mut Lowering) -> Outcome {
    cx.allow(&["shared::cluster"]);
    let ty = cx.integer_type(&[32, 64])?;
    let (d, mut address, rank) = (cx.take()?, cx.read(ty)?, cx.word()?);
    let offset = cx.field(address[0], 0, CLUSTER_RANK_SHIFT);
    address[0] = cx.ir.value(IntOp::ShiftAdd, (rank, CLUSTER_RANK_SHIFT, offset));
    cx.write(d, ty, &address[..])
}

/// `d, address`
pub(in crate::lower) fn getctarank(cx: &mut Lowering) -> Outcome {
    cx.allow(&["shared::cluster"]);
    let ty = cx.integer_type(&[32, 64])?;
    let (d, address) = (cx.take()?, cx.read(ty)?);
    let rank = owner_of(cx, address[0]);
    cx.write(d, Type::U32, rank)
}
