//! The facts of each GPU that cuvet models.

mod admission;
mod models;
mod occupancy;
mod properties;

use std::sync::LazyLock;

use cuvet_ir::Dim3;

pub use self::admission::FunctionSettings;
use self::models::{MODELS, Model};
pub use self::occupancy::{Residency, Resource};

#[derive(Debug)]
pub struct Gpu {
    /// 90 for `sm_90`.
    pub sm: u32,
    pub name: &'static str,
    pub memory_bytes: u64,
    pub multiprocessors: u32,
    pub max_threads_per_block: u32,
    pub max_block: Dim3,
    pub max_grid: Dim3,
    pub warps_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    pub registers_per_multiprocessor: u32,
    pub shared_per_block: u32,
    pub shared_per_block_opt_in: u32,
    pub shared_per_multiprocessor: u32,
    pub reserved_shared: u32,
    model: &'static Model,
    pub highest_priority: i32,
    attributes: Attributes,
}

static GPUS: LazyLock<[Gpu; MODELS.len()]> = LazyLock::new(|| MODELS.each_ref().map(Gpu::new));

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

    /// The H100's, with what `model` changes.
    fn of(model: &Model) -> Self {
        let mut attributes = Self::parse(include_str!("sm_90.txt"));
        let shared = model.shared_configurations.last().map_or(0, |kib| kib << 10);
        let limits = [
            ("ComputeCapabilityMajor", model.sm / 10),
            ("ComputeCapabilityMinor", model.sm % 10),
            ("MultiProcessorCount", model.multiprocessors),
            ("MaxThreadsPerMultiProcessor", model.threads_per_multiprocessor),
            ("MaxBlocksPerMultiprocessor", model.blocks_per_multiprocessor),
            ("MaxSharedMemoryPerMultiprocessor", shared),
            ("ClusterLaunch", (model.cluster_sizes.0 > 1).into()),
        ];
        limits.into_iter().for_each(|(name, value)| attributes.set(name, value as i32));
        model.attributes.iter().for_each(|&(name, value)| attributes.set(name, value));
        let reserved = attributes.named("ReservedSharedMemoryPerBlock");
        attributes.set("MaxSharedMemoryPerBlockOptin", shared as i32 - reserved);
        attributes
    }

    fn set(&mut self, name: &str, value: i32) {
        self.0.iter_mut().filter(|row| row.1 == name).for_each(|row| row.2 = value);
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

    /// One for each architecture, oldest first.
    pub fn all() -> &'static [Self] {
        &*GPUS
    }

    /// Whether cuvet's model of this architecture has been held against a real GPU.
    pub fn is_hardware_checked(&self) -> bool {
        self.sm == 90
    }

    /// The static and dynamic shared memory that a block can have, if its kernel asks for it.
    pub fn max_shared_bytes(&self) -> u32 {
        self.shared_per_block_opt_in
    }

    fn new(model: &'static Model) -> Self {
        let attributes = Attributes::of(model);
        let get = |name: &str| attributes.named(name) as u32;
        Self {
            sm: model.sm,
            name: model.name,
            memory_bytes: model.memory_bytes,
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
            model,
            highest_priority: -5,
            attributes,
        }
    }

    /// The value of a `cudaDeviceAttr`.
    pub fn attribute(&self, number: u32) -> Option<i32> {
        self.attributes.0.iter().find(|row| row.0 == number).map(|row| row.2)
    }

    pub fn attribute_named(&self, name: &str) -> i32 {
        self.attributes.named(name)
    }
}
