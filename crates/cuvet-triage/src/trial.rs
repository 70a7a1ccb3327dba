//! One whole `cuvet check`, in a process of its own so that the program's output and its hangs stay there.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use cuvet_report::Report;
use cuvet_toolchain::flags::{Flags, Kind, join_flags};
use cuvet_toolchain::{BuildRequest, Family, IoContext, Package};

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Trial {
    /// The `cuvet` executable.
    pub cuvet: PathBuf,
    /// The toolchain's name.
    pub with: String,
    pub family: Family,
    /// Its sources may be one PTX file.
    pub request: BuildRequest,
    /// The program's own.
    pub arguments: Vec<OsString>,
    pub timeout_seconds: Option<u64>,
    pub devices: Option<u8>,
}

impl Trial {
    fn execute(&self, action: &[String]) -> Result<Output> {
        let request = &self.request;
        let mut command = Command::new(&self.cuvet);
        command.args(action).args(["--with", &self.with]).arg(format!("--arch={}", request.arch));
        command.args(self.devices.map(|count| format!("--devices={count}")));
        if !request.flags.is_empty() {
            command.arg(format!("--flags={}", join_flags(&request.flags)?));
        }
        command.args(request.defines.iter().map(|define| format!("-D{define}")));
        request.include_dirs.iter().for_each(|folder| _ = command.arg("-I").arg(folder));
        // `--timeout` leaves out the compilers, which a reduced source may send into an endless loop.
        command.envs(self.timeout_seconds.map(|seconds| (cuvet_toolchain::TIMEOUT_VARIABLE, seconds.to_string())));
        command.args(&request.sources).arg("--").args(&self.arguments);
        Ok(command.stdin(Stdio::null()).output().cannot("run", &self.cuvet)?)
    }

    /// What the program would print on a GPU; `None` if it cannot be built, or is not run to its end.
    pub(crate) fn printed(&self) -> Option<String> {
        let done = self.execute(&self.with_timeout(["run", "--level=sass"])).ok()?;
        done.status.code().filter(|&code| code < 125).map(|_| String::from_utf8_lossy(&done.stdout).into())
    }

    fn with_timeout<const N: usize>(&self, action: [&str; N]) -> Vec<String> {
        let timeout = self.timeout_seconds.map(|seconds| format!("--timeout={seconds}"));
        action.into_iter().map(String::from).chain(timeout).collect()
    }

    pub fn run(&self) -> Result<Report> {
        let done = self.execute(&self.with_timeout(["check", "--format=json", "--no-workaround"]))?;
        Report::from_json(&done.stdout).map_err(|_| {
            let said = String::from_utf8_lossy(&done.stderr);
            let said = said.split_once("error: ").map_or(&*said, |(_, cause)| cause).trim();
            Error::Unsuitable(if said.is_empty() {
                format!("the check ended with {}", done.status)
            } else {
                said.into()
            })
        })
    }

    pub fn with_toolchain(&self, package: &Package) -> Self {
        Self { with: package.name().into(), ..self.clone() }
    }

    /// The flags come last, separated by spaces, and replace an optimisation level that is given in the same way.
    pub fn with_flags(&self, flags: &str) -> Self {
        let added = self.parse(&Vec::from_iter(flags.split_whitespace()));
        let own = self.flags().filter(|flag| flag.kind != Kind::Level || !added.has(Kind::Level));
        let mut trial = self.clone();
        trial.request.flags = own.words().chain(added.words()).collect();
        trial
    }

    pub(crate) fn flags(&self) -> Flags {
        self.parse(&self.request.flags)
    }

    fn parse(&self, words: &[impl AsRef<str>]) -> Flags {
        if self.is_ptx() { Flags::parse_for_ptxas(words) } else { Flags::parse(words) }
    }

    pub(crate) fn is_ptx(&self) -> bool {
        is_ptx(&self.request)
    }

    /// The flags for each optimisation level, from the highest down.
    pub fn levels(&self) -> &'static [&'static str] {
        match self.family {
            Family::Nvcc if !self.is_ptx() => &["-Xptxas=-O3", "-Xptxas=-O2", "-Xptxas=-O1", "-Xptxas=-O0", "-G"],
            _ => &["-O3", "-O2", "-O1", "-O0"],
        }
    }

    /// The versions of this family that cuvet can install, oldest first.
    pub fn versions(&self) -> Vec<&'static Package> {
        let tool = if self.family == Family::Nvcc { "nvcc" } else { "clang" };
        Package::all().iter().filter(|package| package.tool() == tool).collect()
    }
}

pub(crate) fn is_ptx(request: &BuildRequest) -> bool {
    matches!(&request.sources[..], [only] if cuvet_toolchain::has_extension(only, "ptx"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_replaces_the_compilers_own_and_not_one_for_another_tool() {
        let flags = cuvet_toolchain::split_flags("-O3 -Xcuda-ptxas -O2 -g").unwrap();
        let trial = Trial {
            cuvet: PathBuf::new(),
            with: String::new(),
            family: Family::Clang,
            request: BuildRequest { flags, ..BuildRequest::default() },
            arguments: Vec::new(),
            timeout_seconds: None,
            devices: None,
        };
        assert_eq!(trial.with_flags("-O1").request.flags, ["-Xcuda-ptxas", "-O2", "-g", "-O1"]);
    }
}
