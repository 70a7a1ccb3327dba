//! Starting the driver, finding its calls, and asking about the device.

use cuvet_device::CudaError;

use crate::api::prelude::*;
use crate::api::table;

calls! {
    Nothing {
        cuInit => initialise,
        cuGetErrorName => |call: &Call, error: u32, to: Pointer<u64>| {
            describe_error(call, error, to, CudaError(error).driver_name())
        },
        cuGetErrorString => |call: &Call, error: u32, to: Pointer<u64>| {
            describe_error(call, error, to, CudaError(error).driver_description())
        },
        cuGetProcAddress => find_for_driver,
        cudaGetDriverEntryPoint => |call: &Call, name: u64, to: Pointer<u64>, flags: u64, status: Pointer<u32>| {
            find(call, name, to, crate::api::device::runtime_version(call), flags, status).map(drop)
        },
        cudaGetDriverEntryPointByVersion =>
            |call: &Call, name: u64, to: Pointer<u64>, version: u32, flags: u64, status: Pointer<u32>| {
                find(call, name, to, version, flags, status).map(drop)
            },
        cuGetExportTable => refuse_private_table,
    }
    Driver {
        cuDeviceGet => |call: &Call, to: Pointer<i32>, device: i32| answer(call, device, to, device),
        cuDeviceGetUuid => |call: &Call, to: Pointer<[u8; 16]>, device: i32| {
            call.write(to, call.gpu().uuid(call.gpus()[call.ordinal(device)?]))
        },
        cuDeviceTotalMem => |call: &Call, to: Pointer<u64>, device: i32| {
            answer(call, device, to, call.gpu().memory_bytes)
        },
        cuDeviceComputeCapability => |call: &Call, major: Pointer<u32>, minor: Pointer<u32>, device: i32| {
            answer(call, device, major, call.gpu().sm / 10).and_then(|()| call.write(minor, call.gpu().sm % 10))
        },
        cuDeviceGetName => name,
        cuDeviceGetAttribute => attribute,
        cuModuleGetLoadingMode => |call: &Call, to: Pointer<u32>| {
            call.write(to, if call.process.environment(call.channel).loads_eagerly { EAGER_LOADING } else { LAZY_LOADING })
        },
    }
}

const EAGER_LOADING: u32 = 1;
const LAZY_LOADING: u32 = 2;
/// The attributes of virtual memory management, which only the driver has, as an H200 gives them.
const VIRTUAL_MEMORY: [(u32, i32); 6] = [(102, 1), (103, 1), (104, 0), (105, 0), (107, 1), (110, 1)];

fn initialise(call: &Call, flags: u32) -> Result {
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    require!(
        !call.process.forked_late,
        INITIALIZATION_ERROR,
        "the process was forked from one that had already used CUDA"
    );
    call.require_visible_gpu()?;
    call.process.initialise(call.channel);
    Ok(())
}

fn answer<T: bytemuck::Pod>(call: &Call, device: i32, to: Pointer<T>, value: T) -> Result {
    call.ordinal(device).and_then(|_| call.write(to, value))
}

fn describe_error(call: &Call, error: u32, to: Pointer<u64>, text: Option<&str>) -> Result {
    call.write(to, text.map_or(Ok(0), |text| crate::api::device::error_text(call, error, text))?)?;
    require!(text.is_some(), INVALID_VALUE, "there is no such error");
    Ok(())
}

/// Gives whether there is such a call.
fn find(call: &Call, name: u64, to: Pointer<u64>, version: u32, flags: u64, status: Pointer<u32>) -> Result<bool> {
    const PER_THREAD: u64 = 2;
    require!(flags <= PER_THREAD, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let per_thread = flags == PER_THREAD || (flags == 0 && call.export.per_thread);
    let symbol = table::driver_symbol(&call.process.link.read_text(call.channel, name)?, version, per_thread);
    let address = symbol.and_then(|symbol| call.channel.find_driver_call(symbol).ok()).unwrap_or(0);
    call.write(to, address)?;
    call.write_unless_null(status, u32::from(address == 0)).map(|()| address != 0)
}

fn find_for_driver(
    call: &Call,
    name: u64,
    to: Pointer<u64>,
    version: u32,
    flags: u64,
    status: Option<Pointer<u32>>,
) -> Result {
    let found = find(call, name, to, version, flags, status.unwrap_or(Pointer::new(0)))?;
    if found || status.is_some() { Ok(()) } else { Err(Failure::Quiet(CudaError::SYMBOL_NOT_FOUND)) }
}

fn refuse_private_table(call: &Call, to: Pointer<u64>) -> Result {
    call.write_unless_null(to, 0)?;
    let site = call.site();
    let caller = site.binary().and_then(|path| path.file_name()).unwrap_or_default().to_string_lossy();
    // NVIDIA's compilers ask for it, and do without.
    if ["libnvrtc", "libnvJitLink", "libnvvm"].iter().any(|compiler| caller.starts_with(compiler)) {
        return Err(Failure::Quiet(CudaError::NOT_SUPPORTED));
    }
    let is_nvidias = ["libcu", "libnv", "libnccl", "libnpp"].iter().any(|start| caller.starts_with(start));
    Err(Failure::Unsupported(if is_nvidias {
        format!("{caller}, one of NVIDIA's closed libraries")
    } else {
        format!(
            "the static CUDA runtime in {caller}, which is stripped or from before CUDA 12: build it without stripping, or with `-cudart shared`"
        )
    }))
}

fn name(call: &Call, to: Pointer<u8>, room: i32, device: i32) -> Result {
    call.ordinal(device)?;
    call.write_text(to, room as i64 as u64, call.gpu().name)
}

fn attribute(call: &Call, to: Pointer<i32>, attribute: u32, device: i32) -> Result {
    // The other numbers that only the driver has are about features which cuvet lacks.
    const LAST: u32 = 200;
    require!((1..=LAST).contains(&attribute), INVALID_VALUE, "there is no attribute {attribute}");
    let own = VIRTUAL_MEMORY.iter().find(|row| row.0 == attribute).map(|row| row.1);
    let value = call.gpu().attribute_at(attribute, call.gpus()[call.ordinal(device)?]).or(own);
    if value.is_none() {
        call.withhold("cuvet lacks a feature of the GPU that the program asked about");
    }
    answer(call, device, to, value.unwrap_or(0))
}
