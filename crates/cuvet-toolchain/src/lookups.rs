//! The places where a tool may have looked for a file. A result is stale once one of them gains or loses its file.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Each of the names in each of the folders.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Lookups {
    pub(crate) folders: BTreeSet<PathBuf>,
    pub(crate) names: BTreeSet<PathBuf>,
}

impl Lookups {
    /// The files that are there now. Most are not, so a folder is listed once instead of being asked for every name.
    pub(crate) fn found(&self) -> Vec<PathBuf> {
        let heads: Vec<_> = self.names.iter().map(|name| (name, name.components().next())).collect();
        let in_folder = |folder: &PathBuf| {
            let listing = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
            let entries: HashSet<OsString> = listing.map(|entry| entry.file_name()).collect();
            let may_exist = heads.iter().filter(|(_, head)| match head {
                Some(Component::Normal(head)) => entries.contains(*head),
                _ => true,
            });
            may_exist.map(|(name, _)| folder.join(name)).filter(|path| path.is_file()).collect::<Vec<_>>()
        };
        self.folders.iter().flat_map(in_folder).collect()
    }
}
