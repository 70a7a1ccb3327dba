//! Keeps the home folder within bounds: what runs leave behind, and the size of the cache.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::Home;
use crate::error::{Error, IoContext, Result};

const LIMIT_VARIABLE: &str = "CUVET_CACHE_MEGABYTES";
const DEFAULT_MEGABYTES: u64 = 5000;
/// Whatever is in one of these can be made again, and can go without the others.
const FOLDERS: [&str; 6] =
    ["cache/entries", "cache/files", "cache/lint", "cache/device-code", "cache/host-code", "guest/origins"];
/// Another cuvet may still be about to read what it used this recently.
const IN_USE_FOR: Duration = Duration::from_secs(60 * 60);
/// A scratch folder of this age was left by a cuvet that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
const HEARTBEAT: Duration = Duration::from_secs(60 * 60);
/// A cache with this much room goes unmeasured for so long.
const HEADROOM: u64 = 1 << 27;
const TRUSTED_FOR: Duration = Duration::from_secs(10 * 60);

/// Held while a run may use the cache.
pub struct CacheUse {
    home: Home,
    lock: File,
    limit: u64,
}

struct Item {
    path: PathBuf,
    used: SystemTime,
    bytes: u64,
}

impl Home {
    /// In bytes.
    pub fn cache_limit() -> Result<u64> {
        Ok(crate::home::number_from_env(LIMIT_VARIABLE)?.unwrap_or(DEFAULT_MEGABYTES) * 1_000_000)
    }

    pub fn cache_bytes(&self) -> u64 {
        self.cached_items().iter().map(|item| item.bytes).sum()
    }

    /// If no other run uses the home, this also removes the scratch folders that were abandoned.
    pub fn use_cache(&self) -> Result<CacheUse> {
        let (limit, (lock, path)) = (Self::cache_limit()?, self.cache_lock()?);
        let age = |path: &Path| modified(path)?.elapsed().ok();
        let old: Vec<_> = self.scratch_of("").filter(|path| age(path) > Some(ABANDONED_AFTER)).collect();
        if !old.is_empty() && lock.try_lock().is_ok() {
            old.iter().for_each(|path| _ = remove(path));
            lock.unlock().cannot("unlock", &path)?;
        }
        lock.lock_shared().cannot("lock", &path)?;
        Ok(CacheUse { home: self.clone(), lock, limit })
    }

    /// Toolchains and saved launches stay.
    pub fn clear_cache(&self) -> Result<()> {
        let (lock, _) = self.cache_lock()?;
        lock.try_lock().map_err(|_| Error::Usage("another cuvet is using the cache; try again once it ends".into()))?;
        let items = self.cached_items().into_iter().map(|item| item.path);
        items.chain(self.scratch_of("")).try_for_each(|path| remove(&path).cannot("remove", &path))
    }

    /// Removes what the run with this [name](crate::RUN_VARIABLE) had no chance to.
    pub fn remove_scratch_of(&self, run: &str) {
        self.scratch_of(run).for_each(|path| _ = remove(&path));
    }

    /// Keeps a run's scratch folders from looking abandoned for as long as this process lives. On a cluster's file
    /// system, another node may not see the lock of [`Self::use_cache`].
    pub fn keep_scratch_of(&self, run: &str) {
        let (home, run) = (self.clone(), run.to_owned());
        _ = thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(HEARTBEAT);
                home.scratch_of(&run).for_each(|path| touch(&path));
            }
        });
    }

    fn scratch_of(&self, run: &str) -> impl Iterator<Item = PathBuf> {
        let is_its = move |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(run));
        children(&self.root().join("scratch")).filter(is_its)
    }

    fn cache_lock(&self) -> Result<(File, PathBuf)> {
        let path = self.folder("locks")?.join("cache");
        Ok((self.writing(File::create(&path), &path)?, path))
    }

    fn cached_items(&self) -> Vec<Item> {
        let item = |path: PathBuf| Some(Item { used: modified(&path)?, bytes: bytes_in(&path), path });
        FOLDERS.iter().flat_map(|folder| children(&self.root().join(folder))).filter_map(item).collect()
    }
}

impl CacheUse {
    /// Ends the use. If the cache is over its limit, what was used longest ago goes until a fifth of that is free.
    pub fn trim(self) {
        let record = self.home.root().join("cache/size");
        if self.is_surely_small(&record) {
            return;
        }
        let is_alone = self.lock.unlock().is_ok() && self.lock.try_lock().is_ok();
        let mut items = self.home.cached_items();
        let mut total: u64 = items.iter().map(|item| item.bytes).sum();
        let goal = if total > self.limit { self.limit / 5 * 4 } else { total };
        items.sort_by_key(|item| item.used);
        for item in items.iter().filter(|item| is_alone || item.used.elapsed().is_ok_and(|age| age > IN_USE_FOR)) {
            if total > goal && remove(&item.path).is_ok() {
                total -= item.bytes;
            }
        }
        _ = fs::write(record, total.to_string());
    }

    /// Measuring a large cache takes longer than a run that finds all it needs there.
    fn is_surely_small(&self, record: &Path) -> bool {
        let recorded = fs::read_to_string(record).ok().and_then(|text| text.parse::<u64>().ok());
        let Some((bytes, measured)) = recorded.zip(modified(record)) else { return false };
        let has_grown = FOLDERS.iter().any(|folder| modified(&self.home.root().join(folder)) >= Some(measured));
        let is_recent = measured.elapsed().is_ok_and(|age| age < TRUSTED_FOR);
        if has_grown { is_recent && bytes + HEADROOM <= self.limit } else { bytes <= self.limit }
    }
}

/// Marks a cached file or folder as just used.
pub fn touch(path: &Path) {
    _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|found| found.modified()).ok()
}

/// On disk.
fn bytes_in(path: &Path) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    found.blocks() * 512 + if found.is_dir() { children(path).map(|child| bytes_in(&child)).sum() } else { 0 }
}

fn remove(path: &Path) -> std::io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_scratch_folder_goes_only_once_no_run_is_left() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path(), crate::Mirrors::from_env()).unwrap();
        let (long_run, old, new) = (home.use_cache().unwrap(), home.scratch().unwrap(), home.scratch().unwrap());
        File::open(old.path()).unwrap().set_modified(SystemTime::now() - 2 * ABANDONED_AFTER).unwrap();
        home.use_cache().unwrap().lock.unlock().unwrap();
        assert!(old.path().exists());
        long_run.lock.unlock().unwrap();
        home.use_cache().unwrap();
        assert!(!old.path().exists() && new.path().exists());
    }
}
