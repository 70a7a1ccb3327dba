//! libclang, set up to read CUDA as nvcc does.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cuvet_toolchain::{Family, Home, MacroShield, Package, Toolchain, write_whole};

use crate::Result;
use crate::clang::{Clang, ParsedUnit};
use crate::flags::ClangFlags;
use crate::jobs::Job;
use crate::respell::Respelled;

const SHIM: &str = include_str!("shim.h");
const BUILTINS: &str = include_str!("builtins.h");

/// What makes clang accept more of the code that nvcc accepts.
const LENIENCY: &[&str] = &[
    "-nocudalib",
    // Without the device library the driver passes no version, and launches take a form that is long gone.
    "-Xclang",
    "-target-sdk-version=12.9",
    "-ferror-limit=0",
    "-ftemplate-depth=2048",
    "-fbracket-depth=1024",
    "-fgpu-defer-diag",
    // Only in relocatable code does clang take a child launch, or an `extern __shared__` that is no array.
    "-fgpu-rdc",
    "-D_NV_RSQRT_SPECIFIER=",
    "-Wno-c++11-narrowing",
    "-Wno-missing-template-arg-list-after-template-kw",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Device,
    Host,
}

/// Files as they would be after a fix.
pub(crate) type Drafts = [(PathBuf, Vec<u8>)];

pub(crate) struct Parsed {
    pub(crate) unit: ParsedUnit,
    /// The files of which clang read another spelling.
    pub(crate) respelled: Vec<(PathBuf, Respelled)>,
}

