//! What a library needs from the runtime that it stands on.

use cuvet_device::Gpu;

use crate::{Status, Task};

/// Why a function has not succeeded.
#[derive(Debug)]
pub enum Error {
    /// NVIDIA's library refuses the call too. The reason is a clause in lower case.
    Refused(Status, String),
    /// NVIDIA's library could do it and the stand-in cannot. The text names the feature, or is empty for a whole function.
    Unserved(String),
    /// This machine lacks the memory.
    Exhausted,
    /// The [`Caller`] has failed, and knows why.
    Runtime,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Refuses with a [`Status`] and a formatted reason unless the condition holds.
macro_rules! require {
    ($condition:expr, $status:ident, $($reason:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::Refused($crate::Status::$status, format!($($reason)+))),
        }
    };
}

pub(crate) use require;

/// A copy of `height` rows of `width` bytes.
#[derive(Clone, Copy)]
pub struct Rows {
    pub to: u64,
    pub to_pitch: u64,
    pub from: u64,
    pub from_pitch: u64,
    pub width: u64,
    pub height: u64,
}

/// The thread that calls a function. A stream is given by its handle, and an operand by its name in the library's manual.
pub trait Caller {
    /// Reads host memory.
    fn read(&self, operand: &'static str, address: u64, size: u64) -> Result<Vec<u8>>;

    fn write(&self, operand: &'static str, address: u64, bytes: &[u8]) -> Result;

    /// The address of a C string that the program may keep.
    fn text(&self, text: &str) -> Result<u64>;

    /// Writes to the program's `stdout` (1) or `stderr` (2).
    fn print(&self, descriptor: u64, text: &str);

    fn gpu(&self) -> &'static Gpu;

    /// How many the machine has, whether the process may see them or not.
    fn gpu_count(&self) -> usize;

    fn free_bytes(&self, gpu: usize) -> u64;

    /// Notes that the answer offers the program less than a real machine might, which matters if it then fails.
    fn withhold(&self, why: &'static str);

    /// Queues or captures the task.
    fn submit(&self, stream: u64, task: Task) -> Result;

    /// Queues the task and waits for it.
    fn run(&self, stream: u64, task: Task) -> Result;

    /// As `cudaMemcpy2D`, or with a stream as `cudaMemcpy2DAsync`.
    fn copy(&self, rows: Rows, stream: Option<u64>) -> Result;

    /// Waits for the device.
    fn synchronize(&self);
}
