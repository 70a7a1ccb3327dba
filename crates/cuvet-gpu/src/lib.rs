//! Runs one launch on a real GPU, from the same memory as the reference device had.
//!
//! The driver lives in a worker process, so a kernel that fails or hangs cannot take cuvet with it.

mod hardware;
mod launch;
mod protocol;
mod worker;

pub use hardware::{Hardware, NoGpu, Observed};
pub use launch::{GpuLaunch, read_region};
pub use worker::serve_gpu;
