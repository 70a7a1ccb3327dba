//! Turns a name or a path into a compiler that is ready to use.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::build::plan::Plan;
use crate::digest::Key;
use crate::error::{Error, Result, Tool};
use crate::flags::{Flags, Kind};
use crate::host_compiler::{HostCompiler, joined};
use crate::{Arch, Disassembler, Home, Package, Part, Ptxas, cache, process};

/// Used when nothing is asked for and no nvcc is on `PATH`.
pub const DEFAULT_TOOLCHAIN: &str = "nvcc@13.0";

/// Set while a compiler is asked for its version. A cuvet that stands in for nvcc then answers with its own name.
pub const PROBE_VARIABLE: &str = "CUVET_ASKS_VERSION";

const CLANG_STAND_INS: &str = "share/cuvet/include";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    Nvcc,
    Clang,
}

impl Family {
    pub(crate) fn tool(self) -> Tool {
        match self {
            Self::Nvcc => Tool::Nvcc,
            Self::Clang => Tool::Clang,
        }
    }
}

/// Which compiler is meant. Working that out installs nothing.
pub(crate) enum Choice {
    Pinned(&'static Package),
    /// The user's own nvcc or clang.
    Own(PathBuf),
}

impl Choice {
    pub(crate) fn named(with: Option<&str>) -> Option<String> {
        with.map(String::from).or_else(|| env::var("CUVET_WITH").ok().filter(|name| !name.is_empty()))
    }

    pub(crate) fn of(home: &Home, with: Option<&str>) -> Result<Self> {
        let Some(name) = Self::named(with).filter(|name| name != "nvcc") else {
            let mut on_path = process::find_all_from("".as_ref(), &env::var_os("PATH").unwrap_or_default(), "nvcc");
            return match on_path.find(|nvcc| !matches!(identify(home, nvcc), Err(Error::IsCuvet(_)))) {
                Some(nvcc) => Ok(Self::Own(nvcc)),
                None => Package::named(DEFAULT_TOOLCHAIN).map(Self::Pinned),
            };
        };
        let path = Path::new(&name);
        if name.contains('@') && !name.contains('/') {
            Package::named(&name).map(Self::Pinned)
        } else if let Some(program) = process::find_on_path(&name) {
            Ok(Self::Own(program))
        } else if name.contains('/') || path.exists() {
            let inside = ["bin/nvcc", "nvcc", "bin/clang++", "clang++"].map(|name| path.join(name));
            let mut candidates = [path.to_owned()].into_iter().chain(inside);
            let program = candidates.find_map(|program| process::find_on_path(Path::new(".").join(program)));
            let reason =
                if path.exists() { "it is no compiler, and holds no nvcc or clang++" } else { "it does not exist" };
            program.map(Self::Own).ok_or_else(|| Error::ToolMissing { name: name.clone(), reason: reason.into() })
        } else {
            Package::named(&name).map(Self::Pinned)
        }
    }
}

/// How to start a compiler.
#[derive(Debug)]
pub(crate) struct Driver {
    pub(crate) home: Home,
    pub(crate) family: Family,
    pub(crate) program: PathBuf,
    /// What a pinned compiler needs to find its parts.
    pub(crate) arguments: Vec<OsString>,
    /// `None` for the user's own compiler, which knows its own.
    pub(crate) host: Option<HostCompiler>,
}

/// A CUDA compiler with its ptxas. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Toolchain(Arc<Resolved>);

#[derive(Debug)]
struct Resolved {
    name: String,
    driver: Driver,
    version: String,
    ptxas: Ptxas,
    ptxas_version: String,
}

impl Toolchain {
    /// The toolchain for `--with`, installed if need be: a pinned name, or the path of a compiler or a toolkit.
    /// With `None`: `CUVET_WITH`, else the nvcc on `PATH`, else [`DEFAULT_TOOLCHAIN`].
    pub fn resolve(home: &Home, with: Option<&str>) -> Result<Self> {
        Self::resolve_for(home, with, &[])
    }

    /// [`Self::resolve`], for a build with `flags`, which may tell the user's own clang where CUDA is.
    pub fn resolve_for(home: &Home, with: Option<&str>, flags: &[String]) -> Result<Self> {
        match Choice::of(home, with)? {
            Choice::Pinned(package) => Self::pinned(home, package),
            Choice::Own(program) => match Self::at_path(home, program, flags) {
                // A build that names `cuvet cc` runs the nvcc which that finds.
                Err(Error::IsCuvet(_)) if with.is_some() => Self::resolve_for(home, None, flags),
                toolchain => toolchain,
            },
        }
    }

