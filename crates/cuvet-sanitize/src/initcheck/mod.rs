//! initcheck: follows uninitialized bits and pointers through registers, calls and memory.
//!
//! This is bit-precise definedness tracking, as in Valgrind's Memcheck (Seward and Nethercote, 2005): a value may be
//! copied freely, and is reported where it is used. Each pointer also carries the bounds of its object. It is slow, so
//! it runs on the budgeted source level, and on a replay once the fast pass has seen a suspect read.

mod alignment;
mod asynchronous;
mod atomics;
mod calls;
mod frames;
mod matrix;
mod memory;
mod segments;
mod shared;
mod summaries;
mod texture;
mod values;
mod warp;

use std::sync::Arc;

use cuvet_engine::{CodePoint, InstrContext, Mask, Observer, Site};
use cuvet_ir::pure::AtomicOp;
use cuvet_ir::{Function, Instr, Op, Pure, Reg, Src, SystemCall, Update, ValueKind, VariableRole};
use cuvet_report::{Finding, Rule};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::log::{Log, RawFinding};
use crate::one_thread::OneThread;
use crate::partition::Partition;
use crate::provenance::{Bounds, Plan, Pointer};
use crate::shadow::{AllocationShadow, BitUpdates, MaskWord, Unwritten};
use crate::suppress::Reach;
use crate::{LaunchContext, undefined};
pub use alignment::Misalignment;
pub(crate) use frames::{variable_at, variables_in_frame};
pub(crate) use segments::{Segments, accesses_at_fixed_places};
use shared::SharedWords;
pub(crate) use shared::written_shared_bytes;

/// What is known of a word besides its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Meta {
    /// The bits that come from something unwritten.
    uninitialized: u32,
    /// Where those were first read: an index into the origins, or `NOT_YET_READ`.
    origin: u32,
    /// Whether they have been through arithmetic, and not merely moved.
    is_computed: bool,
    history: History,
    /// An index into the objects.
    pointer: Pointer<u32>,
}

/// How a word has come to be written only in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum History {
    Plain,
    /// Bitwise atomics have defined its other bits.
    Mask(BitUpdates),
    /// A compare-and-swap has carried those bytes along, so its loop compares them only with themselves.
    Swapped,
}

const NOT_YET_READ: u32 = u32::MAX;
const CLEAN: Meta =
    Meta { uninitialized: 0, origin: 0, is_computed: false, history: History::Plain, pointer: Pointer::No };
const UNINITIALIZED: Meta = Meta { uninitialized: u32::MAX, origin: NOT_YET_READ, ..CLEAN };

/// A word's lanes by what is known of them.
type Parts = SmallVec<[(Mask, Meta); 2]>;

struct Origin {
    rule: Rule,
    site: Site,
    address: Option<u64>,
}

/// For a replay on one host thread.
pub struct InitCheck<'a> {
    context: &'a LaunchContext<'a>,
    plan: Arc<Plan>,
    /// By function.
    segments: &'a [Segments],
    follows_global: bool,
    bit_updates: BitUpdates,
    misalignment: Option<Misalignment>,
    log: Log,
    latent: Log,
    launch: OneThread<LaunchNotes>,
}

#[derive(Default)]
struct LaunchNotes {
    origins: Vec<Origin>,
    origin_numbers: FxHashMap<(CodePoint, Option<CodePoint>, Rule), u32>,
    assembly_outputs: FxHashMap<cuvet_ir::FunctionId, FxHashMap<Reg, usize>>,
    objects: Vec<frames::Pointee>,
    object_numbers: FxHashMap<(Bounds, Option<(cuvet_ir::FunctionId, u32)>), u32>,
    /// The words of global memory that this run has stored to, where that changes what is known.
    global: FxHashMap<u64, Meta>,
    /// Whether any of them has held something unwritten.
    has_spread: bool,
    shadows: Vec<Arc<AllocationShadow>>,
    summaries: summaries::Summaries,
}

#[derive(Default)]
struct ClusterNotes {
    /// By rank.
    blocks: Vec<Option<u64>>,
    /// By rank and first thread.
    groups: Vec<((u32, u32), GroupNotes)>,
    /// By rank.
    shared: Vec<SharedWords>,
}

#[derive(Default)]
struct GroupNotes {
    /// By depth of call and register. A lane with no entry has not written the register.
    registers: Vec<Vec<Partition<Meta>>>,
    /// By word, from the top of the stack down.
    local: Vec<Partition<Meta>>,
    waiting: warp::Waiting,
}

