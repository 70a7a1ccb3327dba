//! Shows the backend what the host does to managed and pinned memory while work that it has not waited for may use it.
//!
//! Issuing work closes the pages, and they stay closed however soon the work is in fact over. At a fault the backend says
//! which bytes around the address the work leaves alone. Whole pages of those are opened. Any other access is reported
//! and single-stepped, so every one is seen and none has to wait for the device.
//!
//! The first and last page of registered memory hold other data too, such as a stack, and are never closed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cuvet_debuginfo::CallSite;
use cuvet_device::EventKind;
use cuvet_device::memory::{Allocation, Kind};
use cuvet_ir::address_map::RESERVED;
use rustc_hash::FxHashMap;

use super::poison::reads_what_it_writes;
use super::unwritten::Chunks;
use super::{Process, Touch, pages_of};
use crate::link::{Access, Channel, PAGE};
use crate::protocol::fault;

#[derive(Clone)]
struct Guarded {
    bytes: Range<u64>,
    pages: Range<u64>,
    /// How many system calls are using it. It stays open for them.
    io_calls: u32,
}

/// Each allocation goes by its first address.
#[derive(Default)]
pub(super) struct Guards {
    all: BTreeMap<u64, Guarded>,
    with_open_pages: BTreeSet<u64>,
    with_closed_pages: BTreeSet<u64>,
    /// By instruction and stack pointer, since work was last issued. A loop would otherwise unwind at each turn.
    sites: FxHashMap<(u64, u64), CallSite>,
    /// The program has replaced the signal handlers, so that pages could not be closed.
    pub(super) has_failed: bool,
    /// These stay closed, whatever work is under way.
    pub(super) chunks: Chunks,
}

impl Guards {
    fn overlapping(&self, bytes: &Range<u64>) -> Vec<Guarded> {
        let before_end = self.all.range(..bytes.end).rev().map(|(_, guarded)| guarded);
        before_end.take_while(|guarded| guarded.pages.end.max(guarded.bytes.end) > bytes.start).cloned().collect()
    }

    pub(super) fn protect(&mut self, caller: &Channel, changes: &[(Range<u64>, Access)]) {
        let leaves_closed_pages = !self.with_closed_pages.is_empty() || !self.chunks.is_empty();
        self.has_failed |= !caller.protect(&self.chunks.restrict(changes), leaves_closed_pages);
    }

    /// Opens the pages of these chunks, unless work has closed their allocation. Gives whether it has opened any.
    pub(super) fn reopen(&mut self, caller: &Channel, chunks: &[Range<u64>]) -> bool {
        let is_open = |chunk: &&Range<u64>| {
            self.overlapping(chunk).iter().all(|guarded| !self.with_closed_pages.contains(&guarded.bytes.start))
        };
        let changes: Vec<_> = chunks.iter().filter(is_open).map(|chunk| (pages_of(chunk), Access::ReadWrite)).collect();
        self.protect(caller, &changes);
        !changes.is_empty()
    }

    pub(super) fn is_in_io(&self, bytes: &Range<u64>) -> bool {
        self.overlapping(bytes).iter().any(|guarded| guarded.io_calls > 0)
    }

    fn close(&mut self, caller: &Channel, mut allocations: Vec<u64>, within: &Range<u64>) {
        self.sites.clear();
        allocations.retain(|start| self.with_open_pages.contains(start) && self.all[start].io_calls == 0);
        let mut changes = Vec::new();
        for start in allocations {
            let all = &self.all[&start].pages;
            let pages = common(all, within);
            if pages == *all {
                self.with_open_pages.remove(&start);
            }
            if !pages.is_empty() {
                self.with_closed_pages.insert(start);
                changes.push((pages, Access::Nothing));
            }
        }
        self.protect(caller, &changes);
    }

    /// Gives whether any was closed.
    fn open(&mut self, caller: &Channel, mut allocations: Vec<u64>) -> bool {
        allocations.retain(|start| self.with_closed_pages.remove(start));
        self.with_open_pages.extend(&allocations);
        let changes: Vec<_> =
            allocations.iter().map(|start| (self.all[start].pages.clone(), Access::ReadWrite)).collect();
        self.protect(caller, &changes);
        !changes.is_empty()
    }

