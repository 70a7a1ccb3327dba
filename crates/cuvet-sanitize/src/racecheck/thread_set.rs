//! The threads that have made one kind of access to a word, each with the time of its latest.
//!
//! None is ever dropped for room. They are kept by block and warp, so that a barrier clears a whole block at once.

use std::sync::{Arc, Weak};

use cuvet_ir::ThreadId;
use smallvec::SmallVec;

use crate::order::{Agents, Distance, Lanes, Operation, Ordered, State};

/// One thread, as it makes an access.
#[derive(Clone, Copy)]
pub(super) struct Actor<'a> {
    pub(super) thread: ThreadId,
    pub(super) time: u64,
    pub(super) state: &'a Arc<State>,
}

/// The worst ordered of a set, unless all are ordered fully.
pub(super) type Worst = Option<(Ordered, ThreadId)>;

/// Which of a set's accesses count.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    /// What has made them, if not the threads themselves.
    pub(super) operation: Option<Operation>,
    /// The asker's own are ordered by program order.
    pub(super) skips_own: bool,
    /// Those up to this time have been seen through the word itself.
    pub(super) seen_until: u64,
    /// The blocks whose accesses are harmless.
    pub(super) skips_block: Option<&'a dyn Fn(u64) -> bool>,
}

#[derive(Clone)]
struct InBlock {
    block: u64,
    earliest: u64,
    latest: u64,
    /// A warp, some of its lanes, and a time. The earliest come first.
    warps: SmallVec<[(u32, u32, u64); 1]>,
}

#[derive(Clone, Default)]
pub(super) struct ThreadSet {
    /// Sorted.
    blocks: SmallVec<[InBlock; 1]>,
    /// The last answer about many blocks, which holds for all threads that share the state.
    answer: Option<Box<(Weak<State>, Worst)>>,
}

impl InBlock {
    /// Leaves only each thread's latest access.
    fn compact(&mut self) {
        let mut seen = [0u32; 32];
        for (warp, mask, _) in self.warps.iter_mut().rev() {
            *mask &= !seen[*warp as usize];
            seen[*warp as usize] |= *mask;
        }
        self.warps.retain(|entry| entry.1 != 0);
    }
}

impl ThreadSet {
    pub(super) fn add(&mut self, thread: ThreadId, time: u64) {
        self.answer = None;
        let index = self.find(thread.block).unwrap_or_else(|index| {
            let new = InBlock { block: thread.block, earliest: time, latest: time, warps: SmallVec::new() };
            self.blocks.insert(index, new);
            index
        });
        let (own, Lanes { warp, mask, .. }) = (&mut self.blocks[index], thread.into());
        own.latest = time;
        match own.warps.last_mut() {
            Some(last) if (last.0, last.2) == (warp, time) => last.1 |= mask,
            Some(last) if (last.0, last.1) == (warp, mask) => last.2 = time,
            _ => {
                if own.warps.len() == own.warps.capacity() {
                    own.compact();
                    own.warps.reserve(own.warps.len());
                }
                own.warps.push((warp, mask, time));
            }
        }
    }

    fn find(&self, block: u64) -> Result<usize, usize> {
        self.blocks.binary_search_by_key(&block, |one| one.block)
    }

    fn of_block(&self, block: u64) -> Option<&InBlock> {
        self.find(block).ok().map(|index| &self.blocks[index])
    }

    pub(super) fn any(&self) -> ThreadId {
        let InBlock { block, warps, .. } = &self.blocks[0];
        ThreadId { block: *block, thread: 32 * warps[0].0 + warps[0].1.trailing_zeros() }
    }

    /// The thread of the latest access, with its time.
    pub(super) fn latest(&self) -> Option<(ThreadId, u64)> {
        let InBlock { block, warps, .. } = self.blocks.iter().max_by_key(|one| one.latest)?;
        let &(warp, mask, time) = warps.last()?;
        Some((ThreadId { block: *block, thread: 32 * warp + mask.trailing_zeros() }, time))
    }

    pub(super) fn contains(&self, thread: ThreadId) -> bool {
        let own = Lanes::from(thread);
        self.of_block(own.block)
            .is_some_and(|one| one.warps.iter().any(|one| one.0 == own.warp && one.1 & own.mask != 0))
    }

