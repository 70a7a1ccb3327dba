//! A launch's footprint: the exact bytes of global, constant and texture memory that it touches, and how.
//!
//! The stream model holds it against other streams and the host. Each host thread gathers its own part. An access whose
//! pages are already touched all over costs only a look at its lowest and highest address. A launch that
//! nothing can race with, since it follows all other work and the host is blocked on it, has no footprint at all.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cuvet_engine::{CodePoint, InstrContext, Site};
use cuvet_ir::address_map::{HEAP, SHARED_WINDOW};
use cuvet_ir::bulk::{BulkCopy, Direction};
use cuvet_ir::pure::AtomicOp;
use cuvet_ir::texture::{Request, TextureOp};
use cuvet_ir::{GridDependency, Instr, Op, Order, Pure, Scope, Space, Src};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::LaunchContext;
use crate::log::access_of;
use crate::provenance::Plan;
use crate::shadow::{Access, ByteSetBuilder, FlagUse, Overlap, Phase, Role, Scopes, Stores, Values};

/// An allocation's first address, and how it is touched.
type Key = (u64, Role, Phase);

/// What one or more threads have gathered under one key.
struct Part {
    bytes: ByteSetBuilder,
    stores: Stores,
    sites: Vec<(Range<u64>, Site)>,
    has_narrow_atomic: bool,
}

#[derive(Default)]
struct Gathered {
    parts: BTreeMap<Key, Part>,
    stored_bytes: u64,
    triggers_before_wait: bool,
}

pub(super) struct Footprint<'a> {
    context: &'a LaunchContext<'a>,
    plan: Arc<Plan>,
    is_needed: bool,
    /// Up to this many bytes of stores have their values kept.
    max_stored_bytes: u64,
    /// The widest scope of the kernel's fences and releases.
    release_scope: OnceLock<Option<Scope>>,
    gathered: Arc<Mutex<Gathered>>,
}

/// What an instruction has done in one allocation.
struct Use {
    allocation: Range<u64>,
    phase: Phase,
    /// Indices of parts. An atomic that polls has two roles.
    part: usize,
    polled_part: Option<usize>,
    hull: Range<u64>,
    site: Site,
}

/// One host thread's share of a footprint.
pub(super) struct LocalFootprint {
    parts: Vec<(Key, Part)>,
    part_indices: FxHashMap<Key, usize>,
    /// By instruction and caller, then in the order of the allocations' addresses.
    uses: FxHashMap<(CodePoint, Option<CodePoint>), Vec<Use>>,
    /// By rank: the block, if it has waited or triggered, and its phase.
    phases: Vec<Option<(u64, Phase)>>,
    stored_bytes: u64,
    max_stored_bytes: u64,
    triggers_before_wait: bool,
    gathered: Arc<Mutex<Gathered>>,
}

impl Drop for LocalFootprint {
    fn drop(&mut self) {
        for used in self.uses.drain().flat_map(|(_, uses)| uses) {
            for part in [Some(used.part), used.polled_part].into_iter().flatten() {
                self.parts[part].1.sites.push((used.hull.clone(), used.site.clone()));
            }
        }
        let gathered = &mut *self.gathered.lock();
        gathered.stored_bytes += self.stored_bytes;
        gathered.triggers_before_wait |= self.triggers_before_wait;
        for (key, part) in self.parts.drain(..) {
            let Some(known) = gathered.parts.get_mut(&key) else {
                gathered.parts.insert(key, part);
                continue;
            };
            known.bytes.merge(part.bytes);
            if gathered.stored_bytes <= self.max_stored_bytes {
                known.stores.merge(part.stores);
            }
            known.has_narrow_atomic |= part.has_narrow_atomic;
            known.sites.extend(part.sites);
        }
    }
}

/// What a launch leaves for the stream model.
#[derive(Clone)]
pub(crate) struct Accesses {
    /// False if nothing could race with the launch, so that none were gathered.
    pub(crate) are_gathered: bool,
    pub(crate) all: Vec<Access>,
    pub(crate) releases: bool,
    pub(crate) overlap: Overlap,
}

fn scope_released(op: &Op) -> Option<Scope> {
    let order = match op {
        Op::Fence(order) => *order,
        _ => access_of(op)?.0.order,
    };
    order.scope().filter(|_| order.releases())
}

