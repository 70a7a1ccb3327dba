//! A frame's registers, as one instruction sees them.

use super::{Affine, Layout, Mask, Row, Slot, Source};

/// Rows that results are computed into before they are committed, so that a destination may also be a source.
#[derive(Debug)]
pub(crate) struct Scratch {
    #[allow(clippy::vec_box, reason = "rows are swapped with the registers' own")]
    pub(crate) results: Vec<Box<Row>>,
    pub(crate) spare: Box<Row>,
}

impl Scratch {
    pub(crate) fn new(most_results: usize) -> Self {
        Scratch { results: (0..most_results.max(2)).map(|_| Box::default()).collect(), spare: Box::default() }
    }
}

pub(crate) struct Registers<'a> {
    pub(crate) slots: &'a mut [Slot],
    pub(crate) scratch: &'a mut Scratch,
    pub(crate) layout: &'a Layout,
    /// The lanes that execute the instruction.
    pub(crate) lanes: Mask,
    /// Whether the other lanes must keep the old value of every destination.
    pub(crate) keep_all: bool,
    /// A bit for each slot that lanes elsewhere in the code will read. Any other can be overwritten whole, which
    /// keeps it uniform or affine.
    pub(crate) needed: &'a [u64],
}

impl Registers<'_> {
    #[inline(always)]
    pub(crate) fn slot(&self, index: u32) -> &Slot {
        &self.slots[index as usize]
    }

    #[inline]
    pub(crate) fn lane(&self, index: u32, lane: usize) -> u32 {
        self.slot(index).lane(lane, self.layout)
    }

    /// The 64-bit value in the first two of `indices`.
    pub(crate) fn pair(&self, indices: &[u32], lane: usize) -> u64 {
        u64::from(self.lane(indices[0], lane)) | u64::from(self.lane(indices[1], lane)) << 32
    }

    #[inline(always)]
    pub(crate) fn expand(&mut self, index: u32) {
        self.slots[index as usize].expand(self.layout);
    }

    #[inline(always)]
    pub(crate) fn source(&mut self, index: u32) -> Source<'_> {
        self.expand(index);
        self.slot(index).source()
    }

    #[inline(always)]
    fn keeps(&self, index: u32) -> bool {
        self.keep_all || self.needed.get(index as usize / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    #[inline(always)]
    pub(crate) fn put_uniform(&mut self, index: u32, value: u32) {
        if self.keeps(index) {
            self.slots[index as usize].merge(Affine::uniform(value), &self.lanes, &mut self.scratch.spare, self.layout);
        } else {
            self.slots[index as usize].set_uniform(value);
        }
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, index: u32, value: Affine) {
        if self.keeps(index) {
            self.slots[index as usize].merge(value, &self.lanes, &mut self.scratch.spare, self.layout);
        } else {
            self.slots[index as usize].set(value);
        }
    }

    #[inline]
    pub(crate) fn put_copy(&mut self, index: u32, from: &Slot) {
        let keep_others = self.keeps(index);
        self.slots[index as usize].copy(from, &self.lanes, keep_others, &mut self.scratch.spare, self.layout);
    }

    /// Moves one of the scratch's results to its register.
    #[inline(always)]
    pub(crate) fn commit(&mut self, index: u32, result: usize) {
        if self.keeps(index) {
            self.slots[index as usize].merge_row(&self.scratch.results[result], &self.lanes, self.layout);
        } else {
            self.slots[index as usize].take_row(&mut self.scratch.results[result]);
        }
    }

    #[inline]
    pub(crate) fn commit_all(&mut self, indices: &[u32]) {
        for (result, &index) in indices.iter().enumerate() {
            self.commit(index, result);
        }
    }

    /// Gives each executing lane the value that `value` computes for it.
    pub(crate) fn put_each(&mut self, index: u32, value: impl Fn(usize) -> u32) {
        for lane in self.lanes.iter() {
            self.scratch.results[0].set_lane(lane, value(lane));
        }
        self.commit(index, 0);
    }
}
