//! synccheck, for barriers and warp operations: whether the right threads come to them.

use cuvet_engine::{CodePoint, InstrContext, Mask, Site};
use cuvet_ir::{BarrierKind, Function, Op, Space, WarpOp};
use cuvet_report::{Gap, Reason, Rule};
use smallvec::SmallVec;

use super::{ClusterState, FastPass};
use crate::LaunchContext;
use crate::log::{RawFinding, access_of};
use crate::suppress::Reach;

#[derive(Default)]
pub(super) struct SyncCheck {
    /// The first threads to have reached each barrier that is for the whole block.
    waiting: SmallVec<[(u32, Arrival); 1]>,
    /// That of the last warp operation whose lanes were not all at hand.
    last_mask: u32,
    /// The last store of each of the block's groups, by its first thread.
    last_stores: SmallVec<[(u32, CodePoint, Mask); 4]>,
}

struct Arrival {
    point: CodePoint,
    caller: Option<CodePoint>,
    site: Option<Site>,
    /// How many have come so far.
    threads: u32,
}

impl SyncCheck {
    #[inline]
    pub(super) fn note_store(&mut self, cx: &InstrContext) {
        let (first, lanes) = (cx.thread(0).thread, cx.lanes());
        if let [(group, point, stored)] = &mut self.last_stores[..]
            && (*group, *stored) == (first, lanes)
        {
            return *point = cx.point();
        }
        self.last_stores.retain(|(group, _, stored)| {
            *group != first || {
                *stored -= lanes;
                !stored.is_empty()
            }
        });
        self.last_stores.push((first, cx.point(), lanes));
    }
}

/// Whether `to` can be reached from `from`.
fn leads_to(function: &Function, from: u32, to: u32) -> bool {
    let (mut seen, mut pending) = (vec![false; function.code.len()], vec![from]);
    while let Some(index) = pending.pop() {
        let Some(instr) =
            function.code.get(index as usize).filter(|_| !std::mem::replace(&mut seen[index as usize], true))
        else {
            continue;
        };
        pending.extend(instr.successors(index));
    }
    seen[to as usize]
}

/// Whether shared memory is touched in the basic block that leads to `last`.
fn touches_shared_before(function: &Function, last: u32) -> bool {
    let is_target =
        |index: u32| function.code.iter().flat_map(|instr| instr.op.targets()).any(|label| label.0 == index);
    let starts_block =
        |&index: &u32| index == 0 || function.code[index as usize - 1].op.ends_basic_block() || is_target(index);
    let block = &function.code[(0..=last).rfind(starts_block).unwrap_or(0) as usize..=last as usize];
    block.iter().filter_map(|instr| access_of(&instr.op)).any(|(access, _)| access.space == Space::Shared)
}

/// Whether threads really skipped a barrier. An optimiser may merge the store of threads that return early with one
/// beyond the barrier, and its line table then gives that store no line. With no line table it is known only where
/// the threads go on to shared memory, which is what the barrier is for.
pub(super) fn is_real_skip(context: &LaunchContext, raw: &RawFinding) -> bool {
    if context.lines.has_line_tables() {
        return raw.sites.iter().all(|(site, _)| !context.lines.stack(site).is_empty());
    }
    let store = raw.sites[1].0.stack[0];
    let is_real = touches_shared_before(&context.kernel.program().functions[store.function.0 as usize], store.index);
    if !is_real {
        let why = format!(
            "it {}, unless they only return early; to tell which, build it under `cuvet build` or with `-lineinfo`",
            raw.what
        );
        context.tally.drop_check(Gap::new(Reason::Undecided, context.name, why).at(context.launch_location()));
    }
    is_real
}

