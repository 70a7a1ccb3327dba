//! Happens-before: one vector clock over all agents, and the rules by which each kind of agent passes it on.
//!
//! Threads, their asynchronous operations, streams and the host are all agents of [`VectorClock`]. The PTX memory model
//! gives the rules inside a launch, and the API reference those between launches.

mod clock;
mod flags;
mod proxies;
mod shared_array;
mod state;
mod threads;

pub(crate) use clock::{Agents, Lanes, Operation, Published, VectorClock};
pub(crate) use flags::{Flags, Relay};
pub(crate) use proxies::ProxyFences;
pub(crate) use state::{Ordered, State};
pub(crate) use threads::{Actors, BlockOrder, ClusterBarrier, Distance, SyncPoint};
