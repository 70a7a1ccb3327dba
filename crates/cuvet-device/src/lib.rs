//! GPUs as data: one address space, the limits of each model, and the modules, launches and events of a program.
//!
//! Nothing here runs a kernel or talks to a program, so the engine, the host and the sanitizers can all share it.

mod children;
mod error;
mod event;
mod launch;
mod library;
pub mod memory;
mod model;
mod module;
pub mod parallel;
mod values;

pub use children::{CallId, Child, ChildGrid, ChildWork, DeviceStream, NestedEvent, Nesting, RuntimeSettings};
pub use error::{CudaError, Refusal};
pub use event::{Event, EventKind, Extent, FreeOrder, Region, StreamPosition};
pub use launch::{ArrayShape, DeviceLimits, Launch, TextureSource};
pub use library::{LibraryStatus, OperandAccess, OperandFault, Usage};
pub use model::{FunctionSettings, Gpu, Residency, Resource};
pub use module::{Assembler, Code, LoadError, Module};
pub use values::{Comparison, ValueWait, Word};
