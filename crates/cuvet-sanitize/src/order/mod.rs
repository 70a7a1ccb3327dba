//! Happens-before: one vector clock over all agents, and the rules by which each kind of agent passes it on.
//!
//! Threads, their asynchronous copies, streams and the host are all agents of [`VectorClock`]. The PTX memory model
//! gives the rules inside a launch, and the API reference those between launches.

mod clock;
mod flags;
mod state;
mod threads;

pub(crate) use clock::{Agents, Lanes, Published, VectorClock};
pub(crate) use flags::{Flags, Relay};
pub(crate) use state::{Ordered, State};
pub(crate) use threads::{Actors, BlockOrder, ClusterBarrier, Distance, SyncPoint};
