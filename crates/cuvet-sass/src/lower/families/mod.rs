//! One file for each family of instructions, and one function for each opcode. A function's comment gives its
//! operands in order, with those that the text may leave out in square brackets.

pub(super) mod add;
pub(super) mod async_copy;
pub(super) mod atomic;
pub(super) mod barrier;
pub(super) mod bits;
pub(super) mod bulk;
pub(super) mod compare;
pub(super) mod control;
pub(super) mod convert;
pub(super) mod double;
pub(super) mod half;
pub(super) mod hints;
pub(super) mod matrix;
pub(super) mod mbarrier;
pub(super) mod memory;
pub(super) mod moves;
pub(super) mod multiply;
pub(super) mod pack;
mod runtime;
pub(super) mod single;
pub(super) mod texture;
pub(super) mod warp;
pub(super) mod warpgroup;
