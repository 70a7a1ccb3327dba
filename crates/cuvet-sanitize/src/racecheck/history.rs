//! The recent accesses to one word, and which of them a new one races with.

use cuvet_engine::{CodePoint, InstrContext, Site};
use cuvet_ir::address_map::SHARED_WINDOW;
use cuvet_ir::{Op, Order, Scope, ThreadId};
use cuvet_report::Rule;
use smallvec::SmallVec;

use super::witnesses::Witnesses;
use super::{RaceCheck, scope_of};
use crate::benign_races::{Role, settles};
use crate::log::{Log, RawFinding, access_of};
use crate::order::{Agents, VectorClock};
use crate::provenance::Source;
use crate::suppress::Reach;

/// Of more accesses that nothing orders, the earliest and the latest are kept.
const MAX_KEPT: usize = 6;

#[derive(Default)]
pub(super) struct History {
    touches: SmallVec<[AccessRecord; 2]>,
    /// For each parameter that the word was reached through: the first such access or, if there is one, write.
    routes: Vec<AccessRecord>,
    /// For each value that several threads have stored in the same bytes: one such store, and who has made it.
    alike: Vec<(AccessRecord, Witnesses)>,
    /// Who has polled it since it was last written.
    pollers: Option<Box<Witnesses>>,
}

#[derive(Clone)]
struct AccessRecord {
    thread: ThreadId,
    time: u64,
    point: CodePoint,
    caller: Option<CodePoint>,
    /// A bit for each byte of the word.
    bytes: u8,
    kind: Kind,
    order: Order,
    /// Of a read: the word as stored by a write that is known to come before it.
    sure_of: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read(Role),
    /// With the word as stored, and whether another thread has stored the same.
    Write(u32, bool),
    Atomic,
}

impl AccessRecord {
    fn writes(&self) -> bool {
        !matches!(self.kind, Kind::Read(_))
    }

    fn site(&self) -> Site {
        Site { thread: self.thread, stack: [self.point].into_iter().chain(self.caller).collect() }
    }

    fn label(&self) -> &'static str {
        match self.kind {
            Kind::Read(_) => "reads",
            Kind::Write(..) => "writes",
            Kind::Atomic => "updates atomically",
        }
    }

    fn stored(&self) -> Option<u32> {
        if let Kind::Write(word, _) = self.kind { Some(word) } else { None }
    }

    /// Whether `other` stores `word` in the bytes that both touch.
    fn gets(&self, word: Option<u32>, other: &AccessRecord) -> bool {
        let both = (0..4)
            .filter(|byte| (self.bytes & other.bytes) >> byte & 1 == 1)
            .fold(0, |mask, byte| mask | 0xff << (8 * byte));
        word.zip(other.stored()).is_some_and(|(a, b)| (a ^ b) & both == 0u32)
    }

    fn stores_the_same(&self, other: &AccessRecord) -> bool {
        self.gets(self.stored(), other)
    }
}

impl History {
    fn value_before(
        &self,
        read: &AccessRecord,
        known: Option<&VectorClock>,
        is_ordered: impl Fn(&AccessRecord) -> bool,
    ) -> Option<u32> {
        let covers = |write: &AccessRecord| read.bytes & !write.bytes == 0;
        let shared = self.alike.iter().find(|(write, writers)| covers(write) && writers.precede(read.thread, known));
        let own = || self.touches.iter().rfind(|old| old.writes() && covers(old) && is_ordered(old));
        shared.map(|(write, _)| write).or_else(own)?.stored()
    }

    /// Before the touches that `new` stands in for are dropped.
    fn note_witnesses(&mut self, new: &AccessRecord) {
        if new.kind == Kind::Read(Role::SpinRead) {
            self.pollers.get_or_insert_default().add(new.thread, new.time);
        }
        if !new.writes() {
            return;
        }
        self.pollers = None;
        self.alike.retain(|(old, _)| old.bytes & new.bytes == 0 || old.stores_the_same(new));
        if let Kind::Write(_, true) = new.kind {
            let index = self.alike.iter().position(|(old, _)| old.bytes == new.bytes).unwrap_or_else(|| {
                self.alike.push((new.clone(), Witnesses::default()));
                self.alike.len() - 1
            });
            let same = self.touches.iter().filter(|old| new.bytes & !old.bytes == 0 && old.stores_the_same(new));
            same.chain([new]).for_each(|write| self.alike[index].1.add(write.thread, write.time));
        }
    }
}

