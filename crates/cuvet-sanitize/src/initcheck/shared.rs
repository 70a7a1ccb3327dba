//! What is known of each word of a block's shared memory.

use std::ops::Range;

use cuvet_ir::address_map::SHARED_WINDOW;

use super::{CLEAN, Meta, UNINITIALIZED};
use crate::LaunchContext;
use crate::bit_set::BitSet;
use crate::provenance::without_rank;

/// No GPU gives a block more shared memory, in words.
const MOST_WORDS: u64 = 1 << 17;

pub(super) struct SharedWords {
    count: u64,
    /// A bit for each word that is wholly written.
    clean: BitSet,
    /// For the others. It grows only when one is written in part, or with an unwritten value.
    others: Vec<Meta>,
}

/// The words that hold the bytes from one generic address to another.
pub(super) fn words_between(first: u64, end: u64) -> Range<u64> {
    let start = without_rank(first) - SHARED_WINDOW;
    start / 4..(start + (end - first)).div_ceil(4)
}

/// How many count as written from the start. Cooperative groups set and clear single bits in those that CUDA reserves.
pub(crate) fn written_shared_bytes(context: &LaunchContext) -> u64 {
    if context.modules.iter().any(|module| module.uses_reserved_shared()) { 1024 } else { 0 }
}

impl SharedWords {
    pub(super) fn new(context: &LaunchContext) -> Self {
        let count = context.shared_size().div_ceil(4).min(MOST_WORDS);
        let mut words = SharedWords { count, clean: BitSet::default(), others: Vec::new() };
        words.clean.reset(count);
        words.set_clean(0..written_shared_bytes(context) / 4);
        words
    }

    #[inline]
    pub(super) fn are_clean(&self, words: Range<u64>) -> bool {
        words.end <= self.count && self.clean.has_all(words)
    }

    #[inline]
    pub(super) fn set_clean(&mut self, words: Range<u64>) {
        self.clean.add_all(words.start..words.end.min(self.count));
    }

    /// A word outside the block's memory is the engine's to report.
    pub(super) fn get(&self, word: u64) -> Meta {
        match word >= self.count || self.are_clean(word..word + 1) {
            true => CLEAN,
            false => self.others.get(word as usize).copied().unwrap_or(UNINITIALIZED),
        }
    }

    pub(super) fn set(&mut self, word: u64, meta: Meta) {
        if meta.uninitialized == 0 || word >= self.count {
            return self.set_clean(word..word + 1);
        }
        self.clean.remove(word);
        self.others.resize(self.others.len().max(word as usize + 1), UNINITIALIZED);
        self.others[word as usize] = meta;
    }
}
