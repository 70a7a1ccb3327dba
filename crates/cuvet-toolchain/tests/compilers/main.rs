//! Drives the real compilers, which are installed on first use.

mod builds;
mod caching;
mod failures;
mod fast_math;
mod project;
