//! The driver's own ways to allocate and to ask about a pointer.

use cuvet_device::memory::Kind;

use crate::api::prelude::*;
use crate::device::{Context, Origin};

calls! {
    Driver {
        cuPointerGetAttribute => attribute,
        cuPointerGetAttributes => attributes,
    }
    Context {
        cuMemAlloc => allocate,
        cuMemAllocPitch => allocate_rows,
        cuMemGetAddressRange => range,
        cuPointerSetAttribute => set_attribute,
    }
}

const SYNCHRONOUS_COPIES: u32 = 6;

fn allocate(call: &Call, to: Pointer<u64>, size: u64) -> Result {
    require!(size > 0, INVALID_VALUE, "the allocation has no bytes");
    call.allocate_into(to, size, Origin::Device)
}

fn allocate_rows(call: &Call, to: Pointer<u64>, pitch: Pointer<u64>, width: u64, height: u64, element: u32) -> Result {
    require!(matches!(element, 4 | 8 | 16), INVALID_VALUE, "an element must have 4, 8 or 16 bytes, not {element}");
    require!(width > 0 && height > 0, INVALID_VALUE, "the allocation has no bytes");
    crate::api::memory::allocate_rows(call, to, pitch, width, height)
}

fn range(call: &Call, start: Pointer<u64>, size: Pointer<u64>, address: u64) -> Result {
    let Some(span) = call.state().blocks.span(&call.process.memory, address) else {
        refuse!(SYMBOL_NOT_FOUND, "{address:#x} is in no allocation")
    };
    call.write_unless_null(start, span.range.start)?;
    call.write_unless_null(size, span.range.end - span.range.start)
}

/// A `CUpointer_attribute`'s size in bytes, and its value if the address has one.
fn look_up(call: &Call, attribute: u32, address: u64) -> Result<(usize, Option<u64>)> {
    let (is_denied, access) =
        (call.is_peer_denied(address), super::virtual_memory::access_at(call, address, call.device()));
    let state = call.state();
    let span = state.blocks.span(&call.process.memory, address);
    let block = state.blocks.find(address);
    let pool =
        block.and_then(
            |block| if let Origin::Pool(pool) | Origin::Imported(pool) = block.origin { Some(pool) } else { None },
        );
    let (range, kind) = span.as_ref().map_or((0..0, Kind::Device), |span| (span.range.clone(), span.kind));
    let device = span.as_ref().map_or(0, |span| span.device);
    let whole = state.mappings.reservation_at(address).unwrap_or(range.clone());
    let (size, value) = match attribute {
        1 => (
            8,
            Some(
                block.map(|block| block.context).or(call.current_context()).unwrap_or(Context::primary(device).handle),
            ),
        ),
        2 => (4, Some(if matches!(kind, Kind::Pinned | Kind::Registered) { 1 } else { 2 })),
        3 => (8, Some(address).filter(|_| !is_denied)),
        4 => (8, kind.is_host_visible().then_some(address)),
        // No address is used twice, so it serves as an identity too.
        7 | 19 | 20 => (8, Some(range.start)),
        11 => (8, Some(whole.start)),
        12 => (8, Some(whole.end - whole.start)),
        8 => (4, Some((kind == Kind::Managed).into())),
        SYNCHRONOUS_COPIES => (4, Some(state.blocks.synchronous.contains(&range.start).into())),
        9 => (4, Some(device as u64)),
        10 => (4, Some(block.is_some_and(|block| block.origin == Origin::Device).into())),
        15 | 21 => (4, Some(0)),
        18 => (8, Some(range.end - range.start)),
        13 => (4, Some(1)),
        14 => (8, Some(0)),
        16 => (4, Some(access as u64)),
        17 => (8, Some(pool.unwrap_or(0))),
        _ => refuse!(INVALID_VALUE, "there is no pointer attribute {attribute}"),
    };
    Ok((size, span.and(value)))
}

fn attribute(call: &Call, to: Pointer<u8>, attribute: u32, address: u64) -> Result {
    match look_up(call, attribute, address)? {
        (size, Some(value)) => call.write_list(to, &value.to_le_bytes()[..size]),
        // This is how a program learns that a pointer is the host's own.
        _ => Err(Failure::Quiet(cuvet_device::CudaError::INVALID_VALUE)),
    }
}

fn attributes(call: &Call, count: u32, which: Pointer<u32>, to: Pointer<u64>, address: u64) -> Result {
    const DEVICE_ORDINAL: u32 = 9;
    for (attribute, to) in call.read_list(which, count.into())?.into_iter().zip(call.read_list(to, count.into())?) {
        let (size, value) = look_up(call, attribute, address)?;
        let value = value.unwrap_or(if attribute == DEVICE_ORDINAL { -2_i64 as u64 } else { 0 });
        call.write_list(Pointer::new(to), &value.to_le_bytes()[..size])?;
    }
    Ok(())
}

/// The only one that can be set asks for synchronous copies to be finished when they return, for other devices' sake.
fn set_attribute(call: &Call, value: Pointer<u32>, attribute: u32, address: u64) -> Result {
    require!(attribute == SYNCHRONOUS_COPIES, INVALID_VALUE, "pointer attribute {attribute} cannot be set");
    let (is_set, blocks) = (call.read(value)? != 0, &mut call.state().blocks);
    let Some(span) = blocks.span(&call.process.memory, address) else {
        refuse!(INVALID_VALUE, "{address:#x} is in no allocation")
    };
    if is_set {
        blocks.synchronous.insert(span.range.start)
    } else {
        blocks.synchronous.remove(&span.range.start)
    };
    Ok(())
}
