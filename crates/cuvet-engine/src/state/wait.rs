//! What parked lanes wait for.

use cuvet_ir::{BarrierKind, WarpOp};

use super::Path;
use crate::lanes::Mask;

/// How many barriers a block's code can name. Each warpgroup has one more, which comes after these.
pub(crate) const BARRIERS: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub(crate) reason: Reason,
    pub(crate) at: Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Barrier(u32),
    Cluster,
    /// A warp operation, with its member mask.
    Warp(WarpOp, u32),
    /// A convergence barrier, with its handle.
    Convergence(u32),
}

/// Lanes of one group that reached a block barrier together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(crate) barrier: u32,
    /// How many warps it takes; 0 for all that have not exited.
    pub(crate) warps: u32,
    pub(crate) kind: BarrierKind,
    pub(crate) lanes: Mask,
    /// The lanes whose predicate holds.
    pub(crate) votes: Mask,
}