impl GroupNotes {
    #[inline]
    fn register(&mut self, depth: u32, reg: Reg) -> &mut Partition<Meta> {
        grown_to(grown_to(&mut self.registers, depth as usize), reg.0 as usize)
    }

    /// What all of `lanes` have in a word of the stack, if that is the same.
    #[inline]
    fn stack_word(&self, index: usize, lanes: Mask) -> Option<Option<Meta>> {
        let Some(word) = self.local.get(index) else { return Some(None) };
        let is_absent = || word.iter().all(|(held, _)| (held & lanes).is_empty());
        word.common(lanes).map(|&meta| Some(meta)).or_else(|| is_absent().then_some(None))
    }

    #[inline]
    fn stack_word_mut(&mut self, index: usize) -> &mut Partition<Meta> {
        grown_to(&mut self.local, index)
    }

    /// For the next block, which can use the storage.
    fn clear(&mut self) {
        self.registers.iter_mut().take(1).flatten().chain(&mut self.local).for_each(Partition::clear);
        self.waiting = Default::default();
    }
}

#[inline]
fn grown_to<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}

/// One instruction, with all that the initcheck knows.
struct Step<'s, 'm, 'a, 'launch> {
    initcheck: &'s InitCheck<'s>,
    cx: &'s mut InstrContext<'m, 'launch>,
    function: &'a Function,
    launch: &'s mut LaunchNotes,
    group: &'s mut GroupNotes,
    shared: &'s mut Vec<SharedWords>,
}

#[derive(Default)]
pub struct InitCheckResult {
    pub findings: Vec<Finding>,
    /// Undefined behaviour that is an error only if optimisation changes the result.
    pub latent: Vec<Finding>,
    pub uninitialized: Unwritten,
}

pub(crate) fn is_exchange(update: &Update) -> bool {
    matches!(update.global, Pure::Atomic(AtomicOp::Exchange | AtomicOp::ExchangeLong | AtomicOp::ExchangeQuad))
}

impl<'a> InitCheck<'a> {
    /// Unless it `follows_global`, what global memory held before the launch counts as written.
    pub fn new(context: &'a LaunchContext<'a>, follows_global: bool) -> Self {
        let (plan, bit_updates) = (context.plans.of(context), atomics::bit_updates(context.kernel.program()));
        let segments = context.plans.segments.get_or_init(|| {
            let (functions, mut count) = (context.kernel.program().functions.iter().zip(plan.iter()).enumerate(), 0);
            functions
                .map(|(index, (function, facts))| segments::find(function, facts, index == 0, &mut count))
                .collect()
        });
        let (misalignment, log, latent, launch) = Default::default();
        InitCheck { context, plan, segments, follows_global, bit_updates, misalignment, log, latent, launch }
    }

    /// Also reports the accesses that would fail so in some layout which the variables' declarations allow.
    pub fn explaining(self, misalignment: Misalignment) -> Self {
        InitCheck { misalignment: Some(misalignment), ..self }
    }

    pub fn finish(self) -> InitCheckResult {
        let LaunchNotes { global, origins, .. } = self.launch.into_inner();
        let (mut left, mut places) = (Unwritten::default(), FxHashMap::default());
        for (word, Meta { uninitialized, origin, history, .. }) in
            global.into_iter().filter(|word| word.1.uninitialized != 0)
        {
            // Only a mask is kept bit by bit. In any other word, a byte with a written bit counts as written.
            let is_left = |bits: u8| if matches!(history, History::Mask(_)) { bits != 0 } else { bits == u8::MAX };
            left.bytes
                .extend((word..).zip(uninitialized.to_le_bytes()).filter(|byte| is_left(byte.1)).map(|byte| byte.0));
            if let History::Mask(updates) = history {
                let line =
                    || self.context.lines.shown(&origins.get(origin as usize)?.site).into_iter().next().map(Arc::new);
                let place = places.entry(origin).or_insert_with(line).clone();
                left.masks.push((word, MaskWord { uninitialized, updates, place }));
            }
        }
        let [findings, latent] = [self.log, self.latent].map(|log| log.findings(self.context));
        InitCheckResult { uninitialized: left, findings, latent }
    }

