//! `cp.async.bulk` and `cp.reduce.async.bulk`, of bytes and of tensors.

use cuvet_ir::bulk::{BulkCopy, Direction, ElementType, Request, Shape, TensorMap};
use cuvet_ir::pure::IntOp;
use cuvet_ir::{AsyncOp, Op, Pair, Queue, Src};

use super::atomic::ACTIONS;
use crate::lower::context::Lowering;
use crate::lower::operands::rejected;
use crate::lower::place::Named;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Class, Operand, Type};

const TYPES: &[(&str, ElementType)] = &[
    ("u32", ElementType::U32),
    ("b32", ElementType::U32),
    ("s32", ElementType::S32),
    ("u64", ElementType::U64),
    ("b64", ElementType::U64),
    ("s64", ElementType::S64),
    ("f16", ElementType::F16),
    ("bf16", ElementType::Bf16),
    ("f32", ElementType::F32),
    ("f64", ElementType::F64),
];

/// `[to], [from][, size][, [barrier]][, offsets][, blocks][, cache policy]`
pub(super) fn bulk(cx: &mut Lowering) -> Outcome {
    if cx.has("commit_group") {
        cx.ir.effect(Op::Async(AsyncOp::Commit(Queue::BulkCopies)), ());
        return Ok(());
    } else if cx.has("wait_group") {
        let wait = AsyncOp::Wait { queue: Queue::BulkCopies, only_reads: cx.has("read"), pending: cx.constant()? };
        cx.ir.effect(Op::Async(wait), ());
        return Ok(());
    }
    let reduction = if cx.has("reduce") { Some(cx.one_of(ACTIONS)?) } else { None };
    let shape = shape(cx)?;
    cx.cache_hints()?;
    if cx.has("prefetch") {
        cx.allow(&["L2", "global"]);
        cx.operands = &[];
        return Ok(());
    }
    let spaces = [cx.state_space(), cx.state_space()];
    let direction = match spaces {
        [Named::Shared { .. }, Named::Global] if cx.has("multicast::cluster") => Direction::Multicast,
        [Named::Shared { .. }, Named::Global] => Direction::Load,
        [Named::Global, Named::SHARED] => Direction::Store,
        [Named::Shared { .. }, Named::SHARED] => Direction::BetweenBlocks,
        _ => return unknown("these state spaces"),
    };
    let (copy, is_store) = (BulkCopy { direction, shape, reduction }, direction == Direction::Store);
    cx.require(if is_store { "bulk_group" } else { "mbarrier::complete_tx::bytes" })?;

    let (mut request, mut ends) = (Request::from_words(|_| Src::ZERO), [Src::pair(0); 2]);
    for (end, named) in ends.iter_mut().zip(spaces) {
        *end = match shape {
            Shape::Tiled(rank) | Shape::Im2col(rank) if named == Named::Global => tensor(cx, rank, &mut request)?,
            _ => address(cx, named)?,
        };
    }
    (request.shared, request.other) = if is_store { (ends[1][0], ends[0]) } else { (ends[0][0], ends[1]) };
    if !copy.has_tensor_map() {
        request.extent = cx.word()?;
    }
    if !is_store {
        request.barrier = address(cx, spaces[0])?[0];
    }
    if let (Shape::Im2col(rank), false) = (shape, is_store) {
        request.extent = offsets(cx, rank.into())?;
    }
    if direction == Direction::Multicast {
        request.blocks = cx.read(Type::new(Class::Bits, 16))?[0];
    }
    cx.ir.bulk_copy(copy, request);
    Ok(())
}

fn shape(cx: &mut Lowering) -> Outcome<Shape> {
    if !cx.has("tensor") {
        cx.allow(&["noftz"]);
        return Ok(Shape::Linear(cx.choice(TYPES).unwrap_or(ElementType::U8)));
    }
    let rank = cx.one_of(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)])?;
    cx.allow(&["tile"]);
    let is_im2col = rank > 2 && (cx.has("im2col") || cx.has("im2col_no_offs"));
    Ok(if is_im2col { Shape::Im2col(rank) } else { Shape::Tiled(rank) })
}

fn address(cx: &mut Lowering, named: Named) -> Outcome<Pair> {
    let place = cx.place(named)?;
    Ok(cx.address_at(&place))
}

/// Takes `[map, {coordinates}]`, and gives the map's address.
fn tensor(cx: &mut Lowering, rank: u8, request: &mut Request<Src>) -> Outcome<Pair> {
    let operand = cx.take()?;
    let Operand::Address(parts) = operand else { return rejected(operand) };
    let [map, coordinates] = &parts[..] else { return rejected(operand) };
    let coordinates = cx.read_packed(coordinates, Type::B32, rank.into())?;
    request.coordinates[..rank.into()].copy_from_slice(&coordinates);
    let place = cx.place_of(&Operand::Address(vec![map.clone()]), Named::Generic)?;
    Ok(cx.address_at(&place))
}

/// Takes the offsets of a pixel, and packs them as ptxas does.
fn offsets(cx: &mut Lowering, rank: usize) -> Outcome<Src> {
    let (operand, bits, mut packed) = (cx.take()?, TensorMap::offset_bits(rank), Src::ZERO);
    for element in cx.elements_exactly(operand, rank - 2)?.iter().rev() {
        let mut offset = cx.value_of(element, Type::new(Class::Bits, 16))?[0];
        if rank == 4 {
            offset = cx.field(offset, 0, bits);
        }
        packed = cx.ir.value(IntOp::ShiftAdd, (packed, bits, offset));
    }
    Ok(packed)
}
