//! Only some threads of a block reach a `__syncthreads()`.
//!
//! The block may hang, or the barrier may pair with another one and order nothing. The rule follows calls and loop
//! bounds, and covers `thread_block::sync` and CUB's block reductions and scans. A condition on which all threads of
//! the launch agree is fine.
//!
//! ```cuda
//! if (t < span) {
//!   partial[t] += partial[t + span];
//!   __syncthreads();
//! }
//! ```
//!
//! Move the barrier out of the branch, and give every thread the same number of rounds. If the other threads have
//! returned from the kernel the finding is a warning: today's GPUs do not wait for them, but they do none of the work
//! that the barrier is there for.

use rustc_hash::FxHashSet;

use super::{Issue, Program};
use crate::flow::{Arrival, Geometry, Guard, GuardKind, Reach, Traits, What, traits_of};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        let mut reported = FxHashSet::default();
        for event in run.events.iter().filter(|event| matches!(event.what, What::Barrier(Reach::Block))) {
            if reported.contains(&event.span) || !traits_of(&event.guards).has(Traits::THREAD) {
                continue;
            }
            let Some((guard, how)) = divergence(&event.guards, geometry) else { continue };
            let (message, label) = match guard.kind {
                GuardKind::Exit => ("some threads return before this barrier", "they return here"),
                GuardKind::Loop => {
                    ("threads reach this barrier a different number of times", "they leave the loop here")
                }
                _ => ("only some threads of the block reach this barrier", "they part here"),
            };
            let issue = Issue::at(event, message).related(guard.span, label).launched(geometry).note(how);
            issues.push(issue.doubtful(guard.kind == GuardKind::Exit));
            if guard.kind != GuardKind::Exit {
                reported.insert(event.span);
            }
        }
    }
}

fn divergence<'e>(guards: &'e [Guard], geometry: &Geometry) -> Option<(&'e Guard, String)> {
    let witnesses = geometry.certain(traits_of(guards)).chain(geometry.guessed()).filter_map(|scenario| {
        let arrivals = scenario.arrivals(guards);
        let inside = arrivals.iter().position(|arrival| arrival.arrives())?;
        let outside = arrivals.iter().enumerate().filter_map(|(thread, arrival)| match arrival {
            Arrival::KeptOut(guard) if guard.kind != GuardKind::Assertion => Some((thread, *guard)),
            _ => None,
        });
        let (outside, guard) = outside.rev().max_by_key(|(_, guard)| guard.kind)?;
        let when = if scenario.is_guessed() { "for some inputs, " } else { "" };
        Some((guard, format!("{when}{} arrives and {} does not", scenario.name(inside), scenario.name(outside))))
    });
    let mut exit = None;
    for witness in witnesses {
        if witness.0.kind != GuardKind::Exit {
            return Some(witness);
        }
        exit = exit.or(Some(witness));
    }
    // A value that was not followed to the end, but that started from the thread's index.
    let is_unclear = |guard: &&Guard| {
        let condition = &guard.condition;
        guard.kind > GuardKind::Exit
            && condition.varies()
            && condition.has(Traits::UNFOLLOWED)
            && !condition.has(Traits::EXCHANGED)
    };
    guards.iter().find(is_unclear).map(|guard| (guard, "the condition depends on the thread's index".into())).or(exit)
}
