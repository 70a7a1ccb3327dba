//! Packages that cuvet installs: pinned lists of archives, unpacked into one folder each.

mod download;
mod parts;
mod pins;
mod proxy;
#[cfg(test)]
mod tests;
mod unpack;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use self::download::Retries;
pub use self::parts::Part;
pub(crate) use self::parts::link;
use self::pins::Pin;
use crate::Home;
use crate::digest::Key;
use crate::error::{Error, IoContext, Result};

/// Goes up when the same archives are to be laid out differently.
const LAYOUT_FORMAT: &str = "1";

const LICENCE_NOTICE: &str = "cuvet downloads NVIDIA's CUDA tools, whose use is governed by the NVIDIA CUDA Toolkit \
                              End User License Agreement: https://docs.nvidia.com/cuda/eula/";

/// Each install that is under way holds a reference.
static INSTALLS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// Whether this process is downloading or unpacking a package.
pub fn is_installing() -> bool {
    Arc::strong_count(&INSTALLS) > 1
}

/// Something that cuvet can install, such as `nvcc@13.0`, `clang@20`, `nvdisasm@13.5` or `g++@12`.
#[derive(Clone, Debug)]
pub struct Package {
    name: String,
    pins: Vec<Pin>,
}

impl Home {
    /// A file of PyPI's, by its path below the mirror's address. It is downloaded once.
    pub fn fetch_from_pypi(&self, path: &str, sha256: &str) -> Result<PathBuf> {
        let pin = Pin { registry: pins::Registry::Pypi, path: path.into(), sha256: sha256.into() };
        let file = self.folder("archives")?.join(sha256);
        let progress = download::Progress::start(path.rsplit('/').next().unwrap_or(path), 1);
        download::fetch(&pin.url(self.mirrors()), sha256, &file, Retries::DEFAULT, &progress).map(|()| file)
    }
}

