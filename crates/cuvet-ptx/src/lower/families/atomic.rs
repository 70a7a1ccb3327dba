//! `atom` and `red`.

use cuvet_ir::float::{Extremum, Format, Mode};
use cuvet_ir::pure::{AtomicOp, BitOp, DoubleOp, HalfOp, IntOp, LongOp, SingleOp};
use cuvet_ir::{Op, Order, Pure, Scope, Space, Src, Update};

use super::integer::extremum_op;
use super::mbarrier;
use crate::lower::context::Lowering;
use crate::lower::operands::{SINK, Words};
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

const ACTIONS: [&str; 10] = ["add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"];

fn integer_update(action: &str, ty: Type) -> Option<Pure> {
    Some(match (action, ty.bits) {
        _ if ty.packed => return None,
        ("add", 32) => IntOp::Add.into(),
        ("add", 64) => LongOp::Add.into(),
        ("min" | "max", 32 | 64) => extremum_op(action == "max", ty),
        ("inc", 32) => AtomicOp::Increment.into(),
        ("dec", 32) => AtomicOp::Decrement.into(),
        ("and", 32) => BitOp::And.into(),
        ("and", 64) => AtomicOp::AndLong.into(),
        ("or", 32) => BitOp::Or.into(),
        ("or", 64) => AtomicOp::OrLong.into(),
        ("xor", 32) => BitOp::Xor.into(),
        ("xor", 64) => AtomicOp::XorLong.into(),
        ("exch", 32) => AtomicOp::Exchange.into(),
        ("exch", 64) => AtomicOp::ExchangeLong.into(),
        ("exch", 128) => AtomicOp::ExchangeQuad.into(),
        ("cas", 16 | 32) => AtomicOp::CompareSwap.into(),
        ("cas", 64) => AtomicOp::CompareSwapLong.into(),
        ("cas", 128) => AtomicOp::CompareSwapQuad.into(),
        _ => return None,
    })
}

fn update(action: &str, ty: Type) -> Option<Update> {
    let Some(format) = ty.format() else { return integer_update(action, ty).map(Update::everywhere) };
    Some(match (action, format) {
        ("add", Format::F16 | Format::Bf16) => Update::everywhere(HalfOp::Add(format, Mode::NEAREST)),
        ("min" | "max", Format::F16 | Format::Bf16) => {
            Update::everywhere(HalfOp::MinMax(format, Extremum { max: action == "max", ..Extremum::default() }))
        }
        _ if ty.packed => return None,
        ("add", Format::F32) => Update {
            global: SingleOp::AddIn(Mode { flush: true, ..Mode::NEAREST }).into(),
            shared: SingleOp::Add.into(),
        },
        ("add", Format::F64) => Update { global: AtomicOp::AddDouble.into(), shared: DoubleOp::Add.into() },
        _ => return None,
    })
}

/// `[d,] [address], [expected,] data`, and `[mbarrier]` for `red.async`. A vector is atomic only word by word.
pub(in crate::lower) fn atomic(cx: &mut Lowering) -> Outcome {
    cx.cache_hints()?;
    let is_async =
        cx.opcode == "red" && cx.has("async") && cx.require("mbarrier::complete_tx::bytes").map(|()| true)?;
    let order = cx.ordering().unwrap_or(Order::Relaxed)(cx.scope().unwrap_or(Scope::Device));
    let (named, (ty, length, bytes)) = (cx.state_space(), cx.data_type()?);
    let action = cx.modifier(|name| ACTIONS.contains(&name).then_some(name)).unwrap_or_default();
    let Some(update) = update(action, ty).filter(|_| length == 1 || ty.format().is_some()) else {
        return unknown("this operation on this type");
    };
    if ty.element().bits == 16 {
        cx.allow(&["noftz"]);
    }
    let (d, place) = (if cx.opcode == "atom" { cx.take()? } else { SINK }, cx.place(named)?);
    if !matches!(place.space, Space::Global | Space::Shared | Space::Generic) {
        return unknown("this state space");
    }
    let expected = if action == "cas" { cx.read(ty)? } else { Words::new() };
    let operand = cx.take()?;
    let (data, mut old) = (cx.read_packed(operand, ty, length)?, Words::new());
    for (index, part) in data.chunks(ty.words()).enumerate() {
        let size = bytes.min(4 * part.len() as u32);
        let op = Op::Atomic(place.plus(size * index as u32).access(size, order), update);
        old.extend(cx.ir.results(op, if d == SINK { 0 } else { part.len() }, (&place.base[..], &expected[..], part)));
    }
    if is_async {
        let barrier = cx.place(named)?;
        mbarrier::complete_bytes(cx, &barrier, Src::Imm(bytes));
    }
    if d == SINK { Ok(()) } else { cx.write_packed(d, ty, length, &old) }
}
