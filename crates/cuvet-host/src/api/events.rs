//! Events. Their times are those of the reference device, which say nothing of a GPU's.

use cuvet_device::{CudaError, StreamPosition};

use super::prelude::*;
use crate::device::{EventState, Operation, Recorded, Route, SharedEvent, State};

calls! {
    Context {
        cudaEventCreate => |call: &Call, to: Pointer<u64>| create(call, to, 0),
        cudaEventCreateWithFlags => create,
        cudaEventDestroy => |call: &Call, event: u64| Ok(call.state().events.remove(event).map(drop)?),
        cudaEventRecord => |call: &Call, event: u64, stream: Stream| record(call, event, stream, 0),
        cudaEventRecordWithFlags => record,
        cudaEventSynchronize => |call: &Call, event: u64| call.synchronize(awaited(call, event)?),
        cudaEventQuery => |call: &Call, event: u64| call.poll(awaited(call, event)?),
        cudaEventElapsedTime => elapsed,
        cudaStreamWaitEvent => wait,
    }
}

/// The flag that makes a node of a record or a wait, where a capture would otherwise make an edge.
const EXTERNAL: u32 = 1;

fn create(call: &Call, to: Pointer<u64>, flags: u32) -> Result {
    const UNTIMED: u32 = 2;
    const INTERPROCESS: u32 = 4;
    let timed = flags & UNTIMED == 0;
    require!(flags < 8 && !(timed && flags & INTERPROCESS != 0), INVALID_VALUE, "the flags {flags:#x} are not valid");
    let context = call.current_context().unwrap_or(0);
    let shared = (flags & INTERPROCESS != 0).then(SharedEvent::default);
    call.write(
        to,
        call.state().events.insert(EventState { context, timed, recorded: Recorded::Never, shared, ticket: None }),
    )
}

pub(super) fn record(call: &Call, event: u64, stream: Stream, flags: u32) -> Result {
    require!(flags <= EXTERNAL, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let mut state = call.state();
    let context = state.events.get(event)?.context;
    let stream = call.resolve(&mut state, stream)?;
    call.require_context(&state, stream, context, "event")?;
    match (state.route(stream)?, flags) {
        (Route::Queue(_), EXTERNAL) => {
            refuse!(ILLEGAL_STATE, "an external record needs a stream that is being captured")
        }
        (Route::Queue(queue), _) => {
            call.issue(&mut state, queue, Vec::new(), call.site(), Operation::Record(event)).map(drop)
        }
        (Route::Capture(capture), EXTERNAL) => state.capture(capture, stream, Operation::Record(event), call.site()),
        (Route::Capture(capture), _) => {
            let nodes = state.frontier(capture, stream)?.clone();
            state.events.get_mut(event)?.recorded = Recorded::Captured { capture, nodes };
            Ok(())
        }
    }
}

fn require_open(state: &State, capture: u64) -> Result {
    require!(
        state.captures.get(capture).is_ok(),
        INVALID_VALUE,
        "the event was last recorded in a capture that is over"
    );
    Ok(())
}

fn wait(call: &Call, stream: Stream, event: u64, flags: u32) -> Result {
    require!(flags <= EXTERNAL, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let mut state = call.state();
    let recorded = state.events.get(event)?.latest();
    let stream = call.resolve(&mut state, stream)?;
    match (state.route(stream)?, recorded) {
        (Route::Queue(_), _) if flags == EXTERNAL => {
            refuse!(ILLEGAL_STATE, "an external wait needs a stream that is being captured")
        }
        (Route::Capture(capture), _) if flags == EXTERNAL => {
            state.capture(capture, stream, Operation::Wait(event), call.site())
        }
        (_, Recorded::Never) => Ok(()),
        (Route::Queue(queue), Recorded::At(..)) => {
            call.issue(&mut state, queue, Vec::new(), call.site(), Operation::Wait(event)).map(drop)
        }
        (Route::Capture(capture), Recorded::At(..)) => {
            state.break_capture(capture);
            refuse!(STREAM_CAPTURE_ISOLATION, "a captured stream cannot wait for work outside the capture")
        }
        (_, Recorded::Captured { capture, nodes }) => {
            require_open(&state, capture)?;
            state.join_capture(capture, stream, &nodes)
        }
    }
}

fn awaited(call: &Call, event: u64) -> Result<Vec<StreamPosition>> {
    let recorded = call.state().events.get(event)?.latest();
    match recorded {
        Recorded::Never => Ok(Vec::new()),
        Recorded::At(point, _) => call.forbid_in_capture().map(|()| vec![point]),
        Recorded::Captured { capture, .. } => {
            let mut state = call.state();
            require_open(&state, capture)?;
            state.break_capture(capture);
            refuse!(CAPTURED_EVENT, "the event was last recorded in a capture")
        }
    }
}

fn elapsed(call: &Call, to: Pointer<f32>, start: u64, end: u64) -> Result {
    let recording = |event| match call.state().events.get(event)? {
        EventState { recorded: Recorded::Captured { .. }, .. } => {
            refuse!(CAPTURED_EVENT, "an event was last recorded in a capture")
        }
        EventState { recorded: Recorded::At(point, stamp), timed: true, .. } => {
            Ok::<_, Failure>((*point, stamp.clone()))
        }
        _ => refuse!(INVALID_RESOURCE_HANDLE, "an event was never recorded, or keeps no time"),
    };
    let context = |event| call.state().events.get(event).map(|event| event.context);
    if context(start)? != context(end)? {
        return Err(Failure::misuse(CudaError::INVALID_RESOURCE_HANDLE, "the events belong to different contexts"));
    }
    let (start, end) = (recording(start)?, recording(end)?);
    call.poll(vec![start.0, end.0])?;
    let seconds = start.1.get().zip(end.1.get()).map_or(0.0, |(&start, &end)| {
        end.saturating_duration_since(start).as_secs_f32() - start.saturating_duration_since(end).as_secs_f32()
    });
    call.write(to, seconds * 1000.0)
}
