//! Tells the backend how a call has ended.

use cuvet_device::{CudaError, EventKind, Refusal};

use super::call::Call;
use crate::device::{Attempt, Intent};
use crate::error::Failure;
use crate::protocol::word;

/// Parts of the names of the calls that give a stream or a graph something to do.
const WORK: [&str; 11] = [
    "Memcpy",
    "Memset",
    "Launch",
    "GraphAdd",
    "EventRecord",
    "RecordEvent",
    "WaitEvent",
    "AddCallback",
    "StreamWriteValue",
    "StreamWaitValue",
    "StreamBatchMemOp",
];
/// These only ask, or try an update that programs are ready to see refused.
const NO_WORK: [&str; 3] = ["Get", "IsCapturing", "GraphExec"];

impl Call<'_> {
    /// Whether the program lacks some work, or the order of some, if this call fails with `error`.
    fn loses_work(&self, error: CudaError) -> bool {
        let has = |parts: &[&str]| parts.iter().any(|part| self.name().contains(part));
        (has(&WORK) && !has(&NO_WORK)) || (error.is_about_capture() && !has(&["IsCapturing", "GetCaptureInfo"]))
    }

    fn refusal_event(&self, intent: &Intent, refusal: Refusal, is_misuse: bool) -> EventKind {
        match intent {
            Intent::Launch(launch) if !is_misuse && !refusal.error.is_about_capture() => {
                let kernel = self.process.registry.lock().kernel_name(self.process, self.channel, launch.kernel);
                EventKind::LaunchRefused { kernel: kernel.map(Into::into), refusal, is_recovered: false }
            }
            _ => {
                let call = if self.configured_at().is_some() { "the launch" } else { self.name() };
                let is_work = matches!(intent, Intent::LibraryWork { .. });
                let loses_work = is_misuse || is_work || self.loses_work(refusal.error);
                EventKind::CallFailed { call, refusal, loses_work, is_recovered: false }
            }
        }
    }

    pub(super) fn conclude(&self, failure: Option<Failure>) {
        let (process, call, intent) = (self.process, self.name(), self.intent.take());
        let attempt = Attempt { thread: self.thread.number, return_address: self.words[word::RETURN_ADDRESS], intent };
        let settled = process.failures.lock().follow(&attempt, failure.is_none());
        process.send(settled);
        let (refusal, is_misuse) = match failure {
            // A call that the guest's death cut short says nothing about the program.
            _ if process.link.is_closed() => return,
            None | Some(Failure::Quiet(_)) => return,
            Some(Failure::Unsupported(detail)) => {
                let (detail, is_query) = (Some(detail).filter(|text| !text.is_empty()), call.contains("Get"));
                return self.let_down(EventKind::Unsupported { call, detail, is_query });
            }
            Some(Failure::Exhausted(reason)) => return self.let_down(EventKind::Exhausted { call, reason }),
            Some(Failure::Refused(refusal)) => (refusal, false),
            Some(Failure::Misuse(refusal)) => (refusal, true),
        };
        let error = refusal.error;
        // The call that has broken a capture stands for all that fail because of it.
        if error != CudaError::STREAM_CAPTURE_INVALIDATED {
            let event = process.event(&self.site(), self.refusal_event(&attempt.intent, refusal, is_misuse));
            let settled = process.failures.lock().add(attempt, error, event);
            process.send(settled);
        }
    }

    fn let_down(&self, kind: EventKind) {
        self.process.note_mishap();
        self.report(kind);
    }
}
