//! The calls that give a stream a kernel, a copy or a memset.

use cuvet_device::memory::View;
use cuvet_device::{
    ChildGrid, ChildWork, CudaError, DeviceStream, Extent, FunctionSettings, Refusal, Region, refuse, require,
};
use cuvet_ir::address_map::{HEAP, SHARED_WINDOW};
use cuvet_ir::{Dim3, NullStream, RuntimeCall};

use super::{Call, Effect};

/// No kernel's parameters take more.
const MOST_PARAMETER_BYTES: u64 = 32 << 10;
/// Each level of nesting takes some of a host thread's stack.
const DEEPEST: u32 = 8192;

/// What is between `<<<` and `>>>`, but for the stream, with the pointer to the kernel.
#[derive(Clone, Copy)]
struct Configuration {
    kernel: u64,
    grid: Dim3,
    block: Dim3,
    shared_bytes: u32,
}

pub(super) struct Buffer {
    size: u64,
    /// The second form of the calls gives it with the buffer, and the first with the launch.
    configuration: Option<Configuration>,
}

/// Whether the address is in shared memory, local memory or the kernel's parameters, which no child can reach.
pub(crate) fn is_grids_own(address: u64) -> bool {
    (SHARED_WINDOW..HEAP.start).contains(&address)
}

