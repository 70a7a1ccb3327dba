//! Device memory: allocations, and the copy-on-write views in which launches are replayed.

mod arguments;
mod external;
mod layer;
mod outputs;
mod playback;
mod recording;
mod storage;
mod view;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cuvet_ir::address_map;
use memmap2::MmapRaw;
use parking_lot::{Mutex, RwLock};

pub use external::Transfer;
pub use recording::{RecordingScope, Strong};
pub use storage::Storage;
pub use view::{AllocationView, Overlay, Snapshot, View};

/// As `cudaMalloc` aligns.
const ALIGNMENT: u64 = 512;
/// Unused addresses between allocations, so that an overrun faults instead of landing in a neighbour. The gaps are
/// wide until a quarter of an arena is used up.
const GAP: u64 = 64 << 10;
const WIDE_GAP: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    /// A module's `__device__` variable, or its constant bank.
    Variable,
    Pinned,
    Managed,
    Registered,
    /// From `malloc` in device code.
    Heap,
    /// cuvet's own; never compared between levels.
    Private,
    /// Holds the arguments of a child launch while its parent runs.
    Arguments,
}

impl Kind {
    /// Whether the host can read and write it while a kernel runs.
    pub fn is_host_visible(self) -> bool {
        matches!(self, Kind::Pinned | Kind::Managed | Kind::Registered)
    }

    /// Whether it is cuvet's own, and so no input of any launch.
    pub fn is_internal(self) -> bool {
        matches!(self, Kind::Private | Kind::Arguments)
    }

    fn arena(self) -> Range<u64> {
        match self {
            Kind::Device | Kind::Variable => address_map::DEVICE,
            Kind::Pinned | Kind::Managed | Kind::Registered => address_map::HOST_VISIBLE,
            Kind::Heap => address_map::HEAP,
            Kind::Private | Kind::Arguments => address_map::PRIVATE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error("no memory for an allocation of {0} bytes")]
    Exhausted(u64),
    #[error("the {size} bytes at {address:#x} are not inside one allocation")]
    OutOfBounds { address: u64, size: u64 },
    #[error("the {size} bytes at {address:#x} overlap an allocation")]
    Overlap { address: u64, size: u64 },
}

#[derive(Debug)]
pub struct Allocation {
    address: u64,
    size: u64,
    kind: Kind,
    storage: Storage,
    /// Same-sized storage that earlier overlays left, whose pages are already committed.
    spares: Mutex<Vec<layer::Pages>>,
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
}

/// One device's memory. Freed addresses are never handed out again, so a stale pointer always faults.
#[derive(Debug, Default)]
pub struct Memory {
    table: RwLock<Table>,
}

#[derive(Debug, Default)]
struct Table {
    allocations: BTreeMap<u64, Arc<Allocation>>,
    /// The next free address of each arena, by the arena's start.
    next: BTreeMap<u64, u64>,
    heap_bytes: u64,
}

impl Table {
    fn reserve(&mut self, size: u64, kind: Kind, alignment: u64) -> Option<u64> {
        let arena = kind.arena();
        let next = self.next.entry(arena.start).or_insert(arena.start + GAP);
        let mut address = next.next_multiple_of(alignment);
        // Kernels are fastest when all of an allocation's addresses share their high word.
        if size < 1 << 32 && address >> 32 != (address + size) >> 32 {
            address = address.next_multiple_of(1 << 32);
        }
        let gap = if address - arena.start < (arena.end - arena.start) / 4 { WIDE_GAP } else { GAP };
        *next = address.checked_add(size)?.checked_add(gap).filter(|&end| end <= arena.end)?;
        Some(address)
    }

    fn insert(&mut self, address: u64, size: u64, kind: Kind, storage: Storage) -> Arc<Allocation> {
        let allocation = Arc::new(Allocation { address, size, kind, storage, spares: Mutex::default() });
        self.heap_bytes += if kind == Kind::Heap { size } else { 0 };
        self.allocations.insert(address, allocation.clone());
        allocation
    }
}

impl Memory {
    pub fn new() -> Self {
        Self::default()
    }

