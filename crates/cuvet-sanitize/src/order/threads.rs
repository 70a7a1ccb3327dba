//! How barriers, warp operations, fences and waits for groups pass order among the threads of a cluster.
//!
//! Threads with the same past share one [`State`]. Two things are allowed that the PTX memory model does not promise: a
//! block's barrier also orders the threads that have exited, and a fence before a barrier serves a flag that another
//! thread sets after it.

use std::sync::Arc;

use cuvet_engine::Mask;
use cuvet_ir::matrix::WARPGROUP_WARPS;
use cuvet_ir::{AsyncOp, Order, Queue, ThreadId, WARP_SIZE};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::state::{State, scopes_within};
use super::{Agents, Lanes, Operation};
use crate::partition::Partition;

/// Some lanes of one group, as they execute one instruction.
#[derive(Clone, Copy)]
pub(crate) struct Actors {
    pub(crate) block: u64,
    /// The index of the cluster's first block.
    pub(crate) cluster: u64,
    pub(crate) first_thread: u32,
    pub(crate) lanes: Mask,
    pub(crate) time: u64,
}

impl Actors {
    pub(crate) fn only(self, lanes: Mask) -> Self {
        Self { lanes, ..self }
    }

    /// The first thread of the first lane's warpgroup.
    pub(crate) fn warpgroup_leader(self) -> ThreadId {
        let (thread, threads) = (self.first_thread + self.lanes.first() as u32, (WARPGROUP_WARPS * WARP_SIZE) as u32);
        ThreadId { block: self.block, thread: thread - thread % threads }
    }

    pub(crate) fn warps(self) -> impl Iterator<Item = Lanes> {
        let (block, first) = (self.block, self.first_thread / 32);
        self.lanes.warps().map(move |(warp, mask)| Lanes { block, warp: first + warp as u32, mask })
    }
}

/// What two threads differ in, which says what it takes to order them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    #[default]
    Lanes,
    Warps,
    Blocks,
}

impl Distance {
    pub(crate) fn between(a: ThreadId, b: ThreadId) -> Self {
        match (a.block == b.block, a.thread / 32 == b.thread / 32) {
            (false, _) => Self::Blocks,
            (true, false) => Self::Warps,
            (true, true) => Self::Lanes,
        }
    }
}

