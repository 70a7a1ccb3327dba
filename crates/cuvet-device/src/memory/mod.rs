//! Device memory: allocations, and the copy-on-write views in which launches are replayed.

mod allocation;
mod arguments;
mod differences;
mod effects;
mod external;
mod heaps;
mod layer;
mod outputs;
mod permissions;
mod playback;
mod recording;
mod spares;
mod storage;
mod view;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cuvet_ir::address_map;
use memmap2::MmapRaw;
use parking_lot::RwLock;

pub use allocation::{Allocation, Physical};
pub use effects::Effects;
pub use external::Transfer;
pub use heaps::{HeapPiece, Heaps, Stray};
use permissions::Viewer;
pub use permissions::{Denial, Grants, MAX_DEVICES, Protection, Reach};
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

/// An allocation, and some of its addresses.
pub type Piece = (Arc<Allocation>, Range<u64>);

/// One process's memory. Freed addresses are not handed out again, so a stale pointer always faults.
#[derive(Debug, Default)]
pub struct Memory {
    table: Arc<RwLock<Table>>,
    /// The GPU that gets what is allocated.
    device: usize,
    /// If present, only what this GPU may reach is found.
    viewer: Option<Viewer>,
    /// The pools when the viewer's work was issued, since a pool frees a piece while its stream still uses it.
    heaps_at_issue: Option<Arc<Heaps>>,
}

#[derive(Debug, Default)]
struct Table {
    allocations: BTreeMap<u64, Arc<Allocation>>,
    /// The next free address of each arena, by the arena's start.
    next: BTreeMap<u64, u64>,
    /// By GPU; `None` until device code has allocated.
    heap_bytes: [Option<u64>; MAX_DEVICES],
    heaps: Arc<Heaps>,
}

impl Table {
    fn reserve(&mut self, size: u64, kind: Kind, alignment: u64) -> Option<u64> {
        let arena = kind.arena();
        let next = self.next.entry(arena.start).or_insert(arena.start + GAP);
        let mut address = next.checked_next_multiple_of(alignment).filter(|&aligned| aligned < arena.end)?;
        // Kernels are fastest when all of an allocation's addresses share their high word.
        if size < 1 << 32 && address >> 32 != (address + size) >> 32 {
            address = address.next_multiple_of(1 << 32);
        }
        let gap = if address - arena.start < (arena.end - arena.start) / 4 { WIDE_GAP } else { GAP };
        *next = address.checked_add(size)?.checked_add(gap).filter(|&end| end <= arena.end)?;
        Some(address)
    }

    fn insert(&mut self, allocation: Allocation) -> Result<Arc<Allocation>, MemoryError> {
        let Allocation { address, size, .. } = allocation;
        if self.allocations.range(..address + size).next_back().is_some_and(|(_, last)| last.range().end > address) {
            return Err(MemoryError::Overlap { address, size });
        } else if allocation.kind == Kind::Heap {
            *self.heap_bytes[allocation.device].get_or_insert(0) += size;
        }
        let allocation = Arc::new(allocation);
        self.allocations.insert(address, allocation.clone());
        Ok(allocation)
    }
}

impl Memory {
    pub fn new() -> Self {
        Self::default()
    }

    /// The same memory, with new allocations going to this GPU.
    pub fn on(&self, device: usize) -> Self {
        Self { table: self.table.clone(), device, viewer: None, heaps_at_issue: None }
    }

    /// The same memory, as work that is issued now sees it on this GPU. `peers` has a bit for each GPU to which that has
    /// enabled peer access.
    pub fn seen_by(&self, device: usize, peers: u32) -> Self {
        let heaps_at_issue = Some(self.table.read().heaps.clone());
        Self { viewer: Some(Viewer::now(device, peers)), heaps_at_issue, ..self.on(device) }
    }

    /// The program's own pools, if it has described any.
    pub fn heaps(&self) -> Option<Arc<Heaps>> {
        Some(self.heaps_at_issue.clone().unwrap_or_else(|| self.table.read().heaps.clone()))
            .filter(|all| !all.is_empty())
    }

    pub fn change_heaps<T>(&self, change: impl FnOnce(&mut Heaps) -> T) -> T {
        change(Arc::make_mut(&mut self.table.write().heaps))
    }

    pub fn device(&self) -> usize {
        self.device
    }

    fn allocation(&self, address: u64, kind: Kind, physical: Arc<Physical>, reach: Reach) -> Allocation {
        Allocation { address, size: physical.size(), kind, device: self.device, reach, physical, is_alias: false }
    }

    /// Zeroed memory at a fresh address.
    pub fn allocate(&self, size: u64, kind: Kind) -> Result<Arc<Allocation>, MemoryError> {
        self.allocate_for(size, kind, Reach::Peers)
    }

    pub fn allocate_for(&self, size: u64, kind: Kind, reach: Reach) -> Result<Arc<Allocation>, MemoryError> {
        let physical = Physical::new(size).ok_or(MemoryError::Exhausted(size))?;
        let mut table = self.table.write();
        let address = table.reserve(size, kind, ALIGNMENT).ok_or(MemoryError::Exhausted(size))?;
        table.insert(self.allocation(address, kind, physical, reach))
    }

    /// Zeroed device memory at an address that has been reserved.
    pub fn allocate_at(&self, address: u64, size: u64, reach: Reach) -> Result<Arc<Allocation>, MemoryError> {
        let physical = Physical::of(Storage::sparse(size as usize).ok_or(MemoryError::Exhausted(size))?);
        self.table.write().insert(self.allocation(address, Kind::Device, physical, reach))
    }

