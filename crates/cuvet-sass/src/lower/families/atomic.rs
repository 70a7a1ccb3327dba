//! Atomic updates of global and shared memory.

use cuvet_ir::float::{Extremum, Format, Mode, Test};
use cuvet_ir::pure::{AtomicOp, DoubleOp, HalfOp, IntOp, Sign, SingleOp};
use cuvet_ir::{AtomicAction as Action, Op, Order, Pure, Scope, Sources, Space, Src, Update};

use super::mbarrier::arrive_before_sm_90;
use super::memory::Place;
use crate::lower::algebra::{A, B, Condition};
use crate::lower::context::Lowering;
use crate::lower::operands::{NO_PREDICATE, Words};
use crate::lower::{Outcome, unknown};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    /// Of this many words.
    Integer(Sign, usize),
    /// Two in a word, for the 16-bit formats.
    Float(Format),
}

pub(super) const ACTIONS: &[(&str, Action)] = &[
    ("ADD", Action::Add),
    ("MIN", Action::Min),
    ("MAX", Action::Max),
    ("INC", Action::Increment),
    ("DEC", Action::Decrement),
    ("AND", Action::And),
    ("OR", Action::Or),
    ("XOR", Action::Xor),
    ("EXCH", Action::Exchange),
    ("CAS", Action::CompareSwap),
];

/// Each with how many elements lie side by side. A vector is atomic only element by element.
const TYPES: &[(&str, (Element, usize))] = &[
    ("S32", (Element::Integer(Sign::Signed, 1), 1)),
    ("64", (Element::Integer(Sign::Unsigned, 2), 1)),
    ("S64", (Element::Integer(Sign::Signed, 2), 1)),
    ("128", (Element::Integer(Sign::Unsigned, 4), 1)),
    ("F32", (Element::Float(Format::F32), 1)),
    ("F32x2", (Element::Float(Format::F32), 2)),
    ("F32x4", (Element::Float(Format::F32), 4)),
    ("F64", (Element::Float(Format::F64), 1)),
    ("F16x2", (Element::Float(Format::F16), 1)),
    ("F16x4", (Element::Float(Format::F16), 2)),
    ("F16x8", (Element::Float(Format::F16), 4)),
    ("BF16x2", (Element::Float(Format::Bf16), 1)),
    ("BF16x4", (Element::Float(Format::Bf16), 2)),
    ("BF16x8", (Element::Float(Format::Bf16), 4)),
];

/// Takes the modifiers of an update of one integer, and gives the operation and the integer's words.
pub(super) fn integer_reduction(cx: &mut Lowering) -> Outcome<(Pure, usize)> {
    let action = cx.one_of(ACTIONS)?;
    let update = match cx.choice(TYPES).unwrap_or((Element::Integer(Sign::Unsigned, 1), 1)) {
        (Element::Integer(sign, words), _) if action != Action::CompareSwap => {
            action.on_integer(sign, words).zip(Some(words))
        }
        _ => None,
    };
    update.map_or_else(|| unknown("this operation on this type"), Ok)
}

fn float_update(cx: &mut Lowering, action: Action, format: Format) -> Outcome<Update> {
    cx.require("RN")?;
    Ok(match (action, format) {
        (Action::Add, Format::F32) => {
            cx.require("FTZ")?;
            Update {
                global: SingleOp::AddIn(Mode { flush: true, ..Mode::NEAREST }).into(),
                shared: SingleOp::Add.into(),
            }
        }
        (Action::Add, Format::F64) => Update { global: AtomicOp::AddDouble.into(), shared: DoubleOp::Add.into() },
        (Action::Add, _) => Update::everywhere(HalfOp::Add(format, Mode::NEAREST)),
        (Action::Min | Action::Max, Format::F16 | Format::Bf16) => {
            Update::everywhere(HalfOp::MinMax(format, Extremum { max: action == Action::Max, ..Extremum::default() }))
        }
        _ => return unknown("this operation on floats"),
    })
}

/// An atomic instruction without its destinations.
struct Atomic {
    action: Action,
    element: Element,
    update: Update,
    order: Order,
    place: Place,
    /// Of one element.
    words: usize,
    elements: usize,
    /// The expected value of a compare-and-swap, then the data.
    operands: Words,
}