    /// A pinned compiler, installed along with all that it needs.
    pub fn pinned(home: &Home, package: &Package) -> Result<Self> {
        let (version, program) = (package.version(), package.program(home));
        let (family, arguments, host) = match package.tool() {
            "nvcc" => {
                show_nvvm_to_nvlink(&package.install(home)?);
                (Family::Nvcc, Vec::new(), HostCompiler::choose(home, newest_gcc_for_cuda(version))?)
            }
            "clang" | "libclang" => {
                let prefix = package.install(home)?;
                let cuda = package.cuda()?;
                let host = HostCompiler::choose(home, newest_gcc_for_cuda(cuda.version()))?;
                let mut arguments = pinned_clang_arguments(&prefix, &cuda.install(home)?, &host);
                // The offload driver that these versions use by default embeds no PTX, and the old one does.
                arguments.extend(
                    version.parse().is_ok_and(|major: u32| major >= 20).then(|| "--no-cuda-include-ptx=all".into()),
                );
                (Family::Clang, arguments, host)
            }
            _ => return Err(Error::Usage(format!("{} is not a CUDA compiler", package.name()))),
        };
        Self::probe(package.name().into(), Driver { home: home.clone(), family, program, arguments, host: Some(host) })
    }

    /// A pinned clang that reads this nvcc's headers, so that both see the same libraries.
    pub fn clang_beside(&self, package: &Package) -> Result<Self> {
        let program = fs::canonicalize(self.compiler_path()).unwrap_or_else(|_| self.compiler_path().into());
        let cuda = program.ancestors().nth(2).filter(|cuda| cuda_tree(cuda).join("nvvm/libdevice").is_dir());
        let (Some(cuda), Family::Nvcc) = (cuda, self.family()) else { return Self::pinned(self.home(), package) };
        let (home, prefix) = (self.home().clone(), package.install(self.home())?);
        let host = HostCompiler::choose(&home, newest_gcc_for_cuda(package.cuda()?.version()))?;
        let arguments = pinned_clang_arguments(&prefix, cuda, &host);
        let program = package.program(&home);
        Self::probe(package.name().into(), Driver { home, family: Family::Clang, program, arguments, host: Some(host) })
    }

    /// The user's own nvcc or clang, used as it is.
    fn at_path(home: &Home, program: PathBuf, flags: &[String]) -> Result<Self> {
        let (family, _) = identify(home, &program)?;
        let mut arguments = Vec::new();
        if family == Family::Clang {
            let locations = Flags::parse(flags).filter(|flag| matches!(flag.kind, Kind::CudaPath | Kind::ToolPath));
            arguments.push("--driver-mode=g++".into());
            arguments.extend(locations.words().map(OsString::from));
        }
        Self::probe(
            program.display().to_string(),
            Driver { home: home.clone(), family, program, arguments, host: None },
        )
    }

    fn probe(name: String, driver: Driver) -> Result<Self> {
        let (_, version) = identify(&driver.home, &driver.program)?;
        let ptxas = Ptxas { home: driver.home.clone(), program: Plan::default_ptxas(&driver)?, flags: Vec::new() };
        let (_, ptxas_version) = identify(&driver.home, &ptxas.program)?;
        Ok(Self(Arc::new(Resolved { name, driver, version, ptxas, ptxas_version })))
    }

    /// What `--with` takes to get this toolchain again.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn family(&self) -> Family {
        self.0.driver.family
    }

    pub fn home(&self) -> &Home {
        &self.0.driver.home
    }

    pub fn compiler_path(&self) -> &Path {
        &self.0.driver.program
    }

    /// What a pinned compiler needs to find CUDA and the C++ library.
    pub fn base_arguments(&self) -> &[OsString] {
        &self.0.driver.arguments
    }

    /// The pinned g++, if a pinned compiler cannot use the system's, and the folder of its C++ library.
    pub fn pinned_host_compiler(&self) -> Option<(&Path, PathBuf)> {
        let host = self.0.driver.host.as_ref()?;
        Some((&host.program, host.run_path()?))
    }

    /// Such as "nvcc 12.6.85" or "clang 20.1.8".
    pub fn describe(&self) -> String {
        format!("{} {}", self.family().tool(), self.0.version)
    }

    /// Such as "ptxas 12.6.85".
    pub fn describe_ptxas(&self) -> String {
        format!("ptxas {}", self.0.ptxas_version)
    }

    /// The major version of the CUDA runtime that programs are built against.
    pub fn cuda_major(&self) -> u32 {
        self.runtime_version().unwrap_or(0) / 1000
    }

    /// As `CUDART_VERSION` has it: 12060 for CUDA 12.6.
    pub fn runtime_version(&self) -> Option<u32> {
        let version = if self.family() == Family::Nvcc { &self.0.version } else { &self.0.ptxas_version };
        let mut numbers = version.split('.').map(|number| number.parse::<u16>().ok().map(u32::from));
        Some(numbers.next()?? * 1000 + numbers.next()?? * 10)
    }

