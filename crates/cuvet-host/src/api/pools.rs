//! Stream-ordered allocation and its pools.

use std::sync::Arc;

use cuvet_device::memory::{Grants, Kind, Protection};

use super::prelude::*;
use crate::abi::{AccessDescription, AllocationNode, Location, PoolProperties};
use crate::device::{Block, Operation, Origin, Pool, State};

calls! {
    Context {
        cudaMallocAsync => allocate,
        cudaMallocFromPoolAsync => allocate_from,
        cudaFreeAsync => free,
        cudaMemPoolCreate => create,
        cudaMemPoolDestroy => destroy,
        cudaMemPoolTrimTo => trim,
        cudaMemPoolGetAttribute => get_attribute,
        cudaMemPoolSetAttribute => set_attribute,
        cudaMemPoolGetAccess => get_access,
        cudaMemPoolSetAccess => set_access,
        cudaDeviceGetDefaultMemPool => |call: &Call, to: Pointer<u64>, device: i32| {
            get(call, to, call.ordinal(device), default_pool)
        },
        cudaDeviceGetMemPool => |call: &Call, to: Pointer<u64>, device: i32| {
            get(call, to, call.ordinal(device), current_pool)
        },
        cudaDeviceSetMemPool => |call: &Call, device: i32, pool: u64| set(call, call.ordinal(device), pool),
        cudaMemGetDefaultMemPool => |call: &Call, to: Pointer<u64>, at: Pointer<Location>, kind: u32| {
            get(call, to, require_device_memory(call, call.read(at)?, kind), default_pool)
        },
        cudaMemGetMemPool => |call: &Call, to: Pointer<u64>, at: Pointer<Location>, kind: u32| {
            get(call, to, require_device_memory(call, call.read(at)?, kind), current_pool)
        },
        cudaMemSetMemPool => |call: &Call, at: Pointer<Location>, kind: u32, pool: u64| {
            set(call, require_device_memory(call, call.read(at)?, kind), pool)
        },
    }
}

const PINNED: u32 = 1;
const MANAGED: u32 = 2;

/// Gives the device.
pub(super) fn require_device_memory(call: &Call, location: Location, kind: u32) -> Result<usize> {
    match (location.kind, kind) {
        (Location::DEVICE, PINNED) => call.ordinal(location.id),
        (Location::HOST..=Location::LAST_KIND, PINNED) | (_, MANAGED) => {
            Err(Failure::Unsupported("a pool of host or managed memory".into()))
        }
        _ => refuse!(INVALID_VALUE, "the pool's allocation type or location is not valid"),
    }
}

/// The device and what it may do, from a `cudaMemAccessDesc`.
pub(super) fn read_access(call: &Call, given: AccessDescription) -> Result<(usize, Protection)> {
    let all = [Protection::None, Protection::Read, Protection::ReadWrite];
    match all.into_iter().find(|&protection| protection as u32 == given.flags) {
        Some(protection) => Ok((require_device_memory(call, given.location, PINNED)?, protection)),
        None => refuse!(INVALID_VALUE, "the access flags {:#x} are unknown", given.flags),
    }
}

fn default_pool(state: &mut State, device: usize) -> u64 {
    let pool = &mut state.devices[device].settings.default_pool;
    *pool.get_or_insert_with(|| state.pools.insert(Pool { device, ..Pool::default() }))
}

fn current_pool(state: &mut State, device: usize) -> u64 {
    state.devices[device].settings.current_pool.unwrap_or_else(|| default_pool(state, device))
}

fn get(call: &Call, to: Pointer<u64>, device: Result<usize>, which: fn(&mut State, usize) -> u64) -> Result {
    call.write(to, which(&mut call.state(), device?))
}

fn set(call: &Call, device: Result<usize>, pool: u64) -> Result {
    call.forbid_in_capture()?;
    let (device, mut state) = (device?, call.state());
    let own = state.pools.get(pool)?.device;
    require!(own == device, INVALID_VALUE, "the pool belongs to device {own}");
    state.devices[device].settings.current_pool = Some(pool);
    Ok(())
}