    pub(super) fn earliest_of(&self, block: u64) -> Option<u64> {
        self.of_block(block).map(|one| one.earliest)
    }

    /// The time of the latest access that the actor made or comes after. Only its own block and the first are searched.
    pub(super) fn latest_before(&self, actor: Actor, operation: Option<Operation>) -> Option<u64> {
        let own = Lanes::from(actor.thread);
        let first = self.blocks.first().filter(|first| first.block != own.block);
        let latest_in = |one: &InBlock| {
            let precedes = |&&(warp, mask, time): &&(u32, u32, u64)| {
                let is_own = (one.block, warp) == (own.block, own.warp) && mask & own.mask != 0;
                is_own && (operation.is_none() || is_own_copy(actor, operation, time))
                    || actor.state.follows_any(agents(Lanes { block: one.block, warp, mask }, operation), time)
            };
            one.warps.iter().rfind(precedes).map(|entry| entry.2)
        };
        self.of_block(own.block).into_iter().chain(first).filter_map(latest_in).max()
    }

    pub(super) fn worst(&mut self, actor: Actor, query: Query) -> Worst {
        if self.blocks.len() > 2 && query.operation.is_none() && query.seen_until == 0 && query.skips_block.is_none() {
            if self.answer.as_ref().is_none_or(|answer| answer.0.as_ptr() != Arc::as_ptr(actor.state)) {
                let worst = self.search(actor, Query { skips_own: false, ..query });
                self.answer = Some(Box::new((Arc::downgrade(actor.state), worst)));
            }
            let worst = self.answer.as_ref().and_then(|answer| answer.1);
            if worst.is_none_or(|(_, thread)| thread != actor.thread) {
                return worst;
            }
        }
        self.search(actor, query)
    }

    /// Of equally unordered threads it gives a distant one, since what orders that one orders the near ones too.
    fn search(&self, actor: Actor, query: Query) -> Worst {
        let (own, mut worst): (Lanes, Worst) = (actor.thread.into(), None);
        let rank = |worst: Worst| worst.map(|(ordered, thread)| (ordered, Distance::between(thread, actor.thread)));
        let furthest = if self.blocks.len() > 1 { Distance::Blocks } else { Distance::Warps };
        for InBlock { block, latest, warps, .. } in &self.blocks {
            let so_far = worst.map_or(Ordered::Fully, |worst| worst.0.min(Ordered::ByRelaxedArrival));
            if *latest <= query.seen_until
                || query.skips_block.is_some_and(|skips| skips(*block))
                || query.operation.is_none() && actor.state.order_of(Agents::Block(*block), *latest).0 <= so_far
            {
                continue;
            }
            for &(warp, mask, time) in warps.iter().filter(|entry| entry.2 > query.seen_until) {
                let skips_own = query.skips_own || is_own_copy(actor, query.operation, time);
                let is_own_warp = skips_own && (*block, warp) == (own.block, own.warp);
                let lanes = Lanes { block: *block, warp, mask: if is_own_warp { mask & !own.mask } else { mask } };
                if lanes.mask == 0 {
                    continue;
                }
                let (ordered, rest) = actor.state.order_of(agents(lanes, query.operation), time);
                let (Agents::Lanes(rest) | Agents::Async(_, rest)) = rest else { continue };
                let found = Some((ordered, ThreadId { block: *block, thread: 32 * warp + rest.mask.trailing_zeros() }));
                if ordered != Ordered::Fully && rank(found) > rank(worst) {
                    worst = found;
                    if rank(worst) >= Some((Ordered::No, furthest)) {
                        return worst;
                    }
                }
            }
        }
        worst
    }
}

fn agents(lanes: Lanes, operation: Option<Operation>) -> Agents {
    operation.map_or(Agents::Lanes(lanes), |operation| Agents::Async(operation, lanes))
}

/// Whether the actor has waited for what it issued at `time`, if that is a `cp.async`.
fn is_own_copy(actor: Actor, operation: Option<Operation>, time: u64) -> bool {
    operation == Some(Operation::Copy) && time <= actor.state.own_copies
}
