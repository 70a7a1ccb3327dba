//! One file for each family of instructions. A function's comment gives the operands that it takes.

pub(super) mod approximate;
pub(super) mod async_copy;
pub(super) mod atomic;
pub(super) mod barrier;
pub(super) mod bits;
mod bulk;
pub(super) mod call;
pub(super) mod carry;
pub(super) mod compare;
pub(super) mod control;
pub(super) mod convert;
pub(super) mod float;
pub(super) mod integer;
pub(super) mod matrix;
pub(super) mod mbarrier;
pub(super) mod memory;
pub(super) mod moves;
pub(super) mod spaces;
pub(super) mod tensor_map;
pub(super) mod texture;
pub(super) mod video;
pub(super) mod video_simd;
pub(super) mod warp;
pub(super) mod warpgroup;
pub(super) mod wmma;
