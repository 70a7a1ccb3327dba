//! Pairs of accesses by which two threads pass a value through shared memory with no barrier between.

use rustc_hash::FxHashMap;

use crate::flow::{
    Access, Arrival, Event, Geometry, Invocation, Kind, Origin, Reach, Run, Scenario, Term, Traits, WARP, What,
};

/// How many accesses back a partner is looked for.
const WINDOW: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hazard {
    ReadAfterWrite,
    WriteAfterRead,
    AtomicAfterWrite,
}

pub(super) struct Conflict<'r, 't> {
    pub(super) earlier: &'r Event<'t>,
    pub(super) later: &'r Event<'t>,
    pub(super) hazard: Hazard,
    pub(super) threads: [String; 2],
    /// The code counts on the threads of a warp being in step.
    pub(super) is_warp_synchronous: bool,
}

struct Seen<'r, 't> {
    event: &'r Event<'t>,
    access: &'r Access,
    /// A thread for each address.
    threads: FxHashMap<i128, usize>,
    is_one_to_one: bool,
    is_assumed: bool,
    warp_has_synchronised: bool,
}

pub(super) fn conflicts<'r, 't>(run: &'r Run<'t>, geometry: &Geometry) -> Vec<Conflict<'r, 't>> {
    let (scenario, mut window, mut found) = (geometry.first(), Vec::<Seen>::new(), Vec::new());
    for event in &run.events {
        let (address, access) = match &event.what {
            What::Barrier(Reach::Warp) => {
                window.iter_mut().for_each(|seen| seen.warp_has_synchronised = true);
                continue;
            }
            // The lanes have their operands before any gets a result, so no later store overtakes those loads.
            What::Call(Invocation { callee, arguments }) if callee.name.starts_with("__shfl") => {
                let loads = window.iter_mut().filter(|seen| seen.access.stored.is_none());
                for seen in loads {
                    let mut is_loaded =
                        |part: &Term| matches!(part.kind(), Kind::Lookup { key, .. } if *key == seen.access.address);
                    seen.warp_has_synchronised |=
                        arguments.iter().any(|operand| operand.value.contains(&mut is_loaded));
                }
                continue;
            }
            What::Barrier(_) => {
                window.clear();
                continue;
            }
            What::Access(access) => (&access.address, Some(access)),
            What::Call(call) if let Some(address) = atomically_updated(call) => (address, None),
            _ => continue,
        };
        if address.pointee().is_none_or(|object| object.origin() != Origin::Shared) {
            continue;
        }
        let (mut addresses, is_assumed) = addresses(&scenario, event, address, access.is_none());
        // A block of unknown height may have no more than two rows.
        if geometry.uses_thread_y && !geometry.knows_block() {
            addresses.truncate(2 * WARP);
        }
        let by_thread = || addresses.iter().enumerate().filter_map(|(thread, address)| Some(((*address)?, thread)));
        let threads: FxHashMap<_, _> = by_thread().collect();
        let is_one_to_one = threads.len() == by_thread().count();
        for seen in window.iter().rev() {
            let (hazard, writes_one_to_one) = match (seen.access.stored.is_some(), access.map(|it| it.stored.is_some()))
            {
                (true, Some(false)) => (Hazard::ReadAfterWrite, seen.is_one_to_one),
                (false, Some(true)) => (Hazard::WriteAfterRead, is_one_to_one),
                // A late store wipes out the update, even if every thread stores the same.
                (true, None) => (Hazard::AtomicAfterWrite, true),
                _ => continue,
            };
            // Where several threads write one address, they usually write the same value.
            if !writes_one_to_one || !can_race(seen, event, address) {
                continue;
            }
            let pairs = by_thread().filter_map(|(address, thread)| Some((*seen.threads.get(&address)?, thread)));
            let pairs: Vec<_> = pairs.filter(|(one, other)| one != other).collect();
            let across_warps = pairs.iter().find(|(one, other)| one / WARP != other / WARP);
            // In a block of unknown size, or for small inputs, there may be no second warp.
            let has_second_warp = geometry.knows_block() && !is_assumed && !seen.is_assumed;
            let is_ordered = seen.warp_has_synchronised && (across_warps.is_none() || !has_second_warp);
            if let Some((one, other)) = across_warps.or(pairs.first()).filter(|_| !is_ordered) {
                found.push(Conflict {
                    earlier: seen.event,
                    later: event,
                    hazard,
                    threads: [scenario.name(*one), scenario.name(*other)],
                    is_warp_synchronous: across_warps.is_none() && access.unwrap_or(seen.access).ty.is_volatile,
                });
                break;
            }
        }
        if let Some(access) = access.filter(|_| !threads.is_empty()) {
            window.drain(..window.len().saturating_sub(WINDOW));
            window.push(Seen { event, access, threads, is_one_to_one, is_assumed, warp_has_synchronised: false });
        }
    }
    found
}

/// The address of an atomic that accumulates. The others, and one that adds 0, serve as locks and flags.
fn atomically_updated<'r>(call: &'r Invocation<'_>) -> Option<&'r Term> {
    let [address, operand] = &call.arguments[..] else { return None };
    let accumulates = call.callee.name.starts_with("atomic") && !call.callee.name.starts_with("atomicExch");
    (call.callee.is_toolchains && accumulates && operand.value.as_constant() != Some(0)).then_some(&address.value)
}

/// The address for each thread that gets to the event, and whether that rests on a choice of the kernel's inputs.
fn addresses(scenario: &Scenario<'_>, event: &Event<'_>, address: &Term, is_atomic: bool) -> (Vec<Option<i128>>, bool) {
    let arrivals = scenario.arrivals(&event.guards);
    let mut is_assumed = arrivals.iter().any(|arrival| matches!(arrival, Arrival::Unknown));
    let arrive = match is_assumed {
        true => scenario.arrivals_for_large_sizes(&event.guards),
        false => arrivals.into_iter().map(Arrival::arrives).collect(),
    };
    is_assumed |= is_atomic && address.has(Traits::MEMORY);
    let value = |thread| match is_atomic {
        true => scenario.address_for_zeroes(address, thread),
        false => scenario.value(address, thread),
    };
    let addresses = arrive.into_iter().enumerate().map(|(thread, arrives)| arrives.then(|| value(thread)).flatten());
    (addresses.collect(), is_assumed)
}

fn can_race(seen: &Seen<'_, '_>, event: &Event<'_>, address: &Term) -> bool {
    let mut agreed = seen.event.guards.iter().filter(|guard| !guard.condition.varies());
    let excludes = |condition: &Term| {
        event
            .guards
            .iter()
            .any(|other| other.condition == condition.negated() || other.condition.negated() == *condition)
    };
    // A round that stands for the later ones is not the neighbour of the code after its loop.
    let ends_loop = seen.access.address.contains(&mut |part| {
        matches!(part.kind(), Kind::Iteration(_))
            && !event.guards.iter().any(|guard| guard.condition.contains(&mut |other| other == part))
    });
    !(agreed.any(|guard| excludes(&guard.condition)) || ends_loop && address.has(Traits::ITERATION))
}
