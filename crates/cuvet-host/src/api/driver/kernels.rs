//! The driver's launches, and its questions about a kernel.

use std::collections::BTreeMap;

use cuvet_ir::Dim3;

use crate::abi::LaunchConfiguration;
use crate::api::arguments::{Argument, Arguments};
use crate::api::functions;
use crate::api::launches::{LaunchRequest, cooperative, start};
use crate::api::prelude::*;

calls! {
    Context {
        cuLaunchKernel => |call: &Call, Plain(request, stream): Plain, extra: Pointer<u64>| {
            start(call, LaunchRequest { extra, ..request }, stream)
        },
        cuLaunchCooperativeKernel => |call: &Call, Plain(request, stream): Plain| {
            start(call, LaunchRequest { attributes: cooperative(), ..request }, stream)
        },
        cuLaunchKernelEx => launch_with_attributes,
        cuFuncGetAttribute => attribute,
        cuKernelGetAttribute => |call: &Call, to: Pointer<u32>, which: u32, kernel: u64, device: i32| {
            call.select(device).and_then(|_| attribute(call, to, which, kernel))
        },
        cuKernelSetAttribute => |call: &Call, attribute: u32, value: i32, kernel: u64, device: i32| {
            call.select(device).and_then(|_| functions::set_attribute(call, kernel, attribute, value))
        },
        cuKernelGetFunction => |call: &Call, to: Pointer<u64>, kernel: u64| {
            call.function(kernel)?;
            let instance = |context| call.process.registry.lock().instance(kernel, context);
            call.write(to, call.context().map_or(kernel, instance))
        },
        cuFuncGetModule | cuKernelGetLibrary => |call: &Call, to: Pointer<u64>, kernel: u64| {
            call.write(to, call.function(kernel)?.binary)
        },
        // PyCUDA calls these before each launch. Only `cuLaunchGrid`, which cuvet lacks, would use what they set.
        cuFuncSetBlockShape | cuFuncSetSharedSize => |call: &Call, kernel: u64| call.function(kernel).map(drop),
        cuFuncLoad => |call: &Call, kernel: u64| call.function(kernel).map(drop),
        cuFuncIsLoaded => |call: &Call, to: Pointer<u32>, kernel: u64| {
            call.function(kernel).and_then(|_| call.write(to, 1))
        },
        cuOccupancyMaxPotentialBlockSize | cuOccupancyMaxPotentialBlockSizeWithFlags => best_block_size,
    }
}

/// The arguments that the driver's two plain launches have in common.
struct Plain(LaunchRequest, Stream);

impl Argument for Plain {
    fn take(from: &mut Arguments) -> Self {
        let stub = from.take();
        let [grid, block] = [(); 2].map(|()| Dim3::new(from.take(), from.take(), from.take()));
        let (shared_bytes, stream, arguments) = (from.take::<u32>().into(), from.take(), from.take());
        let (extra, attributes) = (Pointer::new(0), BTreeMap::new());
        Self(LaunchRequest { stub, grid, block, shared_bytes, arguments, extra, attributes }, stream)
    }
}

fn launch_with_attributes(
    call: &Call,
    configuration: Pointer<LaunchConfiguration>,
    kernel: u64,
    arguments: Pointer<u64>,
    extra: Pointer<u64>,
) -> Result {
    let (request, stream) = LaunchRequest::read(call, configuration, kernel, arguments)?;
    start(call, LaunchRequest { extra, ..request }, stream)
}

fn attribute(call: &Call, to: Pointer<u32>, attribute: u32, kernel: u64) -> Result {
    let all = functions::attributes(call, kernel)?;
    let [shared, constant, local] = [all.shared_bytes, all.constant_bytes, all.local_bytes].map(|bytes| bytes as u32);
    let [x, y, z] = all.required_cluster;
    let resources = [all.max_threads, shared, constant, local, all.registers, all.ptx_version, all.binary_version];
    let settings = [all.cache_mode, all.max_dynamic_shared, all.carveout as u32];
    let clusters = [all.cluster_must_be_set, x, y, z, all.non_portable_clusters, all.cluster_policy];
    match resources.into_iter().chain(settings).chain(clusters).nth(attribute as usize) {
        Some(value) => call.write(to, value),
        None => refuse!(INVALID_VALUE, "there is no function attribute {attribute}"),
    }
}

/// The largest of the block sizes that keep the most threads resident.
fn best_block_size(
    call: &Call,
    grid: Pointer<u32>,
    block: Pointer<u32>,
    kernel: u64,
    shared_for: u64,
    shared_bytes: u64,
    limit: u32,
) -> Result {
    const WARP: u32 = 32;
    let most = functions::attributes(call, kernel)?.max_threads.min(if limit == 0 { u32::MAX } else { limit });
    let function = functions::as_scheduled(call, kernel)?;
    let (mut best_blocks, mut best_threads) = (0, 0);
    for threads in (1..=most.div_ceil(WARP)).rev().map(|warps| most.min(warps * WARP)) {
        let asked = (shared_for != 0).then(|| call.channel.invoke(shared_for, [threads.into(), 0, 0]).ok()).flatten();
        let blocks =
            call.gpu().resident_blocks(function.facts(), &function.settings, threads, asked.unwrap_or(shared_bytes));
        if blocks * threads > best_blocks * best_threads {
            (best_blocks, best_threads) = (blocks, threads);
        }
    }
    call.write(grid, best_blocks * call.gpu().multiprocessors)?;
    call.write(block, best_threads)
}
