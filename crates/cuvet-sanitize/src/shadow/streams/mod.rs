//! Finds races between streams, and between a stream and the host.
//!
//! This is a happens-before detector whose events are whole operations. Each allocation has a [`History`] of the exact
//! bytes that operations touched, kept until the host has waited for them. When an operation ends it is held against
//! those that its clock does not know, so a race is found whichever of the two ran first.
//!
//! A flag orders whole operations: what a kernel does after it sets a flag, or before it polls one, counts as ordered too.

mod signals;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::StreamPosition;
use cuvet_engine::Site;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::signals::Signal;
use super::aliases::Home;
use super::byte_set::ByteSet;
use super::clocks::{Clocks, HOST, Timestamp};
use super::history::{Access, Actor, Entry, History, Operation, Role, Scopes, roles_conflict};
use super::parents::Parents;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Unordered,
    /// The later launch may start early, and has not waited.
    EarlyStart,
    /// The host unmaps the memory, and has not waited.
    Unmapped,
    /// The first side is a grid, and the second stems from one of its calls.
    Parent,
}

pub(super) struct Side {
    pub(super) operation: Arc<Operation>,
    pub(super) role: Role,
    pub(super) site: Option<Site>,
}

pub(super) struct Race {
    pub(super) cause: Cause,
    /// That which was issued later comes first.
    pub(super) sides: [Side; 2],
    pub(super) address: u64,
}

impl Race {
    /// The finding's address is the one that the second of the pair uses.
    fn new(cause: Cause, pair: [&Entry; 2], address: u64) -> Self {
        let mut sides = pair.map(|Entry { operation, access, .. }| Side {
            operation: operation.clone(),
            role: access.role,
            site: access.site_of(address).cloned(),
        });
        sides.sort_by_key(|side| std::cmp::Reverse((side.operation.time.number, side.operation.actor != Actor::Host)));
        // The host has issued a nested operation with the one that holds it.
        if sides[1].operation.actor == Actor::Host && sides[0].operation.time.at.is_nested() {
            sides.reverse();
        }
        Self { cause, sides, address: address.wrapping_sub(pair[1].access.shift) }
    }
}

/// A strong access of a launch that is still running. Others may act on it long before the launch ends.
#[derive(Clone, Copy)]
pub(crate) struct FlagUse {
    pub(crate) allocation: u64,
    pub(crate) role: Role,
    pub(crate) is_host_visible: bool,
    /// As in [`Actor::Launch`].
    pub(crate) releases: bool,
    pub(crate) scopes: Scopes,
}

/// All those of one launch.
#[derive(Default)]
struct FlagUses {
    by_allocation: FxHashSet<(u64, Role)>,
    releases: bool,
    scopes: Option<Scopes>,
    signals_host: bool,
    polls_host: bool,
}

/// What a dependent launch needs to know of the launch before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Overlap {
    pub(crate) may_start_early: bool,
    pub(crate) triggers_before_wait: bool,
}

#[derive(Default)]
pub(super) struct Streams {
    pub(super) clocks: Clocks,
    pub(super) parents: Parents,
    /// By the allocation's [`Home`].
    histories: FxHashMap<u64, History>,
    signals: FxHashMap<signals::Key, signals::Signals>,
    /// It is the model of several processes, any of which may issue work while another is blocked.
    is_shared: bool,
    /// Memory that was freed in stream order, with how many operations had been issued by then.
    freed: VecDeque<(u64, u64)>,
    flag_uses: FxHashMap<StreamPosition, FlagUses>,
    /// For each stream, the positions of the launches that may still be running when the next one starts early.
    overlapping: FxHashMap<u64, Range<u64>>,
    /// For each stream, the position of its latest launch that may start early.
    last_early_start: FxHashMap<u64, u64>,
    /// What the host's only thread is, or was last, blocked on.
    pub(super) awaiting: Vec<StreamPosition>,
    /// Operations that have raced, each with the other stream.
    missing_waits: FxHashSet<(StreamPosition, u64)>,
    reported: FxHashSet<[(CallSite, String); 2]>,
    /// Since the latest operation was issued: the allocations at which the host is no longer watched, and its accesses.
    unwatched: FxHashSet<u64>,
    pub(super) accesses_beside_pending: u64,
    pub(super) accesses_beside_finished: u64,
    pub(super) has_several: bool,
}

impl Streams {
    /// Takes in the model of a process that has shared nothing so far.
    pub(super) fn absorb(&mut self, other: Self) {
        let offset = self.clocks.absorb(other.clocks);
        self.freed.extend(other.freed.into_iter().map(|(allocation, issued)| (allocation, issued + offset)));
        self.histories.extend(other.histories);
        self.signals.extend(other.signals);
        self.flag_uses.extend(other.flag_uses);
        self.overlapping.extend(other.overlapping);
        self.last_early_start.extend(other.last_early_start);
        self.missing_waits.extend(other.missing_waits);
        self.reported.extend(other.reported);
        (self.is_shared, self.has_several) = (true, true);
    }

