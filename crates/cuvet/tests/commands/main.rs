//! The commands, as a user runs them.

mod architectures;
mod cc;
mod check;
mod fuzz;
mod gpu;
mod kernels;
mod projects;
mod run;
mod toolchain;
mod triage;
mod workspace;
