//! What becomes of one sample.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Mark;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "stage", content = "message")]
pub enum Symptom {
    /// The PTX does not do what the source says.
    FrontEnd,
    /// The SASS does not do what the PTX says.
    Ptxas,
    /// With ptxas's complaint.
    InvalidPtx(String),
    CompilerCrash(String),
}

impl Symptom {
    /// As `cuvet check` gives it.
    pub fn verdict(&self) -> &'static str {
        match self {
            Self::FrontEnd | Self::InvalidPtx(_) => "front-end",
            Self::Ptxas => "ptxas",
            Self::CompilerCrash(_) => "compiler-crash",
        }
    }

    pub fn mark(&self) -> Mark {
        if matches!(self, Self::CompilerCrash(_)) { Mark::Crash } else { Mark::Wrong }
    }

    pub fn is_wrong_code(&self) -> bool {
        matches!(self, Self::FrontEnd | Self::Ptxas)
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FrontEnd => formatter.write_str("wrong code from the front end"),
            Self::Ptxas => formatter.write_str("wrong code from ptxas"),
            Self::InvalidPtx(message) => write!(formatter, "invalid PTX from the front end: {message}"),
            Self::CompilerCrash(message) => formatter.write_str(message),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the memory that every level leaves.
    Right(Vec<u8>),
    Faulty(Fault),
    /// With the reason, which is a lack or a fault of cuvet's, or a compiler that took too long.
    Unchecked(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub symptom: Symptom,
    /// The memory as the earlier level leaves it; empty if the code was never built.
    pub expected: Vec<u8>,
    /// As the later level leaves it; empty if that does not end well.
    pub actual: Vec<u8>,
}

impl Outcome {
    pub fn fault(&self) -> Option<&Fault> {
        if let Self::Faulty(fault) = self { Some(fault) } else { None }
    }

    pub(crate) fn is_unchecked_as(&self, reason: &str) -> bool {
        matches!(self, Self::Unchecked(why) if why.ends_with(reason))
    }

    pub fn expected(&self) -> Option<&[u8]> {
        match self {
            Self::Right(memory) | Self::Faulty(Fault { expected: memory, .. }) if !memory.is_empty() => Some(memory),
            _ => None,
        }
    }
}

impl Fault {
    pub(crate) fn wrong_bytes(&self) -> impl Iterator<Item = usize> {
        (0..self.actual.len()).filter(|&at| self.expected[at] != self.actual[at])
    }
}
