//! Catching the host at pinned memory that an asynchronous copy is still entitled to.
//!
//! The pages stay closed until the program has waited for the copy or for something that follows it, however soon
//! the copy is in fact over.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::Kind;
use cuvet_device::{EventKind, StreamPosition};
use cuvet_ir::address_map::RESERVED;

use super::queues::Ticket;
use super::{Process, pages_of};
use crate::link::{Access, Channel, PAGE};

/// Each operation is held against all of them.
const MAX_GUARDS: usize = 256;

pub(super) struct Guard {
    bytes: Range<u64>,
    pages: Range<u64>,
    /// What the host may still do.
    leaves: Access,
    site: CallSite,
    /// The first position in each queue that is known to come after the copy.
    followers: BTreeMap<u64, u64>,
}

impl Guard {
    fn precedes(&self, point: &StreamPosition) -> bool {
        self.followers.get(&point.stream).is_some_and(|&first| first <= point.position)
    }

    pub(super) fn note(&mut self, ticket: &Ticket) {
        if ticket.after.iter().any(|point| self.precedes(point)) {
            self.followers.entry(ticket.at.stream).or_insert(ticket.at.position);
        }
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Process {
    /// Closes the host's end of the copy at `at`. A system call on a closed page would fail instead of faulting, so
    /// a page that also holds other data stays open, unless the whole allocation is too small for C's I/O to bypass
    /// its buffers.
    pub(crate) fn guard(
        &self,
        caller: &Channel,
        at: StreamPosition,
        bytes: Range<u64>,
        leaves: Access,
        site: CallSite,
    ) {
        let Some(allocation) = self.memory.find(bytes.start) else { return };
        let inner = bytes.start.next_multiple_of(PAGE)..bytes.end - bytes.end % PAGE;
        let pages = match allocation.kind() {
            Kind::Pinned if allocation.size() <= PAGE => pages_of(&bytes),
            Kind::Pinned if bytes.end == allocation.range().end => inner.start..pages_of(&bytes).end,
            Kind::Pinned | Kind::Registered => inner,
            _ => return,
        };
        if pages.is_empty() || !caller.reports_faults() {
            return;
        }
        let guards = &mut self.queues.lock().guards;
        if guards.len() < MAX_GUARDS {
            let followers = BTreeMap::from([(at.stream, at.position)]);
            guards.push(Guard { bytes, pages: pages.clone(), leaves, site, followers });
            close(caller, guards, &pages);
        }
    }

    /// Gives whether there were any.
    pub(crate) fn lift_all_guards(&self, caller: &Channel) -> bool {
        !lift(caller, &mut self.queues.lock().guards, |_| true).is_empty()
    }

    /// Reports a guest's fault if it is about the device, and gives whether the instruction can be tried again.
    pub(crate) fn on_host_fault(&self, caller: &Channel, address: u64, write: bool, instruction: u64) -> bool {
        let site = || self.stacks.lock().capture_fault(caller, instruction);
        let forbids = |guard: &Guard| write || guard.leaves == Access::Nothing;
        let lifted =
            lift(caller, &mut self.queues.lock().guards, |guard| guard.pages.contains(&address) && forbids(guard));
        // A callback may come before a copy that is already queued, and fill its buffer.
        let is_callback = self.running_callbacks.load(Relaxed) > 0;
        if let Some(guard) = lifted.iter().find(|guard| guard.bytes.contains(&address) && !is_callback) {
            self.report(&site(), EventKind::PendingCopyTouched { address, write, copy: guard.site.clone() });
        }
        // Another thread may have opened the page since the fault.
        let is_open = !lifted.is_empty()
            || (self.memory.find(address).is_some_and(|found| found.kind().is_host_visible())
                && self.link.is_writable(address));
        if !is_open && RESERVED.contains(&address) {
            self.report(&site(), EventKind::HostFault { address, write });
        }
        is_open
    }
}

/// Opens the pages of each copy that comes before one of these operations.
pub(super) fn lift_before(caller: &Channel, guards: &mut Vec<Guard>, points: &[StreamPosition]) {
    lift(caller, guards, |guard| points.iter().any(|point| guard.precedes(point)));
}

fn lift(caller: &Channel, guards: &mut Vec<Guard>, is_over: impl Fn(&Guard) -> bool) -> Vec<Guard> {
    let lifted: Vec<_> = guards.extract_if(.., |guard| is_over(guard)).collect();
    for guard in &lifted {
        caller.protect(&guard.pages, Access::ReadWrite);
        close(caller, guards, &guard.pages);
    }
    lifted
}

/// Applies every guard that touches `pages`, the strictest last.
fn close(caller: &Channel, guards: &[Guard], pages: &Range<u64>) {
    for access in [Access::Read, Access::Nothing] {
        let mut applied = None;
        for guard in guards.iter().filter(|guard| guard.leaves == access && overlap(&guard.pages, pages)) {
            let common = guard.pages.start.max(pages.start)..guard.pages.end.min(pages.end);
            if applied.replace(common.clone()).as_ref() != Some(&common) {
                caller.protect(&common, access);
            }
        }
    }
}
