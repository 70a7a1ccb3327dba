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
mod memo;
mod pinpoint;
mod progress;
mod project;
mod runner;
mod sanitize;
mod session;
mod settings;
pub mod specimen;

pub use bare::{Bare, Exploration, Glance, Outcome, Tier};
pub use code::portable_name;
pub use cuvet_engine::Simd;
pub use cuvet_host::Gpu;
pub use explain::short_name;
pub use gpu::{Hardware, NoGpu, serve_gpu};
pub use project::{Project, companions, target_of};
pub use session::{Finished, Level, Session, StartError};
pub use settings::{LaunchHook, Settings};
pub use specimen::Specimen;
