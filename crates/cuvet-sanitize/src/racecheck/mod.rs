//! Works out which of the accesses that a screen suspects do race, under the PTX memory model.

mod history;
mod order;
mod witnesses;

use cuvet_engine::{AddressRun, CodePoint, InstrContext, Observer};
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use cuvet_ir::{Access, BarrierKind, Function, Instr, Op, Order, Scope, Space};
use cuvet_report::Finding;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::fast_pass::SUSPECT_BYTES;
use crate::log::{Log, access_of};
use crate::{LaunchContext, Suspicions};
use history::History;
use order::{Block, Flag, State};

/// For a replay on one host thread.
pub struct RaceCheck<'a> {
    context: &'a LaunchContext<'a>,
    suspicions: &'a Suspicions,
    /// The offsets of `__restrict__` parameters that share an allocation with another, and that allocation's addresses.
    restricted: Vec<(u32, std::ops::Range<u64>)>,
    log: Log,
    pre_atomic_reads: Mutex<FxHashMap<CodePoint, PreAtomicRead>>,
    memory: Mutex<Memory>,
}

/// A load whose atomic lies in another function, as in unoptimised code, shows its role only as it runs.
#[derive(Default)]
struct PreAtomicRead {
    /// Whether some thread has gone on from it to such an atomic on the same word.
    is_followed_up: bool,
    /// They count only if none has.
    races: Log,
}

/// Words are keyed by their address and, in shared memory, their cluster.
#[derive(Default)]
struct Memory {
    time: u64,
    words: FxHashMap<(u64, u64), History>,
    flags: FxHashMap<(u64, u64), Flag>,
    /// How many batches of external writes there had been at the last look.
    external_batches: usize,
}

/// The host or another stream may pass order on. These stand for all that the launch has released, and for what it had
/// released by the last external write.
const SENT: (u64, u64) = (0, u64::MAX);
const RELAYED: (u64, u64) = (1, u64::MAX);
const NO_FLAG: (u64, u64) = (2, u64::MAX);

#[derive(Default)]
struct ClusterClocks {
    /// By rank.
    blocks: Vec<Block>,
    cluster: State,
}

impl Memory {
    fn follow_external_writes(&mut self, cx: &InstrContext) {
        let batches = cx.view().external_batches();
        if std::mem::replace(&mut self.external_batches, batches) != batches {
            self.flags.insert(RELAYED, self.flags.get(&SENT).cloned().unwrap_or_default());
        }
    }
}

pub(crate) fn scope_of(order: Order) -> Option<Scope> {
    match order {
        Order::Weak | Order::Volatile => None,
        Order::Relaxed(scope) | Order::Acquire(scope) | Order::Release(scope) => Some(scope),
        Order::AcquireRelease(scope) | Order::Sequential(scope) => Some(scope),
    }
}

impl<'a> RaceCheck<'a> {
    /// `None` if there is nothing to look into. `restricted` says whether a parameter, by index, is `__restrict__`.
    pub fn new(
        context: &'a LaunchContext<'a>,
        suspicions: &'a Suspicions,
        restricted: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let launch = context.launch;
        let pointers = launch.facts().parameters.iter().enumerate().filter_map(|(index, parameter)| {
            let word =
                launch.parameters.get(parameter.offset as usize..)?.first_chunk().filter(|_| parameter.size == 8)?;
            Some((index, parameter.offset, launch.memory.find(u64::from_le_bytes(*word))?.range()))
        });
        let pointers: Vec<_> = pointers.collect();
        let aliased = pointers
            .iter()
            .filter(|(index, _, range)| pointers.iter().any(|other| other.0 != *index && other.2 == *range));
        let restricted: Vec<_> =
            aliased.filter(|pointer| restricted(pointer.0)).map(|pointer| (pointer.1, pointer.2.clone())).collect();
        let is_needed = suspicions.may_race() || !restricted.is_empty();
        is_needed.then(|| RaceCheck {
            context,
            suspicions,
            restricted,
            log: Log::default(),
            pre_atomic_reads: Mutex::default(),
            memory: Mutex::default(),
        })
    }

    pub fn finish(self) -> Vec<Finding> {
        let others = self.pre_atomic_reads.into_inner().into_values().filter(|guess| !guess.is_followed_up);
        [self.log]
            .into_iter()
            .chain(others.map(|guess| guess.races))
            .flat_map(|log| log.findings(self.context))
            .collect()
    }

    /// The linear index of the cluster's first block.
    fn cluster_of(&self, block: u64) -> u64 {
        let launch = self.context.launch;
        let (Some(cluster), position) = (launch.cluster, launch.grid.position(block)) else { return block };
        launch
            .grid
            .index(cuvet_ir::Dim3::from_fn(|axis| position.along(axis) / cluster.along(axis) * cluster.along(axis)))
    }

