//! The order of operations. A lane is a stream, or a branch of a graph.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Condvar;

use super::Work;
use super::guards::Guard;
use crate::{CallSite, Point};

pub(crate) const LEGACY_LANE: u64 = 0;

/// An operation's place, and what it must wait for in other lanes.
pub(super) struct Ticket {
    pub(super) at: Point,
    pub(super) after: Vec<Point>,
}

pub(super) struct Job {
    pub(super) ticket: Ticket,
    pub(super) site: CallSite,
    pub(super) work: Work,
}

#[derive(Default)]
pub(super) struct Lane {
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
    follows_host: u64,
    follows_gates: usize,
    retired: bool,
}

pub(super) struct Queues {
    pub(super) lanes: BTreeMap<u64, Lane>,
    opened: u64,
    /// The ends of the blocking lanes that have grown since the legacy stream's last operation.
    unjoined: BTreeMap<u64, u64>,
    host_waits: u64,
    /// What every later operation must wait for.
    pub(super) gates: Vec<Point>,
    pub(super) finished: u64,
    pub(super) guards: Vec<Guard>,
}

impl Default for Queues {
    fn default() -> Self {
        let lanes = BTreeMap::from([(LEGACY_LANE, Lane::default())]);
        let (unjoined, gates, guards) = Default::default();
        Self { lanes, opened: 0, unjoined, host_waits: 0, gates, finished: 0, guards }
    }
}

fn point((&stream, &position): (&u64, &u64)) -> Point {
    Point { stream, position }
}

impl Queues {
    pub(super) fn open(&mut self, blocking: bool) -> u64 {
        self.opened += 1;
        self.lanes.insert(self.opened, Lane { blocking, ..Lane::default() });
        self.opened
    }

    /// The lane goes once the program has waited for all of its work.
    pub(super) fn retire(&mut self, stream: u64) {
        if let Some(lane) = self.lanes.get_mut(&stream).filter(|_| stream != LEGACY_LANE) {
            lane.retired = true;
            self.purge(stream);
        }
    }

    fn purge(&mut self, stream: u64) {
        if self.lanes.get(&stream).is_some_and(|lane| lane.retired && lane.awaited == lane.issued) {
            self.lanes.remove(&stream);
            self.unjoined.remove(&stream);
        }
    }

    /// Gives a new operation the lane's next place.
    pub(super) fn place(&mut self, stream: u64, mut after: Vec<Point>) -> Ticket {
        let legacy = self.end_of(LEGACY_LANE);
        // One thread may have destroyed the stream while another was using it.
        let lane = self.lanes.entry(stream).or_insert_with(|| Lane { retired: true, ..Lane::default() });
        lane.issued += 1;
        if stream == LEGACY_LANE {
            after.extend(std::mem::take(&mut self.unjoined).iter().map(point));
        } else if lane.blocking {
            self.unjoined.insert(stream, lane.issued);
            if std::mem::replace(&mut lane.follows_legacy, legacy.position) < legacy.position {
                after.push(legacy);
            }
        }
        if std::mem::replace(&mut lane.follows_host, self.host_waits) < self.host_waits {
            after.push(Point { stream: Point::HOST_STREAM, position: self.host_waits });
        }
        after.extend(&self.gates[std::mem::replace(&mut lane.follows_gates, self.gates.len())..]);
        after.retain(|earlier| earlier.stream != stream);
        let ticket = Ticket { at: Point { stream, position: lane.issued }, after };
        self.guards.iter_mut().for_each(|guard| guard.note(&ticket));
        ticket
    }

    fn end_of(&self, stream: u64) -> Point {
        Point { stream, position: self.lanes.get(&stream).map_or(0, |lane| lane.issued) }
    }

    /// What must be over for a stream to be idle, or with `None` the whole device.
    pub(super) fn ends(&self, stream: Option<u64>) -> Vec<Point> {
        match stream {
            None => self.lanes.keys().map(|&stream| self.end_of(stream)).collect(),
            Some(LEGACY_LANE) => self.unjoined.iter().map(point).chain([self.end_of(LEGACY_LANE)]).collect(),
            Some(stream) => vec![self.end_of(stream)],
        }
    }

    pub(super) fn is_over(&self, point: Point) -> bool {
        self.lanes.get(&point.stream).is_none_or(|lane| lane.done >= point.position)
    }

    /// The first thing that keeps the operation from starting.
    pub(super) fn blocker(&self, ticket: &Ticket) -> Option<Point> {
        let previous = Point { position: ticket.at.position - 1, ..ticket.at };
        [previous].into_iter().chain(ticket.after.iter().copied()).find(|&point| !self.is_over(point))
    }

    pub(super) fn take_ready(&mut self, stream: u64) -> Option<Job> {
        match self.blocker(&self.lanes.get(&stream)?.queue.front()?.ticket) {
            Some(_) => None,
            None => self.lanes.get_mut(&stream)?.queue.pop_front(),
        }
    }

    /// Gives whether someone was waiting for this.
    pub(super) fn finish(&mut self, at: Point) -> bool {
        self.finished += 1;
        self.lanes.get_mut(&at.stream).is_some_and(|lane| {
            lane.done = at.position;
            lane.wanted.take_if(|wanted| *wanted <= at.position).is_some()
        })
    }

    /// Notes that the program knows these to be over. If any is news, gives those as an operation of the host.
    pub(super) fn note_awaited(&mut self, mut points: Vec<Point>) -> Option<Ticket> {
        points.retain(|point| {
            let lane = self.lanes.get_mut(&point.stream).filter(|lane| lane.awaited < point.position);
            let is_news = lane.map(|lane| lane.awaited = point.position).is_some();
            self.purge(point.stream);
            is_news
        });
        self.host_waits += u64::from(!points.is_empty());
        let at = Point { stream: Point::HOST_STREAM, position: self.host_waits };
        Some(Ticket { at, after: points }).filter(|ticket| !ticket.after.is_empty())
    }
}
