//! Streams, and the host functions that they run.

use cuvet_device::StreamPosition;

use super::prelude::*;
use crate::abi::{AttributeValue, HostNode, attribute};
use crate::device::{LEGACY_STREAM, Operation, StreamState, Work};

calls! {
    Context {
        cudaStreamCreate => |call: &Call, to: Pointer<u64>| create(call, to, 0, 0),
        cudaStreamCreateWithFlags => |call: &Call, to: Pointer<u64>, flags: u32| create(call, to, flags, 0),
        cudaStreamCreateWithPriority => create,
        cudaStreamDestroy => destroy,
        cudaStreamSynchronize => |call: &Call, stream: Stream| call.synchronize(ends(call, stream)?),
        cudaStreamQuery => |call: &Call, stream: Stream| call.poll(ends(call, stream)?),
        cudaStreamGetFlags => |call: &Call, stream: Stream, to: Pointer<u32>| {
            call.write(to, uncaptured(call, stream, |stream| stream.non_blocking.into())?)
        },
        cudaStreamGetPriority => |call: &Call, stream: Stream, to: Pointer<u32>| {
            call.write(to, get_attribute(call, stream, attribute::PRIORITY)?[0])
        },
        cudaStreamGetId => |call: &Call, stream: Stream, to: Pointer<u64>| {
            call.write(to, uncaptured(call, stream, |stream| stream.queue - call.process.legacy_queue(0) + 1)?)
        },
        cudaStreamGetDevice => |call: &Call, stream: Stream, to: Pointer<i32>| {
            call.write(to, uncaptured(call, stream, |stream| stream.device() as i32)?)
        },
        cudaStreamGetAttribute => |call: &Call, stream: Stream, id: u32, to: Pointer<AttributeValue>| {
            call.write(to, get_attribute(call, stream, id)?)
        },
        cudaStreamSetAttribute => set_attribute,
        cudaStreamCopyAttributes => copy_attributes,
        cudaDeviceGetStreamPriorityRange => priority_range,
        cudaLaunchHostFunc => |call: &Call, stream: Stream, function: u64, data: u64| {
            call.submit(stream, host_function(HostNode { function, data })?).map(drop)
        },
        cudaStreamAddCallback => add_callback,
    }
}

fn with<T>(call: &Call, stream: Stream, action: impl FnOnce(&mut StreamState) -> T) -> Result<T> {
    let mut state = call.state();
    let stream = call.resolve(&mut state, stream)?;
    Ok(action(state.streams.get_mut(stream)?))
}

/// For the questions that break the stream's own capture.
fn uncaptured<T>(call: &Call, stream: Stream, ask: impl FnOnce(&mut StreamState) -> T) -> Result<T> {
    if with(call, stream, |stream| stream.capture.is_some())? {
        call.queue(stream)?;
    }
    with(call, stream, ask)
}

/// A `cudaAccessPolicyWindow` is only a hint, but one that is out of range is refused.
pub(super) fn require_window(call: &Call, [_, _, low, high, ratio, ..]: AttributeValue) -> Result {
    let (bytes, ratio) = (u64::from(low) | u64::from(high) << 32, f32::from_bits(ratio));
    let most = call.gpu().attribute_named("MaxAccessPolicyWindowSize") as u64;
    require!(bytes <= most, INVALID_VALUE, "the access policy window has {bytes} bytes, and the limit is {most}");
    require!((0.0..=1.0).contains(&ratio), INVALID_VALUE, "the hit ratio is {ratio}, and must be from 0 to 1");
    Ok(())
}

/// Priorities are kept and reported. Every stream runs at once, so they change nothing.
fn priority_value(call: &Call, priority: i32) -> AttributeValue {
    std::array::from_fn(|index| if index == 0 { priority.clamp(call.gpu().highest_priority, 0) as u32 } else { 0 })
}

fn create(call: &Call, to: Pointer<u64>, flags: u32, priority: i32) -> Result {
    require!(flags <= 1, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let mut stream = StreamState {
        non_blocking: flags == 1,
        ..StreamState::new(call.process.open_queue(call.device(), flags == 0))
    };
    stream.context = call.current_context().unwrap_or(0);
    stream.attributes.insert(attribute::PRIORITY, priority_value(call, priority));
    call.write(to, call.state().streams.insert(stream))
}

fn destroy(call: &Call, stream: Stream) -> Result {
    let is_default = stream.0 == LEGACY_STREAM || stream == Stream::PER_THREAD;
    require!(!is_default, INVALID_RESOURCE_HANDLE, "a default stream cannot be destroyed");
    let mut state = call.state();
    let removed = state.streams.remove(stream.0)?;
    call.process.retire_queue(removed.queue);
    match removed.capture {
        Some(capture) if state.captures.get(capture)?.origin == stream.0 => state.end_capture(capture).map(drop),
        _ => Ok(()),
    }
}

fn ends(call: &Call, stream: Stream) -> Result<Vec<StreamPosition>> {
    let queue = call.queue(stream)?;
    call.forbid_in_capture()?;
    Ok(call.process.ends(Some(queue)))
}

fn require_attribute(id: u32) -> Result {
    // The access policy window, the synchronisation policy, the priority and the memory domains.
    require!(matches!(id, 1 | 3 | 8..=10), INVALID_VALUE, "streams have no attribute {id}");
    Ok(())
}

fn get_attribute(call: &Call, stream: Stream, id: u32) -> Result<AttributeValue> {
    require_attribute(id)?;
    let mut unset = AttributeValue::default();
    unset[0] = if id == attribute::SYNCHRONIZATION_POLICY { u32::MAX } else { 0 };
    with(call, stream, |stream| stream.attributes.get(&id).copied().unwrap_or(unset))
}

fn set_attribute(call: &Call, stream: Stream, id: u32, value: Pointer<AttributeValue>) -> Result {
    require_attribute(id)?;
    let value = call.read(value)?;
    if id == attribute::ACCESS_POLICY_WINDOW {
        require_window(call, value)?;
    }
    let value = if id == attribute::PRIORITY { priority_value(call, value[0] as i32) } else { value };
    with(call, stream, |stream| stream.attributes.insert(id, value)).map(drop)
}

fn copy_attributes(call: &Call, to: Stream, from: Stream) -> Result {
    let attributes = with(call, from, |stream| stream.attributes.clone())?;
    with(call, to, |stream| stream.attributes = attributes)
}

fn priority_range(call: &Call, least: Pointer<i32>, greatest: Pointer<i32>) -> Result {
    call.write_unless_null(least, 0)?;
    call.write_unless_null(greatest, call.gpu().highest_priority)
}

pub(super) fn host_function(node: HostNode) -> Result<Operation> {
    require!(node.function != 0, INVALID_VALUE, "the function is null");
    Ok(Operation::Host(node))
}

fn add_callback(call: &Call, handle: u64, function: u64, data: u64, flags: u32) -> Result {
    require!(function != 0 && flags == 0, INVALID_VALUE, "the callback is null, or the flags are not 0");
    let queue = call.queue(Stream::new(handle, call.export))?;
    call.process.ensure_agent(call.channel)?;
    call.enqueue(queue, Work::Callback { function, stream: handle, data });
    Ok(())
}
