//! Runs one launch on a real GPU, from the same memory as the reference device had.
//!
//! A [`GpuLaunch`] holds the cubin and all that the kernel can read. [`Hardware`] sends it to a worker process, which
//! loads the system's driver and maps the memory at the reference device's own addresses, so that every pointer keeps
//! its value. A kernel that fails or hangs therefore costs only the worker.
//!
//! Each launch runs alone, so nothing shows how it would fare beside other streams or the host. This crate only reports
//! what the GPU did; `cuvet-check` compares it.

mod hardware;
mod launch;
mod protocol;
mod worker;

pub use hardware::{Hardware, NoGpu, Observed};
pub use launch::{GpuLaunch, read_region};
pub use worker::serve_gpu;
