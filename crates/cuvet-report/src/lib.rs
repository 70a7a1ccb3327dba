//! Findings and verdicts, and their human, JSON and SARIF forms.
//!
//! The verdict is never stored: it follows from what a [`Report`] holds, so the two cannot disagree.

mod architectures;
mod config;
mod excerpt;
mod finding;
mod gap;
mod human;
mod json;
mod limits;
mod proof;
mod report;
mod rule_id;
mod rules;
mod sarif;
mod silence;
mod suppressions;
mod targets;
mod text;

pub use architectures::Architecture;
pub use config::{Config, ConfigError, LintConfig};
pub use excerpt::printable;
pub use finding::{Finding, Location, Severity, Stage};
pub use gap::{Gap, Reason};
pub use limits::{Limit, Limits};
pub use proof::{Proof, ProofResult};
pub use report::{Coverage, FileCoverage, KernelCoverage, LevelStatus, Levels, Report, Verdict};
pub use rule_id::RuleId;
pub use rules::Rule;
pub use sarif::RuleHelp;
pub use silence::Silencer;
pub use suppressions::{Library, ScratchParameter};
pub use targets::Targets;
pub use text::{read_text, read_text_up_to};
