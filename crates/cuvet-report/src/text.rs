//! Files that people write, whatever they saved them with.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) const LARGEST_FILE: u64 = 64 << 20;

/// A byte-order mark decides the encoding. Without one it is UTF-8, and bytes that are not become U+FFFD.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_up_to(path, LARGEST_FILE)
}

pub fn read_text_up_to(path: &Path, most_bytes: u64) -> io::Result<String> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A device or a pipe has no length, and may have no end.
    if file.metadata()?.len() > most_bytes || file.take(most_bytes + 1).read_to_end(&mut bytes)? as u64 > most_bytes {
        return Err(io::Error::other(format!("it is larger than {} MiB", most_bytes >> 20)));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}
