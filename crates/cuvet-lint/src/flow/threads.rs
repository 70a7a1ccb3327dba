//! Works out a term for each thread of a block, to find a thread that shows a defect.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashSet;

use super::object::Object;
use super::state::Guard;
use super::term::{Kind, Term, Traits};
use super::trace::Geometry;
use crate::tree::Builtin;

pub(crate) const WARP: usize = 32;
const MAX_THREADS: i128 = 1024;
const GUESSES: [i128; 6] = [5, 37, 0, 1, 200, 1000];
const SEEDS: u64 = 12;
/// A size that fills the first block, and whose square fits in 32 bits.
const LARGE_SIZE: i128 = 1 << 15;

/// One block of one launch.
#[derive(Clone, Copy)]
pub(crate) struct Scenario<'g> {
    geometry: &'g Geometry,
    block: [i128; 3],
    in_last_block: bool,
    in_last_round: bool,
    /// Chooses values for the arguments and the memory that are not known.
    seed: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) enum Arrival<'g> {
    Arrives,
    KeptOut(&'g Guard),
    Unknown,
}

impl Arrival<'_> {
    pub(crate) fn arrives(self) -> bool {
        matches!(self, Self::Arrives)
    }

    pub(crate) fn is_kept_out(self) -> bool {
        matches!(self, Self::KeptOut(_))
    }
}

impl Geometry {
    pub(crate) fn knows_block(&self) -> bool {
        self.block.iter().all(Option::is_some)
    }

    /// A block of a usual shape stands in for one that is not known.
    pub(crate) fn first(&self) -> Scenario<'_> {
        let usual = if self.uses_thread_y && self.block[1] != Some(1) { [32, 8, 1] } else { [256, 1, 1] };
        let block = [0, 1, 2].map(|axis| self.block[axis].unwrap_or(usual[axis]).clamp(1, MAX_THREADS));
        Scenario { geometry: self, block, in_last_block: false, in_last_round: false, seed: None }
    }

    /// The ends of the grid and of the loops, as far as the terms depend on them. Nothing is guessed.
    pub(crate) fn certain(&self, traits: Traits) -> impl Iterator<Item = Scenario<'_>> {
        let ends = [(false, false), (true, false), (false, true), (true, true)].into_iter();
        ends.filter(move |(block, round)| {
            (!block || traits.has(Traits::BLOCK)) && (!round || traits.has(Traits::ITERATION))
        })
        .map(|(in_last_block, in_last_round)| Scenario { in_last_block, in_last_round, ..self.first() })
    }

    pub(crate) fn guessed(&self) -> impl Iterator<Item = Scenario<'_>> {
        (0..SEEDS).map(|seed| Scenario { seed: Some(seed), ..self.first() })
    }
}

