//! Compiles one instruction to a step.

use cuvet_ir::pure::{AtomicOp, IntOp};
use cuvet_ir::{Access, Function, Instr, Op, Order, Pure, Scope, Space};

use super::slots::Operands;
use crate::exec::{Nothing, handler};
use crate::state::{Action, Count, Step};

impl Action {
    fn of(instr: &Instr) -> Action {
        match instr.op {
            Op::Pure(Pure::Int(IntOp::Move)) if instr.dst.is_empty() => Action::Nothing,
            Op::Pure(Pure::Int(IntOp::Move)) if instr.dst.len() > 1 => Action::Copy,
            Op::Pure(op) => Action::Pure(op),
            Op::Load(Access { space: Space::Param, bytes: bytes @ 4.., offset, .. })
                if let Some(start) = instr.src[0]
                    .imm()
                    .map(|base| base.wrapping_add_signed(offset))
                    .filter(|start| start % u32::from(bytes) == 0) =>
            {
                Action::Parameter(start as usize)
            }
            Op::Load(access) => Action::Load(access),
            Op::Store(access) => Action::Store(access),
            Op::Atomic(access, update) => Action::Atomic(access, update),
            Op::Special(special) => Action::Special(special),
            Op::Warp(op) => Action::Warp(op),
            Op::Fence(_) => Action::Fence,
            Op::Sleep => Action::Sleep,
            Op::Hook(_) | Op::EndLifetime { .. } | Op::Async(_) | Op::ProxyFence(..) => Action::Nothing,
            Op::GridDependency(_) | Op::RegisterLimit(_) => Action::Nothing,
            Op::Bulk(copy) => Action::Bulk(copy),
            Op::WarpgroupMma(mma) => Action::WarpgroupMma(mma),
            Op::System(call) => Action::System(call),
            Op::Texture(op) => Action::Texture(op),
            _ => Action::Control(instr.op.clone()),
        }
    }
}

/// What a step needs to know of its function's registers.
pub(super) struct Uses {
    pub(super) temporary: Vec<bool>,
    is_read: Vec<bool>,
}

impl Uses {
    pub(super) fn new(function: &Function) -> Self {
        let mut is_read = vec![false; function.register_count as usize];
        function.code.iter().flat_map(Instr::reads).for_each(|reg| is_read[reg.0 as usize] = true);
        Uses { temporary: function.temporaries(), is_read }
    }

    pub(super) fn polls(&self, instr: &Instr) -> bool {
        match &instr.op {
            Op::Load(access) => access.order != Order::Weak,
            Op::Atomic(..) => instr.dst.iter().any(|reg| self.is_read[reg.0 as usize]),
            _ => false,
        }
    }

    pub(super) fn communicates(&self, instr: &Instr) -> bool {
        let is_global = |access: &Access| matches!(access.space, Space::Global | Space::Generic);
        let is_for_system = |order| {
            use Order::{Acquire, AcquireRelease, Relaxed, Release, Sequential};
            [Relaxed, Acquire, Release, AcquireRelease, Sequential].map(|kind| kind(Scope::System)).contains(&order)
        };
        match &instr.op {
            Op::Load(access) | Op::Store(access) => is_global(access) && access.order != Order::Weak,
            Op::Atomic(access, update) => {
                // Taking a ticket from a counter is common, and is no way to wait.
                let operand = instr.src.get(access.space.address_words()).and_then(|operand| operand.imm());
                let counts = operand.is_some_and(|operand| operand != 0)
                    && !matches!(
                        update.global,
                        Pure::Atomic(
                            AtomicOp::Exchange
                                | AtomicOp::ExchangeLong
                                | AtomicOp::CompareSwap
                                | AtomicOp::CompareSwapLong
                        )
                    );
                is_global(access) && (is_for_system(access.order) || self.polls(instr) && !counts)
            }
            Op::Fence(order) => is_for_system(*order),
            _ => false,
        }
    }
}

impl Step {
    pub(super) fn new(instr: &Instr, pc: u32, (src, guard, dst): Operands, uses: &Uses, exits: bool) -> Step {
        let mut step = Step {
            handler: Box::new(Nothing),
            next: pc + 1,
            count: Count::default(),
            action: if exits { Action::Control(Op::Exit) } else { Action::of(instr) },
            src,
            dst,
            guard,
            per_warp: instr.per_warp,
            keeps_old: instr.guard.is_some() && instr.dst.iter().any(|reg| !uses.temporary[reg.0 as usize]),
            polls: uses.polls(instr),
            last_result_read: instr.dst.last().is_some_and(|reg| uses.is_read[reg.0 as usize]),
        };
        step.handler = handler(&step, pc);
        step
    }
}
