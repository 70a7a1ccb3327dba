//! Sets a command up so that the compilers under it are recorded.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_toolchain::{CompileCommand, Home, RECORDER_VARIABLE, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

/// Names the folder that gets a file for each compiler that did not finish.
pub(crate) const UNFINISHED_VARIABLE: &str = "CUVET_UNFINISHED";

#[derive(Serialize, Deserialize)]
pub(crate) struct Unfinished {
    pub(crate) inputs: Vec<PathBuf>,
    /// One for each source among them.
    pub(crate) commands: Vec<CompileCommand>,
}

pub struct Watch(TempDir);

impl Watch {
    /// `cuvet` is the executable. The command must also have the watcher preloaded.
    pub fn new(home: &Home, cuvet: &Path, command: &mut Command) -> Result<Self> {
        let folder = home.scratch()?;
        command.env(RECORDER_VARIABLE, cuvet).env(UNFINISHED_VARIABLE, folder.path()).env("CUVET_HOME", home.root());
        Ok(Self(folder))
    }

    /// For each compiler that failed, a command for each of its sources. One that only linked has none.
    pub fn unfinished(&self) -> Vec<Vec<CompileCommand>> {
        let files = std::fs::read_dir(self.0.path()).into_iter().flatten().flatten();
        let runs = files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok());
        // To see what a compiler refuses, build systems give it no input, or one that they then remove.
        let is_probe = |run: &Unfinished| run.inputs.is_empty() || !run.inputs.iter().all(|input| input.exists());
        let mut all: Vec<_> = runs.filter(|run| !is_probe(run)).map(|run| run.commands).collect();
        all.sort_by_key(|commands| commands.first().map(|command| command.file.clone()));
        all
    }
}