fn allocate(call: &Call, to: Pointer<u64>, size: u64, stream: Stream) -> Result {
    let device = call.device_of(stream)?;
    let pool = current_pool(&mut call.state(), device);
    allocate_from(call, to, size, pool, stream)
}

fn allocate_from(call: &Call, to: Pointer<u64>, size: u64, pool: u64, stream: Stream) -> Result {
    call.write(to, 0)?;
    let (used, most, device, grants) = {
        let state = call.state();
        let pool = state.pools.get(pool)?;
        require!(!pool.is_imported, INVALID_VALUE, "only the process that made the pool can allocate from it");
        (pool.used, pool.max_bytes, pool.device, pool.grants.clone())
    };
    if !call.is_capturing(stream)? {
        call.forbid_in_capture()?;
    } else if size > 0 {
        let location = Location { kind: Location::DEVICE, id: device as i32 };
        let pool = PoolProperties { allocation_kind: PINNED, location, ..PoolProperties::default() };
        let node = reserve_for_graph(call, AllocationNode { pool, size, ..AllocationNode::default() })?;
        call.write(to, node.address)?;
        return call.submit(stream, Operation::Allocate(node, grants)).map(drop);
    }
    require!(most == 0 || used.saturating_add(size) <= most, MEMORY_ALLOCATION, "the pool is limited to {most} bytes");
    let at = if size > 0 { call.submit(stream, Operation::Empty)? } else { None };
    let address = call.on_device(device, || call.allocate_at(size, Origin::Pool(pool), at))?;
    call.state().pools.get_mut(pool)?.grow(size);
    call.write(to, address)
}

/// The devices that an allocation node names.
pub(super) fn grants_of(call: &Call, node: &AllocationNode) -> Result<Arc<Grants>> {
    let grants = Arc::<Grants>::default();
    for given in call.read_list(Pointer::new(node.accesses), node.access_count)? {
        read_access(call, given).map(|(device, protection)| grants.set(device, protection))?;
    }
    Ok(grants)
}

/// Gives the node its address, which has memory behind it only from a launch of the graph on.
pub(super) fn reserve_for_graph(call: &Call, node: AllocationNode) -> Result<Arc<AllocationNode>> {
    let device = require_device_memory(call, node.pool.location, node.pool.allocation_kind)?;
    let mut state = call.state();
    require!(node.size > 0, INVALID_VALUE, "the allocation has no bytes");
    call.on_device(device, || call.require_room(&state, node.size))?;
    let address = call.process.memory.reserve(node.size, Kind::Device);
    let address = address.map_err(Failure::exhausted)?;
    state.blocks.insert(Block { address, size: node.size, origin: Origin::Graph { live: false }, device, context: 0 });
    Ok(Arc::new(AllocationNode { address, ..node }))
}

pub(super) fn free_in_graph(call: &Call, address: u64) -> Result<Operation> {
    let block = call.state().blocks.find(address);
    let known = block.is_some_and(|block| block.address == address && matches!(block.origin, Origin::Graph { .. }));
    require!(known, INVALID_VALUE, "a graph can free only what a graph allocates");
    Ok(Operation::Free(address))
}

fn free(call: &Call, address: u64, stream: Stream) -> Result {
    let is_capturing = call.is_capturing(stream)?;
    if !is_capturing {
        call.forbid_in_capture()?;
    }
    if address == 0 {
        return Ok(());
    } else if is_capturing {
        return call.submit(stream, free_in_graph(call, address)?).map(drop);
    }
    let is_pytorchs = call.site().binary().is_some_and(cuvet_debuginfo::is_pytorchs);
    let mut state = call.state();
    if state.blocks.find(address).is_some_and(|block| block.origin == Origin::Managed) {
        refuse!(NOT_SUPPORTED, "managed memory can be freed only with cudaFree");
    }
    let block = call.freeable(&state, address, |origin| {
        matches!(origin, Origin::Device | Origin::Pool(_) | Origin::Imported(_) | Origin::Graph { .. })
    })?;
    // PyTorch's usual allocator leaves a graph's tensors to the graph. The one that a check puts in its place frees them in
    // the capture's stream, which nothing orders after the graph's launches.
    if is_pytorchs && matches!(block.origin, Origin::Graph { .. }) {
        return Ok(());
    }
    call.forget(&mut state, block);
    drop(state);
    call.submit(stream, Operation::Free(address)).map(drop)
}

