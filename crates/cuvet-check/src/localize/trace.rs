//! Replays that watch one address, or one thread.

use cuvet_engine::{CodePoint, InstrContext, Observer, Site};
use cuvet_ir::address_map::is_shared;
use cuvet_ir::{Function, Instr, Op, Reg, SystemCall, ThreadId, Variable, WARP_SIZE, WarpOp};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::replay::Replayer;
use crate::variants::LoweredKernel;

/// A byte, at some time in a replay. Time counts the stores and atomics that groups execute.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) address: u64,
    /// Says whose shared memory is meant.
    pub(super) block: u64,
    pub(super) time: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Write {
    pub(super) site: Site,
    pub(super) time: u64,
    /// Which source word of the instruction holds the byte, and that word.
    pub(super) operand: usize,
    pub(super) value: u32,
}

/// Which source word of a shuffle is the value.
fn shuffled_operand(instr: &Instr) -> usize {
    matches!(instr.op, Op::SyncedWarp(_)).into()
}

/// The shuffle among a step's instructions, with [`shuffled_operand`].
pub(super) fn shuffled_operand_of(code: &LoweredKernel, step: &Step) -> Option<(CodePoint, usize)> {
    let mut points = (step.site.stack[0].index..=step.last.index).map(|index| CodePoint { index, ..step.last });
    let point = points.find(|&point| matches!(code.kernel.instr(point).op, Op::Warp(_) | Op::SyncedWarp(_)))?;
    Some((point, shuffled_operand(code.kernel.instr(point))))
}

fn is_write(instr: &Instr) -> bool {
    matches!(instr.op, Op::Store(_) | Op::Atomic(..) | Op::Bulk(_))
}

/// With the limit on how many are kept, and where the byte came from if a bulk copy has written it last.
struct Writes(Place, Mutex<(u64, Vec<Write>, Option<Place>)>, usize);

impl Observer for Writes {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        is_write(instr)
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (place, (time, writes, source)) = (self.0, &mut *self.1.lock());
        *time += 1;
        let is_per_block = is_shared(place.address);
        if *time > place.time || is_per_block && cx.thread(0).block != place.block {
            return;
        }
        let (Op::Store(access) | Op::Atomic(access, _)) = &cx.instr().op else {
            for piece in cx.lanes().iter().filter_map(|lane| cx.transfer(lane)).flat_map(|transfer| transfer.pieces) {
                if let Some(offset) = place.address.checked_sub(piece.to).filter(|&offset| offset < piece.bytes.into())
                {
                    writes.clear();
                    *source = piece.from.map(|from| Place {
                        address: from + offset,
                        block: cx.thread(0).block,
                        time: *time - 1,
                    });
                }
            }
            return;
        };
        for lane in cx.lanes().iter() {
            let offset = cx.address(lane).map(|start| place.address.wrapping_sub(start));
            if let Some(offset) = offset.filter(|&offset| offset < access.bytes.into() && writes.len() < self.2) {
                let operand = cx.instr().src.len() - access.data_words() + offset as usize / 4;
                writes.push(Write { site: cx.site(lane), time: *time, operand, value: cx.source(operand, lane) });
            }
        }
    }
}

/// The writes to `place` before its time, in order. A bulk copy is followed back to those of its source.
pub(super) fn writes(replayer: &Replayer, code: &LoweredKernel, place: Place) -> Vec<Write> {
    let observer = Writes(place, Mutex::default(), replayer.job.limits().localize_steps as usize);
    let _ = replayer.replay_with(code, &replayer.schedule, Some(&observer));
    match observer.1.into_inner() {
        (_, own, Some(source)) if own.is_empty() => writes(replayer, code, source),
        (_, own, _) => own,
    }
}

/// One execution of a PTX or SASS instruction.
#[derive(Debug)]
pub(super) struct Step {
    pub(super) site: Site,
    pub(super) time: u64,
    pub(super) inputs: Vec<Operand>,
    pub(super) outputs: Vec<Operand>,
    pub(super) receives: Option<Sender>,
    pub(super) prints: bool,
    pub(super) calls_runtime: bool,
    last: CodePoint,
}

/// Where a value from another thread comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Sender {
    /// A load from this address.
    Memory(u64),
    /// A shuffle that reads this thread.
    Lane(ThreadId),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) reg: Reg,
    pub(super) value: u32,
    /// For an input, the step that wrote it.
    pub(super) from: Option<usize>,
}

#[derive(Default)]
struct Log {
    time: u64,
    steps: Vec<Step>,
    /// By depth of call.
    writers: FxHashMap<(u32, Reg), usize>,
    /// The steps that stored to the thread's own memory, by address.
    stores: FxHashMap<u64, Operand>,
}