    fn access(&self, block: &mut Block, memory: &mut Memory, cx: &mut InstrContext, access: &Access) {
        /// No more words than this are followed only for the sake of `__restrict__`.
        const MAX_WORDS: usize = 1 << 18;
        let (index, length) = (cx.thread(0).block, u64::from(access.bytes));
        let cluster = self.cluster_of(index);
        let is_clustered = self.context.launch.cluster.is_some();
        let watches_shared = self.suspicions.blocks.contains(&index)
            || is_clustered && self.suspicions.blocks.iter().any(|&other| self.cluster_of(other) == cluster);
        let is_flag = access.order != Order::Weak;
        if access.space == Space::Shared && !watches_shared && !is_flag
            || access.space == Space::Global
                && !is_flag
                && self.suspicions.pieces.is_empty()
                && self.restricted.is_empty()
        {
            return;
        }
        let mut runs: Vec<AddressRun> = Vec::new();
        cx.each_run(|run| runs.push(run));
        for (lane, address) in runs
            .into_iter()
            .flat_map(|run| (0..run.count).map(move |step| (run.lane + step, run.address + step as u64 * run.stride)))
        {
            let (owner, is_watched) = match address >> 32 << 32 {
                LOCAL_WINDOW | PARAM_WINDOW => continue,
                SHARED_WINDOW => (cluster + 1, watches_shared && address as u32 >> CLUSTER_RANK_SHIFT < 32),
                _ => {
                    let is_restricted = || {
                        memory.words.len() < MAX_WORDS
                            && self.restricted.iter().any(|(_, range)| range.contains(&address))
                    };
                    (0, self.suspicions.pieces.contains(&(address / SUSPECT_BYTES)) || is_restricted())
                }
            };
            // What an atomic reads orders the atomic itself.
            if is_flag {
                block.touch_flag(cx, lane, access.order, memory.time, &mut memory.flags, [(address, owner); 2]);
                if owner == 0 && cx.view().has_playback() {
                    memory.follow_external_writes(cx);
                    block.touch_flag(cx, lane, access.order, memory.time, &mut memory.flags, [NO_FLAG, SENT]);
                    block.last_polls.push((lane, address));
                }
            }
            if is_watched {
                let state = block.states(cx).and_then(|states| states.lane(lane));
                for word in (address & !3..address.saturating_add(length)).step_by(4) {
                    let history = memory.words.entry((word, owner)).or_default();
                    self.touch(history, cx, lane, word, memory.time, state.map(|state| &state.0.known));
                }
            }
        }
    }
}

impl Observer for RaceCheck<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        match &instr.op {
            Op::Barrier(_) | Op::SyncedWarp(_) | Op::Fence(_) | Op::ClusterArrive | Op::ClusterWait => true,
            op => access_of(op)
                .is_some_and(|(access, _)| matches!(access.space, Space::Global | Space::Generic | Space::Shared)),
        }
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (ClusterClocks { blocks, cluster }, memory) =
            (&mut *cx.observer_state(ClusterClocks::default), &mut *self.memory.lock());
        let (rank, index) = (cx.rank() as usize, Some(cx.thread(0).block));
        blocks.resize_with(blocks.len().max(rank + 1), Block::default);
        if blocks[rank].index != index {
            if blocks[rank].index.is_some() {
                blocks.fill_with(Block::default);
                *cluster = State::default();
            }
            blocks[rank].index = index;
        }
        memory.time += 1;
        let block = &mut blocks[rank];
        block.last_polls.clear();
        match &cx.instr().op {
            Op::Barrier(_) | Op::SyncedWarp(_) => block.arrive(cx, memory.time, self.context.launch.block.count()),
            Op::ClusterArrive => block.arrive_at_cluster(cx, memory.time, cluster),
            &Op::Fence(order) => block.fence(cx, cx.lanes(), scope_of(order).unwrap_or(Scope::Block), memory.time),
            op => access_of(op).into_iter().for_each(|(access, _)| self.access(block, memory, cx, access)),
        }
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let ClusterClocks { blocks, cluster } = &mut *cx.observer_state(ClusterClocks::default);
        let block = &mut blocks[cx.rank() as usize];
        match cx.instr().op {
            Op::Barrier(BarrierKind::Arrive) => {}
            // The poll itself may have brought the external write on.
            Op::Load(access) | Op::Atomic(access, _) if !block.last_polls.is_empty() => {
                let memory = &mut *self.memory.lock();
                memory.follow_external_writes(cx);
                for (lane, address) in std::mem::take(&mut block.last_polls) {
                    if cx.view().is_written_externally(address) {
                        block.touch_flag(cx, lane, access.order, memory.time, &mut memory.flags, [RELAYED, SENT]);
                    }
                }
            }
            Op::Barrier(_) | Op::SyncedWarp(_) => block.leave(cx),
            Op::ClusterWait => block.leave_cluster(cx, cluster),
            _ => {}
        }
    }
}
