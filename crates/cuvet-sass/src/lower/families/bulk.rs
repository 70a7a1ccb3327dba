//! Bulk and tensor copies. Their operands are uniform, and a warp issues one copy however many lanes are active.

use cuvet_ir::bulk::{BulkCopy, Direction, ElementType, Request, Shape};
use cuvet_ir::pure::BitOp;
use cuvet_ir::{AsyncOp, AtomicAction, Op, Proxy, Queue, Src, WarpOp};

use super::atomic::ACTIONS;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Address, Kind};

const TYPES: &[(&str, ElementType)] = &[
    ("S32", ElementType::S32),
    ("U64", ElementType::U64),
    ("S64", ElementType::S64),
    ("F16", ElementType::F16),
    ("BF16", ElementType::Bf16),
    ("F32", ElementType::F32),
    ("F64", ElementType::F64),
];
const RANKS: &[(&str, u8)] = &[("1D", 1), ("2D", 2), ("3D", 3), ("4D", 4), ("5D", 5)];

/// Takes `[URn]`, which stands for `count` registers from that one on.
fn registers(cx: &mut Lowering, count: usize) -> Outcome<Words> {
    let operand = cx.take()?;
    let Kind::Memory(Address { general: None, uniform: Some((first, "")), offset: 0 }) = operand.kind else {
        return operand.rejected();
    };
    (0..count).map(|index| cx.register(first, index)).collect()
}

/// Takes the word whose high half is the mask of blocks, and gives its low half and that.
fn halves(cx: &mut Lowering) -> Outcome<[Src; 2]> {
    let word = cx.word()?;
    Ok([cx.ir.value(BitOp::And, (word, 0xffff)), cx.ir.value(BitOp::ShiftRightUnsigned, (word, 16))])
}

fn reduction(cx: &mut Lowering) -> Outcome<Option<AtomicAction>> {
    matches!(cx.instruction.opcode, "UBLKRED" | "UTMAREDG").then(|| cx.one_of(ACTIONS)).transpose()
}

fn load(cx: &mut Lowering) -> Direction {
    if cx.has("MULTICAST") { Direction::Multicast } else { Direction::Load }
}

fn issue(cx: &mut Lowering, copy: BulkCopy, request: Request<Src>) -> Outcome {
    // A descriptor only steers the caches.
    if matches!(cx.peek().map(|operand| operand.kind), Some(Kind::Name(name)) if name.starts_with("desc[")) {
        cx.take()?;
    }
    let is_first = cx.exchange(WarpOp::Elect, 2, ())[1];
    cx.only_if(is_first.into(), |cx| cx.ir.bulk_copy(copy, request));
    Ok(())
}

/// `[to], [from], size and blocks`. A shared destination has its barrier in the next register.
pub(in crate::lower) fn linear(cx: &mut Lowering) -> Outcome {
    let mut is_global = || cx.one_of(&[("G", true), ("S", false)]);
    let direction = match [is_global()?, is_global()?] {
        [false, true] => load(cx),
        [true, false] => Direction::Store,
        [false, false] => Direction::BetweenBlocks,
        [true, true] => return unknown("these state spaces"),
    };
    cx.allow(&["RN"]);
    let (reduction, shape) = (reduction(cx)?, Shape::Linear(cx.choice(TYPES).unwrap_or(ElementType::U32)));
    let has_global_source = matches!(direction, Direction::Load | Direction::Multicast);
    let (to, from, [granules, blocks]) =
        (registers(cx, 2)?, registers(cx, 1 + usize::from(has_global_source))?, halves(cx)?);
    let mut request = Request { blocks, ..Request::from_words(|_| Src::ZERO) };
    request.extent = cx.ir.value(BitOp::ShiftLeft, (granules, 4));
    if direction == Direction::Store {
        (request.shared, request.other) = (from[0], [to[0], to[1]]);
    } else {
        (request.shared, request.barrier) = (to[0], to[1]);
        request.other[..from.len()].copy_from_slice(&from);
    }
    issue(cx, BulkCopy { direction, shape, reduction }, request)
}

/// `[shared address, a load's barrier, coordinates], [map][, offsets and blocks]`
pub(in crate::lower) fn tensor(cx: &mut Lowering) -> Outcome {
    let (rank, is_load, reduction) = (cx.one_of(RANKS)?, cx.instruction.opcode == "UTMALDG", reduction(cx)?);
    let shape = if cx.has("IM2COL") { Shape::Im2col(rank) } else { Shape::Tiled(rank) };
    let direction = if is_load { load(cx) } else { Direction::Store };
    let first = 1 + usize::from(is_load);
    let (words, map) = (registers(cx, first + usize::from(rank))?, registers(cx, 2)?);
    let mut request = Request { shared: words[0], other: [map[0], map[1]], ..Request::from_words(|_| Src::ZERO) };
    request.coordinates[..rank.into()].copy_from_slice(&words[first..]);
    if is_load {
        request.barrier = words[1];
    }
    if cx.peek().is_some_and(|operand| operand.register().is_some()) {
        [request.extent, request.blocks] = halves(cx)?;
    }
    issue(cx, BulkCopy { direction, shape, reduction }, request)
}

pub(in crate::lower) fn prefetch(cx: &mut Lowering) -> Outcome {
    cx.allow(&["L2", "IM2COL"]);
    cx.choice(RANKS);
    while cx.take().is_ok() {}
    Ok(())
}

pub(in crate::lower) fn commit(cx: &mut Lowering) -> Outcome {
    cx.ir.effect(Op::Async(AsyncOp::Commit(Queue::BulkCopies)), ());
    Ok(())
}

/// `[[map]]`: prefetches a tensor map, or drops the cached copy of it.
pub(in crate::lower) fn control_cache(cx: &mut Lowering) -> Outcome {
    if cx.one_of(&[("PF", false), ("IV", true), ("IVALL", true)])? {
        cx.ir.effect(Op::ProxyFence(Proxy::TensorMap, None), ());
    }
    if cx.peek().is_some() { registers(cx, 2).map(drop) } else { Ok(()) }
}
