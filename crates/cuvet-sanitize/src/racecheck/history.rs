//! The accesses to one word, and which of them a new one conflicts with.
//!
//! This is the access history of a vector-clock race detector such as DJIT+. An access is forgotten only once whatever
//! would race with it must race with a later one too, or once it has been reported.

use cuvet_engine::{CodePoint, Site};
use cuvet_ir::{Order, Proxy, Scope, ThreadId};
use smallvec::SmallVec;

use super::benign::{Tolerance, tolerance};
use super::thread_set::{Actor, Query, ThreadSet};
use crate::fast_pass::SUSPECT_BYTES;
use crate::order::{Operation, Ordered};
use crate::roles::Role;

/// What one instruction does to one word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Touch {
    pub(super) point: CodePoint,
    pub(super) caller: Option<CodePoint>,
    /// A bit for each byte of the word.
    pub(super) bytes: u8,
    pub(super) kind: Kind,
    pub(super) order: Order,
    /// What makes it, if not the thread itself.
    pub(super) operation: Option<Operation>,
    pub(super) proxy: Proxy,
    /// A bulk copy counts its bytes on an mbarrier, which is atomic with that mbarrier's operations of any scope.
    pub(super) is_completion: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// `sure_of` is the word as stored by the latest write that comes before it.
    Read {
        role: Role,
        sure_of: Option<u32>,
    },
    /// With the word as stored, unless that differs from thread to thread.
    Write(Option<u32>),
    Atomic {
        is_heeded: bool,
    },
}

impl Touch {
    pub(super) fn writes(&self) -> bool {
        !matches!(self.kind, Kind::Read { .. })
    }

    pub(super) fn role(&self) -> Option<Role> {
        if let Kind::Read { role, .. } = self.kind { Some(role) } else { None }
    }

    fn stored(&self) -> Option<u32> {
        if let Kind::Write(word) = self.kind { word } else { None }
    }

    pub(super) fn site(&self, thread: ThreadId) -> Site {
        Site { thread, stack: [self.point].into_iter().chain(self.caller).collect() }
    }

    /// Whether `other` stores `word` in the bytes that both touch.
    pub(super) fn gets(&self, word: Option<u32>, other: &Touch) -> bool {
        word.zip(other.stored()).is_some_and(|(a, b)| (a ^ b) & bits_of(self.bytes & other.bytes) == 0)
    }

    pub(super) fn stores_the_same(&self, other: &Touch) -> bool {
        self.gets(self.stored(), other)
    }

    /// Whether its thread has then seen the strong writes before it.
    fn observes(&self) -> bool {
        match self.kind {
            Kind::Read { role, .. } => matches!(role, Role::Spin | Role::Peek) || self.order.scope().is_some(),
            Kind::Write(_) => false,
            Kind::Atomic { is_heeded } => is_heeded,
        }
    }
}

pub(super) fn bits_of(bytes: u8) -> u32 {
    (0..4).filter(|byte| bytes >> byte & 1 == 1).fold(0, |bits, byte| bits | 0xff << (8 * byte))
}

#[derive(Clone)]
struct Record {
    touch: Touch,
    threads: ThreadSet,
    latest: u64,
    /// Of a write: two threads that nothing orders have stored this value.
    is_repeated: bool,
    /// What a later write has stored that comes after all of these. Only a write of that value can race with these and
    /// not with it, so a second one with another value makes them needless.
    overwritten_with: Option<u32>,
}

/// What is wrong between an earlier access and a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Race(Ordered),
    /// The new one takes the word to be constant, and the earlier one has written it.
    NotConstant,
    /// A look at the word decides an update of it, and another thread's update may come between.
    CheckThenAct,
}

pub(super) struct Conflict {
    pub(super) fault: Fault,
    pub(super) touch: Touch,
    pub(super) thread: ThreadId,
}

#[derive(Clone, Default)]
pub(super) struct History(Vec<Record>);

impl History {
    /// For a word that only one block can reach, whose threads have all met at `time`. The last write stays, for the
    /// value that readers may be sure of.
    pub(super) fn forget_before(&mut self, time: u64) {
        if self.0.len() > 1 {
            let last_write = self.0.iter().filter(|old| old.touch.writes()).map(|old| old.latest).max();
            self.0.retain(|old| old.latest > time || old.touch.operation.is_some() || Some(old.latest) == last_write);
        }
    }