impl<'a> Footprint<'a> {
    pub(super) fn new(context: &'a LaunchContext<'a>, plan: Arc<Plan>) -> Self {
        let max_stored_bytes = context.shadow.max_kept_values();
        let is_needed = !context.shadow.runs_alone(context.launch.at);
        Self { context, plan, is_needed, max_stored_bytes, release_scope: OnceLock::new(), gathered: Arc::default() }
    }

    pub(super) fn local(&self) -> LocalFootprint {
        let ranks = self.context.launch.cluster.map_or(1, |cluster| cluster.count());
        LocalFootprint {
            parts: Vec::new(),
            part_indices: FxHashMap::default(),
            uses: FxHashMap::default(),
            phases: vec![None; ranks as usize],
            stored_bytes: 0,
            max_stored_bytes: self.max_stored_bytes,
            triggers_before_wait: false,
            gathered: self.gathered.clone(),
        }
    }

    pub(super) fn finish(self) -> Accesses {
        let Gathered { parts, stored_bytes, triggers_before_wait } = std::mem::take(&mut *self.gathered.lock());
        let releases = parts.keys().any(|key| key.1.is_strong()) && self.releases();
        let all = parts.into_iter().map(
            |((allocation, role, phase), Part { bytes, stores, mut sites, has_narrow_atomic })| {
                // Joining the threads' shares keeps the report the same for any number of them.
                sites.sort_by_cached_key(|(_, site)| {
                    site.stack.iter().map(|at| (at.function.0, at.index)).collect::<Vec<_>>()
                });
                sites.dedup_by(|(range, site), (kept, kept_site)| {
                    let is_same = site.stack == kept_site.stack;
                    if is_same {
                        *kept = kept.start.min(range.start)..kept.end.max(range.end);
                    }
                    is_same
                });
                let values =
                    (role == Role::Write && stored_bytes <= self.max_stored_bytes).then_some(Values::Stores(stores));
                let scopes = Some(Scopes { has_narrow_atomic, ..self.scopes(role) });
                Access { phase, scopes, values, sites, ..Access::new(allocation, role, bytes.finish()) }
            },
        );
        let overlap = Overlap { may_start_early: self.context.launch.may_start_early, triggers_before_wait };
        Accesses { are_gathered: self.is_needed, all: all.collect(), releases, overlap }
    }

    pub(super) fn is_needed(&self) -> bool {
        self.is_needed
    }

    /// The instructions that only the footprint needs to see.
    pub(super) fn watches(instr: &Instr) -> bool {
        match instr.op {
            Op::Texture(op) => !matches!(op, TextureOp::Size | TextureOp::Locate(..)),
            Op::Load(access) => access.space == Space::Constant,
            Op::GridDependency(_) => true,
            _ => false,
        }
    }

    /// For an instruction that [`Self::watches`] asks for.
    pub(super) fn before(&self, local: &mut LocalFootprint, cx: &mut InstrContext) {
        match cx.instr().op {
            Op::Texture(op) => self.texture(local, cx, op),
            Op::Load(access) => {
                let bank = &self.context.kernel.program().constant_bank;
                let lanes = cx.lanes().iter().take(if cx.uniform_source(0).is_some() { 1 } else { usize::MAX });
                for lane in lanes {
                    let address = bank.start + u64::from(cx.source(0, lane).wrapping_add_signed(access.offset));
                    if bank.contains(&address) {
                        self.add(local, cx, address..address + u64::from(access.bytes));
                    }
                }
            }
            // One thread speaks for its block. That is exact for the trigger, and allows for a barrier after the wait.
            Op::GridDependency(step) => {
                let mut phase = self.phase(local, cx);
                match step {
                    GridDependency::Wait => phase.is_before_wait = false,
                    GridDependency::Trigger => {
                        phase.is_after_trigger = true;
                        local.triggers_before_wait |= phase.is_before_wait;
                    }
                }
                local.phases[cx.rank() as usize] = Some((cx.thread(0).block, phase));
            }
            _ => {}
        }
    }

    fn texture(&self, local: &mut LocalFootprint, cx: &InstrContext, op: TextureOp) {
        for lane in cx.lanes().iter() {
            let request = Request::from_words(std::array::from_fn(|word| cx.source(word, lane)));
            let Some(texture) = self.context.launch.textures.get(&request.handle.into()) else { return };
            // Which texels are read does not depend on their values. The engine reports a refusal.
            let _ = op.evaluate(texture, request, |address, bytes| {
                self.add(local, cx, address..address + u64::from(bytes));
                Some([0; 4])
            });
        }
    }

