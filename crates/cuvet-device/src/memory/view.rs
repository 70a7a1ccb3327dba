//! The memory that one run of a launch sees.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_ir::ThreadId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::arguments::ArgumentBuffers;
use super::layer::{Layer, Mirror, PAGE};
use super::playback::Playback;
use super::recording::{Batch, Recording, RecordingScope};
use super::{Allocation, Kind, Memory, Storage};

/// The memory as it was before a launch. It stays so while the launch runs through [`View::Recorded`].
#[derive(Debug)]
pub struct Snapshot<'a> {
    pub(super) memory: &'a Memory,
    pub(super) originals: Layer,
    pub(super) saves_pages: bool,
    /// How many host threads may compare its views.
    pub(super) threads: usize,
    pub(super) recording: Option<(RecordingScope, Mutex<Recording>)>,
    /// The external writes, once the launch is over and if there were any.
    pub(super) batches: Mutex<Option<Arc<[Batch]>>>,
    /// What each thread's `malloc` calls gave, so that replays get the same addresses in any order.
    pub(super) mallocs: Mutex<FxHashMap<ThreadId, Vec<u64>>>,
    pub(super) freed: Mutex<BTreeMap<u64, Arc<Allocation>>>,
    pub(super) arguments: ArgumentBuffers<'a>,
}

impl<'a> Snapshot<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        let (originals, recording, batches, mallocs, freed) = Default::default();
        let arguments = ArgumentBuffers::new(memory);
        Snapshot { memory, originals, saves_pages: true, threads: 1, recording, batches, mallocs, freed, arguments }
    }

    /// It only notes which allocations are read and written, for [`Snapshot::fixed_point`]. Nothing can be replayed from it.
    pub fn without_pages(memory: &'a Memory) -> Self {
        Snapshot { saves_pages: false, ..Self::new(memory) }
    }

    pub fn with_threads(self, threads: usize) -> Self {
        Snapshot { threads, ..self }
    }

    fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        self.memory.find(address).or_else(|| {
            let freed = self.freed.lock();
            freed
                .range(..=address)
                .next_back()
                .map(|(_, found)| found.clone())
                .filter(|found| address < found.range().end)
        })
    }
}

/// A private, writable copy of a snapshot.
#[derive(Debug)]
pub struct Overlay<'a> {
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) copies: Layer,
    malloc_counts: Mutex<FxHashMap<ThreadId, usize>>,
    /// From `malloc` calls that the recorded run did not make.
    own: Mutex<Vec<u64>>,
    pub(super) playback: Option<Mutex<Playback>>,
}

impl<'a> Overlay<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let playback = snapshot.batches.lock().clone().map(|batches| Mutex::new(Playback::new(batches)));
        let (copies, malloc_counts, own) = Default::default();
        Overlay { snapshot, copies, malloc_counts, own, playback }
    }
}