    /// Makes all of `physical` appear as device memory at an address that has been reserved. All of its addresses must
    /// lie equally far into their pages.
    pub fn alias(&self, address: u64, physical: Arc<Physical>, reach: Reach) -> Result<Arc<Allocation>, MemoryError> {
        let alias = Allocation { is_alias: true, ..self.allocation(address, Kind::Device, physical, reach) };
        self.table.write().insert(alias)
    }

    /// A fresh page-aligned address for [`Memory::adopt`].
    pub fn reserve(&self, size: u64, kind: Kind) -> Result<u64, MemoryError> {
        self.reserve_aligned(size, kind, 4096)
    }

    pub fn reserve_aligned(&self, size: u64, kind: Kind, alignment: u64) -> Result<u64, MemoryError> {
        self.table.write().reserve(size, kind, alignment).ok_or(MemoryError::Exhausted(size))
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
        address.checked_add(size).filter(|_| address % 32 == offset as u64 % 32).ok_or(outside)?;
        let storage = Storage::within(mapping, offset, size as usize).ok_or(outside)?;
        self.table.write().insert(self.allocation(address, kind, Physical::of(storage), Reach::Peers))
    }

    /// Frees the allocation that starts at `address`, if there is one.
    pub fn free(&self, address: u64) -> Option<Arc<Allocation>> {
        let mut table = self.table.write();
        let allocation = table.allocations.remove(&address)?;
        if allocation.kind == Kind::Heap {
            table.heap_bytes[allocation.device].iter_mut().for_each(|bytes| *bytes -= allocation.size);
        } else if allocation.kind == Kind::Device && !allocation.is_alias {
            allocation.physical.freed_at.get_or_init(permissions::next_time);
        }
        Some(allocation)
    }

    fn holder(&self, address: u64) -> Option<Arc<Allocation>> {
        let table = self.table.read();
        let (_, below) = table.allocations.range(..=address).next_back()?;
        (address - below.address < below.size).then(|| below.clone())
    }

    fn allows(&self, allocation: &Allocation, write: bool) -> bool {
        self.viewer.is_none_or(|viewer| viewer.denial(allocation, write).is_none())
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        self.holder(address).filter(|found| self.allows(found, false))
    }

    /// Why the access is not allowed, if an allocation does hold `address`.
    pub fn denial(&self, address: u64, write: bool) -> Option<(Denial, Arc<Allocation>)> {
        let allocation = self.holder(address)?;
        Some((self.viewer?.denial(&allocation, write)?, allocation))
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
        self.table.read().allocations.values().filter(|found| self.allows(found, false)).cloned().collect()
    }

    /// The bytes that `malloc` in device code has handed out and not got back.
    pub fn heap_bytes(&self) -> u64 {
        self.table.read().heap_bytes[self.device].unwrap_or(0)
    }

    /// Whether `malloc` in device code has ever handed anything out.
    pub fn heap_was_used(&self) -> bool {
        self.table.read().heap_bytes[self.device].is_some()
    }

    /// Each allocation that holds some of the bytes, with those bytes. Only adjacent mappings make more than one.
    pub fn pieces(&self, address: u64, size: u64) -> Result<Vec<Piece>, MemoryError> {
        let outside = MemoryError::OutOfBounds { address, size };
        let (mut pieces, mut start, end) = (Vec::new(), address, address.checked_add(size).ok_or(outside)?);
        let bounds = self.find(address).map(|first| first.bounds()).filter(|bounds| end <= bounds.end);
        bounds.ok_or(outside)?;
        while start < end {
            let allocation = self.find(start).ok_or(outside)?;
            let stop = end.min(allocation.range().end);
            pieces.push((allocation, std::mem::replace(&mut start, stop)..stop));
        }
        Ok(pieces)
    }

    /// Gives `act` each piece's memory, its offset in that, and its place among the `size` bytes.
    fn each_piece(
        &self,
        address: u64,
        size: u64,
        mut act: impl FnMut(&Physical, usize, Range<usize>),
    ) -> Result<(), MemoryError> {
        for (allocation, bytes) in self.pieces(address, size)? {
            let part = (bytes.start - address) as usize..(bytes.end - address) as usize;
            act(&allocation.physical, (bytes.start - allocation.address) as usize, part);
        }
        Ok(())
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), MemoryError> {
        self.each_piece(address, into.len() as u64, |physical, offset, part| {
            physical.storage.read(offset, &mut into[part])
        })
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        self.each_piece(address, bytes.len() as u64, |physical, offset, part| {
            physical.for_writing().write(offset, &bytes[part])
        })
    }

    pub fn fill(&self, address: u64, size: u64, byte: u8) -> Result<(), MemoryError> {
        let is_whole =
            |found: &Arc<Allocation>| (found.address, found.size, found.kind) == (address, size, Kind::Device);
        if let Some(allocation) = self.find(address).filter(is_whole) {
            allocation.physical.fill_whole(byte);
            return Ok(());
        }
        self.each_piece(address, size, |physical, offset, part| physical.for_writing().fill(offset, part.len(), byte))
    }

    /// The two ranges may overlap.
    pub fn copy(&self, to: u64, from: u64, size: u64) -> Result<(), MemoryError> {
        self.pieces(from, size)?.into_iter().try_for_each(|(source, bytes)| {
            let start = (bytes.start - source.address) as usize;
            self.each_piece(to.saturating_add(bytes.start - from), bytes.end - bytes.start, |physical, offset, part| {
                physical.for_writing().copy_from(offset, &source.physical.storage, start + part.start, part.len())
            })
        })
    }
}
