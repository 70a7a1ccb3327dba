//! From a verdict to a fix: a repaired build, the versions that fail, and a small bug report.

mod assembler;
mod bisect;
pub mod cc;
mod error;
mod history;
mod program;
pub mod ptx;
pub mod reduce;
mod trial;
mod verdicts;
mod workaround;

pub use assembler::Assembler;
pub use bisect::Span;
pub use error::{Error, Result};
pub use history::{BuildVerdict, History};
pub use program::Program;
pub use trial::Trial;
pub use verdicts::blames_compiler;
pub use workaround::{Versions, Workaround, position_of};
