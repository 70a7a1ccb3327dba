//! Where each of a group's lanes stands, and which of them go next.
//!
//! Diverged lanes are scheduled by the minimum-PC rule: those earliest in the code run first, with calls ordered as
//! if they were inlined. There is no post-dominator analysis, so the order of the code decides where lanes rejoin.

use std::cmp::Ordering;

use cuvet_ir::FunctionId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::convergence::Convergences;
use super::{CompiledFunction, Env, Listener, Shown, Threads, Trap, Wait, Watch};
use crate::lanes::{Mask, Row, Slot};
use crate::outcome::Stop;
use crate::{CodePoint, Failure, Fault, FaultKind, Site, Unfinished};

#[derive(Default)]
pub(crate) struct Group {
    /// A tree of calls, with the kernel first.
    pub(crate) frames: Vec<Frame>,
    pub(crate) spare_frames: FxHashMap<FunctionId, Vec<usize>>,
    /// Every live lane that is not running. One that waits stands just past the instruction that it waits at.
    pub(crate) paths: Vec<Path>,
    pub(crate) waits: Vec<Wait>,
    pub(crate) waiting: Mask,
    /// Lanes that have had their turn.
    pub(crate) yielded: Mask,
    /// Those of them that are waiting for memory to change.
    pub(crate) spinning: Mask,
    /// The inputs of the warp operations that lanes wait at.
    pub(crate) deposits: Vec<Row>,
    pub(crate) convergences: Convergences,
    /// Lanes that have arrived in the cluster barrier's present phase.
    pub(crate) cluster_arrived: Mask,
    pub(crate) threads: Threads,
    /// See [`crate::lanes::Registers::needed`].
    pub(crate) needed: Vec<u64>,
}

/// One call, made by some lanes together.
pub(crate) struct Frame {
    pub(crate) function: FunctionId,
    pub(crate) slots: Vec<Slot>,
    pub(crate) depth: u32,
    /// The calling frame and instruction.
    pub(crate) caller: Option<(usize, u32)>,
    /// The lanes that have yet to return from it.
    pub(crate) lanes: Mask,
    /// The instructions whose calls are under way.
    pub(crate) calls: SmallVec<[u32; 2]>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Path {
    pub(crate) frame: usize,
    pub(crate) pc: u32,
    pub(crate) lanes: Mask,
}

impl Group {
    pub(crate) fn live(&self) -> Mask {
        self.threads.live
    }

    /// Whether some lanes only await their next turn.
    pub(crate) fn can_go_on(&self) -> bool {
        self.waiting != self.threads.live
    }

    pub(crate) fn code<'launch>(&self, env: &Env<'_, 'launch>, frame: usize) -> &'launch CompiledFunction {
        env.run.function(self.frames[frame].function)
    }

    pub(crate) fn park(&mut self, path: Path) {
        if path.lanes.is_empty() {
            return;
        }
        match self.paths.iter_mut().find(|other| (other.frame, other.pc) == (path.frame, path.pc)) {
            Some(other) => other.lanes |= path.lanes,
            None => self.paths.push(path),
        }
    }

    /// Takes the lanes that run next, and gives the instruction at which they would catch up with others.
    pub(crate) fn select(&mut self, env: &Env) -> Option<(Path, u32)> {
        let held = self.waiting | self.yielded;
        // Mostly the lanes are all together, or all gone.
        if self.paths.len() <= 1 && held.is_empty() {
            let path = self.paths.pop()?;
            self.find_needed(env, path.frame);
            return Some((path, u32::MAX));
        }
        let ready = self.paths.iter().enumerate().filter(|(_, path)| !(path.lanes - held).is_empty());
        let late_first = env.run.schedule.late_branch_first;
        let (index, &path) =
            ready.min_by(|(_, a), (_, b)| if late_first { self.order(b, a) } else { self.order(a, b) })?;
        self.paths[index].lanes = path.lanes & held;
        if self.paths[index].lanes.is_empty() {
            self.paths.swap_remove(index);
        }
        self.find_needed(env, path.frame);
        let ahead = self.paths.iter().filter(|other| other.frame == path.frame && other.pc > path.pc);
        let join = ahead.filter(|other| !(other.lanes - held).is_empty()).map(|other| other.pc).min();
        Some((Path { lanes: path.lanes - held, ..path }, join.unwrap_or(u32::MAX)))
    }

