//! A kernel's attributes and occupancy, from its cubin.

use super::launches::{LaunchRequest, dim3};
use super::limits;
use super::prelude::*;
use crate::abi::{FunctionAttributes, LaunchConfiguration, attribute};
use crate::device::Function;

calls! {
    Context {
        cudaFuncGetAttributes => |call: &Call, to: Pointer<FunctionAttributes>, stub: u64| {
            call.write(to, attributes(call, stub)?)
        },
        cudaFuncSetAttribute => set_attribute,
        cudaKernelSetAttributeForDevice => |call: &Call, stub: u64, attribute: u32, value: i32, device: i32| {
            call.select(device).and_then(|_| set_attribute(call, stub, attribute, value))
        },
        cudaFuncSetCacheConfig => set_cache_preference,
        cudaFuncSetSharedMemConfig => |call: &Call, stub: u64, width: u32| {
            call.function(stub).and(limits::require_bank_width(width))
        },
        cudaFuncGetName => |call: &Call, to: Pointer<u64>, stub: u64| {
            call.write(to, call.keep_text(&call.function(stub)?.name)?)
        },
        cudaFuncGetParamCount => |call: &Call, stub: u64, to: Pointer<usize>| {
            call.write(to, call.function(stub)?.facts().parameters.len())
        },
        cudaFuncGetParamInfo => parameter,
        cudaGetKernel | cudaGetFuncBySymbol => |call: &Call, to: Pointer<u64>, stub: u64| {
            call.function(stub).and_then(|_| call.write(to, stub))
        },
        cudaOccupancyMaxActiveBlocksPerMultiprocessor | cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags =>
            resident_blocks,
        cudaOccupancyAvailableDynamicSMemPerBlock => available_shared,
        cudaOccupancyMaxPotentialClusterSize => largest_cluster,
        cudaOccupancyMaxActiveClusters => resident_clusters,
    }
}

pub(super) fn attributes(call: &Call, stub: u64) -> Result<FunctionAttributes> {
    let function = call.function(stub)?;
    let (gpu, kernel, settings, module) = (call.gpu(), function.facts(), &function.settings, &function.module);
    let bound = kernel.max_threads.or(kernel.required_threads).map_or(u64::MAX, |threads| dim3(threads).count());
    Ok(FunctionAttributes {
        shared_bytes: kernel.static_shared.into(),
        constant_bytes: module.cubin().constant_bank().len() as u64,
        local_bytes: kernel.stack_size.unwrap_or(kernel.frame_size).into(),
        max_threads: bound.min(gpu.threads_that_registers_allow(kernel).into()) as u32,
        registers: kernel.registers,
        ptx_version: module.ptx_sm(),
        binary_version: module.cubin().sm(),
        max_dynamic_shared: gpu.max_dynamic_shared(kernel, settings),
        carveout: settings.shared_carveout.map_or(-1, |percent| percent as i32),
        cluster_must_be_set: kernel.explicit_cluster.into(),
        required_cluster: kernel.cluster_dims.unwrap_or(settings.required_cluster),
        cluster_policy: settings.cluster_policy,
        non_portable_clusters: settings.non_portable_clusters.into(),
        ..FunctionAttributes::default()
    })
}

pub(super) fn set_attribute(call: &Call, stub: u64, attribute: u32, value: i32) -> Result {
    let mut registry = call.process.registry.lock();
    let function = registry.function(call.process, call.channel, stub, call.device())?;
    let most_shared = call.gpu().shared_per_block_opt_in.saturating_sub(function.facts().static_shared);
    let has_own_cluster = function.facts().cluster_dims.is_some();
    let settings = &mut function.settings;
    match (attribute, u32::try_from(value)) {
        (8, Ok(bytes)) if bytes <= most_shared => settings.max_dynamic_shared = Some(bytes),
        (8, _) => {
            refuse!(INVALID_VALUE, "the kernel can have {most_shared} bytes of dynamic shared memory, not {value}")
        }
        (9, percent) if (-1..=100).contains(&value) => settings.shared_carveout = percent.ok(),
        (11..=13, Ok(blocks)) if !has_own_cluster => settings.required_cluster[attribute as usize - 11] = blocks,
        (14, _) => settings.non_portable_clusters = value != 0,
        (15, Ok(policy @ 0..=2)) => settings.cluster_policy = policy,
        _ => refuse!(INVALID_VALUE, "attribute {attribute} of this kernel cannot be set to {value}"),
    }
    Ok(())
}

