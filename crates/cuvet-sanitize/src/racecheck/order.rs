//! How barriers, warp operations, fences and flags pass knowledge between threads.

use std::sync::Arc;

use cuvet_engine::{InstrContext, Mask};
use cuvet_ir::{BarrierKind, Op, Order, Scope};
use rustc_hash::FxHashMap;

use super::scope_of;
use crate::order::{Agents, Lanes, Published, VectorClock};
use crate::partition::Partition;

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) known: VectorClock,
    /// What a fence has made ready for a flag to pass on: within the block, and beyond it.
    fenced: [VectorClock; 2],
}

/// Equal only to itself, which is enough to keep lanes together.
#[derive(Clone, Default)]
pub(super) struct Shared(pub(super) Arc<State>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl State {
    fn join(&mut self, other: &State) {
        self.known.join(&other.known);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(ours, theirs)| ours.join(theirs));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SyncPoint {
    Barrier(u32),
    /// By warp and mask.
    Warp(u32, u32),
}

#[derive(Default)]
pub(super) struct Block {
    pub(super) index: Option<u64>,
    /// The lanes and addresses of the strong access that is under way, if there are external writes.
    pub(super) last_polls: Vec<(usize, u64)>,
    /// By each group's first thread.
    groups: FxHashMap<u32, Partition<Shared>>,
    /// What those who have arrived bring, and what the last to leave took.
    sync_points: FxHashMap<SyncPoint, (Option<State>, Shared)>,
    /// Where each group's lanes wait.
    waiting: FxHashMap<u32, Partition<SyncPoint>>,
}

/// What a flag passes on: to its writers' blocks alone, and to all.
#[derive(Clone, Default)]
pub(super) struct Flag {
    within: FxHashMap<u64, Published>,
    beyond: Option<Published>,
}

fn threads_of(cx: &InstrContext, lanes: Mask) -> impl Iterator<Item = Agents> + use<> {
    let first = cx.thread(0);
    lanes.warps().map(move |(warp, lanes)| {
        Agents::Lanes(Lanes { block: first.block, warp: first.thread / 32 + warp as u32, mask: lanes })
    })
}

impl Block {
    pub(super) fn states(&self, cx: &InstrContext) -> Option<&Partition<Shared>> {
        self.groups.get(&cx.thread(0).thread)
    }

    fn update(&mut self, cx: &InstrContext, lanes: Mask, mut change: impl FnMut(&mut State, Mask)) {
        let states = self.groups.entry(cx.thread(0).thread).or_default();
        for (lanes, state) in states.parts(lanes) {
            let mut state = state.map_or_else(State::default, |state| (*state.0).clone());
            change(&mut state, lanes);
            states.set(lanes, Shared(Arc::new(state)));
        }
    }

    /// Adds to `brought` all that `lanes` know and have done.
    fn bring(&self, cx: &InstrContext, lanes: Mask, time: u64, brought: &mut State) {
        let parts = self.states(cx).map(|states| states.parts(lanes)).unwrap_or_default();
        parts.into_iter().filter_map(|(_, state)| state).for_each(|state| brought.join(&state.0));
        threads_of(cx, lanes).for_each(|threads| brought.known.add(threads, time));
    }

    pub(super) fn arrive(&mut self, cx: &mut InstrContext, time: u64, block_threads: u64) {
        let (first, op) = (cx.thread(0), &cx.instr().op);
        for (key, lanes) in cx.split(0) {
            let teams: Vec<(SyncPoint, Mask)> = match op {
                Op::Barrier(_) => vec![(SyncPoint::Barrier(key), lanes)],
                _ => lanes
                    .warps()
                    .map(|(warp, lanes)| {
                        (SyncPoint::Warp(first.thread / 32 + warp as u32, key), Mask::in_warp(warp, lanes))
                    })
                    .collect(),
            };
            for (sync_point, lanes) in teams {
                let mut brought = self.sync_points.entry(sync_point).or_default().0.take().unwrap_or_default();
                self.bring(cx, lanes, time, &mut brought);
                // That covers threads that have exited, too.
                if matches!(
                    op,
                    Op::Barrier(BarrierKind::Sync | BarrierKind::Count | BarrierKind::All | BarrierKind::Any)
                ) && [0, block_threads].contains(&cx.source(1, lanes.first()).into())
                {
                    brought.known.add(Agents::Block(first.block), time);
                }
                self.sync_points.entry(sync_point).or_default().0 = Some(brought);
                self.waiting.entry(first.thread).or_default().set(lanes, sync_point);
            }
        }
    }

    pub(super) fn leave(&mut self, cx: &InstrContext) {
        let first = cx.thread(0).thread;
        for (lanes, sync_point) in self.waiting.entry(first).or_default().parts(cx.lanes()) {
            let Some((brought, taken)) = sync_point.and_then(|sync_point| self.sync_points.get_mut(&sync_point)) else {
                continue;
            };
            if let Some(brought) = brought.take() {
                *taken = Shared(Arc::new(brought));
            }
            self.groups.entry(first).or_default().set(lanes, taken.clone());
        }
    }

    pub(super) fn arrive_at_cluster(&self, cx: &InstrContext, time: u64, cluster: &mut State) {
        self.bring(cx, cx.lanes(), time, cluster);
    }

    pub(super) fn leave_cluster(&mut self, cx: &InstrContext, cluster: &State) {
        self.update(cx, cx.lanes(), |state, _| state.join(cluster));
    }

    pub(super) fn fence(&mut self, cx: &InstrContext, lanes: Mask, scope: Scope, time: u64) {
        self.update(cx, lanes, |state, lanes| {
            let mut ready = state.known.clone();
            threads_of(cx, lanes).for_each(|threads| ready.add(threads, time));
            // Each lane's fence covers its own accesses alone, but those of its neighbours are fenced at the same time.
            state.fenced[..if scope == Scope::Block { 1 } else { 2 }].iter_mut().for_each(|fenced| fenced.join(&ready));
        });
    }

    /// For a lane's atomic or `volatile` access. It acquires from the first flag, and releases to the second.
    pub(super) fn touch_flag(
        &mut self,
        cx: &InstrContext,
        lane: usize,
        order: Order,
        time: u64,
        flags: &mut FxHashMap<(u64, u64), Flag>,
        [read, key]: [(u64, u64); 2],
    ) {
        let (op, block) = (&cx.instr().op, cx.thread(lane).block);
        let is_wide = scope_of(order).is_none_or(|scope| scope > Scope::Block);
        // Programs rely on the branch that follows a poll, so a read acquires with no fence after it.
        if let Some(flag) = flags.get(&read).filter(|_| !matches!(op, Op::Store(_)) && !cx.instr().dst.is_empty()) {
            let sets = || flag.within.get(&block).into_iter().chain(flag.beyond.iter().filter(|_| is_wide));
            let state = self.states(cx).and_then(|states| states.lane(lane));
            if !sets().all(|set| state.is_some_and(|state| state.0.known.has_acquired(set))) {
                self.update(cx, Mask::only(lane), |state, _| sets().for_each(|set| state.known.acquire(set)));
            }
        }
        if matches!(op, Op::Load(_)) {
            return;
        }
        let state = self.states(cx).and_then(|states| states.lane(lane)).cloned().unwrap_or_default();
        let mut released = VectorClock::default();
        if matches!(order, Order::Release(_) | Order::AcquireRelease(_) | Order::Sequential(_)) {
            released = state.0.known.clone();
            threads_of(cx, Mask::only(lane)).for_each(|threads| released.add(threads, time));
        }
        let [near, far] = &state.0.fenced;
        if released.is_empty() && near.is_empty() {
            return;
        }
        let flag = flags.entry(key).or_default();
        if is_wide && !(released.is_empty() && far.is_empty()) {
            [&released, far]
                .into_iter()
                .for_each(|vector_clock| vector_clock.release(flag.beyond.get_or_insert_default()));
        }
        [&released, near]
            .into_iter()
            .for_each(|vector_clock| vector_clock.release(flag.within.entry(block).or_default()));
    }
}
