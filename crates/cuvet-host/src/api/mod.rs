//! Checks and answers the runtime's calls.
//!
//! Each module lists its own with [`calls!`](table::calls), as plain functions whose parameters follow the C signature.
//! One host thread serves each guest thread: it looks the call up, applies what all calls share, such as lazy
//! initialization and sticky errors, and runs the function. A panic there becomes an internal error of that one call.
//!
//! The calls of the math libraries go to `cuvet-libs` instead, through [`math`].

mod arguments;
mod array_copies;
mod arrays;
mod call;
mod copies;
mod device;
mod driver;
mod events;
mod fills;
mod functions;
mod graph;
mod host_memory;
mod interprocess;
mod launches;
mod limits;
mod managed;
mod math;
mod memory;
mod modules;
mod nvtx;
mod outcome;
mod peers;
mod pools;
mod registration;
mod streams;
mod submit;
mod table;
mod tensor_maps;
mod textures;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::{CudaError, EventKind, refuse, require};

use self::call::{Call, Thread};
use self::table::{Entry, Needs};
pub use self::table::{RuntimeCall, runtime_calls};
use crate::device::Process;
use crate::error::{Failure, Result, panic_message};
use crate::link::Channel;
use crate::protocol::{notice, word};

/// The calls, under the headings that the manual gives them.
const GROUPS: &[(&str, &[Entry])] = &[
    ("Registration", registration::CALLS),
    ("Device and errors", device::CALLS),
    ("Device and errors", limits::CALLS),
    ("Several GPUs", peers::CALLS),
    ("Memory", memory::CALLS),
    ("Memory", host_memory::CALLS),
    ("Memory", managed::CALLS),
    ("Memory", pools::CALLS),
    ("Copies and memsets", copies::CALLS),
    ("Copies and memsets", array_copies::CALLS),
    ("Copies and memsets", fills::CALLS),
    ("Kernels", launches::CALLS),
    ("Kernels", functions::CALLS),
    ("Kernels", driver::kernels::CALLS),
    ("Modules and linking", modules::CALLS),
    ("Device and errors", driver::devices::CALLS),
    ("Contexts", driver::contexts::CALLS),
    ("Memory", driver::memory::CALLS),
    ("Virtual memory", driver::virtual_memory::CALLS),
    ("Tensor maps", tensor_maps::CALLS),
    ("Sharing between processes", interprocess::CALLS),
    ("Copies and memsets", driver::transfers::CALLS),
    ("Streams and events", streams::CALLS),
    ("Streams and events", events::CALLS),
    ("Streams and events", driver::values::CALLS),
    ("Arrays, textures and surfaces", arrays::CALLS),
    ("Arrays, textures and surfaces", textures::CALLS),
    ("Arrays, textures and surfaces", driver::arrays::CALLS),
    ("Graphs", graph::CALLS),
    ("Graphs", graph::nodes::CALLS),
    ("Graphs", graph::executables::CALLS),
    ("Graphs", graph::launch::CALLS),
    ("Graphs", graph::capture::CALLS),
    ("Graphs", graph::objects::CALLS),
    ("Graphs", graph::conditional::CALLS),
];

/// What every module of calls uses.
mod prelude {
    pub(super) use cuvet_device::{refuse, require};

    pub(super) use super::arguments::{Order, Pointer, Stream};
    pub(super) use super::call::Call;
    pub(super) use super::table::calls;
    pub(super) use crate::error::{Failure, Result};
}

/// Answers one guest thread until it ends.
pub(crate) fn serve_thread(process: &Arc<Process>, channel: Channel, number: u32) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| answer_all(process, channel, number))) {
        process.report(&CallSite::default(), EventKind::Internal { message: panic_message(&*panic) });
        // The thread would otherwise wait for its answer for ever.
        process.link.close();
    }
}

