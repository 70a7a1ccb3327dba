//! Memory is freed by the wrong function, freed twice, or used after it was freed.
//!
//! `cudaMalloc` and `cudaMallocManaged` pair with `cudaFree`, `cudaMallocHost` and `cudaHostAlloc` with
//! `cudaFreeHost`, `malloc` with `free`, and `new` with `delete`.
//!
//! ```cuda
//! cudaMallocHost(&staging, bytes);
//! cudaFree(staging);
//! ```
//!
//! Free each allocation once, with its own function, after its last use.

use super::{Issue, Program};
use crate::flow::{Argument, Event, Origin, Run, Traits, What};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for run in program.host_runs() {
        for event in &run.events {
            let (name, arguments) = match &event.what {
                What::Call(call) if call.callee.is_toolchains => (call.callee.name.as_str(), &call.arguments[..]),
                What::Delete(arguments) => ("delete", &arguments[..]),
                What::Launch(launch) => ("", &launch.arguments[..]),
                What::Access(access) => {
                    issues.extend(after_free(run, event, access.freed_by, "used after it was freed"));
                    continue;
                }
                _ => continue,
            };
            let name = name.trim_end_matches("Async");
            let frees = matches!(name, "cudaFree" | "cudaFreeHost" | "free" | "delete");
            let fault = if frees { "freed twice" } else { "used after it was freed" };
            issues.extend(arguments.iter().find_map(|argument| after_free(run, event, argument.freed_by, fault)));
            issues.extend(arguments.first().filter(|_| frees).and_then(|pointer| wrong_free(event, name, pointer)));
        }
    }
}

fn after_free(run: &Run<'_>, event: &Event<'_>, freed_by: Option<usize>, fault: &str) -> Option<Issue> {
    let free = run.events.get(freed_by?)?;
    // A macro that makes its call again, to print the status, does so only when the first has failed.
    if free.span == event.span && event.guards.last().is_some_and(|guard| guard.condition.has(Traits::STATUS)) {
        return None;
    }
    // Work in another stream may come before a free in stream order.
    let is_ordered = matches!(&free.what, What::Call(call) if call.callee.name == "cudaFreeAsync");
    (!is_ordered || fault == "freed twice")
        .then(|| Issue::at(event, format!("this memory is {fault}")).related(free.span, "it is freed here"))
}

fn wrong_free(event: &Event<'_>, name: &str, pointer: &Argument<'_>) -> Option<Issue> {
    let (object, offset) = pointer.value.as_address()?;
    let right = match object.origin() {
        Origin::Device | Origin::Managed => "cudaFree",
        Origin::Pinned => "cudaFreeHost",
        Origin::Malloc => "free",
        Origin::New => "delete",
        Origin::HostVariable | Origin::HostContainer | Origin::Symbol if name.starts_with("cuda") => {
            return Some(
                Issue::at(event, format!("`{name}` is given memory that CUDA did not allocate")).about(object),
            );
        }
        _ => return None,
    };
    let message = match offset.as_constant() {
        _ if name != right => format!("`{name}` is given memory that needs `{right}`"),
        Some(offset) if offset != 0 && name != "delete" => {
            format!("`{name}` is given a pointer {offset} bytes into an allocation")
        }
        _ => return None,
    };
    Some(Issue::at(event, message).about(object).folded())
}
