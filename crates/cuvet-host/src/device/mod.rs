//! The device that each guest process has to itself: its code, memory, streams and errors.
//!
//! Calls put work on [`queues`], each operation with the positions in other queues that it must follow. The
//! [`scheduler`] runs an operation once those are over. A kernel's fault stays hidden until a call waits or polls, so
//! that the program learns of it at the same call in every run.
//!
//! Processes share no device memory, and the child of a process that has used the device can never use it.
//!
//! Locks are taken in the order: registry, state, queues, guards, borrows, health. Nothing waits for the device while it holds one.

mod array;
mod blocks;
mod borrows;
mod capture;
mod children;
mod conditional;
mod ending;
mod environment;
mod failures;
mod graph;
mod guards;
mod handles;
mod images;
mod nested;
mod poison;
mod queues;
mod registry;
mod scheduler;
mod state;
mod transfer;
mod unwritten;
mod work;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::Memory;
use cuvet_device::{CudaError, Event, EventKind, Gpu};
use parking_lot::{Condvar, Mutex};

pub(crate) use self::array::{Array, Description, Mipmap};
pub(crate) use self::blocks::{Block, Origin, pages_of};
use self::borrows::Borrows;
pub(crate) use self::borrows::StackFrame;
pub(crate) use self::capture::{Capture, CaptureMode, Route};
pub(crate) use self::conditional::{Condition, Conditional, ConditionalKind, ConditionalWork};
use self::ending::Ending;
use self::environment::Environment;
use self::failures::Failures;
pub(crate) use self::failures::{Attempt, Intent, LaunchIntent};
pub(crate) use self::graph::{Edge, Executable, Graph, Graphs, KernelCall, Operation, Plan, Step, UserObject};
use self::guards::Guards;
pub(crate) use self::handles::HandleTable;
pub(crate) use self::images::{Jit, read_image, read_wrapped};
pub(crate) use self::queues::LEGACY_QUEUE;
use self::queues::Queues;
pub(crate) use self::registry::{Function, Registry};
pub(crate) use self::scheduler::STACK_BYTES;
pub(crate) use self::state::{
    Advice, Context, EventState, LEGACY_STREAM, PRIMARY_CONTEXT, Pool, Recorded, Settings, State, StreamState,
};
pub(crate) use self::transfer::{Fill, Transfer};
pub(crate) use self::unwritten::Touch;
pub(crate) use self::work::{Stamp, Work};
use crate::error::{Failure, Result};
use crate::link::{Channel, Link, Stacks};
use crate::{Backend, Options};

/// What a process leaves to a child that it forks.
#[derive(Clone)]
enum ForkState {
    /// The parent had not used the device, so the child may, with the code that the parent had registered.
    Unused(Box<Registry>),
    /// The parent had used the device, so the child never can.
    Used,
}

/// What the processes under one command share.
pub(crate) struct Session {
    pub(crate) options: Options,
    pub(crate) backend: Arc<dyn Backend>,
    /// By ticket, from 1.
    fork_states: Mutex<Vec<ForkState>>,
    /// The `Withheld` events that are due if the command fails.
    pub(crate) withheld: Mutex<Vec<Event>>,
    /// The processes that have called `exit`.
    pub(crate) exited: Mutex<Vec<u32>>,
}

impl Session {
    pub(crate) fn new(options: Options, backend: Arc<dyn Backend>) -> Self {
        Self { options, backend, fork_states: Mutex::default(), withheld: Mutex::default(), exited: Mutex::default() }
    }
}

pub(crate) struct Process {
    pub(crate) session: Arc<Session>,
    pub(crate) number: u32,
    pub(crate) link: Arc<Link>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) state: Mutex<State>,
    pub(crate) stacks: Mutex<Stacks>,
    pub(crate) failures: Mutex<Failures>,
    ending: Mutex<Ending>,
    environment: OnceLock<Environment>,
    queues: Mutex<Queues>,
    guards: Mutex<Guards>,
    borrows: Mutex<Borrows>,
    nested: Mutex<nested::NestedStreams>,
    /// Signalled when a queue reaches a position that someone waits for.
    progress: Condvar,
    health: Mutex<Health>,
    /// The fault, once a call has told the program of it.
    sticky: AtomicU32,
    launches: AtomicU64,
    initialised: AtomicBool,
    has_agent: AtomicBool,
    /// It was forked from a process that had used the device, and so can never use it.
    pub(crate) forked_late: bool,
}