impl Scenario<'_> {
    pub(crate) fn threads(&self) -> usize {
        self.block.iter().product::<i128>().min(MAX_THREADS) as usize
    }

    pub(crate) fn is_guessed(&self) -> bool {
        self.seed.is_some()
    }

    fn coordinates(&self, thread: usize) -> [i128; 3] {
        let (thread, [width, height, _]) = (thread as i128, self.block);
        [thread % width, thread / width % height, thread / width / height]
    }

    pub(crate) fn name(&self, thread: usize) -> String {
        match (self.block, self.coordinates(thread)) {
            ([_, 1, 1], _) => format!("thread {thread}"),
            (_, [x, y, z]) => format!("thread ({x},{y},{z})"),
        }
    }

    pub(crate) fn value(&self, term: &Term, thread: usize) -> Option<i128> {
        term.evaluate(&|leaf| self.leaf(leaf, thread))
    }

    fn leaf(&self, term: &Term, thread: usize) -> Option<i128> {
        let guess = |key: i128| {
            let mut hasher = DefaultHasher::new();
            (self.seed?, key).hash(&mut hasher);
            Some(GUESSES[hasher.finish() as usize % GUESSES.len()])
        };
        match *term.kind() {
            Kind::Builtin(Builtin::ThreadIdx, axis) => Some(self.coordinates(thread)[axis]),
            Kind::Builtin(Builtin::BlockDim, axis) => Some(self.block[axis]),
            Kind::Builtin(Builtin::BlockIdx, axis) if self.in_last_block => Some(self.geometry.grid[axis]? - 1),
            Kind::Builtin(Builtin::BlockIdx, _) => Some(0),
            Kind::Builtin(Builtin::GridDim, _) => self.seed.map(|_| 1),
            Kind::Iteration(ref last) if self.in_last_round => last.get(),
            Kind::Iteration(_) => Some(1),
            Kind::Address(ref object, ref offset) => start_of(object).checked_add(self.value(offset, thread)?),
            _ if self.seed.is_none() || term.has(Traits::UNFOLLOWED | Traits::EXCHANGED) => None,
            Kind::Lookup { ref table, ref key } if !table.varies() => {
                guess(i128::from(table.digest()) ^ self.value(key, thread)?)
            }
            Kind::Lookup { ref table, ref key } => {
                guess(self.value(table, thread)?.rotate_left(64) ^ self.value(key, thread)?)
            }
            _ if term.varies() => None,
            _ => guess(term.digest().into()),
        }
    }

    /// Whether all threads get one value, whatever the parts are on which they agree.
    pub(crate) fn agrees_on(&self, term: &Term) -> bool {
        GUESSES.into_iter().all(|guess| {
            let value = |thread| term.evaluate(&|leaf| self.leaf(leaf, thread).or((!leaf.varies()).then_some(guess)));
            value(0).is_some_and(|first| (1..self.threads()).all(|thread| value(thread) == Some(first)))
        })
    }

    /// For each thread, whether it passes the guards. A guard on which all agree is taken to hold if it can.
    pub(crate) fn arrivals<'a>(&self, guards: &'a [Guard]) -> Vec<Arrival<'a>> {
        // A test for a multiple is often what makes the threads agree later.
        let judge =
            |guard: &Guard| if guard.condition.has(Traits::REMAINDER) { *self } else { Self { seed: None, ..*self } };
        if guards.iter().any(|guard| !guard.condition.varies() && judge(guard).value(&guard.condition, 0) == Some(0)) {
            return vec![Arrival::Unknown; self.threads()];
        }
        let arrival = |thread| {
            let mut arrival = Arrival::Arrives;
            for guard in guards.iter().filter(|guard| guard.condition.varies()) {
                match self.value(&guard.condition, thread) {
                    Some(0) => return Arrival::KeptOut(guard),
                    Some(_) => {}
                    None => arrival = Arrival::Unknown,
                }
            }
            arrival
        };
        (0..self.threads()).map(arrival).collect()
    }

    /// Whether the inputs decide if a thread passes the guards, or it surely does.
    pub(crate) fn may_arrive(&self, guards: &[Guard], thread: usize) -> bool {
        guards.iter().all(|guard| {
            self.value(&guard.condition, thread)
                .map_or_else(|| !guard.condition.has(Traits::UNFOLLOWED), |holds| holds != 0)
        })
    }

    /// Whether a thread passes every guard that depends on the thread or on a loop's round.
    pub(crate) fn surely_arrives(&self, guards: &[Guard], thread: usize) -> bool {
        let is_free = |guard: &Guard| !guard.condition.has(Traits::THREAD | Traits::ITERATION | Traits::UNFOLLOWED);
        guards
            .iter()
            .all(|guard| self.value(&guard.condition, thread).map_or_else(|| is_free(guard), |holds| holds != 0))
    }

    /// The value for each thread that is sure to pass the guards.
    pub(crate) fn values(&self, term: &Term, guards: &[Guard]) -> Vec<Option<i128>> {
        let arrivals = self.arrivals(guards).into_iter().enumerate();
        arrivals.map(|(thread, arrival)| arrival.arrives().then(|| self.value(term, thread)).flatten()).collect()
    }

    /// For each thread, whether it passes the guards if the unknown sizes in them are large, as `n` in `i < n` may be.
    pub(crate) fn arrivals_for_large_sizes(&self, guards: &[Guard]) -> Vec<bool> {
        let mut sizes = FxHashSet::default();
        for guard in guards.iter().filter(|guard| guard.condition.varies()) {
            guard.condition.contains(&mut |part| {
                if !part.varies() && !part.has(Traits::UNFOLLOWED | Traits::EXCHANGED) {
                    sizes.insert(part.digest());
                }
                false
            });
        }
        let holds = |guard: &Guard, thread| {
            let leaf = |leaf: &Term| self.leaf(leaf, thread).or(sizes.contains(&leaf.digest()).then_some(LARGE_SIZE));
            guard.condition.evaluate(&leaf).map(|value| value != 0)
        };
        // The code may have made sure that the size is small.
        let mut agreed = guards.iter().chain(&self.geometry.host_guards).filter(|guard| !guard.condition.varies());
        let is_possible = agreed.all(|guard| holds(guard, 0) != Some(false));
        let varying = guards.iter().filter(|guard| guard.condition.varies());
        let arrives = |thread| is_possible && varying.clone().all(|guard| holds(guard, thread) == Some(true));
        (0..self.threads()).map(arrives).collect()
    }

    /// An address, if all that is loaded from memory for it is 0. That is the first bin of a histogram.
    pub(crate) fn address_for_zeroes(&self, address: &Term, thread: usize) -> Option<i128> {
        let is_loaded = |leaf: &Term| {
            matches!(leaf.kind(), Kind::Lookup { .. })
                && !leaf.has(Traits::EXCHANGED)
                && leaf.contains(&mut |part| part.as_address().is_some())
        };
        let (object, offset) = address.as_address()?;
        let offset = offset.evaluate(&|leaf| self.leaf(leaf, thread).or_else(|| is_loaded(leaf).then_some(0)))?;
        start_of(object).checked_add(offset)
    }
}

fn start_of(object: &Object) -> i128 {
    i128::from(object.id) << 40
}

pub(crate) fn traits_of(guards: &[Guard]) -> Traits {
    Traits::of(guards.iter().map(|guard| &guard.condition))
}
