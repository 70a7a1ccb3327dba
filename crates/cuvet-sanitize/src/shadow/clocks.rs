//! Happens-before among streams and the host, with a [`VectorClock`] for each operation.
//!
//! An operation comes after those before it in its stream, after those that it waits for, and after all that the host
//! knew when it was issued. The host learns from its waits. It may also learn from a host function or a flag, by means
//! that cannot be seen, so it is taken to learn as soon as it could. All host threads are one agent.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cuvet_device::StreamPosition;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::order::{Agents, VectorClock};

pub(super) const HOST: u64 = u64::MAX;

pub(super) fn knows(clock: &VectorClock, at: StreamPosition) -> bool {
    clock.knows(Agents::Stream(at.stream), at.position)
}

/// Where an operation stands in the order.
#[derive(Clone, Default)]
pub(super) struct Timestamp {
    pub(super) at: StreamPosition,
    /// Counts all operations in the order in which the program issued them.
    pub(super) number: u64,
    pub(super) clock: Arc<VectorClock>,
}

impl Timestamp {
    pub(super) fn follows(&self, earlier: StreamPosition) -> bool {
        (earlier.stream == self.at.stream && earlier.position <= self.at.position) || knows(&self.clock, earlier)
    }

    pub(super) fn is_ordered_with(&self, other: &Self) -> bool {
        self.follows(other.at) || other.follows(self.at)
    }

    /// All that precedes the operation, without the operation itself.
    pub(super) fn before(&self) -> Self {
        Self { at: StreamPosition { position: self.at.position.saturating_sub(1), ..self.at }, ..self.clone() }
    }

    fn add_to(&self, clock: &mut Arc<VectorClock>) {
        let clock = Arc::make_mut(clock);
        clock.join(&self.clock);
        clock.add(Agents::Stream(self.at.stream), self.at.position);
    }
}

/// An operation that is not over.
struct Pending {
    position: u64,
    number: u64,
    /// Emptied once the stream's clock has them.
    after: Vec<StreamPosition>,
    /// Whether the stream's clock has yet to get the host's.
    is_behind_host: bool,
    may_wait_for_host: bool,
}

#[derive(Default)]
struct Stream {
    pending: VecDeque<Pending>,
    issued: u64,
    /// Its clock from each position at which that changed.
    changes: VecDeque<(u64, Arc<VectorClock>)>,
    /// The host's clock when its latest operation was issued.
    host: Arc<VectorClock>,
}

#[derive(Default)]
pub(super) struct Clocks {
    /// Those with operations that the host does not know to be over.
    streams: FxHashMap<u64, Stream>,
    host: Arc<VectorClock>,
    host_time: u64,
    /// No operation knows of `host_time` yet.
    is_host_time_private: bool,
    issued: u64,
    /// The host's clock when each pending operation was issued, by number.
    issued_with: BTreeMap<u64, Arc<VectorClock>>,
}

/// Whether the stream is one of that process's, which counts from 0.
fn is_of(stream: u64, process: u16) -> bool {
    StreamPosition::parts_of(stream).0 as u16 == process
}

impl Clocks {
    /// Takes in another process's clocks, as if it had issued all its operations just now. Gives by how much their numbers
    /// have grown.
    pub(super) fn absorb(&mut self, mut other: Self) -> u64 {
        let offset = self.issued;
        other.streams.values_mut().flat_map(|stream| &mut stream.pending).for_each(|pending| pending.number += offset);
        self.streams.extend(other.streams);
        self.issued_with.extend(other.issued_with.into_iter().map(|(number, clock)| (number + offset, clock)));
        Arc::make_mut(&mut self.host).join(&other.host);
        (self.host_time, self.is_host_time_private) = (self.host_time.max(other.host_time), false);
        self.issued += other.issued;
        offset
    }

    pub(super) fn issue(&mut self, at: StreamPosition, after: Vec<StreamPosition>) {
        (self.issued, self.is_host_time_private) = (self.issued + 1, false);
        self.issued_with.insert(self.issued, self.host.clone());
        let stream = self.streams.entry(at.stream).or_default();
        let is_behind_host = !Arc::ptr_eq(&std::mem::replace(&mut stream.host, self.host.clone()), &self.host);
        let (position, number) = (at.position, self.issued);
        stream.pending.push_back(Pending { position, number, after, is_behind_host, may_wait_for_host: false });
        stream.issued = position;
    }

