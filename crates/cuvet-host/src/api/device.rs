//! The device as a whole, versions and errors.

use cuvet_device::CudaError;

use super::call::require_device;
use super::prelude::*;
use crate::device::{Intent, LEGACY_QUEUE, LEGACY_STREAM, Origin, PRIMARY_CONTEXT, Settings, StreamState};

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
            call.withhold(ONE_GPU);
            call.write(to, 1)
        },
        cudaGetDevice | cudaChooseDevice => |call: &Call, to: Pointer<i32>| call.write(to, 0),
        cudaSetDevice => |call: &Call, device: i32| {
            if device > 0 {
                call.withhold(ONE_GPU);
            }
            require_device(device)
        },
        cudaInitDevice => initialise,
        cudaSetValidDevices => set_valid_devices,
        cudaGetDeviceProperties => properties,
        cudaDeviceGetAttribute => attribute,
        cudaDeviceGetPCIBusId => bus_id,
        cudaDeviceGetByPCIBusId => by_bus_id,
        cudaGetDeviceFlags => |call: &Call, to: Pointer<u32>| call.write(to, call.state().settings.flags | MAP_HOST),
        cudaSetDeviceFlags => set_flags,
        cudaDeviceCanAccessPeer => can_access_peer,
        cudaDeviceGetP2PAttribute => peer_attribute,
        cudaDeviceReset | cudaThreadExit => reset,
    }
    Context {
        cudaDeviceSynchronize | cudaThreadSynchronize => synchronize,
        cudaDeviceEnablePeerAccess => enable_peer,
        cudaDeviceDisablePeerAccess => disable_peer,
        // There is no profiler, cache or other device for these to act on.
        cudaProfilerStart | cudaProfilerStop | cudaCtxResetPersistingL2Cache => |_: &Call| Ok(()),
        cudaSetDoubleForDevice | cudaSetDoubleForHost => |_: &Call| Ok(()),
    }
}

/// The driver that the GPU's answers were recorded with.
const DRIVER_VERSION: u32 = 13000;
const MAP_HOST: u32 = 8;
const ONE_GPU: &str = "cuvet models only one GPU";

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
    require_device(device)?;
    require!(flags <= FLAGS_ARE_VALID, INVALID_VALUE, "the flags {flags:#x} are unknown");
    if flags == FLAGS_ARE_VALID { set_flags(call, device_flags) } else { Ok(()) }
}

fn set_valid_devices(call: &Call, devices: Pointer<i32>, count: i32) -> Result {
    call.read_list(devices, count as u64)?.into_iter().try_for_each(require_device)
}

fn properties(call: &Call, to: Pointer<u8>, device: i32) -> Result {
    require_device(device)?;
    call.write_list(to, &call.gpu().properties(call.export.major))
}

fn attribute(call: &Call, to: Pointer<i32>, attribute: u32, device: i32) -> Result {
    require_device(device)?;
    let Some(value) = call.gpu().attribute(attribute) else {
        refuse!(INVALID_VALUE, "there is no attribute {attribute}")
    };
    call.write(to, value)
}

fn bus_address(call: &Call) -> [i32; 3] {
    ["PciDomainId", "PciBusId", "PciDeviceId"].map(|name| call.gpu().attribute_named(name))
}

fn bus_id(call: &Call, to: Pointer<u8>, room: i32, device: i32) -> Result {
    require_device(device)?;
    let [domain, bus, slot] = bus_address(call);
    call.write_text(to, i64::from(room) as u64, &format!("{domain:04X}:{bus:02X}:{slot:02X}.0"))
}

fn by_bus_id(call: &Call, to: Pointer<i32>, text: u64) -> Result {
    let text = call.process.link.read_text(call.channel, text)?;
    let parts = text.trim_end_matches(".0").split(':').map(|part| i32::from_str_radix(part, 16).ok());
    let given: Vec<i32> = parts.collect::<Option<_>>().unwrap_or_default();
    require!(given.len() >= 2, INVALID_VALUE, "{text:?} is not a PCI address");
    require!(bus_address(call).ends_with(&given), INVALID_DEVICE, "no device is at {text}");
    call.write(to, 0)
}

pub(super) fn set_flags(call: &Call, flags: u32) -> Result {
    const SCHEDULING: u32 = 0x07;
    const KNOWN: u32 = 0xff;
    require!(
        flags & !KNOWN == 0 && (flags & SCHEDULING).count_ones() <= 1,
        INVALID_VALUE,
        "the flags {flags:#x} are not valid"
    );
    call.state().settings.flags = flags;
    Ok(())
}

fn can_access_peer(call: &Call, to: Pointer<i32>, device: i32, peer: i32) -> Result {
    require_device(device).and(require_device(peer))?;
    call.write(to, 0)
}

fn peer_attribute(_: &Call, _: u64, _: u32, device: i32, peer: i32) -> Result {
    require_device(device).and(require_device(peer))?;
    refuse!(INVALID_DEVICE, "a device is not its own peer")
}

fn enable_peer(_: &Call, peer: i32) -> Result {
    require_device(peer)?;
    refuse!(PEER_ACCESS_UNSUPPORTED, "a device is not its own peer")
}

fn disable_peer(_: &Call, peer: i32) -> Result {
    require_device(peer)?;
    refuse!(PEER_ACCESS_NOT_ENABLED, "access to device {peer} was never enabled")
}

fn synchronize(call: &Call) -> Result {
    call.state().forbid_during(|_| true)?;
    call.synchronize(call.process.ends(None))
}

/// Clears the primary context and, unless the program has others, all that the contexts share. Pools are left as they are.
pub(super) fn reset(call: &Call) -> Result {
    super::driver::contexts::clear(call, PRIMARY_CONTEXT)?;
    if call.state().contexts.created.iter().next().is_some() {
        return Ok(());
    }
    let blocks: Vec<_> = call.state().blocks.iter().filter(|block| !matches!(block.origin, Origin::Pool(_))).collect();
    blocks.into_iter().for_each(|block| call.release(block, cuvet_device::FreeOrder::AfterAll));
    call.process.registry.lock().unload(call.process, call.channel)?;
    let memory = &call.process.memory;
    for allocation in
        memory.allocations().iter().filter(|allocation| allocation.kind() == cuvet_device::memory::Kind::Heap)
    {
        memory.free(allocation.address());
    }

    let state = &mut *call.state();
    let graph_queues = state.graphs.executables.clear().flat_map(|executable| executable.queues);
    state
        .streams
        .clear()
        .map(|stream| stream.queue)
        .chain(graph_queues)
        .for_each(|queue| call.process.retire_queue(queue));
    state.streams.fixed(LEGACY_STREAM, || StreamState::new(LEGACY_QUEUE));
    drop((state.events.clear(), state.captures.clear()));
    drop((state.arrays.arrays.clear(), state.arrays.mipmaps.clear()));
    state.arrays.descriptions.clear();
    (state.textures, state.texture_sources) = Default::default();
    let Settings { default_pool, current_pool, .. } = state.settings;
    state.settings = Settings { default_pool, current_pool, ..Settings::default() };
    call.process.reset_health();
    Ok(())
}
