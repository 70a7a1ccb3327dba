//! Turns a name or a path into a compiler that is ready to use.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::build::plan::Plan;
use crate::digest::Key;
use crate::error::{Error, Result, Tool};
use crate::flags::{Flags, Kind};
use crate::host_compiler::{HostCompiler, joined};
use crate::{Arch, Disassembler, Home, Package, Ptxas, cache, process};

/// Used when nothing is asked for and no nvcc is on `PATH`.
pub const DEFAULT_TOOLCHAIN: &str = "nvcc@13.0";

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
        let setting = env::var("CUVET_WITH").ok().filter(|name| !name.is_empty());
        let Some(name) = with.or(setting.as_deref()) else {
            return match process::find_on_path("nvcc") {
                Some(nvcc) => Self::at_path(home, &nvcc, flags),
                None => Self::pinned(home, Package::named(DEFAULT_TOOLCHAIN)?),
            };
        };
        if name.contains('@') && !name.contains('/') {
            Self::pinned(home, Package::named(name)?)
        } else if let Some(program) = process::find_on_path(name) {
            Self::at_path(home, &program, flags)
        } else if name.contains('/') || Path::new(name).exists() {
            Self::at_path(home, Path::new(name), flags)
        } else {
            Self::pinned(home, Package::named(name)?)
        }
    }

    /// A pinned compiler, installed along with all that it needs.
    pub fn pinned(home: &Home, package: &Package) -> Result<Self> {
        let version = package.version();
        let (family, program, arguments, host) = match package.tool() {
            "nvcc" => {
                let prefix = package.install(home)?;
                show_nvvm_to_nvlink(&prefix);
                let program = prefix.join("bin/nvcc");
                (Family::Nvcc, program, Vec::new(), HostCompiler::choose(home, newest_gcc_for_cuda(version))?)
            }
            "clang" | "libclang" => {
                let prefix = package.install(home)?;
                let cuda = Package::named(cuda_for_clang(version))?;
                let host = HostCompiler::choose(home, newest_gcc_for_cuda(cuda.version()))?;
                let mut arguments = pinned_clang_arguments(&prefix, &cuda.install(home)?, &host);
                // The offload driver that these versions use by default embeds no PTX, and the old one does.
                arguments.extend(
                    version.parse().is_ok_and(|major: u32| major >= 20).then(|| "--no-cuda-include-ptx=all".into()),
                );
                (Family::Clang, prefix.join(format!("bin/clang-{version}")), arguments, host)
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
        let host = HostCompiler::choose(
            &home,
            newest_gcc_for_cuda(cuda_for_clang(package.version()).trim_start_matches("nvcc@")),
        )?;
        let arguments = pinned_clang_arguments(&prefix, cuda, &host);
        let program = prefix.join(format!("bin/clang-{}", package.version()));
        Self::probe(package.name().into(), Driver { home, family: Family::Clang, program, arguments, host: Some(host) })
    }

    /// The user's own nvcc or clang, or a folder that holds one, used as it is.
    fn at_path(home: &Home, path: &Path, flags: &[String]) -> Result<Self> {
        let inside = ["bin/nvcc", "nvcc", "bin/clang++", "clang++"].map(|name| path.join(name));
        let mut candidates = [path.to_owned()].into_iter().chain(inside);
        let program =
            candidates.find_map(|program| process::find_on_path(Path::new(".").join(program))).ok_or_else(|| {
                let reason =
                    if path.exists() { "it is no compiler, and holds no nvcc or clang++" } else { "it does not exist" };
                Error::ToolMissing { name: path.display().to_string(), reason: reason.into() }
            })?;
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

    pub(crate) fn driver(&self) -> &Driver {
        &self.0.driver
    }
}

/// The maker and the version of a compiler, or of one of NVIDIA's tools.
pub(crate) fn identify(home: &Home, program: &Path) -> Result<(Family, String)> {
    cache::value(home, &Key::new("version").tool(program), |scratch| {
        let said = home.finish(process::command(program, scratch).arg("--version"))?.output;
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

/// Before 22, clang passes an option that fatbinary warns about in CUDA 12.9 and refuses in 13.
fn cuda_for_clang(version: &str) -> &'static str {
    match version {
        "16" | "17" | "18" => "nvcc@12.2",
        "19" | "20" | "21" => "nvcc@12.6",
        _ => "nvcc@12.9",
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
