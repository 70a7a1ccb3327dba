//! Notices lanes that loop until another thread acts, so that the other gets its turn.
//!
//! A loop spins if it polls the same values again, or if an iteration leaves its lanes as they were. Any other loop
//! gives way after a time slice, so a wait that is not recognised still ends.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::flow::Moved;
use super::{Env, Group, Scratch};
use crate::Unfinished;
use crate::lanes::Mask;
use crate::outcome::Stop;
use crate::state::{BACK_EDGES_PER_PROBE, Path, Probe, digest_of};

const BACK_EDGES_PER_SLICE: u32 = 1 << 14;
/// Only this rarely does a warp part for a loop that is merely long.
const SLICES_PER_PARTING: u32 = 64;
impl Group {
    /// To be called as lanes jump back to `at`. Whether they have to give way.
    #[inline]
    pub(super) fn back_edge(&mut self, env: &Env, scratch: &mut Scratch, at: Path) -> Moved<bool> {
        if self.threads.watchdog.passes_back_edge() {
            return Ok(false);
        }
        self.threads.watchdog.back_edges = self.threads.watchdog.back_edges.wrapping_add(1);
        if scratch.steps > env.run.schedule.step_limit {
            return Err(Box::new(Stop::Unfinished(Unfinished::StepLimit)));
        }
        // One block may take long.
        scratch.start_help_if_due();
        Ok(self.examine_back_edge(env, at))
    }

    fn examine_back_edge(&mut self, env: &Env, at: Path) -> bool {
        let watchdog = &mut self.threads.watchdog;
        let polls = watchdog.polls.take();
        watchdog.has_polled |= polls.is_some();
        if polls.is_some_and(|polls| watchdog.repeats(digest_of((polls, at.pc, at.lanes)))) || self.probe(env, at) {
            self.threads.watchdog.back_edges = 0;
            self.yielded |= at.lanes;
            self.spinning |= at.lanes;
            return true;
        }
        if !self.threads.watchdog.back_edges.is_multiple_of(BACK_EDGES_PER_SLICE) {
            return false;
        }
        let state = self.state_of(env, at);
        let watchdog = &mut self.threads.watchdog;
        (watchdog.slice_state, watchdog.slices) = (state, watchdog.slices.wrapping_add(1));
        let parts = watchdog.slices.is_multiple_of(SLICES_PER_PARTING);
        watchdog.polls_in_vain |= parts || watchdog.has_polled;
        self.yielded |= if parts { at.lanes } else { at.lanes.whole_warps() };
        true
    }

    /// Whether the last iteration left the lanes as they were.
    fn probe(&mut self, env: &Env, at: Path) -> bool {
        let sample = match self.threads.watchdog.probe.take() {
            Some(probe) if (probe.at.frame, probe.at.pc, probe.at.lanes) == (at.frame, at.pc, at.lanes) => {
                if probe.state != self.state_of(env, at.with(probe.sample)) {
                    return false;
                }
                if probe.sample == at.lanes {
                    return true;
                }
                at.lanes
            }
            _ if self.threads.watchdog.back_edges.is_multiple_of(BACK_EDGES_PER_PROBE) => Mask::only(at.lanes.first()),
            _ => return false,
        };
        self.threads.watchdog.probe = Some(Probe { at, sample, state: self.state_of(env, at.with(sample)) });
        false
    }

    fn state_of(&self, env: &Env, at: Path) -> u64 {
        digest_of((self.values_of(env, at), self.threads.watchdog.writes, self.threads.clock))
    }

    fn values_of(&self, env: &Env, at: Path) -> u64 {
        let mut hasher = FxHasher::default();
        let slots =
            self.code(env, at.frame).liveness.slots_at(at.pc).map(|slot| &self.frames[at.frame].slots[slot as usize]);
        slots.chain(self.threads.local.words()).for_each(|slot| hasher.write_u64(slot.digest(&at.lanes, env.layout)));
        hasher.finish()
    }

    /// A digest that stays the same from one turn to the next if the group is only waiting.
    pub(crate) fn fingerprint(&self) -> u64 {
        let watchdog = &self.threads.watchdog;
        let paths = self.paths.iter().fold(0u64, |sum, path| sum.wrapping_add(digest_of((path.pc, path.lanes))));
        digest_of((paths, self.waiting, watchdog.global_stores, watchdog.slice_state, watchdog.spins))
    }

    /// A digest of the registers, which stays the same if a waiting group keeps no count of its waiting.
    pub(crate) fn whole_state(&self, env: &Env) -> u64 {
        self.paths.iter().fold(0, |sum: u64, &path| sum.wrapping_add(self.values_of(env, path)))
    }

    /// A digest that repeats only if the group has come back to where it was, with no time taken and nothing stored.
    pub(crate) fn cycle_state(&self, env: &Env) -> u64 {
        digest_of((self.fingerprint(), self.whole_state(env), self.threads.clock))
    }

    /// Whether the last turn ran out in a loop that may be a wait, though it was not recognised as one.
    pub(crate) fn polls_in_vain(&self) -> bool {
        self.threads.watchdog.polls_in_vain
    }

    pub(crate) fn has_polled_host(&self) -> bool {
        self.threads.watchdog.polled_host
    }
}