    pub(crate) fn find_needed(&mut self, env: &Env, frame: usize) {
        let liveness = &self.code(env, frame).liveness;
        self.needed.clear();
        let parked = self.paths.iter().filter(|path| path.frame == frame).map(|path| path.pc);
        for pc in parked.chain(self.frames[frame].calls.iter().map(|call| call + 1)) {
            liveness.add_to(&mut self.needed, pc);
        }
    }

    /// By place in the code, as if every call were inlined.
    fn order(&self, a: &Path, b: &Path) -> Ordering {
        let (mut a, mut b) = ((a.frame, a.pc), (b.frame, b.pc));
        while a.0 != b.0 {
            let deeper = if self.frames[a.0].depth > self.frames[b.0].depth { &mut a } else { &mut b };
            *deeper = self.frames[deeper.0].caller.unwrap_or_default();
        }
        a.1.cmp(&b.1)
    }

    pub(crate) fn site(&self, env: &Env, frame: usize, pc: u32, lane: usize) -> Site {
        site_in(&self.frames, env, (frame, pc), lane)
    }

    #[cold]
    pub(crate) fn stop(&self, env: &Env, at: Path, trap: Trap) -> Box<Stop> {
        Box::new(match trap {
            Trap::Fault { lane, kind } => {
                Stop::Failed(Failure::Fault(Fault { kind, site: self.site(env, at.frame, at.pc, lane) }))
            }
            Trap::Unsupported { lane, name } => Stop::Unfinished(Unfinished::Unsupported {
                name: name.into(),
                site: self.site(env, at.frame, at.pc, lane),
            }),
            Trap::OutOfMemory => Stop::Unfinished(Unfinished::OutOfMemory),
        })
    }

    /// A fault of the first lane in `at`.
    #[cold]
    pub(crate) fn fault(&self, env: &Env, at: Path, kind: FaultKind) -> Box<Stop> {
        self.stop(env, at, Trap::Fault { lane: at.lanes.first(), kind })
    }

    /// Shows an instruction to those of its watchers that `of` picks, and that do not skip it.
    #[inline(always)]
    fn notify(&mut self, env: &Env, at: Path, of: impl Fn(Watch) -> u8, hook: impl Fn(&dyn Listener, Shown, u8)) {
        let Some(listener) = env.run.listener else { return };
        let watch = env.run.watched(self.frames[at.frame].function)[at.pc as usize];
        let observers = self.threads.skip.filter(of(watch), at.pc);
        if observers != 0 {
            let step = &self.code(env, at.frame).steps[at.pc as usize];
            let mut slots = std::mem::take(&mut self.frames[at.frame].slots);
            let shown = Shown { env, at, step, slots: &mut slots, frames: &self.frames, threads: &mut self.threads };
            hook(listener, shown, observers);
            self.frames[at.frame].slots = slots;
        }
    }

    #[inline(always)]
    pub(crate) fn notify_before(&mut self, env: &Env, at: Path) {
        self.notify(env, at, |watch| watch.before, |listener, shown, observers| listener.before(shown, observers));
    }

    #[inline(always)]
    pub(crate) fn notify_after(&mut self, env: &Env, at: Path) {
        self.notify(env, at, |watch| watch.after, |listener, shown, observers| listener.after(shown, observers));
    }
}

pub(crate) fn site_in(frames: &[Frame], env: &Env, (frame, pc): (usize, u32), lane: usize) -> Site {
    let calls = std::iter::successors(Some((frame, pc)), |&(frame, _)| frames[frame].caller);
    let stack = calls.map(|(frame, index)| CodePoint { function: frames[frame].function, index });
    Site { thread: env.thread(lane), stack: stack.collect() }
}

impl Frame {
    pub(crate) fn new(function: FunctionId, env: &Env) -> Frame {
        let slots = env.run.function(function).initial.iter().map(|&value| Slot::new(value)).collect();
        Frame { function, slots, depth: 0, caller: None, lanes: Mask::NONE, calls: SmallVec::new() }
    }

    pub(crate) fn enter(&mut self, lanes: Mask, env: &Env) {
        self.lanes = lanes;
        for &slot in &env.run.function(self.function).liveness.at_entry {
            self.slots[slot as usize].set_uniform(env.run.fill_word());
        }
    }
}

impl Path {
    pub(crate) fn with(self, lanes: Mask) -> Path {
        Path { lanes, ..self }
    }

    pub(crate) fn next(self) -> Path {
        Path { pc: self.pc + 1, ..self }
    }
}
