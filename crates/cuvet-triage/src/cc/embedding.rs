//! What nvcc runs in place of fatbinary. A driver that compiles embedded PTX would meet ptxas's fault again, so that
//! PTX gets the barriers of every target. The files that ptxas reads stay as they are.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::hash::BuildHasher;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_toolchain::{IoContext, write_whole};
use rustc_hash::FxBuildHasher;

use super::barrier::{self, Site};
use super::{Invocation, mirror};
use crate::Result;
use crate::ptx::Listing;

/// Where the barriers for this PTX are kept. `compute_90` and `compute_90a` often differ only in their target.
fn folder_of(scratch: &Path, ptx: &str) -> PathBuf {
    let lines: Vec<&str> = ptx.lines().filter(|line| !line.starts_with(".target")).collect();
    scratch.join(format!("{:016x}", FxBuildHasher.hash_one(lines)))
}

/// Leaves one target's barriers for the fatbinary of the same build.
pub(super) fn pass_on(scratch: &Path, ptx: &str, sites: &[Site]) -> Result<()> {
    let json = serde_json::to_string(sites).unwrap_or_default();
    Ok(write_whole(&folder_of(scratch, ptx).join(format!("{:016x}", FxBuildHasher.hash_one(&json))), json)?)
}

/// A copy of the PTX with the barriers that were left for it, if there are any.
fn with_barriers(scratch: &Path, file: &Path, ptx: &str) -> Result<Option<PathBuf>> {
    let folder = folder_of(scratch, ptx);
    let lists = fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(|entry| fs::read(entry.path()).ok());
    let sites: BTreeSet<Site> =
        lists.flat_map(|json| serde_json::from_slice::<Vec<_>>(&json).unwrap_or_default()).collect();
    if sites.is_empty() {
        return Ok(None);
    }
    let (listing, copy) =
        (Listing::new(ptx)?, folder.with_extension("copies").join(file.file_name().unwrap_or_default()));
    write_whole(&copy, barrier::insert(&listing, &listing.lines(), &Vec::from_iter(sites)))?;
    Ok(Some(copy))
}

/// Returns only if the real one cannot be run.
pub(super) fn stand_in_for_fatbinary(invocation: &Invocation, arguments: &[OsString]) -> Result<u8> {
    let has = |kind: &str| arguments.iter().any(|word| word.to_string_lossy().contains(&format!("kind={kind},")));
    let (mut command, mut has_kernels) = (Command::new(mirror::REAL_FATBINARY), false);
    for argument in arguments {
        let image =
            argument.to_str().filter(|word| word.contains("kind=ptx,")).and_then(|word| word.split_once(",file="));
        let Some((facts, file)) = image.map(|(facts, file)| (facts, Path::new(file))) else {
            command.arg(argument);
            continue;
        };
        let ptx = String::from_utf8_lossy(&fs::read(file).cannot("read", file)?).into_owned();
        has_kernels |= ptx.contains(".entry");
        let copy = with_barriers(&invocation.scratch, file, &ptx)?;
        command.arg(format!("{facts},file={}", copy.as_deref().unwrap_or(file).display()));
    }
    if has("nvvm") {
        eprintln!("cuvet: not checked: kernels that are optimised at link time, which ptxas never sees");
    } else if has_kernels && !has("elf") {
        eprintln!("cuvet: not checked: kernels that are built only to PTX, which the driver will compile");
    }
    Ok(Err(command.arg0(mirror::FATBINARY).exec()).cannot("run", Path::new(mirror::FATBINARY))?)
}
