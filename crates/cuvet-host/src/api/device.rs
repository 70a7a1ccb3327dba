//! A device as a whole, versions and errors.

use cuvet_device::memory::Kind;
use cuvet_device::{CudaError, FreeOrder};

use super::call::FEW_GPUS;
use super::prelude::*;
use crate::device::{Context, Intent, Origin, Settings, State, StreamState, legacy_stream};

calls! {
    Nothing {
        cudaGetLastError => |call: &Call| last_error(call, CudaError::SUCCESS),
        cudaPeekAtLastError => |call: &Call| last_error(call, call.thread.last_error.get()),
        cudaGetErrorName => |call: &Call, error: u32| error_text(call, error, CudaError(error).name()),
        cudaGetErrorString => |call: &Call, error: u32| error_text(call, error, CudaError(error).description()),
        cudaRuntimeGetVersion => |call: &Call, to: Pointer<u32>| call.write(to, runtime_version(call)),
        cudaDriverGetVersion => |call: &Call, to: Pointer<u32>| {
            call.write(to, runtime_version(call).max(DRIVER_VERSION))
        },
    }
    Driver {
        cudaGetDeviceCount => |call: &Call, to: Pointer<i32>| {
            call.withhold(FEW_GPUS);
            call.write(to, call.gpus().len() as i32)
        },
        cudaGetDevice => |call: &Call, to: Pointer<i32>| call.write(to, call.device() as i32),
        // The devices are alike.
        cudaChooseDevice => |call: &Call, to: Pointer<i32>| call.write(to, 0),
        cudaSetDevice => |call: &Call, device: i32| call.ordinal(device).map(|device| call.use_primary_context(device)),
        cudaInitDevice => initialise,
        cudaSetValidDevices => set_valid_devices,
        cudaGetDeviceProperties => properties,
        cudaDeviceGetAttribute => attribute,
        cudaDeviceGetPCIBusId => bus_id,
        cudaDeviceGetByPCIBusId => by_bus_id,
        cudaGetDeviceFlags => |call: &Call, to: Pointer<u32>| call.write(to, call.state().devices[call.device()].settings.flags | MAP_HOST),
        cudaSetDeviceFlags => set_flags,
        cudaDeviceReset | cudaThreadExit => reset,
    }
    Driver {
        // The report says why a call has failed, so the driver's log stays empty.
        cudaLogsRegisterCallback | cuLogsRegisterCallback => |call: &Call, _: u64, _: u64, handle: Pointer<u64>| {
            call.write_unless_null(handle, 1)
        },
        cudaLogsUnregisterCallback | cuLogsUnregisterCallback => |_: &Call| Ok(()),
        cudaLogsCurrent | cuLogsCurrent => |call: &Call, place: Pointer<u32>| call.write(place, 0),
        cudaLogsDumpToMemory | cuLogsDumpToMemory => |call: &Call, _: u64, _: u64, size: Pointer<u64>| call.write(size, 0),
    }
    Context {
        cudaDeviceSynchronize | cudaThreadSynchronize => synchronize,
        // There is no profiler or cache for these to act on.
        cudaProfilerStart | cudaProfilerStop | cudaCtxResetPersistingL2Cache => |_: &Call| Ok(()),
        cudaSetDoubleForDevice | cudaSetDoubleForHost => |_: &Call| Ok(()),
    }
}

/// The driver that the GPU's answers were recorded with.
const DRIVER_VERSION: u32 = 13000;
const MAP_HOST: u32 = 8;

fn last_error(call: &Call, leave: CudaError) -> Result<u64> {
    let error = call.thread.last_error.replace(leave);
    call.intent.set(Intent::Check(error));
    Ok(error.0.into())
}

pub(super) fn error_text(call: &Call, error: u32, text: &str) -> Result<u64> {
    call.intent.set(Intent::Print(CudaError(error)));
    call.keep_text(text)
}

pub(super) fn runtime_version(call: &Call) -> u32 {
    let major = call.export.major;
    let chosen = call.process.session.options.runtime_version.filter(|version| version / 1000 == major);
    chosen.unwrap_or(if major == 12 { 12090 } else { 13000 })
}

fn initialise(call: &Call, device: i32, device_flags: u32, flags: u32) -> Result {
    const FLAGS_ARE_VALID: u32 = 1;
    call.select(device)?;
    require!(flags <= FLAGS_ARE_VALID, INVALID_VALUE, "the flags {flags:#x} are unknown");
    if flags == FLAGS_ARE_VALID { set_flags(call, device_flags) } else { Ok(()) }
}

fn set_valid_devices(call: &Call, devices: Pointer<i32>, count: i32) -> Result {
    let valid = call.read_list(devices, count as u64)?.into_iter().map(|device| call.ordinal(device));
    call.thread.default_device.set(valid.collect::<Result<Vec<_>>>()?.first().copied().unwrap_or(0));
    Ok(())
}

