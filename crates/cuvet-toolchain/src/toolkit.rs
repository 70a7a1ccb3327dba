//! A CUDA toolkit for the user's own build, on a machine that has none.
//!
//! Its folder has the usual layout. The compilers in it are scripts that start cuvet, and the rest is links into a
//! pinned nvcc. So it can be put on `PATH` at no cost, and the first compiler that runs installs what it needs.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::build::link_device_code;
use crate::digest::Key;
use crate::error::{Error, IoContext, Result};
use crate::flags::{Flags, Kind};
use crate::host_compiler::joined;
use crate::install::link;
use crate::toolchain::Choice;
use crate::{Arch, Family, Home, Package, Part, Toolchain, has_extension, process, write_whole};

/// Where NVIDIA's installers put the toolkit, and where many Makefiles expect it.
pub const USUAL_TOOLKIT: &str = "/usr/local/cuda";
/// Names the folder of a toolkit of cuvet's.
const TOOLKIT_VARIABLE: &str = "CUVET_TOOLKIT";
const TOOLS: [&str; 6] = ["nvcc", "ptxas", "nvlink", "fatbinary", "bin2c", "__nvcc_device_query"];
/// The file in that folder which names its compiler.
const NAME_FILE: &str = "toolchain";
/// It stands in for the linker of a pinned clang, to link relocatable device code first.
const LINKER: &str = "cuda-ld";
const TARGETS_VARIABLE: &str = "CUVET_LINK_TARGETS";

pub struct Toolkit {
    home: Home,
    folder: PathBuf,
    compiler: &'static Package,
}

/// Puts the compiler that `with` names, as for [`Toolchain::resolve`], on the `PATH` of `command`. `cuvet` is the
/// executable. Gives that compiler, unless it is the user's own.
pub fn offer_compiler(
    home: &Home,
    with: Option<&str>,
    cuvet: &Path,
    command: &mut Command,
) -> Result<Option<&'static Package>> {
    let usual = Path::new(USUAL_TOOLKIT).join("bin");
    let compiler = match Choice::named(with) {
        None if process::find_on_path("nvcc").is_some() => return Ok(None),
        None if usual.join("nvcc").exists() => {
            add_to_list(command, "PATH", &usual, false);
            return Ok(None);
        }
        _ => match Choice::of(home, with)? {
            Choice::Pinned(package) if package.is_compiler() => package,
            Choice::Pinned(package) => return Err(Error::Usage(format!("{} is not a CUDA compiler", package.name()))),
            Choice::Own(program) => {
                add_to_list(command, "PATH", &program.with_file_name(""), true);
                return Ok(None);
            }
        },
    };
    let toolkit = Toolkit::create(home, compiler, cuvet)?;
    let folder = &toolkit.folder;
    add_to_list(command, "PATH", &folder.join("bin"), true);
    add_to_list(command, "LIBRARY_PATH", &folder.join("lib64/stubs"), false);
    let for_cmake = (compiler.tool() == "clang").then(|| ("CUDACXX", folder.join("bin/clang++")));
    let settings = [("CUDA_HOME", folder.clone()), ("CUDA_PATH", folder.clone())].into_iter().chain(for_cmake);
    command.envs(settings.filter(|(name, _)| env::var_os(name).is_none())).env(TOOLKIT_VARIABLE, folder);
    Ok(Some(compiler))
}

/// A flag's word, with the real place of a toolkit that only appeared at [`USUAL_TOOLKIT`] to the command.
pub fn with_real_toolkit(word: &str) -> String {
    match env::var(TOOLKIT_VARIABLE) {
        Ok(folder) if !Path::new(USUAL_TOOLKIT).exists() => {
            let ended = format!("{word}/").replace(&format!("{USUAL_TOOLKIT}/"), &format!("{folder}/"));
            ended[..ended.len() - 1].into()
        }
        _ => word.into(),
    }
}

