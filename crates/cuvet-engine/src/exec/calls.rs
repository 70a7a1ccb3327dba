//! Calls and returns. Each call has registers of its own.

use cuvet_ir::{Callee, FunctionId};

use super::flow::{Flow, Moved};
use super::{Env, Group, Scratch};
use crate::FaultKind;
use crate::lanes::{Mask, Registers, Slot};
use crate::state::{Frame, Path, Step};

/// On a GPU every call but the last takes at least this much of the stack, for its return address.
const LEAST_FRAME_BYTES: u32 = 8;
/// Allows for calls that an optimiser would have inlined or turned into loops.
const FREE_DEPTH: u32 = 4096;

impl Group {
    pub(super) fn call(&mut self, env: &Env, at: Path, step: &Step, callee: Callee) -> Moved {
        if self.frames[at.frame].depth >= FREE_DEPTH + env.run.launch.stack_limit / LEAST_FRAME_BYTES {
            return Err(self.fault(env, at, FaultKind::StackOverflow));
        }
        if let Callee::Direct(function) = callee {
            self.enter(env, at, function, &step.src);
            return Ok(Flow::Left);
        }
        let word = |index: usize, lane| self.frames[at.frame].slots[step.src[index] as usize].lane(lane, env.layout);
        let targets: Vec<_> =
            at.lanes.split_by(|lane| u64::from(word(0, lane)) | u64::from(word(1, lane)) << 32).collect();
        for (pointer, lanes) in targets {
            let known = env.run.code.program().function_pointers.iter().find(|entry| entry.0 == pointer);
            let Some(&(_, function)) = known else {
                return Err(self.fault(env, at.with(lanes), FaultKind::BadTarget(pointer)));
            };
            self.enter(env, at.with(lanes), function, &step.src[2..]);
        }
        Ok(Flow::Left)
    }

    fn enter(&mut self, env: &Env, at: Path, function: FunctionId, arguments: &[u32]) {
        let index = self.spare_frames.get_mut(&function).and_then(Vec::pop).unwrap_or_else(|| {
            self.frames.push(Frame::new(function, env));
            self.frames.len() - 1
        });
        let [caller, frame] = self.frames.get_disjoint_mut([at.frame, index]).expect("a spare frame is not in use");
        frame.enter(at.lanes, env);
        (frame.caller, frame.depth) = (Some((at.frame, at.pc)), caller.depth + 1);
        caller.calls.push(at.pc);
        for (&parameter, &argument) in env.run.function(function).parameters.iter().zip(arguments) {
            frame.slots[parameter as usize].assign(&caller.slots[argument as usize], env.layout);
        }
        // What earlier calls left on the stack is as good as unwritten.
        if let Some(&stack_pointer) = arguments.first().filter(|_| env.run.schedule.fill != 0) {
            let top = caller.slots[stack_pointer as usize].lane(at.lanes.first(), env.layout);
            self.threads.local.forget_below(top, at.lanes, self.threads.live, env.layout);
        }
        self.paths.push(Path { frame: index, pc: 0, lanes: at.lanes });
    }

    pub(super) fn return_to_caller(&mut self, env: &Env, scratch: &mut Scratch, at: Path, step: &Step) -> Flow {
        let (caller, pc) = self.frames[at.frame].caller.expect("the kernel's returns are exits");
        self.leave_frame(at.frame, at.lanes);
        let results = &self.code(env, caller).steps[pc as usize].dst;
        if !results.is_empty() {
            self.find_needed(env, caller);
            let [to, from] = self.frames.get_disjoint_mut([caller, at.frame]).expect("no frame calls itself");
            let mut regs = Registers::new(&mut to.slots, &mut scratch.rows, env.layout, at.lanes, &self.needed);
            // A call through a pointer of the wrong type may expect more than it gets.
            let missing = Slot::new(env.run.fill_word());
            for (word, &result) in results.iter().enumerate() {
                regs.put_copy(result, step.src.get(word).map_or(&missing, |&slot| &from.slots[slot as usize]));
            }
        }
        self.park(Path { frame: caller, pc: pc + 1, lanes: at.lanes });
        Flow::Left
    }

    /// Takes `lanes` out of a frame, and gives its caller.
    pub(super) fn leave_frame(&mut self, index: usize, lanes: Mask) -> Option<usize> {
        let frame = &mut self.frames[index];
        frame.lanes -= lanes;
        let (caller, pc) = frame.caller?;
        if frame.lanes.is_empty() {
            self.spare_frames.entry(frame.function).or_default().push(index);
            let calls = &mut self.frames[caller].calls;
            if let Some(position) = calls.iter().position(|&call| call == pc) {
                calls.swap_remove(position);
            }
        }
        Some(caller)
    }
}
