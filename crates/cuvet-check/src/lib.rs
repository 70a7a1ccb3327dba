//! Runs each launch at every level, compares, confirms and blames.

mod check;
mod code;
mod confirm;
mod explain;
mod gpu;
mod harness;
mod job;
mod journal;
mod localize;
mod progress;
mod runner;
mod sanitize;
pub mod saved_launch;
mod session;
mod settings;

pub use code::{LoweredKernel, Unavailable, Variant};
pub use explain::{count, out_of_time};
pub use harness::{Harness, UncheckedRun};
pub use progress::Progress;
pub use saved_launch::{SavedLaunch, SavedLaunchError};
pub use session::{Finished, Level, Session, StartError};
pub use settings::{LaunchHook, Settings};
