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
pub use libraries::Libraries;
pub use serve::{Ending, Linker, Options, ServeError, serve};
