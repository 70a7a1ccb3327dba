//! The order of operations. A queue is a stream, or a branch of a graph.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use cuvet_debuginfo::CallSite;
use cuvet_device::{StreamPosition, ValueWait};
use parking_lot::Condvar;

use super::Work;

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
    /// That of its latest copy or memset, which may use any device's memory.
    pub(super) last_transfer: u64,
    /// It keeps in step with its device's legacy stream.
    blocking: bool,
    follows_legacy: u64,
    follows_gates: usize,
    retired: bool,
}

/// What orders the queues of one device.
#[derive(Default)]
struct DeviceOrder {
    /// The ends of the blocking queues that have grown since the legacy stream's last operation.
    unjoined: BTreeMap<u64, u64>,
    /// What every later operation must wait for.
    gates: Vec<StreamPosition>,
}

#[derive(Default)]
pub(super) struct Queues {
    /// Counts from 0.
    process: u32,
    pub(super) by_stream: BTreeMap<u64, StreamQueue>,
    opened: u64,
    devices: Vec<DeviceOrder>,
    pub(super) finished: u64,
    /// How many operations have started and not ended.
    pub(super) running: usize,
    /// Those of them that wait for a value, by stream.
    pub(super) value_waits: BTreeMap<u64, ValueWait>,
    /// How many of them wait for another process.
    pub(super) following: usize,
    /// Whether a wait of either kind was ever issued.
    pub(super) has_open_ended_waits: bool,
    /// What each of the program's threads that is blocked in a call waits for.
    pub(super) blocked_on: Vec<StreamPosition>,
    /// When the program was last told that some work is not over.
    pub(super) last_poll: Option<Instant>,
}

fn device_of(stream: u64) -> usize {
    StreamPosition::parts_of(stream).1
}

fn point((&stream, &position): (&u64, &u64)) -> StreamPosition {
    StreamPosition { stream, position }
}

impl Queues {
    pub(super) fn new(process: u32, devices: usize) -> Self {
        let mut queues = Self { process, ..Self::default() };
        for device in 0..devices {
            queues.by_stream.insert(queues.legacy(device), StreamQueue::default());
            queues.devices.push(DeviceOrder::default());
        }
        queues
    }

    pub(super) fn legacy(&self, device: usize) -> u64 {
        StreamPosition::stream_id(self.process, device, 0)
    }

    pub(super) fn open(&mut self, device: usize, blocking: bool) -> u64 {
        self.opened += 1;
        let stream = StreamPosition::stream_id(self.process, device, self.opened);
        self.by_stream.insert(stream, StreamQueue { blocking, ..StreamQueue::default() });
        stream
    }

    pub(super) fn add_gate(&mut self, device: usize, point: StreamPosition) {
        self.devices[device].gates.push(point);
    }

    /// The queue goes once the program has waited for all of its work.
    pub(super) fn retire(&mut self, stream: u64) {
        let is_legacy = stream == self.legacy(device_of(stream));
        if let Some(queue) = self.by_stream.get_mut(&stream).filter(|_| !is_legacy) {
            queue.retired = true;
            self.purge(stream);
        }
    }

    fn purge(&mut self, stream: u64) {
        if self.by_stream.get(&stream).is_some_and(|queue| queue.retired && queue.awaited == queue.issued) {
            self.by_stream.remove(&stream);
            self.devices[device_of(stream)].unjoined.remove(&stream);
        }
    }

    /// Gives a new operation the queue's next place.
    pub(super) fn place(&mut self, stream: u64, mut after: Vec<StreamPosition>) -> Ticket {
        let legacy = self.end_of(self.legacy(device_of(stream)));
        let DeviceOrder { unjoined, gates } = &mut self.devices[device_of(stream)];
        // One thread may have destroyed the stream while another was using it.
        let queue =
            self.by_stream.entry(stream).or_insert_with(|| StreamQueue { retired: true, ..StreamQueue::default() });
        queue.issued += 1;
        if stream == legacy.stream {
            after.extend(std::mem::take(unjoined).iter().map(point));
        } else if queue.blocking {
            unjoined.insert(stream, queue.issued);
            if std::mem::replace(&mut queue.follows_legacy, legacy.position) < legacy.position {
                after.push(legacy);
            }
        }
        after.extend(&gates[std::mem::replace(&mut queue.follows_gates, gates.len())..]);
        after.retain(|earlier| earlier.stream != stream);
        Ticket { at: StreamPosition { stream, position: queue.issued }, after }
    }

    fn end_of(&self, stream: u64) -> StreamPosition {
        StreamPosition { stream, position: self.by_stream.get(&stream).map_or(0, |queue| queue.issued) }
    }

    /// What must be over for a stream to be idle, or with `None` every device.
    pub(super) fn ends(&self, stream: Option<u64>) -> Vec<StreamPosition> {
        match stream {
            None => self.by_stream.keys().map(|&stream| self.end_of(stream)).collect(),
            Some(stream) if stream == self.legacy(device_of(stream)) => {
                self.devices[device_of(stream)].unjoined.iter().map(point).chain([self.end_of(stream)]).collect()
            }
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

    pub(super) fn has_ready_job(&self) -> bool {
        self.by_stream.values().filter_map(|queue| queue.queue.front()).any(|job| self.blocker(&job.ticket).is_none())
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
            if StreamPosition::parts_of(point.stream).0 != self.process {
                return true;
            }
            let queue = self.by_stream.get_mut(&point.stream).filter(|queue| queue.awaited < point.position);
            let is_news = queue.map(|queue| queue.awaited = point.position).is_some();
            self.purge(point.stream);
            is_news
        });
        points
    }
}
