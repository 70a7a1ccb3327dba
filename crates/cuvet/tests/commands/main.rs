//! The commands, as a user runs them.

mod architectures;
mod builds;
mod cc;
mod check;
mod device_links;
mod files;
mod fuzz;
mod gaps;
mod gpu;
mod kernels;
mod libraries;
mod math;
mod own_builds;
mod projects;
mod prove;
mod python;
mod repeats;
mod run;
mod scoreboard;
mod survival;
mod toolchain;
mod triage;
mod upkeep;
mod workspace;
