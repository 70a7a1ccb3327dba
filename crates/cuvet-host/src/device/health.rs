//! What kernels have left on each GPU for the program to find: faults, and printed text.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use cuvet_device::CudaError;
use parking_lot::Mutex;

use super::Process;
use crate::LaunchOutcome;
use crate::link::Channel;

#[derive(Default)]
pub(super) struct Health {
    /// The fault, once a call has told the program of it.
    sticky: AtomicU32,
    /// Gives up the work that is running.
    pub(super) cancel: Arc<AtomicBool>,
    unseen: Mutex<Unseen>,
}

#[derive(Default)]
struct Unseen {
    fault: Option<CudaError>,
    /// A recoverable error that the program has not been told of.
    setback: Option<CudaError>,
    has_printed: bool,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Process {
    pub(crate) fn fault(&self, device: usize) -> Option<CudaError> {
        self.health[device].unseen.lock().fault
    }

    pub(crate) fn sticky_error(&self, device: usize) -> Option<CudaError> {
        Some(CudaError(self.health[device].sticky.load(Relaxed))).filter(|&error| error != CudaError::SUCCESS)
    }

    /// Lets the program know of a fault. Only calls that wait or poll do, so that the moment is the same in every run.
    pub(crate) fn reveal_fault(&self, device: usize) -> Option<CudaError> {
        let mut unseen = self.health[device].unseen.lock();
        let Some(error) = unseen.fault else { return unseen.setback.take() };
        self.health[device].sticky.store(error.0, Relaxed);
        Some(error)
    }

    /// Hands the guest what its kernels have printed.
    pub(crate) fn flush_output(&self, guest: &Channel, device: usize) {
        let mut unseen = self.health[device].unseen.lock();
        let texts = [(1, std::mem::take(&mut unseen.stdout)), (2, std::mem::take(&mut unseen.stderr))];
        drop(unseen);
        for (descriptor, text) in texts {
            // A guest that is gone has no use for it.
            let _ = guest.print(descriptor, &text);
        }
    }

    /// For a process that exits. It may have waited for one GPU's kernels only through another GPU.
    pub(crate) fn flush_all_output(&self, guest: &Channel) {
        if self.health.len() > 1 {
            (0..self.health.len()).for_each(|device| self.flush_output(guest, device));
        }
    }

    pub(crate) fn has_printed(&self, device: usize) -> bool {
        self.health[device].unseen.lock().has_printed
    }

    /// For an idle GPU that is being reset. One that has faulted stays lost to the process.
    pub(crate) fn reset_health(&self, device: usize) {
        let mut unseen = self.health[device].unseen.lock();
        unseen.has_printed = false;
        if let Some(error) = &mut unseen.fault {
            *error = CudaError::DEVICES_UNAVAILABLE;
            self.health[device].sticky.store(error.0, Relaxed);
        }
    }

    pub(super) fn absorb(&self, device: usize, outcome: LaunchOutcome) {
        if outcome.error.is_some() {
            self.note_mishap();
        }
        let mut unseen = self.health[device].unseen.lock();
        unseen.has_printed |= !outcome.stdout.is_empty();
        unseen.stdout.extend(outcome.stdout);
        unseen.stderr.extend(outcome.stderr);
        if outcome.is_recoverable {
            unseen.setback = unseen.setback.or(outcome.error);
        } else if let Some(error) = outcome.error {
            unseen.fault.get_or_insert(error);
            self.health[device].cancel.store(true, Relaxed);
        }
    }
}
