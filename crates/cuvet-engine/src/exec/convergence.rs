//! The reconvergence barriers of SASS, which `BSSY` and `BSYNC` make.
//!
//! A barrier opens for the whole group if it can, which keeps the group together, and otherwise warp by warp.

use cuvet_ir::Convergence;

use super::flow::Flow;
use super::{Env, Group, Scratch};
use crate::lanes::{Mask, Registers};
use crate::state::{Path, Reason, Step};

impl Group {
    pub(super) fn converge(
        &mut self,
        env: &Env,
        scratch: &mut Scratch,
        at: Path,
        step: &Step,
        what: Convergence,
    ) -> Flow {
        let slots = &mut self.frames[at.frame].slots;
        if what == Convergence::Begin {
            let mut regs = Registers::new(slots, &mut scratch.rows, env.layout, at.lanes, &self.needed);
            regs.executing.keeps_all = step.keeps_old;
            regs.put_uniform(step.dst[0], self.convergences.begin(at.lanes, self.threads.live));
            return Flow::Next;
        }
        let mut flow = Flow::Next;
        for (handle, lanes) in slots[step.src[0] as usize].split(at.lanes, env.layout) {
            let is_whole =
                || lanes == at.lanes && ((self.convergences.members(handle) & self.threads.live) - lanes).is_empty();
            if what == Convergence::Leave || is_whole() {
                self.convergences.remove(handle, lanes);
            } else {
                self.wait(at.with(lanes), Reason::Convergence(handle));
                flow = Flow::Left;
            }
        }
        self.converge_whole(env);
        flow
    }

    /// Opens the barriers that every warp has completed. Waiting for all of them keeps the group together.
    pub(super) fn converge_whole(&mut self, env: &Env) {
        self.open_convergences(env, |arrived, missing| if missing.is_empty() { arrived } else { Mask::NONE });
    }

    /// Lets each warp go that lacks no members but `excused` ones. Whether any did.
    pub(super) fn converge_without(&mut self, env: &Env, excused: Mask) -> bool {
        self.open_convergences(env, |arrived, missing| arrived - (missing - excused).whole_warps())
    }

    /// Lets go the lanes that `choose` picks at the innermost barrier where it picks any.
    fn open_convergences(&mut self, env: &Env, choose: impl Fn(Mask, Mask) -> Mask) -> bool {
        let handles = self.waits.iter().filter_map(|wait| match wait.reason {
            Reason::Convergence(handle) => Some(handle),
            _ => None,
        });
        let chosen = handles.map(|handle| {
            let arrived = self.waiting_for(Reason::Convergence(handle));
            (handle, choose(arrived, (self.convergences.members(handle) & self.threads.live) - arrived))
        });
        let Some((handle, lanes)) = chosen.filter(|(_, lanes)| !lanes.is_empty()).max_by_key(|&(handle, _)| handle)
        else {
            return false;
        };
        self.convergences.remove(handle, lanes);
        self.release(env, lanes, 0);
        true
    }
}
