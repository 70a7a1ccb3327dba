//! Pinned and registered host memory, which the device sees at the host's own addresses.

use cuvet_device::EventKind;
use cuvet_device::memory::Kind;
use cuvet_ir::address_map::RESERVED;

use super::prelude::*;
use crate::device::{Block, Origin, pages_of};
use crate::protocol::MAILBOX_OFFSET;

calls! {
    Context {
        cudaMallocHost => |call: &Call, to: Pointer<u64>, size: u64| allocate(call, to, size, 0),
        cudaHostAlloc => allocate,
        cudaFreeHost => |call: &Call, address: u64| {
            call.free(address, |origin| matches!(origin, Origin::Pinned { .. }))
        },
        cudaHostRegister => register,
        cudaHostUnregister => unregister,
        cudaHostGetFlags => |call: &Call, to: Pointer<u32>, address: u64| call.write(to, flags_of(call, address)?),
        cudaHostGetDevicePointer => device_pointer,
    }
}

const MAPPED: u32 = 2;
const WRITE_COMBINED: u32 = 4;
const READ_ONLY: u32 = 8;

fn allocate(call: &Call, to: Pointer<u64>, size: u64, flags: u32) -> Result {
    require!(flags < 8, INVALID_VALUE, "the flags {flags:#x} are unknown");
    call.allocate_into(to, size, Origin::Pinned { flags: flags & WRITE_COMBINED | MAPPED })
}

fn register(call: &Call, address: u64, size: u64, flags: u32) -> Result {
    require!(flags < 16, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let range = address..address.saturating_add(size);
    require!(address != 0 && size != 0 && range.end <= MAILBOX_OFFSET, INVALID_VALUE, "there is no memory to register");
    require!(
        range.end <= RESERVED.start || RESERVED.end <= address,
        INVALID_VALUE,
        "the runtime allocated this memory"
    );
    call.forbid_in_capture()?;
    let mut state = call.state();
    if let Some(other) = state.blocks.overlapping(&range) {
        refuse!(
            HOST_MEMORY_ALREADY_REGISTERED,
            "the {} bytes at {:#x} are already registered",
            other.size,
            other.address
        );
    }
    let (pages, fresh) = (pages_of(&range), state.blocks.unshared_pages(&range));
    if call.process.link.is_shared_with_others(&fresh) {
        return Err(Failure::Unsupported("the memory is shared with a file or another process".into()));
    }
    let may_be_written = flags & READ_ONLY != 0 || !call.process.link.has_read_only(&fresh);
    require!(may_be_written, INVALID_VALUE, "the memory is read-only, which needs cudaHostRegisterReadOnly");
    let view = call.process.link.view(&pages).map_err(Failure::exhausted)?;
    require!(call.channel.share(fresh).is_ok(), INVALID_VALUE, "the {size} bytes at {address:#x} are not all mapped");
    let allocation = call.process.memory.on(call.device()).adopt(
        address,
        size,
        Kind::Registered,
        view,
        (address - pages.start) as usize,
    );
    let allocation = allocation.map_err(Failure::exhausted)?;
    call.process.guard(call.channel, &allocation);
    call.report(EventKind::Allocated { allocation, at: None });
    let context = call.current_context().unwrap_or(0);
    state.blocks.insert(Block {
        address,
        size,
        origin: Origin::Registered { flags: MAPPED },
        device: call.device(),
        context,
    });
    Ok(())
}

fn unregister(call: &Call, address: u64) -> Result {
    require!(address != 0, INVALID_VALUE, "the pointer is null");
    let known = call.state().blocks.find(address).is_some();
    require!(known, HOST_MEMORY_NOT_REGISTERED, "the memory at {address:#x} is not registered");
    call.free(address, |origin| matches!(origin, Origin::Registered { .. }))
}

fn flags_of(call: &Call, address: u64) -> Result<u32> {
    match call.state().blocks.find(address).map(|block| block.origin) {
        Some(Origin::Pinned { flags } | Origin::Registered { flags }) => Ok(flags),
        _ => refuse!(INVALID_VALUE, "the memory at {address:#x} is neither pinned nor registered"),
    }
}

fn device_pointer(call: &Call, to: Pointer<u64>, address: u64, flags: u32) -> Result {
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    flags_of(call, address)?;
    call.write(to, address)
}
