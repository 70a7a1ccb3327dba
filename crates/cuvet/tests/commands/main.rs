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
mod hints;
mod homes;
mod kernels;
mod libraries;
mod math;
mod own_builds;
mod projects;
mod python;
mod repeats;
mod run;
mod sarif;
mod scoreboard;
mod survival;
mod toolchain;
mod triage;
mod upkeep;
mod workspace;
