//! Beginning, inspecting and ending a stream's capture.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{EdgeData, Handles, objects, read_dependencies};
use crate::api::arguments::{Argument, Arguments};
use crate::api::prelude::*;
use crate::device::{Capture, CaptureMode, Graph, Intent, LEGACY_STREAM, Route, State};

calls! {
    Driver {
        cudaThreadExchangeStreamCaptureMode => exchange_mode,
    }
    Context {
        cudaStreamBeginCapture => |call: &Call, stream: Stream, mode: u32| begin(call, stream, None, Vec::new(), mode),
        cudaStreamBeginCaptureToGraph => begin_to_graph,
        cudaStreamEndCapture => end,
        cudaStreamIsCapturing => |call: &Call, stream: Stream, to: Pointer<u32>| status(call, stream, to).map(drop),
        cudaStreamGetCaptureInfo => describe,
        cudaStreamUpdateCaptureDependencies => update_frontier,
    }
}

fn mode(number: u32) -> Result<CaptureMode> {
    match [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed].get(number as usize) {
        Some(&mode) => Ok(mode),
        None => refuse!(INVALID_VALUE, "there is no capture mode {number}"),
    }
}

fn exchange_mode(call: &Call, place: Pointer<u32>) -> Result {
    call.write(place, call.thread.capture_mode.replace(mode(call.read(place)?)?) as u32)
}

fn begin(call: &Call, stream: Stream, given: Option<u64>, after: Vec<u64>, number: u32) -> Result {
    require!(stream.0 != LEGACY_STREAM, STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
    let (mode, state) = (mode(number)?, &mut *call.state());
    let origin = call.resolve(state, stream)?;
    require!(state.streams.get(origin)?.capture.is_none(), ILLEGAL_STATE, "the stream is already being captured");
    let graph = given.unwrap_or_else(|| state.graphs.graphs.insert(Graph::default()));
    state.graphs.graphs.get(graph)?;
    after.iter().try_for_each(|&node| state.graphs.require_member(graph, node))?;
    let (thread, frontiers) = (call.thread.number, BTreeMap::from([(origin, after)]));
    let (owns_graph, kernels) = (given.is_none(), BTreeSet::new());
    let capture = Capture { graph, owns_graph, origin, mode, thread, broken: false, kernels, frontiers };
    state.streams.get_mut(origin)?.capture = Some(state.captures.insert(capture));
    Ok(())
}

fn begin_to_graph(call: &Call, stream: Stream, graph: u64, after: Handles, _: u64, count: u64, mode: u32) -> Result {
    begin(call, stream, Some(graph), call.read_list(after, count)?, mode)
}

/// Whether the first stream waits for the last work of all the others.
fn is_joined(state: &State, capture: &Capture) -> Result<bool> {
    let mut before: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
    for edge in &state.graphs.graphs.get(capture.graph)?.edges {
        before.entry(edge.to).or_default().push(edge.from);
    }
    let mut pending = capture.frontiers.get(&capture.origin).cloned().unwrap_or_default();
    let mut joined = FxHashSet::default();
    while let Some(node) = pending.pop() {
        joined.insert(node);
        pending.extend(before.remove(&node).into_iter().flatten());
    }
    Ok(capture.frontiers.values().flatten().all(|node| joined.contains(node)))
}

fn end(call: &Call, stream: Stream, to: Handles) -> Result {
    call.write_unless_null(to, 0)?;
    let state = &mut *call.state();
    let stream = call.resolve(state, stream)?;
    let Some(handle) = state.streams.get(stream)?.capture else {
        refuse!(ILLEGAL_STATE, "the stream is not being captured")
    };
    if state.captures.get(handle)?.origin != stream {
        state.break_capture(handle);
        refuse!(STREAM_CAPTURE_UNMATCHED, "the capture began in another stream");
    }
    let capture = state.end_capture(handle)?;
    call.intent.set(Intent::EndCapture(capture.kernels.clone()));
    let verdict = (|| {
        let right_thread = capture.mode == CaptureMode::Relaxed || capture.thread == call.thread.number;
        require!(right_thread, STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread");
        require!(!capture.broken, STREAM_CAPTURE_INVALIDATED, "an earlier call broke the capture");
        require!(
            is_joined(state, &capture)?,
            STREAM_CAPTURE_UNJOINED,
            "a stream that joined the capture was not waited for"
        );
        call.write_unless_null(to, capture.graph)
    })();
    if verdict.is_err() && capture.owns_graph {
        state.graphs.destroy(capture.graph)?;
        objects::collect(call, &mut state.graphs)?;
    }
    verdict
}

/// Answers with the status, and gives the capture if it is in order, with its graph and the stream's frontier.
fn status(call: &Call, stream: Stream, to: Pointer<u32>) -> Result<Option<(u64, u64, Vec<u64>)>> {
    let state = &mut *call.state();
    let stream = call.resolve(state, stream)?;
    let disturbs = !state.captures_tied_to(stream).is_empty();
    require!(!disturbs, STREAM_CAPTURE_IMPLICIT, "the legacy stream would wait for a capturing one");
    let Some(handle) = state.streams.get(stream)?.capture else { return call.write(to, 0).map(|()| None) };
    let &Capture { graph, broken, .. } = state.captures.get(handle)?;
    call.write(to, 1 + u32::from(broken))?;
    Ok(Some((handle, graph, state.frontier(handle, stream)?.clone())).filter(|_| !broken))
}

/// Where the later forms of `cudaStreamGetCaptureInfo` want the rest of the answer.
struct Details {
    graph: Handles,
    nodes: Pointer<u64>,
    edge_data: Pointer<u64>,
    count: Pointer<usize>,
}

impl Argument for Details {
    fn take(from: &mut Arguments) -> Self {
        let (graph, nodes) = (from.take(), from.take());
        let edge_data = if from.export.is_at_least(3) { from.take() } else { Pointer::new(0) };
        Self { graph, nodes, edge_data, count: from.take() }
    }
}

fn describe(call: &Call, stream: Stream, to: Pointer<u32>, id: Pointer<u64>, details: Option<Details>) -> Result {
    let Some((capture, graph, nodes)) = status(call, stream, to)? else { return Ok(()) };
    call.write_unless_null(id, capture)?;
    let Some(details) = details else { return Ok(()) };
    call.write_unless_null(details.graph, graph)?;
    for (to, list) in [(details.nodes, &nodes), (details.edge_data, &vec![0; nodes.len()])] {
        if !to.is_null() {
            call.write(to, call.lend(bytemuck::cast_slice(list))?)?;
        }
    }
    call.write_unless_null(details.count, nodes.len())
}

fn update_frontier(call: &Call, stream: Stream, nodes: Handles, data: EdgeData, count: u64, flags: u32) -> Result {
    const REPLACE: u32 = 1;
    require!(flags <= REPLACE, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let nodes: Vec<u64> =
        read_dependencies(call, nodes, data, count)?.into_iter().map(|dependency| dependency.0).collect();
    let state = &mut *call.state();
    let stream = call.resolve(state, stream)?;
    let Route::Capture(capture) = state.route(stream)? else {
        refuse!(ILLEGAL_STATE, "the stream is not being captured")
    };
    let graph = state.captures.get(capture)?.graph;
    nodes.iter().try_for_each(|&node| state.graphs.require_member(graph, node))?;
    if flags == REPLACE {
        state.frontier(capture, stream)?.clear();
    }
    state.join_capture(capture, stream, &nodes)
}