fn create(call: &Call, to: Pointer<u64>, properties: Pointer<PoolProperties>) -> Result {
    call.forbid_in_capture()?;
    let properties = call.read(properties)?;
    let device = require_device_memory(call, properties.location, properties.allocation_kind)?;
    call.write(
        to,
        call.state().pools.insert(Pool {
            device,
            handle_kinds: properties.handle_kinds,
            max_bytes: properties.max_bytes,
            ..Pool::default()
        }),
    )
}

fn destroy(call: &Call, pool: u64) -> Result {
    call.forbid_in_capture()?;
    let mut state = call.state();
    let device = state.pools.get(pool)?.device;
    require!(
        state.devices[device].settings.default_pool != Some(pool),
        INVALID_VALUE,
        "the default pool cannot be destroyed"
    );
    state.pools.remove(pool)?;
    state.devices[device].settings.current_pool.take_if(|current| *current == pool);
    Ok(())
}

fn trim(call: &Call, pool: u64, keep: u64) -> Result {
    call.forbid_in_capture()?;
    call.state().pools.get_mut(pool)?.trim(keep);
    Ok(())
}

fn get_attribute(call: &Call, pool: u64, attribute: u32, to: Pointer<u64>) -> Result {
    call.forbid_in_capture()?;
    let state = call.state();
    let pool = state.pools.get(pool)?;
    let figures = [pool.release_threshold, pool.reserved, pool.reserved_high, pool.used, pool.used_high];
    match attribute as usize {
        index @ 1..=3 => call.write(Pointer::new(to.0), i32::from(!pool.no_reuse[index - 1])),
        index @ 4..=8 => call.write(to, figures[index - 4]),
        _ => refuse!(INVALID_VALUE, "there is no attribute {attribute}"),
    }
}

fn set_attribute(call: &Call, pool: u64, attribute: u32, value: Pointer<u64>) -> Result {
    call.forbid_in_capture()?;
    let mut state = call.state();
    let pool = state.pools.get_mut(pool)?;
    match attribute as usize {
        index @ 1..=3 => pool.no_reuse[index - 1] = call.read(Pointer::<i32>::new(value.0))? == 0,
        4 => pool.release_threshold = call.read(value)?,
        6 | 8 if call.read(value)? != 0 => refuse!(INVALID_VALUE, "a high-water mark can only be set to 0"),
        6 => pool.reserved_high = pool.reserved,
        8 => pool.used_high = pool.used,
        _ => refuse!(INVALID_VALUE, "attribute {attribute} cannot be set"),
    }
    Ok(())
}

fn get_access(call: &Call, to: Pointer<u32>, pool: u64, location: Pointer<Location>) -> Result {
    let (own, grants) = call.state().pools.get(pool).map(|pool| (pool.device, pool.grants.clone()))?;
    let device = require_device_memory(call, call.read(location)?, PINNED)?;
    call.write(to, if device == own { Protection::ReadWrite } else { grants.get(device) } as u32)
}

fn set_access(call: &Call, pool: u64, accesses: Pointer<AccessDescription>, count: u64) -> Result {
    call.forbid_in_capture()?;
    let (own, grants) = call.state().pools.get(pool).map(|pool| (pool.device, pool.grants.clone()))?;
    for given in call.read_list(accesses, count)? {
        let (device, protection) = read_access(call, given)?;
        let is_whole = protection == Protection::ReadWrite;
        require!(device != own || is_whole, INVALID_DEVICE, "a pool's own device always has full access");
        grants.set(device, protection);
    }
    Ok(())
}
