//! Records in which order threads use each word that they reach with atomics, or race on.

use cuvet_engine::{InstrContext, Mask, Observer, Schedule};
use cuvet_ir::address_map::PRIVATE;
use cuvet_ir::pure::AtomicOp;
use cuvet_ir::{Access, Function, Instr, Op, Order, Pure, Space, ThreadId};
use cuvet_sanitize::Word;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::digest;
use crate::replay::{Replay, Replayer, VariantRun};

/// The accesses to one word. ptxas may have one lane update it for its whole warp, so each digest is kept in two forms:
/// as it is, and with such an update taken for those of all the lanes.
#[derive(Default)]
pub(super) struct History {
    /// The sequence of the threads that write it.
    pub(super) writers: [u64; 2],
    /// Which thread reads after which write, in any order.
    pub(super) readers: [u64; 2],
    /// What its atomics are handed, in any order.
    pub(super) operands: u64,
    pub(super) last_writer: Option<ThreadId>,
    pub(super) first_user: Option<ThreadId>,
    pub(super) is_contended: bool,
    /// A thread gets to see its value.
    pub(super) is_observed: bool,
    /// The first atomic's, with its size.
    pub(super) operation: Option<(Pure, u8)>,
    /// What each thread has added to `readers` since its last write.
    recent_reads: FxHashMap<ThreadId, [u64; 2]>,
    /// Its last value depends on the order of its writes.
    pub(super) is_ordered: bool,
    /// What each thread has last stored to all of it.
    stored: FxHashMap<ThreadId, u32>,
    /// It has had an atomic, or a store to a part of it.
    is_updated: bool,
}

pub(super) type Trace = FxHashMap<Word, History>;

struct Tracer<'a> {
    replayer: &'a Replayer<'a>,
    racy: &'a FxHashSet<Word>,
    /// The addresses of the atomics whose results are read.
    heeded: FxHashSet<usize>,
    has_swaps: bool,
    trace: Mutex<Trace>,
}

/// What a tracer keeps from one hook of an instruction to the next.
#[derive(Default)]
struct Step {
    /// The lanes that test its guard.
    testing: Option<Mask>,
    /// Each lane of a compare-and-swap, with its address and the value that it expects.
    swaps: Vec<(usize, u64, u128)>,
}

fn swaps(op: Pure) -> bool {
    matches!(op, Pure::Atomic(AtomicOp::CompareSwap | AtomicOp::CompareSwapLong | AtomicOp::CompareSwapQuad))
}

fn is_swap(op: &Op) -> bool {
    matches!(op, Op::Atomic(_, update) if swaps(update.global))
}

fn value_of(access: &Access, word: impl Fn(usize) -> u32) -> u128 {
    let all: u128 = (0..access.data_words()).map(|index| u128::from(word(index)) << (32 * index)).sum();
    all & u128::MAX >> (128 - 8 * u32::from(access.bytes))
}

fn access_of(instr: &Instr) -> Option<&Access> {
    let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &instr.op else { return None };
    matches!(access.space, Space::Global | Space::Shared | Space::Generic).then_some(access)
}

fn is_strong(instr: &Instr) -> bool {
    access_of(instr).is_some_and(|access| access.order != Order::Weak || matches!(instr.op, Op::Atomic(..)))
}

fn commutes(op: Pure) -> bool {
    use AtomicOp::{AndLong, OrLong, XorLong};
    matches!(op, Pure::Int(_) | Pure::Long(_) | Pure::Bit(_) | Pure::Atomic(AndLong | OrLong | XorLong))
}

fn then(sequence: u64, thread: ThreadId) -> u64 {
    digest([sequence, thread.block, thread.thread.into()])
}

impl History {
    pub(super) fn is_swapped(&self) -> bool {
        self.operation.is_some_and(|(op, _)| swaps(op))
    }

    /// The values that it may end with in any order, if it is only ever stored to.
    pub(super) fn possible_ends(&self) -> Option<FxHashSet<u32>> {
        (!self.is_updated && !self.is_observed && !self.stored.is_empty())
            .then(|| self.stored.values().copied().collect())
    }

    fn read(&mut self, tracer: &Tracer, thread: ThreadId) {
        self.is_observed = true;
        // A compiler may keep what the thread has just stored, and not load it.
        for form in (0..2).filter(|_| self.last_writer != Some(thread)) {
            let read = then(self.writers[form], thread);
            self.readers[form] = self.readers[form].wrapping_add(read);
            if tracer.has_swaps {
                let recent = &mut self.recent_reads.entry(thread).or_default()[form];
                *recent = recent.wrapping_add(read);
            }
        }
    }

    fn write(&mut self, tracer: &Tracer, cx: &InstrContext, lane: usize, part: usize, represented: Mask) {
        let (instr, thread) = (cx.instr(), cx.thread(lane));
        // How often a loop has had to try does not matter once its swap succeeds.
        if let Some(tries) = self.recent_reads.remove(&thread).filter(|_| is_swap(&instr.op)) {
            self.readers = [0, 1].map(|form| self.readers[form].wrapping_sub(tries[form]));
        }
        match &instr.op {
            Op::Store(access) if access.bytes >= 4 => {
                self.stored.insert(thread, cx.source(access.space.address_words() + part, lane));
            }
            _ => self.is_updated = true,
        }
        if let Op::Atomic(access, update) = &instr.op {
            self.is_observed |= tracer.heeded.contains(&std::ptr::from_ref(instr).addr());
            let words = (access.space.address_words()..instr.src.len()).map(|word| cx.source(word, lane));
            let kept = u32::MAX >> (32 - 8 * u32::from(access.bytes).min(4));
            // What a swap is handed depends on the order, and which threads get through often does not.
            let operands =
                if is_swap(&instr.op) { then(0, thread) } else { digest(words.map(|word| u64::from(word & kept))) };
            self.update((update.global, access.bytes), operands);
        } else {
            self.is_ordered = true;
        }
        self.follow(thread, represented.iter().map(|lane| cx.thread(lane)));
    }