struct Follower<'a> {
    code: &'a LoweredKernel,
    thread: ThreadId,
    max_steps: usize,
    log: Mutex<Log>,
}

pub(super) fn variable(code: &LoweredKernel, point: CodePoint, reg: Reg) -> Option<&Variable> {
    code.kernel.program().functions[point.function.0 as usize].variable_of(reg)
}

impl Follower<'_> {
    fn lane(&self, cx: &InstrContext<'_, '_>) -> Option<usize> {
        let first = cx.thread(0);
        let lane = self.thread.thread.checked_sub(first.thread).filter(|_| first.block == self.thread.block)? as usize;
        cx.lanes().iter().find(|&other| other == lane)
    }
}

impl Observer for Follower<'_> {
    fn watches(&self, _: &Function, _: &Instr) -> bool {
        true
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (instr, point, log) = (cx.instr(), cx.point(), &mut *self.log.lock());
        log.time += u64::from(is_write(instr));
        let Some(lane) = self.lane(cx).filter(|_| log.steps.len() < self.max_steps) else { return };
        let goes_on = |step: &Step| {
            step.last.function == point.function
                && step.last.index < point.index
                && self.code.kernel.instr(step.last).origin == instr.origin
        };
        if !log.steps.last().is_some_and(goes_on) {
            let (inputs, outputs) = (Vec::new(), Vec::new());
            log.steps.push(Step {
                site: cx.site(lane),
                time: log.time,
                inputs,
                outputs,
                receives: None,
                prints: false,
                calls_runtime: false,
                last: point,
            });
        }
        let index = log.steps.len() - 1;
        let step = &mut log.steps[index];
        (step.last, step.time) = (point, log.time);
        step.prints |= instr.op == Op::System(SystemCall::Printf);
        step.calls_runtime |= matches!(instr.op, Op::System(SystemCall::Runtime(_)));
        let sources = instr.src.iter().enumerate().filter_map(|(word, src)| Some((src.reg()?, cx.source(word, lane))));
        for (reg, value) in sources.chain(instr.guard.map(|guard| (guard.reg, u32::from(!guard.negated)))) {
            let from = log.writers.get(&(cx.depth(), reg)).copied();
            if variable(self.code, point, reg).is_some()
                && from != Some(index)
                && step.inputs.iter().all(|input| input.reg != reg)
            {
                step.inputs.push(Operand { reg, value, from });
            }
        }
        let address = cx.address(lane);
        let is_local = address.is_some_and(|address| address >> 32 == cuvet_ir::address_map::LOCAL_WINDOW >> 32);
        match (&instr.op, address) {
            (Op::Store(access), Some(address)) if is_local => {
                let data = instr.src[access.space.address_words()..].iter().zip((address..).step_by(4));
                let known =
                    |src: &cuvet_ir::Src| step.inputs.iter().find(|input| Some(input.reg) == src.reg()).copied();
                log.stores.extend(data.filter_map(|(src, address)| Some((address, known(src)?))));
            }
            (Op::Load(_), Some(address)) if is_local => {
                step.inputs.extend(log.stores.get(&address).map(|stored| Operand { reg: Reg(u32::MAX), ..*stored }))
            }
            (Op::Load(_), _) => step.receives = address.map(Sender::Memory),
            (Op::Warp(WarpOp::Shuffle(mode)) | Op::SyncedWarp(WarpOp::Shuffle(mode)), _) => {
                let (value, own) = (shuffled_operand(instr), self.thread.thread % WARP_SIZE as u32);
                let source = mode.source(own, cx.source(value + 1, lane), cx.source(value + 2, lane)).unwrap_or(own);
                step.receives =
                    Some(Sender::Lane(ThreadId { thread: self.thread.thread - own + source, ..self.thread }));
            }
            _ => {}
        }
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let Some(lane) = self.lane(cx) else { return };
        let log = &mut *self.log.lock();
        let Some(index) = log.steps.len().checked_sub(1).filter(|&index| index + 1 < self.max_steps) else { return };
        for (word, &reg) in
            cx.instr().dst.iter().enumerate().filter(|&(_, &reg)| variable(self.code, cx.point(), reg).is_some())
        {
            log.writers.insert((cx.depth(), reg), index);
            log.steps[index].outputs.push(Operand { reg, value: cx.result(word, lane), from: None });
        }
    }
}

/// All that one thread does.
pub(super) fn follow(replayer: &Replayer, code: &LoweredKernel, thread: ThreadId) -> Vec<Step> {
    let follower =
        Follower { code, thread, max_steps: replayer.job.limits().localize_steps as usize, log: Mutex::default() };
    let _ = replayer.replay_with(code, &replayer.schedule, Some(&follower));
    follower.log.into_inner().steps
}
