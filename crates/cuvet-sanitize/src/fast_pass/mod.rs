//! Watches the real run of a launch, at little cost.
//!
//! It is one observer that does memcheck and synccheck, filters races by epochs, and gathers the launch's footprint. It
//! runs on all host threads in no fixed order, so of races and uninitialized reads it can only raise suspicions.

mod asynchronous;
mod blocks;
mod epoch_pages;
mod epochs;
mod footprint;
mod memcheck;
mod suspects;
mod synccheck;
mod textures;
mod warp_epochs;
mod warpgroups;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_device::memory::Heaps;
use cuvet_engine::{InstrContext, Observer};
use cuvet_ir::bulk::Direction;
use cuvet_ir::{BarrierKind, Function, Instr, Op, Space};
use cuvet_report::{Finding, Limits};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::log::{Log, access_of};
use crate::provenance::{Bounds, Plan, Source};
use crate::shadow::AllocationShadow;
use crate::{LaunchContext, undefined};
use blocks::BlockNotes;
pub(crate) use epoch_pages::ShadowEpochs;
use epochs::AccessKind;
pub(crate) use footprint::Accesses;
use footprint::{Footprint, LocalFootprint};
use memcheck::Touched;
pub(crate) use suspects::{Batch, SUSPECT_BYTES, Suspects};
use synccheck::SyncCheck;
use textures::{UnwrittenTextures, unwritten_textures};
use warpgroups::Warpgroups;

/// Stamps have 30 bits for a number. Each launch starts in the lower half of them, and all stamps are dropped
/// when that is used up.
const ERA: u64 = 1 << 29;

pub struct FastPass<'a> {
    context: &'a LaunchContext<'a>,
    plan: Arc<Plan>,
    /// By function and instruction.
    bounds: Vec<Vec<Option<Arc<Bounds>>>>,
    heaps: Option<Arc<Heaps>>,
    touches: Vec<GlobalTouch>,
    textures: UnwrittenTextures,
    warpgroups: Warpgroups,
    /// Whether it has asynchronous copies, and barriers at which some threads only arrive.
    has_copies: bool,
    has_arrivals: bool,
    era: u64,
    first_stamp: u32,
    footprint: Footprint<'a>,
    log: Log,
    /// Threads that seem to have skipped a barrier or a warp operation.
    skips: Log,
    reads_uninitialized: AtomicBool,
    gathered: Arc<Mutex<Gathered>>,
}

/// What one instruction does to global memory.
struct GlobalTouch {
    /// The addresses that it stays within, if those are known.
    within: Option<Range<u64>>,
    kind: AccessKind,
    bytes: u8,
    is_selective: bool,
}

#[derive(Default)]
struct Gathered {
    touched: FxHashMap<u64, Arc<Touched>>,
    suspects: Suspects,
}

/// What one host thread keeps for the cluster that it is running.
struct ClusterState {
    /// By rank.
    blocks: Vec<BlockNotes>,
    synccheck: Vec<SyncCheck>,
    touched: Vec<Arc<Touched>>,
    footprint: LocalFootprint,
    suspects: Suspects,
    limits: Limits,
    gathered: Arc<Mutex<Gathered>>,
}

impl Drop for ClusterState {
    fn drop(&mut self) {
        self.gathered.lock().suspects.absorb(std::mem::take(&mut self.suspects), &self.limits);
    }
}

/// What the fast pass leaves for the replays and the process's shadow.
pub struct Suspicions {
    pub(crate) plan: Arc<Plan>,
    pub(crate) written: Vec<Arc<AllocationShadow>>,
    pub(crate) accesses: Accesses,
    pub(crate) races: Suspects,
    /// A value was read that nothing had written.
    pub reads_uninitialized: bool,
}

impl Suspicions {
    /// The first address of each allocation that the launch touched.
    pub fn touched(&self) -> impl Iterator<Item = u64> {
        self.written.iter().map(|shadow| shadow.range.start)
    }
}

