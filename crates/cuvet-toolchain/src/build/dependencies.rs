//! The headers that a compilation read.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Family;
use crate::error::{IoContext, Result};

/// Makes `command` list its headers in `file`.
pub(super) fn request(family: Family, command: &mut Command, file: &Path) {
    match family {
        Family::Nvcc => command.args(["-MD", "-MT", "target", "-MF"]).arg(file),
        // With -MD the host pass would overwrite the device pass's list; this one is appended to.
        Family::Clang => command.env("CC_PRINT_HEADERS", "1").env("CC_PRINT_HEADERS_FILE", file),
    };
}

pub(super) fn read(family: Family, file: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read(file).cannot("read the list of headers", file)?;
    let mut paths = match family {
        Family::Nvcc => split(listing.splitn(2, |byte| *byte == b':').last().unwrap_or_default(), b" \t\n"),
        Family::Clang => split(&listing, b"\n"),
    };
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Splits at each of `separators` that no backslash protects.
fn split(listing: &[u8], separators: &[u8]) -> Vec<PathBuf> {
    let mut names = vec![Vec::new()];
    let mut bytes = listing.iter().copied();
    while let Some(byte) = bytes.next() {
        let literal = match byte {
            b'\\' => bytes.next().filter(|next| *next != b'\n'),
            _ => Some(byte).filter(|byte| !separators.contains(byte)),
        };
        match (literal, names.last_mut()) {
            (Some(byte), Some(name)) => name.push(byte),
            _ => names.push(Vec::new()),
        }
    }
    names.into_iter().filter(|name| !name.is_empty()).map(|name| OsString::from_vec(name).into()).collect()
}
