//! The syntax tree. Every node prints as PTX that parses back to the same node.

mod declaration;
mod expression;
mod item;
mod lexer;
mod operand;
mod parser;
mod section;
mod signature;
mod statement;
mod types;

use std::fmt;

pub use declaration::{Declaration, Linkage, StateSpace};
pub use item::{Body, Item};
pub use operand::Operand;
pub(crate) use parser::Parser;
pub(crate) use section::SectionData;
pub use signature::{Signature, Tuning};
pub use statement::{Instruction, Location, Position, Statement, StatementKind};
pub use types::{Class, Type};

pub(crate) use self::lexer::Token;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the PTX: {message}")]
pub struct SyntaxError {
    pub line: u32,
    pub message: String,
}

pub(crate) type Parsed<T> = Result<T, SyntaxError>;

/// Prints its items with commas between them.
struct Commas<'a, T>(&'a [T]);

impl<T: fmt::Display> fmt::Display for Commas<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, item)| write!(f, "{}{item}", if index > 0 { ", " } else { "" }))
    }
}
