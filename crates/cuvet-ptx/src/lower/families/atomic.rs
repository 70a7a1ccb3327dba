//! `atom` and `red`.

use cuvet_ir::float::{Extremum, Format, Mode};
use cuvet_ir::pure::{AtomicOp, DoubleOp, HalfOp, Sign, SingleOp};
use cuvet_ir::{AtomicAction as Action, Op, Order, Scope, Space, Src, Update};

use super::mbarrier;
use crate::lower::context::Lowering;
use crate::lower::operands::{SINK, Words};
use crate::lower::{Outcome, unknown};
use crate::syntax::{Class, Type};

pub(super) const ACTIONS: &[(&str, Action)] = &[
    ("add", Action::Add),
    ("min", Action::Min),
    ("max", Action::Max),
    ("inc", Action::Increment),
    ("dec", Action::Decrement),
    ("and", Action::And),
    ("or", Action::Or),
    ("xor", Action::Xor),
    ("exch", Action::Exchange),
    ("cas", Action::CompareSwap),
];

fn update(action: Action, ty: Type) -> Option<Update> {
    let Some(format) = ty.format() else {
        let fits = !ty.packed && (ty.bits >= 32 || (action, ty.bits) == (Action::CompareSwap, 16));
        let sign = Sign::signed_if(ty.class == Class::Signed);
        return action.on_integer(sign, ty.words()).filter(|_| fits).map(Update::everywhere);
    };
    Some(match (action, format) {
        (Action::Add, Format::F16 | Format::Bf16) => Update::everywhere(HalfOp::Add(format, Mode::NEAREST)),
        (Action::Min | Action::Max, Format::F16 | Format::Bf16) => {
            Update::everywhere(HalfOp::MinMax(format, Extremum { max: action == Action::Max, ..Extremum::default() }))
        }
        _ if ty.packed => return None,
        (Action::Add, Format::F32) => Update {
            global: SingleOp::AddIn(Mode { flush: true, ..Mode::NEAREST }).into(),
            shared: SingleOp::Add.into(),
        },
        (Action::Add, Format::F64) => Update { global: AtomicOp::AddDouble.into(), shared: DoubleOp::Add.into() },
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
    let action = cx.one_of(ACTIONS)?;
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
    let expected = if action == Action::CompareSwap { cx.read(ty)? } else { Words::new() };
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
