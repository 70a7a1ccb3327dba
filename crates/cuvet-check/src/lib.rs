//! Runs each launch at every level, compares, confirms and blames.

mod code;
mod explain;
mod job;
mod journal;
mod memo;
mod project;
mod runner;
mod session;

pub use cuvet_engine::Simd;
pub use project::Project;
pub use session::{Finished, Level, Session, Settings, StartError};
