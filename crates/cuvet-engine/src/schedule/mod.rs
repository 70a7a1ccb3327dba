//! Runs a whole launch: hands its clusters to host threads, and notices when none can go on.
//!
//! Host threads take batches of clusters from one work queue, and each runs its clusters round-robin and
//! cooperatively. A cluster never moves to another host thread, so one cluster gains nothing from a second thread.

mod barrier;
mod cluster;
mod cycle;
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
        self.run_observed(launch, view, schedule, observer.as_slice())
    }

    /// As [`Kernel::run`], with up to eight observers. Each is called only for the instructions that it watches.
    pub fn run_observed(
        &self,
        launch: &Launch<'_>,
        view: View<'_>,
        schedule: &Schedule,
        observers: &[&dyn Observer],
    ) -> Result<Outcome, Unfinished> {
        let (hooks, mut schedule) = (Hooks::new(observers), *schedule);
        if view.has_playback() {
            // Only a worker that has all the clusters can tell that the launch does nothing but wait.
            schedule.threads = 1;
            let (delay, threads) = (
                u64::from(schedule.external_delay),
                launch.resident_blocks.min(launch.grid.count()) * launch.block.count(),
            );
            // That is enough for every thread to poll a few times more.
            view.delay_external_writes(1 + delay, delay * (4 * threads + 1));
            // The first batch holds what the launch found in place.
            view.deliver_external_writes(0).then_some(()).ok_or(Unfinished::OutOfMemory)?;
        }
        let mut run = RunState::new(self, *launch, view, schedule, &hooks);
        if launch.cooperative {
            let workspace = view.memory().allocate(WORKSPACE_BYTES.into(), Kind::Private);
            run.workspace = workspace.map_err(|_| Unfinished::OutOfMemory)?.address();
            view.memory().write(run.workspace, &WORKSPACE_BYTES.to_le_bytes()).map_err(|_| Unfinished::OutOfMemory)?;
        }
        let queue = WorkQueue::new(&run, self.polls);
        worker::work(&run, &queue, self.max_results);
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
        hooks: &'launch Hooks<'launch>,
    ) -> Self {
        let (threads, width) = (launch.block.count() as u32, if schedule.warp_by_warp { WARP_SIZE } else { LANES });
        let group = |first: u32| Layout::new(launch.block, first..threads.min(first + width as u32), kernel.simd);
        let watched = hooks.watched(kernel.program());
        let mut watched_code = kernel.program().functions[0].code.iter().zip(watched.first().into_iter().flatten());
        let is_literal =
            schedule.is_literal || watched_code.any(|(instr, watch)| watch.before != 0 && may_change(instr));
        let cluster = launch.cluster.unwrap_or(Dim3::ONE);
        let clusters = Dim3::from_fn(|axis| launch.grid.along(axis) / cluster.along(axis).max(1));
        let sampled = schedule.sample.map(|sample| {
            let all = clusters.count();
            let mut numbers: Vec<u64> =
                (0..sample.clusters.min(all)).map(|number| sample.cluster(number, all)).collect();
            for block in sample.extra_blocks.into_iter().flatten().map(|block| launch.grid.position(block)) {
                let number = clusters.index(Dim3::from_fn(|axis| block.along(axis) / cluster.along(axis).max(1)));
                numbers.extend((!numbers.contains(&number)).then_some(number));
            }
            numbers
        });
        RunState {
            code: &kernel.code,
            entry: if is_literal { kernel.code.function(FunctionId::KERNEL) } else { kernel.simplified() },
            launch,
            view,
            schedule,
            listener: (hooks.count() > 0).then_some(hooks as &dyn Listener),
            observers: hooks.count(),
            may_wait_for_room: kernel.communicates() && launch.grid.count() > launch.resident_blocks,
            is_tracked: view.tracks(),
            watched,
            layouts: (0..threads).step_by(width).map(group).collect(),
            cluster,
            cluster_size: cluster.count(),
            clusters,
            sampled,
            shared_size: (kernel.program().static_shared_end + launch.dynamic_shared).next_multiple_of(SHARED_GRANULE),
            workspace: 0,
            frees: AtomicU64::new(0),
        }
    }

    /// How many clusters run.
    fn cluster_count(&self) -> u64 {
        self.sampled.as_ref().map_or(self.clusters.count(), |numbers| numbers.len() as u64)
    }

    /// The position of the cluster that starts as `number`.
    fn cluster_position(&self, number: u64) -> Dim3 {
        let number = if self.schedule.backward { self.cluster_count() - 1 - number } else { number };
        self.clusters.position(self.sampled.as_ref().map_or(number, |numbers| numbers[number as usize]))
    }
}
