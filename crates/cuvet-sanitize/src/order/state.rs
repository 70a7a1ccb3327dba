//! What one thread knows of the accesses of others, and on what grounds.
//!
//! Only barriers, and releases that are acquired, give happens-before. Programs also lean on weaker things, which GPUs
//! often honour. Those have clocks of their own, so that a finding can say what is lacking.

use std::sync::Arc;

use cuvet_ir::Scope;

use super::{Actors, Agents, Operation, Published, VectorClock};

/// How an earlier access is ordered before a later one, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ordered {
    Fully,
    /// It was released through a flag, which was read with no acquire and no fence after it.
    WithoutAcquire,
    /// Only a shuffle, a vote or another warp operation that orders no memory has come between.
    ByShuffle,
    /// Only a relaxed arrival at the cluster's barrier has.
    ByRelaxedArrival,
    No,
}

/// The scopes that differ within one device: block, cluster and device.
pub(super) const SCOPES: usize = 3;

/// How many of them lie within `scope`.
pub(super) fn scopes_within(scope: Scope) -> usize {
    (scope as usize + 1).min(SCOPES)
}

/// A vector clock that is copied only when it changes. Most of a state's clocks are empty or shared.
#[derive(Clone, Default)]
pub(super) struct Clock(Option<Arc<VectorClock>>);

impl Clock {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn edit(&mut self) -> &mut VectorClock {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    pub(super) fn add(&mut self, agents: Agents, time: u64) {
        self.edit().add(agents, time);
    }

    pub(super) fn join(&mut self, other: &Self) {
        match (&self.0, &other.0) {
            (None, _) => self.clone_from(other),
            (Some(ours), Some(theirs)) if !Arc::ptr_eq(ours, theirs) => self.edit().join(theirs),
            _ => {}
        }
    }

    pub(super) fn has_acquired(&self, set: &Published) -> bool {
        self.0.as_ref().map_or_else(|| VectorClock::default().has_acquired(set), |clock| clock.has_acquired(set))
    }

    pub(super) fn acquire(&mut self, set: &Published) {
        if !self.has_acquired(set) {
            self.edit().acquire(set);
        }
    }

    pub(super) fn release(&self, to: &mut Published) {
        self.0.iter().for_each(|clock| clock.release(to));
    }

    /// The same, for a clock that goes to many flags.
    pub(super) fn release_again(&self, to: &mut Published) {
        self.0.iter().for_each(|clock| clock.release_again(to));
    }

    fn unknown(&self, agents: Agents, time: u64) -> Option<Agents> {
        self.0.as_ref().map_or(Some(agents), |clock| clock.unknown(agents, time))
    }
}

/// What a release passes on.
#[derive(Clone, Default)]
pub(super) struct Release {
    pub(super) sure: Clock,
    pub(super) shuffled: Clock,
}

impl Release {
    pub(super) fn join(&mut self, other: &Self) {
        self.sure.join(&other.sure);
        self.shuffled.join(&other.shuffled);
    }
}

#[derive(Clone, Default)]
pub(crate) struct State {
    /// Happens-before itself.
    pub(super) acquired: Clock,
    /// What flags have offered, by the scope that a fence needs to acquire it.
    pub(super) observed: [Clock; SCOPES],
    /// When the last of those flags was read.
    pub(crate) observed_at: u64,
    /// Each thread that has this state has waited for its own copies up to this time.
    pub(crate) own_copies: u64,
    pub(super) shuffled: Clock,
    pub(super) arrived: Clock,
    /// What fences have made ready for a flag to pass on, by scope.
    pub(super) fenced: [Release; SCOPES],
    /// Whether the cluster's other blocks are known to have started.
    pub(crate) has_met_cluster: bool,
}

impl State {
    /// How all that these agents did up to `time` is ordered, and which of them are ordered no better.
    pub(crate) fn order_of(&self, mut agents: Agents, time: u64) -> (Ordered, Agents) {
        for (ordered, clock) in self.clocks() {
            match clock.unknown(agents, time) {
                Some(rest) => agents = rest,
                None => return (ordered, agents),
            }
        }
        (Ordered::No, agents)
    }

    /// Whether any one of them is ordered in any way.
    pub(crate) fn follows_any(&self, agents: Agents, time: u64) -> bool {
        self.clocks().any(|(_, clock)| clock.unknown(agents, time) != Some(agents))
    }

    fn clocks(&self) -> impl Iterator<Item = (Ordered, &Clock)> {
        let observed = self.observed.iter().map(|clock| (Ordered::WithoutAcquire, clock));
        let weaker = [(Ordered::ByShuffle, &self.shuffled), (Ordered::ByRelaxedArrival, &self.arrived)];
        [(Ordered::Fully, &self.acquired)].into_iter().chain(observed).chain(weaker)
    }

    /// As a barrier does.
    pub(super) fn join(&mut self, other: &Self) {
        self.acquired.join(&other.acquired);
        self.observed.iter_mut().zip(&other.observed).for_each(|(ours, theirs)| ours.join(theirs));
        self.observed_at = self.observed_at.max(other.observed_at);
        self.join_the_rest(other);
    }

    /// As a shuffle does.
    pub(super) fn join_by_shuffle(&mut self, other: &Self) {
        other.observed.iter().chain([&other.acquired]).for_each(|clock| self.shuffled.join(clock));
        self.join_the_rest(other);
    }

    /// As a warp operation does among lanes that all have this state.
    pub(super) fn meet_own_lanes(&mut self, who: Actors, orders_memory: bool) {
        let mut clock = std::mem::take(if orders_memory { &mut self.acquired } else { &mut self.shuffled });
        self.add_own(who, &mut clock);
        if orders_memory {
            (self.acquired, self.own_copies) = (clock, 0);
        } else {
            self.shuffled = clock;
        }
    }

    fn join_the_rest(&mut self, other: &Self) {
        self.shuffled.join(&other.shuffled);
        self.arrived.join(&other.arrived);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(ours, theirs)| ours.join(theirs));
        self.has_met_cluster |= other.has_met_cluster;
    }

    /// As a relaxed arrival does, which passes on only what a fence has made ready.
    pub(super) fn join_relaxed(&mut self, other: &Self) {
        other.clocks().for_each(|(_, clock)| self.arrived.join(clock));
        let fenced = &other.fenced[Scope::Cluster as usize];
        self.acquired.join(&fenced.sure);
        self.shuffled.join(&fenced.shuffled);
    }

    /// A missing acquire is reported where the data is read, so what was only observed is passed on as sure.
    pub(super) fn release(&self, who: Actors) -> Release {
        let mut sure = self.acquired.clone();
        self.observed.iter().for_each(|clock| sure.join(clock));
        self.add_own(who, &mut sure);
        Release { sure, shuffled: self.shuffled.clone() }
    }

    /// Adds what these lanes, which have this state, have done themselves.
    pub(super) fn add_own(&self, who: Actors, to: &mut Clock) {
        for lanes in who.warps() {
            to.add(Agents::Lanes(lanes), who.time);
            if self.own_copies != 0 {
                to.add(Agents::Async(Operation::Copy, lanes), self.own_copies);
            }
        }
    }

    pub(super) fn acquire_observed(&mut self, scope: Scope) {
        self.observed[..scopes_within(scope)].iter_mut().for_each(|clock| self.acquired.join(&std::mem::take(clock)));
    }
}
