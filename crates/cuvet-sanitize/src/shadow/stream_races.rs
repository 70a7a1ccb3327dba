//! Words a race between streams, or with the host, as a finding.

use cuvet_report::{Finding, Location, Rule};

use super::ProcessShadow;
use super::history::Actor;
use super::streams::{Cause, Race, Side};

fn verb(side: &Side) -> &'static str {
    match side.operation.actor {
        Actor::Allocation => "allocates",
        Actor::Free => "frees",
        _ if side.role.writes() => "writes",
        _ => "reads",
    }
}

/// The message, and the wait that is missing.
fn describe(Race { cause, sides: [later, earlier], .. }: &Race) -> (String, String) {
    let (second, first) = (&later.operation.name, &earlier.operation.name);
    let definite = |name: &str| name.strip_prefix("a ").map_or_else(|| name.to_owned(), |noun| format!("the {noun}"));
    let (the_second, the_first) = (definite(second), definite(first));
    let event = format!(
        "record an event after {the_first}, and call cudaStreamWaitEvent on the other stream before {the_second}; in a \
         graph, make the one node depend on the other"
    );
    let host_wait = format!("wait for {the_first} first, with cudaStreamSynchronize or cudaEventSynchronize");
    match (later.operation.actor, earlier.operation.actor) {
        _ if *cause == Cause::EarlyStart => (
            format!("{second} may start before {first} ends, and touches the same memory before it waits"),
            format!("call cudaGridDependencySynchronize() in {second} before this access"),
        ),
        _ if *cause == Cause::Parent => (
format!("{second} touches memory that {first}, which it has started, may be using at the same time"),
"a child sees only what comes before its launch, so put __syncthreads() before that; to use a child's results, launch \
                 a kernel into cudaStreamTailLaunch".into(),
),
(Actor::Host, _) => {
            let message = format!("host code {} memory that {first} may still be using", verb(later));
            (message, host_wait)
        }
        (_, Actor::Allocation) => {
            (format!("{second} uses memory that may not be allocated yet, since {first} is in another stream"), event)
        }
        (Actor::Free, _) if later.operation.time.at.stream == super::clocks::HOST => (
            format!("{second} frees memory that {first} may still be using"),
            format!("cudaFree does not wait if the memory is from a pool; use cudaFreeAsync, or {host_wait}"),
        ),
        (Actor::Free, _) => (format!("{second} frees memory that {first} may still be using in another stream"), event),
        _ => (format!("{second} and {first} touch the same memory from different streams, in no fixed order"), event),
    }
}

impl ProcessShadow {
    pub(super) fn findings_of(&self, races: Vec<Race>) -> Vec<Finding> {
        races.iter().map(|race| self.stream_race(race)).collect()
    }

    fn stream_race(&self, race: &Race) -> Finding {
        let (message, help) = describe(race);
        let mut finding = Rule::StreamRace.error(message);
        let mut launches = Vec::new();
        for side in &race.sides {
            let access = instruction_of(side);
            let call = self.suppressions.call_location(&side.operation.call);
            launches.extend(call.clone().filter(|_| access.is_some()).map(|call| call.with_label("launched here")));
            let label = format!("{} {}", side.operation.name, verb(side));
            finding.locations.extend(access.or(call).map(|location| location.with_label(label)));
        }
        launches.dedup();
        finding.locations.extend(launches);
        finding.notes.extend(self.whereabouts(race.address));
        finding.with_note(format!("help: {help}"))
    }
}

/// The user's own line, if the access has one.
fn instruction_of(side: &Side) -> Option<Location> {
    let (site, lines) = side.site.as_ref().zip(side.operation.lines.as_ref())?;
    lines.shown(site).into_iter().find(|location| lines.is_users(&location.file))
}
