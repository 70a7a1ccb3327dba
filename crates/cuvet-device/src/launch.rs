//! One run of a kernel, with all that it needs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cuvet_debuginfo::CallSite;
use cuvet_ir::Dim3;
use cuvet_ir::texture::Texture;
use cuvet_sass::Kernel;

use crate::memory::Memory;
use crate::{Module, Nesting, StreamPosition};

#[derive(Debug, Clone)]
pub struct Launch {
    /// As in [`Event::process`](crate::Event::process).
    pub process: u32,
    /// Counts the process's launches from 1, in the order in which it issued them.
    pub number: u64,
    pub module: Arc<Module>,
    /// The mangled name.
    pub kernel: Arc<str>,
    pub grid: Dim3,
    pub block: Dim3,
    /// From the launch or else the kernel; `None` if neither asks for clusters.
    pub cluster: Option<Dim3>,
    pub cooperative: bool,
    /// A GPU may start it before the kernel just before it in its stream has ended: programmatic dependent launch.
    pub may_start_early: bool,
    pub dynamic_shared_bytes: u32,
    /// Laid out as the cubin says, from offset 0. Padding between parameters is zero.
    pub parameters: Vec<u8>,
    /// The stream, and the launch's place in it.
    pub at: StreamPosition,
    /// Whether the process has another stream, whose work may run beside the launch.
    pub has_other_streams: bool,
    pub site: CallSite,
    pub nesting: Nesting,
    /// As the launch's GPU sees it.
    pub memory: Arc<Memory>,
    pub limits: DeviceLimits,
    /// The texture and surface objects that existed when the launch was issued, by handle.
    pub textures: Arc<BTreeMap<u64, Texture>>,
    /// What each of `textures` was made from.
    pub texture_sources: Arc<BTreeMap<u64, TextureSource>>,
    /// Set when the launch should be given up: another kernel has faulted, or the process is gone and its work has
    /// stopped making progress. It may be set from the start.
    pub cancel: Arc<AtomicBool>,
}

/// What a real driver must be told, beside a [`Texture`], to make the same object.
#[derive(Debug, Clone, Copy)]
pub struct TextureSource {
    /// `None` for linear memory.
    pub array: Option<ArrayShape>,
    /// The words of a `CUDA_TEXTURE_DESC`. A surface has none.
    pub sampling: Option<[u32; 14]>,
}

#[derive(Debug, Clone, Copy)]
pub struct ArrayShape {
    /// In texels, with 0 for a dimension that it lacks.
    pub size: [u64; 3],
    pub flags: u32,
    pub is_mipmapped: bool,
}

/// What `cudaDeviceSetLimit` has made of the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DeviceLimits {
    /// For each thread. In a launch, at least what the cubin says that the kernel needs.
    pub stack_bytes: u32,
    /// For `malloc` in device code.
    pub heap_bytes: u64,
    pub printf_bytes: u64,
}

impl Default for DeviceLimits {
    fn default() -> Self {
        Self { stack_bytes: 1024, heap_bytes: 8 << 20, printf_bytes: 8_650_752 }
    }
}

impl Launch {
    /// One thread of `kernel` with zeros for parameters, as launch 1 of no process; `None` if the module has no
    /// such kernel. Change the fields, then ask [`Gpu::admit`](crate::Gpu::admit) whether a GPU would run it.
    pub fn new(module: Arc<Module>, kernel: &str, memory: Arc<Memory>) -> Option<Self> {
        let facts = module.cubin().kernel(kernel)?;
        Some(Self {
            process: 0,
            number: 1,
            kernel: kernel.into(),
            grid: Dim3::ONE,
            block: Dim3::ONE,
            cluster: facts.cluster_dims.map(|[x, y, z]| Dim3::new(x, y, z)),
            cooperative: false,
            may_start_early: false,
            dynamic_shared_bytes: 0,
            parameters: vec![0; facts.parameter_bytes as usize],
            at: StreamPosition::default(),
            has_other_streams: false,
            site: CallSite::default(),
            nesting: Nesting::default(),
            memory,
            limits: DeviceLimits::default().grown_for(facts),
            textures: Arc::default(),
            texture_sources: Arc::default(),
            cancel: Arc::default(),
            module,
        })
    }

    /// What the cubin says of the kernel.
    ///
    /// # Panics
    /// If `kernel` was changed to a name that `module` lacks.
    /// The linear index of the first block of this one's cluster.
    pub fn cluster_of(&self, block: u64) -> u64 {
        let Some(cluster) = self.cluster else { return block };
        let position = self.grid.position(block);
        self.grid.index(Dim3::from_fn(|axis| position.along(axis) / cluster.along(axis) * cluster.along(axis)))
    }

    pub fn facts(&self) -> &Kernel {
        self.module.cubin().kernel(&self.kernel).expect("a launch's kernel is in its module")
    }
}

impl DeviceLimits {
    /// The driver enlarges the stack for a kernel whose needs it knows.
    pub fn grown_for(self, kernel: &Kernel) -> Self {
        Self { stack_bytes: self.stack_bytes.max(kernel.stack_size.unwrap_or(kernel.frame_size)), ..self }
    }
}
