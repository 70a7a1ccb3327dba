//! Running the work of the math libraries.

use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::Memory;
use cuvet_device::{CudaError, Event, EventKind, OperandFault, StreamPosition};
use cuvet_libs::{Stop, Task};

use super::Process;
use crate::LaunchOutcome;

#[derive(Clone)]
pub(crate) struct LibraryWork {
    pub(crate) call: &'static str,
    pub(crate) task: Task,
    /// As its GPU saw it at the call.
    pub(crate) memory: Arc<Memory>,
    /// How many launches the process had issued ahead of it, which places its findings among theirs.
    pub(crate) launches: u64,
}

impl Process {
    pub(super) fn run_library(&self, at: StreamPosition, site: &CallSite, work: &LibraryWork) {
        let (call, options) = (work.call, &self.session.options);
        if options.is_out_of_time() {
            return;
        }
        let report = |kind| self.send(vec![Event { launches: work.launches, ..self.event(site, kind) }]);
        let _unreported = self.session.transfers.read_recursive();
        let (accesses, ending) = work.task.run(&work.memory, options.threads);
        report(EventKind::LibraryRan { at, call, accesses, memory: self.memory.clone() });
        let (event, error) = match ending {
            Ok(()) => return,
            Err(Stop::Fault { operand, fault }) => {
                let error = match fault {
                    OperandFault::Misaligned { .. } => CudaError::MISALIGNED_ADDRESS,
                    _ => CudaError::ILLEGAL_ADDRESS,
                };
                (EventKind::LibraryFaulted { call, operand, fault }, error)
            }
            Err(Stop::Exhausted) => {
                let reason = "this machine has no memory for its operands".into();
                (EventKind::Exhausted { call, reason }, CudaError::MEMORY_ALLOCATION)
            }
        };
        report(event);
        self.absorb(work.memory.device(), LaunchOutcome { error: Some(error), ..LaunchOutcome::default() });
    }
}
