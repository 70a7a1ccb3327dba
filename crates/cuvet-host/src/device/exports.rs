//! What processes share with each other: memory, events and pools.
//!
//! The handle that a program passes on holds only a ticket into the session's table.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Allocation, Physical};
use cuvet_device::{EventKind, StreamPosition};
use parking_lot::Mutex;

use super::Process;
use crate::abi::PhysicalProperties;

/// The latest record of an interprocess event, in whichever process.
pub(crate) type SharedEvent = Arc<Mutex<Option<StreamPosition>>>;

#[derive(Clone)]
pub(crate) enum Exported {
    /// With the ticket of its pool, if it is from one.
    Memory(Weak<Allocation>, Option<u64>),
    Event(SharedEvent),
    /// It is kept until the command ends, since the descriptors that stand for it cannot be followed.
    Physical(Arc<Physical>, PhysicalProperties),
    Pool,
}

#[derive(Clone)]
pub(crate) struct Export {
    pub(crate) process: u32,
    /// The machine's index of its GPU.
    pub(crate) gpu: usize,
    pub(crate) what: Exported,
}

#[derive(Default)]
pub(super) struct Exports {
    by_ticket: Vec<Export>,
    /// Those that share anything, by their number from 0.
    processes: BTreeMap<u32, Weak<Process>>,
}

/// How long a thread sleeps between looks at something that cannot wake it.
pub(super) const POLL: Duration = Duration::from_micros(200);

impl Process {
    pub(crate) fn start_sharing(self: &Arc<Self>) {
        let mut exports = self.session.exports.lock();
        if !self.shares.swap(true, Relaxed) {
            exports.processes.insert(self.number - 1, Arc::downgrade(self));
            self.report(&CallSite::default(), EventKind::Shares);
        }
    }

    /// Gives the ticket.
    pub(crate) fn export(self: &Arc<Self>, gpu: usize, what: Exported) -> u64 {
        self.start_sharing();
        let all = &mut self.session.exports.lock().by_ticket;
        all.push(Export { process: self.number, gpu, what });
        all.len() as u64 - 1
    }

    pub(crate) fn import(self: &Arc<Self>, ticket: u64) -> Option<Export> {
        self.start_sharing();
        self.session.exports.lock().by_ticket.get(ticket as usize).cloned()
    }

    pub(crate) fn is_own(&self, point: StreamPosition) -> bool {
        StreamPosition::parts_of(point.stream).0 == self.number - 1
    }

    /// Whether it is an operation of another process that is not over.
    pub(super) fn is_pending_elsewhere(&self, point: StreamPosition) -> bool {
        let owner = || self.session.exports.lock().processes.get(&StreamPosition::parts_of(point.stream).0)?.upgrade();
        !self.is_own(point) && owner().is_some_and(|owner| !owner.are_over(&[point]))
    }

    /// Whether any process that shares has work that can go on.
    pub(super) fn are_sharers_busy(&self) -> bool {
        let all: Vec<_> = self.session.exports.lock().processes.values().filter_map(Weak::upgrade).collect();
        all.iter().any(|process| !process.is_held_up(&process.queues.lock()))
    }
}
