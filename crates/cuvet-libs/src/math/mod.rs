//! The algorithms, on values in the host's memory.

pub(crate) mod factor;
mod field;
pub(crate) mod fourier;
pub(crate) mod generators;
mod matrix;
mod product;
pub(crate) mod triangular;

pub(crate) use field::{Complex, Field, in_field};
pub(crate) use matrix::{Fill, Matrix, Transpose};
