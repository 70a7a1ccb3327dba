//! Hands the calls of NVIDIA's math libraries to `cuvet-libs`, and gives those the process's memory and streams.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_device::{CudaError, EventKind, Extent, Gpu, OperandFault, Refusal, Region};
use cuvet_ir::address_map::RESERVED;
use cuvet_libs::{Caller, Error, Function, Purpose, Rows, Status, Task};

use super::prelude::*;
use super::table::{Entry, Needs};
use crate::abi::direction;
use crate::device::{Intent, LibraryWork, Operation, Transfer, Work};
use crate::protocol::word;

pub(super) fn entry(function: &Function) -> &'static Entry {
    match function.uses_device() {
        true => &Entry { names: &[], needs: Needs::Context, handler: answer },
        false => &Entry { names: &[], needs: Needs::Nothing, handler: answer },
    }
}

fn answer(call: &Call) -> Result<u64> {
    let function = call.export.math.as_ref().expect("only a math library's export has this entry");
    let runtime = Runtime { call, failure: Cell::new(None) };
    let (integers, floats) = call.words[..word::RETURN_ADDRESS].split_at(word::FLOATS);
    let (purpose, result) = function.call(&runtime, &call.process.math, integers, floats);
    call.intent.set(match purpose {
        Purpose::Other | Purpose::Probe => Intent::Other,
        Purpose::Work { output } => Intent::LibraryWork { output },
        Purpose::Print(status) => Intent::PrintStatus(status),
    });
    let refusal = |status: Status, reason: String| {
        // Another call may do what the library cannot do in this type or size.
        let error = if matches!(status, Status::NotSupported | Status::InvalidSize) {
            CudaError::NOT_SUPPORTED
        } else {
            CudaError::INVALID_VALUE
        };
        Failure::Refused(Refusal { error, reason, status: Some(function.status(status)) })
    };
    match result {
        Ok(value) => Ok(value),
        // The answer to a question is no failure of the program's.
        Err(Error::Refused(status, _)) if purpose == Purpose::Probe => Ok(function.status(status).code.into()),
        Err(Error::Refused(status, reason)) => Err(refusal(status, reason)),
        Err(Error::Unserved(detail)) => Err(Failure::Unsupported(detail)),
        Err(Error::Exhausted) => Err(Failure::exhausted("this machine has no memory for its operands")),
        Err(Error::Runtime) => Err(runtime.failure.take().unwrap_or(Failure::Quiet(CudaError::UNKNOWN))),
    }
}

/// Tells the backend of a failure, and gives the status that the program gets for it.
pub(super) fn conclude(call: &Call, function: &Function, mut failure: Failure) -> u64 {
    let status = match &mut failure {
        Failure::Refused(refusal) | Failure::Misuse(refusal) => {
            *refusal.status.get_or_insert(function.status(Status::ExecutionFailed))
        }
        Failure::Unsupported(_) => function.status(Status::NotSupported),
        Failure::Exhausted(_) => function.status(Status::AllocationFailed),
        Failure::Quiet(CudaError::NO_DEVICE) => function.status(Status::NotInitialized),
        Failure::Quiet(_) => function.status(Status::ExecutionFailed),
    };
    call.conclude(Some(failure));
    status.code.into()
}

struct Runtime<'a> {
    call: &'a Call<'a>,
    /// What [`Error::Runtime`] stands for.
    failure: Cell<Option<Failure>>,
}

impl Runtime<'_> {
    fn keep<T>(&self, result: Result<T>) -> Result<T, Error> {
        result.map_err(|failure| {
            self.failure.set(Some(failure));
            Error::Runtime
        })
    }

    fn stream(&self, handle: u64) -> Stream {
        Stream::new(handle, self.call.export)
    }

    fn work(&self, stream: Stream, task: Task) -> Result<LibraryWork> {
        let (call, device) = (self.call, self.call.device_of(stream)?);
        if !call.process.session.has_used_math.swap(true, Relaxed) {
            call.report(EventKind::LibraryStandsIn);
        }
        let memory = Arc::new(call.process.memory.seen_by(device, call.state().devices[device].peers));
        Ok(LibraryWork { call: call.name(), task, memory, launches: 0 })
    }

    /// The real library would crash on an address that only the device can reach.
    fn require_host(&self, operand: &'static str, address: u64) -> Result<(), Error> {
        let found = self.call.process.memory.find(address);
        if !RESERVED.contains(&address) || found.is_none_or(|found| found.kind().is_host_visible()) {
            return Ok(());
        }
        let fault = OperandFault::OnDevice { address };
        self.call.process.note_mishap();
        self.call.report(EventKind::LibraryFaulted { call: self.call.name(), operand, fault });
        self.keep(Err(Failure::Quiet(CudaError::INVALID_VALUE)))
    }
}

impl Caller for Runtime<'_> {
    fn read(&self, operand: &'static str, address: u64, size: u64) -> Result<Vec<u8>, Error> {
        self.require_host(operand, address)?;
        self.keep(self.call.read_bytes(Pointer::new(address), size))
    }

    fn write(&self, operand: &'static str, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.require_host(operand, address)?;
        self.keep(self.call.write_list(Pointer::new(address), bytes))
    }

    fn text(&self, text: &str) -> Result<u64, Error> {
        self.keep(self.call.keep_text(text))
    }

    fn print(&self, descriptor: u64, text: &str) {
        // A guest that is gone has no use for it.
        _ = self.call.channel.print(descriptor, text.as_bytes());
    }

    fn gpu(&self) -> &'static Gpu {
        self.call.gpu()
    }

    fn gpu_count(&self) -> usize {
        self.call.state().devices.len()
    }

    fn free_bytes(&self, gpu: usize) -> u64 {
        self.call.on_device(gpu, || self.call.free_bytes(&self.call.state())[1])
    }

    fn withhold(&self, why: &'static str) {
        self.call.withhold(why);
    }

    fn submit(&self, stream: u64, task: Task) -> Result<(), Error> {
        let stream = self.stream(stream);
        self.keep(self.work(stream, task).and_then(|work| self.call.submit(stream, Operation::Library(work)).map(drop)))
    }

    fn run(&self, stream: u64, task: Task) -> Result<(), Error> {
        let (call, stream) = (self.call, self.stream(stream));
        let run = |queue| call.wait_for(vec![call.enqueue(queue, Work::Library(self.work(stream, task)?))]);
        self.keep(call.queue(stream).and_then(run))
    }

    fn copy(
        &self,
        Rows { to, to_pitch, from, from_pitch, width, height }: Rows,
        stream: Option<u64>,
    ) -> Result<(), Error> {
        let (to, from) = (Region::new(to, to_pitch, height), Region::new(from, from_pitch, height));
        let transfer =
            Transfer { to, from, extent: Extent { width, height, depth: 1 }, direction: direction::INFERRED };
        let order = Order { stream: self.stream(stream.unwrap_or(0)), is_async: stream.is_some() };
        self.keep(self.call.copy(transfer, None, order))
    }

    fn synchronize(&self) {
        // The next call that needs the device tells the program of a fault.
        _ = self.call.wait_for_device();
    }
}
