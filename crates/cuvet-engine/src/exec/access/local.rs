//! Loads and stores in local memory, which grows as it is used, up to the stack limit.

use cuvet_ir::address_map::STACK_TOP;
use cuvet_ir::{Access, Space};

use super::single::check_alignment;
use super::{Done, Spot, StepContext, Words, extend};
use crate::exec::fault;
use crate::lanes::Slot;
use crate::state::Step;
use crate::{AccessKind, FaultKind};

/// An address further than this below the stack's limit is a wild pointer, not an overflow.
const LARGEST_FRAME: u64 = 512 << 10;

fn with_bytes(old: u32, new: u32, address: u64, bytes: u8) -> u32 {
    let shift = 8 * (address % 4);
    old & !(extend(u32::MAX, bytes, false) << shift) | extend(new, bytes, false) << shift
}

impl StepContext<'_, '_> {
    /// The index of the word at `spot`. The access's later words come before it.
    #[inline]
    fn local_index(&mut self, lane: usize, spot: Spot, bytes: u8, access: AccessKind) -> Done<usize> {
        if spot.address & (u64::from(self.env.run.launch.local_alignment) - 1) != 0 {
            check_alignment(lane, spot, bytes, access)?;
        }
        let (limit, depth) =
            (u64::from(self.env.run.launch.stack_limit), u64::from(STACK_TOP).wrapping_sub(spot.address));
        if depth < bytes.into() || depth > limit {
            let outside = FaultKind::OutOfBounds { access, space: Space::Local, address: spot.address, bytes };
            let overflows = (limit + 1..limit + LARGEST_FRAME).contains(&depth);
            return Err(fault(lane, if overflows { FaultKind::StackOverflow } else { outside }));
        }
        let (index, local) = ((depth as usize - 1) / 4, &mut self.threads.local);
        if index >= local.words.len() {
            local.words.resize(index + 1, Slot::new(local.fill));
        }
        Ok(index)
    }

    /// For an address that all lanes share.
    pub(super) fn load_local(&mut self, access: &Access, step: &Step, spot: Spot) -> Done {
        let index = self.local_index(self.regs.lanes().first(), spot, access.bytes, AccessKind::Load)?;
        let (words, layout) = (&self.threads.local.words, self.regs.layout);
        if access.bytes >= 4 {
            step.dst.iter().enumerate().for_each(|(word, &slot)| self.regs.put_copy(slot, &words[index - word]));
            return Ok(());
        }
        let part = |word: u32| extend(word >> (8 * (spot.address % 4)), access.bytes, access.signed);
        match words[index].uniform() {
            Some(word) => self.regs.put_uniform(step.dst[0], part(word)),
            None => self.regs.put_each(step.dst[0], |lane| part(words[index].lane(lane, layout))),
        }
        Ok(())
    }

    /// For an address that all lanes share.
    pub(super) fn store_local(&mut self, access: &Access, data: &[u32], spot: Spot) -> Done {
        let index = self.local_index(self.regs.lanes().first(), spot, access.bytes, AccessKind::Store)?;
        let (regs, words) = (&mut self.regs, &mut self.threads.local.words);
        let keep_others = !(self.threads.live - regs.lanes()).is_empty();
        if access.bytes >= 4 {
            for (word, &slot) in data.iter().enumerate() {
                words[index - word].copy(&regs.slots[slot as usize], &regs.executing.lanes, keep_others, regs.layout);
            }
            return Ok(());
        }
        let word = &mut words[index];
        match (word.uniform(), regs.scalar(data[0])) {
            (Some(old), Some(new)) if !keep_others => {
                word.set_uniform(with_bytes(old, new, spot.address, access.bytes))
            }
            _ => regs.lanes().iter().for_each(|lane| {
                let merged =
                    with_bytes(word.lane(lane, regs.layout), regs.lane(data[0], lane), spot.address, access.bytes);
                word.set_lane(lane, merged, regs.layout);
            }),
        }
        Ok(())
    }

    /// The bytes above a short value are not cleared.
    pub(super) fn read_local(&mut self, lane: usize, spot: Spot, bytes: u8) -> Done<Words> {
        let index = self.local_index(lane, spot, bytes, AccessKind::Load)?;
        let mut words = Words::default();
        for (offset, word) in words.iter_mut().enumerate().take(usize::from(bytes).div_ceil(4)) {
            *word = self.threads.local.words[index - offset].lane(lane, self.regs.layout) >> (8 * (spot.address % 4));
        }
        Ok(words)
    }

    pub(super) fn write_local(&mut self, lane: usize, spot: Spot, bytes: u8, words: &Words) -> Done {
        let (index, layout) = (self.local_index(lane, spot, bytes, AccessKind::Store)?, self.regs.layout);
        for (offset, &word) in words.iter().enumerate().take(usize::from(bytes).div_ceil(4)) {
            let slot = &mut self.threads.local.words[index - offset];
            let word = if bytes < 4 { with_bytes(slot.lane(lane, layout), word, spot.address, bytes) } else { word };
            slot.set_lane(lane, word, layout);
        }
        Ok(())
    }
}
