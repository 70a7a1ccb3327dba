//! The accesses of bulk copies and `wgmma`. They go through the async proxy, and last until something waits for them.

use std::ops::Range;
use std::sync::Arc;

use cuvet_engine::{InstrContext, Mask};
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, is_shared};
use cuvet_ir::bulk::{BulkCopy, Direction, TensorMap, Transfer};
use cuvet_ir::{Access, Order, Proxy, Scope, Space, ThreadId, WARP_SIZE};
use cuvet_report::Rule;
use smallvec::SmallVec;

use super::describe::label;
use super::history::{Kind, Sector, Touch};
use super::thread_set::Actor;
use super::{Cluster, Memory, RaceCheck};
use crate::fast_pass::SUSPECT_BYTES;
use crate::log::RawFinding;
use crate::order::{Actors, Operation, ProxyFences, State};
use crate::roles::Role;
use crate::suppress::Reach;

const READ: Kind = Kind::Read { role: Role::Data, sure_of: None };
const UPDATE: Kind = Kind::Atomic { is_heeded: false };

/// One lane's operation, or one warpgroup's.
#[derive(Clone, Copy)]
struct Issue<'a, 'm, 'launch> {
    cx: &'a InstrContext<'m, 'launch>,
    lane: usize,
    actor: Actor<'a>,
    /// The thread whose state the actor has. A product's actor only stands for its warpgroup.
    issuer: ThreadId,
    fences: &'a ProxyFences,
}

impl Issue<'_, '_, '_> {
    fn touch(&self, kind: Kind, operation: Option<Operation>, proxy: Proxy) -> Touch {
        let order = if kind == UPDATE { Order::Relaxed(Scope::Device) } else { Order::Weak };
        Touch {
            point: self.cx.point(),
            caller: self.cx.caller(),
            bytes: 0xf,
            kind,
            order,
            operation,
            proxy,
            is_completion: false,
        }
    }
}

