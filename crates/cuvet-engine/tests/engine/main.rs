//! The engine on IR that is written here, with no compiler in between.

mod counting;
mod differential;
mod generate;
mod hooks;
mod memory;
mod scalar;
mod scheduling;
mod support;
