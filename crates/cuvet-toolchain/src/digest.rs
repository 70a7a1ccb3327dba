//! Hashes of files and of cache keys.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha2::{Digest, Sha256};

pub(crate) fn sha256_of_file(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// All that a result depends on. Each part goes in with its length, so that no two lists of parts collide.
#[derive(Clone, Debug)]
pub(crate) struct Key(Sha256);

impl Key {
    pub(crate) fn new(purpose: &str) -> Self {
        Self(Sha256::new()).text(purpose)
    }

    pub(crate) fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.update(bytes.len().to_le_bytes());
        self.0.update(bytes);
        self
    }

    pub(crate) fn text(self, text: impl AsRef<OsStr>) -> Self {
        self.bytes(text.as_ref().as_bytes())
    }

    pub(crate) fn texts(self, texts: &[impl AsRef<OsStr>]) -> Self {
        texts.iter().fold(self.bytes(&texts.len().to_le_bytes()), Self::text)
    }

    /// A tool is too large to hash on every run. Any write to it, or swap of it, moves its inode's change time.
    pub(crate) fn tool(self, path: &Path) -> Self {
        let stamp = fs::metadata(path).map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        self.text(path).text(format!("{:?}", stamp.ok()))
    }

    pub(crate) fn hex(&self) -> String {
        format!("{:x}", self.0.clone().finalize())
    }
}
