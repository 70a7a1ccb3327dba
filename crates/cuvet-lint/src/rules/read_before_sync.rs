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
use crate::flow::{Event, Origin, Run, Term, What};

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
            if is_pipeline || is_other_part(run, work, &access.address) || reported.contains(&index) {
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

/// Whether the address is in another half of a double buffer than the one that a copy fills.
fn is_other_part(run: &Run<'_>, copy: &Event<'_>, address: &Term) -> bool {
    let What::Call(copy) = &copy.what else { return false };
    let (Some((object, offset)), Some((_, filled))) =
        (address.as_address(), copy.arguments.first().and_then(|target| target.value.as_address()))
    else {
        return false;
    };
    let starts_at = |start: &Term| match (start.as_constant(), offset.as_constant()) {
        (Some(start), Some(offset)) => start <= offset,
        _ => offset.contains(&mut |part| part == start),
    };
    if filled.as_constant() != Some(0) {
        return !starts_at(filled);
    }
    let copies = run.library_calls().filter(|(_, name, _)| *name == copy.callee.name);
    let mut targets = copies.filter_map(|(_, _, arguments)| arguments.first()?.value.as_address());
    targets.any(|(other, start)| other.id == object.id && start != filled && starts_at(start))
}
