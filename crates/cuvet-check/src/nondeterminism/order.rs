//! Decides which differences the order of the threads explains.
//!
//! Both levels run in one fixed order, and mostly take their atomics and racing accesses in the same sequence. A trace
//! of each shows whether they did. If so, order explains nothing. If not, the bytes that change with the order are
//! masked, unless every order only permutes them and the other level has other values.

use std::sync::Arc;

use cuvet_engine::{InstrContext, Mask, Observer, Schedule};
use cuvet_ir::address_map::PRIVATE;
use cuvet_ir::pure::AtomicOp;
use cuvet_ir::{Access, Function, Instr, Op, Order, Pure, Space, ThreadId};
use cuvet_sanitize::Word;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Grounds, Judgement, Nondeterminism, digest};
use crate::compare::{Difference, RunResult};
use crate::replay::{Replay, Replayer, VariantRun};
use crate::variants::LoweredKernel;

/// The words that a build's threads race on, if the search for them ends.
pub(crate) type FindRaces = fn(&Replayer, &Arc<LoweredKernel>) -> Option<FxHashSet<Word>>;

/// The accesses to one word. ptxas may have one lane update it for its whole warp, so each digest is kept in two forms:
/// as it is, and with such an update taken for those of all the lanes.
#[derive(Default)]
struct History {
    /// The sequence of the threads that write it.
    writers: [u64; 2],
    /// Which thread reads after which write, in any order.
    readers: [u64; 2],
    /// What its atomics are handed, in any order.
    operands: u64,
    last_writer: Option<ThreadId>,
    first_user: Option<ThreadId>,
    is_contended: bool,
    /// A thread gets to see its value.
    is_observed: bool,
    /// The first atomic's, with its size.
    operation: Option<(Pure, u8)>,
    /// What each thread has added to `readers` since its last write.
    recent_reads: FxHashMap<ThreadId, [u64; 2]>,
    /// Its last value depends on the order of its writes.
    is_ordered: bool,
}

type Trace = FxHashMap<Word, History>;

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

fn is_swap(op: &Op) -> bool {
    use AtomicOp::{CompareSwap, CompareSwapLong, CompareSwapQuad};
    matches!(op, Op::Atomic(_, update) if matches!(update.global, Pure::Atomic(CompareSwap | CompareSwapLong | CompareSwapQuad)))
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

    fn write(&mut self, tracer: &Tracer, cx: &InstrContext, lane: usize, represented: Mask) {
        let (instr, thread) = (cx.instr(), cx.thread(lane));
        // How often a loop has had to try does not matter once its swap succeeds.
        if let Some(tries) = self.recent_reads.remove(&thread).filter(|_| is_swap(&instr.op)) {
            self.readers = [0, 1].map(|form| self.readers[form].wrapping_sub(tries[form]));
        }
        if let Op::Atomic(access, update) = &instr.op {
            let operation = (update.global, access.bytes);
            self.is_observed |= tracer.heeded.contains(&std::ptr::from_ref(instr).addr());
            self.is_ordered |= *self.operation.get_or_insert(operation) != operation || !commutes(update.global);
            let words = (access.space.address_words()..instr.src.len()).map(|word| cx.source(word, lane));
            let kept = u32::MAX >> (32 - 8 * u32::from(access.bytes).min(4));
            // What a swap is handed depends on the order, and which threads get through often does not.
            let operands =
                if is_swap(&instr.op) { then(0, thread) } else { digest(words.map(|word| u64::from(word & kept))) };
            self.operands = self.operands.wrapping_add(operands);
        } else {
            self.is_ordered = true;
        }
        self.last_writer = Some(thread);
        self.writers[0] = then(self.writers[0], thread);
        self.writers[1] = represented.iter().fold(self.writers[1], |sequence, lane| then(sequence, cx.thread(lane)));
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
                    Some(lanes) => history.write(self, cx, lane, lanes),
                    None => history.read(self, thread),
                }
            }
        }
    }
}

