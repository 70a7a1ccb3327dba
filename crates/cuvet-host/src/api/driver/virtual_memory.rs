//! Virtual memory management. Each mapping is an allocation of its own, over physical memory that others may share.

use std::ops::Range;
use std::sync::Arc;

use cuvet_device::memory::{Denial, Kind, Physical, Protection, Reach};
use cuvet_device::{CudaError, EventKind, FreeOrder};

use crate::abi::{AccessDescription, Location, PhysicalProperties};
use crate::api::interprocess::FILE_DESCRIPTOR;
use crate::api::pools::read_access;
use crate::api::prelude::*;
use crate::device::{Block, Intent, Origin, PhysicalMemory, State};

calls! {
    Context {
        cuMemGetAllocationGranularity => |call: &Call, to: Pointer<u64>, of: Pointer<PhysicalProperties>, kind: u32| {
            require!(kind <= 1, INVALID_VALUE, "there is no granularity {kind}");
            call.read(of).and_then(|_| call.write(to, GRANULE))
        },
        cuMemAddressReserve => reserve,
        cuMemAddressFree => |call: &Call, address: u64, size: u64| freeing(call, address, free(call, address, size)),
        cuMemCreate => create,
        cuMemRelease => |call: &Call, handle: u64| freeing(call, handle, release(call, handle)),
        cuMemMap => map,
        cuMemUnmap => |call: &Call, address: u64, size: u64| freeing(call, address, unmap(call, address, size)),
        cuMemSetAccess => set_access,
        cuMemGetAccess => get_access,
        cuMemRetainAllocationHandle => retain,
        cuMemGetAllocationPropertiesFromHandle => |call: &Call, to: Pointer<PhysicalProperties>, handle: u64| {
            call.write(to, call.state().mappings.physical.get(handle)?.properties)
        },
    }
}

const GRANULE: u64 = 2 << 20;
/// How far a reservation can be extended by asking for the addresses that follow it.
const ROOM_TO_GROW: u64 = 4 << 30;

fn granules(address: u64, size: u64) -> Result<Range<u64>> {
    require!(size > 0 && size.is_multiple_of(GRANULE), INVALID_VALUE, "the size {size} is no multiple of {GRANULE}");
    require!(address.is_multiple_of(GRANULE), INVALID_VALUE, "the address {address:#x} is no multiple of {GRANULE}");
    Ok(address..address.saturating_add(size))
}

fn reserve(call: &Call, to: Pointer<u64>, size: u64, alignment: u64, hint: u64, flags: u64) -> Result {
    const LARGEST: u64 = 1 << 47;
    call.intent.set(Intent::Allocate);
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    require!(alignment == 0 || alignment.is_power_of_two(), INVALID_VALUE, "the alignment is no power of two");
    let (wished, alignment) = (granules(hint, size)?, alignment.max(GRANULE));
    require!(size < LARGEST && alignment < LARGEST, MEMORY_ALLOCATION, "no address space has {size} such bytes");
    let mappings = &mut call.state().mappings;
    let mut address = hint;
    if !hint.is_multiple_of(alignment) || !mappings.is_vacant(&wished) {
        let window = call.process.memory.reserve_aligned(size + ROOM_TO_GROW, Kind::Device, alignment);
        address = window.map_err(|_| Failure::exhausted(format!("cuvet has no {size} bytes of addresses left")))?;
        mappings.windows.insert(address, address + size + ROOM_TO_GROW);
    }
    mappings.reservations.insert(address, address + size);
    call.write(to, address)
}

/// Makes a refusal an invalid free.
fn freeing(call: &Call, address: u64, result: Result) -> Result {
    let Err(Failure::Refused(refusal)) = result else { return result };
    let error = refusal.error;
    call.report(EventKind::InvalidFree { call: call.name(), address, refusal });
    Err(Failure::Quiet(error))
}

fn free(call: &Call, address: u64, size: u64) -> Result {
    let (range, mut state) = (granules(address, size)?, call.state());
    let is_whole = state.mappings.reservation_at(address) == Some(range.clone());
    require!(is_whole, INVALID_VALUE, "the {size} bytes at {address:#x} are not one whole reservation");
    require!(state.blocks.within(&range).is_empty(), INVALID_VALUE, "some of the reservation is still mapped");
    state.mappings.reservations.remove(&address);
    Ok(())
}

fn create(call: &Call, to: Pointer<u64>, size: u64, properties: Pointer<PhysicalProperties>, flags: u64) -> Result {
    const FABRIC: u32 = 8;
    call.intent.set(Intent::Allocate);
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    let properties = granules(0, size).and_then(|_| call.read(properties))?;
    let device = match (properties.allocation_kind, properties.location.kind) {
        (1, Location::DEVICE) => call.select(properties.location.id)?,
        (1, Location::HOST..=Location::LAST_KIND) => return Err(Failure::Unsupported("host memory".into())),
        _ => refuse!(INVALID_VALUE, "the allocation type or location is not valid"),
    };
    if properties.handle_kinds & FABRIC != 0 {
        // This is how a program learns that the machine has no IMEX channel.
        return Err(Failure::Quiet(CudaError::NOT_PERMITTED));
    }
    require!(properties.handle_kinds <= FILE_DESCRIPTOR, NOT_SUPPORTED, "Linux has no such handle type");
    let mut state = call.state();
    call.require_room(&state, size)?;
    let bytes = Physical::new(size).ok_or_else(|| Failure::exhausted(format!("no memory for {size} bytes")))?;
    let memory = PhysicalMemory { bytes, device, properties, references: 1, mappings: 0, is_imported: false };
    call.write(to, state.mappings.physical.insert(memory))
}

