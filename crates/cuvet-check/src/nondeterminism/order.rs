//! Decides which differences the order of the threads explains.
//!
//! Both levels run in one fixed order, and mostly take their atomics and racing accesses in the same sequence. A trace
//! of each shows whether they did. If so, order explains nothing. If not, the bytes that change with the order are
//! masked, unless every order only permutes them and the other level has other values.

use std::sync::Arc;

use cuvet_ir::Op;
use cuvet_sanitize::Word;
use rustc_hash::{FxHashMap, FxHashSet};

use super::trace::{History, Trace};
use super::{Grounds, Judgement, Nondeterminism, digest};
use crate::compare::{Difference, RunResult};
use crate::replay::{Replayer, VariantRun};
use crate::variants::LoweredKernel;

/// The words that a build's threads race on, if the search for them ends.
pub(crate) type FindRaces = fn(&Replayer, &Arc<LoweredKernel>) -> Option<FxHashSet<Word>>;

/// The words that two runs take in different orders.
#[derive(Default)]
struct Reordered {
    /// Some thread may have seen another value for it.
    is_observed: bool,
    /// Those in global memory whose last value may differ for it.
    words: Vec<Word>,
    /// Those that only the first run's atomics change.
    dropped: Vec<Word>,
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
                let is_dropped = ours.get(word).is_some_and(History::is_swapped)
                    && theirs.get(word).is_some_and(|one| one.last_writer.is_none());
                found.dropped.extend((word.cluster.is_none() && is_dropped).then_some(*word));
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

impl Replayer<'_> {
    fn traces(&self, runs: [&VariantRun; 2], find_races: FindRaces) -> Option<(FxHashSet<Word>, [Trace; 2])> {
        (runs[0].replay.timing() == runs[1].replay.timing()).then_some(())?;
        let mut racy = FxHashSet::default();
        for run in runs.into_iter().filter(|run| !run.code.variant.is_sass()) {
            racy.extend(find_races(self, &run.code)?);
        }
        let [ours, theirs] = runs.map(|run| self.trace(run, self.schedule, &racy));
        Some((racy, [ours?.1, theirs?.1]))
    }

    /// Whether each thread of both runs sees the same writes to every word that it reads.
    pub(crate) fn has_same_order(&self, runs: [&VariantRun; 2], find_races: FindRaces) -> Option<bool> {
        let (racy, [ours, theirs]) = self.traces(runs, find_races)?;
        let reordered = Reordered::between(&ours, &theirs);
        let is_judged = |word: &Word| !racy.contains(word) || ours.get(word).and_then(History::possible_ends).is_some();
        Some(!reordered.is_observed && reordered.words.iter().all(is_judged))
    }

    fn vary_order(&self, runs: &[&VariantRun], traces: &[Trace; 2], racy: &FxHashSet<Word>) -> Variations {
        let mut found = Variations::default();
        for (level, (run, fixed)) in runs.iter().zip(traces).enumerate() {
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
                // If the same threads always get their swaps through at the earlier level, a loss at the later is a symptom.
                let unsteady =
                    fixed.iter().filter(is_unsteady).filter(|(_, history)| level == 0 || !history.is_swapped());
                found.unsteady.extend(unsteady.map(|(word, _)| *word));
            }
        }
        found
    }

    pub(super) fn mask_order(&self, judgement: &mut Judgement, runs: [&VariantRun; 2], grounds: &Grounds) {
        let ([before, after], source, all) = (runs, Nondeterminism::Schedule, judgement.unexplained.clone());
        let mut left = all.clone();
        let varied = if grounds.has_errors { &runs[..1] } else { &runs[..] };
        let mut is_known = varied.iter().filter(|run| !self.mask(run, source, &mut left)).count() == 0;
        let has_atomics = before.code.kernel.program().uses(Op::is_atomic);
        let matters = left != all || !is_known || has_atomics && !grounds.has_errors && !all.bytes.is_empty();
        if let Some((racy, traces)) = matters.then(|| self.traces(runs, grounds.find_races)).flatten() {
            let (reordered, variations) =
                (Reordered::between(&traces[0], &traces[1]), self.vary_order(varied, &traces, &racy));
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
            // Threads that only store to a word leave one of their values in it, in whatever order they come.
            let is_impossible = |word: &Word| {
                let (ends, mut value) = (traces[0].get(word).and_then(History::possible_ends), [0; 4]);
                after.result().view.read(word.address, &mut value);
                is_only_cause
                    && !reordered.is_observed
                    && ends.is_some_and(|ends| !ends.contains(&u32::from_le_bytes(value)))
            };
            let free = free.into_iter().filter(|word| !grounds.has_errors && !is_impossible(word));
            let mut kept = left.bytes.clone();
            if !reordered.is_observed && !variations.has_untraced_cause {
                judgement.controlled.extend((left != all).then_some(source));
                (kept, left, is_known) = (all.bytes.clone(), all.clone(), true);
            } else if is_only_cause {
                let whole = Difference::between(before.result(), after.result());
                let sums = imbalance(before.result(), after.result(), &whole).into_iter();
                let unlike = sums.filter(|(allocation, sum)| *sum != 0 && !variations.unbalanced.contains(allocation));
                kept.extend(unlike.filter_map(|(allocation, _)| Some(before.result().view.find(allocation)?.range())));
                let dropped = reordered.dropped.iter().filter(|word| !variations.unsteady.contains(word));
                kept.extend(Reordered::bytes(wrong.into_iter().chain(dropped)).bytes);
            }
            left.bytes = all.within(&Difference::of_bytes(kept)).without(&Reordered::bytes(free)).bytes;
        }
        judgement.doubt = judgement.doubt.or((!is_known).then_some(source));
        judgement.mask(source, left);
    }
}
