//! Contexts. All of a process's share its one device, which is reset when the last of them goes.
//!
//! A context owns the memory, modules, streams and events that were made while it was current.

use cuvet_device::{CudaError, FreeOrder};

use crate::api::arguments::{Argument, Arguments};
use crate::api::call::require_device;
use crate::api::prelude::*;
use crate::api::{device, modules};
use crate::device::{Context, Operation, PRIMARY_CONTEXT, Recorded};

calls! {
    Driver {
        cuDevicePrimaryCtxRetain => retain,
        cuDevicePrimaryCtxRelease => release,
        cuDevicePrimaryCtxReset => |call: &Call, device: i32| require_device(device).and_then(|()| device::reset(call)),
        cuDevicePrimaryCtxSetFlags => |call: &Call, device: i32, flags: u32| {
            require_device(device).and_then(|()| device::set_flags(call, flags))
        },
        cuDevicePrimaryCtxGetState => primary_state,
        cuCtxCreate => create,
        cuCtxDestroy | cuCtxDetach => destroy,
        cuCtxGetCurrent => |call: &Call, to: Pointer<u64>| call.write(to, call.current_context().unwrap_or(0)),
        cuCtxSetCurrent => set_current,
        cuCtxPushCurrent => push,
        cuCtxPopCurrent => pop,
        cuCtxGetDevice => |call: &Call, to: Pointer<i32>, context: Option<u64>| {
            // This is how a library learns whether the thread has a context.
            known(call, context.unwrap_or(0)).map_err(|failure| Failure::Quiet(failure.error()))?;
            call.write(to, 0)
        },
        cuCtxGetApiVersion => |call: &Call, context: u64, to: Pointer<u32>| {
            known(call, context).and_then(|_| call.write(to, API_VERSION))
        },
        cuCtxGetId => |call: &Call, context: u64, to: Pointer<u64>| call.write(to, known(call, context)?),
        cuStreamGetCtx => of_stream,
    }
    Context {
        cuCtxRecordEvent => record,
        cuCtxWaitEvent => wait,
        cuCtxEnablePeerAccess => |call: &Call, peer: u64| -> Result {
            known(call, peer)?;
            refuse!(PEER_ACCESS_UNSUPPORTED, "both contexts are on the one device")
        },
        cuCtxDisablePeerAccess => |call: &Call, peer: u64| -> Result {
            known(call, peer)?;
            refuse!(PEER_ACCESS_NOT_ENABLED, "both contexts are on the one device")
        },
    }
}

const API_VERSION: u32 = 3020;

impl Call<'_> {
    pub(in crate::api) fn current_context(&self) -> Option<u64> {
        self.thread.contexts.borrow().last().copied()
    }

    /// As the runtime does on a thread that has no context.
    pub(in crate::api) fn fall_back_on_primary_context(&self) {
        if self.current_context().is_none() {
            self.thread.contexts.borrow_mut().push(PRIMARY_CONTEXT);
            self.state().contexts.used_by_runtime = true;
        }
    }
}

/// The context that is named, or with 0 the current one.
pub(in crate::api) fn known(call: &Call, context: u64) -> Result<u64> {
    let Some(context) = Some(context).filter(|&given| given != 0).or(call.current_context()) else {
        refuse!(INVALID_CONTEXT, "the thread has no current context")
    };
    if context != PRIMARY_CONTEXT {
        call.state().contexts.created.get(context)?;
    }
    Ok(context)
}

fn retain(call: &Call, to: Pointer<u64>, device: i32) -> Result {
    require_device(device)?;
    call.state().contexts.primary_users += 1;
    call.write(to, PRIMARY_CONTEXT)
}

/// Destroys all that the context owns.
pub(in crate::api) fn clear(call: &Call, context: u64) -> Result {
    // A fault does not keep a context from being destroyed.
    let _ = call.wait_for_device();
    let blocks: Vec<_> = call.state().blocks.iter().filter(|block| block.context == context).collect();
    blocks.into_iter().for_each(|block| call.release(block, FreeOrder::AfterAll));
    let owned = call.process.registry.lock().modules_in(context);
    owned.into_iter().try_for_each(|module| modules::remove(call, module))?;
    let state = &mut *call.state();
    state.events.remove_all(|event| event.context == context);
    let streams = state.streams.remove_all(|stream| stream.context == context);
    streams.into_iter().for_each(|stream| call.process.retire_queue(stream.queue));
    Ok(())
}

