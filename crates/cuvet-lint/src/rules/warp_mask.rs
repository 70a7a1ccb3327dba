//! The mask of a warp function such as `__shfl_sync` does not name the lanes that call it.
//!
//! Each lane that calls must be in the mask, and each lane in the mask that has not exited must call. Otherwise the
//! result is undefined, and the warp may hang.
//!
//! ```cuda
//! v += __shfl_down_sync(0xffff, v, 1);               // 32 lanes call
//! if (i < n) v += __shfl_down_sync(0xffffffff, v, 1);  // some lanes of the last warp do not
//! ```
//!
//! Call it outside the branch, or compute the mask before the branch with `__ballot_sync`.

use rustc_hash::FxHashSet;

use super::{Issue, Program};
use crate::flow::{Arrival, Guard, GuardKind, Invocation, Run, Scenario, Term, Traits, WARP, What, traits_of};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        let mut seen = FxHashSet::default();
        for (index, event) in run.events.iter().enumerate() {
            let What::Call(Invocation { callee, arguments }) = &event.what else { continue };
            let name = callee.name.as_str();
            if !callee.is_toolchains || !name.starts_with("__") || !name.contains("sync") {
                continue;
            }
            let Some(mask) =
                arguments.first().map(|mask| &mask.value).filter(|mask| !mask.has(Traits::MEMORY | Traits::EXCHANGED))
            else {
                continue;
            };
            let conditions = event.guards.iter().map(|guard| guard.condition.digest());
            if !seen.insert((event.span, mask.digest(), conditions.collect::<Vec<_>>())) {
                continue;
            }
            let (traits, guards) = (traits_of(&event.guards), run.guards_with_exits(index));
            let guesses = geometry.guessed().filter(|_| mask.as_constant().is_some() && traits.has(Traits::THREAD));
            let mismatch =
                geometry.certain(traits).chain(guesses).find_map(|scenario| mismatch(&scenario, &guards, mask));
            match mismatch {
                Some((_, Some(guard))) if other_side_calls(run, name, guard) => {}
                Some((message, guard)) => {
                    let issue = Issue::at(event, format!("the mask of `{name}` {message}"));
                    issues.push(
                        guard
                            .into_iter()
                            .fold(issue, |issue, guard| issue.related(guard.span, "the lanes part here"))
                            .launched(geometry),
                    );
                }
                None => {}
            }
        }
    }
}

/// With the guard that keeps a named lane away, if that is the fault.
fn mismatch<'e>(scenario: &Scenario<'_>, guards: &'e [Guard], mask: &Term) -> Option<(String, Option<&'e Guard>)> {
    let arrivals = scenario.arrivals(guards);
    for (warp, lanes) in arrivals.chunks(WARP).enumerate() {
        for lane in (0..lanes.len()).filter(|&lane| lanes[lane].arrives()) {
            let mask = scenario.value(mask, warp * WARP + lane)? as u32;
            if mask >> lane & 1 == 0 && !scenario.is_guessed() {
                return Some((
                    format!("is {mask:#x}, which leaves out lane {lane}, although that lane calls it"),
                    None,
                ));
            }
            let absent = lanes.iter().enumerate().find_map(|(other, arrival)| match arrival {
                // A loop's bound that is not known is usually a multiple of the warp's size.
                Arrival::KeptOut(guard) if guard.kind == GuardKind::Loop && scenario.is_guessed() => None,
                Arrival::KeptOut(guard) if guard.kind > GuardKind::Exit && mask >> other & 1 == 1 => {
                    Some((other, *guard))
                }
                _ => None,
            });
            if let Some((other, guard)) = absent {
                let verb = if scenario.is_guessed() { "may" } else { "does" };
                return Some((
                    format!("is {mask:#x}, which names lane {other}, although that lane {verb} not call it"),
                    Some(guard),
                ));
            }
        }
    }
    None
}

/// Lanes may meet from the two sides of a branch.
fn other_side_calls(run: &Run<'_>, name: &str, guard: &Guard) -> bool {
    let opposes =
        |other: &Guard| other.condition == guard.condition.negated() || other.condition.negated() == guard.condition;
    run.library_calls().any(|(event, other, _)| other == name && event.guards.iter().any(opposes))
}
