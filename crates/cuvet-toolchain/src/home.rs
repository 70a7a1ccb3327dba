//! The folder that holds downloads and caches.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::error::{Error, IoContext, Result};
use crate::process;

/// Unless it is empty or 0, nothing is downloaded.
pub const OFFLINE_VARIABLE: &str = "CUVET_OFFLINE";
/// What the names of this run's scratch folders start with.
pub const RUN_VARIABLE: &str = "CUVET_RUN";

/// Where cuvet keeps what it downloads and builds. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Home {
    root: Arc<Path>,
    mirrors: Arc<Mirrors>,
    trials: Option<Arc<Trials>>,
}

/// For code that is compiled once and may send a compiler into an endless loop.
#[derive(Debug)]
struct Trials {
    cache: TempDir,
    cpu_seconds: AtomicU32,
}

/// The base addresses of the two registries.
#[derive(Clone, Debug)]
pub struct Mirrors {
    /// The conda-forge channel, which holds `linux-64/` and `noarch/`.
    pub conda: String,
    /// The `packages` folder of PyPI's file store.
    pub pypi: String,
    pub is_offline: bool,
}

impl Mirrors {
    /// `CUVET_CONDA_MIRROR` and `CUVET_PYPI_MIRROR`, else the registries themselves.
    pub fn from_env() -> Self {
        let setting = |name, default: &str| env::var(name).ok().filter(|url| !url.is_empty()).unwrap_or(default.into());
        Self {
            conda: setting("CUVET_CONDA_MIRROR", "https://conda.anaconda.org/conda-forge"),
            pypi: setting("CUVET_PYPI_MIRROR", "https://files.pythonhosted.org/packages"),
            is_offline: setting(OFFLINE_VARIABLE, "0") != "0",
        }
    }
}

impl Home {
    /// `CUVET_HOME`, else `cuvet` in the XDG cache folder.
    pub fn from_env() -> Result<Self> {
        let setting = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let xdg_cache = || setting("XDG_CACHE_HOME").filter(|path| path.is_absolute());
        let default = || {
            let root = xdg_cache().or_else(|| Some(env::home_dir()?.join(".cache")))?.join("cuvet");
            // XDG asks for this mode. A failure is reported when something has to be written.
            _ = DirBuilder::new().recursive(true).mode(0o700).create(&root);
            Some(root)
        };
        let root = setting("CUVET_HOME")
            .or_else(default)
            .ok_or_else(|| Error::Usage("there is no home folder for downloads and caches: set CUVET_HOME".into()))?;
        Self::new(&root, Mirrors::from_env())
    }

    pub fn new(root: &Path, mirrors: Mirrors) -> Result<Self> {
        Ok(Self {
            root: std::path::absolute(root).cannot("use", root)?.into(),
            mirrors: Arc::new(mirrors),
            trials: None,
        })
    }

    /// The same toolchains, with a cache of its own that goes when the last clone does. A compiler is killed once it
    /// has used `cpu_seconds`.
    pub fn for_trials(&self, cpu_seconds: u32) -> Result<Self> {
        Ok(Self {
            trials: Some(Arc::new(Trials { cache: self.scratch()?, cpu_seconds: cpu_seconds.into() })),
            ..self.clone()
        })
    }

    /// Replaces the limit that [`Self::for_trials`] set.
    pub fn limit_trials(&self, cpu_seconds: u32) {
        self.trials.iter().for_each(|trials| trials.cpu_seconds.store(cpu_seconds, Ordering::Relaxed));
    }

    /// Empties the cache that [`Self::for_trials`] made. No tool may be at work in it.
    pub fn forget_trials(&self) {
        self.trials.iter().for_each(|trials| _ = fs::remove_dir_all(trials.cache.path().join("cache")));
    }

    /// The folder that holds `cache`.
    pub(crate) fn cache_root(&self) -> &Path {
        self.trials.as_ref().map_or(&self.root, |trials| trials.cache.path())
    }

    /// As [`process::command`], within this home's limit.
    pub(crate) fn compiler_command(&self, program: &Path, scratch: &Path) -> Command {
        let Some(trials) = &self.trials else { return process::command(program, scratch) };
        let mut shell = process::command(Path::new("/bin/sh"), scratch);
        let seconds = trials.cpu_seconds.load(Ordering::Relaxed);
        shell.arg("-c").arg(format!(r#"ulimit -c 0; ulimit -t {seconds}; exec "$0" "$@""#)).arg(program);
        shell
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn mirrors(&self) -> &Mirrors {
        &self.mirrors
    }

    /// A folder under the root, made if it is missing.
    pub fn folder(&self, relative: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.root.join(relative);
        self.writing(fs::create_dir_all(&path), &path)?;
        Ok(path)
    }

    /// Names the home as the cause if `path` in it may not be written.
    pub(crate) fn writing<T>(&self, result: io::Result<T>, path: &Path) -> Result<T> {
        match result.as_ref().map_err(io::Error::kind) {
            Err(kind @ (ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)) => {
                Err(Error::ReadOnlyHome { home: self.root.to_path_buf(), error: kind.into() })
            }
            _ => result.cannot("write", path),
        }
    }

    /// A private temporary folder on the same file system, so that a finished file can be renamed into place.
    pub fn scratch(&self) -> Result<TempDir> {
        let parent = self.folder("scratch")?;
        self.writing(TempDir::with_prefix_in(env::var_os(RUN_VARIABLE).unwrap_or_default(), &parent), &parent)
    }
}

pub(crate) fn number_from_env(name: &str) -> Result<Option<u64>> {
    let Some(text) = env::var_os(name).filter(|text| !text.is_empty()) else { return Ok(None) };
    let number = text.to_str().and_then(|text| text.trim().parse::<u32>().ok());
    let wrong = || Error::Usage(format!("{name} is `{}`, and must be a whole number", text.display()));
    number.map(|number| Some(number.into())).ok_or_else(wrong)
}
