//! Code counts on the lanes of a warp running in step, which they need not since Volta.
//!
//! The rule reports lanes that pass values through `volatile` shared memory with no `__syncwarp()`, and
//! `__activemask()` as the mask of a shuffle or a reduction, or of a vote in a loop: it names the lanes that happen to be
//! together, not those that took the branch or are still in the loop. Lanes that elect a leader among themselves, as in
//! a warp-aggregated atomic, are fine.
//!
//! ```cuda
//! volatile float *v = partial;
//! if (t < 16) { v[t] += v[t + 16]; v[t] += v[t + 8]; }
//! ```
//!
//! Use `__shfl_down_sync`, or put `__syncwarp()` between each read and write. Get a mask from `__ballot_sync`.

use super::sharing::conflicts;
use super::{Issue, Program};
use crate::flow::{Argument, Guard, GuardKind, Traits};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        if let Some(conflict) = conflicts(run, geometry).into_iter().find(|conflict| conflict.is_warp_synchronous) {
            let [first, second] = conflict.threads;
            let issue = Issue::at(
                conflict.later,
                format!("{first} and {second} share a value through `volatile` memory with no `__syncwarp()`"),
            );
            issues.push(issue.related(conflict.earlier.span, "the other access").folded());
        }
        let from_active_mask =
            |arguments: &[Argument<'_>]| arguments.first().is_some_and(|mask| mask.value.has(Traits::ACTIVE_MASK));
        let elects_leader = (run.library_calls())
            .any(|(_, name, arguments)| matches!(name, "__ffs" | "__fns" | "__clz") && from_active_mask(arguments));
        let mut taken_in_loops = 0;
        for (event, name, arguments) in run.library_calls() {
            if name == "__activemask" {
                taken_in_loops = event.loops;
            }
            let lanes_leave = |guard: &Guard| {
                guard.kind == GuardKind::Loop && guard.condition.varies() && !guard.condition.has(Traits::EXCHANGED)
            };
            let is_stale = event.loops > taken_in_loops && event.guards.iter().any(lanes_leave);
            let in_loop = name.ends_with("_sync") && event.loops > 0 && (is_stale || !elects_leader);
            // A broadcast from a leader that is chosen from the same mask is sound.
            let needs_fixed_lanes = (name.starts_with("__shfl_") && name != "__shfl_sync")
                || name.starts_with("__reduce")
                || name == "__syncwarp";
            if (needs_fixed_lanes || in_loop) && from_active_mask(arguments) {
                let issue = Issue::at(event, format!("the mask of `{name}` comes from `__activemask()`"));
                let advice = match in_loop {
                    true => "keep every lane in the loop, and give those with no work a neutral value",
                    false => "compute it with `__ballot_sync` before the lanes part",
                };
                issues.push(issue.note(advice).folded());
            }
        }
    }
}
