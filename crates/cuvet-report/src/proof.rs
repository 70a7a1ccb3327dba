//! What the prover has shown of each kernel.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::excerpt::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProofResult {
    Proved,
    /// Up to bounds that are among its assumptions.
    Bounded,
    Unknown,
    /// The engine has run a launch on which the levels differ.
    Refuted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// As the source has it.
    pub kernel: String,
    pub symbol: String,
    pub result: ProofResult,
    /// Beyond PTX that is well defined and free of races. Each is a clause in lower case.
    pub assumptions: Vec<String>,
    /// Why it is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl fmt::Display for ProofResult {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Proved => "proved",
            Self::Bounded => "bounded",
            Self::Unknown => "unknown",
            Self::Refuted => "refuted",
        })
    }
}

/// Each kernel, with what its proof assumes.
pub(crate) fn table(proofs: &[Proof]) -> String {
    let lines = proofs.iter().flat_map(|proof| {
        let assumptions = proof.assumptions.iter().map(|assumption| format!("           if {assumption}\n"));
        [format!("{:<8} {}\n", proof.result, printable(&proof.kernel))].into_iter().chain(assumptions)
    });
    lines.collect()
}

/// Such as "3 of 5 kernels proved, 1 bounded, 1 unknown".
pub(crate) fn summary(proofs: &[Proof]) -> String {
    let count = |result| proofs.iter().filter(|proof| proof.result == result).count();
    let (all, others) = (proofs.len(), [ProofResult::Bounded, ProofResult::Unknown, ProofResult::Refuted]);
    let others =
        others.into_iter().filter(|&result| count(result) > 0).map(|result| format!(", {} {result}", count(result)));
    format!(
        "{} of {all} kernel{} proved{}",
        count(ProofResult::Proved),
        if all == 1 { "" } else { "s" },
        String::from_iter(others)
    )
}
