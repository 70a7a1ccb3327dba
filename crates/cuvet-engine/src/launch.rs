//! What to run, and in which of the legal orders.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use cuvet_ir::Dim3;
use cuvet_ir::texture::Texture;

/// The shape has been checked against the device's limits.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub grid: Dim3,
    pub block: Dim3,
    pub cluster: Option<Dim3>,
    pub cooperative: bool,
    pub dynamic_shared: u32,
    pub parameters: &'a [u8],
    pub number: u64,
    /// Bytes of local memory for each thread.
    pub stack_limit: u32,
    /// The most alignment that an access to local memory needs. It is at least 4.
    pub local_alignment: u8,
    pub heap_limit: u64,
    pub multiprocessors: u32,
    /// How many blocks fit on the GPU at once. No more are started until some have ended.
    pub resident_blocks: u64,
    /// The texture and surface objects, by handle.
    pub textures: Option<&'a BTreeMap<u64, Texture>>,
    /// Whether an observer serves the calls of the device runtime. Otherwise they are unsupported.
    pub has_device_runtime: bool,
    /// Once set, the launch ends as soon as it is only waiting.
    pub abandoned: Option<&'a AtomicBool>,
}

impl<'a> Launch<'a> {
    /// A plain launch on an H100 with its default limits.
    pub fn new(grid: Dim3, block: Dim3, parameters: &'a [u8]) -> Self {
        Launch {
            grid,
            block,
            cluster: None,
            cooperative: false,
            dynamic_shared: 0,
            parameters,
            number: 1,
            stack_limit: 1024,
            local_alignment: 32,
            heap_limit: 8 << 20,
            multiprocessors: 132,
            resident_blocks: 132 * (2048 / block.count().clamp(64, 2048)),
            textures: None,
            has_device_runtime: false,
            abandoned: None,
        }
    }
}

/// Choices that a correct kernel's result cannot depend on, but for the order of its atomics.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// With one thread, a run is wholly repeatable.
    pub threads: usize,
    /// Runs each warp on its own as far as it can go, instead of eight in lockstep.
    pub warp_by_warp: bool,
    /// Starts the last block first, and serves a block's last warps and lanes first.
    pub backward: bool,
    /// Of diverged threads, runs those latest in the code first.
    pub late_branch_first: bool,
    /// In a replay, each unit makes the recorded external writes come later.
    pub external_delay: u8,
    /// The byte that shared memory, local memory and registers hold before they are written.
    pub fill: u8,
    /// Runs every instruction as it stands, even one whose result is known or unused.
    pub is_literal: bool,
    /// Runs only some of the clusters.
    pub sample: Option<Sample>,
    /// How many warp instructions, as in [`Outcome::steps`](crate::Outcome::steps), each host thread may execute.
    /// It is tested now and then in loops, so a run may go somewhat past it.
    pub step_limit: u64,
    /// How long threads may spin with nothing changing before that counts as a deadlock.
    pub timeout: Duration,
    /// Takes the place of `timeout`, for a run whose memory nothing outside the launch can change. Threads are given
    /// up once every host thread has executed this many warp instructions with nothing changing. Those count towards
    /// `step_limit` too.
    pub spin_limit: Option<u64>,
    pub deadline: Option<Instant>,
}

impl Default for Schedule {
    fn default() -> Self {
        Schedule {
            threads: 1,
            warp_by_warp: false,
            backward: false,
            late_branch_first: false,
            external_delay: 0,
            fill: 0,
            is_literal: false,
            sample: None,
            step_limit: u64::MAX,
            timeout: Duration::from_secs(10),
            spin_limit: None,
            deadline: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub clusters: u64,
    /// Whether they are taken from one end of the grid to the other. Otherwise they are the first, which suits
    /// blocks that wait for earlier ones.
    pub is_spread: bool,
    /// The clusters of these blocks run too, after the others.
    pub extra_blocks: [Option<u64>; Sample::MAX_EXTRA],
}

impl Sample {
    pub const MAX_EXTRA: usize = 12;

    /// The number of the cluster that starts as `number`, of so many in the grid.
    pub(crate) fn cluster(&self, number: u64, all: u64) -> u64 {
        match self.clusters.min(all) {
            count @ 2.. if self.is_spread => (u128::from(number) * u128::from(all - 1) / u128::from(count - 1)) as u64,
            _ => number,
        }
    }
}
