//! Runs cuvet's instruction set: SIMD lanes and scheduling.
//!
//! A block runs as groups of up to 256 threads. A group executes one instruction at a time for all the threads
//! that stand at it, and of diverged threads those earliest in the code go first.

mod bytes;
mod exec;
mod lanes;
mod launch;
mod observer;
mod outcome;
mod prepare;
mod schedule;

pub use bytes::{Bytes, Plain, RawAccess};
pub use lanes::{Mask, Simd};
pub use launch::{Launch, Sample, Schedule};
pub use observer::{AddressRun, InstrContext, Observer};
pub use outcome::{
    AccessKind, CodePoint, Failure, Fault, FaultKind, Outcome, Printed, Site, Unfinished, WaitKind, Waiter,
};
pub use prepare::Kernel;
