//! One whole `cuvet check`, in a process of its own so that the program's output and its hangs stay there.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use cuvet_toolchain::{BuildRequest, Family, Package};
use serde::Deserialize;

use crate::error::IoContext;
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
}

/// The part of the JSON report that triage goes by.
#[derive(Clone, Debug, Deserialize)]
pub struct Judged {
    pub verdict: String,
    findings: Vec<Told>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Told {
    pub(crate) stage: String,
    pub(crate) rule: String,
    severity: String,
    pub(crate) message: String,
    #[serde(default)]
    pub(crate) notes: Vec<String>,
}

impl Judged {
    pub fn is_clean(&self) -> bool {
        self.verdict == "clean"
    }

    pub fn is_failure(&self) -> bool {
        self.errors().next().is_some()
    }

    /// Whether a compiler is at fault.
    pub fn blames_compiler(&self) -> bool {
        matches!(&*self.verdict, "ptxas" | "front-end" | "compiler-crash")
    }

    pub(crate) fn errors(&self) -> impl Iterator<Item = &Told> {
        self.findings.iter().filter(|finding| finding.severity == "error")
    }
}

impl Trial {
    pub fn run(&self) -> Result<Judged> {
        let request = &self.request;
        let mut command = Command::new(&self.cuvet);
        command.args(["check", "--format=json", "--with", &self.with]).arg(format!("--arch={}", request.arch));
        command.args(request.flags.iter().map(|flag| format!("--flags={}", quoted(flag))));
        command.args(request.defines.iter().map(|define| format!("-D{define}")));
        request.include_dirs.iter().for_each(|folder| _ = command.arg("-I").arg(folder));
        command.args(self.timeout_seconds.map(|seconds| format!("--timeout={seconds}")));
        command.args(&request.sources).arg("--").args(&self.arguments);
        let done = command.stdin(Stdio::null()).output().cannot("run", &self.cuvet)?;
        serde_json::from_slice(&done.stdout).map_err(|_| {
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
        let mut trial = self.clone();
        if flags.starts_with("-O") {
            trial.request.flags.retain(|flag| !flag.starts_with("-O"));
        }
        trial.request.flags.extend(flags.split_whitespace().map(String::from));
        trial
    }

    pub(crate) fn is_ptx(&self) -> bool {
        matches!(&self.request.sources[..], [only] if only.extension().is_some_and(|end| end.eq_ignore_ascii_case("ptx")))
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

    /// Flags, or else another version, with which the verdict is `clean`.
    pub fn workaround(&self) -> Option<String> {
        let is_clean = |trial: Trial| trial.run().is_ok_and(|judged| judged.is_clean());
        if let Some(flags) = self.levels()[1..].iter().find(|flags| is_clean(self.with_flags(flags))) {
            return Some(format!("build with `{flags}`"));
        }
        let versions = self.versions();
        let later = versions.iter().position(|package| package.name() == self.with).map_or(0, |index| index + 1);
        let earlier = versions[..later.saturating_sub(1)].iter().rev();
        let found = versions[later..].iter().chain(earlier).find(|package| is_clean(self.with_toolchain(package)));
        found.map(|package| format!("build with {}", package.name()))
    }
}

/// As one word of a shell.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=+./,:@".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