fn release(call: &Call, handle: u64) -> Result {
    let mappings = &mut call.state().mappings;
    let memory = mappings.physical.get_mut(handle)?;
    require!(memory.references > 0, INVALID_VALUE, "the allocation handle has already been released");
    memory.references -= 1;
    mappings.drop_if_unused(handle);
    Ok(())
}

fn map(call: &Call, address: u64, size: u64, offset: u64, handle: u64, flags: u64) -> Result {
    call.intent.set(Intent::Allocate);
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    let state = &mut *call.state();
    let whole = state.mappings.physical.get(handle)?.bytes.size();
    require!(
        size == 0 || (offset, size) == (0, whole),
        NOT_SUPPORTED,
        "only all {whole} bytes of the memory can be mapped"
    );
    let range = granules(address, size)?;
    let Some(window) = state.mappings.window_of(&range) else {
        refuse!(INVALID_VALUE, "the {size} bytes at {address:#x} are not all reserved")
    };
    require!(state.blocks.within(&range).is_empty(), INVALID_VALUE, "some of the addresses are already mapped");
    let memory = state.mappings.physical.get_mut(handle)?;
    let reach = Reach::Mapping { grants: Arc::default(), window };
    let allocation = call.process.memory.on(memory.device).alias(address, memory.bytes.clone(), reach);
    let allocation = allocation.map_err(Failure::exhausted)?;
    memory.mappings += 1;
    state.blocks.insert(Block { address, size, origin: Origin::Mapped(handle), device: memory.device, context: 0 });
    call.report(EventKind::Allocated { allocation, at: None });
    Ok(())
}

/// Those in a range, which must not cut any of them.
fn mappings_in(state: &State, range: &Range<u64>) -> Result<Vec<Block>> {
    require!(state.mappings.window_of(range).is_some(), INVALID_VALUE, "the addresses are not all reserved");
    let blocks = state.blocks.within(range);
    let are_whole = blocks.iter().all(|block| range.start <= block.address && block.range().end <= range.end);
    require!(are_whole, INVALID_VALUE, "the addresses hold only a part of a mapping");
    Ok(blocks)
}

fn unmap(call: &Call, address: u64, size: u64) -> Result {
    let range = granules(address, size)?;
    // A GPU does not wait. Any use of the mappings that the host has not waited for is found as a race.
    call.let_work_finish();
    let state = &mut *call.state();
    for block in mappings_in(state, &range)? {
        call.forget(state, block);
        call.release_memory(state, block.address, FreeOrder::Unmapped);
        if let Origin::Mapped(handle) = block.origin {
            state.mappings.physical.get_mut(handle)?.mappings -= 1;
            state.mappings.drop_if_unused(handle);
        }
    }
    Ok(())
}

fn set_access(call: &Call, address: u64, size: u64, list: Pointer<AccessDescription>, count: u64) -> Result {
    call.intent.set(Intent::Allocate);
    require!(count > 0, INVALID_VALUE, "the list of devices is empty");
    let read = |given: AccessDescription| {
        let is_device = given.location.kind == Location::DEVICE && (given.location.id as usize) < call.gpus().len();
        require!(is_device, INVALID_VALUE, "an entry of the list names no device");
        read_access(call, given)
    };
    let accesses = call.read_list(list, count)?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    let blocks = mappings_in(&call.state(), &granules(address, size)?)?;
    let mapped: u64 = blocks.iter().map(|block| block.size).sum();
    require!(mapped == size, INVALID_VALUE, "only {mapped} of the {size} bytes are mapped");
    for allocation in blocks.iter().filter_map(|block| call.process.memory.find(block.address)) {
        if let Reach::Mapping { grants, .. } = allocation.reach() {
            accesses.iter().for_each(|&(device, protection)| grants.set(device, protection));
        }
    }
    Ok(())
}

/// What a device may do with any memory that is there.
pub(super) fn access_at(call: &Call, address: u64, device: usize) -> Protection {
    let seen = call.process.memory.seen_by(device, call.state().devices[device].peers);
    match seen.denial(address, true) {
        None => Protection::ReadWrite,
        Some((Denial::ReadOnly, _)) => Protection::Read,
        Some(_) => Protection::None,
    }
}

fn get_access(call: &Call, to: Pointer<u64>, location: Pointer<Location>, address: u64) -> Result {
    let Location { kind, id } = call.read(location)?;
    require!(call.process.memory.find(address).is_some(), INVALID_VALUE, "nothing is mapped at {address:#x}");
    let access = if kind == Location::DEVICE { access_at(call, address, call.ordinal(id)?) } else { Protection::None };
    call.write(to, access as u64)
}

fn retain(call: &Call, to: Pointer<u64>, address: u64) -> Result {
    let mut state = call.state();
    let Some(Origin::Mapped(handle)) = state.blocks.find(address).map(|block| block.origin) else {
        // This is how a library learns that a pointer is not from `cuMemMap`.
        return Err(Failure::Quiet(CudaError::INVALID_VALUE));
    };
    call.write(to, handle)?;
    state.mappings.physical.get_mut(handle)?.references += 1;
    Ok(())
}
