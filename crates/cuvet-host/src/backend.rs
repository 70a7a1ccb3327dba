//! What the host hands on: launches to run, and events to watch.

use std::ops::Range;

use cuvet_device::{Child, CudaError, Event, Launch};

/// Runs kernels and watches the program. It is called from many threads at once.
pub trait Backend: Send + Sync {
    /// Runs a kernel, on its stream's worker or on a thread that waits for it. Other streams go on meanwhile.
    fn launch(&self, launch: &Launch) -> LaunchOutcome;

    /// Must not wait for the program or for a launch, either of which may be waiting for this call.
    fn event(&self, event: Event);

    /// The addresses around `address` at which the host may read, or write, without racing with any work issued so far.
    /// An access outside them is sent as an event. `allocation` is the first address of the one that holds `address`.
    fn unclaimed(&self, _process: u32, _allocation: u64, _address: u64, _write: bool) -> Range<u64> {
        0..u64::MAX
    }

    /// The stretches of managed or pinned memory, within one allocation, that nothing has written.
    fn unwritten(&self, _process: u32, _bytes: Range<u64>) -> Vec<Range<u64>> {
        Vec::new()
    }

    /// Whether the host knows that all the work that it has issued is over.
    fn is_all_awaited(&self, _process: u32) -> bool {
        true
    }
}

/// What a kernel leaves behind, apart from memory.
#[derive(Debug, Clone, Default)]
pub struct LaunchOutcome {
    /// Device `printf` text, which the program's `stdout` gets at its next synchronising call.
    pub stdout: Vec<u8>,
    /// The messages of failed asserts, likewise for `stderr`.
    pub stderr: Vec<u8>,
    /// A fault. Launches that are running are cancelled, those that are queued are dropped, and from the next
    /// synchronising call on the program gets this error.
    pub error: Option<CudaError>,
    /// A GPU would not have failed: only the next synchronising call gets it, and the device stays usable.
    pub is_recoverable: bool,
    /// What its threads have given to the device runtime's streams, in the order of their calls.
    pub children: Vec<Child>,
}
