//! The folder and the variables with which a compiler runs.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::digest::Key;

/// nvcc reads flags from these, before and after its command line. They are spelled out, so that they can be edited.
pub(crate) const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// These change what a compiler does.
const SETTINGS: &[&str] = &[
    "NVCC_CCBIN",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "INCLUDES",
    "LIBRARIES",
    "CCC_OVERRIDE_OPTIONS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SOURCE_DATE_EPOCH",
];

/// These only say where its tools are.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// The default is cuvet's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Environment {
    /// What relative paths start from.
    pub directory: PathBuf,
    /// Those that matter to a compiler. Others are not kept, since they may hold secrets.
    variables: Option<BTreeMap<String, String>>,
}

fn names() -> impl Iterator<Item = &'static str> {
    SETTINGS.iter().copied().chain(SEARCH_PATHS).chain(FLAG_VARIABLES)
}

impl Environment {
    pub fn in_directory(directory: PathBuf) -> Self {
        Self { directory, variables: None }
    }

    /// This process's, for another to use later.
    pub fn capture() -> std::io::Result<Self> {
        let variables = names().filter_map(|name| Some((name.into(), env::var(name).ok()?))).collect();
        Ok(Self { directory: env::current_dir()?, variables: Some(variables) })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        self.variables.as_ref().map_or_else(|| env::var_os(name), |own| own.get(name).map(OsString::from))
    }

    /// All but the flags that nvcc would read from it.
    pub(crate) fn apply(&self, command: &mut Command) {
        for name in names() {
            match self.variable(name).filter(|_| !FLAG_VARIABLES.contains(&name)) {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if !self.directory.as_os_str().is_empty() {
            command.current_dir(&self.directory);
        }
    }

    pub(crate) fn add_to(&self, key: Key) -> Key {
        let settings: Vec<OsString> = SETTINGS.iter().map(|name| self.variable(name).unwrap_or_default()).collect();
        // Paths in line tables, in `__FILE__` and in internal names all depend on the working folder.
        let directory = env::current_dir().unwrap_or_default().join(&self.directory);
        key.texts(&settings).text(directory.components().as_path())
    }
}
