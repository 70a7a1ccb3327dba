//! The recent accesses to one word, and which of them a new one races with.

use cuvet_engine::{CodePoint, Moment, Site, ThreadId};
use cuvet_ir::address_map::SHARED_WINDOW;
use cuvet_ir::{Op, Order, Scope};
use smallvec::SmallVec;

use super::knowledge::Knowledge;
use super::{Races, scope_of};
use crate::Rule;
use crate::log::{Defect, Excuse, access_of};
use crate::provenance::Source;
use crate::roles::Role;

/// Of more accesses that nothing orders, the earliest and the latest are kept.
const MOST_KEPT: usize = 6;

#[derive(Default)]
pub(super) struct History {
    touches: SmallVec<[Touch; 2]>,
    /// For each parameter that the word was reached through: the first such access or, if there is one, write.
    routes: Vec<Touch>,
}

#[derive(Clone)]
struct Touch {
    thread: ThreadId,
    time: u64,
    point: CodePoint,
    caller: Option<CodePoint>,
    /// A bit for each byte of the word.
    bytes: u8,
    kind: Kind,
    order: Order,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read(Role),
    /// With the word as stored, and whether another thread has stored the same.
    Write(u32, bool),
    Atomic,
}

impl Touch {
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

    fn stores_the_same(&self, other: &Touch) -> bool {
        let both = (0..4)
            .filter(|byte| (self.bytes & other.bytes) >> byte & 1 == 1)
            .fold(0, |mask, byte| mask | 0xff << (8 * byte));
        matches!((self.kind, other.kind), (Kind::Write(a, _), Kind::Write(b, _)) if (a ^ b) & both == 0u32)
    }
}

