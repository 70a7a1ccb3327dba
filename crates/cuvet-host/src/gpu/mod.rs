//! The facts of each GPU that cuvet models.

mod admission;
mod occupancy;
mod properties;

use std::sync::LazyLock;

use cuvet_ir::Dim3;

pub use self::admission::FunctionSettings;

#[derive(Debug)]
pub struct Gpu {
    /// 90 for `sm_90`.
    pub sm: u32,
    pub name: &'static str,
    pub memory_bytes: u64,
    pub multiprocessors: u32,
    pub(crate) max_threads_per_block: u32,
    pub(crate) max_block: Dim3,
    pub(crate) max_grid: Dim3,
    pub(crate) warps_per_multiprocessor: u32,
    pub(crate) blocks_per_multiprocessor: u32,
    pub(crate) registers_per_multiprocessor: u32,
    pub(crate) shared_per_block: u32,
    pub(crate) shared_per_block_opt_in: u32,
    pub(crate) shared_per_multiprocessor: u32,
    pub(crate) reserved_shared: u32,
    /// The sizes in KiB that a multiprocessor's shared memory can be set to.
    pub(crate) shared_configurations: &'static [u32],
    /// The most blocks in a cluster, and the most for a kernel that gives up portability.
    pub(crate) cluster_sizes: (u32, u32),
    /// The multiprocessors that clusters of more than two blocks can use. It varies from chip to chip.
    pub(crate) cluster_multiprocessors: u32,
    pub(crate) highest_priority: i32,
    attributes: Attributes,
}

static GPUS: LazyLock<[Gpu; 1]> = LazyLock::new(|| {
    [Gpu {
        shared_configurations: &[0, 8, 16, 32, 64, 100, 132, 164, 196, 228],
        cluster_sizes: (8, 16),
        cluster_multiprocessors: 124,
        ..Gpu::recorded("NVIDIA H100 80GB HBM3", 85_017_493_504, include_str!("sm_90.txt"))
    }]
});

/// The number, name and value of each `cudaDeviceAttr`.
#[derive(Debug)]
struct Attributes(Vec<(u32, &'static str, i32)>);

impl Attributes {
    fn parse(text: &'static str) -> Self {
        let row = |line: &'static str| {
            let mut fields = line.split(' ');
            Some((fields.next()?.parse().ok()?, fields.next()?, fields.next()?.parse().ok()?))
        };
        Self(text.lines().filter_map(row).collect())
    }

    fn named(&self, name: &str) -> i32 {
        self.0.iter().find(|row| row.1 == name).unwrap_or_else(|| panic!("no device attribute is called {name}")).2
    }
}

impl Gpu {
    /// The GPU that stands for this architecture, if cuvet has one.
    pub fn for_sm(sm: u32) -> Option<&'static Self> {
        GPUS.iter().find(|gpu| gpu.sm == sm)
    }

    fn recorded(name: &'static str, memory_bytes: u64, attributes: &'static str) -> Self {
        let attributes = Attributes::parse(attributes);
        let get = |name: &str| attributes.named(name) as u32;
        Self {
            sm: get("ComputeCapabilityMajor") * 10 + get("ComputeCapabilityMinor"),
            name,
            memory_bytes,
            multiprocessors: get("MultiProcessorCount"),
            max_threads_per_block: get("MaxThreadsPerBlock"),
            max_block: Dim3::from_fn(|axis| get(&format!("MaxBlockDim{axis:?}"))),
            max_grid: Dim3::from_fn(|axis| get(&format!("MaxGridDim{axis:?}"))),
            warps_per_multiprocessor: get("MaxThreadsPerMultiProcessor") / get("WarpSize"),
            blocks_per_multiprocessor: get("MaxBlocksPerMultiprocessor"),
            registers_per_multiprocessor: get("MaxRegistersPerMultiprocessor"),
            shared_per_block: get("MaxSharedMemoryPerBlock"),
            shared_per_block_opt_in: get("MaxSharedMemoryPerBlockOptin"),
            shared_per_multiprocessor: get("MaxSharedMemoryPerMultiprocessor"),
            reserved_shared: get("ReservedSharedMemoryPerBlock"),
            shared_configurations: &[],
            cluster_sizes: (1, 1),
            cluster_multiprocessors: 0,
            highest_priority: -5,
            attributes,
        }
    }

    /// The value of a `cudaDeviceAttr`.
    pub fn attribute(&self, number: u32) -> Option<i32> {
        self.attributes.0.iter().find(|row| row.0 == number).map(|row| row.2)
    }

    pub(crate) fn attribute_named(&self, name: &str) -> i32 {
        self.attributes.named(name)
    }
}
