//! Host code touches pinned or managed memory that a kernel or an asynchronous copy may still be writing.
//!
//! Launches and `cudaMemcpyAsync` return at once, so the host may see the old data.
//!
//! ```cuda
//! count<<<blocks, 256>>>(managed);
//! printf("%d\n", *managed);
//! ```
//!
//! Wait first, with `cudaStreamSynchronize`, `cudaEventSynchronize` or `cudaDeviceSynchronize`.

use super::{Issue, Program};
use crate::flow::{Origin, What};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for run in program.host_runs() {
        let mut reported = Vec::new();
        // Polling through a volatile pointer is deliberate.
        for (event, access) in run.accesses().filter(|(_, access)| !access.ty.is_volatile) {
            let Some((index, work)) = access.awaits.and_then(|index| Some((index, run.events.get(index)?))) else {
                continue;
            };
            let Some(object) = access.address.pointee().filter(|object| object.origin() != Origin::Device) else {
                continue;
            };
            // A pipeline fills one part of a buffer while the device works on another.
            let is_pipeline = access.stored.is_some()
                && access.address.as_address().is_some_and(|(_, offset)| offset.as_constant() != Some(0));
            if is_pipeline || reported.contains(&index) {
                continue;
            }
            reported.push(index);
            let noun = if matches!(work.what, What::Launch(_)) { "kernel" } else { "copy" };
            let verb = if access.stored.is_some() { "writes" } else { "reads" };
            let issue = Issue::at(event, format!("the host {verb} memory that a {noun} may still be writing"));
            issues.push(issue.related(work.span, format!("nothing waits for this {noun}")).about(object));
        }
    }
}
