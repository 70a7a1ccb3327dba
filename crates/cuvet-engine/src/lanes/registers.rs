//! A frame's registers, as one instruction sees them.

use cuvet_ir::pure::MAX_WORDS;
use cuvet_ir::{WARP_SIZE, Warp};

use super::{Affine, Form, Layout, Mask, Row, Slot, WARPS};

#[derive(Debug)]
pub(crate) struct ScratchRows {
    /// For results that are computed lane by lane, and then committed.
    #[allow(clippy::vec_box, reason = "rows are swapped with the registers' own")]
    pub(crate) results: Vec<Box<Row>>,
    pub(super) broadcasts: Broadcasts,
}

/// For each input of an operation, a warp whose lanes all hold its value.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(super) struct Broadcasts(pub(super) [Warp; MAX_WORDS]);

impl ScratchRows {
    pub(crate) fn new(max_results: usize) -> Self {
        let results = (0..max_results.max(2)).map(|_| Box::default()).collect();
        ScratchRows { results, broadcasts: Broadcasts::default() }
    }
}

/// The lanes that execute an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Executing {
    pub(crate) lanes: Mask,
    /// A bit for each warp that has any.
    pub(crate) warps: u32,
    /// The lane, if it is the only one.
    pub(crate) only: Option<u8>,
    /// Whether the other lanes must keep the old value of every destination.
    pub(crate) keeps_all: bool,
}

impl Executing {
    #[inline(always)]
    pub(crate) fn new(lanes: Mask) -> Self {
        let warps = lanes.occupied();
        let warp = warps.trailing_zeros() as usize % WARPS;
        let is_alone = warps.is_power_of_two() && lanes.0[warp].is_power_of_two();
        let only = is_alone.then(|| (warp * WARP_SIZE) as u8 + lanes.0[warp].trailing_zeros() as u8);
        Executing { lanes, warps, only, keeps_all: false }
    }

    /// From the first warp to the last.
    #[inline(always)]
    pub(crate) fn span(&self) -> std::ops::Range<usize> {
        (self.warps.trailing_zeros() as usize % WARPS)..WARPS - (self.warps as u8).leading_zeros() as usize
    }

    /// The first lane and the last.
    #[inline(always)]
    pub(crate) fn ends(&self) -> (u32, u32) {
        let (first, last) = (self.warps.trailing_zeros() as usize % WARPS, (self.warps | 1).ilog2() as usize % WARPS);
        let lane = |warp: usize, within: u32| (warp * WARP_SIZE) as u32 + within;
        (lane(first, self.lanes.0[first].trailing_zeros()), lane(last, (self.lanes.0[last] | 1).ilog2()))
    }
}

pub(crate) struct Registers<'a> {
    pub(crate) slots: &'a mut [Slot],
    pub(crate) scratch: &'a mut ScratchRows,
    pub(crate) layout: &'a Layout,
    pub(crate) executing: Executing,
    /// A bit for each slot that lanes elsewhere in the code will read. Any other can be overwritten whole, which
    /// keeps it uniform or affine.
    pub(crate) needed: &'a [u64],
}

impl<'a> Registers<'a> {
    #[inline(always)]
    pub(crate) fn new(
        slots: &'a mut [Slot],
        scratch: &'a mut ScratchRows,
        layout: &'a Layout,
        lanes: Mask,
        needed: &'a [u64],
    ) -> Self {
        Registers { slots, scratch, layout, executing: Executing::new(lanes), needed }
    }

    #[inline(always)]
    pub(crate) fn lanes(&self) -> Mask {
        self.executing.lanes
    }

    /// What holds of all these slots.
    #[inline(always)]
    pub(crate) fn form_of(&self, indices: &[u32]) -> Form {
        indices.iter().fold(Form::UNIFORM, |form, &index| form.and(self.slot(index).form()))
    }

    /// The value, if it is known to be the same in every lane that executes.
    #[inline(always)]
    pub(crate) fn scalar(&self, index: u32) -> Option<u32> {
        self.slot(index).uniform().or_else(|| self.executing.only.map(|lane| self.lane(index, lane.into())))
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
    pub(super) fn keeps(&self, index: u32) -> bool {
        self.executing.keeps_all
            || self.needed.get(index as usize / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    #[inline(always)]
    pub(crate) fn put_uniform(&mut self, index: u32, value: u32) {
        if self.keeps(index) {
            self.slots[index as usize].merge(Affine::uniform(value), &self.executing.lanes, self.layout);
        } else {
            self.slots[index as usize].set_uniform(value);
        }
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, index: u32, value: Affine) {
        if self.keeps(index) {
            self.slots[index as usize].merge(value, &self.executing.lanes, self.layout);
        } else {
            self.slots[index as usize].set(value);
        }
    }

    /// 1 in the executing lanes that are `holding`, and 0 in the rest.
    #[inline(always)]
    pub(crate) fn put_predicate(&mut self, index: u32, holding: Mask) {
        let (lanes, keeps) = (&self.executing.lanes, self.keeps(index));
        let (slot, holding) = (&mut self.slots[index as usize], holding & *lanes);
        if keeps {
            slot.merge_predicate(holding, lanes, self.layout);
        } else if holding.is_empty() || holding == *lanes {
            slot.set_uniform((!holding.is_empty()).into());
        } else {
            slot.set_predicate(holding);
        }
    }

    #[inline]
    pub(crate) fn put_copy(&mut self, index: u32, from: &Slot) {
        let keep_others = self.keeps(index);
        self.slots[index as usize].copy(from, &self.executing.lanes, keep_others, self.layout);
    }

    #[inline(always)]
    pub(crate) fn put_slot(&mut self, index: u32, from: u32) {
        if let Some(value) = self.slot(from).affine() {
            return self.put(index, value);
        }
        let keep_others = self.keeps(index);
        if let Ok([to, from]) = self.slots.get_disjoint_mut([index as usize, from as usize]) {
            to.copy(from, &self.executing.lanes, keep_others, self.layout);
        }
    }

    /// Moves one of the scratch's results to its register.
    #[inline(always)]
    pub(crate) fn commit(&mut self, index: u32, result: usize) {
        if self.keeps(index) {
            self.slots[index as usize].merge_row(&self.scratch.results[result], &self.executing.lanes, self.layout);
        } else {
            self.slots[index as usize].take_row(&mut self.scratch.results[result], self.layout);
        }
    }

    #[inline(always)]
    pub(crate) fn commit_all(&mut self, indices: &[u32]) {
        for (result, &index) in indices.iter().enumerate() {
            self.commit(index, result);
        }
    }

    pub(crate) fn put_per_warp(&mut self, index: u32, values: [u32; WARPS]) {
        let first = values[self.lanes().first() / WARP_SIZE];
        if self.lanes().warps().all(|(warp, _)| values[warp] == first) {
            return self.put_uniform(index, first);
        }
        self.scratch.results[0].0.iter_mut().zip(values).for_each(|(warp, value)| warp.fill(value));
        self.commit(index, 0);
    }

    /// Gives each executing lane the value that `value` computes for it.
    pub(crate) fn put_each(&mut self, index: u32, value: impl Fn(usize) -> u32) {
        for lane in self.lanes().iter() {
            self.scratch.results[0].set_lane(lane, value(lane));
        }
        self.commit(index, 0);
    }
}
