//! A compiler, an architecture and flags.

use std::fmt;

use cuvet_toolchain::{Arch, split_flags};
use serde::{Deserialize, Serialize};

/// It is stored as the words of a shell: `nvcc@13.0 sm_90 -Xptxas=-O1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Target {
    /// As `--with` takes it.
    pub with: String,
    pub arch: Arch,
    /// For the compiler.
    pub flags: Vec<String>,
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} for {}", self.with, self.arch)?;
        if self.flags.is_empty() { Ok(()) } else { write!(formatter, " with {}", self.flags.join(" ")) }
    }
}

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match &split_flags(&text).map_err(|error| error.to_string())?[..] {
            [with, arch, flags @ ..] => {
                let arch = arch.parse().map_err(|error: cuvet_toolchain::Error| error.to_string())?;
                Ok(Self { with: with.clone(), arch, flags: flags.into() })
            }
            _ => Err(format!("`{text}` does not name a compiler and an architecture")),
        }
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=+./,:@".contains(letter);
        let quote = |word: String| match !word.is_empty() && word.chars().all(is_plain) {
            true => word,
            false => format!("'{}'", word.replace('\'', r"'\''")),
        };
        [target.with, target.arch.to_string()].into_iter().chain(target.flags).map(quote).collect::<Vec<_>>().join(" ")
    }
}