    pub(super) fn issue(&mut self, at: StreamPosition, after: Vec<StreamPosition>, may_start_early: bool) {
        if may_start_early {
            self.last_early_start.insert(at.stream, at.position);
        }
        self.has_several |= !at.is_in_first_stream();
        self.unwatched.clear();
        (self.accesses_beside_pending, self.accesses_beside_finished) = (0, 0);
        self.clocks.issue(at, after);
    }

    pub(super) fn finish(&mut self, at: StreamPosition) {
        self.flag_uses.remove(&at);
        self.parents.finish(at);
        self.clocks.finish(at);
        self.forget_freed();
    }

    fn forget_freed(&mut self) {
        // A launch that was running when its memory was freed had to find the free.
        while let Some((allocation, _)) = self.freed.pop_front_if(|freed| self.clocks.are_over(freed.1)) {
            self.histories.remove(&allocation);
        }
    }

    pub(super) fn wait(&mut self, points: &[StreamPosition]) {
        self.clocks.wait(points);
        if self.clocks.are_over(u64::MAX) && self.clocks.is_all_awaited(None) {
            self.histories.clear();
            self.signals.clear();
            self.overlapping.clear();
            self.last_early_start.clear();
        }
    }

    /// Whether nothing can race with a running launch, now or later, whatever it touches.
    pub(super) fn runs_alone(&mut self, at: StreamPosition) -> bool {
        !self.is_shared
            && self.awaiting.iter().any(|point| point.stream == at.stream && point.position >= at.position)
            && self.last_early_start.get(&at.stream).is_none_or(|&last| last < at.position)
            && self.clocks.follows_all(at)
    }

    /// The function may signal any thread of the host, and may wait for one.
    pub(super) fn start_host_function(&mut self, at: StreamPosition) {
        self.signal_host(at);
        self.clocks.may_wait_for_host(at);
    }

    pub(super) fn use_flag(&mut self, at: StreamPosition, used: FlagUse) {
        let Some(time) = self.clocks.timestamp(at) else { return };
        let uses = self.flag_uses.entry(at).or_default();
        uses.by_allocation.insert((used.allocation, used.role));
        (uses.releases, uses.scopes) = (used.releases, Some(used.scopes));
        uses.polls_host |= used.is_host_visible && used.role == Role::Poll;
        let signals_host = used.is_host_visible && used.role == Role::Signal;
        let is_first_signal = signals_host && !std::mem::replace(&mut uses.signals_host, true);
        if uses.signals_host && uses.polls_host {
            self.clocks.may_wait_for_host(at);
        }
        if is_first_signal {
            self.clocks.tell_host(&if used.releases { time } else { time.before() });
        }
    }

    /// Puts an operation after those that set a flag which it reads.
    fn acquire_flags(&mut self, reader: &Operation, accesses: &[Access]) {
        let (time, mut sources) = (&reader.time, Vec::<Timestamp>::new());
        let sets_flag = |role: Role| role == Role::Signal || (role == Role::Update && !reader.may_use_flags());
        let released = |time: &Timestamp, releases: bool| if releases { time.clone() } else { time.before() };
        let polls =
            |access: &&Access| access.role == Role::Poll || (access.role == Role::Read && reader.may_use_flags());
        for poll in accesses.iter().filter(polls) {
            let reaches =
                |theirs| Scopes::across([theirs, poll.scopes]).is_none_or(|[theirs, _]| theirs.releases_to_system);
            let entries = self.histories.get(&poll.allocation).into_iter();
            for Entry { operation, access, .. } in entries.flat_map(|history| history.unknown(|at| time.follows(at))) {
                let is_plain_flag = match (reader.actor, operation.actor) {
                    // The values tell which of these the wait follows.
                    (Actor::Wait, Actor::Signal) if access.bytes == poll.bytes => continue,
                    (Actor::Wait, Actor::Transfer { .. }) => access.role == Role::Write,
                    _ => poll.role == Role::Poll && access.role == Role::Write && operation.may_use_flags(),
                };
                if (sets_flag(access.role) || is_plain_flag) && access.bytes.overlaps(&poll.bytes) {
                    sources.push(released(
                        &operation.time,
                        operation.actor != Actor::Launch { releases: false } && reaches(access.scopes),
                    ));
                }
            }
            for (&at, uses) in self.flag_uses.iter().filter(|(at, _)| **at != time.at) {
                let sets = |role: Role| sets_flag(role) && uses.by_allocation.contains(&(poll.allocation, role));
                if sets(Role::Signal) || sets(Role::Update) {
                    sources.extend(
                        self.clocks.timestamp(at).map(|time| released(&time, uses.releases && reaches(uses.scopes))),
                    );
                }
            }
        }
        if self.clocks.waits_for_host(time.at) {
            self.clocks.acquire_host(time.at);
        }
        sources.iter().for_each(|source| self.clocks.acquire(time.at, source));
    }

