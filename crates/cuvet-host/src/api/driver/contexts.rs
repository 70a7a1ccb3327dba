//! Contexts. Those of one device share its streams' order and its faults, and it is reset when the last of them goes.
//!
//! A context owns the memory, modules, streams and events that were made while it was current.

use cuvet_device::{CudaError, FreeOrder};

use crate::api::arguments::{Argument, Arguments};
use crate::api::prelude::*;
use crate::api::{device, modules};
use crate::device::{Context, Operation, Recorded};

calls! {
    Driver {
        cuDevicePrimaryCtxRetain => retain,
        cuDevicePrimaryCtxRelease => release,
        cuDevicePrimaryCtxReset => |call: &Call, device: i32| call.select(device).and_then(|_| device::reset(call)),
        cuDevicePrimaryCtxSetFlags => |call: &Call, device: i32, flags: u32| {
            call.select(device).and_then(|_| device::set_flags(call, flags))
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
            let context = known(call, context.unwrap_or(0)).map_err(|failure| Failure::Quiet(failure.error()))?;
            call.write(to, context.device as i32)
        },
        cuCtxGetApiVersion => |call: &Call, context: u64, to: Pointer<u32>| {
            known(call, context).and_then(|_| call.write(to, API_VERSION))
        },
        cuCtxGetId => |call: &Call, context: u64, to: Pointer<u64>| call.write(to, known(call, context)?.handle),
        cuStreamGetCtx => of_stream,
    }
    Context {
        cuCtxRecordEvent => record,
        cuCtxWaitEvent => wait,
    }
}

const API_VERSION: u32 = 3020;

impl Call<'_> {
    pub(in crate::api) fn context(&self) -> Option<Context> {
        self.thread.contexts.borrow().last().copied()
    }

    pub(in crate::api) fn current_context(&self) -> Option<u64> {
        self.context().map(|context| context.handle)
    }

    /// Puts the device's primary context in the place of the current one.
    pub(in crate::api) fn use_primary_context(&self, device: usize) {
        self.state().devices[device].used_by_runtime = true;
        let mut stack = self.thread.contexts.borrow_mut();
        stack.pop();
        stack.push(Context::primary(device));
    }

    /// As the runtime does on a thread that has no context.
    pub(in crate::api) fn fall_back_on_primary_context(&self) {
        if self.context().is_none() {
            self.use_primary_context(self.device());
        }
    }
}

/// The context that is named, or with 0 the current one.
pub(in crate::api) fn known(call: &Call, context: u64) -> Result<Context> {
    let Some(handle) = Some(context).filter(|&given| given != 0).or(call.current_context()) else {
        refuse!(INVALID_CONTEXT, "the thread has no current context")
    };
    match (0..call.gpus().len()).map(Context::primary).find(|primary| primary.handle == handle) {
        Some(primary) => Ok(primary),
        None => Ok(*call.state().contexts.get(handle)?),
    }
}

fn retain(call: &Call, to: Pointer<u64>, device: i32) -> Result {
    let device = call.ordinal(device)?;
    call.state().devices[device].primary_users += 1;
    call.write(to, Context::primary(device).handle)
}

/// Destroys all that the context owns. The call must act on its device.
pub(in crate::api) fn clear(call: &Call, context: Context) -> Result {
    let owned = || call.state().blocks.iter().filter(|block| block.context == context.handle).collect::<Vec<_>>();
    // A fault does not keep a context from being destroyed.
    let _ = call.wait_for_users(&owned());
    owned().into_iter().for_each(|block| call.release(block, FreeOrder::AfterAll));
    let owned = call.process.registry.lock().modules_in(context);
    owned.into_iter().try_for_each(|module| modules::remove(call, module))?;
    let state = &mut *call.state();
    state.events.remove_all(|event| event.context == context.handle);
    let streams = state.streams.remove_all(|stream| stream.context == context.handle);
    streams.into_iter().for_each(|stream| call.process.retire_queue(stream.queue));
    Ok(())
}

fn release(call: &Call, device: i32) -> Result {
    let (device, mut state) = (call.select(device)?, call.state());
    let own = &mut state.devices[device];
    require!(own.primary_users > 0, INVALID_CONTEXT, "the primary context is not retained");
    own.primary_users -= 1;
    let is_active = own.is_primary_active();
    drop(state);
    if is_active { Ok(()) } else { device::reset(call) }
}

fn primary_state(call: &Call, device: i32, flags: Pointer<u32>, active: Pointer<u32>) -> Result {
    let (device, state) = (call.ordinal(device)?, call.state());
    call.write(flags, state.devices[device].settings.flags)?;
    call.write(active, state.devices[device].is_primary_active().into())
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
    let device = call.select(device)?;
    device::set_flags(call, flags)?;
    let contexts = &mut call.state().contexts;
    let handle = contexts.insert(Context { handle: 0, device });
    contexts.get_mut(handle)?.handle = handle;
    call.thread.contexts.borrow_mut().push(Context { handle, device });
    call.write(to, handle)
}

fn destroy(call: &Call, context: u64) -> Result {
    let context = call.state().contexts.remove(context)?;
    call.thread.contexts.borrow_mut().pop_if(|current| *current == context);
    call.act_on(context.device);
    clear(call, context)?;
    let has_others = call.state().has_context(context.device);
    if has_others { Ok(()) } else { device::reset(call) }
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
    call.write_unless_null(to, popped.map_or(0, |context| context.handle))?;
    // Libraries pop until there is none left.
    popped.map(drop).ok_or(Failure::Quiet(CudaError::INVALID_CONTEXT))
}

fn of_stream(call: &Call, stream: Stream, to: Pointer<u64>, green: Option<Pointer<u64>>) -> Result {
    let mut state = call.state();
    let stream = call.resolve(&mut state, stream)?;
    let owner = state.streams.get(stream)?.context;
    drop(state);
    call.write_unless_null(green.unwrap_or(Pointer::new(0)), 0)?;
    call.write(to, known(call, owner)?.handle)
}

fn record(call: &Call, context: u64, event: u64) -> Result {
    let Context { handle, device } = known(call, context)?;
    if call.state().events.get(event)?.context != handle {
        return Err(Failure::misuse(CudaError::INVALID_RESOURCE_HANDLE, "the event belongs to another context"));
    }
    call.state().forbid_on(device)?;
    let (after, queue) = (call.process.ends_on(&[device]), call.process.open_queue(device, false));
    let recorded = call.issue(&mut call.state(), queue, after, call.site(), Operation::Record(event));
    call.process.retire_queue(queue);
    recorded.map(drop)
}

fn wait(call: &Call, context: u64, event: u64) -> Result {
    let device = known(call, context)?.device;
    let mut state = call.state();
    state.forbid_on(device)?;
    match state.events.get(event)?.latest() {
        Recorded::Never => {}
        Recorded::At(point, _) if call.process.is_own(point) => call.process.hold_all_until(device, point),
        Recorded::At(..) => {
            let queue = call.process.open_queue(device, false);
            let at = call.issue(&mut state, queue, Vec::new(), call.site(), Operation::Wait(event));
            call.process.retire_queue(queue);
            call.process.hold_all_until(device, at?);
        }
        Recorded::Captured { .. } => refuse!(STREAM_CAPTURE_UNSUPPORTED, "the event was last recorded in a capture"),
    }
    Ok(())
}
