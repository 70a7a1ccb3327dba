//! The buffers into which kernels store the arguments of their child launches.
//!
//! Every run of one snapshot gets the same buffer for the same call, so that the arguments are compared between levels
//! as any other memory is.

use cuvet_ir::ThreadId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Kind, Memory, View};

/// Compilers round a buffer's size up in different ways.
const GRAIN: u64 = 64;

#[derive(Debug)]
pub(super) struct ArgumentBuffers<'a> {
    memory: &'a Memory,
    /// By thread, number and size.
    addresses: Mutex<FxHashMap<(ThreadId, u32, u64), u64>>,
}

impl<'a> ArgumentBuffers<'a> {
    pub(super) fn new(memory: &'a Memory) -> Self {
        Self { memory, addresses: Mutex::default() }
    }
}

impl Drop for ArgumentBuffers<'_> {
    fn drop(&mut self) {
        self.addresses.get_mut().values().for_each(|&address| _ = self.memory.free(address));
    }
}

impl View<'_> {
    /// The buffer that `thread` gets when it has asked for `number` others; `None` if there is no memory for it. One
    /// from [`View::Real`] is the caller's to free.
    pub fn argument_buffer(self, thread: ThreadId, number: u32, size: u64) -> Option<u64> {
        let size = size.max(1).next_multiple_of(GRAIN);
        let allocate = || Some(self.memory().allocate(size, Kind::Arguments).ok()?.address());
        let snapshot = match self {
            View::Real(_) => return allocate(),
            View::Recorded(snapshot) => snapshot,
            View::Overlay(overlay) => overlay.snapshot,
        };
        let addresses = &mut *snapshot.arguments.addresses.lock();
        let address = addresses.get(&(thread, number, size)).copied().or_else(allocate)?;
        addresses.insert((thread, number, size), address);
        Some(address)
    }
}
