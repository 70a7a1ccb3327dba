//! The records on disk: for each key, a file with the last few compilations that made code with that key.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuvet_toolchain::{CompileCommand, Home, Result, touch, write_whole};
use serde::{Deserialize, Serialize};

use crate::host_code::HostCode;

/// Copies of a project make the same code.
const MOST_FOR_A_KEY: usize = 8;

/// One output of one run of a compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Its file is the first of `files`.
    pub(crate) command: CompileCommand,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) started: SystemTime,
    /// Whether the command gives all the output's device code again, as one module.
    pub(crate) is_exact: bool,
    pub(crate) host_code: Option<HostCode>,
}

impl Record {
    pub(crate) fn commands(&self) -> impl Iterator<Item = CompileCommand> {
        self.files.iter().map(|file| CompileCommand { file: file.clone(), ..self.command.clone() })
    }
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The key of PTX that is a file of its own.
pub(crate) fn key_of_ptx(text: &str) -> u64 {
    hash(text.trim_matches(|letter: char| letter.is_whitespace() || letter == '\0'))
}

pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn of_device_code(home: &Home) -> Self {
        Self(home.root().join("cache/device-code"))
    }

    pub(crate) fn of_host_code(home: &Home) -> Self {
        Self(home.root().join("cache/host-code"))
    }

    fn path(&self, key: u64) -> PathBuf {
        self.0.join(format!("{key:016x}"))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = u64> {
        let entries = std::fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.filter_map(|entry| u64::from_str_radix(entry.file_name().to_str()?, 16).ok())
    }

    /// The newest first, and only those whose sources are still there.
    fn read(&self, key: u64) -> Vec<Record> {
        let bytes = std::fs::read(self.path(key)).unwrap_or_default();
        let mut records: Vec<Record> = serde_json::from_slice(&bytes).unwrap_or_default();
        records.retain(|record| record.files.iter().all(|file| file.is_file()));
        records
    }

    pub(crate) fn add(&self, key: u64, record: &Record) -> Result<()> {
        let mut records = self.read(key);
        records.retain(|old| old.files != record.files || old.command.arguments != record.command.arguments);
        records.truncate(MOST_FOR_A_KEY - 1);
        records.insert(0, record.clone());
        // A path that is not UTF-8 cannot be stored, and its code then goes without a record.
        serde_json::to_vec(&records).map_or(Ok(()), |json| write_whole(&self.path(key), json))
    }

    /// The likeliest first, for code that is in `binary`.
    pub(crate) fn find(&self, key: u64, binary: &Path) -> Vec<Record> {
        touch(&self.path(key));
        let mut records = self.read(key);
        let nearness = |record: &Record| {
            record.command.environment.directory.iter().zip(binary).take_while(|(one, other)| one == other).count()
        };
        records.sort_by_key(|record| std::cmp::Reverse((nearness(record), record.is_exact)));
        records
    }
}
