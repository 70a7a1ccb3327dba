//! The vector clock (Fidge, 1988; Mattern, 1989), kept sparse.
//!
//! A launch has millions of threads, and nearly all that a clock learns of them comes in whole warps and blocks. So a
//! clock is a set of entries "all that these agents did up to this time". What a flag hands to many threads is shared
//! among their clocks, not copied. Each kind of agent counts time in its own way: threads by the instructions of a
//! replay, and a stream by its operations.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cuvet_ir::ThreadId;
use smallvec::SmallVec;

use super::shared_array::SharedArray;

/// Beyond these, a clock folds its own entries or its shared sets into one set. That changes only its speed.
const MAX_ENTRIES: usize = 80;
const MAX_SETS: usize = 8;
/// Likewise, a small set forgets the versions that it includes once they fill so many chunks.
const MAX_VERSION_CHUNKS: usize = 16;

/// One agent, or several that share an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Agents {
    /// All its threads.
    Block(u64),
    Lanes(Lanes),
    /// The asynchronous operations of one kind that these threads issue.
    Async(Operation, Lanes),
    /// A stream, a branch of a graph, or the host.
    Stream(u64),
}

/// Asynchronous operations, told apart by what shows that they are over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    /// `cp.async`
    Copy,
    /// The two halves of a bulk copy to global memory.
    StoreRead,
    StoreWrite,
    /// A bulk copy that tells the mbarrier at this shared address.
    Transfer(u32),
    /// A `wgmma`, in the name of its warpgroup's first thread.
    Product,
}

/// Some threads of one warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lanes {
    pub(crate) block: u64,
    pub(crate) warp: u32,
    pub(crate) mask: u32,
}

impl From<ThreadId> for Lanes {
    fn from(thread: ThreadId) -> Self {
        Self { block: thread.block, warp: thread.thread / 32, mask: 1 << (thread.thread % 32) }
    }
}

impl Agents {
    /// Only entries with one key can cover each other.
    fn key(self) -> u64 {
        match self {
            Self::Block(block) | Self::Lanes(Lanes { block, .. }) | Self::Async(_, Lanes { block, .. }) => block,
            Self::Stream(stream) => stream,
        }
    }