    /// Zeroed memory at a fresh address.
    pub fn allocate(&self, size: u64, kind: Kind) -> Result<Arc<Allocation>, MemoryError> {
        let storage = Storage::zeroed(size as usize).ok_or(MemoryError::Exhausted(size))?;
        let mut table = self.table.write();
        let address = table.reserve(size, kind, ALIGNMENT).ok_or(MemoryError::Exhausted(size))?;
        Ok(table.insert(address, size, kind, storage))
    }

    /// A fresh page-aligned address for [`Memory::adopt`].
    pub fn reserve(&self, size: u64, kind: Kind) -> Result<u64, MemoryError> {
        self.table.write().reserve(size, kind, 4096).ok_or(MemoryError::Exhausted(size))
    }

    /// Makes the `size` bytes of `mapping` from `offset` on appear at `address`, which is aligned as `offset` is.
    pub fn adopt(
        &self,
        address: u64,
        size: u64,
        kind: Kind,
        mapping: MmapRaw,
        offset: usize,
    ) -> Result<Arc<Allocation>, MemoryError> {
        let outside = MemoryError::OutOfBounds { address, size };
        let end = address.checked_add(size).filter(|_| address % 32 == offset as u64 % 32).ok_or(outside)?;
        let storage = Storage::within(mapping, offset, size as usize).ok_or(outside)?;
        let mut table = self.table.write();
        if table.allocations.range(..end).next_back().is_some_and(|(_, last)| last.range().end > address) {
            return Err(MemoryError::Overlap { address, size });
        }
        Ok(table.insert(address, size, kind, storage))
    }

    /// Frees the allocation that starts at `address`, if there is one.
    pub fn free(&self, address: u64) -> Option<Arc<Allocation>> {
        let mut table = self.table.write();
        let allocation = table.allocations.remove(&address)?;
        table.heap_bytes -= if allocation.kind == Kind::Heap { allocation.size } else { 0 };
        Some(allocation)
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        let table = self.table.read();
        let (_, below) = table.allocations.range(..=address).next_back()?;
        (address - below.address < below.size).then(|| below.clone())
    }

    /// The allocation that holds `address` or lies closest to it.
    pub fn nearest(&self, address: u64) -> Option<Arc<Allocation>> {
        let table = self.table.read();
        let neighbours = [table.allocations.range(..=address).next_back(), table.allocations.range(address..).next()];
        let distance = |near: &&Arc<Allocation>| near.address.abs_diff(address).min(near.range().end.abs_diff(address));
        neighbours.into_iter().flatten().map(|(_, near)| near).min_by_key(distance).cloned()
    }

    /// Every live allocation, by address.
    pub fn allocations(&self) -> Vec<Arc<Allocation>> {
        self.table.read().allocations.values().cloned().collect()
    }

    /// The bytes that `malloc` in device code has handed out and not got back.
    pub fn heap_bytes(&self) -> u64 {
        self.table.read().heap_bytes
    }

    /// Whether `malloc` in device code has ever handed anything out.
    pub fn heap_was_used(&self) -> bool {
        self.table.read().next.contains_key(&address_map::HEAP.start)
    }

    fn span(&self, address: u64, size: u64) -> Result<(Arc<Allocation>, usize), MemoryError> {
        let allocation = self.find(address).filter(|found| size <= found.range().end - address);
        let allocation = allocation.ok_or(MemoryError::OutOfBounds { address, size })?;
        let offset = (address - allocation.address) as usize;
        Ok((allocation, offset))
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), MemoryError> {
        self.span(address, into.len() as u64).map(|(allocation, offset)| allocation.storage.read(offset, into))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        self.span(address, bytes.len() as u64).map(|(allocation, offset)| allocation.storage.write(offset, bytes))
    }

    pub fn fill(&self, address: u64, size: u64, byte: u8) -> Result<(), MemoryError> {
        self.span(address, size).map(|(allocation, offset)| allocation.storage.fill(offset, size as usize, byte))
    }

    /// The two ranges may overlap.
    pub fn copy(&self, to: u64, from: u64, size: u64) -> Result<(), MemoryError> {
        let ((target, target_offset), (source, source_offset)) = (self.span(to, size)?, self.span(from, size)?);
        target.storage.copy_from(target_offset, &source.storage, source_offset, size as usize);
        Ok(())
    }
}
