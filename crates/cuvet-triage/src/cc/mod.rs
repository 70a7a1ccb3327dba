//! An nvcc that checks and repairs its output.
//!
//! The real nvcc runs from a mirror of its toolkit in which `ptxas` and `fatbinary` are cuvet: see [`stand_in`].

mod barrier;
mod embedding;
mod examine;
mod hook;
mod lowering;
mod mirror;
mod repair;
mod saved;
mod source_line;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_toolchain::flags::Flags;
use cuvet_toolchain::{COMPILER_CACHES, Family, Home, Toolchain};
pub use saved::keep_failing_launches;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Holds the [`Invocation`], for the stand-in.
const INVOCATION: &str = "CUVET_CC_INVOCATION";

#[derive(Serialize, Deserialize)]
struct Invocation {
    toolchain: String,
    arguments: Vec<String>,
    /// For what one tool leaves to another.
    scratch: PathBuf,
}

/// If this process is a tool of a mirror, does that tool's work and gives the exit status.
pub fn stand_in() -> Option<Result<u8>> {
    env::var_os(INVOCATION)?;
    let mut words = env::args_os();
    let act = match Path::new(&words.next()?).file_name()?.to_str()? {
        mirror::PTXAS => hook::stand_in_for_ptxas,
        mirror::FATBINARY => embedding::stand_in_for_fatbinary,
        _ => return None,
    };
    Some(Invocation::from_env().and_then(|invocation| act(&invocation, &Vec::from_iter(words))))
}

/// The nvcc to run for these arguments. As for a compiler launcher, they may begin with the nvcc itself, and with other
/// launchers before that.
pub fn command(home: &Home, cuvet: &Path, arguments: &[OsString]) -> Result<Command> {
    let is_named = |word: &OsString, names: &[&str]| names.iter().any(|name| Path::new(word).ends_with(name));
    let mut programs = arguments.iter().take_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let count = programs.position(|word| is_named(word, &["nvcc", "cuvet-nvcc"])).map_or(0, |index| index + 1);
    let (programs, arguments) = arguments.split_at(count);
    let with = programs.last().filter(|word| is_named(word, &["nvcc"])).and_then(|word| word.to_str());
    // A cache cannot tell this nvcc from the real one, and would answer with an object that has had no repair.
    let launchers = programs.iter().take(count.saturating_sub(1)).filter(|word| !is_named(word, COMPILER_CACHES));
    let toolchain = Toolchain::resolve(home, with)?;
    if toolchain.family() != Family::Nvcc {
        return Err(Error::Unsuitable(format!("`cuvet cc` needs an nvcc, and {} is not one", toolchain.name())));
    }
    let words: Vec<String> = arguments.iter().map(|word| word.to_string_lossy().into()).collect();
    // nvcc itself says what is wrong with an options file that cannot be read.
    let flags = Flags::read(&words, "".as_ref()).unwrap_or_default();
    let chain: Vec<OsString> = launchers.cloned().chain([mirror::nvcc(&toolchain, cuvet)?.into()]).collect();
    let mut command = Command::new(&chain[0]);
    command.args(&chain[1..]).args(toolchain.host_arguments(&flags));
    // The supervisor removes it.
    let scratch = home.scratch()?.keep();
    let invocation = Invocation { toolchain: toolchain.name().into(), arguments: words, scratch };
    command.args(arguments).env(INVOCATION, invocation.into_setting()).env("CUVET_HOME", home.root());
    Ok(command)
}

impl Invocation {
    fn into_setting(mut self) -> String {
        /// Linux allows 128 KiB. The arguments serve only to find source lines.
        const LONGEST: usize = 48 << 10;
        if self.arguments.iter().map(|word| word.len() + 3).sum::<usize>() > LONGEST {
            self.arguments.clear();
        }
        serde_json::to_string(&self).unwrap_or_default()
    }

    fn from_env() -> Result<Self> {
        serde_json::from_str(&env::var(INVOCATION).unwrap_or_default())
            .map_err(|error| Error::Unsuitable(format!("{INVOCATION} was not set by `cuvet cc`: {error}")))
    }
}
