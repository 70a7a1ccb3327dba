//! Shrinks a failure to a bug report.
//!
//! [`Reducer`] knows nothing of CUDA: it applies [`Pass`]es for as long as a test still holds. [`launch::passes`]
//! shrink a launch and its PTX, and [`source::passes`] a source file. [`reduce`] does the whole job.

mod folder;
mod job;
pub mod launch;
mod launch_job;
mod names;
mod ptx_passes;
mod reducer;
mod report;
mod reproducer;
pub mod source;
mod source_job;
mod symptom;

pub use job::{Reduced, reduce};
pub use reducer::{Pass, Reducer};
pub use report::write as bug_report;
pub use reproducer::{host_part, reproducer};