pub(crate) struct Reader {
    clang: Clang,
    home: Home,
    /// The compiler, and what it needs to find CUDA.
    base: Vec<OsString>,
    shim: PathBuf,
    /// The user's compiler is not clang.
    is_for_nvcc: bool,
    pub(crate) toolchain_folders: Vec<PathBuf>,
    preludes: Mutex<HashMap<u64, Arc<OnceLock<Option<PathBuf>>>>>,
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Reader {
    pub(crate) fn new(home: &Home, with: Option<&str>) -> Result<Self> {
        let package = Package::named("libclang")?;
        let compiler = Toolchain::resolve(home, with)?;
        let (toolchain, is_for_nvcc) = (compiler.clang_beside(package)?, compiler.family() == Family::Nvcc);
        let prefix = package.install(home)?;
        let mut base = vec![
            toolchain.compiler_path().into(),
            "-resource-dir".into(),
            prefix.join("lib/clang").join(package.version()).into(),
        ];
        base.extend_from_slice(toolchain.base_arguments());
        // `omp.h` comes with the host compiler.
        let gcc = base.iter().find_map(|word| word.to_str()?.strip_prefix("--gcc-install-dir="));
        base.extend(gcc.map(|gcc| OsString::from(format!("-idirafter{gcc}/include"))));
        base.extend(LENIENCY.iter().map(OsString::from));

        // An exported database names the shim, so it is kept apart from the cache.
        let headers = home.folder(format!("lint/shim-{:016x}", digest((SHIM, BUILTINS))))?;
        let shim = headers.join("shim.h");
        for (path, text) in [(&shim, SHIM), (&headers.join("__clang_cuda_runtime_wrapper.h"), BUILTINS)] {
            if fs::read(path).ok().is_none_or(|bytes| bytes != text.as_bytes()) {
                write_whole(path, text.as_bytes())?;
            }
        }
        let cuda = base
            .iter()
            .filter_map(|word| word.to_str()?.strip_prefix("--cuda-path="))
            .map(|tree| Path::new(tree).join("include"));
        let folders =
            cuda.chain([home.root().join("toolchains"), headers, "/usr/include".into(), "/usr/lib/gcc".into()]);
        let toolchain_folders = folders.filter_map(|folder| fs::canonicalize(folder).ok()).collect();
        let clang = Clang::load(&prefix.join("lib/libclang.so.13"))?;
        Ok(Self { clang, home: home.clone(), base, shim, is_for_nvcc, toolchain_folders, preludes: Mutex::default() })
    }

    fn language(&self, flags: &ClangFlags, side: Side) -> cuvet_toolchain::Result<Vec<OsString>> {
        let shield = MacroShield::new(flags.language.iter().filter_map(|word| word.strip_prefix("-D")));
        let shield = shield.folder(&self.home)?.into_iter().flat_map(|folder| ["-I".into(), folder.into()]);
        let side = if side == Side::Device { "--cuda-device-only" } else { "--cuda-host-only" };
        let as_nvcc = (self.is_for_nvcc && flags.are_nvccs).then_some("-D__CUVET_NVCC__");
        let words = flags.language.iter().map(String::as_str).chain(as_nvcc).chain([side, "-x", "cuda"]);
        Ok(self.base.iter().cloned().chain(shield).chain(words.map(OsString::from)).collect())
    }

    /// The command with which other clang tools can read a file, without the file.
    pub(crate) fn command_for_tools(&self, flags: &ClangFlags) -> cuvet_toolchain::Result<Vec<OsString>> {
        let mut command = self.language(flags, Side::Device)?;
        command.extend(["-include".into(), self.shim.clone().into()]);
        command.extend(flags.includes.iter().map(OsString::from));
        Ok(command)
    }

    pub(crate) fn parse(&self, job: &Job, side: Side, drafts: &Drafts) -> Result<Parsed, String> {
        let unit = self.parse_as_written(job, side, drafts)?;
        let files = if unit.errors().is_empty() { Default::default() } else { unit.files() };
        let respell = |path: PathBuf| {
            let path = fs::canonicalize(path).ok()?;
            self.toolchain_folders.iter().all(|folder| !path.starts_with(folder)).then_some(())?;
            let draft = drafts.iter().find(|(name, _)| *name == path).map(|(_, text)| text.clone());
            let respelled = Respelled::new(&draft.or_else(|| fs::read(&path).ok())?)?;
            Some((path, respelled))
        };
        let respelled: Vec<_> = files.into_iter().filter_map(respell).collect();
        if respelled.is_empty() {
            return Ok(Parsed { unit, respelled });
        }
        drop(unit);
        let texts = respelled.iter().map(|(path, new)| (path.clone(), new.text.clone()));
        let drafts = Vec::from_iter(BTreeMap::from_iter(drafts.iter().cloned().chain(texts)));
        Ok(Parsed { unit: self.parse_as_written(job, side, &drafts)?, respelled })
    }

    fn parse_as_written(&self, job: &Job, side: Side, drafts: &Drafts) -> Result<ParsedUnit, String> {
        let mut language = self.language(&job.flags, side).map_err(|error| error.to_string())?;
        language.extend(["-D__CUVET_LINT__", "-Wno-everything", "-isystem"].map(OsString::from));
        language.push(self.shim.with_file_name("").into());
        let parse = |option: &str, prelude: &Path| {
            let rest = [option.into(), prelude.into()].into_iter().chain(job.flags.includes.iter().map(OsString::from));
            self.clang.parse(&Vec::from_iter(language.iter().cloned().chain(rest)), &job.file, drafts, false)
        };
        if let Some(prelude) = self.prelude(&language) {
            match parse("-include-pch", &prelude) {
                Ok(parsed) if parsed.errors().iter().all(|error| !error.message.contains("precompiled")) => {
                    return Ok(parsed);
                }
                // The system's headers have changed, or the file is damaged. The next run makes it anew.
                _ => drop(fs::remove_file(prelude)),
            }
        }
        parse("-include", &self.shim)
    }

    /// CUDA's headers and the shim, precompiled once for each set of flags. They are most of a small file's time.
    fn prelude(&self, language: &[OsString]) -> Option<PathBuf> {
        let key = digest((language, &self.shim));
        let slot = self.preludes.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        let make = || {
            let path = self.home.folder("cache/lint").ok()?.join(format!("{key:016x}.pch"));
            if !path.exists() {
                let (scratch, parsed) =
                    (self.home.scratch().ok()?, self.clang.parse(language, &self.shim, &[], true).ok()?);
                let draft = scratch.path().join("prelude.pch");
                (parsed.errors().is_empty() && parsed.save(&draft)).then_some(())?;
                fs::rename(draft, &path).ok()?;
            }
            Some(path)
        };
        slot.get_or_init(make).clone()
    }
}