impl Observer for Tracer<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        access_of(instr).is_some()
    }

    fn guard(&self, cx: &mut InstrContext<'_, '_>) {
        cx.observer_state(Step::default).testing = Some(cx.lanes());
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (instr, trace) = (cx.instr(), &mut *self.trace.lock());
        let Some(access) = access_of(instr) else { return };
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

/// The words that two runs take in different orders.
#[derive(Default)]
struct Reordered {
    /// Some thread may have seen another value for it.
    is_observed: bool,
    /// Those in global memory whose last value may differ for it.
    words: Vec<Word>,
}

impl Reordered {
    fn between(ours: &Trace, theirs: &Trace) -> Self {
        let mut found = Self::default();
        for word in ours.keys().chain(theirs.keys().filter(|word| !ours.contains_key(word))) {
            let both = || [ours, theirs].into_iter().filter_map(|trace| trace.get(word));
            let is_same = |(a, b): (&History, &History)| {
                (0..2).any(|form| (a.writers[0], a.readers[0]) == (b.writers[form], b.readers[form]))
            };
            let is_used = both().any(|one| one.is_contended) && both().any(|one| one.last_writer.is_some());
            let is_used = is_used || both().map(|one| one.first_user).min() != both().map(|one| one.first_user).max();
            if is_used && !ours.get(word).zip(theirs.get(word)).is_some_and(is_same) {
                found.is_observed |= both().all(|one| one.is_observed);
                found.words.extend((word.cluster.is_none() && both().all(|one| one.is_ordered)).then_some(*word));
            }
        }
        found
    }

    fn bytes<'w>(words: impl IntoIterator<Item = &'w Word>) -> Difference {
        Difference::of_bytes(words.into_iter().map(|word| word.address..word.address + 4).collect())
    }
}

/// By allocation, a digest of how the bytes' values differ. It is 0 if one run's are a permutation of the other's.
fn imbalance(a: RunResult, b: RunResult, difference: &Difference) -> FxHashMap<u64, u64> {
    let mut sums = FxHashMap::default();
    for range in &difference.bytes {
        let Some(allocation) = a.view.find(range.start) else { continue };
        let [ours, theirs] = [a, b].map(|run| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            run.view.read(range.start, &mut bytes);
            bytes.into_iter().fold(0u64, |sum, byte| sum.wrapping_add(digest([byte.into()])))
        });
        let sum: &mut u64 = sums.entry(allocation.address()).or_default();
        *sum = sum.wrapping_add(ours.wrapping_sub(theirs));
    }
    sums
}

/// What is learnt from running both levels in other orders.
#[derive(Default)]
struct Variations {
    /// A result changed where the traces show no reason, so they miss some way in which threads meet.
    has_untraced_cause: bool,
    has_failed: bool,
    /// Allocations whose values change, and not only their places.
    unbalanced: FxHashSet<u64>,
    /// Words whose atomics are handed other operands.
    unsteady: FxHashSet<Word>,
}