impl<'a> FastPass<'a> {
    pub fn new(context: &'a LaunchContext<'a>) -> Self {
        let (plan, functions) = (context.plans.of(context), &context.kernel.program().functions);
        let mut touches = Vec::new();
        let mut bounds_in = |(function, facts): (&Function, &Vec<crate::provenance::Facts>)| {
            let mut known: Vec<(Source, Option<Arc<Bounds>>)> = Vec::new();
            let each = function.code.iter().zip(facts).map(|(instr, facts)| {
                let bounds = facts.source.and_then(|source| {
                    if known.iter().all(|known| known.0 != source) {
                        known.push((source, context.bounds_of(function, source).map(Arc::new)));
                    }
                    known.iter().find(|known| known.0 == source)?.1.clone()
                });
                if let Some((access, _)) = access_of(&instr.op).filter(|(access, _)| access.space.address_words() == 2)
                {
                    let (within, kind) =
                        (bounds.as_ref().map(|bounds| bounds.range.clone()), AccessKind::of(&instr.op));
                    touches.push(GlobalTouch { within, kind, bytes: access.bytes, is_selective: facts.is_selective });
                }
                if let Op::Bulk(copy) = instr.op {
                    let stores = copy.direction == Direction::Store;
                    let kinds = [AccessKind::Read].into_iter().chain(stores.then(|| asynchronous::kind_of_write(copy)));
                    touches.extend(kinds.map(|kind| GlobalTouch {
                        within: None,
                        kind,
                        bytes: 16,
                        is_selective: false,
                    }));
                }
                bounds
            });
            each.collect()
        };
        let bounds = functions.iter().zip(plan.iter()).map(&mut bounds_in).collect();
        let any = |is: &dyn Fn(&Op) -> bool| functions.iter().flat_map(|one| &one.code).any(|instr| is(&instr.op));
        let first = context.shadow.take_numbers(2);
        FastPass {
            context,
            bounds,
            heaps: context.launch.memory.heaps(),
            touches,
            textures: if any(&|op| matches!(op, Op::Texture(_))) {
                unwritten_textures(context)
            } else {
                FxHashMap::default()
            },
            warpgroups: Warpgroups::new(context),
            has_copies: any(&|op| AccessKind::of(op) == AccessKind::CopyWrite),
            has_arrivals: any(&|op| *op == Op::Barrier(BarrierKind::Arrive)),
            era: first / ERA,
            first_stamp: ((first % ERA + 1) << 2) as u32,
            footprint: Footprint::new(context, plan.clone()),
            plan,
            log: Log::default(),
            skips: Log::default(),
            reads_uninitialized: AtomicBool::new(false),
            gathered: Arc::default(),
        }
    }

    pub fn finish(self) -> (Vec<Finding>, Suspicions) {
        let Gathered { touched, suspects } = std::mem::take(&mut *self.gathered.lock());
        self.note_stores(touched.values().map(|touched| touched.shadow.clone()));
        let suspicions = Suspicions {
            plan: self.plan,
            written: touched.into_values().map(|touched| touched.shadow.clone()).collect(),
            accesses: self.footprint.finish(),
            races: suspects,
            reads_uninitialized: self.reads_uninitialized.load(Relaxed),
        };
        self.skips.retain(|raw| synccheck::is_real_skip(self.context, raw));
        self.log.absorb(Arc::into_inner(self.warpgroups.log).expect("no block outlives its launch"));
        ([self.log, self.skips].into_iter().flat_map(|log| log.findings(self.context)).collect(), suspicions)
    }

    fn touches_of(&self, allocation: &Range<u64>) -> impl Iterator<Item = &GlobalTouch> {
        let overlaps =
            |within: &Range<u64>| within.start < allocation.end && allocation.start < within.end.max(within.start + 1);
        self.touches.iter().filter(move |touch| touch.within.as_ref().is_none_or(overlaps))
    }

    fn may_race_in(&self, allocation: &Range<u64>) -> bool {
        let touches = || self.touches_of(allocation);
        touches().any(|touch| touch.kind.writes()) && touches().any(|touch| touch.kind != AccessKind::Atomic)
    }

    /// Tells each allocation how the kernel may write it. A list to which no thread has added is only among the arguments.
    fn note_stores(&self, touched: impl Iterator<Item = Arc<AllocationShadow>>) {
        let is_selective = self.touches.iter().any(|touch| touch.is_selective && touch.kind.writes());
        let arguments = if is_selective { self.context.launch.parameters.as_chunks().0 } else { &[] };
        let passed = arguments.iter().filter_map(|&word| self.context.shadow.shadow_at(u64::from_le_bytes(word)));
        for shadow in touched.chain(passed).filter(|shadow| !shadow.is_all_written()) {
            let stores = self.touches_of(&shadow.range).filter(|touch| touch.kind.writes());
            stores.for_each(|store| shadow.note_store(store.bytes.into(), store.is_selective));
        }
    }

