//! The CUDA runtime and driver APIs, served to a guest process.
//!
//! [`serve`] runs a command against the guest libraries of [`Libraries`]. They forward every call here, where the
//! device's memory, streams and graphs live, so a faulty program cannot corrupt them. `link` carries a call, `api`
//! checks and answers it, and `device` runs the work in stream order. What a kernel does is the business of a
//! [`Backend`].
//!
//! Each process has an address space of its own, on one GPU or several. The program must link the shared runtime. A call that is not among
//! the [`runtime_calls`] that cuvet supports fails with `cudaErrorNotSupported`, and the backend is told of it.

mod abi;
mod api;
mod backend;
mod device;
mod error;
#[path = "../guest/exports.rs"]
mod exports;
mod libraries;
mod link;
#[path = "../guest/origins.rs"]
mod origins;
#[allow(unsafe_code, reason = "the guest boundary")]
#[path = "../guest/protocol.rs"]
mod protocol;
mod serve;

pub use api::{RuntimeCall, runtime_calls};
pub use backend::{Backend, LaunchOutcome};
pub use libraries::{DRIVER_STUB, Libraries};
pub use origins::DRY_RUN_VARIABLE;
pub use serve::{Ending, Linker, Options, ServeError, serve};