    /// Those of `other` that are not among these; `None` if there are none.
    fn taken_from(self, other: Self) -> Option<Self> {
        let rest = |ours: Lanes, theirs: Lanes| match (ours.block, ours.warp) == (theirs.block, theirs.warp) {
            true => Some(Lanes { mask: theirs.mask & !ours.mask, ..theirs }).filter(|rest| rest.mask != 0),
            false => Some(theirs),
        };
        match (self, other) {
            (Self::Lanes(ours), Self::Lanes(theirs)) => rest(ours, theirs).map(Self::Lanes),
            (Self::Async(kind, ours), Self::Async(their_kind, theirs)) if kind == their_kind => {
                rest(ours, theirs).map(|rest| Self::Async(kind, rest))
            }
            (Self::Block(block), Self::Lanes(theirs)) if block == theirs.block => None,
            _ => Some(other).filter(|&other| other != self),
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Entries(SmallVec<[(Agents, u64); 2]>);

impl Entries {
    fn unknown(&self, agents: Agents, time: u64) -> Option<Agents> {
        self.0.iter().filter(|entry| entry.1 >= time).try_fold(agents, |rest, entry| entry.0.taken_from(rest))
    }

    fn add(&mut self, agents: Agents, time: u64) {
        if self.unknown(agents, time).is_some() {
            self.0.retain(|(known, until)| {
                *until > time || agents.taken_from(*known).map(|rest| *known = rest).is_some()
            });
            self.0.push((agents, time));
        }
    }
}

/// A clock as a flag holds it, for any number of others to share.
#[derive(Clone, Debug, Default)]
pub(crate) struct Published(Arc<Set>);

#[derive(Clone, Debug, Default)]
struct Set {
    entries: SharedArray<Option<Arc<Entries>>>,
    /// A number that no set with other entries has, or 0 while it has none.
    version: u64,
    /// A bit for those of some sets that it is known to include. The sets of a grid's barrier are all versions of one.
    includes: SharedArray<u64>,
}

impl Set {
    fn note_included(&mut self, version: u64) {
        if self.includes.chunks() > MAX_VERSION_CHUNKS.max(8 * self.entries.chunks()) {
            self.includes = SharedArray::default();
        }
        *self.includes.get_mut(version / 64) |= 1 << (version % 64);
    }
}

impl Published {
    /// It may say no where that is only so entry by entry.
    fn includes(&self, other: &Self) -> bool {
        let (Set { version: own, includes, .. }, version) = (&*self.0, other.0.version);
        [0, *own].contains(&version) || includes.get(version / 64).is_some_and(|bits| bits >> (version % 64) & 1 == 1)
    }

    /// The set is copied only if it has to change while others share it.
    fn edit(&mut self) -> &mut Set {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        let is_shared = Arc::strong_count(&self.0) > 1;
        let set = Arc::make_mut(&mut self.0);
        let earlier = std::mem::replace(&mut set.version, VERSIONS.fetch_add(1, Relaxed));
        if is_shared {
            set.note_included(earlier);
        }
        set
    }

    fn unknown(&self, agents: Agents, time: u64) -> Option<Agents> {
        self.0
            .entries
            .get(agents.key())
            .and_then(Option::as_ref)
            .map_or(Some(agents), |entries| entries.unknown(agents, time))
    }

    fn absorb<'a>(&mut self, entries: impl Iterator<Item = &'a (Agents, u64)>) {
        for &(agents, time) in entries {
            if self.unknown(agents, time).is_some() {
                Arc::make_mut(self.edit().entries.get_mut(agents.key()).get_or_insert_default()).add(agents, time);
            }
        }
    }

    fn absorb_set(&mut self, other: &Self) {
        if other.includes(self) {
            self.clone_from(other);
        } else if !self.includes(other) {
            // The larger is kept, so that its chunks stay shared.
            let is_smaller = self.0.entries.chunks() < other.0.entries.chunks();
            let other = &if is_smaller { std::mem::replace(self, other.clone()) } else { other.clone() };
            self.absorb(other.0.entries.beyond(&self.0.entries).flatten().flat_map(|entries| &entries.0));
            Arc::get_mut(&mut self.0).into_iter().for_each(|set| set.note_included(other.0.version));
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct VectorClock {
    own: Entries,
    shared: SmallVec<[Published; 1]>,
    /// `own` as a set, once that has been asked for.
    published: OnceLock<Published>,
}

impl VectorClock {
    /// Whether all that these agents did up to `time` happens before the clock's holder.
    pub(crate) fn knows(&self, agents: Agents, time: u64) -> bool {
        self.unknown(agents, time).is_none()
    }

    /// Those of the agents of which that is not so.
    pub(crate) fn unknown(&self, agents: Agents, time: u64) -> Option<Agents> {
        self.shared.iter().try_fold(self.own.unknown(agents, time)?, |rest, set| set.unknown(rest, time))
    }

    pub(crate) fn add(&mut self, agents: Agents, time: u64) {
        self.own.add(agents, time);
        self.published.take();
        if self.own.0.len() > MAX_ENTRIES {
            let mut set = Published::default();
            set.absorb(std::mem::take(&mut self.own).0.iter());
            self.acquire(&set);
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        other.own.0.iter().for_each(|&(agents, time)| self.add(agents, time));
        other.shared.iter().for_each(|set| self.acquire(set));
    }

    /// Whether [`Self::acquire`] would change nothing. It may say no where that is only so entry by entry.
    pub(crate) fn has_acquired(&self, set: &Published) -> bool {
        set.0.version == 0 || self.shared.iter().any(|known| known.includes(set))
    }

    pub(crate) fn acquire(&mut self, set: &Published) {
        if self.has_acquired(set) {
            return;
        }
        self.shared.retain(|known| !set.includes(known));
        self.shared.push(set.clone());
        if self.shared.len() > MAX_SETS {
            let mut all = Published::default();
            self.shared.drain(..).rev().for_each(|set| all.absorb_set(&set));
            self.shared.push(all);
        }
    }

    /// Adds all that it knows to a flag's clock.
    pub(crate) fn release(&self, to: &mut Published) {
        self.shared.iter().for_each(|set| to.absorb_set(set));
        to.absorb(self.own.0.iter());
    }

    /// The same, for a clock that goes to many flags. Those that have nothing else then share one set.
    pub(crate) fn release_again(&self, to: &mut Published) {
        self.shared.iter().for_each(|set| to.absorb_set(set));
        to.absorb_set(self.published.get_or_init(|| {
            let mut set = Published::default();
            set.absorb(self.own.0.iter());
            set
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lanes(block: u64, mask: u32) -> Agents {
        Agents::Lanes(Lanes { block, warp: 0, mask })
    }

    #[test]
    fn lanes_are_known_up_to_their_own_times() {
        let mut clock = VectorClock::default();
        clock.add(lanes(0, 0b0011), 5);
        clock.add(lanes(0, 0b0110), 3);
        assert!(clock.knows(lanes(0, 0b0111), 3) && clock.knows(lanes(0, 0b0011), 5));
        assert_eq!(clock.unknown(lanes(0, 0b1111), 4), Some(lanes(0, 0b1100)));
        assert!(!clock.knows(lanes(1, 1), 1));
    }

    #[test]
    fn a_block_covers_its_threads_and_not_their_copies_or_a_stream() {
        let mut clock = VectorClock::default();
        clock.add(Agents::Block(7), 9);
        assert!(clock.knows(lanes(7, u32::MAX), 9));
        assert!(!clock.knows(Agents::Async(Operation::Copy, Lanes { block: 7, warp: 0, mask: 1 }), 1));
        assert!(!clock.knows(Agents::Stream(7), 1));
    }

    #[test]
    fn an_acquire_gets_what_was_released_before_it_and_nothing_later() {
        let (mut writer, mut reader, mut flag) = (VectorClock::default(), VectorClock::default(), Published::default());
        writer.add(Agents::Block(1), 4);
        writer.release(&mut flag);
        reader.acquire(&flag);
        writer.add(Agents::Block(1), 8);
        writer.release(&mut flag);
        assert!(reader.knows(Agents::Block(1), 4) && !reader.knows(Agents::Block(1), 5));
    }

    #[test]
    fn nothing_is_lost_when_entries_and_sets_are_folded() {
        let mut clock = VectorClock::default();
        (0..2000).for_each(|stream| clock.add(Agents::Stream(stream % 1000), stream));
        assert!((0..1000).all(|stream| clock.knows(Agents::Stream(stream), stream + 1000)));
        assert!((0..1000).all(|stream| !clock.knows(Agents::Stream(stream), stream + 1001)));
    }
}