fn answer_all(process: &Arc<Process>, channel: Channel, number: u32) {
    let thread = Thread::new(number);
    while let Ok(request) = channel.next_request() {
        match request.number {
            notice::THREAD_EXIT => {
                channel.release();
                break;
            }
            notice::AGENT => return process.link.adopt_agent(channel),
            notice::FORK => {
                // The child could not have pages opened. The parent ends this when it goes on.
                process.stop_watching_stores(&channel);
                process.on_io_start(&channel, 0..u64::MAX, false);
                channel.answer(process.save_fork_state());
            }
            notice::EXIT => {
                process.flush_all_output(&channel);
                process.note_exit(request.words[0] as u8);
                channel.answer(0);
            }
            notice::FAULT => {
                let [address, write, instruction, stack_pointer, ..] = request.words;
                channel.answer_with(&process.on_host_fault(
                    &channel,
                    address,
                    write != 0,
                    (instruction, stack_pointer),
                ));
            }
            notice::IO_START | notice::IO_END | notice::FREED => {
                let [address, length, moved, write, ..] = request.words;
                let bytes = address..address.saturating_add(length);
                match request.number {
                    notice::IO_START => process.on_io_start(&channel, bytes, write != 0),
                    notice::IO_END => process.on_io_end(&channel, bytes, moved, write != 0),
                    _ => process.on_free(&channel, bytes),
                }
                channel.answer(0);
            }
            number => {
                let call =
                    table::export(number).map(|export| Call::new(process, &channel, &thread, export, &request.words));
                let result = call.map_or(CudaError::UNKNOWN.0.into(), |call| answer(&call));
                // Once it has the answer, the thread may well crash by itself.
                if process.link.is_closed() {
                    process.note_death_in_call();
                }
                channel.answer(result);
            }
        }
    }
    thread.end(process);
}

fn answer(call: &Call) -> u64 {
    let failure = match catch_unwind(AssertUnwindSafe(|| dispatch(call))) {
        Ok(Ok(value)) => {
            call.conclude(None);
            return value;
        }
        Ok(Err(failure)) => failure,
        Err(panic) => {
            call.report(EventKind::Internal { message: format!("in {}: {}", call.name(), panic_message(&*panic)) });
            Failure::Quiet(CudaError::UNKNOWN)
        }
    };
    if let Some(function) = &call.export.math {
        return math::conclude(call, function, failure);
    }
    let error = failure.error();
    if error != CudaError::NOT_READY && !call.export.is_driver {
        call.thread.last_error.set(error);
    }
    call.conclude(Some(failure));
    if call.export.is_driver { driver::result_for(error) } else { error }.0.into()
}

fn dispatch(call: &Call) -> Result<u64> {
    call.process.note_frame(call.frame());
    let entry = match &call.export.math {
        Some(function) => Some(math::entry(function)),
        None => call.export.entry,
    };
    let entry = entry.ok_or(Failure::Unsupported(String::new()))?;
    if entry.needs != Needs::Nothing {
        let is_permitted = call.words[word::IN_CALLBACK] == 0 || call.name() == "cudaGetDeviceCount";
        require!(is_permitted, NOT_PERMITTED, "a stream's callback may not call CUDA");
        if call.process.forked_late {
            refuse!(INITIALIZATION_ERROR, "the process was forked from one that had already used CUDA");
        }
        if call.export.is_driver && !call.process.is_initialised() {
            // The environment is read only by `cuInit`, whose failure has been noted.
            match call.process.has_seen_no_gpu() {
                true => return Err(Failure::Quiet(CudaError::INITIALIZATION_ERROR)),
                false => refuse!(INITIALIZATION_ERROR, "cuInit has not been called"),
            }
        }
        call.require_visible_gpu()?;
        if !call.export.is_driver {
            call.process.initialise(call.channel);
        }
    }
    if call.export.needs_current_context {
        driver::contexts::known(call, 0)?;
    } else if !call.export.is_driver && (entry.needs == Needs::Context || call.name() == "cudaSetDeviceFlags") {
        call.fall_back_on_primary_context();
    }
    match call.process.sticky_error(call.device()) {
        Some(error) if entry.needs == Needs::Context => Err(Failure::Quiet(error)),
        _ => (entry.handler)(call),
    }
}
