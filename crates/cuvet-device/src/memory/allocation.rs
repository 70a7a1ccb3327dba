//! An allocation, and the physical memory behind it.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Kind, Reach, Storage};

/// Bytes that may be at several addresses, and in several processes.
#[derive(Debug)]
pub struct Physical {
    pub(super) storage: Storage,
    /// Counts the operations that may have written it, other than the host's own stores.
    version: AtomicU64,
    /// The last version in which one byte filled it all, with that byte.
    filled: Mutex<Option<(u64, u8)>>,
    /// When the allocation that it was made for was freed.
    pub(super) freed_at: OnceLock<u64>,
    /// What the sanitizers know of the bytes, which must be the same at each of their addresses.
    pub shadow: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Physical {
    /// Zeroed; `None` if there is no memory for it.
    pub fn new(size: u64) -> Option<Arc<Self>> {
        Storage::zeroed(size as usize).map(Self::of)
    }

    pub(super) fn of(storage: Storage) -> Arc<Self> {
        let (version, filled, freed_at, shadow) = Default::default();
        Arc::new(Self { storage, version, filled, freed_at, shadow })
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// The storage, for an operation that is about to write it.
    pub(super) fn for_writing(&self) -> &Storage {
        self.version.fetch_add(1, Relaxed);
        &self.storage
    }

    /// Benchmarks clear the same large buffer before every launch, to empty the GPU's cache.
    pub(super) fn fill_whole(&self, byte: u8) {
        let mut filled = self.filled.lock();
        if *filled != Some((self.version(), byte)) {
            self.for_writing().fill(0, self.storage.size(), byte);
            *filled = Some((self.version(), byte));
        }
    }

    pub fn size(&self) -> u64 {
        self.storage.size() as u64
    }

    /// Whether the allocation that it was made for has been freed.
    pub fn is_freed(&self) -> bool {
        self.freed_at.get().is_some()
    }
}

#[derive(Debug)]
pub struct Allocation {
    pub(super) address: u64,
    pub(super) size: u64,
    pub(super) kind: Kind,
    pub(super) device: usize,
    pub(super) reach: Reach,
    pub(super) physical: Arc<Physical>,
    pub(super) is_alias: bool,
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    /// The GPU that holds it, or that was current when host or managed memory was allocated.
    pub fn device(&self) -> usize {
        self.device
    }

    pub fn reach(&self) -> &Reach {
        &self.reach
    }

    pub fn physical(&self) -> &Arc<Physical> {
        &self.physical
    }

    /// Whether it maps physical memory that was made apart from it, and that may outlive it.
    pub fn is_alias(&self) -> bool {
        self.is_alias
    }

    /// The addresses to which a pointer into it may be moved.
    pub fn bounds(&self) -> Range<u64> {
        match &self.reach {
            Reach::Mapping { window, .. } => window.clone(),
            _ => self.range(),
        }
    }
}
