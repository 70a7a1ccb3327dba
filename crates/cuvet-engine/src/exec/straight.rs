//! Runs the instructions that leave lanes together.

use super::flow::Moved;
use super::group::Path;
use super::handler::Then;
use super::{Context, Env, Group, Tools};
use crate::lanes::Registers;
use crate::prepare::Step;

impl Group {
    #[cold]
    pub(super) fn run_prologue(&mut self, env: &Env, tools: &mut Tools) {
        let (prologue, steps) = (&self.code(env, 0).prologue[..], tools.steps);
        let path = Path { frame: 0, pc: 0, lanes: env.layout.present };
        let done = self.run_straight(env, tools, (prologue, path), u32::MAX, &[]);
        debug_assert!(done.is_ok_and(|end| end as usize == prologue.len()));
        // How many groups are made depends on timing.
        tools.steps = steps;
    }

    /// Stops at `end`, or before an instruction that is `watched` or needs more than these lanes. Gives that place.
    #[inline(always)]
    pub(super) fn run_straight(
        &mut self,
        env: &Env,
        tools: &mut Tools,
        (steps, path): (&[Step], Path),
        end: u32,
        watched: &[bool],
    ) -> Moved<u32> {
        let steps = &steps[..steps.len().min(end as usize)];
        let slots = &mut self.frames[path.frame].slots;
        let mut cx = Context {
            regs: Registers::new(slots, &mut tools.scratch, env.layout, path.lanes, &self.needed),
            env,
            threads: &mut self.threads,
            regions: &mut tools.regions,
            printed: &mut tools.printed,
            is_whole_block: env.run.layouts.len() == 1 && tools.arrivals.is_empty(),
            trouble: None,
        };
        let (mut pc, mut count) = (path.pc, 0);
        while let Some(step) = steps.get(pc as usize).filter(|_| watched.get(pc as usize) != Some(&true)) {
            pc = match step.handler.run(&mut cx, step) {
                Then::Next => step.next,
                Then::Jump(target) => target,
                Then::Leave | Then::Fail => break,
            };
            count += 1;
        }
        tools.steps += count;
        match cx.trouble {
            None => Ok(pc),
            Some(trouble) => Err(self.stop(env, Path { pc, ..path }, *trouble)),
        }
    }
}
