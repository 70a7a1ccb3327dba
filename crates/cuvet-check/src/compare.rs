//! Where two runs of one launch disagree: in memory, in each thread's text and requests, or in how they end.
//! There is no tolerance.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::ops::Range;

use cuvet_device::ChildWork;
use cuvet_device::memory::View;
use cuvet_engine::{Failure, Outcome, Request};
use cuvet_ir::ThreadId;

/// A value that is free makes all of itself free, and no scalar is wider than this.
const WIDEST_VALUE: u64 = 8;

/// A run that cuvet could finish.
#[derive(Clone, Copy)]
pub(crate) struct RunResult<'a> {
    pub(crate) view: View<'a>,
    pub(crate) outcome: &'a Outcome,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Difference {
    /// In order, and apart from each other.
    pub(crate) bytes: Vec<Range<u64>>,
    /// The threads that print other text, or ask the device runtime for something else.
    pub(crate) printed: BTreeSet<ThreadId>,
    /// One run fails and the other does not, or fails otherwise. Nothing else is compared then.
    pub(crate) ending: bool,
}

impl<'a> RunResult<'a> {
    /// The order in which threads print is free.
    pub(crate) fn printed(self) -> BTreeMap<ThreadId, Vec<u8>> {
        let mut by_thread: BTreeMap<ThreadId, Vec<u8>> = BTreeMap::new();
        self.outcome
            .printed
            .iter()
            .for_each(|printed| by_thread.entry(printed.thread).or_default().extend(&printed.text));
        by_thread
    }

    /// Each thread's calls to the device runtime, in order.
    pub(crate) fn requests(self) -> BTreeMap<ThreadId, Vec<&'a Request>> {
        let mut by_thread: BTreeMap<ThreadId, Vec<&Request>> = BTreeMap::new();
        self.outcome
            .requests
            .iter()
            .for_each(|request| by_thread.entry(request.site.thread).or_default().push(request));
        by_thread
    }

    /// The aligned word that holds `address`, or as much of it as is in the allocation.
    pub(crate) fn word(self, address: u64) -> u32 {
        let mut bytes = [0; 4];
        (0..4).for_each(|index| _ = self.view.read((address & !3) + index as u64, &mut bytes[index..=index]));
        u32::from_le_bytes(bytes)
    }
}

impl Difference {
    pub(crate) fn between(a: RunResult, b: RunResult) -> Self {
        if a.outcome.failure.is_some() || b.outcome.failure.is_some() {
            return Self { ending: Self::ends_otherwise(a, b), ..Self::default() };
        }
        Self { bytes: a.view.differences(b.view), printed: Self::in_text(a, b), ending: false }
    }

    pub(crate) fn ends_otherwise(a: RunResult, b: RunResult) -> bool {
        match (&a.outcome.failure, &b.outcome.failure) {
            (Some(Failure::Fault(a)), Some(Failure::Fault(b))) => discriminant(&a.kind) != discriminant(&b.kind),
            (None, None) | (Some(Failure::Deadlock(_)), Some(Failure::Deadlock(_))) => false,
            _ => true,
        }
    }

    /// As [`Difference::printed`].
    pub(crate) fn in_text(a: RunResult, b: RunResult) -> BTreeSet<ThreadId> {
        let (ours, theirs) = (a.printed(), b.printed());
        let by_text = ours.keys().chain(theirs.keys()).filter(|thread| ours.get(thread) != theirs.get(thread));
        let (ours, theirs) = (a.requests(), b.requests());
        let differs = |thread: &&ThreadId| first_other_request([&ours, &theirs].map(|all| all.get(thread))).is_some();
        by_text.chain(ours.keys().chain(theirs.keys()).filter(differs)).copied().collect()
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        let later = &self.bytes[self.bytes.partition_point(|own| own.end <= range.start)..];
        later.first().is_some_and(|own| own.start < range.end)
    }

    /// The addresses of the aligned 8-byte values that it touches.
    pub(crate) fn values(&self) -> impl Iterator<Item = u64> + use<> {
        Self::of_bytes(self.bytes.clone()).widened().bytes.into_iter().flat_map(|range| range.step_by(8))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.printed.is_empty() && !self.ending
    }

