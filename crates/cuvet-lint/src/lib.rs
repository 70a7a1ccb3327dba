//! Static analysis of CUDA source.
//!
//! libclang parses a file (`clang`), which is lowered at once to a small tree (`tree`, `lower`). The tree is followed
//! with symbolic values (`flow`), and the rules read the tree and that trace (`rules`).

mod analysis;
mod clang;
mod fix;
mod flags;
mod flow;
mod jobs;
mod linter;
mod lower;
mod ptx_text;
mod reader;
mod rules;
mod source;
mod tidy;
mod tree;
mod types;
mod walk;

use std::io;
use std::path::{Path, PathBuf};

pub use jobs::Request;
pub use linter::{Linter, select_rules};
pub use rules::Rule;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why linting could not start or finish. A file that does not parse is a gap in the report instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot {action} {}: {error}", path.display())]
    Io { action: &'static str, path: PathBuf, error: io::Error },
    #[error(transparent)]
    Toolchain(#[from] cuvet_toolchain::Error),
}

fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Io { action, path: path.into(), error }
}

/// Replaces a file in one step, so that no reader and no interruption finds half of it.
fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        io::Write::write_all(&mut draft, bytes)?;
        let usual = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        draft.as_file().set_permissions(path.metadata().map_or(usual, |old| old.permissions()))?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(cannot("write", path))
}