impl RaceCheck<'_> {
    /// Whether two accesses may overlap in time with no harm.
    fn are_compatible(&self, a: &AccessRecord, b: &AccessRecord) -> bool {
        let reaches = |touch: &AccessRecord| match scope_of(touch.order) {
            Some(Scope::Block) => a.thread.block == b.thread.block,
            Some(Scope::Cluster) => self.cluster_of(a.thread.block) == self.cluster_of(b.thread.block),
            Some(_) => true,
            None => touch.order == Order::Volatile,
        };
        let is_atomic = |touch: &AccessRecord| scope_of(touch.order).is_some();
        let tolerates = |touch: &AccessRecord, other: &AccessRecord| match touch.kind {
            Kind::Read(Role::SpinRead) => true,
            Kind::Read(Role::PreAtomicRead) => is_atomic(other),
            Kind::Read(Role::Data) => matches!(other.kind, Kind::Write(_, true)) && touch.gets(touch.sure_of, other),
            _ => false,
        };
        !a.writes() && !b.writes()
            || reaches(a) && reaches(b) && (is_atomic(a) || is_atomic(b))
            || tolerates(a, b)
            || tolerates(b, a)
            || a.stores_the_same(b)
    }

    pub(super) fn touch(
        &self,
        history: &mut History,
        cx: &InstrContext,
        lane: usize,
        word: u64,
        time: u64,
        known: Option<&VectorClock>,
    ) {
        let (instr, point) = (cx.instr(), cx.point());
        let (Some((access, _)), Some(address)) = (access_of(&instr.op), cx.address(lane)) else { return };
        let facts = self.suspicions.plan[point.function.0 as usize][point.index as usize];
        let (bytes, shift) = if access.bytes < 4 { ((1 << access.bytes) - 1, address % 4) } else { (0xf, 0) };
        let bytes = bytes
            & !self
                .context
                .kernel
                .origin(point)
                .attributes
                .unused_bytes
                .unbounded_shr(word.saturating_sub(address) as u32) as u8;
        if bytes == 0 {
            return;
        }
        let kind = match instr.op {
            Op::Load(_) => Kind::Read(facts.role),
            Op::Store(_) => {
                let operand = access.space.address_words() + (word.saturating_sub(address) / 4) as usize;
                Kind::Write(cx.source(operand.min(instr.src.len() - 1), lane) << (8 * shift), false)
            }
            _ => Kind::Atomic,
        };
        let thread = cx.thread(lane);
        let mut new = AccessRecord {
            thread,
            time,
            point,
            caller: cx.caller(),
            bytes: bytes << shift & 0xf,
            kind,
            order: access.order,
            sure_of: None,
        };
        // Whoever has polled a flag stores to it after the store that was seen.
        let follows_flag = new.writes()
            && new.order != Order::Weak
            && history.pollers.as_ref().is_some_and(|pollers| pollers.precede(thread, known));
        let is_ordered = |old: &AccessRecord| {
            old.thread == thread
                || known.is_some_and(|known| known.knows(Agents::Lanes(old.thread.into()), old.time))
                || follows_flag && old.writes() && old.order != Order::Weak
        };
        if !new.writes() {
            new.sure_of = history.value_before(&new, known, is_ordered);
        }
        let unordered = history.touches.iter().filter(|old| old.bytes & new.bytes != 0 && !is_ordered(old));
        if let (Kind::Write(value, _), true) = (new.kind, unordered.clone().any(|old| old.stores_the_same(&new))) {
            new.kind = Kind::Write(value, true);
        }
        let racing = unordered.filter(|old| !self.are_compatible(old, &new));
        match racing.map(|old| (self.possible_pre_atomic_read(old, &new), old)).min_by_key(|(guess, _)| guess.is_some())
        {
            Some((None, old)) => self.report(&self.log, cx, lane, word, old, &new),
            Some((Some(load), old)) => {
                self.report(&self.pre_atomic_reads.lock().entry(load).or_default().races, cx, lane, word, old, &new);
            }
            None => {}
        }
        let own_looks = history.touches.iter().filter(|old| old.thread == thread && !old.writes());
        for load in own_looks.filter_map(|old| self.possible_pre_atomic_read(old, &new)) {
            self.pre_atomic_reads.lock().entry(load).or_default().is_followed_up = true;
        }
        history.note_witnesses(&new);
        // An atomic whose result is used has seen the atomics before it.
        let has_seen = |old: &AccessRecord| {
            kind == Kind::Atomic && old.kind == Kind::Atomic && !instr.dst.is_empty() && self.are_compatible(old, &new)
        };
        // A later access stands in for an earlier one only if it races with all that the earlier one would.
        let is_as_wary = |old: &AccessRecord| {
            new.writes() && new.order == Order::Weak
                || old.order == new.order && (old.kind == new.kind || old.writes() && new.writes())
        };
        history.touches.retain(|old| {
            old.bytes & !new.bytes != 0
                || !(is_ordered(old) && is_as_wary(old)
                    || has_seen(old)
                    || matches!(new.kind, Kind::Write(_, true)) && old.stores_the_same(&new))
        });
        if history.touches.len() >= MAX_KEPT {
            let like_it =
                history.touches.iter().rposition(|old| old.writes() == new.writes() && old.bytes == new.bytes);
            history.touches.remove(like_it.unwrap_or(MAX_KEPT / 2));
        }
        if let Some(Source::Parameter(offset)) = facts.source.filter(|_| !self.restricted.is_empty()) {
            self.check_route(&mut history.routes, cx, lane, word, offset, &new);
        }
        history.touches.push(new);
    }

    /// The load, if one is a plain load and the other an atomic in another function that may settle what that saw.
    fn possible_pre_atomic_read(&self, a: &AccessRecord, b: &AccessRecord) -> Option<CodePoint> {
        let (load, other) = if a.writes() { (b, a) } else { (a, b) };
        let is_settled = matches!(&self.context.kernel.instr(other.point).op, Op::Atomic(_, update) if settles(update));
        (!load.writes() && is_settled && load.point.function != other.point.function).then_some(load.point)
    }

    fn report(&self, log: &Log, cx: &InstrContext, lane: usize, word: u64, old: &AccessRecord, new: &AccessRecord) {
        let (rule, memory) =
            if word >> 32 == SHARED_WINDOW >> 32 { (Rule::SharedRace, "shared") } else { (Rule::GlobalRace, "global") };
        log.add(rule, cx, lane, u64::from(old.point.function.0) << 32 | u64::from(old.point.index), || {
            let between = match (old.thread, new.thread) {
                (a, b) if a.block != b.block => "between blocks",
                (a, b) if a.thread / 32 != b.thread / 32 => "between warps",
                _ => "within a warp",
            };
            let by = |touch: &AccessRecord| {
                format!("thread {} {}", self.context.launch.block.position(touch.thread.thread.into()), touch.label())
            };
            RawFinding::new(rule, format!("has a race in {memory} memory"), cx.site(lane), by(new))
                .and(old.site(), by(old))
                .note(format!("the race is {between}; the other is {}", self.context.who(old.thread)))
                .about(word)
                .suppressible(Reach::OneCall)
        });
    }

    fn check_route(
        &self,
        routes: &mut Vec<AccessRecord>,
        cx: &InstrContext,
        lane: usize,
        word: u64,
        offset: u32,
        new: &AccessRecord,
    ) {
        let parameter = |touch: &AccessRecord| match self.suspicions.plan[touch.point.function.0 as usize]
            [touch.point.index as usize]
            .source
        {
            Some(Source::Parameter(offset)) => offset,
            _ => u32::MAX,
        };
        let is_restricted = |offset: u32| self.restricted.iter().any(|restricted| restricted.0 == offset);
        let clashes = |old: &&AccessRecord| {
            parameter(old) != offset
                && old.bytes & new.bytes != 0
                && (old.writes() || new.writes())
                && (is_restricted(offset) || is_restricted(parameter(old)))
        };
        if let Some(old) = routes.iter().find(clashes) {
            self.log.add(Rule::RestrictAliasing, cx, lane, 0, || {
                let what = "reaches the same memory through a __restrict__ parameter and another";
                let label = |touch: &AccessRecord, which: &str| format!("{} it through {which}", touch.label());
                RawFinding::new(Rule::RestrictAliasing, what, cx.site(lane), label(new, "one"))
                    .and(old.site(), label(old, "the other"))
                    .about(word)
            });
        }
        match routes.iter_mut().find(|old| parameter(old) == offset) {
            Some(old) if new.writes() && !old.writes() => *old = new.clone(),
            Some(_) => {}
            None => routes.push(new.clone()),
        }
    }
}
