//! Values that come from the launch or the machine.

use std::array::from_fn;

use cuvet_ir::{Special, WARP_SIZE};

use super::StepContext;
use crate::lanes::Mask;

/// Large, so that a loop which waits for the clock is short.
const TICKS_PER_READ: u64 = 1000;
const WARP_BITS: u32 = WARP_SIZE.ilog2();

impl StepContext<'_, '_> {
    pub(super) fn special(&mut self, special: Special, dst: u32, executing: Mask) {
        let (run, block, regs) = (self.env.run, self.env.block, &mut self.regs);
        let launch = &run.launch;
        let value = match special {
            Special::ThreadId(axis) => return regs.put(dst, regs.layout.thread_id(axis)),
            Special::LaneId if let Some(first) = regs.layout.thread_index().above(WARP_BITS, regs.layout) => {
                return regs.put(dst, regs.layout.thread_index().minus(first));
            }
            Special::WarpId
                if let Some(warp) = regs.layout.thread_index().shifted_right(false, WARP_BITS, regs.layout) =>
            {
                return regs.put(dst, warp);
            }
            Special::LaneId => {
                regs.scratch.results[0].0.fill(from_fn(|lane| lane as u32));
                return regs.commit(dst, 0);
            }
            Special::WarpId => {
                let first = regs.layout.first_thread / WARP_SIZE as u32;
                return regs.put_per_warp(dst, from_fn(|warp| first + warp as u32));
            }
            Special::ActiveMask => return regs.put_per_warp(dst, executing.0),
            Special::LiveMask => return regs.put_per_warp(dst, self.threads.live.0),
            Special::BlockDim(axis) => launch.block.along(axis),
            Special::BlockId(axis) => block.position.along(axis),
            Special::GridDim(axis) => launch.grid.along(axis),
            Special::ClusterId(axis) => block.position.along(axis) / run.cluster.along(axis),
            Special::ClusterCount(axis) => run.clusters.along(axis),
            Special::ClusterDim(axis) => run.cluster.along(axis),
            Special::BlockInCluster(axis) => block.position.along(axis) % run.cluster.along(axis),
            Special::ClusterRank => block.rank,
            Special::ClusterSize => run.cluster.count() as u32,
            Special::IsExplicitCluster => launch.cluster.is_some().into(),
            Special::DynamicSharedSize => launch.dynamic_shared,
            Special::GridWorkspaceLow => run.workspace as u32,
            Special::GridWorkspaceHigh => (run.workspace >> 32) as u32,
            Special::SmId => (block.index % u64::from(launch.multiprocessors.max(1))) as u32,
            Special::SmCount => launch.multiprocessors,
            Special::GridId => launch.number as u32,
            Special::ClockLow => {
                self.threads.clock += TICKS_PER_READ;
                self.threads.clock as u32
            }
            Special::ClockHigh => (self.threads.clock >> 32) as u32,
        };
        regs.put_uniform(dst, value);
    }
}
