//! Barriers that are 64-bit words in shared memory. The state that an arrival gives is the word as it was.

use cuvet_ir::pure::{BitOp, IntOp, MbarrierOp};
use cuvet_ir::{Access, Agent, Op, Order, Scope, Src, Update};

use super::memory::Ordering;
use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::place::Place;
use crate::syntax::Type;

/// What an operation does to a barrier's counts.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) arrivals: Src,
    /// How many fewer arrivals later phases expect.
    pub(super) leaving: Src,
    /// Bytes still to come; negative for bytes that came.
    pub(super) awaited: Src,
    pub(super) agent: Agent,
}

impl Change {
    pub(super) const NONE: Change =
        Change { arrivals: Src::ZERO, leaving: Src::ZERO, awaited: Src::ZERO, agent: Agent::Thread };

    /// Gives the old word.
    pub(super) fn apply(self, cx: &mut Lowering, barrier: &Place, order: Order) -> Words {
        let op = Op::Atomic(
            Access { agent: self.agent, ..barrier.access(8, order) },
            Update::everywhere(MbarrierOp::Update),
        );
        cx.ir.results(op, 2, (&barrier.base[..], self.arrivals, self.leaving, self.awaited))
    }
}

/// Reports that an asynchronous write has landed.
pub(super) fn complete_bytes(cx: &mut Lowering, barrier: &Place, bytes: Src) {
    let awaited = cx.ir.value(IntOp::Sub, (0, bytes));
    Change { awaited, ..Change::NONE }.apply(cx, barrier, Order::Release(Scope::Cluster));
}

/// The manual's default scope is the block. Yet libraries leave it so for barriers that join a cluster's blocks.
fn order(cx: &mut Lowering, default: Ordering) -> Order {
    cx.ordering().unwrap_or(default)(cx.scope().unwrap_or(Scope::Cluster))
}

fn barrier(cx: &mut Lowering) -> Outcome<Place> {
    let named = cx.state_space();
    cx.place(named)
}

pub(in crate::lower) fn mbarrier(cx: &mut Lowering) -> Outcome {
    type Variant = fn(&mut Lowering) -> Outcome;
    let variants: [(&str, Variant); 9] = [
        ("init", initialise),
        ("inval", |cx| barrier(cx).map(drop)),
        ("arrive", |cx| arrive(cx, false)),
        ("arrive_drop", |cx| arrive(cx, true)),
        ("expect_tx", |cx| count_bytes(cx, IntOp::Add)),
        ("complete_tx", |cx| count_bytes(cx, IntOp::Sub)),
        ("test_wait", test_phase),
        ("try_wait", test_phase),
        ("pending_count", pending_count),
    ];
    cx.require("b64")?;
    cx.one_of(&variants)?(cx)
}

/// `[barrier], count`
fn initialise(cx: &mut Lowering) -> Outcome {
    let (barrier, count) = (barrier(cx)?, cx.word()?);
    let word = cx.ir.pair(MbarrierOp::Initial, count);
    // It is weak, so it races with any use that no barrier or fence puts after it.
    cx.ir.effect(Op::Store(barrier.access(8, Order::Weak)), (&barrier.base[..], word));
    Ok(())
}

/// `state, [barrier][, count]`, where the count is of bytes with `.expect_tx`.
fn arrive(cx: &mut Lowering, leaves: bool) -> Outcome {
    cx.allow(&["noComplete"]);
    let (order, state, barrier, count) = (order(cx, Order::Release), cx.take()?, barrier(cx)?, cx.word_or(1)?);
    let (arrivals, awaited) = if cx.has("expect_tx") { (Src::Imm(1), count) } else { (count, Src::ZERO) };
    let old = Change { arrivals, leaving: if leaves { arrivals } else { Src::ZERO }, awaited, ..Change::NONE }
        .apply(cx, &barrier, order);
    cx.write(state, Type::B64, &old[..])
}

/// `[barrier], bytes`
fn count_bytes(cx: &mut Lowering, direction: IntOp) -> Outcome {
    let (order, barrier, bytes) = (order(cx, Order::Relaxed), barrier(cx)?, cx.word()?);
    Change { awaited: cx.ir.value(direction, (0, bytes)), ..Change::NONE }.apply(cx, &barrier, order);
    Ok(())
}

/// `p, [barrier], state or parity[, time limit]`: whether that phase is over.
fn test_phase(cx: &mut Lowering) -> Outcome {
    let (order, p, barrier) = (order(cx, Order::Acquire), cx.take()?, barrier(cx)?);
    let asked = if cx.has("parity") {
        let parity = cx.word()?;
        cx.ir.value(BitOp::ShiftLeft, (parity, 31))
    } else {
        cx.read(Type::B64)?[1]
    };
    cx.word_or(0)?;
    let word = cx.ir.results(Op::Load(barrier.access(8, order)), 2, &barrier.base[..]);
    let changes = cx.ir.value(BitOp::Xor, (word[1], asked));
    let is_over = cx.field(changes, 31, 1);
    cx.write(p, Type::PREDICATE, is_over)
}

/// `count, state`
fn pending_count(cx: &mut Lowering) -> Outcome {
    let (d, state) = (cx.take()?, cx.read(Type::B64)?);
    let count = cx.ir.value(MbarrierOp::PendingCount, &state[..]);
    cx.write(d, Type::U32, count)
}
