//! The files that a reduction writes.

use std::path::{Path, PathBuf};

use cuvet_toolchain::write_whole;

use crate::{Error, Result};

pub(super) const PROGRAM: &str = "reduced.cu";
pub(super) const PTX: &str = "reduced.ptx";
pub(super) const LAUNCH: &str = "launch.json";
pub(super) const REPORT: &str = "REPORT.md";

pub(super) struct Folder(PathBuf);

impl Folder {
    /// It is made when the first file is saved.
    pub(super) fn new(path: &Path) -> Result<Self> {
        let folder = Self(path.into());
        match folder.files().first() {
            Some(taken) => Err(Error::Unsuitable(format!("{} exists already; name another folder", taken.display()))),
            None => Ok(folder),
        }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        [PROGRAM, PTX, LAUNCH, REPORT].iter().map(|name| self.path(name)).filter(|path| path.exists()).collect()
    }

    pub(super) fn save(&self, name: &str, text: &str) -> Result<()> {
        Ok(write_whole(&self.path(name), text)?)
    }
}