/// To a variable such as `PATH`.
pub fn add_to_list(command: &mut Command, variable: &str, folder: &Path, is_first: bool) {
    let given = command.get_envs().find(|(name, _)| *name == variable).map(|(_, value)| value.map(OsString::from));
    let old = given.unwrap_or_else(|| env::var_os(variable)).filter(|old| !old.is_empty());
    let mut folders: Vec<PathBuf> = old.iter().flat_map(env::split_paths).collect();
    folders.insert(if is_first { 0 } else { folders.len() }, folder.into());
    // A list cannot hold a name with a colon, and most commands do without it.
    command.envs(env::join_paths(folders).map(|list| (variable, list)));
}

impl Toolkit {
    /// Its path is stable, since build systems record it.
    fn create(home: &Home, compiler: &'static Package, cuvet: &Path) -> Result<Self> {
        let (cuda, key) =
            (compiler.cuda()?, Key::new(env!("CARGO_PKG_VERSION")).texts(&TOOLS).text(compiler.path(home)).text(cuvet));
        let name = format!("{}-{}-{}", compiler.tool(), compiler.version(), &key.hex()[..8]);
        let toolkit = Self { home: home.clone(), folder: home.folder("toolkits")?.join(name), compiler };
        let (folder, prefix, tree) = (&toolkit.folder, cuda.path(home), cuda.tree(home));
        if folder.join(NAME_FILE).exists() {
            return Ok(toolkit);
        }
        let clang: &[&str] = if compiler.tool() == "clang" { &["clang", "clang++", LINKER] } else { &[] };
        for tool in TOOLS.iter().chain(clang) {
            let words = [cuvet, "tool".as_ref(), folder, tool.as_ref()].map(|word| word.display().to_string());
            let (path, words) = (folder.join("bin").join(tool), crate::flags::join_flags(&words)?);
            write_whole(&path, format!("#!/bin/sh\nexec {words} -- \"$@\"\n"))?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).cannot("write", &path)?;
        }
        let links = [("include", tree.join("include")), ("lib64", tree.join("lib")), ("lib", tree.join("lib"))];
        let more = ["nvvm", "targets", "bin/crt"].map(|name| (name, prefix.join(name)));
        for (name, target) in links.into_iter().chain(more) {
            link(&target, &folder.join(name)).cannot("write in", folder)?;
        }
        write_whole(&folder.join(NAME_FILE), compiler.name())?;
        Ok(toolkit)
    }

    /// A build may run it later with no cuvet around it, so the folder says where its home is.
    pub fn open(folder: &Path) -> Result<Self> {
        let name = fs::read_to_string(folder.join(NAME_FILE)).cannot("read", &folder.join(NAME_FILE))?;
        let home = Home::new(folder.ancestors().nth(2).unwrap_or(folder), crate::Mirrors::from_env())?;
        Ok(Self { home, folder: folder.into(), compiler: Package::named(&name)? })
    }

    /// Installs what a command with these arguments needs. `driver_stub` is a `libcuda.so` to link against.
    pub fn fill(&self, arguments: &[OsString], driver_stub: &[u8]) -> Result<()> {
        let (home, cuda) = (&self.home, self.compiler.cuda()?);
        cuda.install(home)?;
        let libraries = cuda.tree(home).join("lib");
        let (stub, major) = (libraries.join("stubs/libcuda.so"), cuda.major());
        if !stub.exists() {
            // NVIDIA's wheels lack this link.
            let runtime = libraries.join("libcudart.so");
            link(format!("libcudart.so.{major}").as_ref(), &runtime).cannot("write", &runtime)?;
            write_whole(&stub, driver_stub)?;
        }
        // CMake looks for these before it is known whether anything needs them. They are small.
        match cuda.add(home, Part::Dev).and_then(|_| cuda.add(home, Part::Nvml)) {
            Ok(_) | Err(Error::Offline(_)) => {}
            Err(error) => return Err(error),
        }
        let links_nvrtc = |word: &OsString| word == "-lnvrtc" || Path::new(word).ends_with("libnvrtc.so");
        if arguments.iter().any(links_nvrtc) { cuda.add(home, Part::Nvrtc).map(drop) } else { Ok(()) }
    }

    /// What to run for `tool`, a script of the toolkit, once that is filled.
    pub fn command(&self, tool: &str, arguments: &[OsString]) -> Result<Command> {
        let (home, cuda) = (&self.home, self.compiler.cuda()?);
        let words: Vec<String> = arguments.iter().map(|word| word.to_string_lossy().into()).collect();
        // The compiler itself says what is wrong with an options file that cannot be read.
        let flags = Flags::read(&words, "".as_ref()).unwrap_or_default();
        let mut command = match tool {
            "nvcc" => {
                let nvcc = Toolchain::pinned(home, cuda)?;
                let mut command = Command::new(nvcc.compiler_path());
                command.args(nvcc.host_arguments(&flags));
                command
            }
            "clang" | "clang++" => return self.clang(tool == "clang", arguments, &flags),
            LINKER => return self.linker(arguments),
            _ => Command::new(cuda.path(home).join("bin").join(tool)),
        };
        command.args(arguments);
        Ok(command)
    }

    fn clang(&self, is_for_c: bool, arguments: &[OsString], flags: &Flags) -> Result<Command> {
        let clang = Toolchain::pinned(&self.home, self.compiler)?;
        let mut command = Command::new(clang.compiler_path());
        command.args(clang.base_arguments()).arg("-Qunused-arguments").args(is_for_c.then_some("--driver-mode=gcc"));
        let is_offload_link = |word: &&OsString| *word == "--offload-link";
        command.args(arguments.iter().filter(|word| !is_offload_link(word)));
        command.args(["lib64", "lib64/stubs"].map(|folder| joined("-L", &self.folder.join(folder))));
        command.args(clang.pinned_host_compiler().map(|(_, libraries)| joined("-Wl,-rpath=", &libraries)));
        let links_device_code = flags.is_relocatable() || arguments.iter().any(|word| is_offload_link(&word));
        if links_device_code && !flags.has(Kind::Compile) {
            let targets: Vec<String> = flags.of(Kind::Architecture).flat_map(|flag| flag.items(true)).collect();
            command.arg(joined("--ld-path=", &self.folder.join("bin").join(LINKER)));
            command.env(TARGETS_VARIABLE, targets.join(","));
        }
        Ok(command)
    }

    fn linker(&self, arguments: &[OsString]) -> Result<Command> {
        let nvcc = Toolchain::pinned(&self.home, self.compiler.cuda()?)?;
        let targets = env::var(TARGETS_VARIABLE).unwrap_or_default();
        let mut targets: Vec<Arch> = targets.split(',').flat_map(str::parse).collect();
        targets.extend(targets.is_empty().then(Arch::default));
        let inputs =
            arguments.iter().map(Path::new).filter(|word| has_extension(word, "o") || has_extension(word, "a"));
        // It must outlast this process, which becomes the linker. Old scratch folders are swept.
        let scratch = self.home.scratch()?.keep();
        let linked = link_device_code(&nvcc, &inputs.collect::<Vec<_>>(), &targets, &scratch)?;
        let pinned = nvcc.pinned_host_compiler().map(|(host, _)| host.to_string_lossy().replace("-g++", "-ld"));
        let mut command = Command::new(pinned.unwrap_or_else(|| "ld".into()));
        // It needs the runtime, which a linker looks for only in later inputs.
        command.arg(linked).args(arguments);
        Ok(command)
    }
}

impl Toolchain {
    /// What an nvcc that is run with `flags` needs, if it is to use the pinned g++.
    pub fn host_arguments(&self, flags: &Flags) -> Vec<OsString> {
        let is_chosen = flags.has(Kind::HostCompiler) || env::var_os("NVCC_CCBIN").is_some();
        match self.pinned_host_compiler().filter(|_| self.family() == Family::Nvcc && !is_chosen) {
            Some((host, libraries)) => vec!["-ccbin".into(), host.into(), joined("-Xlinker=-rpath=", &libraries)],
            None => Vec::new(),
        }
    }
}
