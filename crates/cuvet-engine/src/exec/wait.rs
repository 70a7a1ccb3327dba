//! Lanes that wait for others, and their release.

use cuvet_ir::{BarrierKind, Op, WARP_SIZE};

use super::flow::{Flow, Moved};
use super::{Env, Group, Scratch};
use crate::bytes::RawAccess;
use crate::lanes::{Mask, Slot};
use crate::state::{Arrival, BARRIERS, Path, Reason, Step, Wait};
use crate::{FaultKind, WaitKind, Waiter};

impl Group {
    pub(super) fn wait(&mut self, at: Path, reason: Reason) {
        if !at.lanes.is_empty() {
            self.waits.push(Wait { reason, at });
            self.waiting |= at.lanes;
            self.park(at.next());
        }
    }

    /// Lets `lanes` go on, once `write` has been given each of their destinations, its word, and the lanes concerned.
    pub(super) fn release_with(&mut self, env: &Env, lanes: Mask, mut write: impl FnMut(&mut Slot, usize, Mask)) {
        self.waiting -= lanes;
        for index in (0..self.waits.len()).rev() {
            let wait = &mut self.waits[index];
            let at = wait.at.with(wait.at.lanes & lanes);
            wait.at.lanes -= lanes;
            if wait.at.lanes.is_empty() {
                self.waits.swap_remove(index);
            }
            if !at.lanes.is_empty() {
                for (word, &slot) in self.code(env, at.frame).steps[at.pc as usize].dst.iter().enumerate() {
                    write(&mut self.frames[at.frame].slots[slot as usize], word, at.lanes);
                }
                self.notify_after(env, at);
            }
        }
    }

    /// Lets `lanes` go on, with `result` if their instruction has one.
    pub(crate) fn release(&mut self, env: &Env, lanes: Mask, result: u32) {
        let live = self.threads.live;
        self.release_with(env, lanes, |slot, _, lanes| match lanes == live {
            true => slot.set_uniform(result),
            false => lanes.iter().for_each(|lane| slot.set_lane(lane, result, env.layout)),
        });
    }

    pub(super) fn waiting_for(&self, reason: Reason) -> Mask {
        self.waits.iter().filter(|wait| wait.reason == reason).fold(Mask::NONE, |all, wait| all | wait.at.lanes)
    }

    pub(super) fn arrive(
        &mut self,
        env: &Env,
        scratch: &mut Scratch,
        at: Path,
        step: &Step,
        kind: BarrierKind,
    ) -> Moved {
        let slots = &mut self.frames[at.frame].slots;
        let votes = step.src.get(2).map_or(Mask::NONE, |&slot| slots[slot as usize].non_zero(&at.lanes, env.layout));
        for (barrier, lanes) in slots[step.src[0] as usize].split(at.lanes, env.layout) {
            if barrier >= BARRIERS {
                return Err(self.fault(env, at.with(lanes), FaultKind::BadBarrier(barrier)));
            }
            let threads = self.frames[at.frame].slots[step.src[1] as usize].lane(lanes.first(), env.layout);
            let warps = threads.div_ceil(WARP_SIZE as u32);
            let is_everyone = env.run.layouts.len() == 1 && lanes == self.threads.live && warps == 0;
            if is_everyone && kind == BarrierKind::Sync && scratch.arrivals.is_empty() {
                return Ok(Flow::Next);
            }
            scratch.arrivals.push(Arrival { barrier, warps, kind, lanes, votes });
            if kind != BarrierKind::Arrive {
                self.wait(at.with(lanes), Reason::Barrier(barrier));
            }
        }
        Ok(if kind == BarrierKind::Arrive { Flow::Next } else { Flow::Left })
    }

    pub(super) fn await_cluster(&mut self, env: &Env, at: Path) -> Flow {
        self.wait(at, Reason::Cluster);
        // For these the phase in which they arrived is already over.
        self.release(env, at.lanes - self.cluster_arrived, 0);
        Flow::Left
    }

    pub(crate) fn end_cluster_phase(&mut self, env: &Env) {
        self.cluster_arrived = Mask::NONE;
        self.release(env, self.waiting_for(Reason::Cluster), 0);
    }

    /// When nothing else can happen, lets lanes go that wait within their warp for lanes that wait elsewhere.
    /// The hardware does so at a convergence barrier, and a warp operation's mask is then at fault.
    /// A warp operation that waits for lanes which spin is left to wait, as it is on the hardware.
    pub(crate) fn unstick(&mut self, env: &Env) -> bool {
        self.converge_without(env, self.waiting) || self.spinning.is_empty() && self.complete_warp_syncs(env, true)
    }

    fn spin_of(&self, env: &Env, lane: usize) -> WaitKind {
        let is_used = || env.run.code.program().uses(|op| matches!(op, Op::Atomic(_, update) if update.is_mbarrier()));
        let barrier = self.threads.watchdog.polled_barriers[lane / WARP_SIZE].filter(|_| is_used());
        let word = |address: u32| Some(env.shared.get(env.shared_offset(address.into(), 8)?));
        barrier
            .and_then(|address| Some(WaitKind::Mbarrier { address, word: word(address)? }))
            .unwrap_or(WaitKind::Spinning)
    }

    /// Where the lanes wait, between turns.
    pub(crate) fn waiters(&self, env: &Env) -> Vec<Waiter> {
        let waits = self.waits.iter().map(|wait| {
            let kind = match wait.reason {
                Reason::Barrier(BARRIERS..) => WaitKind::Warpgroup,
                Reason::Barrier(barrier) => WaitKind::Barrier(barrier),
                Reason::Cluster => WaitKind::ClusterBarrier,
                Reason::Warp(_, members) => WaitKind::Warp(members),
                Reason::Convergence(_) => WaitKind::Convergence,
            };
            (kind, wait.at)
        });
        let spinning = self.paths.iter().map(|path| path.with(path.lanes & self.yielded));
        let spins = spinning.filter(|at| !at.lanes.is_empty()).map(|at| (self.spin_of(env, at.lanes.first()), at));
        let waiter = |(kind, at): (WaitKind, Path)| Waiter {
            kind,
            site: self.site(env, at.frame, at.pc, at.lanes.first()),
            threads: at.lanes.count().into(),
        };
        waits.chain(spins).filter(|(_, at)| !at.lanes.is_empty()).map(waiter).collect()
    }
}
