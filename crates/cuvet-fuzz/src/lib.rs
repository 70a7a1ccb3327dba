//! Generates programs that are free of undefined behaviour, and runs campaigns that find where compilers get them
//! wrong.
//!
//! A [`Program`] is drawn from a language's tables and written out as a [`Sample`]. A [`BatchRunner`] tests samples, a
//! [`Reduction`] shrinks those that fail, and a [`Campaign`] does all that and files the results in a [`Folder`].

mod batch_runner;
mod campaign;
pub mod catalogue;
mod cause;
mod cuda;
mod error;
mod finding;
mod folder;
mod outcome;
mod page;
mod program;
mod proofs;
mod ptx;
mod run;
mod shrink;
mod slurm;
mod store;
mod survey;
mod target;

pub use batch_runner::{BatchRunner, Built};
pub use campaign::{Campaign, LARGEST_BATCH, Summary, Usage};
pub use error::{Error, Result};
pub use finding::{Exhibit, Finding};
pub use folder::Folder;
pub use outcome::{Fault, Outcome, Symptom};
pub use program::{Language, Program, Sample};
pub use proofs::ProofOutcome;
pub use run::{ProofCounts, Run, Shard, Tally};
pub use shrink::Reduction;
pub use slurm::Submitted;
pub use survey::{ARCHITECTURES, Cell, Mark, survey};
pub use target::Target;
