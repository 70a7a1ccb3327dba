//! From a verdict to a fix: a repaired build, the versions that fail, and a small bug report.

mod assembler;
pub mod bisect;
pub mod cc;
mod error;
pub mod ptx;
pub mod reduce;
mod trial;

pub use assembler::Assembler;
pub use error::{Error, Result};
pub use trial::{Judged, Trial};
