//! Results of tools, stored by content.
//!
//! A key leads to an entry, which names the output's hash and the other files that were read on the way.
//! Both appear by renaming and are checked when read, so a damaged entry is only a miss.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::digest::{Key, sha256_of_file};
use crate::error::{Error, IoContext, Result, Tool};
use crate::lookups::Lookups;
use crate::{Home, shortage, write_whole};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct CacheEntry {
    format: u32,
    sha256: String,
    file_name: PathBuf,
    warnings: String,
    dependencies: Vec<(PathBuf, String)>,
    #[serde(default)]
    lookups: Lookups,
    #[serde(default)]
    found: Vec<PathBuf>,
}

/// What a tool left in its scratch folder.
#[derive(Default)]
pub(crate) struct Made {
    pub(crate) file: PathBuf,
    pub(crate) warnings: String,
    /// Files that it read and that the key does not cover.
    pub(crate) dependencies: Vec<PathBuf>,
    pub(crate) lookups: Lookups,
}

pub(crate) struct Stored {
    pub(crate) file: PathBuf,
    pub(crate) warnings: String,
    /// What it was made from, but for what cuvet has installed.
    dependencies: Vec<PathBuf>,
}

impl Stored {
    /// Whether all that it was made from has stood unchanged since `time`.
    pub(crate) fn predates(&self, time: SystemTime) -> bool {
        self.dependencies.iter().all(|path| predates(path, time))
    }

    pub(crate) fn bytes(&self) -> Result<Vec<u8>> {
        fs::read(&self.file).cannot("read", &self.file)
    }

    pub(crate) fn text(&self) -> Result<String> {
        Ok(String::from_utf8(self.bytes()?).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()))
    }
}

/// The stored file for `key`, or else the one that `make` writes in the scratch folder it is given.
pub(crate) fn file(home: &Home, key: &Key, make: impl FnOnce(&Path) -> Result<Made>) -> Result<Stored> {
    let entry_path =
        home.folder(home.cache_root().join("cache/entries"))?.join(key.clone().bytes(&FORMAT.to_le_bytes()).hex());
    if let Some(stored) = look_up(home, &entry_path) {
        [Some(&*entry_path), stored.file.parent()].into_iter().flatten().for_each(crate::housekeeping::touch);
        return Ok(stored);
    }
    let scratch = home.scratch()?;
    let started = change_time(scratch.path());
    let made = make(scratch.path()).map_err(|error| unless_short(error, scratch.path()))?;

    let sha256 = sha256_of_file(&made.file).cannot("read", &made.file)?;
    let file_name = PathBuf::from(made.file.file_name().unwrap_or_default());
    let file = home.folder(output_folder(home, &sha256))?.join(&file_name);
    fs::rename(&made.file, &file).cannot("write", &file)?;

    // A file saved while the tool ran may not be the one that it read, so such a result serves this run only.
    let settled = |path: PathBuf| {
        let hash = sha256_of_file(&path).ok()?;
        (change_time(&path)? <= started?).then_some((path, hash))
    };
    let installed = home.root().join("toolchains");
    let read: Vec<_> = made.dependencies.into_iter().filter(|path| !path.starts_with(&installed)).collect();
    let dependencies: Option<_> = read.iter().cloned().map(settled).collect();
    let found = made.lookups.found();
    let were_there = found.iter().all(|path| change_time(path) <= started);
    let entry = dependencies.filter(|_| were_there).map(|dependencies| CacheEntry {
        format: FORMAT,
        sha256: sha256.clone(),
        file_name,
        warnings: made.warnings.clone(),
        dependencies,
        lookups: made.lookups,
        found,
    });
    if let Some(json) = entry.and_then(|entry| serde_json::to_vec(&entry).ok()) {
        write_whole(&entry_path, json)?;
    }
    Ok(Stored { file, warnings: made.warnings, dependencies: read })
}

/// A file of this name that holds `text`.
pub(crate) fn text_file(home: &Home, name: &str, text: &str) -> Result<PathBuf> {
    let stored = file(home, &Key::new(text), |scratch| {
        let file = scratch.join(name);
        fs::write(&file, text).cannot("write", &file)?;
        Ok(Made { file, ..Made::default() })
    })?;
    Ok(stored.file)
}

/// The stored value for `key`, or else the one that `make` returns.
pub(crate) fn value<T: Serialize + DeserializeOwned>(
    home: &Home,
    key: &Key,
    make: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    // The shape of a value belongs to this version of the code.
    let stored = file(home, &key.clone().text(env!("CARGO_PKG_VERSION")), |scratch| {
        let file = scratch.join("value.json");
        let json = serde_json::to_vec(&make(scratch)?).map_err(Into::into);
        json.and_then(|json| fs::write(&file, json)).cannot("write", &file)?;
        Ok(Made { file, ..Made::default() })
    })?;
    serde_json::from_slice(&stored.bytes()?).map_err(Into::into).cannot("read", &stored.file)
}

/// A tool may not notice that a write or an allocation failed. It or the next one then trips, through no fault of either.
fn unless_short(error: Error, scratch: &Path) -> Error {
    let folder = scratch.parent().unwrap_or(scratch);
    let (tool, want) = match &error {
        Error::Crashed(crash) => (crash.tool, shortage(folder)),
        Error::InvalidPtx { .. } => (Tool::Ptxas, shortage(folder)),
        Error::Rejected { tool, .. } => (*tool, shortage::full_disk(folder)),
        _ => return error,
    };
    match want {
        Some(want) => Error::Aborted { tool, reason: format!("{want}, which may be why: {error}") },
        None => error,
    }
}

fn look_up(home: &Home, entry_path: &Path) -> Option<Stored> {
    let entry: CacheEntry = serde_json::from_slice(&fs::read(entry_path).ok()?).ok()?;
    let file = output_folder(home, &entry.sha256).join(&entry.file_name);
    let holds = |path: &Path, hash: &str| sha256_of_file(path).is_ok_and(|found| found == hash);
    let valid = entry.format == FORMAT
        && entry.dependencies.iter().all(|(path, hash)| holds(path, hash))
        && entry.lookups.found() == entry.found
        && holds(&file, &entry.sha256);
    let dependencies = entry.dependencies.into_iter().map(|(path, _)| path).collect();
    valid.then_some(Stored { file, warnings: entry.warnings, dependencies })
}

fn output_folder(home: &Home, sha256: &str) -> PathBuf {
    home.cache_root().join("cache/files").join(sha256)
}

/// Whether the file has stood unchanged since `time`.
pub(crate) fn predates(path: &Path, time: SystemTime) -> bool {
    let limit = time.duration_since(UNIX_EPOCH).map(|since| (since.as_secs() as i64, since.subsec_nanos().into()));
    change_time(path).zip(limit.ok()).is_some_and(|(changed, limit)| changed < limit)
}

fn change_time(path: &Path) -> Option<(i64, i64)> {
    fs::metadata(path).ok().map(|file| (file.ctime(), file.ctime_nsec()))
}
