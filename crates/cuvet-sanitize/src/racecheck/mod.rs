//! racecheck: works out which of the accesses that the fast pass suspects do race, under the PTX memory model.
//!
//! This is happens-before detection with vector clocks, in a replay on one host thread. It finds the races of the
//! synchronization that this one order gives; a lock that another order would take otherwise may hide more.

mod asynchronous;
mod benign;
mod describe;
mod history;
mod lifetime;
mod parent;
mod restrict;
#[cfg(test)]
mod tests;
mod thread_set;

use std::cmp::Reverse;

use cuvet_device::Launch;
use cuvet_engine::{CodePoint, InstrContext, Mask, Observer};
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, is_shared, window_of};
use cuvet_ir::{Access, Agent, BarrierKind, Function, Instr, Op, Order, Space};
use cuvet_report::{Finding, Limit, Rule};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::fast_pass::{Batch, SUSPECT_BYTES};
use crate::log::{Log, RawFinding, access_of};
use crate::order::{
    Actors, BlockOrder, ClusterBarrier, Distance, Flags, Operation, Ordered, ProxyFences, Relay, SyncPoint,
};
use crate::provenance::{Plan, Source};
use crate::roles::settles;
use crate::{LaunchContext, Suspicions};
use describe::Race;
use history::{Conflict, Fault, Kind, Sector, Touch, bits_of};
use lifetime::RemoteAccesses;
pub use parent::ParentWatch;
use restrict::RestrictCheck;
use thread_set::Actor;

/// How long [`find_races`] goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    ToFirstError,
    /// Through all suspicions. It also lists the words that are raced on.
    Exhaustive,
}

/// Four aligned bytes of global memory, or of one cluster's shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word {
    pub address: u64,
    pub cluster: Option<u64>,
}

impl Word {
    /// The one that holds `address` for a thread of `block`.
    pub fn new(launch: &Launch, block: u64, address: u64) -> Self {
        Word { address: address & !3, cluster: is_shared(address).then(|| launch.cluster_of(block)) }
    }
}

#[derive(Default)]
pub struct Races {
    pub findings: Vec<Finding>,
    /// Those of warnings and of suppressed races too.
    pub words: FxHashSet<Word>,
}

/// Looks into the suspicions, a batch at a time.
///
/// `is_restrict` says whether a parameter, by index, is `__restrict__`. `replay` runs the launch on one host thread, and
/// says whether every thread came to its end. Its error is passed on unless one of the user's was found.
pub fn find_races<E>(
    context: &LaunchContext,
    suspicions: &Suspicions,
    search: Search,
    is_restrict: impl Fn(usize) -> bool,
    mut replay: impl FnMut(&dyn Observer) -> Result<bool, E>,
) -> Result<Races, E> {
    if context.is_sass && (!has_only_barriers(context) || context.kernel_suppresses(Rule::GlobalRace)) {
        return Ok(Races::default());
    }
    let words = (search == Search::Exhaustive).then(Mutex::default);
    let (log, mut restrict) = (Log::default(), RestrictCheck::new(context, is_restrict));
    let mut batches = suspicions.races.batches(context.limits()).peekable();
    let only_restrict = (restrict.is_needed() && batches.peek().is_none()).then(Batch::default);
    for (batch, replays) in batches.chain(only_restrict).zip(0..) {
        if replays == context.limits().race_replays {
            context.drop_at_limit("the races", Limit::RaceReplays);
            break;
        }
        let check = RaceCheck::new(context, &suspicions.plan, batch, &log, std::mem::take(&mut restrict));
        let check = RaceCheck { words: words.as_ref(), ..check };
        let ending = replay(&check);
        check.finish(matches!(ending, Ok(true)));
        if search == Search::ToFirstError && log.has_error(context) {
            break;
        }
        ending?;
    }
    Ok(Races { findings: log.findings(context), words: words.unwrap_or_default().into_inner() })
}

/// In SASS, order through a flag cannot be followed: ptxas leaves no trace of an acquire, or of a warp's meeting before it.
fn has_only_barriers(context: &LaunchContext) -> bool {
    let is_flag = |op: &Op| match op {
        Op::Load(access) => access.order != Order::Weak,
        Op::Atomic(_, update) => update.is_mbarrier(),
        _ => matches!(op, Op::Fence(_)),
    };
    !context.kernel.program().uses(is_flag)
}

