//! Learns which bytes of new managed and pinned memory the host writes.
//!
//! The memory is watched in chunks, each closed until the host touches it. If the first touch is a plain store, the
//! chunk's unwritten words are [poisoned](super::poison) and it is opened. Before any work may use it, it is closed again:
//! what has changed is reported, and the rest gets its zeros back. So a chunk costs one fault, and none if it is unused.
//!
//! A host that reads first may rely on the zeros, and work that is under way may be writing the chunk. Neither must see
//! the pattern, so a store then makes the whole chunk count as written.

use std::collections::BTreeMap;
use std::ops::Range;

use cuvet_debuginfo::CallSite;
use cuvet_device::EventKind;
use cuvet_device::memory::Allocation;

use super::guards::Guards;
use super::poison::{WORD, pattern, unwritten_bytes, words_in};
use super::{Process, pages_of};
use crate::link::{Access, Channel};

const CHUNK: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Touch {
    Read,
    Store,
    /// It reads what it writes.
    Update,
}

enum State {
    Closed,
    Read,
    Poisoned {
        /// What was unwritten before.
        holes: Vec<Range<u64>>,
        /// The byte whose store was trapped, which is written even if it equals the pattern.
        first_store: Option<u64>,
    },
}

struct Chunk {
    end: u64,
    state: State,
    /// Its allocation has other chunks.
    is_one_of_many: bool,
    /// Work that the host has not waited for may use it.
    is_claimed: bool,
}

/// The chunks that may have unwritten bytes, by their first address.
#[derive(Default)]
pub(super) struct Chunks(BTreeMap<u64, Chunk>);

/// Adds `pages` to the last change, if they go on from it.
fn push(changes: &mut Vec<(Range<u64>, Access)>, pages: Range<u64>, access: Access) {
    match changes.last_mut() {
        _ if pages.is_empty() => {}
        Some(last) if last.0.end == pages.start && last.1 == access => last.0.end = pages.end,
        _ => changes.push((pages, access)),
    }
}

fn add(ranges: &mut Vec<Range<u64>>, bytes: Range<u64>) {
    match ranges.last_mut() {
        _ if bytes.is_empty() => {}
        Some(last) if last.end == bytes.start => last.end = bytes.end,
        _ => ranges.push(bytes),
    }
}

impl Chunks {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of each chunk whose pages hold some of `bytes`.
    fn overlapping(&self, bytes: &Range<u64>) -> Vec<Range<u64>> {
        let before_end = self.0.range(..bytes.end).rev().map(|(&start, chunk)| start..chunk.end);
        let mut found: Vec<_> = before_end.take_while(|chunk| pages_of(chunk).end > bytes.start).collect();
        found.reverse();
        found
    }

    /// The same changes, as far as they keep the host from writing unseen.
    pub(super) fn restrict(&self, changes: &[(Range<u64>, Access)]) -> Vec<(Range<u64>, Access)> {
        let mut restricted = Vec::new();
        for (pages, access) in changes.iter().cloned() {
            let mut next = pages.start;
            for chunk in if access == Access::Nothing { Vec::new() } else { self.overlapping(&pages) } {
                let allowed = match self.0[&chunk.start].state {
                    State::Closed => Access::Nothing,
                    State::Read => Access::Read,
                    State::Poisoned { .. } => access,
                };
                let within = chunk.start.max(next)..pages_of(&chunk).end.min(pages.end);
                push(&mut restricted, next..within.start, access);
                next = within.end;
                push(&mut restricted, within, allowed);
            }
            push(&mut restricted, next..pages.end, access);
        }
        restricted
    }

    /// The part of `bytes` around `address` that holds no chunk but that of `address`.
    pub(super) fn clip(&self, bytes: Range<u64>, address: u64) -> Range<u64> {
        let below = self.0.range(..=address).rev().map(|(_, chunk)| chunk.end).find(|&end| end <= address);
        let above = self.0.range(address + 1..).next().map(|(&start, _)| start);
        bytes.start.max(below.unwrap_or(0))..bytes.end.min(above.unwrap_or(u64::MAX))
    }

    pub(super) fn forget(&mut self, bytes: Range<u64>) {
        self.0.extract_if(bytes, |_, _| true).for_each(drop);
    }

    pub(super) fn end_claims(&mut self) {
        self.0.values_mut().for_each(|chunk| chunk.is_claimed = false);
    }
}

impl Process {
    /// For managed or pinned memory that the backend has just been told of.
    pub(crate) fn watch_stores(&self, caller: &Channel, allocation: &Allocation) {
        if !self.session.options.watch_host {
            return;
        }
        let (guards, bytes) = (&mut *self.guards.lock(), allocation.range());
        for start in bytes.clone().step_by(CHUNK as usize) {
            let (end, is_one_of_many) = (bytes.end.min(start + CHUNK), allocation.size() > CHUNK);
            guards.chunks.0.insert(start, Chunk { end, state: State::Closed, is_one_of_many, is_claimed: false });
        }
        guards.protect(caller, &[(pages_of(&bytes), Access::Nothing)]);
        if guards.has_failed {
            self.unwatch(guards, caller);
        }
    }

    /// For when the host's stores can no longer be trapped. Gives whether any were watched.
    pub(crate) fn stop_watching_stores(&self, caller: &Channel) -> bool {
        self.unwatch(&mut self.guards.lock(), caller)
    }

