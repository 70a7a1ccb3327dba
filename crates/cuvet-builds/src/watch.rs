//! Sets a command up so that the compilers under it are recorded.

use std::path::Path;
use std::process::Command;

use cuvet_toolchain::{CompileCommand, Home, RECORDER_VARIABLE, Result};
use tempfile::TempDir;

/// Names the folder that gets a file for each compiler that did not finish.
pub(crate) const UNFINISHED_VARIABLE: &str = "CUVET_UNFINISHED";

pub struct Watch(TempDir);

impl Watch {
    /// `cuvet` is the executable. The command must also have the watcher preloaded.
    pub fn new(home: &Home, cuvet: &Path, command: &mut Command) -> Result<Self> {
        let folder = home.scratch()?;
        command.env(RECORDER_VARIABLE, cuvet).env(UNFINISHED_VARIABLE, folder.path()).env("CUVET_HOME", home.root());
        Ok(Self(folder))
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// For each compiler that failed, a command for each of its sources. One that only linked has none.
    pub fn unfinished(&self) -> Vec<Vec<CompileCommand>> {
        let files = std::fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut all: Vec<Vec<CompileCommand>> =
            files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()).collect();
        all.sort_by_key(|commands| commands.first().map(|command| command.file.clone()));
        all
    }
}
