//! Moving the bytes of copies and memsets.

use std::ops::Range;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::MemoryError;
use cuvet_device::{CudaError, EventKind, Extent, Refusal, Region, StreamPosition};
use cuvet_ir::address_map::RESERVED;

use super::Process;
use crate::link::{BadAddress, Channel};

/// Pageable memory passes through a buffer this large, which stays in the processor's cache.
const CHUNK: u64 = 256 << 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) to: Region,
    pub(crate) from: Region,
    pub(crate) extent: Extent,
    /// A `cudaMemcpyKind`.
    pub(crate) direction: u32,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Fill {
    pub(crate) to: Region,
    /// The width is in bytes.
    pub(crate) extent: Extent,
    pub(crate) value: u32,
    pub(crate) element_bytes: u32,
}

/// The same bytes in as few rows as every one of `regions` allows.
fn joined(extent: Extent, regions: &[Region]) -> Extent {
    let Extent { width, height, depth } = extent;
    if extent.bytes() == 0 {
        Extent { depth: 0, ..extent }
    } else if height > 1 && regions.iter().any(|region| region.row_pitch != width) {
        extent
    } else if depth > 1 && regions.iter().any(|region| region.slice_pitch != width.saturating_mul(height)) {
        Extent { width: width.saturating_mul(height), height: 1, depth }
    } else {
        Extent::line(extent.bytes())
    }
}

/// From the first byte of the first row to the end of the last.
pub(super) fn hull(region: Region, extent: Extent) -> Range<u64> {
    region.address..region.address.saturating_add(region.span(extent))
}

/// The offset and length of each piece of a row.
fn chunks(width: u64) -> impl Iterator<Item = (u64, usize)> {
    (0..width).step_by(CHUNK as usize).map(move |offset| (offset, CHUNK.min(width - offset) as usize))
}

fn outside(error: MemoryError) -> Refusal {
    CudaError::INVALID_VALUE.because(error.to_string())
}

fn unusable(address: u64, length: usize, how: &str) -> Refusal {
    CudaError::INVALID_VALUE.because(format!("the {length} bytes of host memory at {address:#x} cannot be {how}"))
}

impl Process {
    pub(super) fn is_pageable(&self, address: u64) -> bool {
        !RESERVED.contains(&address) && self.memory.find(address).is_none()
    }

    fn load(&self, caller: Option<&Channel>, address: u64, into: &mut [u8]) -> Result<(), Refusal> {
        if self.is_pageable(address) {
            self.link.read(caller, address, into).map_err(|BadAddress| unusable(address, into.len(), "read"))
        } else {
            self.memory.read(address, into).map_err(outside)
        }
    }

    fn store(&self, caller: Option<&Channel>, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        if self.is_pageable(address) {
            self.link.write(caller, address, bytes).map_err(|BadAddress| unusable(address, bytes.len(), "written"))
        } else {
            self.memory.write(address, bytes).map_err(outside)
        }
    }

    /// The source's rows, end to end.
    pub(crate) fn stage(&self, caller: &Channel, transfer: &Transfer) -> Result<Vec<u8>, Refusal> {
        let extent = joined(transfer.extent, &[transfer.from]);
        let mut bytes = Vec::new();
        for row in transfer.from.rows(extent) {
            for (offset, length) in chunks(extent.width) {
                let start = bytes.len();
                bytes.resize(start + length, 0);
                self.load(Some(caller), row.saturating_add(offset), &mut bytes[start..])?;
            }
        }
        Ok(bytes)
    }

    /// Does a copy that has been in no queue.
    pub(crate) fn copy_now(
        &self,
        caller: &Channel,
        at: StreamPosition,
        site: &CallSite,
        transfer: &Transfer,
    ) -> Result<(), Refusal> {
        [transfer.to, transfer.from].into_iter().for_each(|end| self.claim(caller, &hull(end, transfer.extent)));
        self.copy(Some(caller), at, site, transfer, None)
    }

    pub(super) fn copy(
        &self,
        caller: Option<&Channel>,
        at: StreamPosition,
        site: &CallSite,
        transfer: &Transfer,
        staged: Option<&[u8]>,
    ) -> Result<(), Refusal> {
        let Transfer { to, from, .. } = *transfer;
        let extent = joined(transfer.extent, &[to, from]);
        let _unreported = self.session.transfers.read_recursive();
        let mut rows = to.rows(extent).zip(from.rows(extent));
        if let Some(staged) = staged {
            let mut rows = to.rows(extent).zip(staged.chunks(extent.width.max(1) as usize));
            rows.try_for_each(|(to, row)| self.store(caller, to, row))?;
        } else if self.is_pageable(to.address) || self.is_pageable(from.address) {
            let mut buffer = vec![0; CHUNK.min(extent.width) as usize];
            for (to, from) in rows {
                for (offset, length) in chunks(extent.width) {
                    self.load(caller, from.saturating_add(offset), &mut buffer[..length])?;
                    self.store(caller, to.saturating_add(offset), &buffer[..length])?;
                }
            }
        } else {
            rows.try_for_each(|(to, from)| self.memory.copy(to, from, extent.width)).map_err(outside)?;
        }
        self.report(site, EventKind::Copied { at, to, from, extent: transfer.extent, memory: self.memory.clone() });
        Ok(())
    }

    pub(crate) fn fill(&self, at: StreamPosition, site: &CallSite, fill: &Fill) -> Result<(), Refusal> {
        let extent = joined(fill.extent, &[fill.to]);
        let _unreported = self.session.transfers.read_recursive();
        let element = &fill.value.to_le_bytes()[..fill.element_bytes as usize];
        if element.iter().all(|&byte| byte == element[0]) {
            fill.to
                .rows(extent)
                .try_for_each(|row| self.memory.fill(row, extent.width, element[0]))
                .map_err(outside)?;
        } else {
            let pattern = element.repeat(CHUNK.min(extent.width) as usize / element.len());
            for row in fill.to.rows(extent) {
                for (offset, length) in chunks(extent.width) {
                    self.memory.write(row.saturating_add(offset), &pattern[..length]).map_err(outside)?;
                }
            }
        }
        let (Fill { to, extent, .. }, memory) = (*fill, self.memory.clone());
        let pattern = std::array::from_fn(|index| element[index % element.len()]);
        self.report(site, EventKind::Filled { at, to, extent, pattern, memory });
        Ok(())
    }
}