    #[inline(always)]
    fn suspect_read(&self, is_uninitialized: bool) {
        if is_uninitialized && !self.reads_uninitialized.load(Relaxed) {
            self.reads_uninitialized.store(true, Relaxed);
        }
    }

    fn new_notes(&self) -> ClusterState {
        let ranks = 0..self.context.launch.cluster.map_or(1, |cluster| cluster.count());
        ClusterState {
            blocks: ranks.clone().map(|_| BlockNotes::default()).collect(),
            synccheck: ranks.map(|_| SyncCheck::default()).collect(),
            touched: Vec::new(),
            footprint: self.footprint.local(),
            suspects: Suspects::default(),
            limits: *self.context.limits(),
            gathered: self.gathered.clone(),
        }
    }
}

impl LaunchContext<'_> {
    fn bounds_of(&self, function: &Function, source: Source) -> Option<Bounds> {
        match source {
            Source::Parameter(offset) => {
                let range = self.launch.memory.find(self.argument(offset)?)?.bounds();
                Some(Bounds { range, space: Space::Global, name: "the allocation that its pointer came from".into() })
            }
            Source::Object(index) => {
                let object = &function.object_uses[index].object;
                Bounds::of_object(self, object, 0).filter(|_| object.frame.is_none())
            }
        }
    }
}

impl Observer for FastPass<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        self.warpgroups.watches(instr) || self.checks(instr)
    }

    fn watches_results(&self, instr: &Instr) -> bool {
        matches!(instr.op, Op::Barrier(_) | Op::SyncedWarp(_))
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let notes = &mut *cx.observer_state(|| self.new_notes());
        self.enter_block(notes, cx);
        if self.warpgroups.watches(cx.instr()) {
            self.warpgroups.before(&mut notes.blocks[cx.rank() as usize].warps, cx);
            if !self.checks(cx.instr()) {
                return;
            }
        }
        self.check(notes, cx);
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        match cx.instr().op {
            Op::Barrier(_) => self.leave_barrier(&mut cx.observer_state(|| self.new_notes()), cx),
            Op::SyncedWarp(_) => self.leave_warp_operation(&mut cx.observer_state(|| self.new_notes()), cx),
            _ => {}
        }
    }
}

impl FastPass<'_> {
    fn checks(&self, instr: &Instr) -> bool {
        match &instr.op {
            Op::Pure(op) => op.divisor_words() > 0,
            Op::Barrier(_) | Op::SyncedWarp(_) | Op::Async(_) | Op::Bulk(_) | Op::WarpgroupMma(_) => true,
            Op::Texture(_) if !self.textures.is_empty() => Footprint::watches(instr),
            _ if Footprint::watches(instr) => self.footprint.is_needed(),
            op => access_of(op)
                .is_some_and(|(access, _)| !matches!(access.space, Space::Param | Space::Constant | Space::Table(_))),
        }
    }

    #[inline(always)]
    fn check(&self, notes: &mut ClusterState, cx: &mut InstrContext) {
        match &cx.instr().op {
            Op::Pure(_) => undefined::check_divisor(&self.log, cx),
            Op::Barrier(_) => self.arrive(notes, cx),
            Op::SyncedWarp(_) => {
                self.check_mask(notes, cx);
                self.follow_warps(&mut notes.blocks[cx.rank() as usize], cx);
            }
            Op::Async(_) => self.follow_warps(&mut notes.blocks[cx.rank() as usize], cx),
            &Op::Bulk(copy) => self.bulk_copy(notes, cx, copy),
            Op::WarpgroupMma(_) => self.product(notes, cx),
            &Op::Texture(op) if !self.textures.is_empty() => {
                self.check_texels(cx, op);
                if self.footprint.is_needed() {
                    self.footprint.before(&mut notes.footprint, cx);
                }
            }
            _ if Footprint::watches(cx.instr()) => self.footprint.before(&mut notes.footprint, cx),
            _ => self.access(notes, cx),
        }
    }
}