impl Races<'_> {
    /// Whether two accesses may overlap in time with no harm.
    fn are_compatible(&self, a: &Touch, b: &Touch) -> bool {
        let reaches = |touch: &Touch| match scope_of(touch.order) {
            Some(Scope::Block) => a.thread.block == b.thread.block,
            Some(Scope::Cluster) => self.cluster_of(a.thread.block) == self.cluster_of(b.thread.block),
            Some(_) => true,
            None => touch.order == Order::Volatile,
        };
        let is_atomic = |touch: &Touch| scope_of(touch.order).is_some();
        let tolerates = |touch: &Touch, other: &Touch| match touch.kind {
            Kind::Read(Role::Poll) => true,
            Kind::Read(Role::Guess) => is_atomic(other),
            // Whoever reads it has most likely stored it too.
            Kind::Read(Role::Data) => matches!(other.kind, Kind::Write(_, true)),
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
        moment: &Moment,
        lane: usize,
        word: u64,
        time: u64,
        known: Option<&Knowledge>,
    ) {
        let (instr, point) = (moment.instr(), moment.point());
        let (Some((access, _)), Some(address)) = (access_of(&instr.op), moment.address(lane)) else { return };
        let facts = self.screened.plan[point.function.0 as usize][point.index as usize];
        let (bytes, shift) = if access.bytes < 4 { ((1 << access.bytes) - 1, address % 4) } else { (0xf, 0) };
        let bytes = bytes & !facts.idle_bytes.unbounded_shr(word.saturating_sub(address) as u32) as u8;
        if bytes == 0 {
            return;
        }
        let kind = match instr.op {
            Op::Load(_) => Kind::Read(facts.role),
            Op::Store(_) => {
                let operand = access.space.address_words() + (word.saturating_sub(address) / 4) as usize;
                Kind::Write(moment.source(operand.min(instr.src.len() - 1), lane) << (8 * shift), false)
            }
            _ => Kind::Atomic,
        };
        let thread = moment.thread(lane);
        let mut new = Touch {
            thread,
            time,
            point,
            caller: moment.caller(),
            bytes: bytes << shift & 0xf,
            kind,
            order: access.order,
        };
        let is_ordered =
            |old: &Touch| old.thread == thread || known.is_some_and(|known| known.knows(old.thread, old.time));
        let mut unordered = history.touches.iter().filter(|old| old.bytes & new.bytes != 0 && !is_ordered(old));
        if let (Kind::Write(value, _), true) = (new.kind, unordered.clone().any(|old| old.stores_the_same(&new))) {
            new.kind = Kind::Write(value, true);
        }
        if let Some(old) = unordered.find(|old| !self.are_compatible(old, &new)) {
            self.report(moment, lane, word, old, &new);
        }
        // An atomic whose result is used has seen the atomics before it.
        let has_seen = |old: &Touch| {
            kind == Kind::Atomic && old.kind == Kind::Atomic && !instr.dst.is_empty() && self.are_compatible(old, &new)
        };
        // A later access stands in for an earlier one only if it races with all that the earlier one would.
        let is_as_wary = |old: &Touch| {
            new.writes() && new.order == Order::Weak
                || old.order == new.order && (old.kind == new.kind || old.writes() && new.writes())
        };
        history.touches.retain(|old| {
            old.bytes & !new.bytes != 0
                || !(is_ordered(old) && is_as_wary(old)
                    || has_seen(old)
                    || matches!(new.kind, Kind::Write(_, true)) && old.stores_the_same(&new))
        });
        if history.touches.len() >= MOST_KEPT {
            let like_it =
                history.touches.iter().rposition(|old| old.writes() == new.writes() && old.bytes == new.bytes);
            history.touches.remove(like_it.unwrap_or(MOST_KEPT / 2));
        }
        if let Some(Source::Parameter(offset)) = facts.source.filter(|_| !self.restricted.is_empty()) {
            self.check_route(&mut history.routes, moment, lane, word, offset, &new);
        }
        history.touches.push(new);
    }

    fn report(&self, moment: &Moment, lane: usize, word: u64, old: &Touch, new: &Touch) {
        let (rule, memory) =
            if word >> 32 == SHARED_WINDOW >> 32 { (Rule::SharedRace, "shared") } else { (Rule::GlobalRace, "global") };
        self.log.add(rule, moment, lane, u64::from(old.point.function.0) << 32 | u64::from(old.point.index), || {
            let between = match (old.thread, new.thread) {
                (a, b) if a.block != b.block => "between blocks",
                (a, b) if a.thread / 32 != b.thread / 32 => "between warps",
                _ => "within a warp",
            };
            let by = |touch: &Touch| {
                format!("thread {} {}", self.subject.launch.block.position(touch.thread.thread.into()), touch.label())
            };
            Defect::new(rule, format!("has a race in {memory} memory"), moment.site(lane), by(new))
                .and(old.site(), by(old))
                .note(format!("the race is {between}; the other is {}", self.subject.who(old.thread)))
                .about(word)
                .excused(Excuse::InOneLibraryCall)
        });
    }

    fn check_route(&self, routes: &mut Vec<Touch>, moment: &Moment, lane: usize, word: u64, offset: u32, new: &Touch) {
        let parameter = |touch: &Touch| match self.screened.plan[touch.point.function.0 as usize]
            [touch.point.index as usize]
            .source
        {
            Some(Source::Parameter(offset)) => offset,
            _ => u32::MAX,
        };
        let is_restricted = |offset: u32| self.restricted.iter().any(|restricted| restricted.0 == offset);
        let clashes = |old: &&Touch| {
            parameter(old) != offset
                && old.bytes & new.bytes != 0
                && (old.writes() || new.writes())
                && (is_restricted(offset) || is_restricted(parameter(old)))
        };
        if let Some(old) = routes.iter().find(clashes) {
            self.log.add(Rule::RestrictAliasing, moment, lane, 0, || {
                let what = "reaches the same memory through a __restrict__ parameter and another";
                let label = |touch: &Touch, which: &str| format!("{} it through {which}", touch.label());
                Defect::new(Rule::RestrictAliasing, what, moment.site(lane), label(new, "one"))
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
