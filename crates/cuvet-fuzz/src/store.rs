//! The files of a campaign's folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use cuvet_toolchain::{IoContext, write_whole};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub(crate) fn write_json(path: &Path, content: impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(&Stored { format: FORMAT, content }).map_err(io::Error::from);
    Ok(write_whole(path, json.cannot("write", path)? + "\n")?)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = &cuvet_report::read_text_up_to(path, LARGEST_FILE).cannot("read", path)?;
    let damaged = |error| format!("{} is damaged: {error}", path.display());
    match serde_json::from_str::<Stored<()>>(text).map_err(damaged).map(|stored| stored.format) {
        Ok(FORMAT) => serde_json::from_str(text).map_err(damaged),
        Ok(other) => Err(format!("{} has format {other}, and this cuvet reads format {FORMAT}", path.display())),
        Err(why) => Err(why),
    }
    .map_err(Error::Unsuitable)
}

/// Keeps other cuvets out of `folder` until the result is dropped.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(".lock");
    fs::create_dir_all(folder).cannot("create", folder)?;
    let file = File::create(&path).cannot("write", &path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::Unsuitable(format!("another cuvet is at work in {}; name another folder", folder.display())))
        }
        // A cluster's file system may have no locks.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}
