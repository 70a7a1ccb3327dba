//! Values across the lanes of a group, and the loops over them.
//!
//! This is dynamic scalarization: a value stays uniform, affine in `threadIdx` or a mask for as long as it can, and
//! is otherwise a row with one word for each lane. Only x86-64 has vector code.

mod affine;
mod intrinsics;
mod layout;
mod map;
mod mask;
mod registers;
mod simd;
mod slot;
mod survey;

use cuvet_ir::{WARP_SIZE, Warp};

pub(crate) use affine::{Affine, propagate};
pub(crate) use layout::{Layout, MAX_RUNS};
pub use mask::Mask;
pub(crate) use mask::count_warps;
pub(crate) use registers::{Executing, Registers, ScratchRows};
pub use simd::Simd;
pub(crate) use slot::{Form, Slot, Source};
pub(crate) use survey::Spread;

pub(crate) const WARPS: usize = 8;
pub(crate) const LANES: usize = WARPS * WARP_SIZE;

/// One word for each lane of a group. A predicate may be held in the mask instead.
#[derive(Clone, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Row(pub(crate) [Warp; WARPS], Mask);

impl Row {
    #[inline(always)]
    pub(crate) fn lane(&self, lane: usize) -> u32 {
        self.0.as_flattened()[lane % LANES]
    }

    #[inline(always)]
    pub(crate) fn set_lane(&mut self, lane: usize, value: u32) {
        self.0.as_flattened_mut()[lane % LANES] = value;
    }
}

/// Each lane's own bit, for spreading a mask over a warp.
pub(crate) const LANE_BITS: Warp = {
    let (mut bits, mut lane) = ([0; WARP_SIZE], 0);
    while lane < WARP_SIZE {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};
