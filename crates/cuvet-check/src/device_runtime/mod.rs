//! Serves the device runtime to one run of a kernel.
//!
//! No call runs anything. One that gives a stream work, or that fails, becomes a [`Request`], and the requests are an
//! output of the run. So all levels get the same answers, and the handles of streams and events follow from the thread
//! that makes them.

mod queries;
mod work;

use cuvet_device::memory::View;
use cuvet_device::{ChildWork, CudaError, DeviceStream, Gpu, Launch, Refusal, refuse, require};
use cuvet_engine::{InstrContext, Observer, Request, Unfinished};
use cuvet_ir::{Dim3, Function, Instr, NullStream, Op, RuntimeCall, SystemCall, ThreadId};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use work::is_grids_own;

use crate::variants::ModuleVariants;

pub(crate) struct DeviceRuntime<'a> {
    launch: &'a Launch,
    gpu: &'a Gpu,
    variants: &'a ModuleVariants,
    grid: Mutex<Grid>,
}

#[derive(Default)]
struct Grid {
    threads: FxHashMap<ThreadId, Thread>,
    streams: FxHashSet<u64>,
    events: FxHashSet<u64>,
    /// The argument buffers that have not been launched, by address.
    buffers: FxHashMap<u64, work::Buffer>,
    tail_launches: u64,
    requests: Vec<Request>,
    lacks_memory: bool,
}

#[derive(Default)]
struct Thread {
    last_error: CudaError,
    /// Its failed calls since the one that it last printed, as indices into the requests.
    failures: Vec<usize>,
    /// How many of each it has asked for.
    buffers: u32,
    handles: u32,
    work: u32,
}

/// One thread's call.
struct Call<'a> {
    runtime: &'a DeviceRuntime<'a>,
    grid: &'a mut Grid,
    view: View<'a>,
    thread: ThreadId,
    /// The words of the arguments that have not been taken.
    arguments: &'a [u32],
    result: u64,
    /// What goes where the first argument points.
    answer: Vec<u32>,
}

type Effect = Result<Option<(DeviceStream, ChildWork)>, Refusal>;

impl<'a> DeviceRuntime<'a> {
    pub(crate) fn new(launch: &'a Launch, gpu: &'a Gpu, variants: &'a ModuleVariants) -> Self {
        Self { launch, gpu, variants, grid: Mutex::default() }
    }

    pub(crate) fn finish(self) -> Result<Vec<Request>, Unfinished> {
        let grid = self.grid.into_inner();
        if grid.lacks_memory { Err(Unfinished::OutOfMemory) } else { Ok(grid.requests) }
    }

    fn serve(&self, grid: &mut Grid, cx: &mut InstrContext, lane: usize, function: RuntimeCall, arguments: &[u32]) {
        let thread = cx.thread(lane);
        let mut call = Call { runtime: self, grid, view: cx.view(), thread, arguments, result: 0, answer: Vec::new() };
        let effect = call.serve(function);
        let Call { mut result, answer, .. } = call;
        let state = grid.threads.entry(thread).or_default();
        let number = state.work;
        state.work += u32::from(function.issues_work());
        if let Err(refusal) = &effect {
            result = refusal.error.0.into();
            state.failures.push(grid.requests.len());
            // A GPU does not keep the errors of these two.
            if !matches!(function, RuntimeCall::DeviceGetLimit | RuntimeCall::Occupancy) {
                state.last_error = refusal.error;
            }
        }
        if let Some(effect) = effect.transpose() {
            let site = cx.site(lane);
            grid.requests.push(Request { site, call: function, number, effect, is_checked: false, is_printed: false });
        }
        let is_answered = (!answer.is_empty()).then_some(1);
        let words = words_of(result).into_iter().take(function.result_words()).chain(is_answered).chain(answer);
        words.enumerate().for_each(|(word, value)| cx.set_result(word, lane, value));
    }
}

fn words_of(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

impl Grid {
    /// Takes what a thread prints after it has fetched an error to be about that.
    fn note_printing(&mut self, thread: ThreadId) {
        let Some(Thread { failures, .. }) = self.threads.get_mut(&thread) else { return };
        failures.retain(|&index| {
            self.requests[index].is_printed = self.requests[index].is_checked;
            !self.requests[index].is_printed
        });
    }
}

impl Observer for DeviceRuntime<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::System(SystemCall::Runtime(_) | SystemCall::Printf))
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        // A result may take the place of an argument.
        let words = 0..cx.instr().src.len();
        let all = cx.lanes().iter().map(|lane| words.clone().map(|word| cx.source(word, lane)).collect());
        *cx.observer_state(Vec::<Vec<u32>>::new) = all.collect();
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let (grid, all) = (&mut *self.grid.lock(), std::mem::take(&mut *cx.observer_state(Vec::<Vec<u32>>::new)));
        for (lane, arguments) in cx.lanes().iter().zip(all) {
            match cx.instr().op {
                Op::System(SystemCall::Runtime(function)) => self.serve(grid, cx, lane, function, &arguments),
                _ => grid.note_printing(cx.thread(lane)),
            }
        }
    }
}

