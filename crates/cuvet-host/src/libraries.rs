//! The guest libraries, which are embedded at build time and written out on demand.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use crate::exports::MAJORS;
use crate::origins;

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// A `libcuda.so` to link against.
pub const DRIVER_STUB: &[u8] = built!("stub-libcuda.so.1");

const FILES: [(&str, &[u8]); 14] = [
    ("libcuvet_guest.so", built!("libcuvet_guest.so")),
    ("libcuvet_watcher.so", built!("libcuvet_watcher.so")),
    ("libcuvet_paths.so", built!("libcuvet_paths.so")),
    ("stubs/libcuda.so", DRIVER_STUB),
    ("libcuda.so", built!("libcuda.so.1")),
    ("libcuda.so.1", built!("libcuda.so.1")),
    ("libcudart.so.12", built!("libcudart.so.12")),
    ("libcudart.so.13", built!("libcudart.so.13")),
    ("stubs-12/libcuda.so", DRIVER_STUB),
    ("stubs-12/libcudart.so", built!("stub-libcudart.so.12")),
    ("stubs-12/libcudart.so.12", built!("stub-libcudart.so.12")),
    ("stubs-13/libcuda.so", DRIVER_STUB),
    ("stubs-13/libcudart.so", built!("stub-libcudart.so.13")),
    ("stubs-13/libcudart.so.13", built!("stub-libcudart.so.13")),
];

const MATH_FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/math_libraries.rs"));

/// The guest libraries on disk.
#[derive(Debug, Clone)]
pub struct Libraries {
    directory: PathBuf,
    /// Where the watcher keeps the PTX behind cubins.
    origins: PathBuf,
}

impl Libraries {
    /// Puts the libraries under `parent`, unless they are there. Any number of cuvets, of any version, may do so
    /// at once.
    pub fn install(parent: &Path) -> io::Result<Self> {
        let mut contents = DefaultHasher::new();
        (FILES, MATH_FILES).hash(&mut contents);
        let directory = std::path::absolute(parent)?.join(format!("guest-{:016x}", contents.finish()));
        for &(name, bytes) in FILES.iter().chain(MATH_FILES) {
            let path = directory.join(name);
            if !std::fs::read(&path).is_ok_and(|present| present == bytes) {
                cuvet_toolchain::write_whole(&path, bytes).map_err(io::Error::other)?;
            }
        }
        let origins = directory.with_file_name("origins");
        std::fs::create_dir_all(&origins)?;
        Ok(Self { directory, origins })
    }

    /// The directory to link with (`-L`) for this major version of CUDA, if cuvet has that runtime. Its libraries
    /// cannot be run.
    pub fn stubs(&self, cuda_major: u32) -> Option<PathBuf> {
        MAJORS.contains(&cuda_major).then(|| self.directory.join(format!("stubs-{cuda_major}")))
    }

    /// A directory that holds only [`DRIVER_STUB`].
    pub fn driver_stubs(&self) -> PathBuf {
        self.directory.join("stubs")
    }

    /// The library that watches compilers.
    pub fn watcher(&self) -> PathBuf {
        self.directory.join("libcuvet_watcher.so")
    }

    /// The PTX from which a compiler under some command made `cubin`, with a text for each module of a link.
    pub(crate) fn ptx_behind(&self, cubin: &[u8]) -> Vec<String> {
        let kept =
            origins::file_name(cubin).and_then(|name| std::fs::read(self.origins.join(name)).ok()).unwrap_or_default();
        let texts = kept.split(|&byte| byte == origins::SEPARATOR).filter(|text| !text.is_empty());
        texts.map(|text| String::from_utf8_lossy(text).into()).collect()
    }

    pub(crate) fn origins(&self) -> &Path {
        &self.origins
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }
}
