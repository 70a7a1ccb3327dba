//! memcheck, for loads, stores and atomics: their bounds, whether they read what was written, and who else touches it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_engine::{AddressRun, InstrContext};
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, is_shared, window_of};
use cuvet_ir::{Access, Op, Space};
use cuvet_report::Rule;

use super::epochs::{AccessKind, EpochUpdate, Times};
use super::{BlockNotes, ClusterState, FastPass, ShadowEpochs};
use crate::enclosing::Enclosing;
use crate::log::{RawFinding, access_of, bytes};
use crate::provenance::{Bounds, Source, without_rank};
use crate::shadow::AllocationShadow;

const CACHED: usize = 16;

/// An allocation that the launch has touched.
pub(super) struct Touched {
    pub(super) shadow: Arc<AllocationShadow>,
    /// `None` if the launch only reads it, or only updates it atomically, so that nothing races.
    pub(super) epochs: Option<Arc<ShadowEpochs>>,
}

impl FastPass<'_> {
    pub(super) fn access(&self, notes: &mut ClusterState, cx: &mut InstrContext) {
        let (op, point) = (&cx.instr().op, cx.point());
        let Some((access, _)) = access_of(op) else { return };
        let length = u64::from(access.bytes);
        let extent = cx.extent().map(|(first, last)| first..last.saturating_add(length));
        if let Some(bounds) = self.own_bounds(cx) {
            self.check_bounds(cx, bounds, extent.clone());
        }
        if let Some(heaps) = self.heaps.as_ref().filter(|_| !self.encloses(cx)) {
            let pointer = match self.plan[point.function.0 as usize][point.index as usize].source {
                Some(Source::Parameter(offset)) => self.context.argument(offset),
                _ => None,
            };
            self.context.check_pieces(&self.log, cx, heaps, pointer, extent.clone());
        }
        self.footprint.access(&mut notes.footprint, cx, extent.clone());
        let touch = AccessKind::of(op);
        if touch.writes() {
            notes.synccheck[cx.rank() as usize].note_store(cx);
        }
        let (times, first_thread) = (Times::default(), cx.thread(0).thread);
        let how = EpochUpdate {
            touch,
            times,
            bytes: access.bytes.into(),
            first_thread,
            own: self.phase_width(),
            simd: cx.simd(),
        };
        let window = extent.as_ref().map(|extent| window_of(extent.start));
        match (window, extent) {
            (Some(LOCAL_WINDOW | PARAM_WINDOW), _) => {}
            (Some(SHARED_WINDOW), Some(extent))
                if notes.blocks.len() == 1 && extent.end <= SHARED_WINDOW + self.context.shared_size() =>
            {
                self.in_own_shared(notes, cx, how, extent);
            }
            (_, Some(extent))
                if self
                    .touched(notes, cx, extent.start)
                    .is_some_and(|found| extent.end <= notes.touched[found].shadow.range.end) =>
            {
                self.in_allocation(notes, cx, how, extent, None);
            }
            _ => self.lane_by_lane(notes, cx, access, how),
        }
    }

    /// Those of the object that the instruction's pointer came from.
    #[inline]
    fn own_bounds(&self, cx: &InstrContext) -> Option<&Bounds> {
        self.bounds[cx.point().function.0 as usize][cx.point().index as usize].as_deref()
    }

    /// For a load that has nothing more to show within `addresses`. Its registers may yet be a `wgmma`'s.
    fn waive(&self, cx: &mut InstrContext, addresses: Range<u64>, is_for_launch: bool) {
        if !self.warpgroups.watches(cx.instr()) {
            cx.waive(addresses, is_for_launch);
        }
    }

    fn check_bounds(&self, cx: &InstrContext, bounds: &Bounds, extent: Option<Range<u64>>) {
        let Some((access, verb)) = access_of(&cx.instr().op) else { return };
        if extent.is_some_and(|extent| bounds.holds(extent.start, extent.end - extent.start)) {
            return;
        }
        let addresses = cx.lanes().iter().filter_map(|lane| Some((lane, cx.address(lane)?)));
        // The engine stops at an address that is in no allocation, and that is reported as a fault.
        let is_unnoticed = |address: u64| {
            bounds.space != Space::Global
                || cx.view().find(address).is_some_and(|found| !found.range().contains(&bounds.range.start))
        };
        let is_inside =
            |address| bounds.holds(address, access.bytes.into()) || self.encloses(cx) && bounds.shares_word(address);
        let mut outside = addresses.filter(|&(_, address)| !is_inside(address) && is_unnoticed(address));
        let Some((lane, address)) = outside.next() else { return };
        self.log.add(bounds.rule(), cx, lane, 0, || {
            let what = format!("{verb} {} outside {}", bytes(access.bytes.into()), bounds.name);
            RawFinding::new(bounds.rule(), what, cx.site(lane), bounds.miss(address)).about(bounds.range.start)
        });
    }

    /// Whether the access may be of the word around a narrow atomic's bytes.
    fn encloses(&self, cx: &InstrContext) -> bool {
        self.plan[cx.point().function.0 as usize][cx.point().index as usize].enclosing != Enclosing::No
    }

    fn in_own_shared(&self, notes: &mut ClusterState, cx: &mut InstrContext, mut how: EpochUpdate, extent: Range<u64>) {
        let (block, length) = (&mut notes.blocks[0], u64::from(how.bytes));
        how.times = Times { launch: block.shared_phase, block: block.shared_phase, phase: block.shared_phase };
        if block.shared_epochs.is_none() {
            block.shared_epochs = ShadowEpochs::new(self.context.shared_size());
        }
        let (Some(epochs), written) = (&mut block.shared_epochs, &mut block.shared_written) else {
            return self.context.drop_for_memory("the races");
        };
        let is_settled = extent.end - extent.start <= 16 << 10
            && written.has_all(extent.start - SHARED_WINDOW..extent.end - SHARED_WINDOW);
        let is_quiet =
            !self.has_copies && self.plan[cx.point().function.0 as usize][cx.point().index as usize].is_quiet;
        let mut warp_epochs = block.warp_epochs.as_deref_mut();
        if is_quiet && is_settled {
            let variable = self.own_bounds(cx).map_or(extent, |bounds| bounds.range.clone());
            let within = variable.start.wrapping_sub(SHARED_WINDOW)..variable.end.wrapping_sub(SHARED_WINDOW);
            if how.touch == AccessKind::Read && within.end <= self.context.shared_size() && written.has_all(within) {
                self.waive(cx, variable, false);
            }
            return;
        }
        let (reads, mut may_race, mut is_uninitialized) =
            (!matches!(cx.instr().op, Op::Store(_)) && !is_exchange(cx), false, false);
        cx.each_run(
            #[inline(always)]
            |run| {
                let offset = run.address - SHARED_WINDOW;
                let at = offset as usize & !(length as usize - 1);
                may_race |= match &mut warp_epochs {
                    _ if is_quiet => false,
                    Some(epochs) => epochs.run(&how, at, run),
                    None => how.run(epochs, at, run),
                };
                if !is_settled {
                    let bytes = offset..offset + reach(run, length);
                    is_uninitialized |= reads && !written.has_all(bytes.clone());
                    if how.touch.writes() {
                        written.add_all(bytes);
                    }
                }
            },
        );
        self.suspect_read(is_uninitialized);
        if may_race {
            self.context.plans.needs_warp_epochs.store(true, Relaxed);
            self.suspect_block(notes, cx);
        }
    }

    /// The allocation that holds `address`, as an index into the notes.
    #[inline]
    pub(super) fn touched(&self, notes: &mut ClusterState, cx: &InstrContext, address: u64) -> Option<usize> {
        if let Some(found) = notes.touched.iter().position(|touched| touched.shadow.range.contains(&address)) {
            return Some(found);
        }
        let allocation = cx.view().find(address)?;
        let new = || {
            let shadow = self.context.shadow.of(&allocation);
            if shadow.lacks_memory {
                self.context.drop_for_memory("the uninitialized reads");
            }
            let epochs = self.may_race_in(&allocation.range()).then(|| shadow.epochs(self.era));
            if let Some(None) = epochs {
                self.context.drop_for_memory("the races");
            }
            Arc::new(Touched { epochs: epochs.flatten(), shadow })
        };
        notes.touched.truncate(CACHED - 1);
        notes.touched.insert(0, self.gathered.lock().touched.entry(allocation.address()).or_insert_with(new).clone());
        Some(0)
    }

    #[inline(always)]
    fn in_allocation(
        &self,
        notes: &mut ClusterState,
        cx: &mut InstrContext,
        mut how: EpochUpdate,
        extent: Range<u64>,
        only: Option<AddressRun>,
    ) {
        let Some(found) = self.touched(notes, cx, extent.start) else { return };
        let (Touched { shadow, epochs }, length) = (&*notes.touched[found], u64::from(how.bytes));
        let is_settled = shadow.is_all_written();
        if epochs.is_none() && is_settled {
            if !how.touch.writes() && self.heaps.is_none() && !self.footprint.is_needed() {
                let bounds = self.own_bounds(cx).map_or(&shadow.range, |bounds| &bounds.range);
                self.waive(cx, bounds.start.max(shadow.range.start)..bounds.end.min(shadow.range.end), true);
            }
            return;
        }
        let block = &mut notes.blocks[cx.rank() as usize];
        (how.times, block.has_stamped) = (block.global, block.has_stamped || epochs.is_some());
        let (reads, mut suspects, mut is_uninitialized) =
            (!matches!(cx.instr().op, Op::Store(_)) && !is_exchange(cx), Vec::new(), false);
        let mut locker = epochs.as_ref().map(|epochs| epochs.locker());
        let mut visit = |run: AddressRun| {
            let bytes = run.address..run.address + reach(run, length);
            let offset = (run.address & !(length - 1)).saturating_sub(shadow.range.start & !3);
            if locker.as_mut().is_some_and(|pages| how.run(pages, offset as usize, run)) {
                suspects.push(bytes.clone());
            }
            if !is_settled {
                is_uninitialized |= reads && !shadow.is_written(bytes.clone());
                if how.touch.writes() {
                    shadow.write(bytes.clone());
                }
            }
        };
        match only {
            Some(run) => visit(run),
            None => cx.each_run(visit),
        }
        drop(locker);
        self.suspect_read(is_uninitialized);
        suspects.into_iter().for_each(|bytes| notes.suspects.add_bytes(cx.point(), bytes, self.context.limits()));
    }

    /// For lanes that reach several allocations or memories, another block's memory, or none.
    #[cold]
    fn lane_by_lane(&self, notes: &mut ClusterState, cx: &mut InstrContext, access: &Access, how: EpochUpdate) {
        let length = u64::from(access.bytes);
        for lane in cx.lanes().iter() {
            let Some(address) = cx.address(lane) else { return };
            let run = AddressRun { address, lane, count: 1, stride: length };
            if is_shared(address) {
                self.in_any_shared(notes, cx, run, how.touch);
            } else if let Some(found) = self.touched(notes, cx, address) {
                if address + length <= notes.touched[found].shadow.range.end
                    || self.encloses(cx) && address.is_multiple_of(4)
                {
                    self.in_allocation(notes, cx, how, address..address + length, Some(run));
                } else {
                    self.check_last_word(cx, lane, address);
                }
            }
        }
    }

    /// The engine lets through what could be a narrow atomic in an allocation's last bytes, and this is none.
    fn check_last_word(&self, cx: &InstrContext, lane: usize, address: u64) {
        let Some((access, verb)) = access_of(&cx.instr().op).filter(|_| !matches!(cx.instr().op, Op::Store(_))) else {
            return;
        };
        if address.is_multiple_of(4) && self.context.kernel.program().may_be_narrow_atomic(access) {
            self.log.add(Rule::OutOfBounds, cx, lane, 0, || {
                let what = format!("{verb} 4 bytes of global memory out of bounds");
                RawFinding::new(Rule::OutOfBounds, what, cx.site(lane), "the allocation ends within them")
                    .about(address)
            });
        }
    }

    /// Stamps know nothing of clusters, so every such access is suspect.
    fn in_any_shared(&self, notes: &mut ClusterState, cx: &InstrContext, run: AddressRun, touch: AccessKind) {
        let offset = without_rank(run.address) - SHARED_WINDOW;
        let owner = notes.blocks.get_mut((run.address as u32 >> CLUSTER_RANK_SHIFT) as usize);
        let needed = if self.encloses(cx) && offset.is_multiple_of(4) { 1 } else { run.stride };
        let Some(owner) = owner.filter(|_| offset + needed <= self.context.shared_size()) else {
            let size = self.context.shared_size().saturating_sub(self.context.launch.facts().reserved_shared.into());
            let rule = Rule::SharedOutOfBounds;
            if self.own_bounds(cx).is_none() {
                let label = format!("the block has {}", bytes(size));
                self.log.add(rule, cx, run.lane, 0, || {
                    RawFinding::new(rule, "leaves the block's shared memory", cx.site(run.lane), label)
                });
            }
            return;
        };
        self.touch_shared(owner, offset..offset + run.stride, touch);
        if run.lane == cx.lanes().first() {
            self.suspect_block(notes, cx);
        }
    }

    /// Follows which of a block's shared `bytes` are written.
    pub(super) fn touch_shared(&self, owner: &mut BlockNotes, bytes: Range<u64>, touch: AccessKind) {
        let reads = !matches!(touch, AccessKind::Write | AccessKind::CopyWrite);
        self.suspect_read(reads && !owner.shared_written.has_all(bytes.clone()));
        if touch.writes() {
            owner.shared_written.add_all(bytes);
        }
    }

    #[cold]
    pub(super) fn suspect_block(&self, notes: &mut ClusterState, cx: &InstrContext) {
        notes.suspects.add_block(cx.point(), cx.thread(0).block, self.context.limits());
    }
}

/// How many bytes a run covers.
#[inline(always)]
fn reach(run: AddressRun, length: u64) -> u64 {
    (run.count as u64 - 1) * run.stride + length
}

/// An exchange whose result is not wanted is only a store.
fn is_exchange(cx: &InstrContext) -> bool {
    matches!(&cx.instr().op, Op::Atomic(_, update) if cx.instr().dst.is_empty() && crate::initcheck::is_exchange(update))
}