    pub(crate) fn byte_count(&self) -> u64 {
        self.bytes.iter().map(|range| range.end - range.start).sum()
    }

    /// What is left without `other`. Two runs that end differently differ everywhere.
    pub(crate) fn without(&self, other: &Self) -> Self {
        if other.ending {
            return Self::default();
        }
        let printed = self.printed.difference(&other.printed).copied().collect();
        Self { bytes: subtract(&self.bytes, &other.bytes), printed, ending: self.ending }
    }

    pub(crate) fn within(&self, other: &Self) -> Self {
        self.without(&Self { ending: false, ..self.without(other) }).with_ending(self.ending && other.ending)
    }

    fn with_ending(self, ending: bool) -> Self {
        Self { ending, ..self }
    }

    /// Grown to whole values.
    pub(crate) fn widened(self) -> Self {
        let whole =
            |range: Range<u64>| range.start / WIDEST_VALUE * WIDEST_VALUE..range.end.next_multiple_of(WIDEST_VALUE);
        Self { bytes: joined(self.bytes.into_iter().map(whole).collect()), ..self }
    }

    /// Those of its 8-byte values in `run` for which `is_wanted` holds.
    pub(crate) fn pointers(&self, run: RunResult, is_wanted: impl Fn(u64) -> bool) -> Self {
        let value = |at: u64| u64::from(run.word(at + 4)) << 32 | u64::from(run.word(at));
        Self::of_bytes(self.values().filter(|&at| is_wanted(value(at))).map(|at| at..at + 8).collect())
    }

    pub(crate) fn of_bytes(bytes: Vec<Range<u64>>) -> Self {
        Self { bytes: joined(bytes), ..Self::default() }
    }
}

/// Where one thread's requests in two runs part. A child's arguments are compared in memory, and not here.
pub(crate) fn first_other_request<'a>(lists: [Option<&Vec<&'a Request>>; 2]) -> Option<[Option<&'a Request>; 2]> {
    let is_same = |a: &Request, b: &Request| match (&a.effect, &b.effect) {
        (Ok((ours, ChildWork::Launch(a, _))), Ok((theirs, ChildWork::Launch(b, _)))) => (ours, a) == (theirs, b),
        (Err(a), Err(b)) => a.error == b.error,
        (a, b) => a == b,
    };
    let pairs = (0..).map(|index| lists.map(|list| list?.get(index).copied()));
    pairs.take_while(|[a, b]| a.is_some() || b.is_some()).find(|&[a, b]| !a.zip(b).is_some_and(|(a, b)| is_same(a, b)))
}

fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}

fn subtract(ranges: &[Range<u64>], holes: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut left = Vec::new();
    for range in ranges {
        let mut start = range.start;
        let overlapping = holes[holes.partition_point(|hole| hole.end <= range.start)..].iter();
        for hole in overlapping.take_while(|hole| hole.start < range.end) {
            left.extend((start < hole.start).then_some(start..hole.start));
            start = hole.end;
        }
        left.extend((start < range.end).then_some(start..range.end));
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_are_sets_of_bytes() {
        let (a, b) = (Difference::of_bytes(vec![20..30, 0..10]), Difference::of_bytes(vec![2..3, 8..21, 21..22]));
        assert_eq!(a.without(&b).bytes, [0..2, 3..8, 22..30]);
        assert_eq!(a.within(&b).bytes, [2..3, 8..10, 20..22]);
        assert_eq!(Difference::of_bytes(vec![1..2, 9..10, 25..26]).widened().bytes, [0..16, 24..32]);
    }

    #[test]
    fn another_ending_covers_everything() {
        let (bytes, ending) = (Difference::of_bytes(vec![0..4, 8..9]), Difference::default().with_ending(true));
        assert!(bytes.without(&ending).is_empty());
        assert_eq!(bytes.within(&ending), bytes);
        assert_eq!(ending.without(&bytes), ending);
        assert!(ending.within(&bytes).is_empty());
    }
}