impl FastPass<'_> {
    /// The barrier's number, if every thread of the block has to come to this very instruction.
    fn whole_block_barrier(&self, cx: &InstrContext) -> Option<u32> {
        let lane = cx.lanes().first();
        let is_for_all = [0, self.context.launch.block.count()].contains(&cx.source(1, lane).into());
        (is_for_all && cx.instr().op != Op::Barrier(BarrierKind::Arrive)).then(|| cx.source(0, lane))
    }

    pub(super) fn arrive(&self, notes: &mut ClusterState, cx: &mut InstrContext) {
        let Some(barrier) = self.whole_block_barrier(cx) else { return };
        let (synccheck, lane) = (&mut notes.synccheck[cx.rank() as usize], cx.lanes().first());
        let threads = cx.lanes().count();
        let Some((_, first)) = synccheck.waiting.iter_mut().find(|(number, _)| *number == barrier) else {
            let is_alone = u64::from(cx.lanes().count()) == self.context.launch.block.count();
            let site = (!is_alone).then(|| cx.site(lane));
            return synccheck
                .waiting
                .push((barrier, Arrival { point: cx.point(), caller: cx.caller(), site, threads }));
        };
        first.threads += threads;
        let is_aligned = |point| self.context.kernel.origin(point).attributes.is_aligned;
        let is_elsewhere = (first.point, first.caller) != (cx.point(), cx.caller());
        // Code that gives each warp a role of its own does this on purpose, in assembly and with a thread count.
        if let Some(site) = first
            .site
            .as_ref()
            .filter(|_| is_elsewhere && is_aligned(first.point) && is_aligned(cx.point()) && cx.source(1, lane) == 0)
        {
            self.log.add(Rule::DivergentBarrier, cx, lane, first.point.index.into(), || {
                RawFinding::new(
                    Rule::DivergentBarrier,
                    "has threads of one block at different barriers",
                    site.clone(),
                    "some wait here",
                )
                .and(cx.site(lane), "and others here")
                .note(format!("{} is at the other", self.context.who(cx.thread(lane))))
                .suppressible(Reach::OneCall)
            });
        }
    }

    pub(super) fn leave_barrier(&self, notes: &mut ClusterState, cx: &InstrContext) {
        let rank = cx.rank() as usize;
        let synccheck = &mut notes.synccheck[rank];
        // Only the first group to leave finds it so. The operands are gone by now, so any barrier may be the one.
        let Some(position) = synccheck.waiting.iter().position(|(_, first)| first.point == cx.point()) else {
            return;
        };
        let (_, arrival) = synccheck.waiting.swap_remove(position);
        let lacks_threads = u64::from(arrival.threads) < self.context.launch.block.count();
        if lacks_threads {
            self.check_absent(Rule::DivergentBarrier, synccheck, cx, |_, lanes| lanes);
        }
        synccheck.last_stores.clear();
        // Threads that only arrive have gone on, and what they did since is not ordered.
        if !(lacks_threads && self.has_arrivals) {
            self.next_phase(&mut notes.blocks[rank]);
        }
    }

    /// Threads that return early hold nobody up. But one that ran code which lies beyond the meeting has skipped it.
    fn check_absent(&self, rule: Rule, synccheck: &SyncCheck, cx: &InstrContext, expected: impl Fn(u32, Mask) -> Mask) {
        let (here, lane) = (cx.point(), cx.lanes().first());
        let function = &self.context.kernel.program().functions[here.function.0 as usize];
        let mut beyond = synccheck
            .last_stores
            .iter()
            .filter(|(_, store, _)| store.function == here.function && store.index > here.index);
        let skipped = beyond.find(|&&(group, store, lanes)| {
            !expected(group, lanes).is_empty()
                && leads_to(function, here.index, store.index)
                && !leads_to(function, store.index, here.index)
        });
        let Some(&(group, store, lanes)) = skipped else { return };
        let mut other = cx.site(lane);
        (other.stack[0], other.thread.thread) = (store, group + expected(group, lanes).first() as u32);
        self.skips.add(rule, cx, lane, 0, || {
            let what = if rule == Rule::WarpMask {
                "has lanes that skip a warp operation whose mask names them"
            } else {
                "has threads that skip a barrier"
            };
            let note = format!("{} is one of those that skip it", self.context.who(other.thread));
            RawFinding::new(rule, what, cx.site(lane), "some wait here")
                .and(other, "others go straight on to here")
                .note(note)
                .suppressible(Reach::OneCall)
        });
    }

    pub(super) fn check_mask(&self, notes: &mut ClusterState, cx: &mut InstrContext) {
        let live = cx.live();
        for (members, lanes) in cx.split(0) {
            let named = lanes.whole_warps() & Mask::in_every_warp(members);
            if !(lanes - named).is_empty() {
                let lane = (lanes - named).first();
                self.log.add(Rule::WarpMask, cx, lane, 0, || {
                    let label = format!("the mask is {members:#010x}, and this is lane {}", lane % 32);
                    RawFinding::new(
                        Rule::WarpMask,
                        "calls a warp operation from a lane that its mask leaves out",
                        cx.site(lane),
                        label,
                    )
                });
            }
            if named == lanes && members == u32::MAX {
                continue;
            }
            notes.synccheck[cx.rank() as usize].last_mask = members;
            if let Op::SyncedWarp(WarpOp::Shuffle(mode)) = cx.instr().op {
                let source = |lane: usize| mode.source(lane as u32 % 32, cx.source(2, lane), cx.source(3, lane));
                let is_absent =
                    |lane: usize| source(lane).is_some_and(|from| (members & live.warp_of(lane)) >> from & 1 == 0);
                // Lanes that are elsewhere may yet exit.
                self.suspect_read(!((named & live) - cx.lanes()).is_empty() || lanes.iter().any(is_absent));
            }
        }
    }

    pub(super) fn leave_warp_operation(&self, notes: &mut ClusterState, cx: &InstrContext) {
        let (synccheck, lane) = (&mut notes.synccheck[cx.rank() as usize], cx.lanes().first());
        if cx.is_stranded() {
            self.log.add(Rule::WarpMask, cx, lane, 1, || {
                let what = "waits in a warp operation for lanes that never call it with that mask";
                RawFinding::new(
                    Rule::WarpMask,
                    what,
                    cx.site(lane),
                    format!("only lanes {:#010x} come", cx.lanes().warp_of(lane)),
                )
            });
        } else if let members @ 1.. = std::mem::take(&mut synccheck.last_mask) {
            let (first, exited) = (cx.thread(0).thread, Mask::in_warp(lane / 32, members) - cx.live());
            if !exited.is_empty() {
                self.check_absent(Rule::WarpMask, synccheck, cx, |group, lanes| {
                    if group == first { lanes & exited } else { Mask::NONE }
                });
            }
        }
    }
}
