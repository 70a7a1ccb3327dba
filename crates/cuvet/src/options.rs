//! The options that the commands share.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{env, thread};

use anyhow::{Context, Result, bail};
use clap::{Arg, Args, ValueEnum};
use cuvet_check::Settings;
use cuvet_engine::Simd;
use cuvet_report::Report;
use cuvet_toolchain::{Arch, BuildRequest, split_flags};

use crate::architectures::Architectures;

#[derive(Args, Clone, Debug)]
pub(crate) struct Options {
    /// The compiler: nvcc@12.6, clang@20 or a path [default: $CUVET_WITH, else the nvcc on PATH, else nvcc@13.0]
    #[arg(long, value_name = "TOOLCHAIN")]
    pub(crate) with: Option<String>,

    /// The GPU that is modelled, and the build's target unless --flags names one; `check` takes several, or `all`
    /// [default: sm_90]
    #[arg(long, value_name = "sm_NN[,…]")]
    arch: Vec<Architectures>,

    /// How many GPUs the program finds, up to 16 [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=cuvet_device::memory::MAX_DEVICES as i64))]
    pub(crate) devices: Option<u8>,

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
    /// The help for a command that compiles nothing itself.
    pub(crate) fn describe_for_builds(argument: Arg) -> Arg {
        match argument.get_id().as_str() {
            "arch" => argument.help("The GPU that the build finds [default: sm_90]").value_name("sm_NN"),
            "flags" | "include_dirs" | "defines" | "format" => argument.hide(true).conflicts_with("command"),
            _ => argument,
        }
    }

    /// Those that the user named, each once.
    pub(crate) fn architectures(&self) -> Vec<Arch> {
        let all: Vec<Arch> = self.arch.iter().flat_map(|list| list.0.iter().copied()).collect();
        all.iter().enumerate().filter(|(index, arch)| !all[..*index].contains(arch)).map(|(_, &arch)| arch).collect()
    }

    pub(crate) fn arch(&self) -> Result<Arch> {
        match self.architectures()[..] {
            [] => Ok(Arch::default()),
            [only] => Ok(only),
            _ => bail!("only `cuvet check` takes several architectures"),
        }
    }

    pub(crate) fn for_arch(&self, arch: Arch) -> Self {
        Self { arch: vec![Architectures(vec![arch])], ..self.clone() }
    }

    pub(crate) fn build_request(&self, sources: Vec<PathBuf>) -> Result<BuildRequest> {
        let flags = self.flags.iter().map(|text| split_flags(text)).collect::<Result<Vec<_>, _>>()?.concat();
        let (include_dirs, defines) = (self.include_dirs.clone(), self.defines.clone());
        Ok(BuildRequest { sources, flags, include_dirs, defines, arch: self.arch()?, ..BuildRequest::default() })
    }

    /// To standard output. `named` is as for [`Report::to_sarif`].
    pub(crate) fn print(&self, report: &Report, named: &[PathBuf]) -> io::Result<()> {
        match self.format {
            Format::Human => writeln!(io::stdout()).and_then(|()| report.write_human(io::stdout())),
            Format::Json => io::stdout().write_all(report.to_json().as_bytes()),
            Format::Sarif => io::stdout().write_all(report.to_sarif(named, crate::explain::help).as_bytes()),
        }
    }

    pub(crate) fn threads_or(&self, default: usize) -> usize {
        self.threads.map_or(default, NonZeroUsize::get)
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let threads = self.threads_or(thread::available_parallelism().map_or(1, NonZeroUsize::get));
        Ok(Settings { threads, devices: self.devices.map(usize::from), simd: simd()?, ..Settings::default() })
    }
}

/// `CUVET_SIMD`, else the widest that this processor has.
fn simd() -> Result<Simd> {
    let Some(name) = env::var_os("CUVET_SIMD").filter(|name| !name.is_empty()) else { return Ok(Simd::widest()) };
    Simd::available().into_iter().find(|simd| name == simd.name()).with_context(|| {
        let names: Vec<_> = Simd::available().into_iter().map(Simd::name).collect();
        format!("CUVET_SIMD is `{}`, and this processor has {}", name.display(), names.join(", "))
    })
}
