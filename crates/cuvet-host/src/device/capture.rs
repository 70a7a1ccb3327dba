//! Streams whose operations become a graph's nodes, and the calls that break such a capture.

use std::collections::{BTreeMap, BTreeSet};

use cuvet_debuginfo::CallSite;
use cuvet_device::{refuse, require};

use super::handles::handled;
use super::{Operation, State, legacy_stream};
use crate::error::Result;

/// A `cudaStreamCaptureMode`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum CaptureMode {
    #[default]
    Global,
    ThreadLocal,
    Relaxed,
}

pub(crate) struct Capture {
    pub(crate) graph: u64,
    /// The graph was made for this capture, and goes if it fails.
    pub(crate) owns_graph: bool,
    pub(crate) origin: u64,
    pub(crate) mode: CaptureMode,
    pub(crate) thread: u32,
    pub(crate) broken: bool,
    /// Those that have been launched into it, even after it broke.
    pub(crate) kernels: BTreeSet<u64>,
    /// For each stream that takes part, the nodes that its next operation follows.
    pub(crate) frontiers: BTreeMap<u64, Vec<u64>>,
}

handled!(Capture: "capture", 8;);

/// Where a stream's next operation goes.
pub(crate) enum Route {
    Queue(u64),
    Capture(u64),
}

impl State {
    pub(crate) fn route(&mut self, stream: u64) -> Result<Route> {
        if self.is_legacy(stream) {
            let disturbed = self.captures_tied_to(stream);
            disturbed.iter().for_each(|&capture| self.break_capture(capture));
            require!(disturbed.is_empty(), STREAM_CAPTURE_IMPLICIT, "the legacy stream would wait for a capturing one");
        }
        let stream = self.streams.get(stream)?;
        let Some(capture) = stream.capture else { return Ok(Route::Queue(stream.queue)) };
        require!(!self.captures.get(capture)?.broken, STREAM_CAPTURE_INVALIDATED, "an earlier call broke the capture");
        Ok(Route::Capture(capture))
    }

    /// The stream's queue, for a call that cannot be captured.
    pub(crate) fn queue(&mut self, stream: u64) -> Result<u64> {
        match self.route(stream)? {
            Route::Queue(queue) => Ok(queue),
            Route::Capture(capture) => {
                self.break_capture(capture);
                refuse!(STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured, and this call cannot be")
            }
        }
    }

    /// The captures for which this stream would have to wait, if it is a legacy one.
    pub(crate) fn captures_tied_to(&self, legacy: u64) -> Vec<u64> {
        let is_blocking = |&stream: &u64| {
            self.streams
                .get(stream)
                .is_ok_and(|stream| !stream.non_blocking && legacy_stream(stream.device()) == legacy)
        };
        let tied = self.captures.iter().filter(|(_, capture)| capture.frontiers.keys().any(is_blocking));
        tied.map(|(handle, _)| handle).collect()
    }

    pub(crate) fn break_capture(&mut self, capture: u64) {
        if let Ok(capture) = self.captures.get_mut(capture) {
            capture.broken = true;
        }
    }

    /// Refuses a call that the captures which `forbids` picks do not allow, and breaks them.
    pub(crate) fn forbid_during(&mut self, forbids: impl Fn(&Capture) -> bool) -> Result {
        let broken = self.captures.values_mut().filter(|capture| forbids(capture)).map(|capture| capture.broken = true);
        require!(broken.count() == 0, STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed while a stream is captured");
        Ok(())
    }

    /// For a call that waits for a whole device.
    pub(crate) fn forbid_on(&mut self, device: usize) -> Result {
        let own = self.streams.iter().filter(|(_, stream)| stream.capture.is_some() && stream.device() == device);
        let own: Vec<u64> = own.map(|(key, _)| key).collect();
        self.forbid_during(|capture| own.iter().any(|stream| capture.frontiers.contains_key(stream)))
    }

    pub(crate) fn frontier(&mut self, capture: u64, stream: u64) -> Result<&mut Vec<u64>> {
        Ok(self.captures.get_mut(capture)?.frontiers.entry(stream).or_default())
    }

    pub(crate) fn capture(&mut self, capture: u64, stream: u64, operation: Operation, site: CallSite) -> Result {
        let after: Vec<_> = self.frontier(capture, stream)?.iter().map(|&node| (node, 0)).collect();
        let node = self.graphs.add(self.captures.get(capture)?.graph, &after, operation, site)?;
        *self.frontier(capture, stream)? = vec![node];
        Ok(())
    }

    /// Has the stream take part in the capture, and follow `nodes`.
    pub(crate) fn join_capture(&mut self, capture: u64, stream: u64, nodes: &[u64]) -> Result {
        if self.is_legacy(stream) {
            self.break_capture(capture);
            refuse!(STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot take part in a capture");
        }
        let own = *self.streams.get_mut(stream)?.capture.get_or_insert(capture);
        if own != capture {
            [own, capture].into_iter().for_each(|capture| self.break_capture(capture));
            refuse!(STREAM_CAPTURE_MERGE, "the stream and the event belong to different captures");
        }
        let frontier = self.frontier(capture, stream)?;
        for node in nodes {
            if !frontier.contains(node) {
                frontier.push(*node);
            }
        }
        Ok(())
    }

    /// Returns the capture's streams to their queues.
    pub(crate) fn end_capture(&mut self, capture: u64) -> Result<Capture> {
        self.streams
            .values_mut()
            .filter(|stream| stream.capture == Some(capture))
            .for_each(|stream| stream.capture = None);
        Ok(self.captures.remove(capture)?)
    }
}
