//! What the host hands on: launches to run, and events to watch.

use cuvet_device::{CudaError, Event, Launch};

/// Runs kernels and watches the program. It is called from many threads at once.
pub trait Backend: Send + Sync {
    /// Runs a kernel, on its stream's worker or on a thread that waits for it. Other streams go on meanwhile.
    fn launch(&self, launch: &Launch) -> LaunchOutcome;

    /// Must not wait for the program or for a launch, either of which may be waiting for this call.
    fn event(&self, event: Event);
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
}
