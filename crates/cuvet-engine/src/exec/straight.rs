//! Runs the instructions that leave lanes together.

use cuvet_ir::FunctionId;

use super::flow::Moved;
use super::{Env, Group, Scratch, StepContext};
use crate::lanes::{Executing, Mask, Registers, count_warps};
use crate::state::{Action, Frame, Path, Step, Then, Watch, extent_of};

impl Group {
    /// Puts every lane at the start of the kernel.
    pub(crate) fn start(&mut self, env: &Env, scratch: &mut Scratch) {
        let lanes = env.layout.present;
        if self.frames.is_empty() {
            self.frames.push(Frame::new(FunctionId::KERNEL, env));
            self.run_prologue(env, scratch);
        }
        self.frames[0].enter(lanes, env);
        self.paths.push(Path { frame: 0, pc: 0, lanes });
        self.convergences.clear();
        self.cluster_arrived = Mask::NONE;
        self.threads.live = lanes;
        self.threads.local.reset(env.run.fill_word());
        self.threads.clock = 0;
        self.threads.watchdog = Default::default();
    }

    #[cold]
    fn run_prologue(&mut self, env: &Env, scratch: &mut Scratch) {
        let prologue = &self.code(env, 0).prologue[..];
        let path = Path { frame: 0, pc: 0, lanes: env.layout.present };
        let done =
            self.run_straight(env, scratch, (prologue, path), (Executing::new(path.lanes), u32::MAX), (&[], false));
        debug_assert!(done.is_ok_and(|end| end as usize == prologue.len()));
    }

    /// Stops at `end`, or before an instruction that is `watched` or needs more than these lanes. Gives that place.
    /// `is_shown` says that the watchers of the first have seen it.
    #[inline(always)]
    pub(super) fn run_straight(
        &mut self,
        env: &Env,
        scratch: &mut Scratch,
        (steps, path): (&[Step], Path),
        (executing, end): (Executing, u32),
        (watched, mut is_shown): (&[Watch], bool),
    ) -> Moved<u32> {
        // Only a prologue is run to its end, and none of its steps counts.
        let before = |pc: u32| steps.get(pc as usize).map_or(0, |step| i64::from(step.count.before));
        let steps = &steps[..steps.len().min(end as usize)];
        let slots = &mut self.frames[path.frame].slots;
        let mut cx = StepContext {
            regs: Registers { slots, scratch: &mut scratch.rows, layout: env.layout, executing, needed: &self.needed },
            env,
            threads: &mut self.threads,
            regions: &mut scratch.regions,
            printed: &mut scratch.printed,
            is_whole_block: env.run.layouts.len() == 1 && scratch.arrivals.is_empty(),
            trap: None,
        };
        let (pc, jumps) = match watched.is_empty() {
            true => cx.run_while(steps, path.pc, |_, _, _| true),
            false => cx.run_while(steps, path.pc, move |cx, step, pc| {
                let observers = watched[pc as usize].before;
                observers == 0
                    || std::mem::take(&mut is_shown)
                    || match cx.threads.skip.filter(observers, pc) {
                        0 => true,
                        observers => path.frame == 0 && cx.is_waived(observers, step, pc),
                    }
            }),
        };
        scratch.steps += (before(pc) - before(path.pc) + jumps) as u64 * count_warps(executing.warps);
        match cx.trap {
            None => Ok(pc),
            Some(trap) => Err(self.stop(env, Path { pc, ..path }, *trap)),
        }
    }
}

impl StepContext<'_, '_> {
    /// Gives where it stopped, and what its jumps add to the count.
    #[inline(never)]
    fn run_while(
        &mut self,
        steps: &[Step],
        mut pc: u32,
        mut may_run: impl FnMut(&mut Self, &Step, u32) -> bool,
    ) -> (u32, i64) {
        let mut count = 0;
        while let Some(step) = steps.get(pc as usize).filter(|step| may_run(self, step, pc)) {
            pc = match step.handler.run(self, step) {
                Then::Next => step.next,
                Then::Jump(target) => {
                    count += i64::from(step.count.if_taken);
                    self.threads.skip.end = 0;
                    target
                }
                Then::Leave | Then::Fail => break,
            };
        }
        (pc, count)
    }

    #[inline(always)]
    fn is_waived(&mut self, observers: u8, step: &Step, pc: u32) -> bool {
        let waiver = self.threads.waivers.get(pc as usize).filter(|waiver| {
            waiver.observer == observers && waiver.block.is_none_or(|block| block == self.env.block.index)
        });
        let (Some(waiver), Action::Load(access), regs) = (waiver, &step.action, &mut self.regs) else { return false };
        extent_of(access, (regs.slots, &step.src), &regs.executing.lanes, regs.layout).is_some_and(|(first, last)| {
            waiver.addresses.start <= first && last.saturating_add(access.bytes.into()) <= waiver.addresses.end
        })
    }
}
