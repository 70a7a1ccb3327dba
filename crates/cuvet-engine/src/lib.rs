//! Runs cuvet's instruction set: SIMD lanes and scheduling.
//!
//! A block runs as groups of up to 256 threads. A group executes one instruction at a time for all the threads
//! that stand at it, and of diverged threads those earliest in the code go first.
//!
//! Imports point one way, `state` <- `exec` <- `compile` <- `schedule`: each uses only those to its left.
//!
//! | module | its job |
//! | --- | --- |
//! | `state` | the data of a running launch |
//! | `exec` | what each instruction does to a group |
//! | `compile` | IR to steps, and the simplifier |
//! | `schedule` | blocks, clusters and host threads |
//! | `hooks` | the observer's view; it uses only `state`, and only `schedule` uses it |
//! | `bytes`, `lanes`, `launch`, `outcome` | leaves, which any module may use; only `lanes` uses another, `bytes` |
//!
//! The engine models values and legal orders, not time. Its memory is the host's, so it does not show the reorderings
//! that a GPU's weaker memory model allows.

mod bytes;
mod compile;
mod exec;
mod hooks;
mod lanes;
mod launch;
mod outcome;
mod schedule;
mod state;

pub use compile::Kernel;
pub use hooks::{AddressRun, InstrContext, Observer};
pub use lanes::{Mask, Simd};
pub use launch::{Launch, Sample, Schedule};
pub use outcome::{
    AccessKind, CodePoint, Failure, Fault, FaultKind, Outcome, Printed, Request, Site, Unfinished, WaitKind, Waiter,
};
