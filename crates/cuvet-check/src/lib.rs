//! Runs each launch at every level, compares, confirms and blames.

mod check;
mod code;
mod confirm;
mod explain;
mod job;
mod journal;
mod memo;
mod pinpoint;
mod project;
mod runner;
mod sanitize;
mod session;

pub use cuvet_engine::Simd;
pub use project::Project;
pub use session::{Finished, Level, Session, Settings, StartError};