impl Call<'_> {
    fn int(&mut self) -> u32 {
        self.arguments.split_off_first().copied().unwrap_or_default()
    }

    fn long(&mut self) -> u64 {
        u64::from(self.int()) | u64::from(self.int()) << 32
    }

    fn dim3(&mut self) -> Dim3 {
        Dim3::new(self.int(), self.int(), self.int())
    }

    fn state(&mut self) -> &mut Thread {
        self.grid.threads.entry(self.thread).or_default()
    }

    fn serve(&mut self, function: RuntimeCall) -> Effect {
        use RuntimeCall::*;
        if function.answer_words() > 0 {
            self.long();
        }
        match function {
            LaunchDevice(null) => return self.launch(null),
            LaunchDeviceV2(null) => return self.launch_buffer(null),
            Memcpy(null) | Memcpy2D(null) | Memcpy3D(null) => return self.copy(function, null),
            Memset(null) | Memset2D(null) | Memset3D(null) => return self.fill(function, null),
            EventRecord(null) => {
                let (event, stream) = (self.event()?, self.ordered_stream(null)?);
                return Ok(Some((stream, ChildWork::Record(event))));
            }
            StreamWaitEvent(null) => return Ok(Some((self.ordered_stream(null)?, ChildWork::Wait(self.event()?)))),
            GetParameterBuffer => self.plain_buffer(),
            GetParameterBufferV2 => self.configured_buffer(),
            StreamCreate => self.create_stream()?,
            EventCreate => self.create_event()?,
            StreamDestroy | EventDestroy => {
                let handle = self.long();
                let table = if function == StreamDestroy { &mut self.grid.streams } else { &mut self.grid.events };
                require!(table.remove(&handle), INVALID_VALUE, "this grid has not created it, or has destroyed it");
            }
            Malloc => self.allocate()?,

            GetLastError | PeekAtLastError => self.fetch_error(function == GetLastError),
            GetErrorString | GetErrorName => self.describe_error(function == GetErrorName),
            Free | GraphSetConditional => {}
            _ => self.query(function)?,
        }
        Ok(None)
    }

    /// No other thread makes the same, and neither does a parent or child of its grid.
    fn new_handle(&mut self) -> u64 {
        let (launch, number) = (self.runtime.launch, self.state().handles);
        self.state().handles += 1;
        let thread = self.thread.block.wrapping_mul(launch.block.count()).wrapping_add(self.thread.thread.into());
        1 << 63 | u64::from(launch.nesting.depth % 8) << 60 | (thread % (1 << 36)) << 24 | u64::from(number % (1 << 24))
    }

    fn create_stream(&mut self) -> Result<(), Refusal> {
        let flags = self.int();
        require!(flags <= 1, INVALID_VALUE, "the flags {flags:#x} are unknown");
        let handle = self.new_handle();
        self.grid.streams.insert(handle);
        self.answer.extend(words_of(handle));
        Ok(())
    }

    fn create_event(&mut self) -> Result<(), Refusal> {
        const DISABLE_TIMING: u32 = 2;
        require!(self.int() & DISABLE_TIMING != 0, INVALID_VALUE, "device code must pass cudaEventDisableTiming");
        let handle = self.new_handle();
        self.grid.events.insert(handle);
        self.answer.extend(words_of(handle));
        Ok(())
    }

    fn stream(&mut self, null: NullStream) -> Result<DeviceStream, Refusal> {
        Ok(match (self.long(), null) {
            (0, NullStream::Block) | (1, _) => DeviceStream::Block(self.thread.block),
            (0, NullStream::Thread) | (2, _) => DeviceStream::Thread(self.thread),
            (3, _) => DeviceStream::Tail,
            (4, _) => DeviceStream::FireAndForget,
            (handle, _) if self.grid.streams.contains(&handle) => DeviceStream::Named(handle),
            _ => refuse!(INVALID_VALUE, "this grid has not created the stream, or has destroyed it"),
        })
    }

    fn ordered_stream(&mut self, null: NullStream) -> Result<DeviceStream, Refusal> {
        let stream = self.stream(null)?;
        let takes_events = !matches!(stream, DeviceStream::Tail | DeviceStream::FireAndForget);
        require!(takes_events, INVALID_VALUE, "the tail launch and fire-and-forget streams take no events");
        Ok(stream)
    }

    fn event(&mut self) -> Result<u64, Refusal> {
        let event = self.long();
        let is_known = self.grid.events.contains(&event);
        require!(is_known, INVALID_VALUE, "this grid has not created the event, or has destroyed it");
        Ok(event)
    }

    fn allocate(&mut self) -> Result<(), Refusal> {
        let (size, limit) = (self.long(), self.runtime.launch.limits.heap_bytes);
        require!(size > 0, INVALID_VALUE, "the size is 0");
        let address = self.view.malloc(self.thread, size, limit);
        require!(address != 0, MEMORY_ALLOCATION, "the heap of {limit} bytes has no room for {size}");
        self.answer.extend(words_of(address));
        Ok(())
    }

    fn fetch_error(&mut self, clears: bool) {
        let state = self.grid.threads.entry(self.thread).or_default();
        self.result = state.last_error.0.into();
        if clears {
            state.last_error = CudaError::SUCCESS;
        }
        for &index in state.failures.iter().rev() {
            if std::mem::replace(&mut self.grid.requests[index].is_checked, true) {
                break;
            }
        }
    }

    fn describe_error(&mut self, wants_name: bool) {
        let error = CudaError(self.int());
        let address = self.runtime.variants.text_on_device(if wants_name { error.name() } else { error.description() });
        self.grid.lacks_memory |= address.is_none();
        self.result = address.unwrap_or_default();
    }
}
