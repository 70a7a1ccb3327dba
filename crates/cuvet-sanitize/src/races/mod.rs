//! Works out which of the accesses that a screen suspects do race, under the PTX memory model.

mod history;
mod knowledge;
mod order;
mod witnesses;

use cuvet_engine::{CodePoint, Moment, Observer, Run};
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use cuvet_ir::{Access, BarrierKind, Function, Instr, Op, Order, Scope, Space};
use cuvet_report::Finding;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::log::{Log, access_of};
use crate::screen::SUSPECT_BYTES;
use crate::{Screened, Subject};
use history::History;
use order::{Block, Flag, State};

/// For a replay on one host thread.
pub struct Races<'a> {
    subject: &'a Subject<'a>,
    screened: &'a Screened,
    /// The offsets of `__restrict__` parameters that share an allocation with another, and that allocation's addresses.
    restricted: Vec<(u32, std::ops::Range<u64>)>,
    log: Log,
    guesses: Mutex<FxHashMap<CodePoint, Guess>>,
    memory: Mutex<Memory>,
}

/// A load whose atomic lies in another function, as in unoptimised code, shows its role only as it runs.
#[derive(Default)]
struct Guess {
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
}

#[derive(Default)]
struct Notes {
    /// By rank.
    blocks: Vec<Block>,
    cluster: State,
}

pub(crate) fn scope_of(order: Order) -> Option<Scope> {
    match order {
        Order::Weak | Order::Volatile => None,
        Order::Relaxed(scope) | Order::Acquire(scope) | Order::Release(scope) => Some(scope),
        Order::AcquireRelease(scope) | Order::Sequential(scope) => Some(scope),
    }
}

impl<'a> Races<'a> {
    /// `None` if there is nothing to look into. `restricted` says whether a parameter, by index, is `__restrict__`.
    pub fn new(subject: &'a Subject<'a>, screened: &'a Screened, restricted: impl Fn(usize) -> bool) -> Option<Self> {
        let launch = subject.launch;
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
        let is_needed = screened.may_race() || !restricted.is_empty();
        is_needed.then(|| Races {
            subject,
            screened,
            restricted,
            log: Log::default(),
            guesses: Mutex::default(),
            memory: Mutex::default(),
        })
    }

    pub fn finish(self) -> Vec<Finding> {
        let others = self.guesses.into_inner().into_values().filter(|guess| !guess.is_followed_up);
        [self.log]
            .into_iter()
            .chain(others.map(|guess| guess.races))
            .flat_map(|log| log.findings(self.subject))
            .collect()
    }

    /// The linear index of the cluster's first block.
    fn cluster_of(&self, block: u64) -> u64 {
        let launch = self.subject.launch;
        let (Some(cluster), position) = (launch.cluster, launch.grid.position(block)) else { return block };
        launch
            .grid
            .index(cuvet_ir::Dim3::from_fn(|axis| position.along(axis) / cluster.along(axis) * cluster.along(axis)))
    }

    fn access(&self, block: &mut Block, memory: &mut Memory, moment: &mut Moment, access: &Access) {
        /// No more words than this are followed only for the sake of `__restrict__`.
        const MOST_WORDS: usize = 1 << 18;
        let (index, length) = (moment.thread(0).block, u64::from(access.bytes));
        let cluster = self.cluster_of(index);
        let is_clustered = self.subject.launch.cluster.is_some();
        let watches_shared = self.screened.blocks.contains(&index)
            || is_clustered && self.screened.blocks.iter().any(|&other| self.cluster_of(other) == cluster);
        let is_flag = access.order != Order::Weak;
        if access.space == Space::Shared && !watches_shared && !is_flag
            || access.space == Space::Global
                && !is_flag
                && self.screened.pieces.is_empty()
                && self.restricted.is_empty()
        {
            return;
        }
        let mut runs: Vec<Run> = Vec::new();
        moment.each_run(|run| runs.push(run));
        for (lane, address) in runs
            .into_iter()
            .flat_map(|run| (0..run.count).map(move |step| (run.lane + step, run.address + step as u64 * run.stride)))
        {
            let (owner, is_watched) = match address >> 32 << 32 {
                LOCAL_WINDOW | PARAM_WINDOW => continue,
                SHARED_WINDOW => (cluster + 1, watches_shared && address as u32 >> CLUSTER_RANK_SHIFT < 32),
                _ => {
                    let is_restricted = || {
                        memory.words.len() < MOST_WORDS
                            && self.restricted.iter().any(|(_, range)| range.contains(&address))
                    };
                    (0, self.screened.pieces.contains(&(address / SUSPECT_BYTES)) || is_restricted())
                }
            };
            // What an atomic reads orders the atomic itself.
            if is_flag {
                block.touch_flag(moment, lane, access.order, memory.time, &mut memory.flags, (address, owner));
            }
            if is_watched {
                let state = block.states(moment).and_then(|states| states.lane(lane));
                for word in (address & !3..address.saturating_add(length)).step_by(4) {
                    let history = memory.words.entry((word, owner)).or_default();
                    self.touch(history, moment, lane, word, memory.time, state.map(|state| &state.0.known));
                }
            }
        }
    }
}

impl Observer for Races<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        match &instr.op {
            Op::Barrier(_) | Op::SyncedWarp(_) | Op::Fence(_) | Op::ClusterArrive | Op::ClusterWait => true,
            op => access_of(op)
                .is_some_and(|(access, _)| matches!(access.space, Space::Global | Space::Generic | Space::Shared)),
        }
    }

    fn before(&self, moment: &mut Moment<'_, '_>) {
        let (Notes { blocks, cluster }, memory) = (&mut *moment.notes(Notes::default), &mut *self.memory.lock());
        let (rank, index) = (moment.rank() as usize, Some(moment.thread(0).block));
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
        match &moment.instr().op {
            Op::Barrier(_) | Op::SyncedWarp(_) => block.arrive(moment, memory.time, self.subject.launch.block.count()),
            Op::ClusterArrive => block.arrive_at_cluster(moment, memory.time, cluster),
            &Op::Fence(order) => {
                block.fence(moment, moment.lanes(), scope_of(order).unwrap_or(Scope::Block), memory.time)
            }
            op => access_of(op).into_iter().for_each(|(access, _)| self.access(block, memory, moment, access)),
        }
    }

    fn after(&self, moment: &mut Moment<'_, '_>) {
        let Notes { blocks, cluster } = &mut *moment.notes(Notes::default);
        let block = &mut blocks[moment.rank() as usize];
        match moment.instr().op {
            Op::Barrier(BarrierKind::Arrive) => {}
            Op::Barrier(_) | Op::SyncedWarp(_) => block.leave(moment),
            Op::ClusterWait => block.leave_cluster(moment, cluster),
            _ => {}
        }
    }
}