struct RaceCheck<'a> {
    context: &'a LaunchContext<'a>,
    plan: &'a Plan,
    batch: Batch,
    /// Those whose shared memory is suspect.
    clusters: FxHashSet<u64>,
    checks_restrict: bool,
    log: &'a Log,
    words: Option<&'a Mutex<FxHashSet<Word>>>,
    pre_atomic_reads: Mutex<FxHashMap<CodePoint, PreAtomicRead>>,
    replay: Mutex<Replay>,
}

/// A load whose atomic lies in another function, as in unoptimised code, shows its role only as it runs.
#[derive(Default)]
struct PreAtomicRead {
    /// Whether some thread has gone on from it to such an atomic on the same word.
    is_followed_up: bool,
    /// They count only if none has.
    races: Log,
}

#[derive(Default)]
struct Memory {
    sectors: FxHashMap<u64, Box<Sector>>,
    flags: Flags,
}

#[derive(Default)]
struct Replay {
    /// Counts the instructions that are watched.
    time: u64,
    global: Memory,
    restrict: RestrictCheck,
    relay: Relay,
    fences: ProxyFences,
    /// The lanes and addresses of the strong read that is under way, if there are external writes.
    polls: Vec<(usize, u64)>,
    /// Those that are resident. A cluster's place goes to a later one.
    clusters: Vec<Cluster>,
}

#[derive(Default)]
struct Cluster {
    index: Option<u64>,
    /// By rank.
    blocks: Vec<BlockOrder>,
    barrier: ClusterBarrier,
    shared: Memory,
    remote: RemoteAccesses,
}

/// Each word of an access, with a bit for each of its bytes that the program asks for.
fn words_of(address: u64, length: u8, unused: u32) -> impl Iterator<Item = (u64, u8)> {
    let all = if length < 4 { ((1u8 << length) - 1) << (address % 4) & 0xf } else { 0xf };
    let words = (0..u32::from(length).div_ceil(4)).map(move |index| {
        let unused = (unused >> (4 * index) << (address % 4)) as u8;
        ((address & !3).wrapping_add(4 * u64::from(index)), all & !unused)
    });
    words.filter(|word| word.1 != 0)
}

fn arrive(launch: &Launch, block: &mut BlockOrder, cx: &mut InstrContext, who: Actors) {
    let op = &cx.instr().op;
    for (key, lanes) in cx.split(0) {
        if let Op::Barrier(kind) = op {
            let count = u64::from(cx.source(1, lanes.first()));
            let is_for_all = *kind != BarrierKind::Arrive && [0, launch.block.count()].contains(&count);
            block.arrive(who.only(lanes), SyncPoint::Barrier(key), is_for_all);
            continue;
        }
        for (warp, lanes) in lanes.warps() {
            let orders_memory = matches!(op, Op::SyncedWarp(op) if op.orders_memory());
            let at = SyncPoint::Warp { warp: who.first_thread / 32 + warp as u32, members: key, orders_memory };
            block.arrive(who.only(Mask::in_warp(warp, lanes)), at, false);
        }
    }
}

fn operation_of(access: &Access) -> Option<Operation> {
    (access.agent == Agent::AsyncCopy).then_some(Operation::Copy)
}

fn use_flag(plan: &Plan, flags: &mut Flags, block: &mut BlockOrder, cx: &InstrContext, who: Actors, address: u64) {
    let (op, point) = (&cx.instr().op, cx.point());
    let Some((access, _)) = access_of(op) else { return };
    let facts = plan[point.function.0 as usize][point.index as usize];
    // A test of an mbarrier that nothing looks at may as well have failed.
    let is_in_vain = facts.is_ignored && flags.is_mbarrier(address);
    let reads = !cx.instr().dst.is_empty() && (facts.is_heeded || access.order.acquires()) && !is_in_vain;
    let is_mbarrier = matches!(op, Op::Atomic(_, update) if update.is_mbarrier());
    if is_mbarrier && let Some(value) = cx.peek(address) {
        let counts = |lane| std::array::from_fn(|word| cx.source(access.space.address_words() + word, lane));
        flags.update_mbarrier(block, who, (access, operation_of(access)), (address, value), counts);
    }
    for word in words_of(address, access.bytes, 0) {
        if !matches!(op, Op::Load(_)) && !is_mbarrier {
            flags.write(block, who, access, word, matches!(op, Op::Atomic(..)));
        }
        if reads {
            flags.read(block, who, access, word);
        }
    }
}

impl<'a> RaceCheck<'a> {
    fn new(context: &'a LaunchContext, plan: &'a Plan, batch: Batch, log: &'a Log, restrict: RestrictCheck) -> Self {
        RaceCheck {
            context,
            plan,
            clusters: batch.blocks.iter().map(|&block| context.launch.cluster_of(block)).collect(),
            batch,
            checks_restrict: restrict.is_needed(),
            log,
            words: None,
            pre_atomic_reads: Mutex::default(),
            replay: Mutex::new(Replay { restrict, ..Replay::default() }),
        }
    }