    /// For an operation inside a running one. It knows of the host only what that one does.
    pub(super) fn issue_within(&mut self, at: StreamPosition, within: StreamPosition, mut after: Vec<StreamPosition>) {
        let Some(outer) = self.timestamp(within) else { return };
        after.push(within);
        self.issued += 1;
        self.issued_with.insert(self.issued, self.issued_with[&outer.number].clone());
        let (stream, position, number) = (self.streams.entry(at.stream).or_default(), at.position, self.issued);
        stream.pending.push_back(Pending { position, number, after, is_behind_host: false, may_wait_for_host: false });
        stream.issued = position;
    }

    /// Puts a running operation, and all that follows it, after some that are over.
    pub(super) fn join(&mut self, at: StreamPosition, after: &[StreamPosition]) {
        after.iter().for_each(|&earlier| self.acquire(at, &self.recall(earlier)));
    }

    /// For an operation that has started. What is forgotten of it, the host knows.
    fn recall(&self, at: StreamPosition) -> Timestamp {
        let clock = self.streams.get(&at.stream).and_then(|stream| {
            let after = stream.changes.partition_point(|change| change.0 <= at.position);
            Some(stream.changes.get(after.checked_sub(1)?)?.1.clone())
        });
        Timestamp { at, number: 0, clock: clock.unwrap_or_default() }
    }

    fn running(&mut self, at: StreamPosition) -> Option<&mut Pending> {
        self.streams.get_mut(&at.stream)?.pending.front_mut().filter(|pending| pending.position == at.position)
    }

    /// `None` unless the operation is its stream's next to end.
    pub(super) fn timestamp(&mut self, at: StreamPosition) -> Option<Timestamp> {
        let pending = self.running(at)?;
        let (number, after) = (pending.number, std::mem::take(&mut pending.after));
        if std::mem::take(&mut pending.is_behind_host) {
            let clock = self.issued_with[&number].clone();
            self.acquire(at, &Timestamp { at, number, clock }.before());
        }
        for earlier in after {
            self.acquire(at, &self.recall(earlier));
        }
        Some(Timestamp { number, ..self.recall(at) })
    }

    /// Puts a running operation, and all that follows it, after `source`.
    pub(super) fn acquire(&mut self, at: StreamPosition, source: &Timestamp) {
        let Some(Stream { changes, .. }) = self.streams.get_mut(&at.stream) else { return };
        if changes.back().is_none_or(|last| last.0 < at.position) {
            changes.push_back((at.position, changes.back().map(|last| last.1.clone()).unwrap_or_default()));
        }
        changes.back_mut().into_iter().for_each(|last| source.add_to(&mut last.1));
    }

    /// The same, for all that the host has done so far.
    pub(super) fn acquire_host(&mut self, at: StreamPosition) {
        self.acquire(at, &Timestamp { at, number: 0, clock: self.host.clone() }.before());
        self.is_host_time_private = false;
    }

    /// Notes that a running operation may not end before the host lets it.
    pub(super) fn may_wait_for_host(&mut self, at: StreamPosition) {
        self.running(at).into_iter().for_each(|pending| pending.may_wait_for_host = true);
    }

    pub(super) fn waits_for_host(&mut self, at: StreamPosition) -> bool {
        self.running(at).is_some_and(|pending| pending.may_wait_for_host)
    }

    pub(super) fn finish(&mut self, at: StreamPosition) {
        let Some(timestamp) = self.timestamp(at) else { return };
        if self.waits_for_host(at) {
            self.acquire_host(at);
        }
        self.streams.entry(at.stream).and_modify(|stream| drop(stream.pending.pop_front()));
        self.issued_with.remove(&timestamp.number);
    }

    pub(super) fn tell_host(&mut self, source: &Timestamp) {
        source.add_to(&mut self.host);
    }

