//! A frame's registers, as one instruction sees them.

use cuvet_ir::Warp;
use cuvet_ir::pure::MAX_WORDS;

use super::{Affine, Layout, Mask, Row, Simd, Slot, WARPS};

/// Rows that results are computed into before they are committed, so that a destination may also be a source.
#[derive(Debug)]
pub(crate) struct Scratch {
    #[allow(clippy::vec_box, reason = "rows are swapped with the registers' own")]
    pub(crate) results: Vec<Box<Row>>,
    pub(crate) spare: Box<Row>,
    /// One for each input of a pure operation.
    pub(crate) broadcasts: [Broadcast; MAX_WORDS],
}

/// A warp whose lanes all hold one value.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct Broadcast([Warp; 1]);

impl Broadcast {
    #[inline(always)]
    pub(crate) fn of(&mut self, value: u32, simd: Simd) -> &[Warp] {
        if self.0[0][0] != value {
            // With stores as wide as the loads to come, which can then be forwarded.
            simd.run(
                &mut self.0[0],
                &mut (),
                #[inline(always)]
                |warp, ()| warp.fill(value),
            );
        }
        &self.0
    }
}

impl Scratch {
    pub(crate) fn new(most_results: usize) -> Self {
        let results = (0..most_results.max(2)).map(|_| Box::default()).collect();
        Scratch { results, spare: Box::default(), broadcasts: Default::default() }
    }
}

pub(crate) struct Registers<'a> {
    pub(crate) slots: &'a mut [Slot],
    pub(crate) scratch: &'a mut Scratch,
    pub(crate) layout: &'a Layout,
    /// The lanes that execute the instruction.
    pub(crate) lanes: Mask,
    /// The lane, if it is known to be the only one.
    pub(crate) only: Option<usize>,
    /// Whether the other lanes must keep the old value of every destination.
    pub(crate) keep_all: bool,
    /// A bit for each slot that lanes elsewhere in the code will read. Any other can be overwritten whole, which
    /// keeps it uniform or affine.
    pub(crate) needed: &'a [u64],
}

impl<'a> Registers<'a> {
    #[inline(always)]
    pub(crate) fn new(
        slots: &'a mut [Slot],
        scratch: &'a mut Scratch,
        layout: &'a Layout,
        lanes: Mask,
        needed: &'a [u64],
    ) -> Self {
        Registers { slots, scratch, layout, lanes, only: None, keep_all: false, needed }
    }

    /// The value, if it is known to be the same in every lane that executes.
    #[inline(always)]
    pub(crate) fn scalar(&self, index: u32) -> Option<u32> {
        self.slot(index).uniform().or_else(|| self.only.map(|lane| self.lane(index, lane)))
    }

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

    #[inline(always)]
    pub(crate) fn put_slot(&mut self, index: u32, from: u32) {
        if let Some(value) = self.slot(from).affine() {
            return self.put(index, value);
        }
        let keep_others = self.keeps(index);
        if let Ok([to, from]) = self.slots.get_disjoint_mut([index as usize, from as usize]) {
            to.copy(from, &self.lanes, keep_others, &mut self.scratch.spare, self.layout);
        }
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

    #[inline(always)]
    pub(crate) fn commit_all(&mut self, indices: &[u32]) {
        for (result, &index) in indices.iter().enumerate() {
            self.commit(index, result);
        }
    }

    pub(crate) fn put_per_warp(&mut self, index: u32, values: [u32; WARPS]) {
        let first = values[self.lanes.first() / cuvet_ir::WARP_SIZE];
        if self.lanes.warps().all(|(warp, _)| values[warp] == first) {
            return self.put_uniform(index, first);
        }
        self.scratch.results[0].0.iter_mut().zip(values).for_each(|(warp, value)| warp.fill(value));
        self.commit(index, 0);
    }

    /// Gives each executing lane the value that `value` computes for it.
    pub(crate) fn put_each(&mut self, index: u32, value: impl Fn(usize) -> u32) {
        for lane in self.lanes.iter() {
            self.scratch.results[0].set_lane(lane, value(lane));
        }
        self.commit(index, 0);
    }
}
