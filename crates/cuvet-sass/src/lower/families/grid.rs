//! The device runtime's grid barrier. Its own code enters the driver, so a call is answered by what it documents.

use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Access, Axis, BarrierKind, Op, Order, Scope, Space, Special, Src, Update};

use super::control::FIRST_ARGUMENT;
use crate::lower::algebra::Condition;
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};

/// The counter, whose top bit flips when every block has arrived.
fn counter(order: Order) -> Access {
    Access { order, ..Access::new(Space::Global, 4, 4) }
}

impl Lowering<'_> {
    /// Gives whether the function at `address` is one of the barrier's.
    pub(super) fn call_grid_function(&mut self, condition: Condition, address: u32) -> Outcome<bool> {
        let section = self.layout.sections.iter().find(|section| section.address(0) == address);
        let mut names = section.into_iter().flat_map(|section| &section.binary.functions).map(|(_, name)| &**name);
        let result = match names.find(|name| matches!(*name, "cudaCGGetIntrinsicHandle" | "cudaCGSynchronize")) {
            None => return Ok(false),
            Some(name) if condition.known() != Some(true) || self.ir.guard().is_some() => {
                return unknown(format!("a conditional call of {name}"));
            }
            Some("cudaCGSynchronize") => {
                self.grid_barrier();
                vec![Src::ZERO]
            }
            Some(_) => self.workspace().into(),
        };
        self.write(FIRST_ARGUMENT, &result[..]).map(|()| true)
    }

    fn workspace(&mut self) -> [Src; 2] {
        [Special::GridWorkspaceLow, Special::GridWorkspaceHigh].map(|half| self.ir.special(half))
    }

    fn is_first(&mut self, index: fn(Axis) -> Special) -> Condition {
        let [x, y, z] = Axis::ALL.map(|axis| self.ir.special(index(axis)));
        let any = [y, z].into_iter().fold(x, |any, next| self.ir.value(BitOp::Or, (any, next)));
        self.ir.value(IntOp::Equal, (any, 0)).into()
    }

    fn grid_barrier(&mut self) {
        let (waiting, done, before) = (self.ir.label(), self.ir.label(), self.hidden("grid arrivals"));
        self.ir.effect(Op::Barrier(BarrierKind::Sync), (0, 0));
        let speaks_for_block = self.is_first(Special::ThreadId);
        self.only_if(!speaks_for_block, |cx| cx.ir.effect(Op::Jump(done), ()));

        let [x, y, z] = Axis::ALL.map(|axis| self.ir.special(Special::GridDim(axis)));
        let blocks = [y, z].into_iter().fold(x, |blocks, next| self.ir.value(IntOp::Mul, (blocks, next)));
        let (rest, is_first_block) =
            (self.ir.value(IntOp::Sub, (0x8000_0001u32, blocks)), self.is_first(Special::BlockId));
        let (share, workspace) = (self.select(is_first_block, rest, Src::Imm(1)), self.workspace());
        let arrive = Op::Atomic(counter(Order::Release(Scope::Device)), Update::everywhere(IntOp::Add));
        self.ir.emit(arrive, &[before], (workspace, share));

        self.ir.place(waiting);
        let workspace = self.workspace();
        let now = self.ir.results(Op::Load(counter(Order::Acquire(Scope::Device))), 1, workspace)[0];
        let changed = self.ir.value(BitOp::Xor, (now, before));
        let has_flipped: Condition = self.ir.value(IntOp::LessSigned, (changed, 0)).into();
        self.only_if(!has_flipped, |cx| cx.ir.effect(Op::Jump(waiting), ()));

        self.ir.place(done);
        self.ir.effect(Op::Barrier(BarrierKind::Sync), (0, 0));
    }
}
