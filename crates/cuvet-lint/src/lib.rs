//! Static analysis of CUDA source.
//!
//! libclang parses a file (`clang`), which is lowered at once to a small tree (`tree`, `lower`). The tree is followed
//! with symbolic values (`flow`), and the rules read the tree and that trace (`rules`).

mod analysis;
mod clang;
mod device_code;
mod fix;
mod flags;
mod flow;
mod fold;
mod jobs;
mod linter;
mod lower;
mod ptx_text;
mod reader;
mod respell;
mod rules;
mod sides;
mod source;
mod tidy;
mod tree;
mod types;
mod walk;

pub use jobs::Request;
pub use linter::{Linter, select_rules};
pub use rules::Rule;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why linting could not start or finish. A file that does not parse is a gap in the report instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Toolchain(#[from] cuvet_toolchain::Error),
}
