//! Runs each launch at every level, compares, confirms and blames.

mod bare;
mod check;
mod code;
mod confirm;
mod explain;
mod gpu;
mod job;
mod journal;
mod layout;
mod localize;
mod memo;
mod progress;
mod project;
mod runner;
mod sanitize;
pub mod saved_launch;
mod session;
mod settings;

pub use bare::{Exploration, Harness, Outcome, Tier, UncheckedRun};
pub use code::portable_name;
pub use cuvet_engine::Simd;
pub use cuvet_host::Gpu;
pub use explain::short_name;
pub use gpu::{Hardware, NoGpu, serve_gpu};
pub use project::{Project, companions, target_of};
pub use saved_launch::SavedLaunch;
pub use session::{Finished, Level, Session, StartError};
pub use settings::{LaunchHook, Settings};
