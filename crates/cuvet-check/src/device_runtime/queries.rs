//! What the device runtime says of the device and of a kernel.

use cuvet_device::{Refusal, refuse, require};
use cuvet_ir::{Dim3, RuntimeCall};
use cuvet_sass::Kernel;

use super::{Call, words_of};

/// What the device runtime has given as its version since CUDA 6.
const VERSION: u32 = 6000;
const FOUR_BYTE_BANKS: u32 = 1;
const L2_FETCH_BYTES: u64 = 64;

impl<'a> Call<'a> {
    pub(super) fn query(&mut self, function: RuntimeCall) -> Result<(), Refusal> {
        let (launch, gpu) = (self.runtime.launch, self.runtime.gpu);
        let word = match function {
            RuntimeCall::GetDevice => launch.memory.device() as u32,
            RuntimeCall::GetDeviceCount => 1,
            RuntimeCall::RuntimeGetVersion => VERSION,
            RuntimeCall::DeviceGetCacheConfig => launch.nesting.settings.cache_preference,
            RuntimeCall::DeviceGetSharedMemConfig => FOUR_BYTE_BANKS,
            // It answers for its own device, whichever is named.
            RuntimeCall::DeviceGetAttribute => match self.int() {
                number if let Some(value) = gpu.attribute(number) => value as u32,
                number => refuse!(INVALID_VALUE, "there is no attribute {number}"),
            },
            RuntimeCall::Occupancy => {
                let (pointer, threads, shared_bytes) = (self.long(), self.int(), self.long());
                let kernel = self.kernel(pointer)?;
                require!(threads as i32 > 0, INVALID_VALUE, "the block has {} threads", threads as i32);
                gpu.resident_blocks(kernel, &launch.function_settings(&kernel.name), threads, shared_bytes)
            }
            RuntimeCall::DeviceGetLimit => return self.limit(),
            RuntimeCall::FuncGetAttributes => return self.attributes(),
            _ => 0,
        };
        self.answer.push(word);
        Ok(())
    }

    pub(super) fn kernel(&self, pointer: u64) -> Result<&'a Kernel, Refusal> {
        match self.runtime.launch.module.cubin().kernel_at(pointer) {
            Some(kernel) => Ok(kernel),
            None => refuse!(INVALID_DEVICE_FUNCTION, "the function at {pointer:#x} is not a kernel"),
        }
    }

    fn limit(&mut self) -> Result<(), Refusal> {
        let (launch, limit) = (self.runtime.launch, self.int());
        let value = match limit {
            0 => Some(launch.limits.stack_bytes.into()),
            1 => Some(launch.limits.printf_bytes),
            2 => Some(launch.limits.heap_bytes),
            4 => Some(launch.nesting.settings.pending_launches),
            5 => Some(L2_FETCH_BYTES),
            _ => None,
        };
        self.answer.extend(words_of(value.unwrap_or(u64::MAX)));
        require!(value.is_some(), UNSUPPORTED_LIMIT, "device code cannot ask for limit {limit}");
        Ok(())
    }

    /// The members of `cudaFuncAttributes` up to `binaryVersion`. The others are left as they are.
    fn attributes(&mut self) -> Result<(), Refusal> {
        let (module, pointer) = (&self.runtime.launch.module, self.long());
        let kernel = self.kernel(pointer)?;
        let local = kernel.stack_size.unwrap_or(kernel.frame_size);
        let sizes = [kernel.static_shared.into(), module.cubin().constant_bank().len() as u64, local.into()];
        let bound = kernel.max_threads.or(kernel.required_threads).map(|[x, y, z]| Dim3::new(x, y, z).count());
        let threads = bound.unwrap_or(u64::MAX).min(self.runtime.gpu.threads_that_registers_allow(kernel).into());
        self.answer.extend(sizes.into_iter().flat_map(words_of));
        self.answer.extend([threads as u32, kernel.registers, module.ptx_sm(), module.cubin().sm()]);
        Ok(())
    }
}
