//! What could not be checked, and why.

use serde::{Deserialize, Serialize};

use crate::{Limit, Location};

/// Why a check was dropped. Decisions rest on this, never on a gap's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    /// cuvet lacks an instruction or a call.
    Unsupported,
    /// Code that the check needs is not in the program, and cannot be built or parsed.
    Unavailable,
    /// The sources are there, and a build of them that a check needs has failed. The user may accept this.
    SideBuild,
    Limit(Limit),
    OutOfMemory,
    Timeout,
    /// The launch waits for something outside itself, so a replay of it cannot finish.
    Stalled,
    /// Two levels differ, and the evidence does not tell who is at fault.
    Undecided,
    /// No launch came, or it did not get far enough.
    #[default]
    NotRun,
    /// cuvet itself failed.
    Internal,
}

/// Something that could not be checked. One gap keeps a report from being clean.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    #[serde(skip)]
    pub reason: Reason,
    /// Such as "the SASS of `scan`".
    pub what: String,
    /// Such as "cuvet lacks the instruction UTMALDG".
    pub why: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    pub count: u64,
}

impl Gap {
    pub fn new(reason: Reason, what: impl Into<String>, why: impl Into<String>) -> Self {
        Self { reason, what: what.into(), why: why.into(), location: None, count: 1 }
    }

    pub fn at(self, location: impl Into<Option<Location>>) -> Self {
        Self { location: location.into(), ..self }
    }

    pub(crate) fn message(&self) -> String {
        format!("{} could not be checked: {}", self.what, self.why)
    }
}