    /// Notes the access, and gives what it conflicts with. `cluster_of` names a block's cluster.
    pub(super) fn touch(
        &mut self,
        mut new: Touch,
        actor: Actor,
        cluster_of: &dyn Fn(u64) -> u64,
    ) -> SmallVec<[Conflict; 1]> {
        let repeated = self.0.iter().any(|old| old.is_repeated) || new.role() == Some(Role::Data);
        if let (Kind::Read { role, .. }, true) =
            (new.kind, repeated && new.order.scope().is_none() && new.proxy != Proxy::Async)
        {
            new.kind = Kind::Read { role, sure_of: self.value_before(&new, actor) };
        }
        let is_repeated = new.stored().is_some() && self.note_repeats(&new, actor);
        let (mut conflicts, mut index) = (SmallVec::new(), 0);
        while let Some(Record { touch: old, .. }) = self.0.get(index) {
            let old = *old;
            let mut is_needed = true;
            if old.bytes & new.bytes != 0 && (old.writes() || new.writes()) {
                let conflict = self.conflict(index, &new, is_repeated, actor, cluster_of);
                let is_reported = conflict.as_ref().is_some_and(|one| one.fault == Fault::Race(Ordered::No));
                is_needed = !(is_reported && old.point == new.point || self.overwrites(index, &new, actor));
                conflicts.extend(conflict);
            }
            if is_needed { index += 1 } else { _ = self.0.remove(index) }
        }
        self.add(new, is_repeated, actor);
        conflicts
    }

