//! The ways in which a toolchain fails. Only [`Error::Crashed`] and [`Error::InvalidPtx`] blame a compiler.

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The compiler refused the source or the flags in an orderly way.
    #[error("{} rejected the program:\n{output}", tool.known_as())]
    Rejected { tool: Tool, output: String },
    #[error("{0}")]
    Crashed(Box<Crash>),
    /// ptxas refused PTX. In a build, the PTX is the front end's own work and not the user's inline assembly.
    #[error("ptxas rejected the PTX:\n{output}")]
    InvalidPtx {
        output: String,
        /// The lines of the PTX that ptxas names.
        lines: Vec<u32>,
        /// The source file from which the PTX was compiled.
        file: Option<PathBuf>,
    },
    /// `undefined` tells a program that lacks a function of its own from one that needs a CUDA call the stubs lack.
    #[error("the program does not link:\n{output}")]
    Link { output: String, undefined: Vec<String> },
    /// A tool was stopped from outside, or ran out of memory or disk.
    #[error("{tool} could not finish: {reason}")]
    Aborted { tool: Tool, reason: String },
    #[error("{name} was stopped after {seconds} s, and may hang; {} gives it longer", crate::process::TIMEOUT_VARIABLE)]
    Hung { name: String, seconds: u64 },
    #[error("{0} is not installed, and cuvet is offline; run `cuvet toolchain install {0}` with a network first")]
    Offline(String),
    #[error("cannot run {name}: {reason}")]
    ToolMissing { name: String, reason: String },
    #[error("{} is `cuvet cc`, which needs a real nvcc behind it", .0.display())]
    IsCuvet(PathBuf),
    #[error("the flags build no device code of {} that runs on {gpu}", file.display())]
    NoDeviceCode { file: PathBuf, gpu: crate::Arch },
    #[error(
        "no toolchain is called `{name}`; the compilers are {known}, and `cuvet toolchain list` has the other tools"
    )]
    UnknownToolchain { name: String, known: String },
    #[error(
        "cannot download {url}: {reason}\nRun the command again to resume. Behind a firewall, set HTTPS_PROXY, or \
         CUVET_CONDA_MIRROR and CUVET_PYPI_MIRROR."
    )]
    Download { url: String, reason: String },
    #[error("cannot unpack {archive}: {reason}")]
    Unpack { archive: String, reason: String },
    #[error(
        "cuvet's home, {}, cannot be written: {error}\nSet CUVET_HOME to a folder that can be. To go on using the \
         toolchains of this one, link them into that folder's `toolchains`.",
        home.display()
    )]
    ReadOnlyHome { home: PathBuf, error: io::Error },
    #[error("{0}")]
    Usage(String),
    #[error("there is no file or folder named {}; correct the name, or give its whole path", .0.display())]
    NoSuchInput(PathBuf),
    #[error("cannot {action} {}: {error}", path.display())]
    Io { action: &'static str, path: PathBuf, error: io::Error },
}

/// A compiler died or reported an internal error.
#[derive(Clone, Debug)]
pub struct Crash {
    pub tool: Tool,
    pub cause: CrashCause,
    /// All that the compiler printed.
    pub output: String,
    /// The source file that was being compiled.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CrashCause {
    Signal(i32),
    /// The line in which the tool says so.
    InternalError(String),
}

/// One program of a compiler's pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Nvcc,
    Cudafe,
    Cicc,
    Ptxas,
    Fatbinary,
    Nvlink,
    Clang,
    HostCompiler,
    Nvdisasm,
}

impl Tool {
    /// Few users know the programs that make up nvcc's front end.
    fn known_as(self) -> Self {
        if matches!(self, Self::Cudafe | Self::Cicc) { Self::Nvcc } else { self }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Nvcc => "nvcc",
            Self::Cudafe => "cudafe++",
            Self::Cicc => "cicc",
            Self::Ptxas => "ptxas",
            Self::Fatbinary => "fatbinary",
            Self::Nvlink => "nvlink",
            Self::Clang => "clang",
            Self::HostCompiler => "the host compiler",
            Self::Nvdisasm => "nvdisasm",
        })
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            CrashCause::Signal(11) => write!(formatter, "{} died of a segmentation fault", self.tool),
            CrashCause::Signal(signal) => write!(formatter, "{} died of signal {signal}", self.tool),
            CrashCause::InternalError(line) => write!(formatter, "{} reported an internal error: {line}", self.tool),
        }
    }
}

/// Names the file and the action in an I/O error.
pub trait IoContext<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T>;

    /// For a path that the user typed.
    fn cannot_read_input(self, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Io { action, path: path.to_owned(), error })
    }

    fn cannot_read_input(self, path: &Path) -> Result<T> {
        match self {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::NoSuchInput(path.to_owned())),
            outcome => outcome.cannot("read", path),
        }
    }
}