    fn update(&mut self, operation: (Pure, u8), operands: u64) {
        self.is_updated = true;
        self.is_ordered |= *self.operation.get_or_insert(operation) != operation || !commutes(operation.0);
        self.operands = self.operands.wrapping_add(operands);
    }

    fn follow(&mut self, thread: ThreadId, represented: impl Iterator<Item = ThreadId>) {
        self.last_writer = Some(thread);
        self.writers[0] = then(self.writers[0], thread);
        self.writers[1] = represented.fold(self.writers[1], then);
    }
}

impl Tracer<'_> {
    /// A write `represents` some lanes, and a read none.
    fn note(&self, trace: &mut Trace, cx: &InstrContext, (lane, address): (usize, u64), represents: Option<Mask>) {
        let (instr, thread) = (cx.instr(), cx.thread(lane));
        for offset in (0..access_of(instr).map_or(0, |access| access.bytes.into())).step_by(4) {
            let word = Word::new(self.replayer.job.launch, thread.block, address.wrapping_add(offset));
            if is_strong(instr) || self.racy.contains(&word) || trace.contains_key(&word) {
                let history = trace.entry(word).or_default();
                history.is_contended |= *history.first_user.get_or_insert(thread) != thread;
                match represents {
                    Some(lanes) => history.write(self, cx, lane, offset as usize / 4, lanes),
                    None => history.read(self, thread),
                }
            }
        }
    }

    /// A bulk reduction is an atomic on each of its words.
    fn note_reduction(&self, trace: &mut Trace, cx: &InstrContext, lane: usize) {
        let (Some(transfer), thread) = (cx.transfer(lane), cx.thread(lane)) else { return };
        let Some(op) = transfer.update else { return };
        for piece in &transfer.pieces {
            let words = piece.from.and_then(|from| cx.peek::<4>(from)).unwrap_or_default();
            for (address, operand) in (piece.to..).step_by(4).zip(words).take(piece.bytes.div_ceil(4).into()) {
                let history = trace.entry(Word::new(self.replayer.job.launch, thread.block, address)).or_default();
                history.is_contended |= *history.first_user.get_or_insert(thread) != thread;
                history.update((op, 4 * op.arity().1 as u8), digest([operand.into()]));
                history.follow(thread, [thread].into_iter());
            }
        }
    }
}

impl Observer for Tracer<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        access_of(instr).is_some() || instr.op.is_atomic()
    }

    fn guard(&self, cx: &mut InstrContext<'_, '_>) {
        cx.observer_state(Step::default).testing = Some(cx.lanes());
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (instr, trace) = (cx.instr(), &mut *self.trace.lock());
        let Some(access) = access_of(instr) else {
            return cx.lanes().iter().for_each(|lane| self.note_reduction(trace, cx, lane));
        };
        if trace.is_empty() && self.racy.is_empty() && !is_strong(instr) {
            return;
        }
        let may_be_merged =
            instr.guard.is_some() && matches!(&instr.op, Op::Atomic(_, update) if commutes(update.global));
        let (mut step, mut lanes) = (cx.observer_state(Step::default), cx.lanes().iter().collect::<Vec<_>>());
        if self.replayer.schedule.backward {
            lanes.reverse();
        }
        for lane in lanes {
            // A grid barrier's word is at another address in each run.
            let Some(address) = cx.address(lane).filter(|address| !PRIVATE.contains(address)) else { continue };
            let (own, warp) = (Mask::only(lane), Mask::only(lane).whole_warps());
            if is_swap(&instr.op) && !instr.dst.is_empty() {
                let expected = value_of(access, |word| cx.source(access.space.address_words() + word, lane));
                step.swaps.push((lane, address, expected));
                continue;
            }
            let merged = step.testing.filter(|_| may_be_merged && cx.lanes() & warp == own);
            let writes = !matches!(instr.op, Op::Load(_));
            self.note(trace, cx, (lane, address), writes.then(|| merged.map_or(own, |testing| testing & warp)));
        }
    }

    /// A swap that fails only reads.
    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let Some(access) = access_of(cx.instr()).filter(|_| is_swap(&cx.instr().op)) else { return };
        let trace = &mut *self.trace.lock();
        for (lane, address, expected) in cx.observer_state(Step::default).swaps.drain(..) {
            let has_stored = value_of(access, |word| cx.result(word, lane)) == expected;
            self.note(trace, cx, (lane, address), has_stored.then(|| Mask::only(lane)));
        }
    }
}

impl<'a> Replayer<'a> {
    pub(super) fn trace(
        &self,
        run: &VariantRun,
        schedule: Schedule,
        racy: &FxHashSet<Word>,
    ) -> Option<(Replay<'a>, Trace)> {
        let mut heeded = FxHashSet::default();
        for function in &run.code.kernel.program().functions {
            let read: FxHashSet<_> = function.code.iter().flat_map(Instr::reads).collect();
            let is_read = |instr: &&Instr| is_strong(instr) && instr.dst.iter().any(|reg| read.contains(reg));
            heeded.extend(function.code.iter().filter(is_read).map(|instr| std::ptr::from_ref(instr).addr()));
        }
        let tracer = Tracer {
            replayer: &Replayer { schedule, ..*self },
            racy,
            heeded,
            has_swaps: run.code.kernel.program().uses(is_swap),
            trace: Mutex::default(),
        };
        let replay = self.replay_with(&run.code, &schedule, Some(&tracer)).ok()?;
        Some((replay, tracer.trace.into_inner()))
    }
}
