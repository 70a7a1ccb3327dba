//! Code counts on the lanes of a warp running in step, which they need not since Volta.
//!
//! The rule reports lanes that pass values through `volatile` shared memory with no `__syncwarp()`, and
//! `__activemask()` as the mask of a shuffle or a reduction: it names the lanes that happen to be together, not those
//! that took the branch.
//!
//! ```cuda
//! volatile float *v = partial;
//! if (t < 16) { v[t] += v[t + 16]; v[t] += v[t + 8]; }
//! ```
//!
//! Use `__shfl_down_sync`, or put `__syncwarp()` between each read and write. Get a mask from `__ballot_sync`.

use super::sharing::conflicts;
use super::{Issue, Program};
use crate::flow::Traits;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        if let Some(conflict) = conflicts(run, geometry).into_iter().find(|conflict| conflict.is_warp_synchronous) {
            let [first, second] = conflict.threads;
            let issue = Issue::at(
                conflict.later,
                format!("{first} and {second} share a value through `volatile` memory with no `__syncwarp()`"),
            );
            issues.push(issue.related(conflict.earlier.span, "the other access"));
        }
        for (event, name, arguments) in run.library_calls() {
            // A broadcast from a leader that is chosen from the same mask is sound.
            let needs_fixed_lanes = (name.starts_with("__shfl_") && name != "__shfl_sync")
                || name.starts_with("__reduce")
                || name == "__syncwarp";
            if needs_fixed_lanes && arguments.first().is_some_and(|mask| mask.value.has(Traits::ACTIVE_MASK)) {
                let issue = Issue::at(event, format!("the mask of `{name}` comes from `__activemask()`"));
                issues.push(issue.note("compute it with `__ballot_sync` before the lanes part"));
            }
        }
    }
}
