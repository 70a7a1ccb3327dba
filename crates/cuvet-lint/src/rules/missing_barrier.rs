//! One thread reads shared memory that another writes, with no barrier between.
//!
//! The reader may see the old value or the new. The rule works out each thread's addresses, and reports a pair of
//! threads that meet. It covers the write in a loop's next round that overtakes a read in this one, and an atomic on a
//! counter or a histogram that another thread clears. Under a test such as `i < n`, an unknown size is taken to be large.
//!
//! ```cuda
//! tile[threadIdx.x] = in[i];
//! out[i] = tile[255 - threadIdx.x];
//! ```
//!
//! Put `__syncthreads()` between the two, or `__syncwarp()` if the threads are in one warp.

use super::sharing::{Hazard, conflicts};
use super::{Issue, Program};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        for conflict in conflicts(run, geometry).into_iter().filter(|conflict| !conflict.is_warp_synchronous) {
            let [first, second] = conflict.threads;
            let (earlier, later) = match conflict.hazard {
                Hazard::ReadAfterWrite => ("writes", "reads"),
                Hazard::WriteAfterRead => ("reads", "overwrites"),
                Hazard::AtomicAfterWrite => ("writes", "atomically updates"),
            };
            let issue = Issue::at(
                conflict.later,
                format!("{second} {later} shared memory that {first} {earlier}, with no barrier between"),
            );
            issues.push(issue.related(conflict.earlier.span, format!("{first} {earlier} it here")).launched(geometry));
        }
    }
}
