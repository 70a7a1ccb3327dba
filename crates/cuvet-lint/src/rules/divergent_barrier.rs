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
//! Move the barrier out of the branch, and give every thread the same number of rounds.
//!
//! A barrier does not wait for threads that have exited. So an early `return`, from the kernel or from a function after
//! which nothing synchronises, gets a warning only if the threads that stay need the others: they read shared memory
//! that those would have written, or they call a block-wide reduction or scan.

use rustc_hash::FxHashSet;

use super::{Issue, Program};
use crate::flow::{Arrival, Event, Geometry, Guard, GuardKind, Origin, Reach, Run, Scenario, Traits, What, traits_of};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        let mut reported = FxHashSet::default();
        for (index, event) in run.events.iter().enumerate() {
            if !matches!(event.what, What::Barrier(Reach::Block | Reach::Collective))
                || reported.contains(&event.span)
                || !traits_of(&event.guards).has(Traits::THREAD)
            {
                continue;
            }
            let Some((guard, how)) = divergence(run, index, geometry) else { continue };
            let (message, label) = match guard.kind {
                GuardKind::Exit => {
                    ("some threads return before this barrier, and the others need their values", "they return here")
                }
                GuardKind::Loop => {
                    ("threads reach this barrier a different number of times", "they leave the loop here")
                }
                _ => ("only some threads of the block reach this barrier", "they part here"),
            };
            let issue = Issue::at(event, message).related(guard.span, label).launched(geometry).note(how);
            issues.push(issue.doubtful(guard.kind == GuardKind::Exit).folded());
            if guard.kind != GuardKind::Exit {
                reported.insert(event.span);
            }
        }
    }
}

fn divergence(run: &Run<'_>, index: usize, geometry: &Geometry) -> Option<(Guard, String)> {
    let (guards, mut exit) = (run.guards_with_exits(index), None);
    for scenario in geometry.certain(traits_of(&guards)).chain(geometry.guessed()) {
        let arrivals = scenario.arrivals(&guards);
        let Some(inside) = arrivals.iter().position(|arrival| arrival.arrives()) else { continue };
        let outside = arrivals.iter().enumerate().filter_map(|(thread, arrival)| match arrival {
            Arrival::KeptOut(guard) if guard.kind != GuardKind::Assertion => Some((thread, *guard)),
            _ => None,
        });
        let Some((outside, guard)) = outside.rev().max_by_key(|(_, guard)| guard.kind) else { continue };
        let when = if scenario.is_guessed() { "for some inputs, " } else { "" };
        let how = format!("{when}{} arrives and {} does not", scenario.name(inside), scenario.name(outside));
        if guard.kind != GuardKind::Exit {
            return Some((guard.clone(), how));
        }
        exit = exit.or_else(|| misses_exited_threads(run, index, guard, &scenario).then(|| (guard.clone(), how)));
    }
    // A value that was not followed to the end, but that started from the thread's index.
    let is_unclear = |guard: &Guard| {
        let condition = &guard.condition;
        guard.kind > GuardKind::Exit
            && condition.varies()
            && condition.has(Traits::UNFOLLOWED)
            && !condition.has(Traits::EXCHANGED)
            && !geometry.first().agrees_on(condition)
    };
    guards
        .into_iter()
        .find(is_unclear)
        .map(|guard| (guard, "the condition depends on the thread's index".into()))
        .or(exit)
}

/// Whether the threads at a barrier go on to use what those that `exit` keeps out would have given.
fn misses_exited_threads(run: &Run<'_>, barrier: usize, exit: &Guard, scenario: &Scenario<'_>) -> bool {
    let (before, after) = run.events.split_at(barrier);
    if matches!(after[0].what, What::Barrier(Reach::Collective)) {
        return true;
    }
    // For each thread that may get there, the object and the address if that is known.
    let addresses = |event: &Event<'_>, stores: bool, guards: &[Guard]| {
        let What::Access(access) = &event.what else { return Vec::new() };
        let object = access.address.pointee().filter(|object| object.origin() == Origin::Shared);
        let Some(object) = object.filter(|_| access.stored.is_some() == stores) else { return Vec::new() };
        let arrivals = scenario.arrivals(guards).into_iter().enumerate();
        let threads = arrivals.filter(|(_, arrival)| !arrival.is_kept_out());
        threads.map(|(thread, _)| (thread, object.id, scenario.value(&access.address, thread))).collect()
    };
    let has_exited = |thread| scenario.value(&exit.condition, thread) == Some(0);
    let (mut missing, mut written) = (FxHashSet::default(), FxHashSet::default());
    for event in before {
        let others: Vec<Guard> =
            event.guards.iter().filter(|guard| guard.condition != exit.condition).cloned().collect();
        for (thread, object, address) in addresses(event, true, &others) {
            let is_skipped = others.len() < event.guards.len() && has_exited(thread);
            if is_skipped { &mut missing } else { &mut written }.insert((object, address));
        }
    }
    missing.retain(|place| place.1.is_none() || !written.contains(place));
    let objects: FxHashSet<u32> = missing.iter().map(|(object, _)| *object).collect();
    let is_missing = |(_, object, address): (usize, u32, Option<i128>)| {
        address.is_none() && objects.contains(&object)
            || missing.contains(&(object, address))
            || missing.contains(&(object, None))
    };
    !missing.is_empty() && after.iter().flat_map(|event| addresses(event, false, &event.guards)).any(is_missing)
}