fn set_cache_preference(call: &Call, stub: u64, preference: u32) -> Result {
    let mut registry = call.process.registry.lock();
    registry.function(call.process, call.channel, stub, call.device())?.settings.cache_preference =
        limits::cache_preference(preference)?;
    Ok(())
}

fn parameter(call: &Call, stub: u64, index: u64, offset: Pointer<u64>, size: Pointer<u64>) -> Result {
    let Some(&parameter) = call.function(stub)?.facts().parameters.get(index as usize) else {
        refuse!(INVALID_VALUE, "the kernel has no parameter {index}")
    };
    call.write(offset, parameter.offset.into())?;
    call.write_unless_null(size, parameter.size.into())
}

/// The function, with the device's cache preference if it has none of its own.
pub(super) fn as_scheduled(call: &Call, stub: u64) -> Result<Function> {
    let mut function = call.function(stub)?;
    if function.settings.cache_preference == 0 {
        function.settings.cache_preference = call.state().devices[function.device].settings.cache_preference;
    }
    Ok(function)
}

fn residents(call: &Call, function: &Function, threads: i32, shared_bytes: u64) -> Result<u32> {
    require!(threads > 0, INVALID_VALUE, "the block has {threads} threads");
    Ok(call.gpu().resident_blocks(function.facts(), &function.settings, threads as u32, shared_bytes))
}

fn resident_blocks(call: &Call, to: Pointer<u32>, stub: u64, threads: i32, shared_bytes: u64) -> Result {
    call.write(to, residents(call, &as_scheduled(call, stub)?, threads, shared_bytes)?)
}

fn available_shared(call: &Call, to: Pointer<u64>, stub: u64, blocks: i32, threads: i32) -> Result {
    let function = as_scheduled(call, stub)?;
    let most = residents(call, &function, threads, 0)?;
    require!(
        (1..=most).contains(&(blocks as u32)),
        INVALID_VALUE,
        "a multiprocessor holds {most} such blocks, not {blocks}"
    );
    call.write(to, call.gpu().dynamic_shared_for(function.facts(), &function.settings, blocks as u32))
}

fn largest_cluster(call: &Call, to: Pointer<u32>, stub: u64, configuration: Pointer<LaunchConfiguration>) -> Result {
    call.read(configuration)?;
    let function = call.function(stub)?;
    let required = function.settings.cluster_of(function.facts()).map(|cluster| cluster.count() as u32);
    call.write(to, required.unwrap_or(call.gpu().max_cluster_size(function.facts(), &function.settings)))
}

fn resident_clusters(call: &Call, to: Pointer<u32>, stub: u64, configuration: Pointer<LaunchConfiguration>) -> Result {
    let (request, _) = LaunchRequest::read(call, configuration, stub, Pointer::new(0))?;
    let function = as_scheduled(call, stub)?;
    let given = request.attributes.get(&attribute::CLUSTER_DIMENSION).map(|&[x, y, z, ..]| dim3([x, y, z]));
    let size = given.or(function.settings.cluster_of(function.facts())).map_or(1, |cluster| cluster.count());
    let most = call.gpu().max_cluster_size(function.facts(), &function.settings);
    require!(size <= most.into(), INVALID_CLUSTER_SIZE, "the cluster has {size} blocks, and the limit is {most}");
    let blocks = residents(call, &function, request.block.count().min(1 << 30) as i32, request.shared_bytes)?;
    call.write(to, call.gpu().resident_clusters(blocks, size as u32))
}