impl<'a> Replayer<'a> {
    fn trace(&self, run: &VariantRun, schedule: Schedule, racy: &FxHashSet<Word>) -> Option<(Replay<'a>, Trace)> {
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

    fn traces(&self, runs: [&VariantRun; 2], find_races: FindRaces) -> Option<(FxHashSet<Word>, [Trace; 2])> {
        (runs[0].replay.timing() == runs[1].replay.timing()).then_some(())?;
        let mut racy = FxHashSet::default();
        for run in runs.into_iter().filter(|run| !run.code.variant.is_sass()) {
            racy.extend(find_races(self, &run.code)?);
        }
        let [ours, theirs] = runs.map(|run| self.trace(run, self.schedule, &racy));
        Some((racy, [ours?.1, theirs?.1]))
    }

    /// Whether each thread of both runs sees the same writes to every word that threads race on.
    pub(crate) fn has_same_order(&self, runs: [&VariantRun; 2], find_races: FindRaces) -> Option<bool> {
        let (racy, [ours, theirs]) = self.traces(runs, find_races)?;
        let reordered = Reordered::between(&ours, &theirs);
        Some(!reordered.is_observed && !reordered.words.iter().any(|word| racy.contains(word)))
    }

    fn vary_order(&self, runs: [&VariantRun; 2], traces: &[Trace; 2], racy: &FxHashSet<Word>) -> Variations {
        let mut found = Variations::default();
        for (run, fixed) in runs.into_iter().zip(traces) {
            for schedule in self.other_orders(run) {
                let varied = self.trace(run, schedule, racy);
                let Some((replay, trace)) =
                    varied.filter(|one| !Difference::ends_otherwise(run.result(), one.0.result()))
                else {
                    found.has_failed = true;
                    continue;
                };
                let (changed, reordered) =
                    (Difference::between(run.result(), replay.result()), Reordered::between(fixed, &trace));
                found.has_untraced_cause |= !run.code.variant.is_sass()
                    && !reordered.is_observed
                    && !changed.without(&Reordered::bytes(&reordered.words)).is_empty();
                let sums = imbalance(run.result(), replay.result(), &changed);
                found
                    .unbalanced
                    .extend(sums.into_iter().filter(|&(_, sum)| sum != 0).map(|(allocation, _)| allocation));
                let is_unsteady =
                    |(word, old): &(&Word, &History)| trace.get(word).is_none_or(|new| new.operands != old.operands);
                found.unsteady.extend(fixed.iter().filter(is_unsteady).map(|(word, _)| *word));
            }
        }
        found
    }

    pub(super) fn mask_order(&self, judgement: &mut Judgement, runs: [&VariantRun; 2], grounds: &Grounds) {
        let ([before, after], source, all) = (runs, Nondeterminism::Schedule, judgement.unexplained.clone());
        let mut left = all.clone();
        let varied = [before].into_iter().chain((!grounds.has_errors).then_some(after));
        let mut is_known = varied.filter(|run| !self.mask(run, source, &mut left)).count() == 0;
        let has_atomics = before.code.kernel.program().uses(|op| matches!(op, Op::Atomic(..)));
        let matters = !grounds.has_errors && (left != all || !is_known || has_atomics && !all.bytes.is_empty());
        if let Some((racy, traces)) = matters.then(|| self.traces(runs, grounds.find_races)).flatten() {
            let (reordered, variations) =
                (Reordered::between(&traces[0], &traces[1]), self.vary_order(runs, &traces, &racy));
            // What else is free moves about with the order, where its own masks do not reach it.
            let is_only_cause =
                judgement.masked.is_empty() && judgement.controlled.is_empty() && judgement.doubt.is_none();
            let is_only_cause = is_only_cause && !variations.has_failed;
            let has_other_operands = |word: &&Word| {
                let [ours, theirs] =
                    [0, 1].map(|level| traces[level].get(word).map(|one| (one.operation, one.operands)));
                // ptxas may make one atomic of another.
                let is_alike = ours.zip(theirs).is_none_or(|(ours, theirs)| ours.0 == theirs.0);
                is_only_cause
                    && is_alike
                    && !racy.contains(word)
                    && !variations.unsteady.contains(word)
                    && ours != theirs
            };
            let (wrong, free): (Vec<&Word>, Vec<&Word>) = reordered.words.iter().partition(has_other_operands);
            let mut kept = left.bytes.clone();
            if !reordered.is_observed && !variations.has_untraced_cause {
                judgement.controlled.extend((left != all).then_some(source));
                (kept, left, is_known) = (all.bytes.clone(), all.clone(), true);
            } else if is_only_cause {
                let whole = Difference::between(before.result(), after.result());
                let sums = imbalance(before.result(), after.result(), &whole).into_iter();
                let unlike = sums.filter(|(allocation, sum)| *sum != 0 && !variations.unbalanced.contains(allocation));
                kept.extend(unlike.filter_map(|(allocation, _)| Some(before.result().view.find(allocation)?.range())));
                kept.extend(Reordered::bytes(wrong).bytes);
            }
            left.bytes = all.within(&Difference::of_bytes(kept)).without(&Reordered::bytes(free)).bytes;
        }
        judgement.doubt = judgement.doubt.or((!is_known).then_some(source));
        judgement.mask(source, left);
    }
}
