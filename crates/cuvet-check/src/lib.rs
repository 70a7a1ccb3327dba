//! Runs each launch at every level, compares, confirms and blames.

mod compare;
mod explain;
mod gather;
mod job;
mod localize;
mod nondeterminism;
mod replay;
pub mod saved_launch;
mod session;
mod settings;
mod variants;

pub use explain::{count, out_of_time};
pub use saved_launch::{SavedLaunch, SavedLaunchError};
pub use session::harness::{Harness, UncheckedRun};
pub use session::progress::Progress;
pub use session::{Finished, Level, Session, StartError};
pub use settings::{LaunchHook, Settings};
pub use variants::{LoweredKernel, Unavailable, Variant};
