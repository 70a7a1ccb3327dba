//! Runs the instructions that leave lanes together.

use cuvet_ir::FunctionId;

use super::flow::Moved;
use super::{Env, Group, Scratch, StepContext};
use crate::lanes::{Executing, Mask, Registers, count_warps};
use crate::state::{Action, Frame, Listener, Path, Shown, Step, Then, Waiver, Watch, extent_of};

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
        let done = self.run_straight(env, scratch, (prologue, path), (Executing::new(path.lanes), u32::MAX), &[]);
        debug_assert!(done.is_ok_and(|end| end as usize == prologue.len()));
    }

    /// Stops at `end`, or before an instruction that needs more than these lanes, which its watchers have then seen.
    /// Gives that place.
    #[inline(always)]
    pub(super) fn run_straight(
        &mut self,
        env: &Env,
        scratch: &mut Scratch,
        (steps, path): (&[Step], Path),
        (executing, end): (Executing, u32),
        watched: &[Watch],
    ) -> Moved<u32> {
        // Only a prologue is run to its end, and none of its steps counts.
        let before = |pc: u32| steps.get(pc as usize).map_or(0, |step| i64::from(step.count.before));
        let steps = &steps[..steps.len().min(end as usize)];
        // Observers look at the other frames meanwhile.
        let mut lent = std::mem::take(&mut self.frames[path.frame].slots);
        let slots = &mut lent;
        let mut cx = StepContext {
            regs: Registers { slots, scratch: &mut scratch.rows, layout: env.layout, executing, needed: &self.needed },
            env,
            threads: &mut self.threads,
            regions: &mut scratch.regions,
            printed: &mut scratch.printed,
            is_whole_block: env.run.layouts.len() == 1 && scratch.arrivals.is_empty(),
            trap: None,
        };
        let (pc, jumps) = match env.run.listener.filter(|_| !watched.is_empty()) {
            None => cx.run_while(steps, path.pc, |cx, step, _| step.handler.run(cx, step)),
            Some(listener) => {
                let audience = &Audience { listener, frames: &self.frames, frame: path.frame };
                cx.run_while(steps, path.pc, move |cx, step, pc| {
                    let Watch { before, after } = watched[pc as usize];
                    match if before == 0 { 0 } else { cx.threads.skip.filter(before, pc) } {
                        0 => step.handler.run(cx, step),
                        before => cx.run_watched(audience, step, pc, Watch { before, after }),
                    }
                })
            }
        };
        let trap = cx.trap;
        self.frames[path.frame].slots = lent;
        scratch.steps += (before(pc) - before(path.pc) + jumps) as u64 * count_warps(executing.warps);
        match trap {
            None => Ok(pc),
            Some(trap) => Err(self.stop(env, Path { pc, ..path }, *trap)),
        }
    }
}

/// Who is told of the instructions of one frame.
struct Audience<'a> {
    listener: &'a dyn Listener,
    frames: &'a [Frame],
    frame: usize,
}

impl<'launch> StepContext<'_, 'launch> {
    /// Gives where it stopped, and what its jumps add to the count.
    #[inline(never)]
    fn run_while(&mut self, steps: &[Step], mut pc: u32, run: impl Fn(&mut Self, &Step, u32) -> Then) -> (u32, i64) {
        let mut count = 0;
        while let Some(step) = steps.get(pc as usize) {
            pc = match run(self, step, pc) {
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

    #[inline(never)]
    fn run_watched(&mut self, audience: &Audience, step: &Step, pc: u32, watch: Watch) -> Then {
        let before = if audience.frame == 0 { watch.before & !self.waived_by(step, pc) } else { watch.before };
        if before == 0 {
            return step.handler.run(self, step);
        }
        let (listener, mut lanes) = (audience.listener, self.regs.lanes());
        if step.guard.is_some() {
            listener.guard(self.shown(audience, step, pc, lanes), before);
            lanes = step.executing(self.regs.slots, &lanes, self.regs.layout);
            if lanes.is_empty() {
                return Then::Next;
            }
        }
        listener.before(self.shown(audience, step, pc, lanes), before);
        let then = step.handler.run(self, step);
        let after = self.threads.skip.filter(watch.after & before, pc);
        if after != 0 && matches!(then, Then::Next) {
            listener.after(self.shown(audience, step, pc, lanes), after);
        }
        then
    }

    #[inline(always)]
    fn shown<'a>(&'a mut self, audience: &'a Audience, step: &'a Step, pc: u32, lanes: Mask) -> Shown<'a, 'launch> {
        let (env, at) = (self.env, Path { frame: audience.frame, pc, lanes });
        Shown { env, at, step, slots: self.regs.slots, frames: audience.frames, threads: self.threads }
    }

    /// The observer that need not see this load of the kernel's own function, if any.
    #[inline(always)]
    fn waived_by(&mut self, step: &Step, pc: u32) -> u8 {
        let holds = |waiver: &&Waiver| waiver.observer != 0 && waiver.block.is_none_or(|at| at == self.env.block.index);
        let waiver = self.threads.waivers.get(pc as usize).filter(holds);
        let (Some(waiver), Action::Load(access), regs) = (waiver, &step.action, &mut self.regs) else { return 0 };
        let is_within = |(first, last): (u64, u64)| {
            waiver.addresses.start <= first && last.saturating_add(access.bytes.into()) <= waiver.addresses.end
        };
        let extent = extent_of(access, (regs.slots, &step.src), &regs.executing.lanes, regs.layout);
        if extent.is_some_and(is_within) { waiver.observer } else { 0 }
    }
}
