//! Runs a whole launch: hands its clusters to host threads, and notices when none can go on.
//!
//! Host threads take batches of clusters from one work queue, and each runs its clusters round-robin and
//! cooperatively. A cluster never moves to another host thread, so one cluster gains nothing from a second thread.

mod barrier;
mod cluster;
mod queue;
mod quiet;
mod worker;

use std::sync::atomic::AtomicU64;

use cuvet_device::memory::{Kind, View};
use cuvet_ir::{Dim3, FunctionId, WARP_SIZE};

use crate::compile::{Kernel, may_change};
use crate::hooks::{Hooks, Observer};
use crate::lanes::{LANES, Layout};
use crate::state::{Listener, RunState};
use crate::{Launch, Outcome, Schedule, Unfinished};
use queue::WorkQueue;

/// A GPU gives each block a multiple of this much shared memory, and ptxas may widen a load into the padding.
const SHARED_GRANULE: u32 = 128;
/// Cooperative groups keep the workspace's size in its first word, and the grid's barrier in the second.
const WORKSPACE_BYTES: u32 = 64;

impl Kernel {
    /// Runs every thread of `launch` to its end, or until the launch fails.
    pub fn run(
        &self,
        launch: &Launch<'_>,
        view: View<'_>,
        schedule: &Schedule,
        observer: Option<&dyn Observer>,
    ) -> Result<Outcome, Unfinished> {
        let hooks = observer.map(Hooks);
        let mut run = RunState::new(self, *launch, view, *schedule, hooks.as_ref());
        if launch.cooperative {
            let workspace = view.memory().allocate(WORKSPACE_BYTES.into(), Kind::Private);
            run.workspace = workspace.map_err(|_| Unfinished::OutOfMemory)?.address();
            view.memory().write(run.workspace, &WORKSPACE_BYTES.to_le_bytes()).map_err(|_| Unfinished::OutOfMemory)?;
        }
        let queue = WorkQueue::new(&run, self.polls);
        std::thread::scope(|scope| worker::work(&run, &queue, self.max_results, queue.quiet.join(), Some(scope)));
        if launch.cooperative {
            view.memory().free(run.workspace);
        }
        queue.into_outcome(&run)
    }
}

impl<'launch> RunState<'launch> {
    fn new(
        kernel: &'launch Kernel,
        launch: Launch<'launch>,
        view: View<'launch>,
        schedule: Schedule,
        hooks: Option<&'launch Hooks<'launch>>,
    ) -> Self {
        let (threads, width) = (launch.block.count() as u32, if schedule.warp_by_warp { WARP_SIZE } else { LANES });
        let group = |first: u32| Layout::new(launch.block, first..threads.min(first + width as u32), kernel.simd);
        let watched = hooks.iter().flat_map(|Hooks(observer)| {
            let functions = kernel.program().functions.iter();
            functions.map(|function| function.code.iter().map(|instr| observer.watches(function, instr)).collect())
        });
        let watched: Vec<Vec<bool>> = watched.collect();
        let mut watched_code = kernel.program().functions[0].code.iter().zip(watched.first().into_iter().flatten());
        let is_literal =
            schedule.is_literal || watched_code.any(|(instr, &is_watched)| is_watched && may_change(instr));
        let cluster = launch.cluster.unwrap_or(Dim3::ONE);
        RunState {
            code: &kernel.code,
            entry: if is_literal { kernel.code.function(FunctionId::KERNEL) } else { kernel.simplified() },
            launch,
            view,
            schedule,
            listener: hooks.map(|hooks| hooks as &dyn Listener),
            watched,
            layouts: (0..threads).step_by(width).map(group).collect(),
            cluster,
            cluster_size: cluster.count(),
            clusters: Dim3::from_fn(|axis| launch.grid.along(axis) / cluster.along(axis).max(1)),
            shared_size: (kernel.program().static_shared_end + launch.dynamic_shared).next_multiple_of(SHARED_GRANULE),
            workspace: 0,
            frees: AtomicU64::new(0),
        }
    }

    /// How many clusters run.
    fn cluster_count(&self) -> u64 {
        self.clusters.count().min(self.schedule.sample.map_or(u64::MAX, |sample| sample.clusters))
    }

    /// The position of the cluster that starts as `number`.
    fn cluster_position(&self, number: u64) -> Dim3 {
        let (count, all) = (self.cluster_count(), self.clusters.count());
        let number = if self.schedule.backward { count - 1 - number } else { number };
        if count == all || count == 1 || self.schedule.sample.is_none_or(|sample| !sample.is_spread) {
            return self.clusters.position(number);
        }
        self.clusters.position((u128::from(number) * u128::from(all - 1) / u128::from(count - 1)) as u64)
    }
}