fn release(call: &Call, device: i32) -> Result {
    require_device(device)?;
    let mut state = call.state();
    require!(state.contexts.primary_users > 0, INVALID_CONTEXT, "the primary context is not retained");
    state.contexts.primary_users -= 1;
    let is_active = state.contexts.is_primary_active();
    drop(state);
    if is_active { Ok(()) } else { device::reset(call) }
}

fn primary_state(call: &Call, device: i32, flags: Pointer<u32>, active: Pointer<u32>) -> Result {
    require_device(device)?;
    let state = call.state();
    call.write(flags, state.settings.flags)?;
    call.write(active, state.contexts.is_primary_active().into())
}

/// The flags and device, after what the later forms of `cuCtxCreate` put before them.
struct Creation(u32, i32);

impl Argument for Creation {
    fn take(from: &mut Arguments) -> Self {
        let skipped = [(3, 2), (4, 1)].into_iter().find(|form| form.0 == from.export.revision).map_or(0, |form| form.1);
        for _ in 0..skipped {
            from.take::<u64>();
        }
        Self(from.take(), from.take())
    }
}

fn create(call: &Call, to: Pointer<u64>, Creation(flags, device): Creation) -> Result {
    require_device(device)?;
    device::set_flags(call, flags)?;
    let context = call.state().contexts.created.insert(Context);
    call.thread.contexts.borrow_mut().push(context);
    call.write(to, context)
}

fn destroy(call: &Call, context: u64) -> Result {
    call.state().contexts.created.remove(context)?;
    call.thread.contexts.borrow_mut().pop_if(|current| *current == context);
    clear(call, context)?;
    let are_all_gone = call.state().contexts.are_all_gone();
    if are_all_gone { device::reset(call) } else { Ok(()) }
}

fn set_current(call: &Call, context: u64) -> Result {
    let context = (context != 0).then(|| known(call, context)).transpose()?;
    let mut stack = call.thread.contexts.borrow_mut();
    stack.pop();
    stack.extend(context);
    Ok(())
}

fn push(call: &Call, context: u64) -> Result {
    require!(context != 0, INVALID_VALUE, "the context is null");
    let context = known(call, context)?;
    call.thread.contexts.borrow_mut().push(context);
    Ok(())
}

fn pop(call: &Call, to: Pointer<u64>) -> Result {
    let popped = call.thread.contexts.borrow_mut().pop();
    call.write_unless_null(to, popped.unwrap_or(0))?;
    // Libraries pop until there is none left.
    popped.map(drop).ok_or(Failure::Quiet(CudaError::INVALID_CONTEXT))
}

fn of_stream(call: &Call, stream: Stream, to: Pointer<u64>, green: Option<Pointer<u64>>) -> Result {
    let mut state = call.state();
    let stream = call.resolve(&mut state, stream)?;
    let owner = state.streams.get(stream)?.context;
    drop(state);
    call.write_unless_null(green.unwrap_or(Pointer::new(0)), 0)?;
    call.write(to, known(call, owner)?)
}

fn record(call: &Call, context: u64, event: u64) -> Result {
    let context = known(call, context)?;
    if call.state().events.get(event)?.context != context {
        return Err(Failure::misuse(CudaError::INVALID_RESOURCE_HANDLE, "the event belongs to another context"));
    }
    call.state().forbid_during(|_| true)?;
    let (after, queue) = (call.process.ends(None), call.process.open_queue(false));
    let recorded = call.issue(&mut call.state(), queue, after, call.site(), Operation::Record(event));
    call.process.retire_queue(queue);
    recorded.map(drop)
}

fn wait(call: &Call, context: u64, event: u64) -> Result {
    known(call, context)?;
    let mut state = call.state();
    state.forbid_during(|_| true)?;
    match state.events.get(event)?.recorded {
        Recorded::Never => {}
        Recorded::At(point, _) => call.process.hold_all_until(point),
        Recorded::Captured { .. } => refuse!(STREAM_CAPTURE_UNSUPPORTED, "the event was last recorded in a capture"),
    }
    Ok(())
}