impl Call<'_> {
    fn configuration(&mut self, kernel: u64) -> Configuration {
        Configuration { kernel, grid: self.dim3(), block: self.dim3(), shared_bytes: self.int() }
    }

    fn give_buffer(&mut self, size: u64, configuration: Option<Configuration>) {
        let number = self.state().buffers;
        self.state().buffers += 1;
        let Some(address) = self.view.argument_buffer(self.thread, number, size) else {
            self.grid.lacks_memory = true;
            return;
        };
        self.grid.buffers.insert(address, Buffer { size, configuration });
        self.result = address;
    }

    pub(super) fn plain_buffer(&mut self) {
        let (_alignment, size) = (self.long(), self.long());
        if size <= MOST_PARAMETER_BYTES {
            self.give_buffer(size, None);
        }
    }

    /// A launch that cannot be made fails only at the next call, as it does in the first form.
    pub(super) fn configured_buffer(&mut self) {
        let kernel = self.long();
        let size = self.kernel(kernel).map_or(MOST_PARAMETER_BYTES, |kernel| kernel.parameter_bytes.into());
        let configuration = self.configuration(kernel);
        self.give_buffer(size, Some(configuration));
    }

    fn take_buffer(&mut self) -> Option<(Vec<u8>, Option<Configuration>)> {
        let address = self.long();
        let Buffer { size, configuration } = self.grid.buffers.remove(&address)?;
        let mut bytes = vec![0; size as usize];
        self.view.read(address, &mut bytes);
        if let View::Real(memory) = self.view {
            memory.free(address);
        }
        Some((bytes, configuration))
    }

    pub(super) fn launch(&mut self, null: NullStream) -> Effect {
        let (kernel, buffer) = (self.long(), self.take_buffer());
        let configuration = self.configuration(kernel);
        self.start(configuration, buffer.map(|buffer| buffer.0), null)
    }

    pub(super) fn launch_buffer(&mut self, null: NullStream) -> Effect {
        let Some((parameters, Some(configuration))) = self.take_buffer() else {
            refuse!(INVALID_VALUE, "the buffer is not from cudaGetParameterBufferV2")
        };
        self.start(configuration, Some(parameters), null)
    }

    fn start(&mut self, configuration: Configuration, parameters: Option<Vec<u8>>, null: NullStream) -> Effect {
        let Configuration { kernel, grid, block, shared_bytes } = configuration;
        let (kernel, stream) = (self.kernel(kernel)?, self.stream(null)?);
        let has_arguments = parameters.is_some() || kernel.parameter_bytes == 0;
        require!(has_arguments, INVALID_VALUE, "the buffer is not from cudaGetParameterBuffer");
        let mut parameters = parameters.unwrap_or_default();
        parameters.resize(kernel.parameter_bytes as usize, 0);
        let child = ChildGrid { kernel: kernel.name.as_str().into(), grid, block, shared_bytes };
        let admitted = self.admit(&child).and_then(|()| self.take_slot(stream));
        let name = || cuvet_debuginfo::short_name(&child.kernel);
        admitted.map_err(|refusal| refusal.error.because(format!("for `{}`, {}", name(), refusal.reason)))?;
        Ok(Some((stream, ChildWork::Launch(child, parameters))))
    }

    fn admit(&self, child: &ChildGrid) -> Result<(), Refusal> {
        let (parent, gpu) = (self.runtime.launch, self.runtime.gpu);
        let (launch, set) = (parent.child(child, Vec::new()), parent.function_settings(&child.kernel));
        // A GPU does not hold a child to the very size to which the host has raised its shared memory.
        let ceiling = gpu.shared_per_block_opt_in.saturating_sub(launch.facts().static_shared);
        let raised = |bytes: u32| if bytes > gpu.shared_per_block { ceiling } else { bytes };
        let settings = FunctionSettings { max_dynamic_shared: set.max_dynamic_shared.map(raised), ..set };
        gpu.admit(&launch, &settings, 12).map_err(|refusal| match refusal.error {
            CudaError::INVALID_VALUE => CudaError::INVALID_CONFIGURATION.because(refusal.reason),
            _ => refusal,
        })
    }

    /// Refuses a launch only if too many are pending whatever the timing: the grid's ancestors, and its tail launches.
    fn take_slot(&mut self, stream: DeviceStream) -> Result<(), Refusal> {
        let nesting = &self.runtime.launch.nesting;
        let (pending, limit) = (u64::from(nesting.depth) + self.grid.tail_launches, nesting.settings.pending_launches);
        require!(
            pending < limit,
            LAUNCH_PENDING_COUNT_EXCEEDED,
            "{pending} launches are pending, which is the limit cudaLimitDevRuntimePendingLaunchCount"
        );
        self.grid.lacks_memory |= nesting.depth >= DEEPEST;
        self.grid.tail_launches += u64::from(stream == DeviceStream::Tail);
        Ok(())
    }

    fn extent(&mut self) -> Extent {
        Extent { width: self.long(), height: self.long(), depth: self.long() }
    }

    /// A position, and the address, pitch and height of a `cudaPitchedPtr`.
    fn corner(&mut self) -> Region {
        let (position, whole) = (self.extent(), Region::new(self.long(), self.long(), self.long()));
        Region { address: whole.at(position.width, position.height, position.depth), ..whole }
    }

    pub(super) fn copy(&mut self, function: RuntimeCall, null: NullStream) -> Effect {
        const DEVICE_TO_DEVICE: u32 = 3;
        const DEFAULT: u32 = 4;
        let (to, from, extent) = match function {
            RuntimeCall::Memcpy3D(_) => {
                let from = self.corner();
                (self.corner(), from, self.extent())
            }
            RuntimeCall::Memcpy2D(_) => {
                let ([to, to_pitch, from, from_pitch], width) = ([(); 4].map(|()| self.long()), self.long());
                let extent = Extent { width, height: self.long(), depth: 1 };
                (Region::new(to, to_pitch, extent.height), Region::new(from, from_pitch, extent.height), extent)
            }
            _ => {
                let [to, from, size] = [(); 3].map(|()| self.long());
                (Region::new(to, size, 1), Region::new(from, size, 1), Extent::line(size))
            }
        };
        let is_on_device = [DEVICE_TO_DEVICE, DEFAULT].contains(&self.int());
        require!(is_on_device, INVALID_MEMCPY_DIRECTION, "device code can only copy from device to device");
        let stream = self.stream(null)?;
        require!(
            extent.width <= to.row_pitch.min(from.row_pitch),
            INVALID_PITCH_VALUE,
            "a row is wider than its pitch"
        );
        require_global(to).and(require_global(from))?;
        Ok((extent.bytes() > 0).then_some((stream, ChildWork::Copy { to, from, extent })))
    }

    pub(super) fn fill(&mut self, function: RuntimeCall, null: NullStream) -> Effect {
        let address = self.long();
        let (to, value, extent) = match function {
            RuntimeCall::Memset3D(_) => {
                let [pitch, _width, height] = [(); 3].map(|()| self.long());
                (Region::new(address, pitch, height), self.int(), self.extent())
            }
            RuntimeCall::Memset2D(_) => {
                let (pitch, value) = (self.long(), self.int());
                let extent = Extent { width: self.long(), height: self.long(), depth: 1 };
                (Region::new(address, pitch, extent.height), value, extent)
            }
            _ => {
                let (value, size) = (self.int(), self.long());
                (Region::new(address, size, 1), value, Extent::line(size))
            }
        };
        let stream = self.stream(null)?;
        require!(extent.width <= to.row_pitch, INVALID_VALUE, "a row is wider than its pitch");
        require_global(to)?;
        Ok((extent.bytes() > 0).then_some((stream, ChildWork::Fill { to, extent, value: value as u8 })))
    }
}

fn require_global(region: Region) -> Result<(), Refusal> {
    require!(!is_grids_own(region.address), INVALID_VALUE, "a pointer is to local or shared memory");
    Ok(())
}