impl Atomic {
    /// `[address], [expected,] data`
    fn take(cx: &mut Lowering, action: Action) -> Outcome<Self> {
        let (element, elements) = cx.choice(TYPES).unwrap_or((Element::Integer(Sign::Unsigned, 1), 1));
        let (update, words) = match element {
            Element::Integer(sign, words) => match action.on_integer(sign, words) {
                Some(op) => (Update::everywhere(op), words),
                None => return unknown("this operation on this type"),
            },
            Element::Float(format) => (float_update(cx, action, format)?, if format == Format::F64 { 2 } else { 1 }),
        };
        let order = Some(cx.order()?).filter(|&order| order != Order::Weak).unwrap_or(Order::Relaxed(Scope::Cluster));
        let place = cx.place(cx.space())?;
        let mut operands = cx.words(words * elements)?;
        if action == Action::CompareSwap {
            operands.extend(cx.words(words)?);
        }
        Ok(Self { action, element, update, order, place, words, elements, operands })
    }

    /// The old value, or nothing unless `wanted`.
    fn emit(&self, cx: &mut Lowering, wanted: bool) -> Words {
        let mut old = Words::new();
        for (index, operands) in self.operands.chunks(self.operands.len() / self.elements).enumerate() {
            let access = self.place.plus(4 * index as i32).access(4 * self.words as u8, self.order);
            let results = if wanted { self.words } else { 0 };
            old.extend(cx.ir.results(Op::Atomic(access, self.update), results, (&self.place.base[..], operands)));
        }
        old
    }

    /// Whether the hardware can do it at this generic address. Where it cannot, ptxas follows with a loop that does.
    fn is_native(&self, cx: &mut Lowering) -> Src {
        let works_in_shared = matches!(self.element, Element::Integer(_, 1))
            || matches!(self.action, Action::Exchange | Action::CompareSwap);
        let [shared, local] = cx.windows(&self.place);
        cx.combine(if works_in_shared { !B } else { !(A | B) }, shared, local)
    }
}

/// `[done,] d, [address], [expected,] data`
pub(in crate::lower) fn atom(cx: &mut Lowering) -> Outcome {
    let mut p = cx.optional_predicate_destination()?;
    // From sm_100 on, `ATOMS.CAST.SPIN` gives its result as a predicate.
    let has_only_predicate = cx.instruction.opcode == "ATOMS"
        && cx.instruction.modifiers.contains(&"CAST")
        && cx.peek().is_some_and(|operand| operand.register().is_none());
    let d = if has_only_predicate { std::mem::replace(&mut p, NO_PREDICATE) } else { cx.destination()? };
    if cx.has("POPC") {
        return count_lanes(cx, d.number.is_none());
    }
    if cx.has("ARRIVE") {
        let barrier = cx.require("64").and_then(|()| cx.place(Space::Shared))?;
        let old = arrive_before_sm_90(cx, &barrier);
        return cx.write(d, &old[..]);
    }
    // `.CAST.SPIN` gives whether it stored, instead of the old value.
    let gives_success = cx.has("CAST") && cx.has("SPIN");
    let action = if gives_success { Action::CompareSwap } else { cx.one_of(ACTIONS)? };
    let atomic = Atomic::take(cx, action)?;
    let asks = p.number.is_some() && atomic.place.space == Space::Generic;
    let done = if asks { atomic.is_native(cx) } else { Src::Imm(1) };
    let mut result = cx.only_if(Condition::from(done), |cx| atomic.emit(cx, d.number.is_some()));
    if gives_success && !result.is_empty() {
        let stored = cx.ir.compare_integers(Test::EQUAL, Sign::Unsigned, &result[..], &atomic.operands[..atomic.words]);
        result = (stored, 0).words();
        result.truncate(if has_only_predicate { 1 } else { atomic.words });
    }
    if asks {
        result.iter_mut().for_each(|word| *word = cx.select(done.into(), *word, Src::ZERO));
    }
    cx.write(p, done)?;
    cx.write(d, &result[..])
}

/// `ATOMS.POPC.INC.32 RZ, [address]`: each lane adds one.
fn count_lanes(cx: &mut Lowering, result_is_unused: bool) -> Outcome {
    if !(result_is_unused && cx.has("INC") && cx.has("32")) {
        return unknown("this variant");
    }
    let place = cx.place(cx.space())?;
    let op = Op::Atomic(place.access(4, Order::Relaxed(Scope::Cluster)), Update::everywhere(IntOp::Add));
    cx.ir.effect(op, (&place.base[..], 1));
    Ok(())
}

/// `[address], data`
pub(in crate::lower) fn red(cx: &mut Lowering) -> Outcome {
    let action = cx.one_of(ACTIONS)?;
    Atomic::take(cx, action)?.emit(cx, false);
    Ok(())
}
