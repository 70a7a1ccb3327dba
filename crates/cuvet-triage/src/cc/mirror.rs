//! A toolkit made of links to the real one, but for its ptxas and fatbinary. nvcc ignores what is merely first on `PATH`.

use std::fs;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use cuvet_toolchain::{IoContext, Toolchain};
use rustc_hash::FxBuildHasher;

use crate::{Error, Result};

const PROFILE: &str = "nvcc.profile";
pub(super) const PTXAS: &str = "ptxas";
pub(super) const FATBINARY: &str = "fatbinary";
/// On the `PATH` of what nvcc runs.
pub(super) const REAL_FATBINARY: &str = "real-fatbinary";
const STAND_INS: [&str; 2] = [PTXAS, FATBINARY];

/// The mirror's nvcc. Its path is stable, since build systems record it.
pub(super) fn nvcc(toolchain: &Toolchain, cuvet: &Path) -> Result<PathBuf> {
    let program = toolchain.compiler_path();
    let beside =
        [program.to_owned(), fs::canonicalize(program).cannot("find", program)?, toolchain.ptxas().path().into()];
    let bin = beside.iter().filter_map(|tool| tool.parent()).find(|bin| bin.join(PROFILE).is_file());
    let bin = bin.ok_or_else(|| Error::Unsuitable(format!("there is no {PROFILE} beside {}", program.display())))?;
    let profile = fs::read_to_string(bin.join(PROFILE)).cannot("read", &bin.join(PROFILE))?;
    let name = format!("{:016x}", FxBuildHasher.hash_one((bin, cuvet, &profile, STAND_INS)));
    let mirror = toolchain.home().folder("mirrors")?.join(name);
    if !mirror.exists() {
        let scratch = toolchain.home().scratch()?;
        let draft = scratch.path().join("mirror");
        fill(&draft, bin, &profile, cuvet).cannot("write in", &draft)?;
        // Another build may have got there first.
        fs::rename(&draft, &mirror)
            .or_else(|error| mirror.exists().then_some(()).ok_or(error))
            .cannot("create", &mirror)?;
    }
    Ok(mirror.join("bin/nvcc"))
}

fn fill(mirror: &Path, bin: &Path, profile: &str, cuvet: &Path) -> io::Result<()> {
    let link_all = |from: &Path, to: &Path, except: &[&str]| {
        fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            if except.iter().any(|own| name == *own) { Ok(()) } else { symlink(from.join(&name), to.join(&name)) }
        })
    };
    fs::create_dir_all(mirror.join("bin"))?;
    link_all(&bin.join(".."), mirror, &["bin"])?;
    link_all(bin, &mirror.join("bin"), &[PTXAS, FATBINARY, PROFILE])?;
    symlink(bin.join(FATBINARY), mirror.join("bin").join(REAL_FATBINARY))?;
    STAND_INS.iter().try_for_each(|tool| symlink(cuvet, mirror.join("bin").join(tool)))?;
    // Headers keep their real paths, which `__FILE__` puts into device code.
    let profile = profile.replace("$(_HERE_)", &bin.to_string_lossy());
    fs::write(mirror.join("bin").join(PROFILE), profile + "\nPATH += $(_HERE_):\n")
}
