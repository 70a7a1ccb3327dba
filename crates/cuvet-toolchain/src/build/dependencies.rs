//! The headers that a compilation read, and those that it may have looked for.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Family;
use crate::error::{IoContext, Result};
use crate::lookups::Lookups;

/// Makes `command` list its headers in `file`.
pub(super) fn request(family: Family, command: &mut Command, file: &Path) {
    match family {
        Family::Nvcc => command.args(["-MD", "-MT", "target", "-MF"]).arg(file),
        // With -MD the host pass would overwrite the device pass's list; this one is appended to.
        Family::Clang => command.env("CC_PRINT_HEADERS", "1").env("CC_PRINT_HEADERS_FILE", file),
    };
}

/// The compiler ran in `directory`.
pub(super) fn read(family: Family, file: &Path, directory: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read(file).cannot("read the list of headers", file)?;
    let mut paths = match family {
        Family::Nvcc => split(listing.splitn(2, |byte| *byte == b':').last().unwrap_or_default(), b" \t\n"),
        Family::Clang => split(&listing, b"\n"),
    };
    paths.sort();
    paths.dedup();
    Ok(paths.into_iter().map(|path| directory.join(path)).collect())
}

/// Compilers list only the headers that they found, so this errs towards too many: every name that leads to one of the
/// `files` or that a directive or an argument quotes, in the `search_path` and beside each file. What is `installed`
/// never changes.
pub(super) fn lookups(files: &[PathBuf], search_path: &[PathBuf], arguments: &[OsString], installed: &Path) -> Lookups {
    let own = || files.iter().filter(|file| !file.starts_with(installed));
    let beside = own().filter_map(|file| file.parent());
    let mut folders: BTreeSet<PathBuf> =
        search_path.iter().map(PathBuf::as_path).chain(beside).map(PathBuf::from).collect();
    let from_folders = |file: &PathBuf| -> Vec<PathBuf> {
        let above = file.ancestors().skip(1).filter(|folder| folders.contains(*folder));
        above.filter_map(|folder| Some(file.strip_prefix(folder).ok()?.into())).collect()
    };
    let mut names: BTreeSet<PathBuf> = files.iter().flat_map(from_folders).collect();
    names.extend(arguments.iter().flat_map(|word| quoted(&word.to_string_lossy().replace('\\', ""))));
    for text in own().filter_map(|file| fs::read(file).ok()) {
        let text = String::from_utf8_lossy(&text).replace("\\\r\n", "").replace("\\\n", "");
        names.extend(text.lines().filter(|line| line.trim_start().starts_with('#')).flat_map(quoted));
    }
    // The cache could not store another path.
    folders.retain(|folder| !folder.starts_with(installed) && folder.to_str().is_some());
    Lookups { folders, names }
}

/// Whatever stands between quotes or angle brackets.
fn quoted(line: &str) -> Vec<PathBuf> {
    let in_brackets = line.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0));
    line.split('"').skip(1).step_by(2).chain(in_brackets).filter(|name| !name.is_empty()).map(PathBuf::from).collect()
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
