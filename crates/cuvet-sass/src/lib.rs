//! Reads fatbins, cubins and their disassembly, and lowers SASS to cuvet's instruction set.

mod arch;
mod bytes;
mod cubin;
mod error;
mod fatbin;
mod lower;
mod scoreboard;
mod syntax;

pub use arch::RESERVED_SHARED;
pub use cubin::{Cubin, Kernel, Parameter, PtxLines, Relocation, SharedVariable, Variable, VariableSpace};
pub use error::ReadError;
pub use fatbin::{Fatbin, Image, ImageKind, Variant};
pub use lower::{Addresses, LowerError, lower, supported_opcodes};
pub use scoreboard::{Conflict, Control, Hazard, Place, SCOREBOARDS, find_hazards};
pub use syntax::Disassembly;