fn properties(call: &Call, to: Pointer<u8>, device: i32) -> Result {
    call.write_list(to, &call.gpu().properties(call.export.major, call.gpus()[call.ordinal(device)?]))
}

fn attribute(call: &Call, to: Pointer<i32>, attribute: u32, device: i32) -> Result {
    let Some(value) = call.gpu().attribute_at(attribute, call.gpus()[call.ordinal(device)?]) else {
        refuse!(INVALID_VALUE, "there is no attribute {attribute}")
    };
    call.write(to, value)
}

/// The domain, bus and slot.
fn bus_address(call: &Call, device: usize) -> [i32; 3] {
    [50, 33, 34].map(|attribute| call.gpu().attribute_at(attribute, call.gpus()[device]).unwrap_or(0))
}

fn bus_id(call: &Call, to: Pointer<u8>, room: i32, device: i32) -> Result {
    let [domain, bus, slot] = bus_address(call, call.ordinal(device)?);
    call.write_text(to, i64::from(room) as u64, &format!("{domain:04X}:{bus:02X}:{slot:02X}.0"))
}

fn by_bus_id(call: &Call, to: Pointer<i32>, text: u64) -> Result {
    let text = call.process.link.read_text(call.channel, text)?;
    let parts = text.trim_end_matches(".0").split(':').map(|part| i32::from_str_radix(part, 16).ok());
    let given: Vec<i32> = parts.collect::<Option<_>>().unwrap_or_default();
    require!(given.len() >= 2, INVALID_VALUE, "{text:?} is not a PCI address");
    match (0..call.gpus().len()).find(|&device| bus_address(call, device).ends_with(&given)) {
        Some(device) => call.write(to, device as i32),
        None => refuse!(INVALID_DEVICE, "no device is at {text}"),
    }
}

pub(super) fn set_flags(call: &Call, flags: u32) -> Result {
    const SCHEDULING: u32 = 0x07;
    const KNOWN: u32 = 0xff;
    require!(
        flags & !KNOWN == 0 && (flags & SCHEDULING).count_ones() <= 1,
        INVALID_VALUE,
        "the flags {flags:#x} are not valid"
    );
    call.state().devices[call.device()].settings.flags = flags;
    Ok(())
}

/// The later form of `cuCtxSynchronize` names a context.
fn synchronize(call: &Call, context: Option<u64>) -> Result {
    if let Some(context) = context.filter(|_| call.export.is_driver) {
        call.act_on(super::driver::contexts::known(call, context)?.device);
    }
    call.state().forbid_on(call.device())?;
    call.synchronize(call.process.ends_on(&[call.device()]))
}

/// Clears the device's primary context and, unless it has others, all that its contexts share. Pools and mappings are left
/// as they are.
pub(super) fn reset(call: &Call) -> Result {
    let device = call.device();
    super::driver::contexts::clear(call, Context::primary(device))?;
    if call.state().has_created_context(device) {
        return Ok(());
    }
    let mut blocks: Vec<_> = call.state().blocks.iter().filter(|block| block.device == device).collect();
    blocks.retain(|block| {
        block.context == 0 && !matches!(block.origin, Origin::Pool(_) | Origin::Imported(_) | Origin::Mapped(_))
    });
    blocks.into_iter().for_each(|block| call.release(block, FreeOrder::AfterAll));
    call.process.registry.lock().unload(call.process, call.channel, device)?;
    let memory = &call.process.memory;
    for allocation in memory.allocations().iter().filter(|found| found.kind() == Kind::Heap && found.device() == device)
    {
        memory.free(allocation.address());
    }

    let state = &mut *call.state();
    let streams = state.streams.remove_all(|stream| stream.device() == device);
    streams.into_iter().for_each(|stream| call.process.retire_queue(stream.queue));
    state.streams.fixed(legacy_stream(device), || StreamState::new(call.process.legacy_queue(device)));
    state.captures.remove_all(|capture| state.streams.get(capture.origin).is_err());
    state.arrays.arrays.remove_all(|array| state.blocks.find(array.address).is_none());
    state.arrays.mipmaps.remove_all(|mipmap| mipmap.0.iter().any(|&level| state.arrays.arrays.get(level).is_err()));
    if (0..state.devices.len()).all(|other| other == device || !state.has_context(other)) {
        clear_shared_objects(call, state);
    }
    state.devices.iter_mut().for_each(|other| other.peers &= !(1 << device));
    let own = &mut state.devices[device];
    let Settings { default_pool, current_pool, .. } = own.settings;
    (own.settings, own.peers) = (Settings { default_pool, current_pool, ..Settings::default() }, 0);
    call.process.reset_health(device);
    Ok(())
}

/// Those that are not kept by device go with the last device that is in use.
fn clear_shared_objects(call: &Call, state: &mut State) {
    let graph_queues = state.graphs.executables.clear().flat_map(|executable| executable.queues);
    graph_queues.for_each(|queue| call.process.retire_queue(queue));
    state.arrays.descriptions.clear();
    (state.textures, state.texture_sources, state.advice) = Default::default();
}
