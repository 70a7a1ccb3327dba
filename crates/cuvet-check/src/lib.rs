//! Gathers evidence on each launch, and names the stage at fault.
//!
//! This is differential testing: the launch runs at each level from the same memory, and the first level that departs
//! from the one before is at fault, once every difference that CUDA allows has been ruled out. It speaks only of the
//! inputs that the program gave.
//!
//! The modules below are in the order of a launch's steps, and each uses only those above it.

/// A launch with all its input, as a file.
pub mod saved_launch;

/// The IR of each build of a kernel.
mod variants;

/// Kernels and structs that two files define differently.
mod definitions;

/// The calls that kernels make to the device runtime.
mod device_runtime;

/// A launch, ready to run in any variant.
mod job;

/// Where two runs differ.
mod compare;

/// Runs on copies of the memory.
mod replay;

/// Which differences CUDA allows.
mod nondeterminism;

/// The words for failures and gaps.
mod explain;

/// The first wrong instruction.
mod localize;

/// All that is known of a launch, as plain data.
mod evidence;

/// From evidence to the stage at fault.
mod blame;

/// The runs that make the evidence.
mod gather;

/// From evidence and blame to a report.
mod conclude;

/// Whole programs, and saved launches.
mod session;

pub use explain::{count, out_of_time};
pub use saved_launch::{SavedLaunch, SavedLaunchError};
pub use session::{Clock, Finished, Harness, LaunchHook, Level, Progress, Session, Settings, StartError, UncheckedRun};
pub use variants::{LoweredKernel, Unavailable, Variant};
