//! Which threads of a block a group's lanes are.

use std::ops::Range;

use cuvet_ir::{Axis, Dim3, WARP_SIZE};

use super::{Affine, LANES, Mask, Row, Simd};

pub(crate) const MAX_RUNS: usize = LANES / 8;

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) simd: Simd,
    pub(crate) first_thread: u32,
    /// The lanes that are threads.
    pub(crate) present: Mask,
    pub(crate) threads: usize,
    pub(crate) warps: usize,
    /// Each lane's place along three axes, from 0. Those are the axes of `threadIdx`, but a line of whole warps is folded
    /// into lanes and warps. Lanes that are not threads hold zero.
    pub(crate) offsets: [Row; 3],
    thread_ids: [Affine; 3],
    /// The largest of `offsets` on each axis.
    pub(crate) reach: [u32; 3],
    /// In aligned runs of this many lanes (32, 16, 8 or 1), only the first offset changes, by one a lane.
    pub(crate) run: usize,
    /// The strides of a value that grows by one from each lane to the next.
    pub(crate) dense: [u32; 3],
    /// Such a value in lane 0, less its base.
    pub(crate) first_step: u32,
    pub(crate) runs: usize,
    /// The `offsets` of each run's first lane, unless runs have one lane.
    run_offsets: [[u32; MAX_RUNS]; 3],
}

impl Layout {
    pub(crate) fn new(block: Dim3, threads: Range<u32>, simd: Simd) -> Layout {
        let count = threads.len().min(LANES);
        let mut offsets: [Row; 3] = Default::default();
        let is_line = block.y == 1 && block.z == 1;
        let is_folded = is_line && count.is_multiple_of(WARP_SIZE);
        let block = if is_folded { Dim3::new(WARP_SIZE as u32, block.x.div_ceil(WARP_SIZE as u32), 1) } else { block };
        let mut position = block.position(threads.start.into());
        for lane in 0..count {
            for (row, axis) in offsets.iter_mut().zip(Axis::ALL) {
                row.set_lane(lane, position.along(axis));
            }
            position = match position {
                Dim3 { x, y, z } if x + 1 < block.x => Dim3::new(x + 1, y, z),
                Dim3 { y, z, .. } if y + 1 < block.y => Dim3::new(0, y + 1, z),
                Dim3 { z, .. } => Dim3::new(0, 0, z + 1),
            };
        }
        let (mut corner, mut reach) = ([0; 3], [0; 3]);
        for (axis, row) in offsets.iter_mut().enumerate() {
            let values = &mut row.0.as_flattened_mut()[..count];
            corner[axis] = values.iter().copied().min().unwrap_or(0);
            values.iter_mut().for_each(|value| *value -= corner[axis]);
            reach[axis] = values.iter().copied().max().unwrap_or(0);
        }
        let run = [32, 16, 8].into_iter().find(|&run| is_line || block.x.is_multiple_of(run)).unwrap_or(1) as usize;
        let (present, warps) = (Mask::below(count), count.div_ceil(32));
        let run_offsets = offsets.each_ref().map(|row| std::array::from_fn(|index| row.lane(index * run)));
        let steps = [1, block.x, block.x * block.y];
        let dense: [u32; 3] = std::array::from_fn(|axis| if reach[axis] > 0 { steps[axis] } else { 0 });
        let first_step = (0..3).map(|axis| dense[axis] * offsets[axis].lane(0)).sum();
        let along = |axis: usize| std::array::from_fn(|other| u32::from(other == axis && reach[axis] > 0));
        let thread_ids = match is_folded {
            true => [Affine { base: threads.start, stride: dense }, Affine::default(), Affine::default()],
            false => std::array::from_fn(|axis| Affine { base: corner[axis], stride: along(axis) }),
        };
        Layout {
            run_offsets,
            dense,
            first_step,
            runs: count.div_ceil(run),
            simd,
            first_thread: threads.start,
            present,
            threads: count,
            warps,
            offsets,
            thread_ids,
            reach,
            run,
        }
    }

    /// The value at the first lane of each run.
    pub(crate) fn at_runs(&self, value: Affine) -> [u32; MAX_RUNS] {
        let (mut starts, [xs, ys, zs], [x, y, z]) = ([value.base; MAX_RUNS], &self.run_offsets, value.stride);
        for (run, start) in starts.iter_mut().enumerate() {
            *start = start
                .wrapping_add(x.wrapping_mul(xs[run]))
                .wrapping_add(y.wrapping_mul(ys[run]))
                .wrapping_add(z.wrapping_mul(zs[run]));
        }
        starts
    }

    pub(crate) fn thread_id(&self, axis: Axis) -> Affine {
        self.thread_ids[axis as usize]
    }

    /// Each thread's index in its block.
    pub(crate) fn thread_index(&self) -> Affine {
        Affine { base: self.first_thread.wrapping_sub(self.first_step), stride: self.dense }
    }

    /// The value at a warp's first lane, if runs are as long as warps.
    #[inline(always)]
    pub(crate) fn at_warp(&self, value: Affine, warp: usize) -> u32 {
        let term = |axis: usize| value.stride[axis].wrapping_mul(self.run_offsets[axis][warp % MAX_RUNS]);
        value.base.wrapping_add(term(0)).wrapping_add(term(1)).wrapping_add(term(2))
    }
}
