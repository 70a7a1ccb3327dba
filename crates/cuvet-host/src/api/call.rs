//! A call in progress, and the thread that makes it.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use cuvet_debuginfo::CallSite;
use cuvet_device::memory::MAX_DEVICES;
use cuvet_device::{CudaError, EventKind, Gpu, StreamPosition, require};
use cuvet_ir::address_map::HOST_VISIBLE;
use parking_lot::MutexGuard;
use rustc_hash::FxHashMap;

use super::arguments::{Pointer, Stream};
use super::table::Export;
use crate::device::{
    CaptureMode, Context, Function, Intent, LEGACY_STREAM, Process, StackFrame, State, StreamState, Touch,
    legacy_stream,
};
use crate::error::{Failure, Result};
use crate::link::{BadAddress, Channel, Link};
use crate::protocol::word;

/// More than any real list that a call is given.
const LONGEST_LIST: u64 = 1 << 24;
pub(super) const FEW_GPUS: &str = "it needs more GPUs than cuvet models, which --devices sets";

#[derive(Default)]
pub(super) struct Thread {
    pub(super) number: u32,
    pub(super) last_error: Cell<CudaError>,
    pub(super) capture_mode: Cell<CaptureMode>,
    /// The current one is last.
    pub(super) contexts: RefCell<Vec<Context>>,
    /// The device that the runtime takes while there is no context.
    pub(super) default_device: Cell<usize>,
    /// By device.
    own_streams: [Cell<u64>; MAX_DEVICES],
    texts: RefCell<FxHashMap<String, u64>>,
}

