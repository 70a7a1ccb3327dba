//! memcheck, for bulk copies and `wgmma`. Epochs know nothing of mbarriers, so their shared memory is always suspect.

use std::ops::Range;

use cuvet_engine::InstrContext;
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, SHARED_WINDOW, is_shared};
use cuvet_ir::bulk::{BulkCopy, Direction, GRANULE, TensorMap};
use cuvet_report::Rule;

use super::epochs::AccessKind;
use super::memcheck::Touched;
use super::{ClusterState, FastPass};
use crate::log::{RawFinding, bytes};
use crate::provenance::without_rank;

/// What a copy does to its destination.
pub(super) fn kind_of_write(copy: BulkCopy) -> AccessKind {
    if copy.reduction.is_some() { AccessKind::Atomic } else { AccessKind::Write }
}

impl FastPass<'_> {
    pub(super) fn bulk_copy(&self, notes: &mut ClusterState, cx: &InstrContext, copy: BulkCopy) {
        self.suspect_block(notes, cx);
        for (lane, transfer) in cx.lanes().iter().filter_map(|lane| Some((lane, cx.transfer(lane)?))) {
            let request = cx.request(lane);
            if copy.has_tensor_map() {
                let map = request.other_address();
                self.in_global(notes, cx, map..map.saturating_add(4 * TensorMap::USED_WORDS as u64), AccessKind::Read);
            } else if !request.extent.is_multiple_of(GRANULE) {
                self.log.add(Rule::InvalidBulkCopy, cx, lane, 0, || {
                    let what =
                        format!("makes a bulk copy of {}, which is no multiple of 16", bytes(request.extent.into()));
                    RawFinding::new(
                        Rule::InvalidBulkCopy,
                        what,
                        cx.site(lane),
                        format!("a GPU copies {}", transfer.bytes),
                    )
                });
            }
            let sides = [(transfer.sources(), AccessKind::Read), (transfer.destinations(), kind_of_write(copy))];
            for (range, kind) in
                sides.into_iter().flat_map(|(ranges, kind)| ranges.into_iter().map(move |one| (one, kind)))
            {
                if !is_shared(range.start) {
                    self.check_allocation(cx, lane, transfer.base, &range, kind);
                    self.footprint.bulk(&mut notes.footprint, cx, range.clone());
                    self.in_global(notes, cx, range, kind);
                    continue;
                }
                if kind.writes() != (copy.direction == Direction::Store) {
                    self.check_variable(cx, lane, &range, kind);
                }
                self.in_shared(notes, range, kind);
            }
            transfer.barriers.iter().for_each(|&barrier| self.in_shared(notes, barrier..barrier + 8, AccessKind::Read));
        }
    }

    pub(super) fn product(&self, notes: &mut ClusterState, cx: &InstrContext) {
        self.suspect_block(notes, cx);
        let mut tiles = Vec::new();
        for (a, b) in cx.lanes().warps().filter_map(|(warp, _)| cx.tiles(32 * warp)) {
            tiles.extend(a.into_iter().chain([b].into_iter().filter(|b| !tiles.contains(b))).collect::<Vec<_>>());
        }
        for range in tiles.into_iter().flat_map(|tile| tile.ranges(cx.rank())) {
            self.in_shared(notes, range, AccessKind::Read);
        }
    }

    /// The engine stops at an address that is in no allocation. This is for one that is in the wrong one.
    fn check_allocation(
        &self,
        cx: &InstrContext,
        lane: usize,
        base: Option<u64>,
        range: &Range<u64>,
        kind: AccessKind,
    ) {
        let Some(own) = base.and_then(|base| cx.view().find(base)).map(|found| found.range()) else { return };
        if !own.contains(&(range.end - 1)) && cx.view().find(range.end - 1).is_some() {
            self.log.add(Rule::OutOfBounds, cx, lane, 0, || {
                let what = format!("has a bulk copy {} past the allocation that it starts in", verb(kind));
                let label = format!(
                    "at offset {} of {}",
                    range.start.wrapping_sub(own.start) as i64,
                    bytes(own.end - own.start)
                );
                RawFinding::new(Rule::OutOfBounds, what, cx.site(lane), label).about(own.start)
            });
        }
    }

    fn check_variable(&self, cx: &InstrContext, lane: usize, range: &Range<u64>, kind: AccessKind) {
        let Some(bounds) = &self.bounds[cx.point().function.0 as usize][cx.point().index as usize] else { return };
        if !bounds.holds(range.start, range.end - range.start) {
            self.log.add(bounds.rule(), cx, lane, 0, || {
                let what = format!("has a bulk copy {} outside {}", verb(kind), bounds.name);
                let outside = if bounds.holds(range.start, 1) { bounds.range.end } else { range.start };
                RawFinding::new(bounds.rule(), what, cx.site(lane), bounds.miss(outside))
            });
        }
    }

    /// The engine reports what lies outside the block's memory.
    fn in_shared(&self, notes: &mut ClusterState, range: Range<u64>, kind: AccessKind) {
        let start = without_rank(range.start) - SHARED_WINDOW;
        let within = start..(start + (range.end - range.start)).min(self.context.shared_size());
        let Some(owner) = notes.blocks.get_mut((range.start as u32 >> CLUSTER_RANK_SHIFT) as usize) else { return };
        self.touch_shared(owner, within, kind);
    }

    fn in_global(&self, notes: &mut ClusterState, cx: &InstrContext, range: Range<u64>, kind: AccessKind) {
        let Some(found) = self.touched(notes, cx, range.start) else { return };
        let Touched { shadow, epochs } = &*notes.touched[found];
        let (range, start) = (range.start..range.end.min(shadow.range.end), shadow.range.start & !3);
        if !shadow.is_all_written() {
            self.suspect_read(kind != AccessKind::Write && !shadow.is_written(range.clone()));
            if kind.writes() {
                shadow.write(range.clone());
            }
        }
        let (times, words) =
            (notes.blocks[cx.rank() as usize].global, (range.start - start) / 4..(range.end - start).div_ceil(4));
        if epochs.as_ref().is_some_and(|epochs| times.touch_in_bulk(kind, &mut epochs.locker(), words)) {
            notes.suspects.add_bytes(cx.point(), range, self.context.limits());
        }
    }
}

fn verb(kind: AccessKind) -> &'static str {
    if kind.writes() { "write" } else { "read" }
}
