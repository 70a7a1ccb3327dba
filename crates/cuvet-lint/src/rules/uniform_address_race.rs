//! Several threads update the same address without an atomic operation.
//!
//! Each reads the old value and writes its own result, so all but one of the updates are lost.
//!
//! ```cuda
//! if (i < n) *total += in[i];
//! ```
//!
//! Use `atomicAdd`, or reduce within the block and let one thread add the result.

use super::{Issue, Program};
use crate::flow::{Event, Kind, Origin, Term, Traits, What, traits_of};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs().filter(|(run, _)| run.function.is_kernel) {
        for (index, event) in run.events.iter().enumerate() {
            let What::Access(access) = &event.what else { continue };
            let (address, Some(stored)) = (&access.address, &access.stored) else { continue };
            // An atomic operation before it may have taken a lock.
            let locks = |name: &str| name.starts_with("atomicCAS") || name.starts_with("atomicExch");
            let takes_lock =
                |earlier: &Event<'_>| matches!(&earlier.what, What::Call(call) if locks(&call.callee.name));
            let may_hold_lock = || run.events[..index].iter().any(takes_lock);
            if address.has(Traits::THREAD | Traits::UNFOLLOWED) || !is_computed_from(stored, address) || may_hold_lock()
            {
                continue;
            }
            let guards = traits_of(&event.guards);
            let guesses = geometry.guessed().filter(|_| guards.has(Traits::THREAD));
            let mut scenarios = [geometry.first()].into_iter().chain(guesses);
            // A kernel that never asks which thread it is may be meant for one.
            let is_parallel = geometry.knows_block() || geometry.uses_thread;
            let in_block = is_parallel
                && scenarios.any(|scenario| {
                    scenario.arrivals(&event.guards).iter().filter(|arrival| arrival.arrives()).count() > 1
                });
            let is_global = address.pointee().is_some_and(|object| object.origin() != Origin::Shared);
            let has_blocks = geometry.grid.iter().flatten().any(|size| *size > 1);
            let in_grid = is_global
                && has_blocks
                && !(guards | address.traits()).has(Traits::BLOCK | Traits::MEMORY | Traits::UNFOLLOWED);
            if in_block || in_grid {
                let who = if in_block { "several threads" } else { "all blocks" };
                let issue = Issue::at(
                    event,
                    format!(
                        "{who} update {} with no atomic operation",
                        program.unit.sources.quote(event.span, "the same address")
                    ),
                );
                issues.push(issue.launched(geometry));
            }
        }
    }
}

/// Whether the value is computed from what is at the address, and not only loaded from where that points.
fn is_computed_from(value: &Term, address: &Term) -> bool {
    match value.kind() {
        Kind::Lookup { key, .. } if key.pointee().is_some() => key == address,
        other => other.parts().any(|part| is_computed_from(part, address)),
    }
}
