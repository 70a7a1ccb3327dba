//! Values that come from the launch or the machine.

use crate::Axis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadId(Axis),
    BlockDim(Axis),
    BlockId(Axis),
    GridDim(Axis),
    /// The cluster's position in the grid. Without clusters, each block is one.
    ClusterId(Axis),
    /// Clusters in the grid.
    ClusterCount(Axis),
    /// Blocks in a cluster.
    ClusterDim(Axis),
    BlockInCluster(Axis),
    /// The block's linear index in its cluster.
    ClusterRank,
    ClusterSize,
    IsExplicitCluster,
    LaneId,
    WarpId,
    /// The lanes of this warp that execute this instruction together.
    ActiveMask,
    /// The lanes of this warp that exist and have not exited.
    LiveMask,
    DynamicSharedSize,
    /// The two words of the address of a cooperative launch's barrier workspace; zero in other launches.
    GridWorkspaceLow,
    GridWorkspaceHigh,
    /// The multiprocessor that runs this block.
    SmId,
    SmCount,
    /// The launch's number.
    GridId,
    /// A 64-bit count that grows as the block runs. Reading the low word advances it.
    ClockLow,
    ClockHigh,
}

impl Special {
    /// Whether a correct compiler and GPU may give another value than cuvet does.
    pub fn is_unspecified(self) -> bool {
        use Special::*;
        matches!(self, ActiveMask | WarpId | SmId | ClockLow | ClockHigh)
    }
}
