//! Pairs of accesses by which two threads pass a value through shared memory with no barrier between.

use rustc_hash::FxHashMap;

use crate::flow::{Access, Event, Geometry, Invocation, Kind, Origin, Reach, Run, Term, Traits, WARP, What};

/// How many accesses back a partner is looked for.
const WINDOW: usize = 24;

pub(super) struct Conflict<'r, 't> {
    pub(super) earlier: &'r Event<'t>,
    pub(super) later: &'r Event<'t>,
    pub(super) earlier_writes: bool,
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
    warp_has_synchronised: bool,
}

pub(super) fn conflicts<'r, 't>(run: &'r Run<'t>, geometry: &Geometry) -> Vec<Conflict<'r, 't>> {
    let (scenario, mut window, mut found) = (geometry.first(), Vec::<Seen>::new(), Vec::new());
    for event in &run.events {
        let access = match &event.what {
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
            What::Access(access)
                if access.address.pointee().is_some_and(|object| object.origin() == Origin::Shared) =>
            {
                access
            }
            _ => continue,
        };
        let mut addresses = scenario.values(&access.address, &event.guards);
        // A block of unknown height may have no more than two rows.
        if geometry.uses_thread_y && !geometry.knows_block() {
            addresses.truncate(2 * WARP);
        }
        let by_thread = || addresses.iter().enumerate().filter_map(|(thread, address)| Some(((*address)?, thread)));
        for seen in window.iter().rev().filter(|seen| can_race(seen, event, access)) {
            let threads: FxHashMap<_, _> =
                if access.stored.is_some() { by_thread().collect() } else { FxHashMap::default() };
            let writes_one_to_one =
                if access.stored.is_some() { threads.len() == by_thread().count() } else { seen.is_one_to_one };
            // Where several threads write one address, they usually write the same value.
            if !writes_one_to_one {
                continue;
            }
            let pairs = by_thread().filter_map(|(address, thread)| Some((*seen.threads.get(&address)?, thread)));
            let pairs: Vec<_> = pairs.filter(|(one, other)| one != other).collect();
            let across_warps = pairs.iter().find(|(one, other)| one / WARP != other / WARP);
            // In a block of unknown size, there may be no second warp.
            let is_ordered = seen.warp_has_synchronised && (across_warps.is_none() || !geometry.knows_block());
            if let Some((one, other)) = across_warps.or(pairs.first()).filter(|_| !is_ordered) {
                found.push(Conflict {
                    earlier: seen.event,
                    later: event,
                    earlier_writes: seen.access.stored.is_some(),
                    threads: [scenario.name(*one), scenario.name(*other)],
                    is_warp_synchronous: across_warps.is_none() && access.ty.is_volatile,
                });
                break;
            }
        }
        let threads: FxHashMap<_, _> = by_thread().collect();
        if !threads.is_empty() {
            let is_one_to_one = threads.len() == by_thread().count();
            window.drain(..window.len().saturating_sub(WINDOW));
            window.push(Seen { event, access, threads, is_one_to_one, warp_has_synchronised: false });
        }
    }
    found
}

fn can_race(seen: &Seen<'_, '_>, event: &Event<'_>, access: &Access) -> bool {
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
    seen.access.stored.is_some() != access.stored.is_some()
        && !agreed.any(|guard| excludes(&guard.condition))
        && !(ends_loop && access.address.has(Traits::ITERATION))
}