    /// The positions in a launch's stream of the launches that may run beside its start.
    fn overlapped_by(&mut self, at: StreamPosition, overlap: Overlap) -> Range<u64> {
        let earlier = self.overlapping.get(&at.stream).filter(|earlier| earlier.end == at.position);
        let first = earlier.filter(|_| overlap.may_start_early).map_or(at.position, |earlier| earlier.start);
        let kept = if overlap.triggers_before_wait { first } else { at.position };
        self.overlapping.insert(at.stream, kept..at.position + 1);
        first..at.position
    }

    /// Ends an operation's accesses. `overlap` is present for a launch.
    pub(super) fn add(
        &mut self,
        mut operation: Operation,
        accesses: Vec<Access>,
        overlap: Option<Overlap>,
    ) -> Vec<Race> {
        let at = operation.time.at;
        if at.stream != HOST {
            self.acquire_flags(&operation, &accesses);
            operation.time = self.clocks.timestamp(at).unwrap_or(operation.time);
        }
        let overlapped = overlap.map_or(0..0, |overlap| self.overlapped_by(at, overlap));
        let operation = Arc::new(operation);
        let entries: Vec<Entry> = accesses.into_iter().map(|access| Entry::new(operation.clone(), access)).collect();
        let races = entries.iter().flat_map(|entry| self.races_of(entry, &overlapped));
        let races = races.chain(entries.iter().flat_map(|entry| self.parents.races_of(entry))).collect();
        for entry in entries {
            let history = self.histories.entry(entry.access.allocation).or_default();
            // Nothing becomes past while the operation that holds a nested one is running.
            if !at.is_nested() {
                history.forget(|at| self.clocks.is_past(at));
            }
            if matches!(operation.actor, Actor::Free | Actor::FreeOfExport) {
                self.freed.push_back((entry.access.allocation, self.clocks.issued()));
            }
            history.add(entry);
        }
        self.forget_freed();
        self.fold(races)
    }

    fn races_of(&self, new: &Entry, overlapped: &Range<u64>) -> Vec<Race> {
        let Some(history) = self.histories.get(&new.access.allocation) else { return Vec::new() };
        let (time, mut races) = (&new.operation.time, Vec::new());
        let mut check = |cause: Cause, old: &Entry| {
            races.extend(history.conflict(old, new).map(|address| Race::new(cause, [old, new], address)));
        };
        let unordered =
            history.rivals(&new.access, |at| time.follows(at)).filter(|old| !time.is_ordered_with(&old.operation.time));
        unordered.for_each(|old| check(Cause::Unordered, old));
        if new.access.phase.is_before_wait && !overlapped.is_empty() {
            let is_over = |at: StreamPosition| {
                at.stream != time.at.stream
                    || at.position < overlapped.start
                    || self.clocks.was_awaited_before(at, time.number)
            };
            // Only the wait makes the earlier launch's writes visible, even those from before its trigger.
            let running =
                history.unknown(is_over).filter(|old| old.access.role.writes() || old.access.phase.is_after_trigger);
            // Kernels may order themselves with flags instead, as they may between streams.
            let talks = |old: &&Entry| old.operation.actor == Actor::Launch { releases: true } && self.polls(time.at);
            running.filter(|old| !talks(old)).for_each(|old| check(Cause::EarlyStart, old));
        }
        let allocated =
            history.allocated.as_ref().filter(|allocated| time.at.stream != HOST && !time.follows(allocated.time.at));
        if let Some((allocated, address)) = allocated.zip(new.access.bytes.first()) {
            let whole =
                Entry::new(allocated.clone(), Access::new(new.access.allocation, Role::Write, ByteSet::default()));
            races.push(Race::new(Cause::Unordered, [&whole, new], address));
        }
        races
    }

    /// Whether a running launch polls an allocation in which its stream's earlier launches set flags.
    fn polls(&self, at: StreamPosition) -> bool {
        let polled = self
            .flag_uses
            .get(&at)
            .into_iter()
            .flat_map(|uses| &uses.by_allocation)
            .filter(|used| used.1 == Role::Poll);
        let mut entries = polled
            .filter_map(|used| self.histories.get(&used.0))
            .flat_map(|history| history.unknown(move |other| other.stream != at.stream));
        entries.any(|entry| matches!(entry.access.role, Role::Signal | Role::Update))
    }