impl Package {
    /// Every package, with each tool's versions in rising order.
    pub fn all() -> &'static [Self] {
        &pins::PACKAGES
    }

    /// The package of this name. A tool of which only one version is pinned needs no version.
    pub fn named(name: &str) -> Result<&'static Self> {
        let mut matches = Self::all().iter().filter(|package| package.name == name || package.tool() == name);
        matches.next().filter(|_| matches.next().is_none()).ok_or_else(|| Error::UnknownToolchain {
            name: name.to_owned(),
            known: Self::all()
                .iter()
                .filter(|package| package.is_compiler())
                .map(Self::name)
                .collect::<Vec<_>>()
                .join(", "),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name's part before the `@`.
    pub fn tool(&self) -> &str {
        self.name.split('@').next().unwrap_or_default()
    }

    pub fn is_compiler(&self) -> bool {
        matches!(self.tool(), "nvcc" | "clang")
    }

    /// The name's part after the `@`.
    pub fn version(&self) -> &str {
        self.name.rsplit('@').next().unwrap_or_default()
    }

    pub fn major(&self) -> &str {
        self.version().split('.').next().unwrap_or_default()
    }

    /// The folder that holds `bin/`. Its name follows the pins, so that two releases of cuvet can share a home.
    pub fn path(&self, home: &Home) -> PathBuf {
        let key = self.pins.iter().fold(Key::new(LAYOUT_FORMAT), |key, pin| key.text(&pin.sha256));
        home.root().join("toolchains").join(format!("{}{}", self.folder_prefix(), &key.hex()[..8]))
    }

    /// A compiler's program.
    pub(crate) fn program(&self, home: &Home) -> PathBuf {
        let name = if self.tool() == "nvcc" { "nvcc".into() } else { format!("clang-{}", self.version()) };
        self.path(home).join("bin").join(name)
    }

    /// The nvcc whose headers and ptxas a compiler uses. Before 22, clang passes an option that fatbinary warns about
    /// in CUDA 12.9 and refuses in 13.
    pub fn cuda(&self) -> Result<&'static Self> {
        Self::named(match (self.tool(), self.version()) {
            ("nvcc", _) => self.name(),
            (_, "16" | "17" | "18") => "nvcc@12.2",
            (_, "19" | "20" | "21") => "nvcc@12.6",
            _ => "nvcc@12.9",
        })
    }

    /// The folder appears by one rename, so if it is there it is whole.
    pub fn is_installed(&self, home: &Home) -> bool {
        self.path(home).is_dir()
    }

    /// Installs the package unless it is there, and returns its folder.
    pub fn install(&self, home: &Home) -> Result<PathBuf> {
        let path = self.path(home);
        if path.is_dir() {
            return Ok(path);
        }
        if home.mirrors().is_offline {
            return Err(Error::Offline(self.name.clone()));
        }
        let (_under_way, _lock) = (INSTALLS.clone(), self.lock(home)?);
        if path.is_dir() {
            return Ok(path);
        }
        if ["nv", "cuda"].iter().any(|start| self.name.starts_with(start))
            && File::create_new(home.root().join("licence-notice-shown")).is_ok()
        {
            tell(LICENCE_NOTICE);
        }
        // Archives stay here until the install is done, so that an interrupted one picks up where it stopped.
        let work = home.folder(self.work_folder())?;
        let aside = work.join("unpacked");
        remove_if_present(&aside)?;
        fs::create_dir(&aside).cannot("create", &aside)?;

        let progress = download::Progress::start(&self.name, self.pins.len());
        for (index, pin) in self.pins.iter().enumerate() {
            progress.begin_file(index);
            let archive = work.join(&pin.sha256);
            download::fetch(&pin.url(home.mirrors()), &pin.sha256, &archive, Retries::DEFAULT, &progress)?;
            unpack::unpack(pin.registry, &archive, &aside)
                .map_err(|error| Error::Unpack { archive: pin.path.clone(), reason: error.to_string() })?;
        }
        self.adapt(&aside).cannot("prepare", &aside)?;
        home.folder("toolchains")?;
        fs::rename(&aside, &path).cannot("create", &path)?;
        remove_if_present(&work)?;
        Ok(path)
    }

    /// Removes the package, as pinned by any release of cuvet. Returns whether it was installed.
    pub fn remove(&self, home: &Home) -> Result<bool> {
        let _lock = self.lock(home)?;
        let (toolchains, work) = (home.folder("toolchains")?, home.folder(self.work_folder())?);
        let mut was_installed = false;
        for entry in fs::read_dir(&toolchains).cannot("read", &toolchains)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(&self.folder_prefix()) {
                // Moved away first, so that an interruption leaves no half of a toolchain in its place.
                let doomed = work.join(entry.file_name());
                remove_if_present(&doomed)?;
                fs::rename(entry.path(), doomed).cannot("remove", &entry.path())?;
                was_installed = true;
            }
        }
        remove_if_present(&work)?;
        Ok(was_installed)
    }

    /// What the archives lack for our use.
    fn adapt(&self, prefix: &Path) -> io::Result<()> {
        match self.tool() {
            "clang" | "libclang" => crate::toolchain::write_clang_stand_ins(prefix),
            "g++" => crate::host_compiler::drop_built_in_run_path(prefix),
            _ => Ok(()),
        }
    }

    fn folder_prefix(&self) -> String {
        format!("{}-{}-", self.tool(), self.version())
    }

    fn work_folder(&self) -> PathBuf {
        Path::new("downloads").join(&self.name)
    }

    /// The system drops the lock with the process, however that ends.
    fn lock(&self, home: &Home) -> Result<File> {
        let path = home.folder("locks")?.join(&self.name);
        let file = home.writing(File::create(&path), &path)?;
        match file.try_lock() {
            Ok(()) => Ok(()),
            Err(TryLockError::WouldBlock) => {
                tell(&format!("waiting for another install of {}", self.name));
                file.lock()
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
        .cannot("lock", &path)?;
        Ok(file)
    }
}

fn remove_if_present(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.cannot("remove", folder),
    }
}

/// A closed standard error is no reason to stop an install.
fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