impl RaceCheck<'_> {
    pub(super) fn bulk_copy(
        &self,
        (global, fences): (&mut Memory, &ProxyFences),
        cluster: &mut Cluster,
        cx: &InstrContext,
        who: Actors,
        copy: BulkCopy,
    ) {
        for (lane, transfer) in who.lanes.iter().filter_map(|lane| Some((lane, cx.transfer(lane)?))) {
            let (who, rank, issuer) = (who.only(Mask::only(lane)), cx.rank() as usize, cx.thread(lane));
            let state = &cluster.blocks[rank].states(who)[0].1;
            let issue = Issue { cx, lane, actor: Actor { thread: issuer, time: who.time, state }, issuer, fences };
            let map = cx.request(lane).other_address();
            if copy.has_tensor_map() {
                let bytes = map..map.saturating_add(4 * TensorMap::WORDS as u64);
                self.span((global, cluster), issue, issue.touch(READ, None, Proxy::TensorMap), bytes);
            }
            self.move_bytes((global, cluster), issue, copy, &transfer);
            if copy.direction == Direction::Store && self.clusters.contains(&who.cluster) {
                cluster.remote.store(cx, lane, who.time);
            }
            for &barrier in &transfer.barriers {
                // Libraries put no proxy fence after `mbarrier.init`, so this counts as the thread's own update.
                let completion = Touch { is_completion: true, ..issue.touch(UPDATE, None, Proxy::Generic) };
                self.span((global, cluster), issue, completion, barrier..barrier + 8);
                let Some(value) = cx.peek(barrier) else { continue };
                let access = Access { order: Order::Release(Scope::Cluster), ..Access::new(Space::Shared, 8, 0) };
                let how = (&access, Some(Operation::Transfer(barrier as u32)));
                let counts = |_| [0, 0, transfer.bytes.wrapping_neg()];
                cluster.shared.flags.update_mbarrier(&cluster.blocks[rank], who, how, (barrier, value), counts);
                if self.clusters.contains(&who.cluster) {
                    cluster.remote.access(self.log, cx, who, state, rank_of(barrier), barrier);
                }
            }
        }
    }

    fn move_bytes(
        &self,
        (global, cluster): (&mut Memory, &mut Cluster),
        issue: Issue,
        copy: BulkCopy,
        transfer: &Transfer,
    ) {
        // Each block of a multicast learns from its own mbarrier, and any of those shows that the source has been read.
        let told = |address: u64| {
            let barriers = || transfer.barriers.iter();
            let own = barriers().find(|&&barrier| rank_of(barrier) == rank_of(address)).or(barriers().next());
            own.map(|&barrier| Operation::Transfer(barrier as u32))
        };
        let own_block = u64::from(issue.cx.rank()) << CLUSTER_RANK_SHIFT;
        let read = issue.touch(READ, told(own_block).or(Some(Operation::StoreRead)), Proxy::Async);
        transfer.sources().into_iter().for_each(|bytes| self.span((global, cluster), issue, read, bytes));
        if copy.direction == Direction::Store && copy.reduction.is_none() {
            // Stores of equal values are no race, so these keep theirs.
            for piece in transfer.pieces.iter().filter(|piece| self.batch.may_hold(piece.to, piece.to)) {
                let (words, end) =
                    (piece.from.and_then(|from| issue.cx.peek::<4>(from)), piece.to + u64::from(piece.bytes));
                for (index, start) in (piece.to..end).step_by(4).enumerate() {
                    let kind = Kind::Write(words.map(|words| words[index]));
                    let write = issue.touch(kind, Some(Operation::StoreWrite), Proxy::Async);
                    self.span((global, cluster), issue, write, start..end.min(start + 4));
                }
            }
            return;
        }
        for bytes in transfer.destinations() {
            let kind = if copy.reduction.is_some() { UPDATE } else { Kind::Write(None) };
            let write = issue.touch(kind, told(bytes.start).or(Some(Operation::StoreWrite)), Proxy::Async);
            self.span((global, cluster), issue, write, bytes);
        }
    }

    pub(super) fn product(&self, fences: &ProxyFences, cluster: &mut Cluster, cx: &InstrContext, who: Actors) {
        for warpgroup in who.lanes.warpgroups().filter(|_| self.clusters.contains(&who.cluster)) {
            let thread = who.only(warpgroup).warpgroup_leader();
            // Warps that know the same need only one look at `B` between them.
            let mut seen: SmallVec<[_; 4]> = SmallVec::new();
            for (warp, lanes) in warpgroup.warps() {
                let (lane, who) = (warp * WARP_SIZE, who.only(Mask::in_warp(warp, lanes)));
                let (Some((a, b)), block) = (cx.tiles(lane), &cluster.blocks[cx.rank() as usize]) else { return };
                let past: Arc<State> = Arc::new(block.past(who));
                let common = match &block.states(who)[..] {
                    [(_, only)] => only.clone(),
                    _ => past.clone(),
                };
                let key = (Arc::as_ptr(&common), b);
                let b = (!seen.iter().any(|(_, seen)| *seen == key)).then_some(b);
                for (tile, state) in [(a, &past), (b, &common)] {
                    let actor = Actor { thread, time: who.time, state };
                    let issue = Issue { cx, lane, actor, issuer: cx.thread(lane), fences };
                    let read = issue.touch(READ, Some(Operation::Product), Proxy::Async);
                    for bytes in tile.into_iter().flat_map(|tile| tile.ranges(cx.rank())) {
                        self.span_of(&mut cluster.shared, issue, read, bytes);
                    }
                }
                seen.push((common, key));
            }
        }
    }

    fn span(&self, (global, cluster): (&mut Memory, &mut Cluster), issue: Issue, touch: Touch, bytes: Range<u64>) {
        if !is_shared(bytes.start) {
            if self.batch.may_hold(bytes.start, bytes.end) {
                self.span_of(global, issue, touch, bytes);
            }
        } else if cluster.index.is_some_and(|index| self.clusters.contains(&index)) {
            self.span_of(&mut cluster.shared, issue, touch, bytes);
        }
    }

    fn span_of(&self, memory: &mut Memory, issue: Issue, touch: Touch, bytes: Range<u64>) {
        let is_watched = |piece: &u64| is_shared(bytes.start) || self.batch.pieces.contains(piece);
        for piece in (bytes.start / SUSPECT_BYTES..bytes.end.div_ceil(SUSPECT_BYTES)).filter(is_watched) {
            let (sector, first) = (memory.sectors.entry(piece).or_default(), piece * SUSPECT_BYTES);
            let (start, end) = (bytes.start.max(first), bytes.end.min(first.saturating_add(SUSPECT_BYTES)));
            if end - start == SUSPECT_BYTES && !sector.is_split {
                self.touch_word(sector, issue, touch, first);
                continue;
            }
            sector.split();
            for word in (start & !3..end).step_by(4) {
                let bytes = (0..4).filter(|byte| (start..end).contains(&(word + byte))).map(|byte| 1 << byte).sum();
                self.touch_word(sector, issue, Touch { bytes, ..touch }, word);
            }
        }
    }

    fn touch_word(&self, sector: &mut Sector, issue: Issue, new: Touch, word: u64) {
        let (history, space) = (sector.word(word), if is_shared(word) { Space::Shared } else { Space::Global });
        let is_unfenced = |(old, write): &(&Touch, _)| {
            old.bytes & new.bytes != 0
                && !issue.fences.separate(*write, (issue.issuer, issue.actor.state), new.proxy, space)
        };
        let unfenced = history.ordinary_writes().filter(|_| new.proxy != Proxy::Generic).find(is_unfenced);
        let mut unfenced = unfenced.map(|(old, (thread, _))| (*old, thread));
        for old in history.touch(new, issue.actor, &|block| self.context.launch.cluster_of(block)) {
            if let Some(race) = self.judge(sector, true, &old, &new, issue.actor, word) {
                unfenced = unfenced.filter(|_| !race.is_error());
                self.report(issue.cx, issue.lane, &race, word, None);
            }
        }
        if let Some((old, writer)) = unfenced {
            self.report_unfenced(issue, &new, (&old, writer), word);
        }
    }

    fn report_unfenced(&self, issue: Issue, new: &Touch, (old, writer): (&Touch, ThreadId), word: u64) {
        self.log.add(Rule::ProxyFence, issue.cx, issue.lane, old.point.index.into(), || {
            let user = if new.operation == Some(Operation::Product) { "a wgmma" } else { "a bulk copy" };
            let (what, fence) = match (new.proxy, is_shared(word)) {
                (Proxy::TensorMap, _) => ("a tensor map", "fence.proxy.tensormap::generic.acquire"),
                (_, true) => ("shared memory", "fence.proxy.async"),
                (_, false) => ("global memory", "fence.proxy.async"),
            };
            let verb = if new.writes() { "overwrite" } else { "read" };
            let what = format!("writes {what} and has {user} {verb} it, with no {fence} between");
            let (site, own) = (issue.cx.site(issue.lane), label(self.context, new, issue.issuer));
            let mut raw = RawFinding::new(Rule::ProxyFence, what, site, own)
                .and(old.site(writer), label(self.context, old, writer));
            if new.proxy == Proxy::TensorMap {
                raw.advice =
                    Some(format!("put {fence} in the thread that starts the copy, after the map has been released"));
                return raw.about(word);
            }
            // `cuda::memcpy_async` makes such copies with no fence, so programs that follow its rules have them.
            raw.is_warning = new.writes() || !is_shared(word);
            if raw.is_warning { raw.about(word).suppressible(Reach::InnermostLine) } else { raw }
        });
    }
}

fn rank_of(address: u64) -> u32 {
    address as u32 >> CLUSTER_RANK_SHIFT
}
