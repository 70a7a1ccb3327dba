//! The commands, as a user runs them.

mod cc;
mod check;
mod kernels;
mod projects;
mod run;
mod toolchain;
mod triage;
mod workspace;
