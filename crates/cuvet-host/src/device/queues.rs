//! The order of operations. A queue is a stream, or a branch of a graph.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::StreamPosition;
use parking_lot::Condvar;

use super::Work;

pub(crate) const LEGACY_QUEUE: u64 = 0;

/// An operation's place, and what it must wait for in other queues.
pub(super) struct Ticket {
    pub(super) at: StreamPosition,
    pub(super) after: Vec<StreamPosition>,
}

pub(super) struct Job {
    pub(super) ticket: Ticket,
    pub(super) site: CallSite,
    pub(super) work: Work,
}

#[derive(Default)]
pub(super) struct StreamQueue {
    /// Lacks the operations that their callers run themselves.
    pub(super) queue: VecDeque<Job>,
    pub(super) has_worker: bool,
    pub(super) nudge: Arc<Condvar>,
    /// The first position that someone waits for.
    pub(super) wanted: Option<u64>,
    issued: u64,
    done: u64,
    /// The last position that the program knows to be over.
    awaited: u64,
    /// It keeps in step with the legacy stream.
    blocking: bool,
    follows_legacy: u64,
    follows_gates: usize,
    retired: bool,
}

pub(super) struct Queues {
    pub(super) by_stream: BTreeMap<u64, StreamQueue>,
    opened: u64,
    /// The ends of the blocking queues that have grown since the legacy stream's last operation.
    unjoined: BTreeMap<u64, u64>,
    /// What every later operation must wait for.
    pub(super) gates: Vec<StreamPosition>,
    pub(super) finished: u64,
}

impl Default for Queues {
    fn default() -> Self {
        let by_stream = BTreeMap::from([(LEGACY_QUEUE, StreamQueue::default())]);
        let (unjoined, gates) = Default::default();
        Self { by_stream, opened: 0, unjoined, gates, finished: 0 }
    }
}

fn point((&stream, &position): (&u64, &u64)) -> StreamPosition {
    StreamPosition { stream, position }
}

impl Queues {
    pub(super) fn open(&mut self, blocking: bool) -> u64 {
        self.opened += 1;
        self.by_stream.insert(self.opened, StreamQueue { blocking, ..StreamQueue::default() });
        self.opened
    }

    /// The queue goes once the program has waited for all of its work.
    pub(super) fn retire(&mut self, stream: u64) {
        if let Some(queue) = self.by_stream.get_mut(&stream).filter(|_| stream != LEGACY_QUEUE) {
            queue.retired = true;
            self.purge(stream);
        }
    }

    fn purge(&mut self, stream: u64) {
        if self.by_stream.get(&stream).is_some_and(|queue| queue.retired && queue.awaited == queue.issued) {
            self.by_stream.remove(&stream);
            self.unjoined.remove(&stream);
        }
    }

    /// Gives a new operation the queue's next place.
    pub(super) fn place(&mut self, stream: u64, mut after: Vec<StreamPosition>) -> Ticket {
        let legacy = self.end_of(LEGACY_QUEUE);
        // One thread may have destroyed the stream while another was using it.
        let queue =
            self.by_stream.entry(stream).or_insert_with(|| StreamQueue { retired: true, ..StreamQueue::default() });
        queue.issued += 1;
        if stream == LEGACY_QUEUE {
            after.extend(std::mem::take(&mut self.unjoined).iter().map(point));
        } else if queue.blocking {
            self.unjoined.insert(stream, queue.issued);
            if std::mem::replace(&mut queue.follows_legacy, legacy.position) < legacy.position {
                after.push(legacy);
            }
        }
        after.extend(&self.gates[std::mem::replace(&mut queue.follows_gates, self.gates.len())..]);
        after.retain(|earlier| earlier.stream != stream);
        Ticket { at: StreamPosition { stream, position: queue.issued }, after }
    }

    fn end_of(&self, stream: u64) -> StreamPosition {
        StreamPosition { stream, position: self.by_stream.get(&stream).map_or(0, |queue| queue.issued) }
    }

    /// What must be over for a stream to be idle, or with `None` the whole device.
    pub(super) fn ends(&self, stream: Option<u64>) -> Vec<StreamPosition> {
        match stream {
            None => self.by_stream.keys().map(|&stream| self.end_of(stream)).collect(),
            Some(LEGACY_QUEUE) => self.unjoined.iter().map(point).chain([self.end_of(LEGACY_QUEUE)]).collect(),
            Some(stream) => vec![self.end_of(stream)],
        }
    }

    pub(super) fn is_over(&self, point: StreamPosition) -> bool {
        self.by_stream.get(&point.stream).is_none_or(|queue| queue.done >= point.position)
    }

    /// The first thing that keeps the operation from starting.
    pub(super) fn blocker(&self, ticket: &Ticket) -> Option<StreamPosition> {
        let previous = StreamPosition { position: ticket.at.position - 1, ..ticket.at };
        [previous].into_iter().chain(ticket.after.iter().copied()).find(|&point| !self.is_over(point))
    }

    pub(super) fn take_ready(&mut self, stream: u64) -> Option<Job> {
        match self.blocker(&self.by_stream.get(&stream)?.queue.front()?.ticket) {
            Some(_) => None,
            None => self.by_stream.get_mut(&stream)?.queue.pop_front(),
        }
    }

    /// Gives whether someone was waiting for this.
    pub(super) fn finish(&mut self, at: StreamPosition) -> bool {
        self.finished += 1;
        self.by_stream.get_mut(&at.stream).is_some_and(|queue| {
            queue.done = at.position;
            queue.wanted.take_if(|wanted| *wanted <= at.position).is_some()
        })
    }

    /// Notes that the program knows these to be over. Gives those that are news.
    pub(super) fn note_awaited(&mut self, mut points: Vec<StreamPosition>) -> Vec<StreamPosition> {
        points.retain(|point| {
            let queue = self.by_stream.get_mut(&point.stream).filter(|queue| queue.awaited < point.position);
            let is_news = queue.map(|queue| queue.awaited = point.position).is_some();
            self.purge(point.stream);
            is_news
        });
        points
    }
}
