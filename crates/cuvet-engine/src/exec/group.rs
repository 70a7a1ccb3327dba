//! Where each of a group's lanes stands, and which of them go next.

use std::cmp::Ordering;

use cuvet_ir::FunctionId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::convergence::Convergences;
use super::wait::Wait;
use super::{Env, Threads, Tools, Trouble};
use crate::lanes::{Mask, Row, Slot};
use crate::outcome::Stop;
use crate::prepare::Prepared;
use crate::{CodePoint, Failure, Fault, FaultKind, InstrContext, Site, Unfinished};

#[derive(Default)]
pub(crate) struct Group {
    /// A tree of calls, with the kernel first.
    pub(crate) frames: Vec<Frame>,
    pub(super) spare_frames: FxHashMap<FunctionId, Vec<usize>>,
    /// Every live lane that is not running. One that waits stands just past the instruction that it waits at.
    pub(super) paths: Vec<Path>,
    pub(super) waits: Vec<Wait>,
    pub(super) waiting: Mask,
    /// Lanes that have had their turn.
    pub(super) yielded: Mask,
    /// Those of them that are waiting for memory to change.
    pub(super) spinning: Mask,
    /// The inputs of the warp operations that lanes wait at.
    pub(super) deposits: Vec<Row>,
    /// Set while lanes leave a warp operation that some of its members never reached.
    pub(crate) is_stranded: bool,
    pub(super) convergences: Convergences,
    /// Lanes that have arrived in the cluster barrier's present phase.
    pub(crate) cluster_arrived: Mask,
    pub(super) threads: Threads,
    /// See [`crate::lanes::Registers::needed`].
    pub(super) needed: Vec<u64>,
}

/// One call, made by some lanes together.
pub(crate) struct Frame {
    pub(crate) function: FunctionId,
    pub(crate) slots: Vec<Slot>,
    pub(crate) depth: u32,
    /// The calling frame and instruction.
    pub(crate) caller: Option<(usize, u32)>,
    /// The lanes that have yet to return from it.
    pub(super) lanes: Mask,
    /// The instructions whose calls are under way.
    pub(super) calls: SmallVec<[u32; 2]>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Path {
    pub(super) frame: usize,
    pub(super) pc: u32,
    pub(super) lanes: Mask,
}

impl Group {
    /// Puts every lane at the start of the kernel.
    pub(crate) fn start(&mut self, env: &Env, tools: &mut Tools) {
        let lanes = env.layout.present;
        if self.frames.is_empty() {
            self.frames.push(Frame::new(FunctionId::KERNEL, env));
            self.run_prologue(env, tools);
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

    pub(crate) fn live(&self) -> Mask {
        self.threads.live
    }

    /// Whether some lanes only await their next turn.
    pub(crate) fn can_go_on(&self) -> bool {
        self.waiting != self.threads.live
    }

    pub(super) fn code<'launch>(&self, env: &Env<'_, 'launch>, frame: usize) -> &'launch Prepared {
        env.run.function(self.frames[frame].function)
    }

    pub(super) fn park(&mut self, path: Path) {
        if path.lanes.is_empty() {
            return;
        }
        match self.paths.iter_mut().find(|other| (other.frame, other.pc) == (path.frame, path.pc)) {
            Some(other) => other.lanes |= path.lanes,
            None => self.paths.push(path),
        }
    }

    /// Takes the lanes that run next, and gives the instruction at which they would catch up with others.
    pub(super) fn select(&mut self, env: &Env) -> Option<(Path, u32)> {
        let held = self.waiting | self.yielded;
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
        let meeting = ahead.filter(|other| !(other.lanes - held).is_empty()).map(|other| other.pc).min();
        Some((Path { lanes: path.lanes - held, ..path }, meeting.unwrap_or(u32::MAX)))
    }

    pub(super) fn find_needed(&mut self, env: &Env, frame: usize) {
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
        let calls = std::iter::successors(Some((frame, pc)), |&(frame, _)| self.frames[frame].caller);
        let stack = calls.map(|(frame, index)| CodePoint { function: self.frames[frame].function, index });
        Site { thread: env.thread(lane), stack: stack.collect() }
    }

    #[cold]
    pub(super) fn stop(&self, env: &Env, at: Path, trouble: Trouble) -> Box<Stop> {
        Box::new(match trouble {
            Trouble::Fault { lane, kind } => {
                Stop::Failed(Failure::Fault(Fault { kind, site: self.site(env, at.frame, at.pc, lane) }))
            }
            Trouble::Unsupported { lane, name } => Stop::Unfinished(Unfinished::Unsupported {
                name: name.into(),
                site: self.site(env, at.frame, at.pc, lane),
            }),
            Trouble::OutOfMemory => Stop::Unfinished(Unfinished::OutOfMemory),
        })
    }

    /// A fault of the first lane in `at`.
    #[cold]
    pub(super) fn fault(&self, env: &Env, at: Path, kind: FaultKind) -> Box<Stop> {
        self.stop(env, at, Trouble::Fault { lane: at.lanes.first(), kind })
    }

    #[inline]
    pub(super) fn notify_guard(&mut self, env: &Env, at: Path) {
        if let Some(observer) = env.run.observer_of(self.frames[at.frame].function, at.pc) {
            observer.guard(&mut InstrContext { group: self, env, frame: at.frame, pc: at.pc, lanes: at.lanes });
        }
    }

    #[inline]
    pub(super) fn notify_before(&mut self, env: &Env, at: Path) {
        if let Some(observer) = env.run.observer_of(self.frames[at.frame].function, at.pc) {
            observer.before(&mut InstrContext { group: self, env, frame: at.frame, pc: at.pc, lanes: at.lanes });
        }
    }

    #[inline]
    pub(super) fn notify_after(&mut self, env: &Env, at: Path) {
        if let Some(observer) = env.run.observer_of(self.frames[at.frame].function, at.pc) {
            observer.after(&mut InstrContext { group: self, env, frame: at.frame, pc: at.pc, lanes: at.lanes });
        }
    }
}

impl Frame {
    pub(super) fn new(function: FunctionId, env: &Env) -> Frame {
        let slots = env.run.function(function).initial.iter().map(|&value| Slot::new(value)).collect();
        Frame { function, slots, depth: 0, caller: None, lanes: Mask::NONE, calls: SmallVec::new() }
    }

    pub(super) fn enter(&mut self, lanes: Mask, env: &Env) {
        self.lanes = lanes;
        for &slot in &env.run.function(self.function).liveness.at_entry {
            self.slots[slot as usize].set_uniform(env.run.fill_word());
        }
    }
}

impl Path {
    pub(super) fn with(self, lanes: Mask) -> Path {
        Path { lanes, ..self }
    }

    pub(super) fn next(self) -> Path {
        Path { pc: self.pc + 1, ..self }
    }
}
