//! The options that the commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;

use clap::{Args, ValueEnum};
use cuvet_toolchain::{Arch, BuildRequest, Home, Result, Toolchain, split_flags};

#[derive(Args, Clone, Debug)]
pub(crate) struct Options {
    /// The compiler: nvcc@12.6, clang@20 or a path [default: $CUVET_WITH, else the nvcc on PATH, else nvcc@13.0]
    #[arg(long, value_name = "TOOLCHAIN")]
    pub(crate) with: Option<String>,

    /// The GPU that is modelled, and the build's target unless --flags names one
    #[arg(long, default_value_t)]
    pub(crate) arch: Arch,

    /// Flags for the compiler, split as a shell would
    #[arg(long, allow_hyphen_values = true)]
    pub(crate) flags: Vec<String>,

    /// Search this folder for headers
    #[arg(short = 'I', value_name = "DIR")]
    pub(crate) include_dirs: Vec<PathBuf>,

    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub(crate) defines: Vec<String>,

    /// How many threads run device code [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Human,
    Json,
    Sarif,
}

impl Options {
    /// The compiler that was asked for, installed if need be.
    pub(crate) fn toolchain(&self, home: &Home) -> Result<Toolchain> {
        Toolchain::resolve_for(home, self.with.as_deref(), &self.compiler_flags()?)
    }

    pub(crate) fn build_request(&self, sources: Vec<PathBuf>) -> Result<BuildRequest> {
        let flags = self.compiler_flags()?;
        let (include_dirs, defines) = (self.include_dirs.clone(), self.defines.clone());
        Ok(BuildRequest { sources, flags, include_dirs, defines, arch: self.arch })
    }

    fn compiler_flags(&self) -> Result<Vec<String>> {
        Ok(self.flags.iter().map(|text| split_flags(text)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn threads(&self) -> NonZeroUsize {
        self.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }
}
