//! Watches a kernel that launches children, for the accesses that are not ordered before each launch.
//!
//! A child sees all that happens before the call that launches it, by the rules that hold between threads. It may run
//! beside the rest of its parent. The shadow holds what is gathered here against each descendant's footprint.

use cuvet_device::CallId;
use cuvet_engine::{CodePoint, InstrContext, Mask, Observer};
use cuvet_ir::address_map::{HEAP, PRIVATE, SHARED_WINDOW, is_shared};
use cuvet_ir::{Access, BarrierKind, Function, Instr, Op, Order, Space, ThreadId};
use cuvet_report::Limit;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;

use super::{arrive, use_flag};
use crate::LaunchContext;
use crate::log::access_of;
use crate::order::{Actors, BlockOrder, ClusterBarrier, Flags};
use crate::provenance::Plan;
use crate::shadow::{ParentLog, Role, Span, SpanUse};

/// For a run on one host thread.
pub struct ParentWatch<'a> {
    context: &'a LaunchContext<'a>,
    plan: Arc<Plan>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    /// Counts the instructions that are watched.
    time: u64,
    flags: Flags,
    log: ParentLog,
    site_numbers: FxHashMap<(CodePoint, Option<CodePoint>), u32>,
    /// How many calls that issue work each thread has made.
    counts: FxHashMap<ThreadId, u32>,
    is_full: bool,
}

#[derive(Default)]
struct Cluster {
    index: Option<u64>,
    /// By rank.
    blocks: Vec<BlockOrder>,
    barrier: ClusterBarrier,
    /// Those in shared memory.
    flags: Flags,
}

impl<'a> ParentWatch<'a> {
    pub fn new(context: &'a LaunchContext<'a>) -> Self {
        Self { context, plan: context.plans.of(context), notes: Mutex::default() }
    }

    /// Leaves the log to the shadow, if there is a child that it matters to.
    pub fn finish(self) {
        let Notes { log, is_full, .. } = self.notes.into_inner();
        if log.calls.is_empty() {
            return;
        } else if is_full {
            self.context.drop_at_limit("the races with the children", Limit::ParentAccesses);
        }
        self.context.shadow.add_parent(self.context, log);
    }

    fn step(&self, cx: &mut InstrContext, act: impl FnOnce(&mut Notes, &mut Cluster, &mut InstrContext, Actors)) {
        let (launch, notes, first) = (self.context.launch, &mut *self.notes.lock(), cx.thread(0));
        let (cluster, index) = (&mut *cx.observer_state(Cluster::default), launch.cluster_of(first.block));
        if cluster.index != Some(index) {
            let blocks = (0..launch.cluster.map_or(1, |size| size.count())).map(|_| BlockOrder::default()).collect();
            *cluster = Cluster { index: Some(index), blocks, ..Cluster::default() };
        }
        notes.time += 1;
        let (block, first_thread, lanes) = (first.block, first.thread, cx.lanes());
        let who = Actors { block, cluster: index, first_thread, lanes, time: notes.time };
        act(notes, cluster, cx, who);
    }

    fn follow_flags(&self, notes: &mut Notes, cluster: &mut Cluster, cx: &InstrContext, who: Actors, access: &Access) {
        let block = &mut cluster.blocks[cx.rank() as usize];
        if [&notes.flags, &cluster.flags].iter().any(|flags| flags.may_concern(block, access)) {
            for (lane, address) in cx.lanes().iter().filter_map(|lane| Some((lane, cx.address(lane)?))) {
                let flags = if is_shared(address) { &mut cluster.flags } else { &mut notes.flags };
                use_flag(&self.plan, flags, block, cx, who.only(Mask::only(lane)), address);
            }
        }
    }

    fn record(&self, notes: &mut Notes, cx: &mut InstrContext, access: &Access) {
        let role = match (&cx.instr().op, access.order == Order::Weak) {
            (Op::Load(_), true) => Role::Read,
            (Op::Load(_), false) => Role::Poll,
            (Op::Store(_), true) => Role::Write,
            (Op::Store(_), false) => Role::Signal,
            _ => Role::Update,
        };
        let mut runs = Vec::new();
        cx.each_run(|run| runs.push(run));
        runs.retain(|run| !(SHARED_WINDOW..HEAP.start).contains(&run.address) && !PRIVATE.contains(&run.address));
        let Notes { log, site_numbers, time, is_full, .. } = notes;
        for run in runs {
            *is_full |= log.spans.len() as u64 >= self.context.limits().parent_accesses;
            if *is_full {
                return;
            }
            let site = *site_numbers.entry((cx.point(), cx.caller())).or_insert_with(|| {
                log.sites.push(cx.site(run.lane));
                log.sites.len() as u32 - 1
            });
            let stored = |lane: usize| cx.source(2, lane);
            let is_same = || (run.lane..run.lane + run.count).all(|lane| stored(lane) == stored(run.lane));
            let value = (role == Role::Write && access.bytes <= 4 && is_same()).then(|| stored(run.lane));
            let (address, first, bytes) = (run.address, cx.thread(run.lane), access.bytes);
            let span = Span { address, first, threads: run.count as u16, stride: run.stride as u8, bytes, role };
            // Whatever races with an earlier access of the same threads races with this one too.
            log.spans.insert(span, SpanUse { time: *time, value, site });
        }
    }
}

impl Observer for ParentWatch<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        match &instr.op {
            Op::Barrier(_) | Op::SyncedWarp(_) | Op::Fence(_) | Op::ClusterArrive { .. } | Op::ClusterWait => true,
            op => {
                let matters = |access: &Access| {
                    access.space.address_words() == 2 || access.space == Space::Shared && access.order != Order::Weak
                };
                op.issues_work() || access_of(op).is_some_and(|(access, _)| matters(access))
            }
        }
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        self.step(cx, |notes, cluster, cx, who| {
            let block = &mut cluster.blocks[cx.rank() as usize];
            match &cx.instr().op {
                Op::Barrier(_) | Op::SyncedWarp(_) => arrive(self.context.launch, block, cx, who),
                &Op::ClusterArrive { releases } => block.arrive_at_cluster(who, &mut cluster.barrier, releases),
                &Op::Fence(order) => block.fence(who, order),
                Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
                    if access.order != Order::Weak {
                        self.follow_flags(notes, cluster, cx, who, access);
                    }
                    self.record(notes, cx, access);
                }
                Op::System(_) => {
                    for (lanes, state) in block.states(who) {
                        for thread in lanes.iter().map(|lane| cx.thread(lane)) {
                            let count = notes.counts.entry(thread).or_default();
                            let call: CallId = (thread, std::mem::replace(count, *count + 1));
                            notes.log.calls.insert(call, (who.time, state.clone()));
                        }
                    }
                }
                _ => {}
            }
        });
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let (op, rank) = (&cx.instr().op, cx.rank() as usize);
        match op {
            Op::Barrier(BarrierKind::Arrive) => {}
            Op::Barrier(_) | Op::SyncedWarp(_) => self.step(cx, |_, cluster, _, who| cluster.blocks[rank].leave(who)),
            Op::ClusterWait => {
                self.step(cx, |_, cluster, _, who| cluster.blocks[rank].leave_cluster(who, &mut cluster.barrier));
            }
            _ => {}
        }
    }
}