impl Drop for Overlay<'_> {
    fn drop(&mut self) {
        for &address in self.own.get_mut().iter() {
            self.snapshot.memory.free(address);
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum View<'a> {
    Real(&'a Memory),
    /// The real memory, with each page saved to the snapshot before its first write.
    Recorded(&'a Snapshot<'a>),
    /// Has no effect on the real memory.
    Overlay(&'a Overlay<'a>),
}

impl<'a> View<'a> {
    pub fn memory(self) -> &'a Memory {
        match self {
            View::Real(memory) => memory,
            View::Recorded(snapshot) => snapshot.memory,
            View::Overlay(overlay) => overlay.snapshot.memory,
        }
    }

    pub fn find(self, address: u64) -> Option<Arc<Allocation>> {
        match self {
            View::Overlay(overlay) => overlay.snapshot.find(address),
            _ => self.memory().find(address),
        }
    }

    pub fn region(self, allocation: Arc<Allocation>) -> AllocationView {
        let mut usage = None;
        let (original, copy) = match self {
            View::Real(_) => (None, None),
            View::Recorded(snapshot) => {
                let mirror = usage.insert(snapshot.originals.mirror(&allocation));
                (snapshot.saves_pages.then(|| mirror.clone()), None)
            }
            View::Overlay(Overlay { snapshot, copies, .. }) => {
                (Some(snapshot.originals.mirror(&allocation)), Some(copies.mirror(&allocation)))
            }
        };
        let is_covered = match self {
            View::Real(_) => false,
            View::Recorded(snapshot) => snapshot.covers(&allocation),
            View::Overlay(overlay) => overlay.playback.is_some() && overlay.snapshot.covers(&allocation),
        };
        let is_writable = self.memory().allows(&allocation, true);
        AllocationView {
            range: allocation.range(),
            allocation,
            is_writable,
            original,
            copy,
            is_covered,
            usage,
            has_read: false.into(),
            has_written: false.into(),
        }
    }

    /// Fills `into` from `address` on, if one allocation holds all of that.
    pub fn read(self, address: u64, into: &mut [u8]) -> bool {
        let holds_all = |found: &Arc<Allocation>| into.len() as u64 <= found.range().end - address;
        let Some(allocation) = self.find(address).filter(holds_all) else { return false };
        let offset = (address - allocation.address) as usize;
        self.region(allocation).read(offset, into);
        true
    }

    /// `malloc` in device code: the address, or 0.
    pub fn malloc(self, thread: ThreadId, size: u64, limit: u64) -> u64 {
        let memory = self.memory();
        let allocate = |kind, used: u64| {
            let fits = size > 0 && used.saturating_add(size) <= limit;
            fits.then(|| memory.allocate(size, kind).ok()).flatten().map_or(0, |allocation| allocation.address)
        };
        match self {
            View::Real(_) => allocate(Kind::Heap, memory.heap_bytes()),
            View::Recorded(snapshot) => {
                let address = allocate(Kind::Heap, memory.heap_bytes());
                snapshot.mallocs.lock().entry(thread).or_default().push(address);
                address
            }
            View::Overlay(overlay) => {
                let mut counts = overlay.malloc_counts.lock();
                let count = counts.entry(thread).or_default();
                let recorded = overlay.snapshot.mallocs.lock().get(&thread).and_then(|all| all.get(*count).copied());
                let fits = |&address: &u64| address == 0 || self.find(address).is_some_and(|found| found.size == size);
                *count += usize::from(recorded.as_ref().is_some_and(fits));
                recorded.filter(fits).unwrap_or_else(|| {
                    let address = allocate(Kind::Private, 0);
                    overlay.own.lock().push(address);
                    address
                })
            }
        }
    }

    /// `free` in device code. False if `malloc` did not give `address`.
    pub fn free(self, address: u64) -> bool {
        let from_malloc =
            |found: &Arc<Allocation>| found.address == address && matches!(found.kind, Kind::Heap | Kind::Private);
        let Some(allocation) = self.find(address).filter(from_malloc) else { return false };
        if let View::Recorded(snapshot) = self {
            snapshot.freed.lock().insert(address, allocation);
        }
        matches!(self, View::Overlay(_)) || self.memory().free(address).is_some()
    }
}

/// One allocation through one view.
#[derive(Debug)]
pub struct AllocationView {
    pub range: Range<u64>,
    pub allocation: Arc<Allocation>,
    pub is_writable: bool,
    pub(super) original: Option<Arc<Mirror>>,
    copy: Option<Arc<Mirror>>,
    /// Whether something outside the launch may write it, so that a page is saved before its first read too.
    is_covered: bool,
    /// It is told in the end whether there were reads and writes.
    usage: Option<Arc<Mirror>>,
    has_read: AtomicBool,
    has_written: AtomicBool,
}

/// A kernel's writes may have gone on long after its first.
impl Drop for AllocationView {
    fn drop(&mut self) {
        if *self.has_written.get_mut() {
            self.allocation.physical.for_writing();
        }
        if let Some(mirror) = &self.usage {
            mirror.is_read.fetch_or(*self.has_read.get_mut(), Relaxed);
            mirror.is_written.fetch_or(*self.has_written.get_mut(), Relaxed);
        }
    }
}

impl AllocationView {
    /// Whether each access must go through [`View::track`].
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.is_covered && self.original.as_ref().is_some_and(|original| !original.is_dropped.load(Relaxed))
    }

    /// The storage to access, and whether each page must be [touched](Self::touch) first.
    #[inline]
    pub fn open(&self, write: bool) -> Option<(&Storage, bool)> {
        let real = &self.allocation.physical.storage;
        if !write {
            self.has_read.store(true, Relaxed);
        } else if self.copy.is_none() && !self.has_written.load(Relaxed) {
            self.has_written.store(true, Relaxed);
            self.allocation.physical.for_writing();
        }
        match (&self.original, &self.copy) {
            (Some(original), Some(copy)) if write || self.is_covered || !copy.is_unused() || !original.is_unused() => {
                Some((copy.storage()?, true))
            }
            (Some(original), None) if write || self.is_covered => original.storage().map(|_| (real, true)),
            _ => Some((real, false)),
        }
    }

    /// Readies the bytes from offset `first` to `last`.
    #[inline]
    pub fn touch(&self, first: usize, last: usize, write: bool) {
        let real = &self.allocation.physical.storage;
        for page in first / PAGE..last / PAGE + 1 {
            match (&self.original, &self.copy) {
                (Some(original), Some(copy)) => copy.touch(page, write, || original.holding(page).unwrap_or(real)),
                (Some(original), None) if write || self.is_covered => original.touch(page, write, || real),
                _ => {}
            }
        }
    }

    /// The storage that has the view's bytes of a page.
    pub(super) fn holder(&self, page: usize) -> &Storage {
        let layers = self.copy.iter().flat_map(|copy| [Some(copy), self.original.as_ref()]).flatten();
        layers.filter_map(|mirror| mirror.holding(page)).next().unwrap_or(&self.allocation.physical.storage)
    }

    pub(super) fn read(&self, mut offset: usize, mut into: &mut [u8]) {
        self.has_read.store(true, Relaxed);
        while !into.is_empty() {
            let (part, rest) = into.split_at_mut(into.len().min(PAGE - offset % PAGE));
            self.holder(offset / PAGE).read(offset, part);
            offset += part.len();
            into = rest;
        }
    }
}
