//! The launches that a GPU refuses, in the order in which it finds fault with them.

use cuvet_ir::{Axis, Dim3};
use cuvet_sass::Kernel;

use super::Gpu;
use crate::{CudaError, Launch, Refusal, require};

const MAX_LOCAL_BYTES: u32 = 512 << 10;

/// What `cudaFuncSetAttribute` and `cudaFuncSetCacheConfig` have set for a kernel.
#[derive(Debug, Clone, Copy, Default)]
pub struct FunctionSettings {
    pub max_dynamic_shared: Option<u32>,
    /// In per cent.
    pub shared_carveout: Option<u32>,
    /// A `cudaFuncCache`.
    pub cache_preference: u32,
    /// All zeros unless set.
    pub required_cluster: [u32; 3],
    pub non_portable_clusters: bool,
    pub cluster_policy: u32,
}

impl FunctionSettings {
    pub(super) fn preferred_shared_percent(&self) -> u32 {
        const PREFER_L1: u32 = 2;
        const PREFER_EQUAL: u32 = 3;
        self.shared_carveout.unwrap_or(match self.cache_preference {
            PREFER_L1 => 0,
            PREFER_EQUAL => 50,
            _ => 100,
        })
    }

    /// The cluster that the kernel's code or its attributes insist on.
    pub fn cluster_of(&self, kernel: &Kernel) -> Option<Dim3> {
        let [x, y, z] = kernel.cluster_dims.unwrap_or(self.required_cluster);
        Some(Dim3::new(x, y, z)).filter(|&cluster| cluster != Dim3::default())
    }
}

impl Gpu {
    /// Whether this GPU would start the launch under the runtime of that major version.
    pub fn admit(&self, launch: &Launch, settings: &FunctionSettings, cuda_major: u32) -> Result<(), Refusal> {
        let kernel = launch.facts();
        self.admit_dimensions(launch.grid, launch.block).map_err(|reason| {
            if cuda_major < 13 { CudaError::INVALID_CONFIGURATION } else { CudaError::INVALID_VALUE }.because(reason)
        })?;
        let threads = launch.block.count() as u32;
        if let Some([x, y, z]) = kernel.max_threads {
            let bound = Dim3::new(x, y, z).count();
            require!(
                u64::from(threads) <= bound,
                INVALID_VALUE,
                "the block has {threads} threads, {} more than the kernel's launch bound of {bound}",
                u64::from(threads) - bound
            );
        }
        if let Some([x, y, z]) = kernel.required_threads {
            let required = Dim3::new(x, y, z);
            require!(launch.block == required, INVALID_VALUE, "the block is {}, but must be {required}", launch.block);
        }
        self.admit_shared(kernel, settings, launch.dynamic_shared_bytes)?;
        let room = self.threads_that_registers_allow(kernel);
        require!(
            threads <= room,
            LAUNCH_OUT_OF_RESOURCES,
            "the block has {threads} threads of {} registers each, and a multiprocessor's {} registers hold only \
             {room} such threads",
            kernel.registers,
            self.registers_per_multiprocessor
        );
        self.admit_stack(kernel)?;
        self.admit_cluster(launch, kernel, settings)?;
        if launch.cooperative {
            let resident = self.resident_blocks(kernel, settings, threads, launch.dynamic_shared_bytes.into());
            let (blocks, room) = (launch.grid.count(), u64::from(resident * self.multiprocessors));
            require!(
                blocks <= room,
                COOPERATIVE_LAUNCH_TOO_LARGE,
                "the cooperative grid has {blocks} blocks, {} more than the {room} that can run at once",
                blocks - room
            );
        }
        Ok(())
    }

    fn admit_dimensions(&self, grid: Dim3, block: Dim3) -> Result<(), String> {
        for (what, given, most) in [("gridDim", grid, self.max_grid), ("blockDim", block, self.max_block)] {
            for (axis, name) in Axis::ALL.into_iter().zip(['x', 'y', 'z']) {
                let (given, most) = (given.along(axis), most.along(axis));
                if given == 0 {
                    return Err(format!("{what}.{name} is 0"));
                } else if given > most {
                    return Err(format!("{what}.{name} is {given}, {} more than the limit of {most}", given - most));
                }
            }
        }
        let (threads, most) = (block.count(), u64::from(self.max_threads_per_block));
        if threads > most {
            return Err(format!("the block has {threads} threads, {} more than the limit of {most}", threads - most));
        }
        Ok(())
    }

    fn admit_shared(&self, kernel: &Kernel, settings: &FunctionSettings, dynamic: u32) -> Result<(), Refusal> {
        let limit = self.max_dynamic_shared(kernel, settings);
        let ceiling = self.shared_per_block_opt_in.saturating_sub(kernel.static_shared);
        require!(
            dynamic <= limit,
            INVALID_VALUE,
            "the launch asks for {dynamic} bytes of dynamic shared memory, {} more than the kernel's limit of \
             {limit}, which cudaFuncAttributeMaxDynamicSharedMemorySize can raise to {ceiling}",
            dynamic - limit
        );
        Ok(())
    }

    fn admit_stack(&self, kernel: &Kernel) -> Result<(), Refusal> {
        let stack = kernel.stack_size.unwrap_or(kernel.frame_size);
        require!(
            stack < MAX_LOCAL_BYTES,
            INVALID_VALUE,
            "each thread needs {stack} bytes of local memory, and must stay below {MAX_LOCAL_BYTES}"
        );
        require!(
            self.stacks_fit(stack.into()),
            MEMORY_ALLOCATION,
            "each thread needs {stack} bytes of local memory, which for all the threads that the GPU can hold is more \
             than its {} bytes",
            self.memory_bytes
        );
        Ok(())
    }

    /// The driver sets a stack aside for every thread that the GPU can hold, whatever the launch's size.
    pub fn stacks_fit(&self, bytes: u64) -> bool {
        bytes.saturating_mul((self.multiprocessors * self.warps_per_multiprocessor * 32).into()) <= self.memory_bytes
    }

    pub fn max_cluster_size(&self, kernel: &Kernel, settings: &FunctionSettings) -> u32 {
        let most = if settings.non_portable_clusters { self.model.cluster_sizes.1 } else { self.model.cluster_sizes.0 };
        most.min(kernel.max_cluster_size.unwrap_or(u32::MAX))
    }

    fn admit_cluster(&self, launch: &Launch, kernel: &Kernel, settings: &FunctionSettings) -> Result<(), Refusal> {
        let Some(cluster) = launch.cluster else {
            require!(!kernel.explicit_cluster, INVALID_CLUSTER_SIZE, "the kernel must be given cluster dimensions");
            return Ok(());
        };
        let required = settings.cluster_of(kernel).unwrap_or(cluster);
        require!(cluster == required, INVALID_CLUSTER_SIZE, "the cluster is {cluster}, but must be {required}");
        require!(
            Axis::ALL.into_iter().all(|axis| launch.grid.along(axis).is_multiple_of(cluster.along(axis))),
            INVALID_CLUSTER_SIZE,
            "the grid {} is not a multiple of the cluster {cluster}",
            launch.grid
        );
        let (blocks, most) = (cluster.count(), u64::from(self.max_cluster_size(kernel, settings)));
        require!(
            blocks <= most,
            INVALID_CLUSTER_SIZE,
            "the cluster has {blocks} blocks, {} more than the limit of {most}",
            blocks - most
        );
        Ok(())
    }
}