    /// Keeps the first race for each missing wait, and for each pair of calls. One wait orders an operation with all those of
    /// another stream that it races with.
    fn fold(&mut self, mut races: Vec<Race>) -> Vec<Race> {
        races.sort_by_key(|Race { sides, address, .. }| {
            (sides.each_ref().map(|side| side.operation.time.number), *address, sides.each_ref().map(|side| side.role))
        });
        races.retain(|Race { sides: [later, earlier], .. }| {
            let [a, b] = [later, earlier].map(|side| side.operation.time.at);
            let is_new_wait = self.missing_waits.insert((a, b.stream)) & self.missing_waits.insert((b, a.stream));
            let calls = [later, earlier].map(|side| (side.operation.call.clone(), side.operation.name.clone()));
            is_new_wait && self.reported.insert(calls)
        });
        races
    }

    /// `operation` is present if the memory is allocated in stream order.
    pub(super) fn allocate(&mut self, allocation: u64, operation: Option<Operation>) {
        // A graph's memory has the same address in each launch.
        self.freed.retain(|freed| freed.0 != allocation);
        self.histories.remove(&allocation);
        if let Some(operation) = operation {
            self.histories.entry(allocation).or_default().allocated = Some(Arc::new(operation));
        }
    }

    /// For memory that is freed once the device is idle.
    pub(super) fn release(&mut self, allocation: u64) {
        self.histories.remove(&allocation);
    }

    /// The race of an unmapping with the first use of that mapping that the host has not waited for.
    pub(super) fn unmap(&mut self, operation: Operation, whole: Access) -> Vec<Race> {
        let new = Entry::new(Arc::new(operation), whole);
        let entries = self.histories.get(&new.access.allocation).into_iter();
        let uses = entries.flat_map(|history| history.unknown(|at| self.clocks.host_knows(at)));
        let races = uses
            .filter(|old| old.access.mapping == new.access.mapping)
            .filter_map(|old| Some(Race::new(Cause::Unmapped, [old, &new], old.access.bytes.first()?)));
        self.fold(races.collect())
    }

    /// For a running operation whose effect the host may see at once.
    pub(super) fn signal_host(&mut self, at: StreamPosition) {
        self.clocks.timestamp(at).iter().for_each(|time| self.clocks.tell_host(time));
    }

    pub(super) fn host_access(&mut self, allocation: u64, bytes: Range<u64>, role: Role, call: &CallSite) -> Vec<Race> {
        let time = self.clocks.host_timestamp();
        let operation =
            Operation { time, actor: Actor::Host, call: call.clone(), name: "host code".into(), lines: None };
        let access = Access::new(allocation, role, [bytes.clone()].into_iter().collect());
        let mut entry = Entry::new(Arc::new(operation), access);
        let races = self.races_of(&entry, &(0..0));
        if !races.is_empty() {
            self.unwatched.insert(allocation);
        }
        if !self.clocks.has_pending_beside_host(Home(allocation).process()) {
            self.accesses_beside_finished += 1;
            return self.fold(races);
        }
        let (history, time) = (self.histories.entry(allocation).or_default(), &entry.operation.time);
        let is_same = |old: &Entry| {
            Arc::ptr_eq(&old.operation.time.clock, &time.clock)
                && old.access.role == role
                && old.operation.call == *call
        };
        match history.recent(HOST, is_same) {
            Some(old) => old.access.bytes.insert(bytes),
            None => {
                entry.access.bytes = ByteSet::default();
                entry.access.bytes.insert(bytes);
                history.forget(|at| self.clocks.is_past(at));
                history.add(entry);
            }
        }
        self.accesses_beside_pending += 1;
        self.fold(races)
    }

    /// Takes the launches that poll host memory to be waiting for the host, though it has not set their flags yet.
    pub(super) fn let_polls_wait_for_host(&mut self) {
        let polling = self.flag_uses.iter().filter(|(_, uses)| uses.polls_host);
        polling.for_each(|(&at, _)| self.clocks.may_wait_for_host(at));
    }

    /// Gives whether it was watched until now.
    pub(super) fn stop_watching(&mut self, allocation: u64) -> bool {
        self.unwatched.insert(allocation)
    }

    /// The addresses around `address` at which such an access of the host's needs no look, until more work is issued.
    pub(super) fn unclaimed(&self, allocation: u64, address: u64, role: Role) -> Range<u64> {
        if self.unwatched.contains(&allocation) {
            return 0..u64::MAX;
        } else if self.clocks.has_pending_beside_host(Home(allocation).process()) {
            return address..address;
        }
        let entries = self.histories.get(&allocation).into_iter();
        let entries = entries.flat_map(|history| history.unknown(|at| self.clocks.host_knows(at)));
        entries
            .filter(|entry| roles_conflict([role, entry.access.role], [true, false]))
            .map(|entry| entry.access.bytes.gap_around(address))
            .fold(0..u64::MAX, |all, gap| all.start.max(gap.start)..all.end.min(gap.end))
    }
}