    fn step<R>(&self, cx: &mut InstrContext<'_, '_>, act: impl FnOnce(&mut Step) -> R) -> R {
        let ClusterNotes { blocks, groups, shared } = &mut *cx.observer_state(ClusterNotes::default);
        let (rank, first) = (cx.rank(), cx.thread(0));
        blocks.resize(blocks.len().max(rank as usize + 1), None);
        if blocks[rank as usize].replace(first.block).is_some_and(|earlier| earlier != first.block) {
            blocks.iter_mut().enumerate().for_each(|(other, block)| *block = block.filter(|_| other == rank as usize));
            groups.iter_mut().for_each(|(_, group)| group.clear());
            shared.clear();
        }
        let index = groups.iter().position(|group| group.0 == (rank, first.thread)).unwrap_or_else(|| {
            groups.push(((rank, first.thread), GroupNotes::default()));
            groups.len() - 1
        });
        let function = &self.context.kernel.program().functions[cx.point().function.0 as usize];
        let group = &mut groups[index].1;
        self.launch.with(|launch| act(&mut Step { initcheck: self, cx, function, launch, group, shared }))
    }
}

impl Observer for InitCheck<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        instr.guard.is_some() || !instr.dst.is_empty() || !instr.src.is_empty()
    }

    fn watches_results(&self, instr: &Instr) -> bool {
        matches!(instr.op, Op::SyncedWarp(_) | Op::Warp(_))
    }

    fn guard(&self, cx: &mut InstrContext<'_, '_>) {
        self.step(cx, |step| step.decide());
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        self.step(cx, |step| {
            if !step.enter_segment() {
                step.execute();
                step.leave_segment();
            }
        });
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        if let Op::SyncedWarp(op) | Op::Warp(op) = cx.instr().op {
            self.step(cx, |step| step.leave_warp_operation(op));
        }
    }
}

impl Step<'_, '_, '_, '_> {
    /// What all executing lanes share of a source, if they do and have written it.
    #[inline(always)]
    fn common(&self, src: Src) -> Option<Meta> {
        let Some(reg) = src.reg() else { return Some(CLEAN) };
        self.group.registers.get(self.cx.depth() as usize)?.get(reg.0 as usize)?.common(self.cx.lanes()).copied()
    }

    fn read(&mut self, src: Src, lanes: Mask) -> Parts {
        let Some(reg) = src.reg() else { return [(lanes, CLEAN)].into_iter().collect() };
        let register = self.group.register(self.cx.depth(), reg);
        if let Some(&meta) = register.common(lanes).filter(|_| !lanes.is_empty()) {
            return smallvec::smallvec![(lanes, meta)];
        }
        let parts = register.parts(lanes);
        parts.into_iter().map(|(lanes, meta)| (lanes, meta.unwrap_or_else(|| self.never_written(reg, lanes)))).collect()
    }

    fn never_written(&mut self, reg: Reg, lanes: Mask) -> Meta {
        // A temporary is only used where it was written, and ptxas reads registers whose values do not matter.
        let Some(variable) = self.function.variable_of(reg).filter(|_| !self.initcheck.context.is_sass) else {
            return CLEAN;
        };
        let uninitialized = match (variable.kind, variable.role) {
            (ValueKind::Predicate, _) => 1,
            (_, VariableRole::Register { bits: 16, .. }) => 0xffff,
            _ => u32::MAX,
        };
        let outputs = self.launch.assembly_outputs.entry(self.cx.point().function);
        let is_output = outputs.or_insert_with(|| frames::writers_in_assembly(self.function)).contains_key(&reg);
        let rule = if is_output { Rule::AsmConstraint } else { Rule::UninitializedLocal };
        // Nothing copies an assembly statement's output as it would padding.
        Meta { uninitialized, origin: self.origin(rule, lanes.first(), None), is_computed: is_output, ..CLEAN }
    }

    #[inline(always)]
    fn write(&mut self, reg: Reg, lanes: Mask, meta: Meta) {
        if meta.uninitialized != 0 {
            self.launch.summaries.discard();
        }
        self.group.register(self.cx.depth(), reg).set(lanes, meta);
    }

    fn origin(&mut self, rule: Rule, lane: usize, address: Option<u64>) -> u32 {
        let LaunchNotes { origins, origin_numbers, .. } = self.launch;
        *origin_numbers.entry((self.cx.point(), self.cx.caller(), rule)).or_insert_with(|| {
            origins.push(Origin { rule, site: self.cx.site(lane), address });
            origins.len() as u32 - 1
        })
    }