impl Thread {
    pub(super) fn new(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    pub(super) fn end(self, process: &Process) {
        let mut state = process.state.lock();
        let streams = self.own_streams.iter().filter_map(|key| state.streams.remove(key.get()).ok());
        streams.for_each(|stream| process.retire_queue(stream.queue));
    }
}

pub(super) struct Call<'a> {
    pub(super) process: &'a Arc<Process>,
    pub(super) channel: &'a Channel,
    pub(super) thread: &'a Thread,
    pub(super) export: &'static Export,
    pub(super) words: &'a [u64; word::COUNT],
    pub(super) intent: Cell<Intent>,
    site: OnceCell<CallSite>,
    /// The device that the call names, if it does not act on the current one.
    named_device: Cell<Option<usize>>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        process: &'a Arc<Process>,
        channel: &'a Channel,
        thread: &'a Thread,
        export: &'static Export,
        words: &'a [u64; word::COUNT],
    ) -> Self {
        Self {
            process,
            channel,
            thread,
            export,
            words,
            intent: Cell::default(),
            site: OnceCell::new(),
            named_device: Cell::new(None),
        }
    }

    pub(super) fn name(&self) -> &'static str {
        self.export.name
    }

    pub(super) fn gpu(&self) -> &'static Gpu {
        self.process.gpu()
    }

    /// The device that the call acts on.
    pub(super) fn device(&self) -> usize {
        let current = || self.context().map_or(self.thread.default_device.get(), |context| context.device);
        self.named_device.get().unwrap_or_else(current)
    }

    pub(super) fn act_on(&self, device: usize) {
        self.named_device.set(Some(device));
    }

    /// Acts on another device for a part of the call.
    pub(super) fn on_device<T>(&self, device: usize, action: impl FnOnce() -> T) -> T {
        let before = self.named_device.replace(Some(device));
        let result = action();
        self.named_device.set(before);
        result
    }

    /// The machine's index of each device.
    pub(super) fn gpus(&self) -> &'a [usize] {
        self.process.environment(self.channel).gpus.as_deref().unwrap_or_default()
    }

    /// Checks a device's number.
    pub(super) fn ordinal(&self, device: i32) -> Result<usize> {
        let count = self.gpus().len();
        if device >= count as i32 {
            self.withhold(FEW_GPUS);
        }
        match count {
            1 => require!(device == 0, INVALID_DEVICE, "there is no device {device}, only device 0"),
            _ => require!((device as usize) < count, INVALID_DEVICE, "there is no device {device} among the {count}"),
        }
        Ok(device as usize)
    }

    /// Makes the call act on the device with this number.
    pub(super) fn select(&self, device: i32) -> Result<usize> {
        self.ordinal(device).inspect(|&device| self.act_on(device))
    }

    pub(super) fn state(&self) -> MutexGuard<'a, State> {
        self.process.state.lock()
    }

    /// Where the `<<<>>>` is that this call carries out, if it does.
    pub(super) fn configured_at(&self) -> Option<u64> {
        Some(self.words[word::CONFIGURED_AT]).filter(|&address| address != 0)
    }

    pub(super) fn site(&self) -> CallSite {
        let capture =
            || self.process.stacks.lock().capture(self.channel, self.words[word::RETURN_ADDRESS], self.configured_at());
        self.site.get_or_init(capture).clone()
    }

    pub(super) fn frame(&self) -> StackFrame {
        StackFrame { thread: self.thread.number, pointer: self.words[word::STACK_POINTER] }
    }

    pub(super) fn report(&self, kind: EventKind) {
        self.process.report(&self.site(), kind);
    }

    /// Uses the guest's memory. An argument may lie in a page that is closed.
    pub(super) fn reach<T>(&self, mut access: impl FnMut(&Link) -> Result<T, BadAddress>) -> Result<T> {
        let link = &self.process.link;
        let first = access(link);
        let retry = |error| {
            let result = if self.process.open_all_pages(self.channel) { access(link) } else { return Err(error) };
            self.process.close_pages_unless_all_awaited(self.channel);
            result
        };
        Ok(first.or_else(retry)?)
    }

    /// Says first which of the guest's bytes [`Call::reach`] is to use.
    pub(super) fn touch(&self, address: u64, length: usize, touch: Touch) {
        if HOST_VISIBLE.contains(&address) {
            self.process.host_touches(self.channel, address..address.saturating_add(length as u64), touch);
        }
    }

    pub(super) fn read<T: Pod>(&self, from: Pointer<T>) -> Result<T> {
        require!(!from.is_null(), INVALID_VALUE, "a pointer argument is null");
        self.touch(from.0, size_of::<T>(), Touch::Read);
        self.reach(|link| link.read_value(self.channel, from.0))
    }

    pub(super) fn read_list<T: Pod>(&self, from: Pointer<T>, count: u64) -> Result<Vec<T>> {
        require!(count <= LONGEST_LIST, INVALID_VALUE, "a list is said to have {count} entries");
        let mut list = vec![T::zeroed(); count as usize];
        if count > 0 {
            require!(!from.is_null(), INVALID_VALUE, "a list of {count} entries is null");
            self.touch(from.0, size_of_val(&list[..]), Touch::Read);
            self.reach(|link| link.read(Some(self.channel), from.0, bytemuck::cast_slice_mut(&mut list)))?;
        }
        Ok(list)
    }

    pub(super) fn read_bytes(&self, from: Pointer<u8>, size: u64) -> Result<Vec<u8>> {
        let pieces = (0..size).step_by(LONGEST_LIST as usize);
        let read = |offset| self.read_list(Pointer::new(from.0.wrapping_add(offset)), LONGEST_LIST.min(size - offset));
        Ok(pieces.map(read).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Writes as much of a C string as fits.
    pub(super) fn write_text(&self, to: Pointer<u8>, room: u64, text: &str) -> Result {
        require!(room as i64 > 0, INVALID_VALUE, "there is no room for the answer");
        self.write_list(to, &[&text.as_bytes()[..text.len().min(room as usize - 1)], &[0]].concat())
    }

    pub(super) fn write<T: Pod>(&self, to: Pointer<T>, value: T) -> Result {
        self.write_list(to, &[value])
    }

    pub(super) fn write_unless_null<T: Pod>(&self, to: Pointer<T>, value: T) -> Result {
        if to.is_null() { Ok(()) } else { self.write(to, value) }
    }

    pub(super) fn write_list<T: Pod>(&self, to: Pointer<T>, values: &[T]) -> Result {
        require!(!to.is_null(), INVALID_VALUE, "the pointer for the result is null");
        self.touch(to.0, size_of_val(values), Touch::Store);
        self.reach(|link| link.write(Some(self.channel), to.0, bytemuck::cast_slice(values)))
    }

    /// The address of a new copy of `bytes` that the guest keeps for good.
    pub(super) fn lend(&self, bytes: &[u8]) -> Result<u64> {
        let address = self.channel.keep(if bytes.is_empty() { &[0] } else { bytes });
        address.map_err(|_| Failure::exhausted("the program has no room for the answer"))
    }

    /// The address of a C string in the guest, which is made once.
    pub(super) fn keep_text(&self, text: &str) -> Result<u64> {
        if let Some(&address) = self.thread.texts.borrow().get(text) {
            return Ok(address);
        }
        let address = self.lend(&[text.as_bytes(), &[0]].concat())?;
        self.thread.texts.borrow_mut().insert(text.into(), address);
        Ok(address)
    }

    pub(super) fn function(&self, stub: u64) -> Result<Function> {
        self.process.registry.lock().function(self.process, self.channel, stub, self.device()).cloned()
    }

    /// The address and size of a variable.
    pub(super) fn symbol(&self, shadow: u64) -> Result<(u64, u64)> {
        self.process.registry.lock().variable(self.process, self.channel, shadow, self.device())
    }

    /// The stream's key in the table. A thread's own stream is made when it is first named.
    pub(super) fn resolve(&self, state: &mut State, stream: Stream) -> Result<u64> {
        if (stream == Stream::PER_THREAD || stream.0 == LEGACY_STREAM) && self.current_context().is_none() {
            return Err(Failure::misuse(CudaError::INVALID_CONTEXT, "the thread has no current context"));
        } else if stream.0 == LEGACY_STREAM {
            return Ok(legacy_stream(self.device()));
        } else if stream != Stream::PER_THREAD {
            return Ok(stream.0);
        }
        let own = &self.thread.own_streams[self.device()];
        if state.streams.get(own.get()).is_err() {
            own.set(state.streams.insert(StreamState::new(self.process.open_queue(self.device(), true))));
        }
        Ok(own.get())
    }

    pub(super) fn device_of(&self, stream: Stream) -> Result<usize> {
        let mut state = self.state();
        let stream = self.resolve(&mut state, stream)?;
        Ok(state.streams.get(stream)?.device())
    }

    /// Refuses a `thing` of another context than that of the stream, which is given by its key.
    pub(super) fn require_context(&self, state: &State, stream: u64, context: u64, thing: &str) -> Result {
        let reason = match state.streams.get(stream)?.context {
            0 if self.current_context() != Some(context) => "the current one",
            own if own != 0 && own != context => "the stream's",
            _ => return Ok(()),
        };
        let reason = format!("the {thing} belongs to another context than {reason}");
        Err(Failure::misuse(CudaError::INVALID_RESOURCE_HANDLE, &reason))
    }

    /// Notes that the answer offers the program less than a real machine might.
    pub(super) fn withhold(&self, why: &'static str) {
        self.process.withhold(why, || self.site());
    }

    pub(super) fn require_visible_gpu(&self) -> Result {
        match self.process.environment(self.channel).gpus {
            Ok(_) => self.process.session.has_shown_gpu.store(true, Relaxed),
            Err(error) => {
                self.withhold(match error {
                    CudaError::NO_DEVICE => "CUDA_VISIBLE_DEVICES hides every GPU",
                    _ => "CUDA_VISIBLE_DEVICES names a GPU twice, or CUDA_DEVICE_ORDER is not valid",
                });
                return Err(Failure::Quiet(error));
            }
        }
        Ok(())
    }

    /// The stream's queue, for a call that cannot be captured.
    pub(super) fn queue(&self, stream: Stream) -> Result<u64> {
        let mut state = self.state();
        let stream = self.resolve(&mut state, stream)?;
        state.queue(stream)
    }

    /// For the calls that a capture would miss, and that only its relaxed mode allows.
    pub(super) fn forbid_in_capture(&self) -> Result {
        let own_mode = self.thread.capture_mode.get();
        self.state().forbid_during(|capture| match (own_mode, capture.mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => capture.thread == self.thread.number,
        })
    }

    /// Blocks until these operations are over, and then passes on what kernels have printed and any fault.
    pub(super) fn wait_for(&self, points: Vec<StreamPosition>) -> Result {
        self.process.announce_wait(&points);
        self.process.wait_for(self.channel, &points);
        self.process.flush_output(self.channel, self.device_behind(&points));
        self.state().pools.values_mut().for_each(|pool| pool.trim(pool.release_threshold));
        self.learn(points)
    }

    /// For the calls whose whole purpose is to wait.
    pub(super) fn synchronize(&self, points: Vec<StreamPosition>) -> Result {
        self.intent.set(Intent::Synchronize);
        self.wait_for(points)
    }

    /// Lets the work that has been issued finish where a GPU would not wait, so that what follows is the same in every
    /// run. The program learns nothing from it.
    pub(super) fn let_work_finish(&self) {
        self.process.let_finish(self.channel, &self.process.ends(None));
    }

    pub(super) fn wait_for_device(&self) -> Result {
        self.wait_for(self.process.ends_on(&[self.device()]))
    }

    /// Gives `cudaErrorNotReady` unless these operations are over.
    pub(super) fn poll(&self, points: Vec<StreamPosition>) -> Result {
        if self.process.are_over(&points) { self.learn(points) } else { Err(Failure::Quiet(CudaError::NOT_READY)) }
    }

    /// The device whose output and faults a wait for these operations shows.
    fn device_behind(&self, points: &[StreamPosition]) -> usize {
        let own = points.iter().filter(|&&point| self.process.is_own(point));
        let mut devices = own.map(|point| StreamPosition::parts_of(point.stream).1);
        devices.next().filter(|&first| devices.all(|other| other == first)).unwrap_or(self.device())
    }

    fn learn(&self, over: Vec<StreamPosition>) -> Result {
        let device = self.device_behind(&over);
        self.process.note_awaited(self.channel, over);
        self.process.reveal_fault(device).map_or(Ok(()), |error| Err(Failure::Quiet(error)))
    }
}
