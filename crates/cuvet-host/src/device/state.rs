//! What the runtime's calls create and change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cuvet_device::{Code, DeviceLimits, StreamPosition};
use cuvet_ir::texture::Texture;

use super::array::Arrays;
use super::blocks::Blocks;
use super::handles::handled;
use super::{Capture, Graphs, HandleTable, Jit, LEGACY_QUEUE, Stamp};
use crate::abi::AttributeValue;

/// `cudaStreamLegacy`
pub(crate) const LEGACY_STREAM: u64 = 1;

pub(crate) const PRIMARY_CONTEXT: u64 = cuvet_ir::address_map::RESERVED.end - 16;

pub(crate) struct State {
    pub(crate) contexts: Contexts,
    pub(crate) links: HandleTable<Jit>,
    /// What links have made, so that a cubin that comes back to be loaded has its PTX.
    pub(crate) linked: Vec<Code>,
    pub(crate) blocks: Blocks,
    pub(crate) streams: HandleTable<StreamState>,
    pub(crate) events: HandleTable<EventState>,
    pub(crate) pools: HandleTable<Pool>,
    pub(crate) graphs: Graphs,
    pub(crate) captures: HandleTable<Capture>,
    pub(crate) arrays: Arrays,
    pub(crate) textures: Arc<BTreeMap<u64, Texture>>,
    pub(crate) texture_sources: Arc<BTreeMap<u64, cuvet_device::TextureSource>>,
    pub(crate) settings: Settings,
}

impl Default for State {
    fn default() -> Self {
        let mut streams = HandleTable::default();
        streams.fixed(LEGACY_STREAM, || StreamState::new(LEGACY_QUEUE));
        Self {
            contexts: Contexts::default(),
            links: HandleTable::default(),
            linked: Vec::new(),
            blocks: Blocks::default(),
            streams,
            events: HandleTable::default(),
            pools: HandleTable::default(),
            graphs: Graphs::default(),
            captures: HandleTable::default(),
            arrays: Arrays::default(),
            textures: Arc::default(),
            texture_sources: Arc::default(),
            settings: Settings::default(),
        }
    }
}

pub(crate) struct Context;

#[derive(Default)]
pub(crate) struct Contexts {
    pub(crate) created: HandleTable<Context>,
    pub(crate) primary_users: u64,
    pub(crate) used_by_runtime: bool,
}

impl Contexts {
    pub(crate) fn is_primary_active(&self) -> bool {
        self.primary_users > 0 || self.used_by_runtime
    }

    pub(crate) fn are_all_gone(&self) -> bool {
        !self.is_primary_active() && self.created.iter().next().is_none()
    }
}

/// All of it returns to its default when the device is reset.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) limits: DeviceLimits,
    /// The values set for limits that have no effect on what a kernel computes, by `cudaLimit`.
    pub(crate) other_limits: BTreeMap<u32, u64>,
    pub(crate) flags: u32,
    pub(crate) cache_preference: u32,
    pub(crate) default_pool: Option<u64>,
    pub(crate) current_pool: Option<u64>,
    /// Oldest first.
    pub(crate) advice: Vec<Advice>,
    /// The figures of the memory that graphs allocate from.
    pub(crate) graph_pool: Pool,
}

/// A value that some managed pages have been given for a `cudaMemRangeAttribute`.
pub(crate) struct Advice {
    pub(crate) pages: Range<u64>,
    pub(crate) attribute: u32,
    /// For an attribute that has a value for each processor, which one this is about.
    pub(crate) about: i32,
    pub(crate) value: i32,
}

pub(crate) struct StreamState {
    pub(crate) queue: u64,
    /// 0 for a default stream, which is the current context's.
    pub(crate) context: u64,
    pub(crate) non_blocking: bool,
    pub(crate) attributes: BTreeMap<u32, AttributeValue>,
    pub(crate) capture: Option<u64>,
}

impl StreamState {
    pub(crate) fn new(queue: u64) -> Self {
        Self { queue, context: 0, non_blocking: false, attributes: BTreeMap::new(), capture: None }
    }
}

pub(crate) struct EventState {
    pub(crate) context: u64,
    pub(crate) timed: bool,
    pub(crate) recorded: Recorded,
}

#[derive(Clone)]
pub(crate) enum Recorded {
    Never,
    At(StreamPosition, Stamp),
    /// It stands for these nodes of a capture.
    Captured {
        capture: u64,
        nodes: Vec<u64>,
    },
}

/// A `cudaMemPool_t`. Its figures are kept as a GPU would keep them, but no address is ever reused.
#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) max_bytes: u64,
    /// The three `cudaMemPoolReuse` attributes, negated.
    pub(crate) no_reuse: [bool; 3],
    pub(crate) release_threshold: u64,
    pub(crate) reserved: u64,
    pub(crate) reserved_high: u64,
    pub(crate) used: u64,
    pub(crate) used_high: u64,
}

impl Pool {
    const GRANULE: u64 = 32 << 20;

    pub(crate) fn grow(&mut self, size: u64) {
        self.used += size;
        self.reserved = self.reserved.max(self.used.next_multiple_of(Self::GRANULE));
        self.used_high = self.used_high.max(self.used);
        self.reserved_high = self.reserved_high.max(self.reserved);
    }

    pub(crate) fn trim(&mut self, keep: u64) {
        self.reserved = keep.max(self.used).min(self.reserved).next_multiple_of(Self::GRANULE);
    }
}

handled! {
    StreamState: "stream", 1, INVALID_RESOURCE_HANDLE;
    EventState: "event", 2, INVALID_RESOURCE_HANDLE;
    Pool: "memory pool", 3;
    Context: "context", 12, INVALID_CONTEXT;
}
