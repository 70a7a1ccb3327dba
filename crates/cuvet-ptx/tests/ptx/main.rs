//! Small modules, parsed, printed, lowered and run.

mod bad_input;
mod device;
mod functions;
mod instructions;
mod linking;
mod origins;
mod syntax;
