//! Threads that have all done one thing to a word: stored the same value, or polled it.

use cuvet_ir::ThreadId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::order::{Agents, VectorClock};

const WARPS_IN_A_BLOCK: u32 = 32;

/// A thread, and the time at which it first did.
type Witness = (ThreadId, u64);

#[derive(Default)]
pub(super) struct Witnesses {
    first: Option<Witness>,
    /// By block and warp.
    by_warp: FxHashMap<(u64, u32), SmallVec<[Witness; 1]>>,
}

impl Witnesses {
    pub(super) fn add(&mut self, thread: ThreadId, time: u64) {
        self.first.get_or_insert((thread, time));
        let warp = self.by_warp.entry((thread.block, thread.thread / 32)).or_default();
        if warp.iter().all(|(other, _)| *other != thread) {
            warp.push((thread, time));
        }
    }

    /// Whether the thread is one of them, or comes after the first or after one in its block.
    pub(super) fn precede(&self, thread: ThreadId, known: Option<&VectorClock>) -> bool {
        let warps = [thread.thread / 32].into_iter().chain(0..if known.is_some() { WARPS_IN_A_BLOCK } else { 0 });
        let near = warps.filter_map(|warp| self.by_warp.get(&(thread.block, warp))).flatten();
        (self.first.iter().chain(near)).any(|&(other, time)| {
            other == thread || known.is_some_and(|known| known.knows(Agents::Lanes(other.into()), time))
        })
    }
}
