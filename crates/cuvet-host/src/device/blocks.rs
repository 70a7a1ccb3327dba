//! The allocations that the program holds. Stream-ordered calls change this table at once, and the memory later.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use cuvet_device::memory::{Allocation, Kind, MAX_DEVICES, Memory, MemoryError};

use super::Process;
use crate::link::{Channel, PAGE};

/// How many frees are remembered, to tell a second free from a wild one.
const REMEMBERED_FREES: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Device,
    Array,
    Pool(u64),
    /// A graph's allocation keeps its address from launch to launch.
    Graph {
        live: bool,
    },
    /// `cuMemMap` of the physical memory with this handle.
    Mapped(u64),
    /// Another process's `cudaMalloc`, with how often this one has opened it.
    Opened {
        ticket: u64,
        count: u64,
    },
    /// Another process's allocation from this pool.
    Imported(u64),
    Managed,
    Pinned {
        flags: u32,
    },
    Registered {
        flags: u32,
    },
}

impl Origin {
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Device | Self::Array | Self::Pool(_) | Self::Graph { .. } => Kind::Device,
            Self::Mapped(_) | Self::Opened { .. } | Self::Imported(_) => Kind::Device,
            Self::Managed => Kind::Managed,
            Self::Pinned { .. } => Kind::Pinned,
            Self::Registered { .. } => Kind::Registered,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Block {
    pub(crate) address: u64,
    pub(crate) size: u64,
    pub(crate) origin: Origin,
    pub(crate) device: usize,
    /// 0 for the memory of a pool, a graph or a mapping, which belongs to no context.
    pub(crate) context: u64,
}

impl Block {
    pub(crate) fn range(self) -> Range<u64> {
        self.address..self.address + self.size
    }

    fn device_bytes(self) -> u64 {
        match self.origin {
            Origin::Device | Origin::Array | Origin::Pool(_) | Origin::Graph { live: true } => self.size,
            _ => 0,
        }
    }
}

/// An allocation or a variable.
#[derive(Debug, Clone)]
pub(crate) struct Span {
    pub(crate) range: Range<u64>,
    pub(crate) kind: Kind,
    pub(crate) device: usize,
}

#[derive(Default)]
pub(crate) struct Blocks {
    by_address: BTreeMap<u64, Block>,
    device_bytes: [u64; MAX_DEVICES],
    freed: VecDeque<u64>,
    /// The first addresses of those that have `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS` set.
    pub(crate) synchronous: BTreeSet<u64>,
    /// The tickets of those that have been exported, by first address.
    pub(crate) tickets: BTreeMap<u64, u64>,
}

impl Blocks {
    pub(crate) fn insert(&mut self, block: Block) {
        self.device_bytes[block.device] += block.device_bytes();
        self.device_bytes[block.device] -= self.by_address.insert(block.address, block).map_or(0, Block::device_bytes);
    }

    pub(crate) fn remove(&mut self, block: Block) {
        self.device_bytes[block.device] -= self.by_address.remove(&block.address).map_or(0, Block::device_bytes);
        if let Origin::Graph { .. } = block.origin {
            self.insert(Block { origin: Origin::Graph { live: false }, ..block });
        }
        self.note_freed(block.address);
    }

    pub(crate) fn note_freed(&mut self, address: u64) {
        self.synchronous.remove(&address);
        self.tickets.remove(&address);
        self.freed.truncate(REMEMBERED_FREES);
        self.freed.push_front(address);
    }

    pub(crate) fn was_freed(&self, address: u64) -> bool {
        self.freed.contains(&address)
    }

    pub(crate) fn find(&self, address: u64) -> Option<Block> {
        self.overlapping(&(address..address.saturating_add(1)))
    }

    pub(crate) fn overlapping(&self, range: &Range<u64>) -> Option<Block> {
        let (_, last) = self.by_address.range(..range.end).next_back()?;
        (last.range().end > range.start).then_some(*last)
    }

    /// What the device can reach at `address`.
    pub(crate) fn span(&self, memory: &Memory, address: u64) -> Option<Span> {
        if let Some(block) = self.find(address) {
            return Some(Span { range: block.range(), kind: block.origin.kind(), device: block.device });
        }
        let variable = memory.find(address).filter(|found| matches!(found.kind(), Kind::Variable | Kind::Managed))?;
        Some(Span { range: variable.range(), kind: variable.kind(), device: variable.device() })
    }

    /// Those of the pages of `range` that no block in the table touches.
    pub(crate) fn unshared_pages(&self, range: &Range<u64>) -> Range<u64> {
        let pages = pages_of(range);
        let taken = |page: u64| if self.overlapping(&(page..page + PAGE)).is_some() { PAGE } else { 0 };
        let start = pages.start + taken(pages.start);
        start..(pages.end - taken(pages.end - PAGE)).max(start)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Block> {
        self.by_address.values().copied()
    }

    /// Those that hold any of these addresses.
    pub(crate) fn within(&self, range: &Range<u64>) -> Vec<Block> {
        let first = self.find(range.start).map_or(range.start, |block| block.address);
        self.by_address.range(first..range.end).map(|(_, &block)| block).collect()
    }

    pub(crate) fn device_bytes(&self, device: usize) -> u64 {
        self.device_bytes[device]
    }
}

pub(crate) fn pages_of(range: &Range<u64>) -> Range<u64> {
    range.start - range.start % PAGE..range.end.next_multiple_of(PAGE)
}

impl Process {
    /// Memory that the guest sees at the same address.
    pub(crate) fn allocate_shared(
        &self,
        caller: &Channel,
        device: usize,
        size: u64,
        kind: Kind,
    ) -> Result<Arc<Allocation>, MemoryError> {
        let address = self.memory.reserve(size, kind)?;
        let pages = pages_of(&(address..address + size));
        let view = self.link.view(&pages).map_err(|_| MemoryError::Exhausted(size))?;
        caller.map(&pages).map_err(|_| MemoryError::Exhausted(size))?;
        self.memory.on(device).adopt(address, size, kind, view, 0).inspect(|allocation| self.guard(caller, allocation))
    }
}
