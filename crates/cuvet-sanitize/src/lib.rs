//! Finds the user's own bugs in running kernels.
//!
//! A [`FastPass`] watches the real run. It is fast, reports what is certain, and only suspects the rest. Its suspicions
//! start slow replays: [`find_races`] works out happens-before, and an [`InitCheck`] follows uninitialized values and
//! pointers through registers. An [`Instrumented`] kernel spares most unoptimised code that replay. A [`ProcessShadow`]
//! remembers what outlives a launch.

mod accumulators;
mod assembly;
mod bit_set;
mod context;
mod enclosing;
mod fast_pass;
mod initcheck;
mod instrumented;
mod log;
mod one_thread;
mod order;
mod partition;
mod phases;
mod pools;
mod provenance;
mod racecheck;
mod roles;
mod selective;
mod shadow;
mod stale;
mod subscripts;
mod suppress;
#[cfg(test)]
mod test_launch;
mod undefined;
mod wraps;

pub use assembly::check_assembly;
pub use context::{LaunchContext, Lines, Tally};
pub use fast_pass::{FastPass, Suspicions};
pub use initcheck::{InitCheck, InitCheckResult, Misalignment};
pub use instrumented::{AccessFilter, Instrumented};
pub use provenance::Plans;
pub use racecheck::{ParentWatch, Races, Search, Word, find_races};
pub use shadow::{Moment, ProcessShadow, Repeatable, SharedStreams, Unwritten};
pub use stale::StaleReads;
pub use subscripts::Subscripts;
pub use suppress::Suppressions;
pub use wraps::Wraps;
