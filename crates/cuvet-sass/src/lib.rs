//! Reads fatbins, cubins and their disassembly, and lowers SASS to cuvet's instruction set.

mod bytes;
mod cubin;
mod error;
mod fatbin;

pub use cubin::{Cubin, Kernel, Parameter, PtxLines, Relocation, SharedVariable, Variable, VariableSpace};
pub use error::ReadError;
pub use fatbin::{Fatbin, Image, ImageKind, Variant};