    fn unwatch(&self, guards: &mut Guards, caller: &Channel) -> bool {
        self.settle(guards, caller, &(0..u64::MAX));
        let chunks = guards.chunks.overlapping(&(0..u64::MAX));
        chunks.iter().for_each(|chunk| self.release(guards, chunk));
        guards.reopen(caller, &chunks);
        !chunks.is_empty()
    }

    /// Makes the whole chunk count as written.
    fn release(&self, guards: &mut Guards, chunk: &Range<u64>) {
        guards.chunks.0.remove(&chunk.start);
        self.report(&CallSite::default(), EventKind::HostWrote { bytes: vec![chunk.clone()] });
    }

    /// For bytes that the host is about to touch, or that a call is about to touch for it.
    pub(crate) fn host_touches(&self, caller: &Channel, bytes: Range<u64>, touch: Touch) {
        self.touch_chunks(&mut self.guards.lock(), caller, &bytes, touch, None);
    }

    /// Gives whether that has opened any pages.
    pub(super) fn touch_chunks(
        &self,
        guards: &mut Guards,
        caller: &Channel,
        bytes: &Range<u64>,
        touch: Touch,
        first_store: Option<u64>,
    ) -> bool {
        let mut changed = Vec::new();
        for bytes in guards.chunks.overlapping(bytes) {
            let Some(chunk) = guards.chunks.0.get_mut(&bytes.start) else { continue };
            let holes = || self.session.backend.unwritten(self.number, bytes.clone());
            match (&chunk.state, touch) {
                (State::Poisoned { .. }, _) | (State::Read, Touch::Read) => continue,
                (State::Closed, Touch::Read) if !holes().is_empty() => chunk.state = State::Read,
                (State::Closed, Touch::Store) if !chunk.is_claimed => match holes() {
                    holes if holes.is_empty() => _ = guards.chunks.0.remove(&bytes.start),
                    holes => {
                        holes.iter().for_each(|hole| self.poison(words_in(hole)));
                        chunk.state = State::Poisoned { holes, first_store };
                    }
                },
                _ => self.release(guards, &bytes),
            }
            changed.push(bytes);
        }
        guards.reopen(caller, &changed)
    }

    fn poison(&self, words: Range<u64>) {
        let patterns: Vec<u32> = words.clone().step_by(WORD as usize).map(pattern).collect();
        // This fails only if the memory has just been freed.
        let _ = self.memory.write(words.start, bytemuck::cast_slice(&patterns));
    }

    /// Before work that may use these bytes starts.
    pub(crate) fn claim(&self, caller: &Channel, bytes: &Range<u64>) {
        let guards = &mut *self.guards.lock();
        for chunk in self.settle(guards, caller, bytes) {
            guards.chunks.0.entry(chunk.start).and_modify(|chunk| chunk.is_claimed = true);
        }
        if guards.has_failed {
            self.unwatch(guards, caller);
        }
    }

    /// Closes the chunks that hold `bytes`, and reports what the host has stored to them. Gives those chunks.
    fn settle(&self, guards: &mut Guards, caller: &Channel, bytes: &Range<u64>) -> Vec<Range<u64>> {
        let chunks = guards.chunks.overlapping(bytes);
        let is_open = |chunk: &&Range<u64>| !matches!(guards.chunks.0[&chunk.start].state, State::Closed);
        let (busy, open): (Vec<_>, Vec<_>) =
            chunks.iter().filter(is_open).cloned().partition(|one| guards.is_in_io(one));
        busy.iter().for_each(|chunk| self.release(guards, chunk));
        let (mut closings, mut complete) = (Vec::new(), busy);
        open.iter().for_each(|chunk| push(&mut closings, pages_of(chunk), Access::Nothing));
        guards.protect(caller, &closings);
        for bytes in open {
            let Some(chunk) = guards.chunks.0.get_mut(&bytes.start) else { continue };
            let State::Poisoned { holes, first_store } = std::mem::replace(&mut chunk.state, State::Closed) else {
                continue;
            };
            let written = self.find_stores(&bytes, &holes, first_store, chunk.is_one_of_many);
            if written == holes {
                guards.chunks.0.remove(&bytes.start);
                complete.push(bytes);
            }
            self.report(&CallSite::default(), EventKind::HostWrote { bytes: written });
        }
        guards.reopen(caller, &complete);
        chunks
    }

    /// Gives the bytes of a chunk's `holes` that count as written now, and clears the others.
    fn find_stores(
        &self,
        chunk: &Range<u64>,
        holes: &[Range<u64>],
        first_store: Option<u64>,
        are_many: bool,
    ) -> Vec<Range<u64>> {
        let whole = words_in(chunk);
        let mut words = vec![0; ((whole.end - whole.start) / WORD) as usize];
        let _ = self.memory.read(whole.start, bytemuck::cast_slice_mut(&mut words));
        let unwritten = unwritten_bytes(whole.start, &words, are_many);
        if unwritten.iter().all(|&bits| bits == 0) {
            return holes.to_vec();
        }
        let (mut written, mut left) = (Vec::new(), Vec::new());
        for hole in holes {
            let poisoned = words_in(hole);
            for at in hole.clone() {
                let is_left = poisoned.contains(&at)
                    && unwritten[((at - whole.start) / WORD) as usize] >> (at % WORD) & 1 == 1
                    && first_store != Some(at);
                add(if is_left { &mut left } else { &mut written }, at..at + 1);
            }
        }
        left.into_iter().for_each(|bytes| _ = self.memory.fill(bytes.start, bytes.end - bytes.start, 0));
        written
    }
}
