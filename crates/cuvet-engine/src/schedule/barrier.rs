//! A block's barriers. They count warps, and a warp has arrived once all its live lanes have.

use cuvet_ir::BarrierKind;
use smallvec::SmallVec;

use crate::lanes::Mask;
use crate::state::Arrival;

#[derive(Default)]
pub(super) struct Barriers {
    /// The arrivals, oldest first, each with its group.
    pending: Vec<(usize, Arrival)>,
}

/// The lanes of each group that a barrier lets go, and their result.
pub(super) struct Opening {
    pub(super) released: PerGroup,
    pub(super) result: u32,
}

pub(super) type PerGroup = SmallVec<[Mask; 4]>;

fn warps_in(masks: &[Mask]) -> u32 {
    masks.iter().map(|mask| mask.warps().count() as u32).sum()
}

impl Barriers {
    pub(super) fn clear(&mut self) {
        self.pending.clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub(super) fn add(&mut self, group: usize, arrivals: impl Iterator<Item = Arrival>) {
        self.pending.extend(arrivals.map(|arrival| (group, arrival)));
    }

    /// Opens a barrier that has its warps, if there is one. The block began with `block_warps`.
    pub(super) fn open(&mut self, live: &[Mask], block_warps: u32) -> Option<Opening> {
        let mut tried = 0u32;
        for index in 0..self.pending.len() {
            let Arrival { barrier, warps, .. } = self.pending[index].1;
            if tried >> barrier & 1 == 0 {
                tried |= 1 << barrier;
                if let Some(chosen) = self.choose(barrier, warps, live, block_warps) {
                    return Some(self.take(barrier, chosen));
                }
            }
        }
        None
    }

    fn at(&self, barrier: u32) -> impl Iterator<Item = &(usize, Arrival)> {
        self.pending.iter().filter(move |(_, arrival)| arrival.barrier == barrier)
    }

    /// The first `wanted` warps to have arrived.
    fn choose(&self, barrier: u32, wanted: u32, live: &[Mask], block_warps: u32) -> Option<PerGroup> {
        let mut whole: PerGroup = live.iter().map(|_| Mask::NONE).collect();
        self.at(barrier).for_each(|(group, arrival)| whole[*group] |= arrival.lanes);
        let mut is_everyone = true;
        for (arrived, &live) in whole.iter_mut().zip(live) {
            is_everyone &= (live - *arrived).is_empty();
            *arrived = arrived.whole_warps() - (live - *arrived).whole_warps();
        }
        // A warp that has exited holds up no barrier that is meant for the whole block.
        if wanted == 0 || wanted == block_warps {
            return is_everyone.then_some(whole);
        }
        if warps_in(&whole) < wanted {
            return None;
        }
        let mut chosen: PerGroup = live.iter().map(|_| Mask::NONE).collect();
        for (group, arrival) in self.at(barrier) {
            for (warp, _) in (arrival.lanes & whole[*group]).warps() {
                if warps_in(&chosen) < wanted {
                    chosen[*group] |= Mask::in_warp(warp, u32::MAX);
                }
            }
        }
        Some(chosen)
    }

    /// Removes the oldest arrival of each `chosen` lane.
    fn take(&mut self, barrier: u32, mut chosen: PerGroup) -> Opening {
        let mut released: PerGroup = chosen.iter().map(|_| Mask::NONE).collect();
        let (mut voters, mut votes, mut kind) = (0, 0, BarrierKind::Sync);
        self.pending.retain_mut(|(group, arrival)| {
            let lanes = if arrival.barrier == barrier { arrival.lanes & chosen[*group] } else { Mask::NONE };
            chosen[*group] -= lanes;
            arrival.lanes -= lanes;
            if arrival.kind != BarrierKind::Arrive {
                released[*group] |= lanes;
            }
            if !matches!(arrival.kind, BarrierKind::Arrive | BarrierKind::Sync) && !lanes.is_empty() {
                (voters, votes, kind) = (voters + lanes.count(), votes + (lanes & arrival.votes).count(), arrival.kind);
            }
            !arrival.lanes.is_empty()
        });
        let result = match kind {
            BarrierKind::All => (votes == voters).into(),
            BarrierKind::Any => (votes > 0).into(),
            _ => votes,
        };
        Opening { released, result }
    }
}
