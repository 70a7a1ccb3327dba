//! The CUDA runtime, served to a guest process.
//!
//! [`serve`] runs a command against the guest libraries of [`Libraries`]. They forward every call here, where the
//! device's memory, streams and graphs live. What a kernel does is the business of a [`Backend`].

mod abi;
mod api;
mod backend;
mod device;
mod error;
#[path = "../guest/exports.rs"]
mod exports;
mod gpu;
mod launch;
mod libraries;
mod link;
mod module;
#[path = "../guest/origins.rs"]
mod origins;
#[allow(unsafe_code, reason = "the guest boundary")]
#[path = "../guest/protocol.rs"]
mod protocol;
mod serve;
mod site;

pub use api::{RuntimeCall, runtime_calls};
pub use backend::{Backend, Event, EventKind, Extent, LaunchOutcome, Region, StreamPosition};
pub use error::{CudaError, Refusal};
pub use gpu::{FunctionSettings, Gpu};
pub use launch::{ArrayShape, Launch, Limits, TextureSource};
pub use libraries::Libraries;
pub use module::{Assembler, Code, LinkInput, Linker, LoadError, Module};
pub use serve::{Ending, Options, ServeError, serve};
pub use site::{CallSite, SourceLine, is_kokkos, is_users};
