//! Runs the instructions that leave lanes together.

use cuvet_ir::FunctionId;

use super::flow::Moved;
use super::{Env, Group, Scratch, StepContext};
use crate::lanes::{Mask, Registers};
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
        let done = self.run_straight(env, scratch, (prologue, path), u32::MAX, (&[], false));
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
        end: u32,
        (watched, mut is_shown): (&[Watch], bool),
    ) -> Moved<u32> {
        // Only a prologue is run to its end, and none of its steps counts.
        let before = |pc: u32| steps.get(pc as usize).map_or(0, |step| i64::from(step.count.before));
        let steps = &steps[..steps.len().min(end as usize)];
        let slots = &mut self.frames[path.frame].slots;
        let mut cx = StepContext {
            regs: Registers::new(slots, &mut scratch.rows, env.layout, path.lanes, &self.needed),
            env,
            threads: &mut self.threads,
            regions: &mut scratch.regions,
            printed: &mut scratch.printed,
            is_whole_block: env.run.layouts.len() == 1 && scratch.arrivals.is_empty(),
            trap: None,
        };
        let (mut pc, mut count) = (path.pc, -before(path.pc));
        while let Some(step) = steps.get(pc as usize) {
            if let Some(watch) = watched.get(pc as usize).filter(|_| !std::mem::take(&mut is_shown))
                && let observers @ 1.. = cx.threads.skip.filter(watch.before, pc)
                && !(path.frame == 0 && cx.is_waived(observers, step, pc))
            {
                break;
            }
            pc = match step.handler.run(&mut cx, step) {
                Then::Next => step.next,
                Then::Jump(target) => {
                    count += i64::from(step.count.if_taken);
                    cx.threads.skip.end = 0;
                    target
                }
                Then::Leave | Then::Fail => break,
            };
        }
        scratch.steps += (count + before(pc)) as u64 * path.lanes.warp_count();
        match cx.trap {
            None => Ok(pc),
            Some(trap) => Err(self.stop(env, Path { pc, ..path }, *trap)),
        }
    }
}

impl StepContext<'_, '_> {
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
