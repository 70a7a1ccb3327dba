//! Changing a tensor map on the device, and the fences that show the change to tensor copies.

use cuvet_ir::bulk::{ElementType, Field, TensorMap};
use cuvet_ir::pure::{AtomicOp, BitOp, IntOp, LongOp};
use cuvet_ir::{Op, Order, Proxy, Scope, Sources, Special, Src, Update, WarpOp};

use crate::lower::context::Lowering;
use crate::lower::place::{Named, Place};
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

pub(in crate::lower) fn tensormap(cx: &mut Lowering) -> Outcome {
    if cx.has("cp_fenceproxy") { copy_and_release(cx) } else { replace(cx) }
}

/// `[map],[ dimension,] value`
fn replace(cx: &mut Lowering) -> Outcome {
    ["replace", "tile", "b1024"].into_iter().try_for_each(|modifier| cx.require(modifier))?;
    cx.allow(&["b32", "b64"]);
    let named = cx.state_space();
    let map = cx.place(named)?;
    let counts = [
        ("global_dim", Field::size as fn(u32) -> Field),
        ("box_dim", Field::box_size),
        ("element_stride", Field::step),
    ];
    let plain = [
        ("rank", Field::RANK),
        ("interleave_layout", Field::INTERLEAVE),
        ("swizzle_mode", Field::SWIZZLE),
        ("fill_mode", Field::FILL),
    ];
    let changes = if let Some(field) = cx.choice(&counts) {
        let (field, count) = (field(dimension(cx, TensorMap::MAX_RANK)?), cx.word()?);
        vec![(field, cx.ir.value(IntOp::Sub, (count, 1)))]
    } else if let Some(field) = cx.choice(&plain) {
        vec![(field, cx.word()?)]
    } else if cx.has("global_address") {
        Field::ADDRESS.into_iter().zip(cx.read(Type::B64)?).collect()
    } else if cx.has("global_stride") {
        let (fields, bytes) = (Field::stride(dimension(cx, TensorMap::MAX_RANK - 1)?), cx.read(Type::B64)?);
        fields.into_iter().zip(cx.ir.pair(LongOp::ShiftRightUnsigned, (&bytes[..], 4))).collect()
    } else {
        cx.require("elemtype")?;
        let Some(element) = ElementType::ALL.get(cx.constant()? as usize) else { return unknown("this type") };
        [Field::ELEMENT, Field::TF32].into_iter().zip(element.fields().map(Src::Imm)).collect()
    };
    changes.into_iter().for_each(|(field, value)| set(cx, &map, field, value));
    Ok(())
}

fn dimension(cx: &mut Lowering, count: usize) -> Outcome<u32> {
    Some(cx.constant()?).filter(|&index| (index as usize) < count).map_or_else(|| unknown("this dimension"), Ok)
}

fn set(cx: &mut Lowering, map: &Place, field: Field, mut value: Src) {
    let access = map.plus(4 * field.word).access(4, Order::Weak);
    if field.bits < 32 {
        let old = cx.ir.results(Op::Load(access), 1, &map.base[..])[0];
        let (kept, shifted) =
            (cx.ir.value(BitOp::And, (old, !field.mask())), cx.ir.value(BitOp::ShiftLeft, (value, field.shift)));
        let new = cx.ir.value(BitOp::And, (shifted, field.mask()));
        value = cx.ir.value(BitOp::Or, (kept, new));
    }
    cx.ir.effect(Op::Store(access), (&map.base[..], value));
}

/// `[global], [shared], 128`. Each lane of the warp copies one word.
fn copy_and_release(cx: &mut Lowering) -> Outcome {
    cx.allow(&["global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"]);
    let scope = cx.scope().unwrap_or(Scope::Device);
    let (to, from, _) = (cx.place(Named::Global)?, cx.place(Named::SHARED)?, cx.constant()?);
    cx.ir.effect(Op::SyncedWarp(WarpOp::Sync), u32::MAX);
    let lane = cx.ir.special(Special::LaneId);
    let offset = cx.ir.value(BitOp::ShiftLeft, (lane, 2));
    let (source, destination) =
        (cx.ir.value(IntOp::Add, (from.base[0], offset)), cx.ir.pair(LongOp::Add, (&to.base[..], offset, 0)).words());
    let word = cx.ir.results(Op::Load(from.access(4, Order::Weak)), 1, source)[0];
    let exchange = Op::Atomic(to.access(4, Order::Relaxed(Scope::Device)), Update::everywhere(AtomicOp::Exchange));
    cx.ir.effect(exchange, (&destination[..], word));
    cx.ir.effect(Op::SyncedWarp(WarpOp::Sync), u32::MAX);
    cx.ir.effect(Op::Fence(Order::Release(scope)), ());
    Ok(())
}

/// `fence.proxy.tensormap::generic`. Only the one that acquires has operands: `[map], 128`.
pub(super) fn fence(cx: &mut Lowering) -> Outcome {
    let (Some(order), Some(scope)) = (cx.ordering(), cx.scope()) else { return unknown("no order or no scope") };
    cx.ir.effect(Op::Fence(order(scope)), ());
    if order(scope).acquires() {
        cx.place(Named::Generic)?;
        cx.constant()?;
        cx.ir.effect(Op::ProxyFence(Proxy::TensorMap, None), ());
    }
    Ok(())
}
