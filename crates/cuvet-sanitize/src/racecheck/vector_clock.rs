//! Which accesses of other threads a thread knows to be over: the happens-before relation.
//!
//! A replay runs one instruction at a time, so one counter gives every access a time. Knowledge is then a set of
//! statements "all that these threads did before this time".

use std::sync::Arc;

use cuvet_ir::ThreadId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// More acquired sets than this are joined into one.
const MAX_SETS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Threads {
    Block(u64),
    /// These lanes of a block's warp.
    Lanes(u64, u32, u32),
}

impl Threads {
    fn block(self) -> u64 {
        let (Threads::Block(block) | Threads::Lanes(block, ..)) = self;
        block
    }

    fn covers(self, other: Threads) -> bool {
        match (self, other) {
            (Threads::Block(block), _) => block == other.block(),
            (Threads::Lanes(block, warp, lanes), Threads::Lanes(b, w, l)) => (block, warp) == (b, w) && l & !lanes == 0,
            _ => false,
        }
    }
}

/// Statements about one block, of which none implies another.
#[derive(Clone, Debug, Default)]
struct Statements(SmallVec<[(Threads, u64); 2]>);

impl Statements {
    fn implies(&self, threads: Threads, time: u64) -> bool {
        self.0.iter().any(|&(known, until)| until >= time && known.covers(threads))
    }

    fn add(&mut self, threads: Threads, time: u64) {
        if !self.implies(threads, time) {
            self.0.retain(|&mut (known, until)| until > time || !threads.covers(known));
            self.0.push((threads, time));
        }
    }
}

/// By block. It is shared, since a flag hands the same set to many threads.
#[derive(Clone, Debug, Default)]
pub(super) struct Set(FxHashMap<u64, Statements>);

impl Set {
    fn absorb<'a>(&mut self, statements: impl Iterator<Item = &'a (Threads, u64)>) {
        statements.for_each(|&(threads, time)| self.0.entry(threads.block()).or_default().add(threads, time));
    }

    fn statements(&self) -> impl Iterator<Item = &(Threads, u64)> {
        self.0.values().flat_map(|statements| &statements.0)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct VectorClock {
    /// From barriers and warp operations.
    near: Statements,
    /// From flags.
    far: SmallVec<[Arc<Set>; 1]>,
}

impl VectorClock {
    pub(super) fn is_empty(&self) -> bool {
        self.near.0.is_empty() && self.far.is_empty()
    }

    pub(super) fn knows(&self, thread: ThreadId, time: u64) -> bool {
        let one = Threads::Lanes(thread.block, thread.thread / 32, 1 << (thread.thread % 32));
        self.near.implies(one, time)
            || self.far.iter().any(|set| set.0.get(&thread.block).is_some_and(|known| known.implies(one, time)))
    }

    pub(super) fn add(&mut self, threads: Threads, time: u64) {
        self.near.add(threads, time);
    }

    pub(super) fn has(&self, set: &Arc<Set>) -> bool {
        self.far.iter().any(|known| Arc::ptr_eq(known, set))
    }

    pub(super) fn acquire(&mut self, set: &Arc<Set>) {
        if self.has(set) {
            return;
        }
        self.far.push(set.clone());
        if self.far.len() > MAX_SETS {
            let mut all = Set::default();
            self.far.drain(..).rev().for_each(|set| all.absorb(set.statements()));
            self.far.push(Arc::new(all));
        }
    }

    pub(super) fn join(&mut self, other: &VectorClock) {
        other.near.0.iter().for_each(|&(threads, time)| self.near.add(threads, time));
        other.far.iter().for_each(|set| self.acquire(set));
    }

    /// Adds all that it knows to a flag's set.
    pub(super) fn publish(&self, to: &mut Arc<Set>) {
        let others: SmallVec<[&Arc<Set>; 2]> = self.far.iter().filter(|set| !Arc::ptr_eq(set, to)).collect();
        let is_known = |&(threads, time): &(Threads, u64)| {
            to.0.get(&threads.block()).is_some_and(|known| known.implies(threads, time))
        };
        if others.is_empty() && self.near.0.iter().all(is_known) {
            return;
        }
        let all = Arc::make_mut(to);
        all.absorb(self.near.0.iter());
        others.into_iter().for_each(|set| all.absorb(set.statements()));
    }
}