    /// For the global memory of a bulk copy.
    pub(super) fn bulk(&self, local: &mut LocalFootprint, cx: &InstrContext, bytes: Range<u64>) {
        if self.is_needed && self.add(local, cx, bytes).is_some() && self.role(cx).0 == Role::Write {
            // Its values are not kept, so those of the other stores would tell only part.
            local.stored_bytes = local.stored_bytes.max(self.max_stored_bytes + 1);
        }
    }

    /// For a load, store or atomic. `extent` holds all its addresses.
    #[inline]
    pub(super) fn access(&self, local: &mut LocalFootprint, cx: &mut InstrContext, extent: Option<Range<u64>>) {
        let Some((access, _)) = access_of(&cx.instr().op) else { return };
        let is_global = |address: u64| !(SHARED_WINDOW..HEAP.start).contains(&address);
        if !self.is_needed
            || access.space.address_words() == 1
            || extent.as_ref().is_some_and(|extent| !is_global(extent.start))
        {
            return;
        }
        let length = u64::from(access.bytes);
        let whole = extent.and_then(|extent| Some((self.find(local, cx, &extent)?, extent)));
        let Some(((part, polled_part), extent)) = whole else {
            for lane in cx.lanes().iter() {
                let Some(address) = cx.address(lane).filter(|&address| is_global(address)) else { continue };
                if let Some(part) = self.add(local, cx, address..address.saturating_add(length)) {
                    self.keep_values(local, part, cx, [lane].into_iter());
                }
            }
            return;
        };
        for part in [Some(part), polled_part].into_iter().flatten() {
            let bytes = &mut local.parts[part].1.bytes;
            if extent.end - extent.start == length {
                bytes.add(extent.clone());
            } else if !bytes.is_complete(&extent) {
                let mut open = extent.start..extent.start;
                cx.each_run(|run| {
                    let end = run.address + (run.count as u64 - 1) * run.stride + length;
                    match (open.start..=open.end).contains(&run.address) {
                        true => open.end = open.end.max(end),
                        false => bytes.add(std::mem::replace(&mut open, run.address..end)),
                    }
                });
                bytes.add(open);
            }
        }
        self.keep_values(local, part, cx, cx.lanes().iter());
    }

    #[inline]
    fn keep_values(
        &self,
        local: &mut LocalFootprint,
        part: usize,
        cx: &InstrContext,
        lanes: impl Iterator<Item = usize>,
    ) {
        let ((_, role, _), Part { stores, .. }) = &mut local.parts[part];
        let Op::Store(access) = cx.instr().op else { return };
        if *role != Role::Write || local.stored_bytes > self.max_stored_bytes {
            return;
        }
        for (lane, address) in lanes.filter_map(|lane| Some((lane, cx.address(lane)?))) {
            local.stored_bytes += u64::from(access.bytes);
            for word in 0..access.data_words() {
                let value = cx.source(2 + word, lane).to_le_bytes();
                stores.add(address + 4 * word as u64, &value[..usize::from(access.bytes).min(4)]);
            }
        }
    }

    /// Gives the index of the part that has the bytes, unless they are in no allocation.
    fn add(&self, local: &mut LocalFootprint, cx: &InstrContext, bytes: Range<u64>) -> Option<usize> {
        let (part, polled_part) = self.find(local, cx, &bytes)?;
        [Some(part), polled_part].into_iter().flatten().for_each(|part| local.parts[part].1.bytes.add(bytes.clone()));
        Some(part)
    }

    #[inline]
    fn phase(&self, local: &LocalFootprint, cx: &InstrContext) -> Phase {
        match local.phases[cx.rank() as usize] {
            Some((block, phase)) if block == cx.thread(0).block => phase,
            _ => Phase { is_before_wait: self.context.launch.may_start_early, is_after_trigger: false },
        }
    }

    /// The parts to which the instruction's access to `extent` belongs, if that lies in one allocation.
    #[inline]
    fn find(
        &self,
        local: &mut LocalFootprint,
        cx: &InstrContext,
        extent: &Range<u64>,
    ) -> Option<(usize, Option<usize>)> {
        let phase = self.phase(local, cx);
        let uses = local.uses.entry((cx.point(), cx.caller())).or_default();
        let first = uses.partition_point(|used| used.allocation.end <= extent.start);
        let mut here = uses[first..].iter().take_while(|used| used.allocation.start <= extent.start);
        let index = match here.position(|used| used.phase == phase) {
            Some(offset) => first + offset,
            None => {
                uses.insert(first, self.first_use(&mut local.parts, &mut local.part_indices, cx, extent, phase)?);
                first
            }
        };
        let used = Some(&mut uses[index]).filter(|used| extent.end <= used.allocation.end)?;
        used.hull = used.hull.start.min(extent.start)..used.hull.end.max(extent.end);
        Some((used.part, used.polled_part))
    }

