//! Host code reads or writes through a pointer to device memory.
//!
//! The address means nothing to the CPU, so the program dies of a segmentation fault. The pointer is followed through
//! helpers, return values, fields and containers, and into functions such as `memcpy` and `std::fill`. A function that
//! holds `#pragma acc` or `#pragma omp target` is left alone.
//!
//! ```cuda
//! cudaMalloc(&hits, sizeof(int));
//! printf("%d\n", *hits);
//! ```
//!
//! Copy the data with `cudaMemcpy`, or allocate it with `cudaMallocManaged`.

use super::{Issue, Program};
use crate::flow::Origin;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (event, access) in program.host_runs().flat_map(|run| run.accesses()) {
        if let Some(object) = access.address.pointee().filter(|object| object.origin() == Origin::Device) {
            if program.unit.function_at(event.span).is_some_and(|function| function.offloads) {
                continue;
            }
            let verb = if access.stored.is_some() { "writes" } else { "reads" };
            let issue = Issue::at(event, format!("host code {verb} device memory")).about(object);
            issues.push(issue.note("copy it with `cudaMemcpy`, or allocate it with `cudaMallocManaged`"));
        }
    }
}
