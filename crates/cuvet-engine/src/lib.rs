//! Runs cuvet's instruction set: SIMD lanes, scheduling and device memory.

mod memory;

pub use memory::{Allocation, Kind, Memory, MemoryError};
