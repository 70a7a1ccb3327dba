//! Installs, finds and drives CUDA compilers, to produce any build of the user's sources.
//!
//! A [`Toolchain`] is a compiler that is ready to use, a [`Build`] is one program in its hands, and a [`Project`] holds
//! all the builds of one program. Pinned compilers are downloaded and checked by hash. What a compiler will do with the
//! user's [`flags`] is read from its own dry run. Every result is cached by content under [`Home`], every tool runs
//! under a timeout, and every type may be shared between threads.
//!
//! The pinned compilers are for Linux on x86-64.

mod arch;
mod build;
mod cache;
mod database;
pub mod descendants;
mod diagnose;
mod digest;
mod disassembler;
mod environment;
mod error;
pub mod flags;
mod home;
mod host_compiler;
mod housekeeping;
mod install;
mod lookups;
mod memo;
mod process;
mod project;
mod ptxas;
mod shield;
mod shortage;
mod toolchain;
mod toolkit;
mod whole_file;

pub use arch::Arch;
pub use build::{
    Build, BuildRequest, LinkTimeOutput, Program, Ptx, PtxBuild, Target, TwinLink, UsedByHost, has_extension, is_source,
};
pub use database::{COMPILER_CACHES, CompileCommand, read_database, without_launchers};
pub use disassembler::Disassembler;
pub use environment::Environment;
pub use error::{Crash, CrashCause, Error, IoContext, Result, Tool};
pub use flags::split_flags;
pub use home::{Home, Mirrors, OFFLINE_VARIABLE, RUN_VARIABLE};
pub use housekeeping::{CacheUse, touch};
pub use install::{Package, Part, is_installing};
pub use memo::Memo;
pub use process::{RECORDER_VARIABLE, TIMEOUT_VARIABLE, lower_priority};
pub use project::{BuildFailure, Compiler, LinkInput, Project, ReferenceBuild, companions, target_of};
pub use ptxas::{Ptxas, read_ptx};
pub use shield::MacroShield;
pub use shortage::shortage;
pub use toolchain::{DEFAULT_TOOLCHAIN, Family, PROBE_VARIABLE, Toolchain};
pub use toolkit::{Toolkit, USUAL_TOOLKIT, add_to_list, offer_compiler, with_real_toolkit};
pub use whole_file::{write_private, write_whole};
