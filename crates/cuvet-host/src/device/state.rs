//! What the runtime's calls create and change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cuvet_device::memory::Grants;
use cuvet_device::{Code, DeviceLimits, StreamPosition};
use cuvet_ir::texture::Texture;

use super::array::Arrays;
use super::blocks::Blocks;
use super::handles::handled;
use super::mappings::Mappings;
use super::{Capture, Graphs, HandleTable, Jit, SharedEvent, Stamp};
use crate::abi::AttributeValue;

/// `cudaStreamLegacy`
pub(crate) const LEGACY_STREAM: u64 = 1;

/// The key of a device's legacy stream in the table.
pub(crate) fn legacy_stream(device: usize) -> u64 {
    LEGACY_STREAM + ((device as u64) << 56)
}

pub(crate) struct State {
    pub(crate) devices: Vec<DeviceState>,
    /// Those that are not primary.
    pub(crate) contexts: HandleTable<Context>,
    pub(crate) links: HandleTable<Jit>,
    /// What links have made, so that a cubin that comes back to be loaded has its PTX.
    pub(crate) linked: Vec<Code>,
    pub(crate) blocks: Blocks,
    pub(crate) mappings: Mappings,
    pub(crate) streams: HandleTable<StreamState>,
    pub(crate) events: HandleTable<EventState>,
    pub(crate) pools: HandleTable<Pool>,
    pub(crate) graphs: Graphs,
    pub(crate) captures: HandleTable<Capture>,
    pub(crate) arrays: Arrays,
    pub(crate) textures: Arc<BTreeMap<u64, Texture>>,
    pub(crate) texture_sources: Arc<BTreeMap<u64, cuvet_device::TextureSource>>,
    /// Oldest first.
    pub(crate) advice: Vec<Advice>,
}

impl State {
    /// Takes the legacy queue of each device.
    pub(super) fn new(legacy_queues: impl Iterator<Item = u64>) -> Self {
        let (mut streams, mut devices) = (HandleTable::default(), Vec::new());
        for queue in legacy_queues {
            streams.fixed(legacy_stream(devices.len()), || StreamState::new(queue));
            devices.push(DeviceState::default());
        }
        Self {
            devices,
            contexts: HandleTable::default(),
            links: HandleTable::default(),
            linked: Vec::new(),
            blocks: Blocks::default(),
            mappings: Mappings::default(),
            streams,
            events: HandleTable::default(),
            pools: HandleTable::default(),
            graphs: Graphs::default(),
            captures: HandleTable::default(),
            arrays: Arrays::default(),
            textures: Arc::default(),
            texture_sources: Arc::default(),
            advice: Vec::new(),
        }
    }

    pub(crate) fn has_created_context(&self, device: usize) -> bool {
        self.contexts.iter().any(|(_, context)| context.device == device)
    }

    pub(crate) fn has_context(&self, device: usize) -> bool {
        self.devices[device].is_primary_active() || self.has_created_context(device)
    }

    /// Whether the key is that of a legacy stream.
    pub(crate) fn is_legacy(&self, stream: u64) -> bool {
        self.streams.get(stream).is_ok_and(|found| stream == legacy_stream(found.device()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Context {
    pub(crate) handle: u64,
    pub(crate) device: usize,
}

impl Context {
    pub(crate) fn primary(device: usize) -> Self {
        Self { handle: cuvet_ir::address_map::RESERVED.end - 16 * (device as u64 + 1), device }
    }
}

/// What one GPU has to itself.
#[derive(Default)]
pub(crate) struct DeviceState {
    pub(crate) settings: Settings,
    pub(crate) primary_users: u64,
    pub(crate) used_by_runtime: bool,
    /// A bit for each device whose memory its kernels may reach.
    pub(crate) peers: u32,
}

impl DeviceState {
    pub(crate) fn is_primary_active(&self) -> bool {
        self.primary_users > 0 || self.used_by_runtime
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

    pub(crate) fn device(&self) -> usize {
        StreamPosition::parts_of(self.queue).1
    }
}

pub(crate) struct EventState {
    pub(crate) context: u64,
    pub(crate) timed: bool,
    /// In this process.
    pub(crate) recorded: Recorded,
    pub(crate) shared: Option<SharedEvent>,
    /// Once it has been exported or imported.
    pub(crate) ticket: Option<u64>,
}

impl EventState {
    /// In whichever process.
    pub(crate) fn latest(&self) -> Recorded {
        match (&self.recorded, self.shared.as_ref().and_then(|shared| *shared.lock())) {
            (Recorded::Never | Recorded::At(..), Some(point)) => Recorded::At(point, Stamp::default()),
            (own, _) => own.clone(),
        }
    }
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
    pub(crate) device: usize,
    /// What the other devices may do with its memory.
    pub(crate) grants: Arc<Grants>,
    /// The `cudaMemAllocationHandleType`s as which it can be exported.
    pub(crate) handle_kinds: u32,
    /// Once it has been exported or imported.
    pub(crate) ticket: Option<u64>,
    pub(crate) is_imported: bool,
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
