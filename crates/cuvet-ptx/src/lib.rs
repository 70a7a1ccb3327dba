//! Reads PTX, prints it, and lowers it to cuvet's instruction set.
//!
//! [`Module::parse`] only indexes the text; a function's body is parsed when a kernel that reaches it is lowered.
//! In the result of [`lower`], each origin holds its PTX instruction and line, and each variable its PTX name.

mod data;
mod kernel;
mod lower;
mod module;
pub mod syntax;

pub use data::DataError;
pub use kernel::{Kernel, Parameter};
pub use lower::{LowerError, Symbols, lower, supported_instructions, supported_special_registers};
pub use module::{Function, Module, ScopedLocal};
pub use syntax::{Declaration, Linkage, StateSpace, SyntaxError};
