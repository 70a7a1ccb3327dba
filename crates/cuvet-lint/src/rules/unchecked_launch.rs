//! A kernel is launched, and on some path nothing calls `cudaGetLastError` or `cudaPeekAtLastError` afterwards.
//!
//! A launch returns no status. If it is refused, for too many threads or for a GPU that the binary has no code for,
//! the kernel never runs, and `cudaDeviceSynchronize` and later copies still succeed.
//!
//! ```cuda
//! scale<<<blocks, threads>>>(data, n);
//! CHECK(cudaDeviceSynchronize());
//! ```
//!
//! Add `CHECK(cudaGetLastError());` after the launch. A check in a helper, a macro, a local object's destructor or
//! every caller counts, also in another linted file. A function gets one warning for all its launches.

use super::{Issue, Program};
use crate::flow::What;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    let has_main = program.host_runs().any(|run| run.function.name == "main");
    for run in program.host_runs() {
        let root = run.function;
        // Its callers are in this file, and were not followed into it.
        if root.is_called || (root.linkage_name.is_none() && !has_main) || root.is_pattern {
            continue;
        }
        for event in run.unchecked.iter().filter_map(|&index| run.events.get(index)) {
            let What::Launch(launch) = &event.what else { continue };
            let kernel = launch.kernel.map_or("a kernel".into(), |id| format!("`{}`", program.unit.functions[id].name));
            let issue = Issue::at(event, format!("the launch of {kernel} is not checked"))
                .note(format!("`{}` can return before anything reads the result of `cudaGetLastError()`", root.name));
            issues.push(issue.folded().unless_checked(root.linkage_name.clone()));
        }
    }
}
