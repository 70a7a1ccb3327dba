//! The memory in which a launch may race, and the batches in which replays look into it.

use std::collections::BTreeSet;
use std::ops::Range;

use cuvet_engine::CodePoint;
use cuvet_report::Limits;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::shadow::words_of;

/// Suspect global memory is remembered in pieces of this size. A piece is known by its address over that.
pub(crate) const SUSPECT_BYTES: u64 = 32;

/// A set of numbers, with the lowest few that each instruction has added.
#[derive(Default)]
struct Numbers {
    bits: FxHashMap<usize, u64>,
    lowest: FxHashMap<CodePoint, BTreeSet<u64>>,
}

impl Numbers {
    fn add(&mut self, point: CodePoint, numbers: Range<u64>, few: u64) {
        words_of(numbers.clone()).for_each(|(word, bits)| *self.bits.entry(word).or_default() |= bits);
        self.add_lowest(point, numbers, few);
    }

    fn add_lowest(&mut self, point: CodePoint, ascending: impl Iterator<Item = u64>, few: u64) {
        let lowest = self.lowest.entry(point).or_default();
        for number in ascending {
            if lowest.len() as u64 >= few && lowest.last().is_none_or(|&last| number >= last) {
                return;
            }
            if lowest.insert(number) && lowest.len() as u64 > few {
                lowest.pop_last();
            }
        }
    }

    fn absorb(&mut self, other: Self, few: u64) {
        other.bits.into_iter().for_each(|(word, bits)| *self.bits.entry(word).or_default() |= bits);
        other.lowest.into_iter().for_each(|(point, lowest)| self.add_lowest(point, lowest.into_iter(), few));
    }

    /// The lowest few, and the others in order.
    fn split(&self) -> (FxHashSet<u64>, impl Iterator<Item = u64> + use<>) {
        let first: FxHashSet<u64> = self.lowest.values().flatten().copied().collect();
        let mut words: Vec<(usize, u64)> = self.bits.iter().map(|(&word, &bits)| (word, bits)).collect();
        words.sort_unstable();
        let each = |(word, bits): (usize, u64)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| 64 * word as u64 + bit)
        };
        (first.clone(), words.into_iter().flat_map(each).filter(move |number| !first.contains(number)))
    }
}

#[derive(Default)]
pub(crate) struct Suspects {
    pieces: Numbers,
    /// Those whose shared memory is suspect.
    blocks: Numbers,
}

/// What one replay looks into.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) pieces: FxHashSet<u64>,
    /// From the lowest piece to the highest.
    span: Range<u64>,
    pub(crate) blocks: FxHashSet<u64>,
}

impl Batch {
    fn new(pieces: FxHashSet<u64>, blocks: FxHashSet<u64>) -> Option<Self> {
        let span = pieces.iter().min().copied().unwrap_or(0)..pieces.iter().max().map_or(0, |last| last + 1);
        (!pieces.is_empty() || !blocks.is_empty()).then_some(Self { pieces, span, blocks })
    }

    /// Whether any address from `first` to `last` may be in it.
    pub(crate) fn may_hold(&self, first: u64, last: u64) -> bool {
        first / SUSPECT_BYTES < self.span.end && last / SUSPECT_BYTES >= self.span.start
    }
}

impl Suspects {
    pub(crate) fn add_bytes(&mut self, point: CodePoint, bytes: Range<u64>, limits: &Limits) {
        let pieces = bytes.start / SUSPECT_BYTES..bytes.end.div_ceil(SUSPECT_BYTES);
        self.pieces.add(point, pieces, limits.race_first_bytes / SUSPECT_BYTES);
    }

    pub(crate) fn add_block(&mut self, point: CodePoint, block: u64, limits: &Limits) {
        self.blocks.add(point, block..block + 1, limits.race_first_blocks);
    }

    pub(super) fn absorb(&mut self, other: Self, limits: &Limits) {
        self.pieces.absorb(other.pieces, limits.race_first_bytes / SUSPECT_BYTES);
        self.blocks.absorb(other.blocks, limits.race_first_blocks);
    }

    /// A small batch with something of each instruction's, and then all the rest. Shared memory ends with its block, so
    /// one batch can take any number of blocks.
    pub(crate) fn batches(&self, limits: &Limits) -> impl Iterator<Item = Batch> + use<> {
        let ((first_pieces, pieces), (mut first_blocks, mut blocks)) = (self.pieces.split(), self.blocks.split());
        let mut pieces = pieces.peekable();
        // For global memory the first replay follows every block's synchronization, which is most of a second one's work.
        if !first_pieces.is_empty() && pieces.peek().is_none() {
            first_blocks.extend(&mut blocks);
        }
        let size = (limits.race_batch / SUSPECT_BYTES) as usize;
        let next = move || Batch::new(pieces.by_ref().take(size).collect(), blocks.by_ref().collect());
        Batch::new(first_pieces, first_blocks).into_iter().chain(std::iter::from_fn(next))
    }
}

#[cfg(test)]
mod tests {
    use cuvet_ir::FunctionId;

    use super::*;

    #[test]
    fn every_suspect_is_in_exactly_one_batch_and_each_instruction_has_some_in_the_first() {
        let limits = Limits { race_first_bytes: 64, race_first_blocks: 2, race_batch: 320, ..Limits::DEFAULT };
        let point = |index| CodePoint { function: FunctionId(0), index };
        let (mut all, mut others) = (Suspects::default(), Suspects::default());
        all.add_bytes(point(0), 1600..3200, &limits);
        others.add_bytes(point(0), 0..1601, &limits);
        others.add_bytes(point(1), 6400..6401, &limits);
        (0..5).rev().for_each(|block| others.add_block(point(2), block, &limits));
        all.absorb(others, &limits);

        let batches: Vec<Batch> = all.batches(&limits).collect();
        assert_eq!(batches[0].pieces, [0, 1, 200].into_iter().collect());
        assert_eq!(batches[0].blocks, [0, 1].into_iter().collect());
        assert_eq!(batches[1].blocks, [2, 3, 4].into_iter().collect());
        let mut pieces: Vec<u64> = batches.iter().flat_map(|batch| &batch.pieces).copied().collect();
        pieces.sort_unstable();
        assert_eq!(pieces, (0..100).chain([200]).collect::<Vec<_>>());
        assert!(batches.iter().all(|batch| batch.pieces.len() <= 10));
    }
}
