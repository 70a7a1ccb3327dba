//! Finds the user's own bugs in running kernels.
//!
//! A [`Screen`] watches the real run. It is fast, reports what is certain, and only suspects the rest. Its suspicions
//! start slow replays: [`Races`] works out happens-before, and a [`Tracer`] follows unwritten values and pointers
//! through registers. A [`Tracker`] remembers what outlives a launch.

mod assembly;
mod log;
mod partition;
mod phases;
mod provenance;
mod races;
mod roles;
mod rules;
mod screen;
mod stale;
mod tracer;
mod tracker;
mod undefined;
mod widened;

pub use assembly::check_assembly;
pub use log::{Lines, Subject, call_location};
pub use provenance::Plans;
pub use races::Races;
pub use rules::Rule;
pub use screen::{Screen, Screened};
pub use stale::StaleReads;
pub use tracer::{Traced, Tracer};
pub use tracker::Tracker;
