//! What the fast pass keeps for each block, and the stamp numbers of its phases.

use std::sync::atomic::Ordering::Relaxed;

use cuvet_engine::{InstrContext, Mask};
use cuvet_ir::{Op, Queue};

use super::epochs::{SPARE_NUMBERS, Times};
use super::warp_epochs::WarpEpochs;
use super::warpgroups::Warps;
use super::{ClusterState, ERA, FastPass, ShadowEpochs};
use crate::bit_set::BitSet;

/// A block takes stamp numbers for at least this many phases at a time.
const PHASES_TAKEN: u32 = 256;

#[derive(Default)]
pub(super) struct BlockNotes {
    pub(super) index: Option<u64>,
    pub(super) shared_written: BitSet,
    pub(super) shared_epochs: Option<ShadowEpochs>,
    /// In place of those, for a block that starts once the kernel is known to need them.
    pub(super) warp_epochs: Option<Box<WarpEpochs>>,
    /// Shared memory has numbers of its own, since it has far more phases.
    pub(super) shared_phase: u32,
    pub(super) global: Times,
    /// Where the numbers that were taken for global memory end, and how many phases they were for.
    pub(super) global_end: u32,
    pub(super) phases_taken: u32,
    /// Whether the present phase has stamped global memory.
    pub(super) has_stamped: bool,
    pub(super) warps: Warps,
}

impl FastPass<'_> {
    /// How many stamps a phase has.
    pub(super) fn phase_width(&self) -> u32 {
        (self.context.launch.block.count() as u32 + SPARE_NUMBERS) << 2
    }

    #[inline]
    pub(super) fn enter_block(&self, notes: &mut ClusterState, cx: &InstrContext) {
        let (index, rank) = (Some(cx.thread(0).block), cx.rank() as usize);
        if notes.blocks[rank].index == index {
            return;
        }
        // Another block of the cluster may have written here already.
        let is_new_cluster =
            notes.blocks[rank].index.is_some() || notes.blocks.iter().all(|block| block.index.is_none());
        for block in notes.blocks.iter_mut().filter(|_| is_new_cluster) {
            block.index = None;
            block.shared_written.reset(self.context.shared_size());
        }
        notes.synccheck[rank] = Default::default();
        let block = &mut notes.blocks[rank];
        (block.index, block.warps) = (index, Warps::default());
        if block.warp_epochs.is_none() && (self.has_copies || self.context.plans.needs_warp_epochs.load(Relaxed)) {
            block.warp_epochs =
                Some(Box::new(WarpEpochs::new(self.context.shared_size(), self.context.launch.block.count())));
        }
        block.warp_epochs.iter_mut().for_each(|epochs| epochs.start_block());
        block.has_stamped |= block.global_end == 0;
        self.next_phase(block);
        block.global.block = block.global.phase;
    }

    /// Tells the finer filter of a `__syncwarp()`, a commit or a wait, for each warp that executes it whole.
    pub(super) fn follow_warps(&self, block: &mut BlockNotes, cx: &mut InstrContext) {
        let Some(epochs) = &mut block.warp_epochs else { return };
        let (first, threads) = (cx.thread(0).thread as usize / 32, self.context.launch.block.count() as usize);
        let present = |warp: usize| u32::MAX >> (32 * (warp + 1)).saturating_sub(threads);
        let whole = |lanes: Mask| {
            lanes
                .warps()
                .map(move |(warp, lanes)| (first + warp, lanes))
                .filter(|&(warp, lanes)| lanes == present(warp))
        };
        match cx.instr().op {
            Op::Async(op) if op.queue() == Queue::Copies => {
                whole(cx.lanes()).for_each(|(warp, _)| epochs.follow_copies(warp, op));
            }
            Op::SyncedWarp(op) if op.orders_memory() => {
                for (members, lanes) in cx.split(0) {
                    whole(lanes)
                        .filter(|(_, lanes)| lanes & !members == 0)
                        .for_each(|(warp, _)| epochs.sync_warp(warp));
                }
            }
            _ => {}
        }
    }

    pub(super) fn next_phase(&self, block: &mut BlockNotes) {
        block.warp_epochs.iter_mut().for_each(|epochs| epochs.sync_block());
        let width = self.phase_width();
        if block.shared_phase > u32::MAX - 2 * width {
            (block.shared_epochs, block.shared_phase) = (None, 0);
        }
        block.shared_phase += width;
        if !std::mem::take(&mut block.has_stamped) {
            return;
        }
        block.global.phase += width;
        if block.global.phase + width > block.global_end {
            block.phases_taken = (2 * block.phases_taken).clamp(4, PHASES_TAKEN);
            let count = block.phases_taken * width;
            let number = self.context.shadow.take_numbers((count >> 2).into()) - self.era * ERA + 1;
            // Numbers that run out are used again. The block's earlier stamps then look like another's, which only
            // raises suspicion.
            let (lowest, highest) = (self.first_stamp + 8, u32::MAX - (PHASES_TAKEN + 2) * width);
            let first = lowest + (((number << 2) - u64::from(lowest)) % u64::from((highest - lowest) & !3)) as u32;
            let goes_on = first == block.global_end;
            block.global = Times {
                launch: self.first_stamp,
                block: if goes_on { block.global.block } else { first },
                phase: first,
            };
            block.global_end = first + count;
        }
    }
}
