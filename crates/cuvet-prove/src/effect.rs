//! What a thread does that others can see, or that shows it what others have done.

use cuvet_ir::{Access, Agent, Op, Order, Proxy, Space, Update, WarpOp};

use crate::graph::Changes;
use crate::terms::{Condition, Term};

/// An instruction, by its function and its index.
pub type Point = (u32, u32);

#[derive(Clone, Debug)]
pub(crate) struct Effect {
    pub(crate) kind: Kind,
    pub(crate) condition: Condition,
    /// An access's address comes first. `None` stands for a value that the PTX leaves undefined.
    pub(crate) operands: Vec<Option<Term>>,
    pub(crate) result_count: usize,
    pub(crate) point: Point,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Of at most one word.
    Load(Place),
    Store(Place),
    Atomic(Place, Update),
    /// The member mask, if there is one, is the last operand.
    Exchange {
        op: WarpOp,
        has_mask: bool,
    },
    WarpSync,
    Fence(Order),
    /// A thread enters a loop whose turns are all proved at once. The number is the loop's in its own level.
    LoopEntry(usize, Changes),
    /// It goes round again.
    LoopTurn(usize),
    /// A barrier, a trap, a call to the driver or the like. Nothing moves across it.
    Other(Op),
}

/// One piece of an access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    /// The instruction's, with the space in which the address is known to lie.
    pub(crate) access: Access,
    /// Where the piece starts in the access.
    pub(crate) start: u8,
    pub(crate) bytes: u8,
    /// The address, if it was a generic one.
    pub(crate) generic: Option<Term>,
}

impl Place {
    pub(crate) fn is_weak(&self) -> bool {
        self.access.order == Order::Weak && self.access.agent == Agent::Thread
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.access.proxy == Proxy::NonCoherent
    }

    pub(crate) fn may_be_in(&self, space: Space) -> bool {
        self.access.space == space || self.access.space == Space::Generic || space == Space::Generic
    }
}

impl Kind {
    pub(crate) fn place(&self) -> Option<&Place> {
        match self {
            Kind::Load(place) | Kind::Store(place) | Kind::Atomic(place, _) => Some(place),
            _ => None,
        }
    }

    pub(crate) fn is_weak_load(&self) -> bool {
        matches!(self, Kind::Load(place) if place.is_weak())
    }

    /// Whether it may be done any number of times.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.is_weak_load() || matches!(self, Kind::Exchange { .. } | Kind::WarpSync)
    }

    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Kind::Load(_) => "load",
            Kind::Store(_) => "store",
            Kind::Atomic(..) => "atomic",
            Kind::Exchange { .. } | Kind::WarpSync => "warp operation",
            Kind::Fence(_) => "fence",
            Kind::LoopEntry(..) | Kind::LoopTurn(_) => "loop",
            Kind::Other(Op::Barrier(_) | Op::ClusterArrive { .. } | Op::ClusterWait) => "barrier",
            Kind::Other(Op::System(_)) => "call",
            Kind::Other(_) => "instruction",
        }
    }
}
