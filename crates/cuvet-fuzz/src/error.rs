//! Why a campaign cannot go on.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Toolchain(#[from] cuvet_toolchain::Error),
    #[error(transparent)]
    Start(#[from] cuvet_check::StartError),
    #[error(transparent)]
    Specimen(#[from] cuvet_check::specimen::SpecimenError),
    #[error("cannot {action} {}: {error}", path.display())]
    Io { action: &'static str, path: PathBuf, error: io::Error },
    #[error("{0}")]
    Unsuitable(String),
}

/// Names the file and the action in an I/O error.
pub(crate) trait IoContext<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Io { action, path: path.to_owned(), error })
    }
}
