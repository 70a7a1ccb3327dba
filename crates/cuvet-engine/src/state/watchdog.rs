//! What a group remembers of its loops, to tell a spin from useful work.
//!
//! Repeated polls are found by Brent's cycle detection on their digests, up to a cycle of `LONGEST_CYCLE` polls.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::Path;
use crate::lanes::{Mask, WARPS};

pub(crate) const BACK_EDGES_PER_PROBE: u32 = 1 << 8;
/// The longest cycle of polls that is recognised.
const LONGEST_CYCLE: u32 = 1 << 12;

#[derive(Default)]
pub(crate) struct Watchdog {
    /// A digest of what this iteration has polled.
    pub(crate) polls: Option<u64>,
    previous_polls: u64,
    /// An earlier iteration's polls, moved on ever more rarely, as in Brent's cycle detection.
    landmark: u64,
    since_landmark: u32,
    pub(crate) back_edges: u32,
    pub(crate) slices: u32,
    pub(crate) probe: Option<Probe>,
    /// Stores and atomics outside local memory.
    pub(crate) writes: u64,
    pub(crate) global_stores: u64,
    pub(crate) polled_host: bool,
    pub(crate) polled_global: bool,
    /// For each warp, the shared address of its last poll, if that could be of an mbarrier.
    pub(crate) polled_barriers: [Option<u32>; WARPS],
    /// The last counter that it added to, in a grid that does not fit. Polls of that wait for blocks, not the host.
    pub(crate) counter: Option<u64>,
    /// Digests of the state at the last time slice, and of this turn's spins.
    pub(crate) slice_state: u64,
    pub(crate) spins: u64,
    pub(crate) has_polled: bool,
    pub(crate) polls_in_vain: bool,
}

/// The state of some lanes at the head of a loop: first of one lane, which is cheap, then of all.
pub(crate) struct Probe {
    pub(crate) at: Path,
    pub(crate) sample: Mask,
    pub(crate) state: u64,
}

impl Watchdog {
    pub(crate) fn begin_turn(&mut self) {
        (self.spins, self.has_polled, self.polls_in_vain) = (0, false, false);
    }

    pub(crate) fn polled(&mut self, digest: u64) {
        self.polls = Some(digest_of((self.polls, digest)));
    }

    /// Counts a back edge, unless it is one that has to be examined.
    #[inline(always)]
    pub(crate) fn passes_back_edge(&mut self) -> bool {
        let is_plain = self.polls.is_none()
            && self.probe.is_none()
            && !self.back_edges.wrapping_add(1).is_multiple_of(BACK_EDGES_PER_PROBE);
        self.back_edges += u32::from(is_plain);
        is_plain
    }

    pub(crate) fn repeats(&mut self, polls: u64) -> bool {
        if polls == std::mem::replace(&mut self.previous_polls, polls) || polls == self.landmark {
            self.since_landmark = 0;
            self.spins = self.spins.wrapping_add(polls);
            return true;
        }
        self.since_landmark = self.since_landmark.wrapping_add(1);
        if self.since_landmark > 2
            && (self.since_landmark.is_power_of_two() || self.since_landmark.is_multiple_of(LONGEST_CYCLE))
        {
            self.landmark = polls;
        }
        false
    }
}

pub(crate) fn digest_of(value: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}
