//! Runs one group of lanes as far as it can go.

mod access;
mod calls;
mod collective;
mod convergence;
mod flow;
mod group;
mod handler;
mod lanewise;
mod linear;
mod meeting;
mod printf;
mod special;
mod spin;
mod straight;
mod system;
mod texture;
mod wait;

use cuvet_device::memory::Storage;
use cuvet_ir::{Dim3, ThreadId};

use crate::lanes::{Layout, Mask, Registers, Scratch};
use crate::observer::ObserverState;
use crate::schedule::Run;
use crate::{FaultKind, Printed};
pub(crate) use access::generic_address;
use access::{Local, Patterns, Regions};
pub(crate) use group::Group;
pub(crate) use handler::{Handler, Nothing, handler};
#[cfg(test)]
pub(crate) use linear::OPERATIONS as AFFINE_OPERATIONS;
use spin::Watchdog;
pub(crate) use wait::Arrival;

/// Where a block lies in its launch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub(crate) index: u64,
    pub(crate) position: Dim3,
    pub(crate) rank: u32,
}

/// What stays the same while a group runs.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a, 'launch> {
    pub(crate) run: &'a Run<'launch>,
    pub(crate) layout: &'a Layout,
    pub(crate) place: &'a Place,
    /// The shared memory of every block in the cluster, by rank.
    pub(crate) shared: &'a Storage,
    pub(crate) observer_state: &'a ObserverState,
}

impl Env<'_, '_> {
    pub(crate) fn thread(&self, lane: usize) -> ThreadId {
        ThreadId { block: self.place.index, thread: self.layout.first_thread + lane as u32 }
    }
}

/// What the groups on one host thread take turns to use.
pub(crate) struct Tools {
    scratch: Scratch,
    pub(crate) regions: Regions,
    /// At block barriers, since the block last looked.
    pub(crate) arrivals: Vec<Arrival>,
    pub(crate) printed: Vec<Printed>,
    pub(crate) steps: u64,
}

impl Tools {
    pub(crate) fn new(most_results: usize) -> Self {
        let scratch = Scratch::new(most_results);
        Tools { scratch, regions: Regions::default(), arrivals: Vec::new(), printed: Vec::new(), steps: 0 }
    }
}

/// A group's state other than its registers and its places in the code.
#[derive(Default)]
struct Threads {
    /// The lanes that have not exited.
    live: Mask,
    local: Local,
    patterns: Patterns,
    clock: u64,
    watchdog: Watchdog,
}

/// All that an instruction can reach, unless it moves lanes about.
pub(crate) struct Context<'a, 'launch> {
    regs: Registers<'a>,
    env: &'a Env<'a, 'launch>,
    threads: &'a mut Threads,
    regions: &'a mut Regions,
    printed: &'a mut Vec<Printed>,
    /// Whether the group is all of its block, and no arrival at a barrier is still to be counted.
    is_whole_block: bool,
    trouble: Option<Box<Trouble>>,
}

/// Why an instruction did not complete. Boxed where it is returned, to keep the common result small.
enum Trouble {
    Fault { lane: usize, kind: FaultKind },
    Unsupported { lane: usize, name: &'static str },
    OutOfMemory,
}

type Done<T = ()> = Result<T, Box<Trouble>>;

#[cold]
fn fault(lane: usize, kind: FaultKind) -> Box<Trouble> {
    Box::new(Trouble::Fault { lane, kind })
}