/// Equal only to itself, which is enough to keep lanes together.
#[derive(Clone, Default)]
struct Shared(Arc<State>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SyncPoint {
    Barrier(u32),
    Warp { warp: u32, members: u32, orders_memory: bool },
}

/// What those who have arrived bring.
#[derive(Default)]
struct Arrivals {
    brought: State,
    /// Some of the block's threads do not wait there.
    is_partial: bool,
}

#[derive(Default)]
struct Group {
    states: Partition<Shared>,
    waiting: Partition<SyncPoint>,
    /// By queue: when each group was committed that has not been waited for.
    commits: [Partition<SmallVec<[u64; 4]>>; 3],
    /// The round of the cluster's barrier in which each lane last arrived.
    rounds: Partition<usize>,
}

#[derive(Default)]
pub(crate) struct BlockOrder {
    /// By first thread.
    groups: FxHashMap<u32, Group>,
    /// With what the last to leave took.
    sync_points: FxHashMap<SyncPoint, (Option<Arrivals>, Shared)>,
    initial: Shared,
    /// When all its threads last met.
    pub(crate) last_barrier: u64,
}

/// A thread may arrive again before a slower one has waited, so two rounds are open at a time.
#[derive(Default)]
pub(crate) struct ClusterBarrier {
    round: usize,
    brought: [State; 2],
}

impl BlockOrder {
    /// The lanes by their state.
    #[inline]
    pub(super) fn each_state(&self, who: Actors) -> impl Iterator<Item = (Mask, &Arc<State>)> {
        let held = self.groups.get(&who.first_thread).into_iter().flat_map(|group| group.states.iter());
        let (mut all, mut rest) = (held.chain([(who.lanes, &self.initial)]), who.lanes);
        std::iter::from_fn(move || {
            let (lanes, state) = (!rest.is_empty()).then(|| all.find(|part| !(part.0 & rest).is_empty()))??;
            let lanes = lanes & rest;
            rest -= lanes;
            Some((lanes, &state.0))
        })
    }

    /// The same, to be kept while they change.
    pub(crate) fn states(&self, who: Actors) -> SmallVec<[(Mask, Arc<State>); 2]> {
        self.each_state(who).map(|(lanes, state)| (lanes, state.clone())).collect()
    }

    /// Those of threads that have exited too.
    pub(crate) fn all_states(&self) -> impl Iterator<Item = &State> {
        self.groups.values().flat_map(|group| group.states.iter()).map(|(_, state)| &*state.0)
    }

    fn group(&mut self, who: Actors) -> &mut Group {
        self.groups.entry(who.first_thread).or_default()
    }

    pub(super) fn update(&mut self, who: Actors, mut change: impl FnMut(&mut State, Actors)) {
        if let Some(own) = self.group(who).states.own_mut(who.lanes) {
            return change(Arc::make_mut(&mut own.0), who);
        }
        for (lanes, state) in self.states(who) {
            let mut state = State::clone(&state);
            change(&mut state, who.only(lanes));
            self.group(who).states.set(lanes, Shared(Arc::new(state)));
        }
    }

    /// All that the lanes know and have done.
    pub(crate) fn past(&self, who: Actors) -> State {
        let mut past = State::default();
        for (lanes, state) in self.each_state(who) {
            past.join(state);
            state.add_own(who.only(lanes), &mut past.acquired);
        }
        past
    }

    /// `is_for_all` if every thread of the block has to wait there.
    pub(crate) fn arrive(&mut self, who: Actors, at: SyncPoint, is_for_all: bool) {
        // Members that come together, and with one state, learn only what they have done themselves.
        if let SyncPoint::Warp { members, orders_memory, .. } = at
            && who.lanes.warp_of(who.lanes.first()) == members
            && self.each_state(who).count() == 1
        {
            self.group(who).waiting.remove(who.lanes);
            return self.update(who, |state, who| state.meet_own_lanes(who, orders_memory));
        }
        let past = self.past(who);
        let arrivals = self.sync_points.entry(at).or_default().0.get_or_insert_default();
        arrivals.brought.join(&past);
        arrivals.is_partial |= !is_for_all;
        self.group(who).waiting.set(who.lanes, at);
    }

    pub(crate) fn leave(&mut self, who: Actors) {
        for (lanes, at) in self.group(who).waiting.parts(who.lanes) {
            let Some(at) = at else { continue };
            if let Some(Arrivals { mut brought, is_partial }) = self.sync_points.entry(at).or_default().0.take() {
                if !is_partial {
                    for (&first_thread, group) in &self.groups {
                        for (lanes, state) in group.states.iter() {
                            brought.join(&state.0);
                            if state.0.own_copies != 0 {
                                state.0.add_own(Actors { first_thread, lanes, ..who }, &mut brought.acquired);
                            }
                        }
                    }
                    brought.acquired.add(Agents::Block(who.block), who.time);
                    self.last_barrier = who.time;
                }
                self.sync_points.insert(at, (None, Shared(Arc::new(brought))));
            }
            let taken = self.sync_points[&at].1.clone();
            match at {
                SyncPoint::Warp { orders_memory: false, .. } => {
                    self.update(who.only(lanes), |state, _| state.join_by_shuffle(&taken.0));
                }
                _ => self.group(who).states.set(lanes, taken),
            }
        }
    }

    pub(crate) fn arrive_at_cluster(&mut self, who: Actors, barrier: &mut ClusterBarrier, releases: bool) {
        let (past, brought) = (self.past(who), &mut barrier.brought[barrier.round % 2]);
        if releases {
            brought.join(&past)
        } else {
            brought.join_relaxed(&past)
        }
        self.group(who).rounds.set(who.lanes, barrier.round);
    }

    pub(crate) fn leave_cluster(&mut self, who: Actors, barrier: &mut ClusterBarrier) {
        for (lanes, round) in self.group(who).rounds.parts(who.lanes) {
            let Some(round) = round else { continue };
            if round == barrier.round {
                barrier.round += 1;
                barrier.brought[barrier.round % 2] = State::default();
            }
            self.update(who.only(lanes), |state, _| {
                state.join(&barrier.brought[round % 2]);
                state.has_met_cluster = true;
            });
        }
    }

    /// A fence covers its own thread's accesses alone, but lanes with one state are fenced together.
    pub(crate) fn fence(&mut self, who: Actors, order: Order) {
        let Some(scope) = order.scope() else { return };
        self.update(who, |state, who| {
            if order.acquires() {
                state.acquire_observed(scope);
            }
            if order.releases() {
                let ready = state.release(who);
                state.fenced[..scopes_within(scope)].iter_mut().for_each(|fenced| fenced.join(&ready));
            }
        });
    }

    pub(crate) fn follow_groups(&mut self, who: Actors, op: AsyncOp) {
        /// A wait for an older group is taken for a wait for the oldest of these.
        const MAX_GROUPS: usize = 64;
        for (lanes, commits) in self.group(who).commits[op.queue() as usize].parts(who.lanes) {
            let mut commits = commits.unwrap_or_default();
            match op {
                AsyncOp::Commit(_) => {
                    commits.drain(..commits.len().saturating_sub(MAX_GROUPS));
                    commits.push(who.time);
                }
                AsyncOp::Wait { queue, pending, only_reads } => {
                    let done = commits.len().saturating_sub(pending as usize);
                    if let Some(&time) = commits[..done].last() {
                        self.complete(who.only(lanes), queue, only_reads, time);
                    }
                    commits.drain(..if only_reads { 0 } else { done });
                }
            }
            self.group(who).commits[op.queue() as usize].set(lanes, commits);
        }
    }

    /// The lanes have waited for what they had put on the queue by `time`.
    fn complete(&mut self, who: Actors, queue: Queue, only_reads: bool, time: u64) {
        match queue {
            Queue::Copies => self.update(who, |state, _| state.own_copies = time),
            Queue::BulkCopies => self.update(who, |state, who| {
                for &half in &[Operation::StoreRead, Operation::StoreWrite][..if only_reads { 1 } else { 2 }] {
                    who.warps().for_each(|lanes| state.acquired.add(Agents::Async(half, lanes), time));
                }
            }),
            Queue::Products => who.lanes.warpgroups().for_each(|lanes| {
                let issuer = who.only(lanes).warpgroup_leader().into();
                self.update(who.only(lanes), |state, _| {
                    state.acquired.add(Agents::Async(Operation::Product, issuer), time)
                });
            }),
        }
    }
}
