//! The device's limits and cache settings.

use super::prelude::*;

calls! {
    Context {
        cudaDeviceGetLimit | cudaThreadGetLimit => get,
        cudaDeviceSetLimit | cudaThreadSetLimit => set,
        cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig => get_cache_preference,
        cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig => set_cache_preference,
        cudaDeviceGetSharedMemConfig => |call: &Call, to: Pointer<u32>| call.write(to, FOUR_BYTE_BANKS),
        cudaDeviceSetSharedMemConfig => |_: &Call, width: u32| require_bank_width(width),
    }
}

const STACK: u32 = 0;
const PRINTF_BUFFER: u32 = 1;
const HEAP: u32 = 2;
const SYNC_DEPTH: u32 = 3;
const L2_FETCH: u32 = 5;
const PERSISTING_L2: u32 = 6;
/// Pending launches, the L2 fetch size, persisting L2 bytes and shared memory, as an H100 starts with them.
const OTHERS: [(u32, u64); 4] = [(4, 2048), (L2_FETCH, 64), (PERSISTING_L2, 9_830_400), (7, 232_448)];
const FOUR_BYTE_BANKS: u32 = 1;

fn get(call: &Call, to: Pointer<u64>, limit: u32) -> Result {
    let settings = &call.state().devices[call.device()].settings;
    let value = match limit {
        STACK => settings.limits.stack_bytes.into(),
        PRINTF_BUFFER => settings.limits.printf_bytes,
        HEAP => settings.limits.heap_bytes,
        _ => settings.other_limits.get(&limit).copied().unwrap_or(first_value(limit)?),
    };
    call.write(to, value)
}

fn first_value(limit: u32) -> Result<u64> {
    match OTHERS.iter().find(|other| other.0 == limit) {
        Some(other) => Ok(other.1),
        None if limit == SYNC_DEPTH => refuse!(UNSUPPORTED_LIMIT, "this GPU cannot synchronise in device code"),
        None => refuse!(INVALID_VALUE, "there is no limit {limit}"),
    }
}

fn set(call: &Call, limit: u32, value: u64) -> Result {
    const LARGEST_STACK: u64 = 512 << 10;
    let gpu = call.gpu();
    call.forbid_in_capture()?;
    let in_use = match limit {
        STACK => call.wait_for_device().map(|()| false)?,
        PRINTF_BUFFER => call.wait_for_device().map(|()| call.process.has_printed(call.device()))?,
        HEAP => {
            call.let_work_finish();
            call.process.memory.on(call.device()).heap_was_used()
        }
        _ => false,
    };
    require!(!in_use, INVALID_VALUE, "the size cannot be changed once a kernel has used the buffer or heap");
    let settings = &mut call.state().devices[call.device()].settings;
    match limit {
        STACK => {
            require!(value <= LARGEST_STACK, INVALID_VALUE, "a stack of {value} bytes is more than {LARGEST_STACK}");
            require!(gpu.stacks_fit(value), MEMORY_ALLOCATION, "stacks of {value} bytes do not fit in the GPU");
            settings.limits.stack_bytes = value.next_multiple_of(16) as u32;
        }
        PRINTF_BUFFER | HEAP if value > gpu.memory_bytes => refuse!(MEMORY_ALLOCATION, "the GPU has no {value} bytes"),
        PRINTF_BUFFER => settings.limits.printf_bytes = value.max(512 << 10).next_multiple_of(256),
        HEAP => settings.limits.heap_bytes = value.max(4 << 20).next_multiple_of(64 << 10),
        _ => {
            first_value(limit)?;
            let most = match limit {
                L2_FETCH => 128,
                PERSISTING_L2 => gpu.attribute_named("MaxPersistingL2CacheSize") as u64,
                _ => u64::MAX,
            };
            require!(value <= most, INVALID_VALUE, "the limit can be at most {most}, not {value}");
            settings.other_limits.insert(limit, value);
        }
    }
    Ok(())
}

fn get_cache_preference(call: &Call, to: Pointer<u32>) -> Result {
    call.write(to, call.state().devices[call.device()].settings.cache_preference)
}

fn set_cache_preference(call: &Call, preference: u32) -> Result {
    call.forbid_in_capture()?;
    call.state().devices[call.device()].settings.cache_preference = cache_preference(preference)?;
    Ok(())
}

pub(super) fn cache_preference(preference: u32) -> Result<u32> {
    require!(preference <= 3, INVALID_VALUE, "there is no cache preference {preference}");
    Ok(preference)
}

/// The width can be asked for, and is fixed all the same.
pub(super) fn require_bank_width(width: u32) -> Result {
    require!(width <= 2, INVALID_VALUE, "there is no bank width {width}");
    Ok(())
}