    fn finish(self, has_ended: bool) {
        for cluster in self.replay.into_inner().clusters.into_iter().filter(|_| has_ended) {
            cluster.remote.finish(self.log, &cluster.blocks);
        }
        let guesses = self.pre_atomic_reads.into_inner().into_values();
        guesses.filter(|guess| !guess.is_followed_up).for_each(|guess| self.log.absorb(guess.races));
    }

    /// The lanes, and their cluster's place; `None` if they can take no part in what is suspected.
    fn enter(&self, replay: &mut Replay, cx: &InstrContext) -> Option<(Actors, usize)> {
        let first = cx.thread(0);
        let index = self.context.launch.cluster_of(first.block);
        if self.batch.pieces.is_empty() && !self.clusters.contains(&index) {
            return None;
        }
        let place = *cx.observer_state(|| {
            replay.clusters.push(Cluster::default());
            replay.clusters.len() - 1
        });
        if replay.clusters[place].index != Some(index) {
            let ranks = 0..self.context.launch.cluster.map_or(1, |cluster| cluster.count());
            let blocks = ranks.map(|_| BlockOrder::default()).collect();
            let new = Cluster { index: Some(index), blocks, ..Cluster::default() };
            let ended = std::mem::replace(&mut replay.clusters[place], new);
            ended.remote.finish(self.log, &ended.blocks);
            ended
                .index
                .filter(|_| self.batch.pieces.is_empty())
                .into_iter()
                .for_each(|ended| replay.fences.forget(ended));
        }
        replay.time += 1;
        let (block, first_thread) = (first.block, first.thread);
        Some((Actors { block, cluster: index, first_thread, lanes: cx.lanes(), time: replay.time }, place))
    }

    fn access(&self, global: &mut Memory, cluster: &mut Cluster, cx: &mut InstrContext, who: Actors, access: &Access) {
        let (watches_shared, rank) = (self.clusters.contains(&who.cluster), cx.rank() as usize);
        let is_watched = |first: u64, last: u64| match window_of(first) {
            LOCAL_WINDOW | PARAM_WINDOW => false,
            SHARED_WINDOW => watches_shared,
            _ => self.batch.may_hold(first, last),
        };
        let is_strong = access.order != Order::Weak;
        let may_be_flag = is_strong
            && [&global.flags, &cluster.shared.flags].iter().any(|all| all.may_concern(&cluster.blocks[rank], access));
        if !may_be_flag && cx.extent().is_some_and(|(first, last)| !is_watched(first, last)) {
            return;
        }
        // Neighbours with one address act as one.
        let mut targets: SmallVec<[(u64, Mask); 8]> = SmallVec::new();
        cx.each_run(|run| {
            let together = if run.stride == 0 { run.count } else { 1 };
            for step in (0..run.count).step_by(together) {
                let (address, first) = (run.address + step as u64 * run.stride, run.lane + step);
                let lanes =
                    if together == 1 { Mask::only(first) } else { Mask::below(first + together) - Mask::below(first) };
                match targets.last_mut() {
                    Some(last) if last.0 == address => last.1 |= lanes,
                    _ => targets.push((address, lanes)),
                }
            }
        });
        targets.retain(|target| ![LOCAL_WINDOW, PARAM_WINDOW].contains(&window_of(target.0)));
        // What an atomic acquires does not order the atomic itself, which might as well have come first.
        let (states, is_clustered) = (cluster.blocks[rank].states(who), cluster.blocks.len() > 1);
        for &(address, lanes) in targets.iter().filter(|_| may_be_flag) {
            let flags = if is_shared(address) { &mut cluster.shared.flags } else { &mut global.flags };
            use_flag(self.plan, flags, &mut cluster.blocks[rank], cx, who.only(lanes), address);
        }
        for (address, lanes) in targets.into_iter().filter(|target| is_watched(target.0, target.0)) {
            let (memory, settled) = match is_shared(address) {
                true => (&mut cluster.shared, if is_clustered { 0 } else { cluster.blocks[rank].last_barrier }),
                false if self.batch.pieces.contains(&(address / SUSPECT_BYTES)) => (&mut *global, 0),
                false => continue,
            };
            let sector = memory.sectors.entry(address / SUSPECT_BYTES).or_default();
            sector.split();
            for (part, state) in states.iter().map(|(part, state)| (*part & lanes, state)) {
                if is_clustered && is_shared(address) && !part.is_empty() {
                    let owner = address as u32 >> CLUSTER_RANK_SHIFT;
                    cluster.remote.access(self.log, cx, who.only(part), state, owner, address & !3);
                }
                for lane in part.iter() {
                    let actor = Actor { thread: cx.thread(lane), time: who.time, state };
                    self.touch(sector, settled, cx, lane, actor, address);
                }
            }
        }
    }