    /// This toolchain's ptxas with no flags. [`Target::ptxas`](crate::Target::ptxas) has those of a build.
    pub fn ptxas(&self) -> &Ptxas {
        &self.0.ptxas
    }

    pub fn assemble(&self, ptx: &str, arch: Arch, flags: &[&str]) -> Result<Vec<u8>> {
        self.0.ptxas.assemble(ptx, arch, flags)
    }

    pub fn disassemble(&self, cubin: &[u8], flags: &[&str]) -> Result<String> {
        Disassembler::new(self.home()).disassemble(cubin, flags)
    }

    pub(crate) fn cuda_of_pinned_clang(&self) -> Option<&'static Package> {
        Package::named(self.name()).ok().filter(|_| self.family() == Family::Clang)?.cuda().ok()
    }

    /// Runs this compiler to success, and returns its warnings. A pinned one gets the headers that it turns out to lack.
    pub(crate) fn run_fetching_parts(&self, command: &mut Command) -> Result<String> {
        let (home, tool, mut added) = (self.home(), self.family().tool(), Vec::new());
        loop {
            let outcome = home.run(tool, command);
            let missed = outcome.as_ref().err().and_then(|error| Part::missed(&error.to_string()));
            let (Some(part), Ok(package)) = (missed.filter(|part| !added.contains(part)), Package::named(self.name()))
            else {
                return outcome;
            };
            package.cuda()?.add(home, part)?;
            added.push(part);
        }
    }

    pub(crate) fn driver(&self) -> &Driver {
        &self.0.driver
    }
}

/// The maker and the version of a compiler, or of one of NVIDIA's tools.
pub(crate) fn identify(home: &Home, program: &Path) -> Result<(Family, String)> {
    cache::value(home, &Key::new("version").tool(program), |scratch| {
        let said = home.finish(process::command(program, scratch).arg("--version").env(PROBE_VARIABLE, "1"))?.output;
        if said.contains(PROBE_VARIABLE) {
            return Err(Error::IsCuvet(program.into()));
        }
        [(Family::Clang, "clang version "), (Family::Nvcc, ", V")]
            .into_iter()
            .find_map(|(family, marker)| {
                let version = said.split_once(marker)?.1.split_whitespace().next()?;
                version.starts_with(|first: char| first.is_ascii_digit()).then(|| (family, version.to_owned()))
            })
            .ok_or_else(|| Error::ToolMissing {
                name: program.display().to_string(),
                reason: format!("its --version names neither a CUDA release nor clang:\n{}", said.trim_end()),
            })
    })
}

fn newest_gcc_for_cuda(version: &str) -> u32 {
    match version {
        "12.2" => 12,
        "12.4" | "12.6" => 13,
        "12.8" | "12.9" => 14,
        _ => 15,
    }
}

/// The folder that holds `include` and `nvvm`, which conda's layout keeps apart from the tools.
fn cuda_tree(cuda: &Path) -> PathBuf {
    Some(cuda.join("targets/x86_64-linux")).filter(|tree| tree.join("nvvm").exists()).unwrap_or_else(|| cuda.into())
}

fn pinned_clang_arguments(prefix: &Path, cuda: &Path, host: &HostCompiler) -> Vec<OsString> {
    // The new offload driver links through tools that the compiler's package does not hold.
    let fixed = ["--driver-mode=g++", "--no-default-config", "--no-offload-new-driver", "-Wno-unknown-cuda-version"];
    let tree = cuda_tree(cuda);
    let paths = [
        joined("--cuda-path=", &tree),
        joined("-B", &cuda.join("bin")),
        joined("-idirafter", &tree.join("include")),
        joined("-idirafter", &tree.join("include/cccl")),
        joined("-idirafter", &prefix.join(CLANG_STAND_INS)),
    ];
    fixed.into_iter().map(OsString::from).chain(paths).chain(host.clang_arguments()).collect()
}

/// A toolkit from wheels has libNVVM elsewhere than where nvlink looks for it under `-dlto`. No other link needs it, so
/// a failure is left for that one to report.
fn show_nvvm_to_nvlink(prefix: &Path) {
    let folder = prefix.join("nvvm/lib64");
    if !folder.exists() && fs::create_dir(&folder).is_ok() {
        _ = std::os::unix::fs::symlink("../../lib/libnvvm.so.4", folder.join("libnvvm.so"));
    }
}

/// clang includes one of cuRAND's headers in every CUDA file, and needs nothing from it.
pub(crate) fn write_clang_stand_ins(prefix: &Path) -> io::Result<()> {
    let folder = prefix.join(CLANG_STAND_INS);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("curand_mtgp32_kernel.h"), "")
}