    fn query(old: &Touch, new: &Touch) -> Query<'static> {
        let skips_own = match old.operation {
            // A product's thread only stands for its warpgroup.
            None => new.operation != Some(Operation::Product),
            // One `cp.async` is several accesses here, so a thread's are taken to keep their order.
            Some(operation) => operation == Operation::Copy && new.operation == old.operation,
        };
        Query { operation: old.operation, skips_own, seen_until: 0, skips_block: None }
    }

    fn conflict(
        &mut self,
        index: usize,
        new: &Touch,
        is_repeated: bool,
        actor: Actor,
        cluster_of: &dyn Fn(u64) -> u64,
    ) -> Option<Conflict> {
        let (old, own) = (self.0[index].touch, actor.thread.block);
        let tolerance = match tolerance((&old, self.0[index].is_repeated), (new, is_repeated)) {
            Tolerance::Within(_) if old.is_completion || new.is_completion => Tolerance::Within(Scope::Device),
            other => other,
        };
        let in_scope = |block: u64| match tolerance {
            Tolerance::Within(Scope::Cluster) => cluster_of(block) == cluster_of(own),
            _ => block == own,
        };
        let mut query = Self::query(&old, new);
        let worst = match tolerance {
            Tolerance::Within(Scope::Device | Scope::System) => None,
            Tolerance::Within(_) => {
                query.skips_block = Some(&in_scope);
                self.0[index].threads.worst(actor, query)
            }
            Tolerance::CheckThenAct | Tolerance::None => self.0[index].threads.worst(actor, query),
        };
        let conflict = |fault, thread| Some(Conflict { fault, touch: old, thread });
        let Some((mut ordered, mut thread)) = worst.filter(|worst| worst.0 >= Ordered::ByRelaxedArrival) else {
            return match worst {
                _ if new.proxy == Proxy::NonCoherent => conflict(Fault::NotConstant, self.0[index].threads.any()),
                Some((ordered, thread)) if tolerance == Tolerance::None => conflict(Fault::Race(ordered), thread),
                _ => None,
            };
        };
        if old.writes()
            && old.order != Order::Weak
            && let Some((seen_until, role)) = self.last_observation(new, actor)
        {
            match self.0[index].threads.worst(actor, Query { seen_until, ..query }) {
                Some(unseen) if unseen.0 >= Ordered::ByRelaxedArrival => (ordered, thread) = unseen,
                _ if role == Some(Role::Peek) && old.point == new.point => {
                    return conflict(Fault::CheckThenAct, thread);
                }
                _ => return None,
            }
        }
        conflict(if tolerance == Tolerance::CheckThenAct { Fault::CheckThenAct } else { Fault::Race(ordered) }, thread)
    }

    /// The latest strong read of these bytes that comes before the actor. What that has seen precedes all that follows.
    fn last_observation(&self, new: &Touch, actor: Actor) -> Option<(u64, Option<Role>)> {
        let reads = self.0.iter().filter(|old| old.touch.observes() && old.touch.bytes & new.bytes != 0);
        let times = reads.filter_map(|old| Some((old.threads.latest_before(actor, None)?, old.touch.role())));
        times.max_by_key(|(time, _)| *time)
    }

    fn value_before(&self, read: &Touch, actor: Actor) -> Option<u32> {
        let writes = self.0.iter().filter(|old| old.touch.writes() && read.bytes & !old.touch.bytes == 0);
        let times = writes.filter_map(|old| Some((old.threads.latest_before(actor, old.touch.operation)?, old)));
        times.max_by_key(|(time, _)| *time)?.1.touch.stored()
    }

    /// Whether another thread stores the same, with nothing to order the two.
    fn note_repeats(&mut self, new: &Touch, actor: Actor) -> bool {
        let alike = self.0.iter_mut().filter(|old| old.touch.bytes & new.bytes != 0 && old.touch.stores_the_same(new));
        alike.fold(false, |any, old| {
            let worst = old.threads.worst(actor, Self::query(&old.touch, new));
            let is_unordered = worst.is_some_and(|worst| worst.0 == Ordered::No);
            old.is_repeated |= is_unordered;
            any | is_unordered
        })
    }

    /// Whether the new access makes a record needless.
    fn overwrites(&mut self, index: usize, new: &Touch, actor: Actor) -> bool {
        let old = self.0[index].touch;
        let is_as_wary = new.order == Order::Weak || new.order == Order::Volatile && old.order != Order::Weak;
        let Some(value) = new.stored().filter(|_| is_as_wary && old.bytes & !new.bytes == 0) else { return false };
        let value = value & bits_of(old.bytes);
        if self.0[index].overwritten_with == Some(value) {
            return false;
        }
        let seen = (old.order != Order::Weak && old.writes()).then(|| self.last_observation(new, actor)).flatten();
        let query = Query { seen_until: seen.map_or(0, |seen| seen.0), ..Self::query(&old, new) };
        let record = &mut self.0[index];
        record.threads.worst(actor, query).is_none_or(|worst| worst.0 <= Ordered::ByShuffle)
            && record.overwritten_with.replace(value).is_some()
    }

    fn add(&mut self, new: Touch, is_repeated: bool, actor: Actor) {
        // Atomic stores do not race, so there is no end to the values that they may leave side by side.
        let is_atomic_store = matches!(new.kind, Kind::Write(_)) && new.order.scope().is_some();
        let is_alike =
            |old: &Record| old.touch == Touch { kind: if is_atomic_store { old.touch.kind } else { new.kind }, ..new };
        let index = self.0.iter().position(is_alike).unwrap_or_else(|| {
            let threads = ThreadSet::default();
            self.0.reserve_exact(1);
            self.0.push(Record { touch: new, threads, latest: 0, is_repeated, overwritten_with: None });
            self.0.len() - 1
        });
        let record = &mut self.0[index];
        if record.touch.kind != new.kind {
            record.touch.kind = Kind::Write(None);
        }
        (record.latest, record.overwritten_with) = (actor.time, None);
        record.threads.add(actor.thread, actor.time);
    }

    /// The threads' own writes that no asynchronous one has followed, each with the latest thread and its time.
    pub(super) fn ordinary_writes(&self) -> impl Iterator<Item = (&Touch, (ThreadId, u64))> {
        let writes = || self.0.iter().filter(|old| old.touch.writes());
        let since = writes().filter(|old| old.touch.operation.is_some()).map(|old| old.latest).max().unwrap_or(0);
        writes().filter(move |old| old.latest > since).filter_map(|old| Some((&old.touch, old.threads.latest()?)))
    }

    /// What this thread has done to the word.
    pub(super) fn touches_by(&self, thread: ThreadId) -> impl Iterator<Item = &Touch> {
        self.0.iter().filter(move |old| old.threads.contains(thread)).map(|old| &old.touch)
    }

    /// Whether a plain access by this block before `time` may have left the word in its L1 cache.
    pub(super) fn may_be_cached(&self, block: u64, time: u64) -> bool {
        let plain = self.0.iter().filter(|old| old.touch.order == Order::Weak);
        plain.filter_map(|old| old.threads.earliest_of(block)).any(|earliest| earliest < time)
    }
}

/// The words of [`SUSPECT_BYTES`], which are also a sector of the L1 cache. They share the first one's history for as
/// long as every access is of them all, as those of bulk copies and `wgmma` mostly are.
#[derive(Default)]
pub(super) struct Sector {
    pub(super) words: [History; SUSPECT_BYTES as usize / 4],
    pub(super) is_split: bool,
}

impl Sector {
    pub(super) fn split(&mut self) {
        if !std::mem::replace(&mut self.is_split, true) {
            let [first, others @ ..] = &mut self.words;
            others.fill(first.clone());
        }
    }

    pub(super) fn word(&mut self, address: u64) -> &mut History {
        &mut self.words[(address % SUSPECT_BYTES / 4) as usize]
    }
}