    /// Nothing from before `settled` can race any more.
    fn touch(&self, sector: &mut Sector, settled: u64, cx: &InstrContext, lane: usize, actor: Actor, address: u64) {
        let (instr, point) = (cx.instr(), cx.point());
        // A misaligned access faults, and touches nothing.
        let is_aligned = |(access, _): &(&Access, _)| address.is_multiple_of(access.bytes.into());
        let Some((access, _)) = access_of(&instr.op).filter(is_aligned) else { return };
        let facts = self.plan[point.function.0 as usize][point.index as usize];
        let unused = self.context.kernel.origin(point).attributes.unused_bytes | facts.enclosing.bystanders(cx, lane);
        for (word, bytes) in words_of(address, access.bytes, unused) {
            let kind = match instr.op {
                Op::Load(_) => Kind::Read { role: facts.role, sure_of: None },
                Op::Store(_) => {
                    let operand = access.space.address_words() + (word.saturating_sub(address) / 4) as usize;
                    let value = cx.source(operand.min(instr.src.len() - 1), lane) << (8 * (address % 4));
                    Kind::Write(Some(value & bits_of(bytes)))
                }
                _ => Kind::Atomic { is_heeded: facts.is_heeded },
            };
            let (Access { order, proxy, .. }, operation) = (*access, operation_of(access));
            let new = Touch { point, caller: cx.caller(), bytes, kind, order, operation, proxy, is_completion: false };
            let history = sector.word(word);
            if settled != 0 {
                history.forget_before(settled);
            }
            let earlier_write =
                new.writes().then(|| history.touches_by(actor.thread).find(|old| old.writes()).copied());
            if matches!(kind, Kind::Atomic { .. }) && self.context.kernel.program().functions.len() > 1 {
                for load in history.touches_by(actor.thread).filter_map(|old| self.possible_pre_atomic_read(old, &new))
                {
                    self.pre_atomic_reads.lock().entry(load).or_default().is_followed_up = true;
                }
            }
            for old in history.touch(new, actor, &|block| self.context.launch.cluster_of(block)) {
                if let Some(race) = self.judge(sector, access.bypasses_l1, &old, &new, actor, word) {
                    self.report(cx, lane, &race, word, earlier_write.flatten());
                }
            }
        }
    }

    /// `None` within a warp of SASS, and for a missing acquire that cannot matter: only a plain load can be served from the
    /// L1 cache.
    fn judge<'r>(
        &self,
        sector: &Sector,
        bypasses_l1: bool,
        old: &'r Conflict,
        new: &'r Touch,
        actor: Actor,
        word: u64,
    ) -> Option<Race<'r>> {
        let (thread, is_unacquired) = (actor.thread, old.fault == Fault::Race(Ordered::WithoutAcquire));
        let may_be_in_step = self.context.is_sass && Distance::between(old.thread, thread) == Distance::Lanes;
        if may_be_in_step || is_unacquired && (new.writes() || new.order != Order::Weak || bypasses_l1) {
            return None;
        }
        let may_be_stale = is_unacquired
            && !is_shared(word)
            && old.thread.block != thread.block
            && sector.words.iter().any(|history| history.may_be_cached(thread.block, actor.state.observed_at));
        let is_in_one_cluster =
            self.context.launch.cluster_of(old.thread.block) == self.context.launch.cluster_of(thread.block);
        Some(Race { old, new, thread, is_shared: is_shared(word), is_in_one_cluster, may_be_stale })
    }

    fn report(&self, cx: &InstrContext, lane: usize, race: &Race, word: u64, earlier_write: Option<Touch>) {
        let (old, thread) = (race.old, race.thread);
        if let Some(words) = self.words {
            words.lock().insert(Word::new(self.context.launch, thread.block, word));
        }
        let other = u64::from(old.touch.point.function.0) << 32 | u64::from(old.touch.point.index);
        let add = |log: &Log| {
            let key = (race.rule(), cx.point(), cx.caller(), other << 1 | u64::from(race.is_error()));
            log.count(key, (Reverse(race.distance()), thread.block), 1, || {
                let earlier = earlier_write.filter(|_| race.distance() > Distance::Lanes).map(|one| one.site(thread));
                RawFinding { earlier, ..race.describe(self.context, cx.site(lane)).about(word) }
            });
        };
        match self.possible_pre_atomic_read(&old.touch, race.new) {
            Some(load) => add(&self.pre_atomic_reads.lock().entry(load).or_default().races),
            None => add(self.log),
        }
    }

    /// The load, if one is a plain load and the other an atomic in another function that may settle what that saw.
    fn possible_pre_atomic_read(&self, a: &Touch, b: &Touch) -> Option<CodePoint> {
        let (load, other) = if a.writes() { (b, a) } else { (a, b) };
        let is_settled = matches!(&self.context.kernel.instr(other.point).op, Op::Atomic(_, update) if settles(update));
        (!load.writes() && is_settled && load.point.function != other.point.function).then_some(load.point)
    }
}

