//! Runs the instructions that leave lanes together.

use cuvet_ir::{Label, Op};

use super::flow::Moved;
use super::group::Path;
use super::{Context, Done, Env, Group, Tools};
use crate::lanes::Registers;
use crate::prepare::{Action, Step};

impl Group {
    /// Stops before `end`, a control instruction or one that is `watched`, and gives that place.
    #[inline]
    pub(super) fn run_straight(
        &mut self,
        env: &Env,
        tools: &mut Tools,
        path: Path,
        end: u32,
        watched: &[bool],
    ) -> Moved<u32> {
        let steps = &self.code(env, path.frame).steps;
        let (mut pc, mut start) = (path.pc, path.pc);
        let stops = |pc: u32| pc >= end || steps[pc as usize].is_control || watched.get(pc as usize) == Some(&true);
        if stops(pc) {
            return Ok(pc);
        }
        let slots = &mut self.frames[path.frame].slots;
        let mut regs = Registers::new(slots, &mut tools.scratch, env.layout, path.lanes, &self.needed);
        let only = path.lanes.single();
        regs.only = only;
        let (regions, printed) = (&mut tools.regions, &mut tools.printed);
        let mut cx = Context { regs, env, threads: &mut self.threads, regions, printed };
        loop {
            let step = &steps[pc as usize];
            let done = if step.is_plain {
                cx.execute(step)
            } else {
                let done = cx.execute_for_some(step);
                (cx.regs.lanes, cx.regs.keep_all, cx.regs.only) = (path.lanes, false, only);
                done
            };
            if let Err(trouble) = done {
                return Err(self.stop(env, Path { pc, ..path }, *trouble));
            }
            pc += 1;
            while stops(pc) {
                let is_watched = pc >= end || watched.get(pc as usize) == Some(&true);
                let Some(next) = (!is_watched).then(|| cx.pass_together(&steps[pc as usize], pc)).flatten() else {
                    tools.steps += u64::from(pc - start);
                    return Ok(pc);
                };
                tools.steps += u64::from(pc + 1 - start);
                (pc, start) = (next, next);
            }
        }
    }
}

impl Context<'_, '_> {
    /// Carries out a control instruction that needs no more than these lanes, and gives the place after it.
    #[inline(always)]
    fn pass_together(&mut self, step: &Step, pc: u32) -> Option<u32> {
        let holds = step.guard.map_or(Some(true), |(slot, negated)| Some((self.regs.scalar(slot)? != 0) != negated))?;
        match step.action {
            _ if !holds => Some(pc + 1),
            Action::Control(Op::Jump(Label(target))) if target > pc || self.threads.watchdog.passes_lap() => {
                Some(target)
            }
            Action::Control(Op::SyncedWarp(op)) => {
                let lanes = self.regs.lanes;
                let is_whole = self.regs.slot(step.src[0]).uniform() == Some(u32::MAX) && lanes == lanes.whole_warps();
                is_whole.then(|| self.regs.collective(op, &step.src[1..], step, lanes)).map(|()| pc + 1)
            }
            _ => None,
        }
    }

    /// For an instruction with a guard, or one that writes whole warps.
    fn execute_for_some(&mut self, step: &Step) -> Done {
        let regs = &mut self.regs;
        let executing = step.executing(regs.slots, &regs.lanes, regs.layout);
        if executing.is_empty() {
            return Ok(());
        }
        regs.keep_all = step.keeps_old && executing != regs.lanes;
        regs.lanes = executing;
        if !step.per_warp {
            return self.execute(step);
        }
        (regs.lanes, regs.only) = (executing.whole_warps() & regs.layout.present, None);
        match step.action {
            Action::Special(special) => self.special(special, step.dst[0], executing),
            Action::Warp(op) => self.regs.collective(op, &step.src, step, executing),
            _ => return self.execute(step),
        }
        Ok(())
    }

    #[inline(always)]
    fn execute(&mut self, step: &Step) -> Done {
        match &step.action {
            Action::Pure(op) => op.run(&mut self.regs, step),
            Action::Move => self.regs.put_slot(step.dst[0], step.src[0]),
            &Action::Parameter(start) => {
                let words = self.env.run.launch.parameters.get(start..).unwrap_or_default();
                for (index, &slot) in step.dst.iter().enumerate() {
                    let rest = words.get(4 * index..).unwrap_or_default();
                    self.regs.put_uniform(slot, super::access::first_word(rest));
                }
            }
            Action::Load(access) => return self.load(access, step),
            Action::Store(access) => return self.store(access, step),
            Action::Atomic(access, update) => return self.atomic(access, update, step),
            Action::Special(special) => self.special(*special, step.dst[0], self.regs.lanes),
            Action::Warp(op) => self.regs.collective(*op, &step.src, step, self.regs.lanes),
            Action::Fence => std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst),
            Action::Sleep => self.threads.watchdog.polled(0),
            Action::System(call) => return self.system(*call, step),
            Action::Texture(op) => return self.texture(*op, step),
            Action::Hook | Action::Control(_) => {}
        }
        Ok(())
    }
}
