//! Runs the instructions that leave lanes together.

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
        let mut pc = path.pc;
        let stops = |pc: u32| {
            pc >= end
                || matches!(steps[pc as usize].action, Action::Control(_))
                || watched.get(pc as usize) == Some(&true)
        };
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
            if stops(pc) {
                tools.steps += u64::from(pc - path.pc);
                return Ok(pc);
            }
        }
    }
}

impl Context<'_, '_> {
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