/// What kernels have left for the program to find.
#[derive(Default)]
struct Health {
    fault: Option<CudaError>,
    /// A recoverable error that the program has not been told of.
    setback: Option<CudaError>,
    cancel: Arc<AtomicBool>,
    has_printed: bool,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Process {
    pub(crate) fn new(session: Arc<Session>, number: u32, link: Arc<Link>, fork_ticket: u64) -> Arc<Self> {
        let fork_state = session.fork_states.lock().get((fork_ticket as usize).wrapping_sub(1)).cloned();
        let (registry, forked_late) = match fork_state {
            Some(ForkState::Unused(registry)) => (*registry, false),
            Some(ForkState::Used) => (Registry::default(), true),
            None => (Registry::default(), false),
        };
        Arc::new(Self {
            number,
            link,
            memory: Arc::default(),
            forked_late,
            registry: Mutex::new(registry),
            state: Mutex::default(),
            stacks: Mutex::default(),
            failures: Mutex::default(),
            ending: Mutex::default(),
            environment: OnceLock::new(),
            queues: Mutex::default(),
            guards: Mutex::default(),
            borrows: Mutex::default(),
            nested: Mutex::default(),
            progress: Condvar::new(),
            health: Mutex::default(),
            sticky: AtomicU32::new(0),
            launches: AtomicU64::new(0),
            initialised: AtomicBool::new(false),
            has_agent: AtomicBool::new(false),
            session,
        })
    }

    pub(crate) fn gpu(&self) -> &'static Gpu {
        self.session.options.gpu
    }

    pub(crate) fn event(&self, site: &CallSite, kind: EventKind) -> Event {
        Event { process: self.number, launches: self.launches.load(Relaxed), site: site.clone(), kind }
    }

    pub(crate) fn report(&self, site: &CallSite, kind: EventKind) {
        self.session.backend.event(self.event(site, kind));
    }

    pub(crate) fn send(&self, events: Vec<Event>) {
        events.into_iter().for_each(|event| self.session.backend.event(event));
    }

    pub(crate) fn initialise(&self, caller: &Channel) {
        if !self.initialised.load(Relaxed) && !self.initialised.swap(true, Relaxed) {
            // Where address space is rationed this fails, and the addresses stay unmapped all the same.
            let _ = caller.reserve(&cuvet_ir::address_map::RESERVED);
        }
    }

    pub(crate) fn is_initialised(&self) -> bool {
        self.initialised.load(Relaxed)
    }

    /// The ticket of the child that the process is about to fork.
    pub(crate) fn save_fork_state(&self) -> u64 {
        let fork_state = if self.forked_late || self.is_initialised() {
            ForkState::Used
        } else {
            ForkState::Unused(Box::new(self.registry.lock().clone()))
        };
        let mut fork_states = self.session.fork_states.lock();
        fork_states.push(fork_state);
        fork_states.len() as u64
    }

    /// Starts the guest thread that runs callbacks, unless it is there.
    pub(crate) fn ensure_agent(&self, caller: &Channel) -> Result {
        if !self.has_agent.swap(true, Relaxed) && caller.start_agent().is_err() {
            self.has_agent.store(false, Relaxed);
            return Err(Failure::exhausted("the program cannot start a thread for callbacks"));
        }
        Ok(())
    }

    pub(crate) fn sticky_error(&self) -> Option<CudaError> {
        Some(CudaError(self.sticky.load(Relaxed))).filter(|&error| error != CudaError::SUCCESS)
    }

    /// Lets the program know of a fault. Only calls that wait or poll do, so that the moment is the same in every run.
    pub(crate) fn reveal_fault(&self) -> Option<CudaError> {
        let mut health = self.health.lock();
        let Some(error) = health.fault else { return health.setback.take() };
        self.sticky.store(error.0, Relaxed);
        Some(error)
    }

    /// Hands the guest what its kernels have printed.
    pub(crate) fn flush_output(&self, guest: &Channel) {
        let mut health = self.health.lock();
        let texts = [(1, std::mem::take(&mut health.stdout)), (2, std::mem::take(&mut health.stderr))];
        drop(health);
        for (descriptor, text) in texts {
            // A guest that is gone has no use for it.
            let _ = guest.print(descriptor, &text);
        }
    }

    pub(crate) fn has_printed(&self) -> bool {
        self.health.lock().has_printed
    }

    /// For an idle device that is being reset. One that has faulted stays lost to the process.
    pub(crate) fn reset_health(&self) {
        let mut health = self.health.lock();
        health.has_printed = false;
        if let Some(error) = &mut health.fault {
            *error = CudaError::DEVICES_UNAVAILABLE;
            self.sticky.store(error.0, Relaxed);
        }
    }
}
