//! What DWARF and symbols say: how types are laid out, where a call was made, what things are called, and whether
//! code is the user's or a library's.

mod lines;
mod names;
mod ownership;
mod script;
mod source;
mod types;

pub use lines::{Binary, CallSite, Frame, LineLender, SourceLine};
pub use names::{has_identifier, is_generated, may_take_closures, portable_name, short_name, unqualified_name};
pub use ownership::{Namespaces, Owner, Ownership, is_in_toolchain};
pub use script::{is_installed, is_pytorchs, script_line};
pub use source::{AsmStatement, Parameter, SourceFile};
pub use types::{Clash, Definitions, PassedAs, Repack, SharedType, Types, scoped_locals};

/// Why debug information does not answer a question, as a clause for a report.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Undescribed(String);

fn undescribed(reason: impl ToString) -> Undescribed {
    Undescribed(reason.to_string())
}