    /// `how` is such as "decides this branch".
    #[cold]
    fn report_use(&self, meta: Meta, lane: usize, how: &str) {
        let Some(Origin { rule, site, address }) = self.launch.origins.get(meta.origin as usize) else { return };
        let (what, label) = match rule {
            Rule::UninitializedGlobal => ("uses global memory that nothing has written", "it is read here"),
            Rule::UninitializedShared => ("uses shared memory that nothing has written", "it is read here"),
            Rule::WarpMask => ("uses a value shuffled from a lane that takes no part", "it is shuffled here"),
            Rule::AsmConstraint => {
                ("uses an output of inline assembly that was read first, or not written", "it has no value here")
            }
            _ => ("uses a variable that has no value", "it is read here"),
        };
        self.initcheck.log.add(*rule, self.cx, lane, meta.origin.into(), || {
            let mut raw =
                RawFinding::new(*rule, what, self.cx.site(lane), format!("the value {how}")).and(site.clone(), label);
            if *rule == Rule::AsmConstraint {
                raw.sites.extend(
                    frames::assembly_site(self.initcheck.context, site).map(|site| (site, "in this statement".into())),
                );
            }
            // Libraries compute on the empty part of a tile, and drop the result.
            let is_tile = address.is_some_and(|address| self.initcheck.context.stands_in_for_shared(address));
            raw.address = *address;
            match rule {
                Rule::UninitializedGlobal if is_tile => raw.suppressible_as(Rule::UninitializedShared, Reach::Use),
                Rule::UninitializedGlobal => raw,
                _ => raw.suppressible(Reach::Use),
            }
        });
    }

    /// Reports the use of any of `sources` that is unwritten.
    fn require(&mut self, sources: &[Src], how: &str) {
        self.require_in(self.cx.lanes(), sources, how);
    }

    fn require_in(&mut self, lanes: Mask, sources: &[Src], how: &str) {
        for &src in sources {
            if self.common(src).is_none_or(|meta| meta.uninitialized != 0) {
                let parts = self.read(src, lanes);
                parts
                    .into_iter()
                    .filter(|part| part.1.uninitialized != 0)
                    .for_each(|(lanes, meta)| self.report_use(meta, lanes.first(), how));
            }
        }
    }

    fn decide(&mut self) {
        let (instr, point) = (self.cx.instr(), self.cx.point());
        let Some(guard) =
            instr.guard.filter(|guard| self.common(guard.reg.into()).is_none_or(|meta| meta.uninitialized != 0))
        else {
            return;
        };
        if !frames::is_sanitizers_branch(self.function, point.index as usize) {
            self.require(&[guard.reg.into()], "decides this branch");
        }
    }

    fn execute(&mut self) {
        let (instr, lanes) = (self.cx.instr(), self.cx.lanes());
        match &instr.op {
            &Op::Pure(op) => {
                if op.divisor_words() > 0 {
                    self.check_divisor();
                }
                return self.compute(op);
            }
            Op::Load(access) => return self.load(access),
            Op::Store(access) => return self.store(access),
            Op::Atomic(access, update) => return self.update(access, update),
            &Op::Bulk(copy) => return self.bulk_copy(copy),
            &Op::WarpgroupMma(mma) => return self.product(mma),
            &Op::Texture(op) => return self.texture(op),
            &Op::SyncedWarp(op) => return self.enter_warp_operation(op, 1),
            &Op::Warp(op) => return self.enter_warp_operation(op, 0),
            &Op::Call(callee) => return self.call(callee),
            Op::Return => return self.come_back(),
            &Op::EndLifetime { offset, bytes } => self.end_lifetime(offset, bytes),
            Op::Switch(_) => self.require(&instr.src, "decides this branch"),
            Op::System(SystemCall::Printf) => self.print(),
            Op::System(_) | Op::Barrier(_) => self.require(&instr.src, "is an argument here"),
            Op::Hook(_)
                if instr.src.iter().all(|&src| self.common(src).is_some_and(|meta| meta.uninitialized == 0)) =>
            {
                undefined::check_hook(&self.initcheck.log, &self.initcheck.latent, self.cx, lanes.first());
            }
            _ => {}
        }
        instr.dst.iter().for_each(|&reg| self.write(reg, lanes, CLEAN));
    }

    /// An unwritten divisor only happens to be zero here.
    fn check_divisor(&mut self) {
        if self
            .cx
            .instr()
            .src
            .iter()
            .all(|&src| self.read(src, self.cx.lanes()).iter().all(|part| part.1.uninitialized == 0))
        {
            undefined::check_divisor(&self.initcheck.log, self.cx);
        }
    }
}
