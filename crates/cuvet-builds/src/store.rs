//! The records on disk: for each key, a file with the last few compilations that made code with that key.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuvet_toolchain::{CompileCommand, Home, Result, touch, write_whole};
use object::{Object, ObjectSymbol, ReadCache, ReadRef, SymbolKind};
use serde::{Deserialize, Serialize};

use crate::host_code::HostCode;

/// Copies of a project make the same code.
const MOST_FOR_A_KEY: usize = 16;

/// One output of one run of a compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Its file is the first of `files`.
    pub(crate) command: CompileCommand,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) output: PathBuf,
    /// See [`marks_in`].
    pub(crate) marks: Vec<String>,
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

/// What tells one run of nvcc from another that made the same code: each object's symbol table names a temporary file.
pub(crate) fn marks_in<'a>(binary: impl ReadRef<'a>) -> Vec<String> {
    let Ok(file) = object::File::parse(binary) else { return Vec::new() };
    let names = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File).flat_map(|symbol| symbol.name());
    names.filter(|name| name.starts_with("tmpxft_")).map(String::from).collect()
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

    /// The newest first.
    pub(crate) fn read(&self, key: u64) -> Vec<Record> {
        serde_json::from_slice(&std::fs::read(self.path(key)).unwrap_or_default()).unwrap_or_default()
    }

    pub(crate) fn add(&self, key: u64, record: &Record) -> Result<()> {
        let mut records = self.read(key);
        records.retain(|old| old.output != record.output || old.marks != record.marks);
        records.truncate(MOST_FOR_A_KEY - 1);
        records.insert(0, record.clone());
        // A path that is not UTF-8 cannot be stored, and its code then goes without a record.
        serde_json::to_vec(&records).map_or(Ok(()), |json| write_whole(&self.path(key), json))
    }

    /// The likeliest first, for code that is in `binary`. Their sources are still there, unless they are surely its own.
    pub(crate) fn find(&self, key: u64, binary: &Path) -> Vec<Record> {
        let mut records = self.read(key);
        let Some(file) = std::fs::File::open(binary).ok().filter(|_| !records.is_empty()) else { return Vec::new() };
        touch(&self.path(key));
        let marks = marks_in(&ReadCache::new(file));
        let is_marked = |record: &Record| !record.marks.is_empty() && !marks.is_empty();
        records.retain(|record| !is_marked(record) || record.marks.iter().any(|mark| marks.contains(mark)));
        let is_its_own = |record: &Record| is_marked(record) || record.is_exact && record.output == binary;
        let (has_own, mut outputs) = (records.iter().any(is_its_own), HashSet::new());
        records
            .retain(|record| if has_own { is_its_own(record) } else { record.files.iter().all(|file| file.is_file()) });
        records.retain(|record| outputs.insert(record.output.clone()));
        let nearness = |record: &Record| {
            record.command.environment.directory.iter().zip(binary).take_while(|(one, other)| one == other).count()
        };
        records.sort_by_key(|record| std::cmp::Reverse((nearness(record), record.is_exact)));
        records
    }
}
