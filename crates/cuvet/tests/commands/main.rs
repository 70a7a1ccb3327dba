//! The commands, as a user runs them.

mod architectures;
mod cc;
mod check;
mod gpu;
mod kernels;
mod projects;
mod run;
mod toolchain;
mod triage;
mod workspace;
