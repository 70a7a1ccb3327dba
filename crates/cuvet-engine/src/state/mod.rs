//! What a running launch is made of: compiled steps, groups of lanes, and what they can reach.
//!
//! This is data, with the queries that need nothing else. What instructions do to it is in `exec`. Where it has to
//! call a later module, it holds a trait object or a function that the later module supplies.

mod address;
mod code;
mod convergence;
mod group;
mod liveness;
mod local;
mod patterns;
mod regions;
mod run;
mod step;
mod wait;
mod watch;
mod watchdog;

use std::any::Any;
use std::cell::RefCell;
use std::time::Instant;

use cuvet_device::memory::Storage;
use cuvet_ir::address_map::CLUSTER_RANK_SHIFT;
use cuvet_ir::{Dim3, ThreadId};

use crate::lanes::{Layout, Mask, Registers, ScratchRows};
use crate::{FaultKind, Printed};
pub(crate) use address::{Spot, extent_of, generic_address};
pub(crate) use code::{Code, CompiledFunction};
pub(crate) use group::{Frame, Group, Path, site_in};
pub(crate) use liveness::Liveness;
use local::Local;
pub(crate) use patterns::Patterns;
pub(crate) use regions::{Miss, Regions, Target};
pub(crate) use run::{Listener, RunState};
pub(crate) use step::{Action, Count, Handler, Step, Then};
pub(crate) use wait::{Arrival, BARRIERS, Reason, Wait};
pub(crate) use watch::{Shown, Skip, Waiver, Watch};
pub(crate) use watchdog::{BACK_EDGES_PER_PROBE, Probe, Watchdog, digest_of};

/// Where a block lies in its launch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockId {
    pub(crate) index: u64,
    pub(crate) position: Dim3,
    pub(crate) rank: u32,
}

/// What stays the same while a group runs.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a, 'launch> {
    pub(crate) run: &'a RunState<'launch>,
    pub(crate) layout: &'a Layout,
    pub(crate) block: &'a BlockId,
    /// The shared memory of every block in the cluster, by rank.
    pub(crate) shared: &'a Storage,
    pub(crate) observer_state: &'a ObserverState,
}

impl Env<'_, '_> {
    pub(crate) fn thread(&self, lane: usize) -> ThreadId {
        ThreadId { block: self.block.index, thread: self.layout.first_thread + lane as u32 }
    }

    /// Where `length` bytes at a shared address lie in [`Env::shared`], if all are in one block's memory.
    #[inline(always)]
    pub(crate) fn shared_offset(&self, address: u64, length: u64) -> Option<usize> {
        let (rank, within) = (address >> CLUSTER_RANK_SHIFT, address & ((1 << CLUSTER_RANK_SHIFT) - 1));
        let size = u64::from(self.run.shared_size);
        (within + length <= size && rank < self.run.cluster_size).then(|| (rank * size + within) as usize)
    }
}

/// What the groups on one host thread take turns to use.
pub(crate) struct Scratch<'a> {
    pub(crate) rows: ScratchRows,
    pub(crate) regions: Regions,
    /// The arrivals at block barriers since the block last looked.
    pub(crate) arrivals: Vec<Arrival>,
    pub(crate) printed: Vec<Printed>,
    /// The warp instructions that this host thread has executed.
    pub(crate) steps: u64,
    /// When more host threads are due, and what starts them.
    pub(crate) help: Option<(Instant, &'a dyn Fn())>,
}

impl Scratch<'_> {
    pub(crate) fn new(max_results: usize) -> Self {
        let (regions, arrivals, printed) = Default::default();
        Scratch { rows: ScratchRows::new(max_results), regions, arrivals, printed, steps: 0, help: None }
    }

    #[inline]
    pub(crate) fn start_help_if_due(&mut self) {
        if let Some((_, start)) = self.help.take_if(|(due, _)| Instant::now() >= *due) {
            start();
        }
    }
}

/// A group's state other than its registers and its places in the code.
#[derive(Default)]
pub(crate) struct Threads {
    /// The lanes that have not exited.
    pub(crate) live: Mask,
    pub(crate) local: Local,
    pub(crate) patterns: Patterns,
    pub(crate) clock: u64,
    pub(crate) watchdog: Watchdog,
    pub(crate) skip: Skip,
    /// Set while lanes leave a warp operation that some of its members never reached.
    pub(crate) is_stranded: bool,
    /// By instruction of the kernel's own function.
    pub(crate) waivers: Vec<Waiver>,
}

/// All that an instruction can reach, unless it moves lanes about.
pub(crate) struct StepContext<'a, 'launch> {
    pub(crate) regs: Registers<'a>,
    pub(crate) env: &'a Env<'a, 'launch>,
    pub(crate) threads: &'a mut Threads,
    pub(crate) regions: &'a mut Regions,
    pub(crate) printed: &'a mut Vec<Printed>,
    /// Whether the group is all of its block, and no arrival at a barrier is still to be counted.
    pub(crate) is_whole_block: bool,
    pub(crate) trap: Option<Box<Trap>>,
}

/// Why an instruction did not complete. Boxed where it is returned, to keep the common result small.
pub(crate) enum Trap {
    Fault { lane: usize, kind: FaultKind },
    Unsupported { lane: usize, name: &'static str },
    OutOfMemory,
}

pub(crate) type Done<T = ()> = Result<T, Box<Trap>>;

#[cold]
pub(crate) fn fault(lane: usize, kind: FaultKind) -> Box<Trap> {
    Box::new(Trap::Fault { lane, kind })
}

type AnyState = Box<dyn Any + Send>;

/// What each observer keeps beside a cluster.
pub(crate) struct ObserverState(pub(crate) Box<[RefCell<Option<AnyState>>]>);
