//! Parts of the CUDA toolkit that few programs need. Each is a package of its own, which is linked into a pinned nvcc's
//! folder once it is needed.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Package;
use super::pins::Registry;
use crate::Home;
use crate::error::{IoContext, Result};

const CONDA_TREE: &str = "targets/x86_64-linux";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The headers of NVRTC and the math libraries, and stubs to link against.
    Dev,
    Nvrtc,
    /// The header of NVML, and a stub.
    Nvml,
}

impl Part {
    /// The part for want of which a compiler or linker has failed.
    pub(crate) fn missed(complaint: &str) -> Option<Self> {
        const LIBRARIES: [&str; 6] = ["cublas", "curand", "cufft", "cusparse", "cusolver", "nvrtc"];
        const MISSING: [&str; 4] = ["No such file", "file not found", "cannot find -l", "unable to find library"];
        let has_any = |line: &str, words: &[&str]| words.iter().any(|word| line.contains(word));
        let lacks = |names: &[&str]| complaint.lines().any(|line| has_any(line, &MISSING) && has_any(line, names));
        lacks(&LIBRARIES).then_some(Self::Dev).or_else(|| lacks(&["nvml.h", "nvidia-ml"]).then_some(Self::Nvml))
    }
}

impl Package {
    /// The folder of a CUDA package that holds `include` and `lib`.
    pub fn tree(&self, home: &Home) -> PathBuf {
        match self.pins.first().map(|pin| pin.registry) {
            Some(Registry::Conda) => self.path(home).join(CONDA_TREE),
            _ => self.path(home),
        }
    }

    /// The release of `part` that goes with this nvcc: its own, or else the latest before it.
    pub fn part(&self, part: Part) -> Option<&'static Self> {
        let tool = match part {
            Part::Dev => "cuda-dev",
            Part::Nvrtc => "nvrtc",
            Part::Nvml => "nvml",
        };
        Self::all().iter().rfind(|other| other.tool() == tool && other.version() <= self.version())
    }

    /// Installs this nvcc and `part`, unless they are there. Gives whether the part is new to it.
    pub fn add(&self, home: &Home, part: Part) -> Result<bool> {
        let Some(package) = self.part(part) else { return Ok(false) };
        let mark = self.install(home)?.join(format!("has-{}", package.tool()));
        if mark.exists() {
            return Ok(false);
        }
        // Several homes may share their toolchains through a link, and this one may go first.
        let installed = package.install(home)?;
        let installed = installed.canonicalize().cannot("find", &installed)?;
        let folders: &[&str] = if part == Part::Nvrtc { &["lib"] } else { &["include", "lib/stubs"] };
        for folder in folders {
            let (from, to) = (installed.join(CONDA_TREE).join(folder), self.tree(home).join(folder));
            link_files(&from, &to).cannot("write in", &to)?;
        }
        link(&installed, &mark).cannot("write", &mark).map(|()| true)
    }
}

fn link_files(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| entry.and_then(|entry| link(&entry.path(), &to.join(entry.file_name()))))
}

/// Whatever is there stays, unless it is a link that leads nowhere. Other cuvets may be making the same link.
pub(crate) fn link(target: &Path, path: &Path) -> io::Result<()> {
    if !path.exists() && path.read_link().is_ok_and(|old| old != target) {
        _ = fs::remove_file(path);
    }
    symlink(target, path)
        .or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_nvcc_has_parts_of_its_own_major_release() {
        for nvcc in Package::all().iter().filter(|package| package.tool() == "nvcc") {
            for part in [Part::Dev, Part::Nvrtc] {
                assert_eq!(nvcc.part(part).unwrap().version()[..2], nvcc.version()[..2]);
            }
        }
        assert_eq!(Package::named("nvcc@12.6").unwrap().part(Part::Nvrtc).unwrap().name(), "nvrtc@12.6");
    }
}