impl Observer for RaceCheck<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        let (global, shared) = (!self.batch.pieces.is_empty(), !self.batch.blocks.is_empty());
        match &instr.op {
            Op::Barrier(_) | Op::SyncedWarp(_) | Op::Fence(_) | Op::Async(_) => global || shared,
            Op::Bulk(_) | Op::WarpgroupMma(_) | Op::ProxyFence(..) => global || shared,
            Op::ClusterArrive { .. } | Op::ClusterWait => global || shared,
            op => access_of(op).is_some_and(|(access, _)| match access.space {
                Space::Generic => true,
                Space::Global => global || self.checks_restrict || access.order != Order::Weak,
                Space::Shared => shared || access.order != Order::Weak,
                _ => false,
            }),
        }
    }

    fn watches_results(&self, instr: &Instr) -> bool {
        access_of(&instr.op).is_none_or(|(access, _)| access.order != Order::Weak)
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (replay, point) = (&mut *self.replay.lock(), cx.point());
        if let Some(Source::Parameter(offset)) = self.plan[point.function.0 as usize][point.index as usize].source
            && self.checks_restrict
        {
            replay.restrict.access(self.context, self.log, cx, offset);
        }
        let Some((who, place)) = self.enter(replay, cx) else { return };
        let cluster = &mut replay.clusters[place];
        let block = &mut cluster.blocks[cx.rank() as usize];
        match &cx.instr().op {
            Op::Barrier(_) | Op::SyncedWarp(_) => arrive(self.context.launch, block, cx, who),
            &Op::ClusterArrive { releases } => block.arrive_at_cluster(who, &mut cluster.barrier, releases),
            &Op::Fence(order) => block.fence(who, order),
            &Op::Async(op) => block.follow_groups(who, op),
            &Op::ProxyFence(proxy, space) => replay.fences.add(block, who, proxy, space),
            &Op::Bulk(copy) => self.bulk_copy((&mut replay.global, &replay.fences), cluster, cx, who, copy),
            Op::WarpgroupMma(_) => self.product(&replay.fences, cluster, cx, who),
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
                replay.polls.clear();
                if access.order != Order::Weak && access.space != Space::Shared && cx.view().has_playback() {
                    replay.relay.follow(cx.view().external_batches());
                    if !matches!(cx.instr().op, Op::Load(_)) {
                        replay.relay.send(block, who, access);
                    }
                    replay.polls.extend(cx.lanes().iter().filter_map(|lane| Some((lane, cx.address(lane)?))));
                }
                self.access(&mut replay.global, cluster, cx, who, access);
            }
            _ => {}
        }
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let op = &cx.instr().op;
        let has_effect = match op {
            Op::Load(access) | Op::Atomic(access, _) => access.order != Order::Weak && cx.view().has_playback(),
            Op::Barrier(kind) => *kind != BarrierKind::Arrive,
            _ => matches!(op, Op::SyncedWarp(_) | Op::ClusterWait),
        };
        if !has_effect {
            return;
        }
        let replay = &mut *self.replay.lock();
        let Some((who, place)) = self.enter(replay, cx) else { return };
        let cluster = &mut replay.clusters[place];
        let block = &mut cluster.blocks[cx.rank() as usize];
        match op {
            // The poll itself may have brought the external write on.
            Op::Load(access) | Op::Atomic(access, _) => {
                replay.relay.follow(cx.view().external_batches());
                let external = replay.polls.drain(..).filter(|&(_, address)| cx.view().is_written_externally(address));
                let lanes = external.fold(Mask::NONE, |lanes, (lane, _)| lanes | Mask::only(lane));
                if !lanes.is_empty() {
                    replay.relay.receive(block, who.only(lanes), access);
                }
            }
            Op::ClusterWait => block.leave_cluster(who, &mut cluster.barrier),
            _ => block.leave(who),
        }
    }
}
