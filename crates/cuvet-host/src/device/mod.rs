//! What each guest process has on the GPUs: its code, memory, streams and errors.
//!
//! A `device` is a GPU as the process numbers them. All of them share one address space and one table of each kind of
//! handle; what each has to itself is in [`state::DeviceState`] and [`health`].
//!
//! Calls put work on [`queues`], each operation with the positions in other queues that it must follow. The
//! [`scheduler`] runs an operation once those are over. A kernel's fault stays hidden until a call waits or polls, so
//! that the program learns of it at the same call in every run.
//!
//! Processes share only what they [export](exports), and the child of a process that has used the device can never use it.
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
mod exports;
mod failures;
mod graph;
mod guards;
mod handles;
mod health;
mod images;
mod mappings;
mod math;
mod nested;
mod poison;
mod queues;
mod registry;
mod scheduler;
mod state;
mod transfer;
mod unwritten;
mod values;
mod visible;
mod work;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::Memory;
use cuvet_device::{Event, EventKind, Gpu};
use parking_lot::{Condvar, Mutex, RwLock};

pub(crate) use self::array::{Array, Description, Mipmap};
pub(crate) use self::blocks::{Block, Origin, pages_of};
use self::borrows::Borrows;
pub(crate) use self::borrows::StackFrame;
pub(crate) use self::capture::{Capture, CaptureMode, Route};
pub(crate) use self::conditional::{Condition, Conditional, ConditionalKind, ConditionalWork};
use self::ending::Ending;
use self::environment::Environment;
use self::exports::Exports;
pub(crate) use self::exports::{Export, Exported, SharedEvent};
use self::failures::Failures;
pub(crate) use self::failures::{Attempt, Intent, LaunchIntent};
pub(crate) use self::graph::{Edge, Executable, Graph, Graphs, KernelCall, Operation, Plan, Step, UserObject};
use self::guards::Guards;
pub(crate) use self::handles::HandleTable;
use self::health::Health;
pub(crate) use self::images::{Jit, read_image, read_wrapped, with_origin};
pub(crate) use self::mappings::PhysicalMemory;
pub(crate) use self::math::LibraryWork;
use self::queues::Queues;
pub(crate) use self::registry::{Function, Registry};
pub(crate) use self::scheduler::STACK_BYTES;
pub(crate) use self::state::{
    Advice, Context, EventState, LEGACY_STREAM, Pool, Recorded, Settings, State, StreamState, legacy_stream,
};
pub(crate) use self::transfer::{Fill, Transfer};
pub(crate) use self::unwritten::Touch;
pub(crate) use self::values::ValueStep;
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
    withheld: Mutex<Vec<Event>>,
    /// Whether any process has seen a GPU.
    pub(crate) has_shown_gpu: AtomicBool,
    /// Whether any process has given a math library work.
    pub(crate) has_used_math: AtomicBool,
    exports: Mutex<Exports>,
    /// Each copy and memset holds it for reading until the backend has been told.
    transfers: RwLock<()>,
    /// The processes that have called `exit`.
    /// Each with its status.
    pub(crate) exited: Mutex<Vec<(u32, u8)>>,
}

impl Session {
    pub(crate) fn new(options: Options, backend: Arc<dyn Backend>) -> Self {
        let (fork_states, withheld, has_shown_gpu, has_used_math, exports, transfers, exited) = Default::default();
        Self { options, backend, fork_states, withheld, has_shown_gpu, has_used_math, exports, transfers, exited }
    }

    /// Once the command has ended. One that has seen no GPU has had nothing checked, however well it ends.
    pub(crate) fn report_withheld(&self, has_succeeded: bool) {
        if !has_succeeded || !self.has_shown_gpu.load(Relaxed) {
            self.withheld.lock().drain(..).for_each(|event| self.backend.event(event));
        }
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
    /// The handles and descriptors of the math libraries.
    pub(crate) math: cuvet_libs::Objects,
    ending: Mutex<Ending>,
    environment: OnceLock<Environment>,
    queues: Mutex<Queues>,
    guards: Mutex<Guards>,
    borrows: Mutex<Borrows>,
    nested: Mutex<nested::NestedStreams>,
    /// Signalled when a queue reaches a position that someone waits for.
    progress: Condvar,
    /// By device.
    health: Vec<Health>,
    launches: AtomicU64,
    initialised: AtomicBool,
    has_agent: AtomicBool,
    /// It has exported or imported something.
    shares: AtomicBool,
    /// It was forked from a process that had used the device, and so can never use it.
    pub(crate) forked_late: bool,
}

impl Process {
    pub(crate) fn new(session: Arc<Session>, number: u32, link: Arc<Link>, fork_ticket: u64) -> Arc<Self> {
        let fork_state = session.fork_states.lock().get((fork_ticket as usize).wrapping_sub(1)).cloned();
        let (registry, forked_late) = match fork_state {
            Some(ForkState::Unused(registry)) => (*registry, false),
            Some(ForkState::Used) => (Registry::default(), true),
            None => (Registry::default(), false),
        };
        let devices = session.options.devices.unwrap_or(1);
        let queues = Queues::new(number - 1, devices);
        Arc::new(Self {
            number,
            link,
            memory: Arc::default(),
            forked_late,
            registry: Mutex::new(registry),
            state: Mutex::new(State::new((0..devices).map(|device| queues.legacy(device)))),
            stacks: Mutex::new(Stacks::new(session.options.line_lender.clone())),
            failures: Mutex::default(),
            math: cuvet_libs::Objects::default(),
            ending: Mutex::default(),
            environment: OnceLock::new(),
            queues: Mutex::new(queues),
            guards: Mutex::default(),
            borrows: Mutex::default(),
            nested: Mutex::default(),
            progress: Condvar::new(),
            health: (0..devices).map(|_| Health::default()).collect(),
            launches: AtomicU64::new(0),
            initialised: AtomicBool::new(false),
            has_agent: AtomicBool::new(false),
            shares: AtomicBool::new(false),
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
}
