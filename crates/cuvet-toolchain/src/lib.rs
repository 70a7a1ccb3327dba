//! Installs, finds and drives CUDA compilers.
//!
//! A [`Toolchain`] is a compiler that is ready to use, and a [`Build`] is one program in its hands.
//! Every result is cached by content under [`Home`], and every type may be shared between threads.

mod arch;
mod build;
mod cache;
mod database;
mod diagnose;
mod digest;
mod disassembler;
mod error;
mod home;
mod host_compiler;
mod install;
mod process;
mod ptxas;
mod toolchain;

pub use arch::Arch;
pub use build::{Build, BuildRequest, Program, Ptx, PtxBuild, Target, is_source, split_flags};
pub use database::{CompileCommand, read_database};
pub use disassembler::Disassembler;
pub use error::{Crash, CrashCause, Error, Result, Tool};
pub use home::{Home, Mirrors};
pub use install::Package;
pub use ptxas::Ptxas;
pub use toolchain::{DEFAULT_TOOLCHAIN, Family, Toolchain};
