//! One thing that a check found.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};

use crate::RuleId;

/// Who is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Source,
    FrontEnd,
    Ptxas,
    Launch,
    CompilerCrash,
    Gpu,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Source => "source",
            Self::FrontEnd => "front-end",
            Self::Ptxas => "ptxas",
            Self::Launch => "launch",
            Self::CompilerCrash => "compiler-crash",
            Self::Gpu => "gpu",
        })
    }
}

impl Serialize for Stage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    #[serde(serialize_with = "as_text")]
    pub file: PathBuf,
    /// From 1.
    pub line: u32,
    /// In bytes, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// What happens here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// A file's name need not be UTF-8, but JSON must be.
fn as_text<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Location {
    pub fn new(file: impl Into<PathBuf>, line: u32) -> Self {
        Self { file: file.into(), line, column: None, label: None }
    }

    /// Column 0 means none, as it does in line tables.
    pub fn with_column(self, column: u32) -> Self {
        Self { column: (column > 0).then_some(column), ..self }
    }

    pub fn with_label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub stage: Stage,
    pub rule: RuleId,
    pub severity: Severity,
    pub message: String,
    /// The few places that explain it, the main one first.
    pub locations: Vec<Location>,
    /// The `= ...` lines.
    pub notes: Vec<String>,
    /// How often it happened. The labels and notes are those of the first time.
    pub count: u64,
}

impl Finding {
    pub fn new(severity: Severity, stage: Stage, rule: impl Into<RuleId>, message: impl Into<String>) -> Self {
        Self { stage, rule: rule.into(), severity, message: message.into(), locations: vec![], notes: vec![], count: 1 }
    }

    pub fn error(stage: Stage, rule: impl Into<RuleId>, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, stage, rule, message)
    }

    pub fn warning(stage: Stage, rule: impl Into<RuleId>, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, stage, rule, message)
    }

    pub fn note(stage: Stage, rule: impl Into<RuleId>, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, stage, rule, message)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Adds a location, if one is known.
    pub fn at(mut self, location: impl Into<Option<Location>>) -> Self {
        self.locations.extend(location.into());
        self
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn repeats(&self, other: &Self) -> bool {
        fn places(finding: &Finding) -> impl Iterator<Item = (&PathBuf, u32, Option<u32>)> {
            finding.locations.iter().map(|location| (&location.file, location.line, location.column))
        }
        (self.stage, self.severity, &self.rule, &self.message)
            == (other.stage, other.severity, &other.rule, &other.message)
            && places(self).eq(places(other))
    }
}
