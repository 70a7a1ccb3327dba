//! The device runtime's grid barrier. It comes with no PTX, and its SASS enters the driver, so at both levels a call
//! is replaced by what the function documents.
//!
//! It is a sense-reversing barrier. One thread of each block adds to a counter in the launch's workspace, and the
//! terms sum to 2^31, so the counter's top bit flips when every block has arrived.

use smallvec::SmallVec;

use crate::pure::{BitOp, IntOp};
use crate::{
    Access, Axis, BarrierKind, Builder, Guard, Op, Order, Pair, Pure, Scope, Space, Special, Src, Update, ValueKind,
};

/// A function that cooperative groups call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridCall {
    GetHandle,
    Synchronize,
}

impl GridCall {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "cudaCGGetIntrinsicHandle" => Some(Self::GetHandle),
            "cudaCGSynchronize" => Some(Self::Synchronize),
            _ => None,
        }
    }

    pub fn result_words(self) -> usize {
        match self {
            Self::GetHandle => 2,
            Self::Synchronize => 1,
        }
    }
}

fn counter(order: Order) -> Access {
    Access { order, ..Access::new(Space::Global, 4, 4) }
}

impl Builder {
    /// Emits the function's body, and gives its result.
    pub fn grid_call(&mut self, call: GridCall) -> SmallVec<[Src; 4]> {
        match call {
            GridCall::GetHandle => self.workspace().into_iter().collect(),
            GridCall::Synchronize => {
                self.grid_barrier();
                SmallVec::from_elem(Src::ZERO, 1)
            }
        }
    }

    fn workspace(&mut self) -> Pair {
        [Special::GridWorkspaceLow, Special::GridWorkspaceHigh].map(|half| self.special(half))
    }

    /// Combines the three coordinates of an index or an extent.
    fn fold_axes(&mut self, special: fn(Axis) -> Special, op: impl Into<Pure> + Copy) -> Src {
        let [x, y, z] = Axis::ALL.map(|axis| self.special(special(axis)));
        [y, z].into_iter().fold(x, |all, next| self.value(op, (all, next)))
    }

    fn grid_barrier(&mut self) {
        let (waiting, done, skipped, guard) = (self.label(), self.label(), self.label(), self.guard());
        if let Some(guard) = guard {
            self.set_guard(Some(Guard { negated: !guard.negated, ..guard }));
            self.effect(Op::Jump(skipped), ());
            self.set_guard(None);
        }
        self.effect(Op::Barrier(BarrierKind::Sync), (0, 0));
        let thread = self.fold_axes(Special::ThreadId, BitOp::Or);
        let is_later_thread = self.value(IntOp::NotEqual, (thread, 0));
        self.only_where(is_later_thread, |ir| ir.effect(Op::Jump(done), ()));

        let (blocks, block) =
            (self.fold_axes(Special::GridDim, IntOp::Mul), self.fold_axes(Special::BlockId, BitOp::Or));
        let (rest, is_first_block) =
            (self.value(IntOp::Sub, (0x8000_0001u32, blocks)), self.value(IntOp::Equal, (block, 0)));
        let (term, workspace) = (self.value(IntOp::Select, (is_first_block, rest, 1)), self.workspace());
        let before = self.variable("grid arrivals", 1, ValueKind::Bits);
        let arrive = Op::Atomic(counter(Order::Release(Scope::Device)), Update::everywhere(IntOp::Add));
        self.emit(arrive, &[before], (workspace, term));

        self.place(waiting);
        let workspace = self.workspace();
        let now = self.results(Op::Load(counter(Order::Acquire(Scope::Device))), 1, workspace)[0];
        let changed = self.value(BitOp::Xor, (now, before));
        let has_flipped = self.value(IntOp::LessSigned, (changed, 0));
        let must_wait = self.negate(has_flipped);
        self.only_where(must_wait, |ir| ir.effect(Op::Jump(waiting), ()));

        self.place(done);
        self.effect(Op::Barrier(BarrierKind::Sync), (0, 0));
        self.place(skipped);
        self.set_guard(guard);
    }
}