    pub(super) fn wait(&mut self, points: &[StreamPosition]) {
        points.iter().for_each(|&point| self.tell_host(&self.recall(point)));
        // Whatever is issued from now on gets the host's clock. What was issued before may still ask for an old one.
        let asked = self.streams.values().flat_map(|stream| &stream.pending).flat_map(|pending| &pending.after);
        let asked: FxHashSet<u64> = asked.map(|point| point.stream).collect();
        self.streams.retain(|&id, stream| {
            if asked.contains(&id) {
                return true;
            }
            let is_known = |position: u64| knows(&self.host, StreamPosition { stream: id, position });
            while stream.changes.get(1).is_some_and(|next| is_known(next.0)) {
                stream.changes.pop_front();
            }
            !stream.pending.is_empty() || !is_known(stream.issued)
        });
    }

    /// For what the host does now.
    pub(super) fn host_timestamp(&mut self) -> Timestamp {
        if !std::mem::replace(&mut self.is_host_time_private, true) {
            self.host_time += 1;
            Arc::make_mut(&mut self.host).add(Agents::Stream(HOST), self.host_time);
        }
        let at = StreamPosition { stream: HOST, position: self.host_time };
        Timestamp { at, number: self.issued + 1, clock: self.host.clone() }
    }

    pub(super) fn host_knows(&self, at: StreamPosition) -> bool {
        knows(&self.host, at)
    }

    /// Whether the host knew of `earlier` when it issued the pending operation with this number.
    pub(super) fn was_awaited_before(&self, earlier: StreamPosition, number: u64) -> bool {
        self.issued_with.get(&number).is_some_and(|clock| knows(clock, earlier))
    }

    /// Whether it precedes all that is pending or still to be issued.
    pub(super) fn is_past(&self, at: StreamPosition) -> bool {
        knows(self.issued_with.first_key_value().map_or(&self.host, |oldest| oldest.1), at)
    }

    /// Whether a running operation comes after all else that has been issued, but for the rest of its own stream, and the
    /// host has done and learnt nothing since it was issued.
    pub(super) fn follows_all(&mut self, at: StreamPosition) -> bool {
        self.timestamp(at).is_some_and(|time| {
            let is_known = |(&id, stream): (&u64, &Stream)| {
                id == at.stream || time.follows(StreamPosition { stream: id, position: stream.issued })
            };
            Arc::ptr_eq(&self.issued_with[&time.number], &self.host) && self.streams.iter().all(is_known)
        })
    }

    pub(super) fn issued(&self) -> u64 {
        self.issued
    }

    /// Whether the first `count` operations are over.
    pub(super) fn are_over(&self, count: u64) -> bool {
        self.issued_with.first_key_value().is_none_or(|oldest| *oldest.0 > count)
    }

    /// In one process, or with `None` in all.
    pub(super) fn is_all_awaited(&self, process: Option<u16>) -> bool {
        let mut streams = self.streams.iter().filter(|(id, _)| process.is_none_or(|process| is_of(**id, process)));
        streams.all(|(&id, stream)| self.host_knows(StreamPosition { stream: id, position: stream.issued }))
    }

    /// Whether an operation of the process that is not over could be unordered with what the host does now.
    pub(super) fn has_pending_beside_host(&self, process: u16) -> bool {
        let next = |(&id, stream): (&u64, &Stream)| {
            let is_unknown = !self.host_knows(StreamPosition { stream: id, position: stream.issued });
            (is_unknown && !stream.pending.is_empty() && is_of(id, process)).then_some(id)
        };
        let mut beside: Vec<u64> = self.streams.iter().filter_map(next).collect();
        // What is held up by an operation that waits for the host will come after the host.
        let first = |id: &u64| self.streams.get(id).and_then(|stream| stream.pending.front());
        let mut held: FxHashSet<u64> =
            self.streams.keys().copied().filter(|id| first(id).is_some_and(|first| first.may_wait_for_host)).collect();
        loop {
            let is_held = |point: &StreamPosition| {
                held.contains(&point.stream)
                    && first(&point.stream).is_some_and(|first| first.position <= point.position)
            };
            let follows_held =
                |id: &u64| held.contains(id) || first(id).is_some_and(|first| first.after.iter().any(is_held));
            let Some(index) = beside.iter().position(follows_held) else { return !beside.is_empty() };
            held.insert(beside.swap_remove(index));
        }
    }
}
