//! How many blocks of a kernel fit on a multiprocessor.

use cuvet_sass::Kernel;

use super::{FunctionSettings, Gpu};
use crate::Launch;

const WARP_SIZE: u32 = 32;
/// A multiprocessor's registers are split between this many schedulers, and a warp lives in one.
const PARTITIONS: u32 = 4;
const REGISTERS_PER_GRANT: u32 = 8;

/// What a multiprocessor runs out of first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Blocks,
    Threads,
    Registers,
    /// With the bytes that each block takes.
    SharedMemory(u64),
}

/// How many of a launch's blocks can be resident at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Residency {
    pub per_multiprocessor: u32,
    pub blocks: u64,
    pub limited_by: Resource,
}

impl Gpu {
    fn shared_bytes_per_grant(&self) -> u64 {
        if self.sm < 80 { 256 } else { 128 }
    }

    fn warps_that_registers_allow(&self, kernel: &Kernel) -> u32 {
        let per_warp = u64::from(kernel.registers.max(1)).next_multiple_of(REGISTERS_PER_GRANT.into()) * 32;
        (u64::from(self.registers_per_multiprocessor / PARTITIONS) / per_warp) as u32 * PARTITIONS
    }

    /// The largest block for which there are registers.
    pub fn threads_that_registers_allow(&self, kernel: &Kernel) -> u32 {
        (self.warps_that_registers_allow(kernel) * WARP_SIZE).min(self.max_threads_per_block)
    }

    pub fn max_dynamic_shared(&self, kernel: &Kernel, settings: &FunctionSettings) -> u32 {
        settings.max_dynamic_shared.unwrap_or(self.shared_per_block.saturating_sub(kernel.static_shared))
    }

    fn shared_per_resident_block(&self, kernel: &Kernel, dynamic: u64) -> u64 {
        (u64::from(self.reserved_shared) + u64::from(kernel.static_shared) + dynamic)
            .next_multiple_of(self.shared_bytes_per_grant())
    }

    /// The shared memory that the multiprocessor is set to: the preferred share, or more if one block needs it.
    fn configured_shared(&self, settings: &FunctionSettings, one_block: u64) -> u64 {
        let whole = u64::from(self.shared_per_multiprocessor);
        let wanted = (whole * u64::from(settings.preferred_shared_percent()) / 100).max(one_block);
        let mut sizes = self.model.shared_configurations.iter().map(|&kib| u64::from(kib) * 1024);
        sizes.find(|&size| size >= wanted).unwrap_or(whole)
    }

    pub fn resident_blocks(&self, kernel: &Kernel, settings: &FunctionSettings, threads: u32, dynamic: u64) -> u32 {
        if threads > self.max_threads_per_block || dynamic > self.max_dynamic_shared(kernel, settings).into() {
            return 0;
        }
        self.scarcest(kernel, settings, threads, dynamic).0
    }

    /// The most that any occupancy query could answer. A preferred carveout is only a hint, so it is left out.
    pub fn residency(&self, launch: &Launch) -> Residency {
        let (threads, dynamic) = (launch.block.count() as u32, launch.dynamic_shared_bytes.into());
        let (blocks, limited_by) = self.scarcest(launch.facts(), &FunctionSettings::default(), threads, dynamic);
        let per_multiprocessor = blocks.max(1);
        Residency { per_multiprocessor, blocks: (per_multiprocessor * self.multiprocessors).into(), limited_by }
    }

    fn scarcest(&self, kernel: &Kernel, settings: &FunctionSettings, threads: u32, dynamic: u64) -> (u32, Resource) {
        let warps = threads.div_ceil(WARP_SIZE).max(1);
        let shared = self.shared_per_resident_block(kernel, dynamic);
        let by_shared = self.configured_shared(settings, shared).checked_div(shared).map_or(u32::MAX, |n| n as u32);
        let limits = [
            (self.warps_per_multiprocessor / warps, Resource::Threads),
            (self.warps_that_registers_allow(kernel) / warps, Resource::Registers),
            (by_shared, Resource::SharedMemory(shared)),
        ];
        let slots = (self.blocks_per_multiprocessor, Resource::Blocks);
        limits.into_iter().fold(slots, |least, limit| if limit.0 < least.0 { limit } else { least })
    }

    /// As `cudaOccupancyAvailableDynamicSMemPerBlock` answers, which leaves the reserved bytes out of account.
    pub fn dynamic_shared_for(&self, kernel: &Kernel, settings: &FunctionSettings, blocks: u32) -> u64 {
        let limit = self.max_dynamic_shared(kernel, settings).into();
        if blocks <= 1 {
            return limit;
        }
        let share = self.configured_shared(settings, self.shared_per_resident_block(kernel, 0)) / u64::from(blocks);
        (share - share % self.shared_bytes_per_grant()).saturating_sub(kernel.static_shared.into()).min(limit)
    }

    /// An estimate, because which multiprocessors are grouped together varies from chip to chip.
    pub fn resident_clusters(&self, blocks_per_multiprocessor: u32, cluster_size: u32) -> u32 {
        const MAX_CLUSTERED_BLOCKS: u32 = 8;
        let usable = if cluster_size <= 2 { self.multiprocessors } else { self.model.cluster_multiprocessors };
        usable * blocks_per_multiprocessor.min(MAX_CLUSTERED_BLOCKS) / cluster_size.max(1)
    }
}