    #[cold]
    fn first_use(
        &self,
        parts: &mut Vec<(Key, Part)>,
        indices: &mut FxHashMap<Key, usize>,
        cx: &InstrContext,
        extent: &Range<u64>,
        phase: Phase,
    ) -> Option<Use> {
        let found = cx.view().find(extent.start).filter(|found| extent.end <= found.range().end)?;
        let mut part_for = |role: Role| {
            let (allocation, is_host_visible) = (found.address(), found.kind().is_host_visible());
            let key = (allocation, role, phase);
            *indices.entry(key).or_insert_with(|| {
                if role.is_strong() {
                    let used = FlagUse {
                        allocation,
                        role,
                        is_host_visible,
                        releases: self.releases(),
                        scopes: self.scopes(role),
                    };
                    self.context.shadow.use_flag(self.context.launch.at, used);
                }
                let bytes = ByteSetBuilder::new(found.range());
                parts.push((
                    key,
                    Part { bytes, stores: Stores::default(), sites: Vec::new(), has_narrow_atomic: false },
                ));
                parts.len() - 1
            })
        };
        let (role, also_polls) = self.role(cx);
        let (part, polled_part) = (part_for(role), also_polls.then(|| part_for(Role::Poll)));
        let scope = access_of(&cx.instr().op).and_then(|(access, _)| access.order.scope());
        parts[part].1.has_narrow_atomic |= scope.is_some_and(|scope| scope < Scope::System);
        let site = cx.site(cx.lanes().first());
        Some(Use { allocation: found.range(), phase, part, polled_part, hull: extent.clone(), site })
    }

    fn release_scope(&self) -> Option<Scope> {
        let code = || self.context.kernel.program().functions.iter().flat_map(|function| &function.code);
        *self.release_scope.get_or_init(|| code().filter_map(|instr| scope_released(&instr.op)).max())
    }

    fn scopes(&self, role: Role) -> Scopes {
        let releases_to_system = role.is_strong() && self.release_scope() == Some(Scope::System);
        Scopes { device: self.context.launch.memory.device(), has_narrow_atomic: false, releases_to_system }
    }

    fn releases(&self) -> bool {
        self.release_scope() >= Some(Scope::Device)
    }

    /// With whether it is an atomic that may poll as well.
    fn role(&self, cx: &InstrContext) -> (Role, bool) {
        let (instr, point) = (cx.instr(), cx.point());
        match instr.op {
            Op::Load(access) if access.order != Order::Weak => (Role::Poll, false),
            Op::Store(access) => (if access.order == Order::Weak { Role::Write } else { Role::Signal }, false),
            Op::Atomic(access, update) => {
                use AtomicOp::{CompareSwap, CompareSwapLong, CompareSwapQuad};
                use Order::{Acquire, AcquireRelease, Relaxed, Release, Sequential};
                let (Relaxed(scope) | Acquire(scope) | Release(scope) | AcquireRelease(scope) | Sequential(scope)) =
                    access.order
                else {
                    return (Role::Update, false);
                };
                let is_exchange = crate::initcheck::is_exchange(&update);
                let is_swap = matches!(update.global, Pure::Atomic(CompareSwap | CompareSwapLong | CompareSwapQuad));
                // Adding zero is the old way to write an atomic load.
                let only_reads = instr.src[2..].iter().all(|&operand| operand == Src::ZERO);
                let acquires =
                    matches!(access.order, Acquire(_) | AcquireRelease(_) | Sequential(_)) || self.releases();
                let is_heeded = self.plan[point.function.0 as usize][point.index as usize].is_heeded;
                let signals = is_exchange || scope == Scope::System || self.release_scope() == Some(Scope::System);
                match is_heeded && only_reads && !is_exchange {
                    true => (Role::Poll, false),
                    false => {
                        let role = if signals { Role::Signal } else { Role::Update };
                        (role, is_heeded && (is_exchange || is_swap || acquires))
                    }
                }
            }
            Op::Bulk(BulkCopy { direction: Direction::Store, reduction, .. }) => {
                (if reduction.is_some() { Role::Update } else { Role::Write }, false)
            }
            _ => (Role::Read, false),
        }
    }
}
