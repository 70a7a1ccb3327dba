//! A launch names no stream, although the function has one.
//!
//! The kernel goes to the default stream. It is then not ordered with the work in a non-blocking stream, and cannot be
//! captured in a graph. The rule reports a function that is given a stream, or that has already queued work on the
//! kernel's arguments in one.
//!
//! ```cuda
//! void scale(float *data, int n, cudaStream_t stream) { scale_kernel<<<blocks, 256>>>(data, n); }
//! ```
//!
//! Write `<<<blocks, 256, 0, stream>>>`. If the default stream is meant, write `0` there.

use super::{Issue, Program};
use crate::flow::{Argument, What};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for run in program.host_runs() {
        for (index, event) in run.events.iter().enumerate() {
            let What::Launch(launch) = &event.what else { continue };
            let Some((id, None)) = launch.stream_in_scope.map(|id| (id, &launch.stream)) else { continue };
            let id_of = |argument: &Argument<'_>| argument.value.pointee().map(|object| object.id);
            let shares = |argument: &Argument<'_>| {
                id_of(argument).is_some() && launch.arguments.iter().any(|ours| id_of(ours) == id_of(argument))
            };
            let is_queued = run.events[..index].iter().rev().find_map(|earlier| match &earlier.what {
                What::Call(call) if call.callee.name.contains("Synchronize") => Some(false),
                What::Call(call) if call.callee.name.ends_with("Async") && call.arguments.iter().any(shares) => Some(
                    call.arguments
                        .last()
                        .is_some_and(|stream| stream.value.as_constant().is_none() && stream.written.span.file != 0),
                ),
                What::Launch(other) if other.stream.is_some() && other.arguments.iter().any(shares) => Some(true),
                _ => None,
            });
            if is_queued == Some(true)
                || program.unit.functions.iter().any(|function| function.parameters.contains(&id))
            {
                let stream = &program.unit.variables[id];
                let issue = Issue::at(
                    event,
                    format!("this launch uses the default stream, although `{}` is in scope", stream.name),
                );
                issues.push(issue.related(stream.span, "the stream"));
            }
        }
    }
}
