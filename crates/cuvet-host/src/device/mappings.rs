//! The reserved addresses and the physical memory of virtual memory management.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cuvet_device::memory::Physical;

use super::HandleTable;
use super::handles::handled;
use crate::abi::PhysicalProperties;

/// A `CUmemGenericAllocationHandle`. It goes with its last reference and mapping.
pub(crate) struct PhysicalMemory {
    pub(crate) bytes: Arc<Physical>,
    pub(crate) device: usize,
    pub(crate) properties: PhysicalProperties,
    pub(crate) references: u64,
    pub(crate) mappings: u64,
    /// Another process has made it, and pays for it.
    pub(crate) is_imported: bool,
}

handled!(PhysicalMemory: "allocation handle", 20;);

#[derive(Default)]
pub(crate) struct Mappings {
    /// The end of each reservation, by its start.
    pub(crate) reservations: BTreeMap<u64, u64>,
    /// The same for the stretches that reservations are made in. Each leaves room for its first one to be extended.
    pub(crate) windows: BTreeMap<u64, u64>,
    pub(crate) physical: HandleTable<PhysicalMemory>,
}

fn around(ranges: &BTreeMap<u64, u64>, address: u64) -> Option<Range<u64>> {
    ranges.range(..=address).next_back().map(|(&start, &end)| start..end).filter(|range| range.contains(&address))
}

impl Mappings {
    pub(crate) fn reservation_at(&self, address: u64) -> Option<Range<u64>> {
        around(&self.reservations, address)
    }

    /// The window of these addresses, if they are all reserved.
    pub(crate) fn window_of(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        let mut next = addresses.start;
        while next < addresses.end {
            next = self.reservation_at(next)?.end;
        }
        around(&self.windows, addresses.start)
    }

    /// Whether a new reservation can have these addresses.
    pub(crate) fn is_vacant(&self, addresses: &Range<u64>) -> bool {
        around(&self.windows, addresses.start).is_some_and(|window| addresses.end <= window.end)
            && self.reservations.range(..addresses.end).next_back().is_none_or(|(_, &end)| end <= addresses.start)
    }

    pub(crate) fn drop_if_unused(&mut self, handle: u64) {
        if self.physical.get(handle).is_ok_and(|memory| memory.references + memory.mappings == 0) {
            drop(self.physical.remove(handle));
        }
    }

    pub(crate) fn device_bytes(&self, device: usize) -> u64 {
        let own = self.physical.iter().filter(|(_, memory)| memory.device == device && !memory.is_imported);
        own.map(|(_, memory)| memory.bytes.size()).sum()
    }
}