    fn open_all(&mut self, caller: &Channel) -> bool {
        self.open(caller, self.with_closed_pages.iter().copied().collect())
    }
}

fn common(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn whole_pages(bytes: &Range<u64>) -> Range<u64> {
    bytes.start.next_multiple_of(PAGE)..bytes.end - bytes.end % PAGE
}

impl Guarded {
    /// Its pages in which all of its bytes are among `bytes`.
    fn pages_within(&self, bytes: &Range<u64>) -> Range<u64> {
        let start = if bytes.start <= self.bytes.start { 0 } else { bytes.start };
        let end = if bytes.end >= self.bytes.end { u64::MAX } else { bytes.end };
        common(&self.pages, &whole_pages(&(start..end)))
    }
}

impl Process {
    pub(super) fn report_if_unwatched(&self) {
        if self.guards.lock().has_failed {
            self.report(&CallSite::default(), EventKind::HostUnwatched);
        }
    }

    /// For a new allocation that the host can reach.
    pub(crate) fn guard(&self, caller: &Channel, allocation: &Allocation) {
        let (bytes, is_registered) = (allocation.range(), allocation.kind() == Kind::Registered);
        let pages = if is_registered { whole_pages(&bytes) } else { pages_of(&bytes) };
        if self.session.options.watch_host && !pages.is_empty() {
            caller.watch_io(&pages, is_registered);
            let guards = &mut *self.guards.lock();
            guards.with_open_pages.insert(bytes.start);
            guards.all.insert(bytes.start, Guarded { bytes, pages, io_calls: 0 });
        }
    }

    /// For an allocation that is about to go.
    pub(crate) fn unguard(&self, caller: &Channel, allocation: u64) {
        let guards = &mut *self.guards.lock();
        let bytes = guards.all.get(&allocation).map_or(0..0, |guarded| guarded.bytes.clone());
        guards.chunks.forget(bytes);
        guards.open(caller, vec![allocation]);
        guards.with_open_pages.remove(&allocation);
        guards.all.remove(&allocation);
    }

    /// Once work that may touch any memory has been issued.
    pub(super) fn close_all_pages(&self, caller: &Channel) {
        let guards = &mut *self.guards.lock();
        guards.close(caller, guards.with_open_pages.iter().copied().collect(), &(0..u64::MAX));
    }

    /// Once work that touches these bytes has been issued.
    pub(super) fn close_pages(&self, caller: &Channel, bytes: &Range<u64>) {
        let guards = &mut *self.guards.lock();
        let allocations: Vec<u64> = guards.overlapping(bytes).iter().map(|guarded| guarded.bytes.start).collect();
        if !allocations.is_empty() {
            guards.close(caller, allocations, &pages_of(bytes));
        }
    }

    /// Gives whether any was closed.
    pub(crate) fn open_all_pages(&self, caller: &Channel) -> bool {
        self.guards.lock().open_all(caller)
    }

    fn is_all_awaited(&self) -> bool {
        self.session.backend.is_all_awaited(self.number)
    }

    /// While some work is still not awaited, faults open the pages instead.
    pub(super) fn open_pages_if_all_awaited(&self, caller: &Channel) {
        let guards = &mut *self.guards.lock();
        if (!guards.with_closed_pages.is_empty() || !guards.chunks.is_empty()) && self.is_all_awaited() {
            guards.chunks.end_claims();
            guards.open_all(caller);
        }
    }

    /// For pages that were opened for a while, as they are for a host function.
    pub(crate) fn close_pages_unless_all_awaited(&self, caller: &Channel) {
        if self.session.options.watch_host && !self.is_all_awaited() {
            self.close_all_pages(caller);
        }
    }

    pub(crate) fn on_io_start(&self, caller: &Channel, bytes: Range<u64>, write: bool) {
        let guards = &mut *self.guards.lock();
        self.touch_chunks(guards, caller, &bytes, if write { Touch::Store } else { Touch::Read }, None);
        let allocations: Vec<u64> = guards.overlapping(&bytes).iter().map(|guarded| guarded.bytes.start).collect();
        allocations.iter().for_each(|&start| _ = guards.all.entry(start).and_modify(|guarded| guarded.io_calls += 1));
        guards.open(caller, allocations);
    }

    /// The call has touched the first `moved` of its bytes.
    pub(crate) fn on_io_end(&self, caller: &Channel, bytes: Range<u64>, moved: u64, write: bool) {
        let touched = self.guards.lock().overlapping(&bytes);
        for Guarded { bytes: all, pages, .. } in touched {
            let (allocation, bytes) = (all.start, common(&all, &(bytes.start..bytes.start.saturating_add(moved))));
            let done = |guarded: &mut Guarded| guarded.io_calls = guarded.io_calls.saturating_sub(1);
            self.guards.lock().all.entry(allocation).and_modify(done);
            if self.is_all_awaited() {
                continue;
            }
            if !bytes.is_empty() {
                let site = self.stacks.lock().capture_here(caller);
                self.report(&site, EventKind::HostAccessed { allocation, bytes, write });
            }
            self.close_pages(caller, &pages);
        }
    }

    /// Gives whether the page was closed only to see the host's first touch, and is now open.
    fn on_chunk_fault(&self, caller: &Channel, address: u64, write: bool, instruction: u64) -> bool {
        let guards = &mut *self.guards.lock();
        let is_update =
            || self.link.read_value::<[u8; 8]>(caller, instruction).is_ok_and(|code| reads_what_it_writes(&code));
        let touch = match write {
            _ if guards.chunks.is_empty() => return false,
            true if is_update() => Touch::Update,
            true => Touch::Store,
            false => Touch::Read,
        };
        self.touch_chunks(guards, caller, &(address..address + 1), touch, Some(address))
    }

    /// Gives one of [`fault`]'s answers, with its operands.
    pub(crate) fn on_host_fault(&self, caller: &Channel, address: u64, write: bool, place: (u64, u64)) -> [u64; 3] {
        let capture = || self.stacks.lock().capture_fault(caller, place.0);
        let find = |guards: &Guards| {
            guards
                .overlapping(&(address..address.saturating_add(1)))
                .pop()
                .filter(|found| found.pages.contains(&address))
        };
        // No protection lets the host run code there. An instruction has at most 15 bytes.
        let is_fetch = address.wrapping_sub(place.0) < 15;
        let Some(guarded) = find(&self.guards.lock()).filter(|_| !is_fetch) else {
            if RESERVED.contains(&address) {
                self.report(&capture(), EventKind::HostFault { address, write });
            }
            return [fault::DIE, 0, 0];
        };
        if self.on_chunk_fault(caller, address, write, place.0) {
            return [fault::RETRY, 0, 0];
        }
        let allocation = guarded.bytes.start;
        let unclaimed = |write: bool| self.session.backend.unclaimed(self.number, allocation, address, write);
        if !unclaimed(write).contains(&address) {
            let known = self.guards.lock().sites.get(&place).cloned();
            let site = known.unwrap_or_else(capture);
            self.guards.lock().sites.insert(place, site.clone());
            self.report(&site, EventKind::HostAccessed { allocation, bytes: address..address + 1, write });
        }
        // Under the lock, work that another thread issues from now on closes the pages after they are opened here.
        let guards = &mut *self.guards.lock();
        if find(guards).is_none() {
            return [fault::RETRY, 0, 0];
        }
        let is_open = !guards.with_closed_pages.contains(&allocation);
        let mut bytes = unclaimed(true);
        let mut access = Access::ReadWrite;
        if !write && !guarded.pages_within(&bytes).contains(&address) {
            (bytes, access) = (unclaimed(false), Access::Read);
        }
        let pages = guarded.pages_within(&bytes);
        if is_open || (pages == guarded.pages && access == Access::ReadWrite) {
            // A thread that was stepping may have closed a page that counts as open.
            guards.with_closed_pages.insert(allocation);
            guards.open(caller, vec![allocation]);
        } else if pages.contains(&address) && guarded.io_calls == 0 {
            guards.with_open_pages.insert(allocation);
            guards.protect(caller, &[(pages, access)]);
        } else {
            let bytes = common(&bytes, &guarded.pages);
            let bytes = if write { guards.chunks.clip(bytes, address) } else { bytes };
            return [fault::STEP, bytes.start, bytes.end];
        }
        [fault::RETRY, 0, 0]
    }
}
