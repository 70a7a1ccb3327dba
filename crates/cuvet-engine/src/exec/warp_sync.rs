//! Warp operations with a member mask, whose lanes may have to wait for each other.
//!
//! This is a rendezvous: a lane that comes early leaves its inputs and parks, and the last to come carries the
//! operation out. Lanes match by operation and mask, wherever they are in the code.

use cuvet_ir::{WARP_SIZE, Warp, WarpOp, lanes_of};
use smallvec::SmallVec;

use super::flow::Flow;
use super::{Env, Group, Scratch};
use crate::lanes::{Mask, Registers, Row};
use crate::state::{Path, Reason, Step};

impl Group {
    pub(super) fn sync_warp(&mut self, env: &Env, scratch: &mut Scratch, at: Path, step: &Step, op: WarpOp) -> Flow {
        let (live, inputs) = (self.threads.live, &step.src[1..]);
        let slots = &mut self.frames[at.frame].slots;
        let teams = slots[step.src[0] as usize].split(at.lanes, env.layout);
        let is_complete =
            |&(members, lanes): &(u32, Mask)| lanes.warps().all(|(warp, lanes)| members & live.0[warp] & !lanes == 0);
        if teams.iter().all(is_complete) {
            if step.guard.is_some() {
                self.find_needed(env, at.frame);
            }
            let slots = &mut self.frames[at.frame].slots;
            let mut regs = Registers::new(slots, &mut scratch.rows, env.layout, at.lanes, &self.needed);
            match &teams[..] {
                [_] => regs.collective(op, inputs, step, at.lanes),
                _ => regs.collective_in_teams(op, inputs, step, teams.iter().map(|team| team.1)),
            }
            return Flow::Next;
        }
        self.deposits.resize_with(self.deposits.len().max(inputs.len()), Row::default);
        for (row, &input) in self.deposits.iter_mut().zip(inputs) {
            at.lanes.iter().for_each(|lane| row.set_lane(lane, slots[input as usize].lane(lane, env.layout)));
        }
        for (members, lanes) in teams {
            self.wait(at.with(lanes), Reason::Warp(op, members));
        }
        self.complete_warp_syncs(env, false);
        Flow::Left
    }

    /// Carries out the operations that all their live members have reached or, if `forced`, the first of the others.
    pub(super) fn complete_warp_syncs(&mut self, env: &Env, forced: bool) -> bool {
        let mut waits: SmallVec<[_; 4]> = self.waits.iter().copied().collect();
        waits.sort_by_key(|wait| wait.at.pc);
        let mut any = false;
        for wait in waits {
            let Reason::Warp(op, members) = wait.reason else { continue };
            let step = &self.code(env, wait.at.frame).steps[wait.at.pc as usize];
            for (warp, arrived) in self.waiting_for(wait.reason).warps() {
                if !forced && members & self.threads.live.0[warp] & !arrived != 0 {
                    continue;
                }
                let inputs: SmallVec<[&Warp; 4]> =
                    self.deposits[..step.src.len() - 1].iter().map(|row| &row.0[warp]).collect();
                let mut outputs: SmallVec<[Warp; 2]> = smallvec::smallvec![[0; WARP_SIZE]; step.dst.len().max(2)];
                op.evaluate(arrived, &inputs, &mut outputs);
                drop(inputs);
                self.threads.is_stranded = forced;
                self.release_with(env, Mask::in_warp(warp, arrived), |slot, word, lanes| {
                    for lane in lanes_of(lanes.0[warp]) {
                        slot.set_lane(warp * WARP_SIZE + lane, outputs[word][lane], env.layout);
                    }
                });
                (self.threads.is_stranded, any) = (false, true);
            }
            if forced {
                break;
            }
        }
        any
    }
}
