//! Runs one group of lanes as far as it can go.
//!
//! This is a SIMT interpreter in closure-threaded style. `straight` calls one handler after another while the lanes
//! stay together, and `flow` takes over where they part, wait or are watched. A group never looks at another: block
//! and cluster barriers are only recorded here, and `schedule` opens them.

mod access;
mod calls;
mod collective;
mod convergence;
mod flow;
mod handler;
mod lanewise;
mod linear;
mod printf;
mod special;
mod spin;
mod straight;
mod system;
mod texture;
mod wait;
mod warp_sync;
mod warpgroup;
mod wide;

use crate::state::{Done, Env, Group, Scratch, StepContext, Trap, fault};
pub(crate) use handler::{Nothing, handler};
