//! Finds accesses to the shared memory of another block that may have exited, or may not have started, and bulk
//! copies that may outlast their block.
//!
//! A block's memory lasts until its last thread exits, so an access is safe if any of its threads ends up after it.

use cuvet_engine::{CodePoint, InstrContext, Site};
use cuvet_ir::{Op, Order};
use cuvet_report::Rule;
use rustc_hash::FxHashMap;

use crate::log::{Log, RawFinding, access_of};
use crate::order::{Actors, Agents, BlockOrder, Lanes, Operation, Ordered, State};

/// The owner's rank, the word if the access is strong, and who makes it where.
type Key = (u32, Option<u64>, Lanes, CodePoint);

/// The latest accesses of one cluster's blocks to each other's shared memory.
#[derive(Default)]
pub(super) struct RemoteAccesses {
    latest: FxHashMap<Key, (u64, Site)>,
    /// When its owner last read each word with a strong access, which shows the strong writes before it.
    observed: FxHashMap<u64, u64>,
    /// The latest bulk copies to global memory, which read the shared memory of the block of this rank.
    stores: FxHashMap<(u32, Lanes, CodePoint), (u64, Site)>,
}

impl RemoteAccesses {
    /// For lanes that reach the block of this rank.
    pub(super) fn access(&mut self, log: &Log, cx: &InstrContext, who: Actors, state: &State, rank: u32, word: u64) {
        let (order, verb) = access_of(&cx.instr().op).map_or((Order::Weak, "writes"), |(one, verb)| (one.order, verb));
        let writes = !matches!(cx.instr().op, Op::Load(_));
        if rank == cx.rank() {
            if order != Order::Weak && !cx.instr().dst.is_empty() {
                self.observed.insert(word, who.time);
            }
            return;
        }
        let lane = who.lanes.first();
        if !state.has_met_cluster {
            log.add(Rule::ClusterSharedLifetime, cx, lane, 0, || {
                let what = format!("{verb} the shared memory of a block that may not have started");
                let mut raw = RawFinding::new(Rule::ClusterSharedLifetime, what, cx.site(lane), label(rank));
                raw.is_warning = true;
                raw.advice = Some("call cluster.sync() before the first access to another block".into());
                raw
            });
        }
        for lanes in who.warps() {
            let key = (rank, (order != Order::Weak && writes).then_some(word), lanes, cx.point());
            self.latest.entry(key).or_insert_with(|| (0, cx.site(lane))).0 = who.time;
        }
    }

    pub(super) fn store(&mut self, cx: &InstrContext, lane: usize, time: u64) {
        self.stores.entry((cx.rank(), cx.thread(lane).into(), cx.point())).or_insert_with(|| (0, cx.site(lane))).0 =
            time;
    }

    /// Once every thread of the cluster has exited.
    pub(super) fn finish(self, log: &Log, blocks: &[BlockOrder]) {
        let mut stores: Vec<_> = self.stores.into_iter().collect();
        stores.sort_by_key(|(_, (time, site))| (*time, site.thread));
        for ((rank, lanes, _), (time, site)) in stores {
            let reads = Agents::Async(Operation::StoreRead, lanes);
            if !blocks[rank as usize].all_states().any(|state| state.follows_any(reads, time)) {
                let what = "exits while a bulk copy may still be reading its shared memory";
                let mut raw = RawFinding::new(Rule::SharedRace, what, site, "nothing waits for this copy");
                raw.is_warning = true;
                raw.advice =
                    Some("commit the copy, and call cp.async.bulk.wait_group.read before the block exits".into());
                log.add_at(raw, 0);
            }
        }
        let mut accesses: Vec<_> = self.latest.into_iter().collect();
        accesses.sort_by_key(|(_, (time, site))| (*time, site.thread));
        for ((rank, word, lanes, _), (time, mut site)) in accesses {
            if word.and_then(|word| self.observed.get(&word)).is_some_and(|&observed| observed > time) {
                continue;
            }
            let mut states = blocks.get(rank as usize).into_iter().flat_map(BlockOrder::all_states);
            let unknown = states.try_fold(Agents::Lanes(lanes), |rest, state| {
                Some(state.order_of(rest, time)).filter(|order| order.0 == Ordered::No).map(|order| order.1)
            });
            if let Some(Agents::Lanes(rest)) = unknown {
                site.thread.thread = 32 * rest.warp + rest.mask.trailing_zeros();
                let what = "touches the shared memory of a block that may have exited";
                log.add_at(RawFinding::new(Rule::ClusterSharedLifetime, what, site, label(rank)), 1);
            }
        }
    }
}

fn label(rank: u32) -> String {
    format!("in the block of rank {rank}")
}
