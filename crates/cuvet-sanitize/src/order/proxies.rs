//! Proxy fences. An access through another proxy sees an ordinary write only if such a fence lies between the two.
//!
//! Any thread may execute the fence, so long as the write happens before it, and it before the access.

use std::sync::Arc;

use cuvet_ir::{Proxy, Space, ThreadId};
use rustc_hash::FxHashMap;

use super::{Actors, Agents, BlockOrder, Lanes, State};

struct Fence {
    who: Actors,
    state: Arc<State>,
    proxy: Proxy,
    space: Option<Space>,
}

/// By block, and in the order of their times.
#[derive(Default)]
pub(crate) struct ProxyFences(FxHashMap<u64, Vec<Fence>>);

fn includes(lanes: Lanes, thread: ThreadId) -> bool {
    let own = Lanes::from(thread);
    (lanes.block, lanes.warp) == (own.block, own.warp) && lanes.mask & own.mask != 0
}

impl ProxyFences {
    pub(crate) fn add(&mut self, block: &BlockOrder, who: Actors, proxy: Proxy, space: Option<Space>) {
        let fences =
            block.states(who).into_iter().map(|(lanes, state)| Fence { who: who.only(lanes), state, proxy, space });
        self.0.entry(who.block).or_default().extend(fences);
    }

    /// For when nothing that a cluster's blocks have written matters any more.
    pub(crate) fn forget(&mut self, cluster: u64) {
        self.0.retain(|_, fences| fences.first().is_some_and(|fence| fence.who.cluster != cluster));
    }

    /// Whether a fence of either's block lies between what `writer` did at `time` and what `user` does now.
    pub(crate) fn separate(
        &self,
        (writer, time): (ThreadId, u64),
        (user, state): (ThreadId, &State),
        proxy: Proxy,
        space: Space,
    ) -> bool {
        let of_block =
            |block| self.0.get(&block).map_or(&[][..], |all| &all[all.partition_point(|one| one.who.time < time)..]);
        let fences =
            of_block(writer.block).iter().chain(if user.block == writer.block { &[] } else { of_block(user.block) });
        fences.filter(|fence| fence.proxy == proxy && fence.space.is_none_or(|only| only == space)).any(|fence| {
            let precedes_use = |lanes| includes(lanes, user) || state.follows_any(Agents::Lanes(lanes), fence.who.time);
            match fence.state.follows_any(Agents::Lanes(writer.into()), time) {
                true => fence.who.warps().any(precedes_use),
                false => fence.who.warps().any(|lanes| includes(lanes, writer)) && precedes_use(writer.into()),
            }
        })
    }
}
