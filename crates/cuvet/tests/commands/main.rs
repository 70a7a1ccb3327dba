//! The commands, as a user runs them.

mod check;
mod run;
mod toolchain;
mod workspace;
