//! The main loop, and the instructions that move lanes about.

use cuvet_ir::{Label, Op};

use super::{Env, Group, Scratch};
use crate::lanes::{Executing, Mask, count_warps};
use crate::outcome::Stop;
use crate::state::{Action, Path, Step};
use crate::{CodePoint, FaultKind, Unfinished};

/// What becomes of the lanes that executed an instruction.
pub(super) enum Flow {
    /// They go on to the next one.
    Next,
    /// They are parked somewhere, or have exited.
    Left,
}

pub(super) type Moved<T = Flow> = Result<T, Box<Stop>>;

impl Group {
    /// Runs until every lane has exited, waits for another group, or has had its turn.
    pub(crate) fn run(&mut self, env: &Env, scratch: &mut Scratch) -> Moved<()> {
        (self.yielded, self.spinning) = (Mask::NONE, Mask::NONE);
        self.threads.watchdog.begin_turn();
        loop {
            while let Some((path, join)) = self.select(env) {
                self.follow(env, scratch, path, join)?;
                self.threads.skip.end = 0;
            }
            if self.waits.is_empty() || !self.converge_without(env, self.spinning) {
                return Ok(());
            }
        }
    }

    /// Runs `path` until its lanes part, wait, or reach `join`.
    fn follow(&mut self, env: &Env, scratch: &mut Scratch, mut path: Path, join: u32) -> Moved<()> {
        let steps = &self.code(env, path.frame).steps;
        let watched = env.run.watched(self.frames[path.frame].function);
        // The lanes stay the same for as long as they are followed.
        let executing = Executing::new(path.lanes);
        loop {
            path.pc = self.run_straight(env, scratch, (steps, path), (executing, join), watched)?;
            if path.pc >= join {
                self.park(path);
                return Ok(());
            }
            let step = &steps[path.pc as usize];
            let at = path.with(step.executing(&mut self.frames[path.frame].slots, &path.lanes, env.layout));
            let Action::Control(op) = &step.action else { unreachable!("no other instruction is left undone") };
            self.threads.skip.end = 0;
            scratch.steps += u64::from(step.count.is_counted) * count_warps(executing.warps);
            let rest = path.with(path.lanes - at.lanes).next();
            if let &Op::Jump(Label(target)) = op {
                let has_yielded = target <= at.pc && self.back_edge(env, scratch, Path { pc: target, ..at })?;
                path = Path { pc: target, ..at };
                if rest.lanes.is_empty() && !has_yielded {
                    continue;
                }
                self.park(path);
                self.park(rest);
                return Ok(());
            }
            // Parked first, so that results do not overwrite what these lanes still need.
            if op.ends_basic_block() {
                self.park(rest);
            }
            let waiting = self.waiting;
            match self.control(env, scratch, at, step, op)? {
                Flow::Next if !op.ends_basic_block() || rest.lanes.is_empty() && waiting == self.waiting => {
                    path.pc += 1
                }
                Flow::Next => {
                    self.park(at.next());
                    return Ok(());
                }
                Flow::Left => return Ok(()),
            }
        }
    }

    fn control(&mut self, env: &Env, scratch: &mut Scratch, at: Path, step: &Step, op: &Op) -> Moved {
        let flow = match op {
            Op::Exit => {
                // A warp's earlier lanes would have waited at the exit for its last ones, so it counts once.
                let finished = at.lanes - (self.threads.live - at.lanes).whole_warps();
                scratch.steps += u64::from(step.count.skips_exit) * finished.warp_count();
                self.notify_skipped_exit(env, at);
                self.exit(env, at)
            }
            Op::Call(callee) => self.call(env, at, step, *callee)?,
            Op::Return => self.return_to_caller(env, scratch, at, step),
            Op::Switch(cases) => self.switch(env, scratch, at, step, cases)?,
            Op::Barrier(kind) => self.arrive(env, scratch, at, step, *kind)?,
            Op::ClusterArrive { .. } => {
                self.cluster_arrived |= at.lanes;
                Flow::Next
            }
            Op::WarpgroupSync => self.sync_warpgroups(env, scratch, at),
            Op::ClusterWait => self.await_cluster(env, at),
            Op::SyncedWarp(op) => self.sync_warp(env, scratch, at, step, *op),
            Op::Converge(what) => self.converge(env, scratch, at, step, *what),
            Op::Unsupported(name) => {
                let site = self.site(env, at.frame, at.pc, at.lanes.first());
                return Err(Box::new(Stop::Unfinished(Unfinished::Unsupported { name: name.clone(), site })));
            }
            _ => return Err(self.fault(env, at, FaultKind::Trap)),
        };
        if let Flow::Next = flow {
            self.notify_after(env, at);
        }
        Ok(flow)
    }

    fn switch(&mut self, env: &Env, scratch: &mut Scratch, at: Path, step: &Step, cases: &[(u32, Label)]) -> Moved {
        for (key, lanes) in self.frames[at.frame].slots[step.src[0] as usize].split(at.lanes, env.layout) {
            let Some(&(_, Label(target))) = cases.iter().find(|case| case.0 == key) else {
                return Err(self.fault(env, at.with(lanes), FaultKind::BadTarget(key.into())));
            };
            let path = Path { frame: at.frame, pc: target, lanes };
            if target <= at.pc {
                self.back_edge(env, scratch, path)?;
            }
            self.park(path);
        }
        Ok(Flow::Left)
    }

    /// A jump to an exit carries that out itself, and an observer of the exit must still see its lanes.
    #[inline]
    fn notify_skipped_exit(&mut self, env: &Env, at: Path) {
        let point = CodePoint { function: self.frames[at.frame].function, index: at.pc };
        if env.run.listener.is_some()
            && let Op::Jump(Label(pc)) = env.run.code.instr(point).op
        {
            self.notify_before(env, Path { pc, ..at });
        }
    }

    fn exit(&mut self, env: &Env, at: Path) -> Flow {
        self.threads.live -= at.lanes;
        let mut frame = Some(at.frame);
        while let Some(inner) = frame {
            frame = self.leave_frame(inner, at.lanes);
        }
        // Others may have been waiting for these.
        if !self.waits.is_empty() {
            self.complete_warp_syncs(env, false);
            self.converge_whole(env);
        }
        Flow::Left
    }
}
