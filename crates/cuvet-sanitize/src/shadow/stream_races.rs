//! Words a race between streams, or with the host, as a finding.

use cuvet_device::StreamPosition;
use cuvet_engine::Site;
use cuvet_report::{Finding, Location, Rule};

use super::ProcessShadow;
use super::history::Actor;
use super::streams::{Cause, Race, Side};
use crate::Lines;

fn verb(side: &Side) -> &'static str {
    match side.operation.actor {
        Actor::Allocation => "allocates",
        Actor::Free | Actor::FreeOfExport => "frees",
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
    let [(later_process, later_device, _), (earlier_process, earlier_device, _)] =
        [later, earlier].map(|side| StreamPosition::parts_of(side.operation.time.at.stream));
    match (later.operation.actor, earlier.operation.actor) {
        _ if *cause == Cause::EarlyStart => (
            format!("{second} may start before {first} ends, and touches the same memory before it waits"),
            format!("call cudaGridDependencySynchronize() in {second} before this access"),
        ),
        _ if *cause == Cause::Parent => (
            format!("{second} touches memory that {first}, which it has started, may be using at the same time"),
            "a child sees only what comes before its launch, so put __syncthreads() before that; to use a child's results, \
             launch a kernel into cudaStreamTailLaunch"
                .into(),
        ),
        _ if *cause == Cause::Unmapped => (
            format!("cuMemUnmap unmaps memory that {first} may still be using"),
            format!("cuMemUnmap does not wait for the device; {host_wait}"),
        ),
        (Actor::FreeOfExport, _) | (_, Actor::FreeOfExport) => (
            "cudaFree frees memory that another process may still be using".into(),
            "free exported memory only after every other process has closed it".into(),
        ),
        (Actor::Host, _) => {
            let message = format!("host code {} memory that {first} may still be using", verb(later));
            (message, host_wait)
        }
        (Actor::Wait, Actor::Launch { .. }) | (Actor::Launch { .. }, Actor::Wait) => (
            "a stream waits for a word that a kernel writes with a plain store, which orders nothing".into(),
            "make the store volatile or atomic, after __threadfence_system(); or use cuStreamWriteValue32".into(),
        ),
        (_, Actor::Allocation) => {
            (format!("{second} uses memory that may not be allocated yet, since {first} is in another stream"), event)
        }
        (Actor::Free, _) if later.operation.time.at.stream == super::clocks::HOST => (
            format!("{second} frees memory that {first} may still be using"),
            format!("cudaFree does not wait if the memory is from a pool; use cudaFreeAsync, or {host_wait}"),
        ),
        (Actor::Free, _) => (format!("{second} frees memory that {first} may still be using in another stream"), event),
        (_, actor) if actor != Actor::Host && later_process != earlier_process => (
            format!("{second} and {first} touch the same memory from different processes, in no fixed order"),
            format!(
                "wait for {the_first} before its process lets the other go on; or record an interprocess event after \
                 it, and call cudaStreamWaitEvent before {the_second}"
            ),
        ),
        (Actor::Launch { .. }, Actor::Launch { .. })
            if *cause == Cause::Unordered && later.role.is_strong() && earlier.role.is_strong() =>
        {
            (
                format!(
                    "{second} and {first} use atomics on the same memory from different GPUs, and those are atomic only within one"
                ),
                "use atomicAdd_system and its kin, or cuda::thread_scope_system".into(),
            )
        }
        (_, actor) if actor != Actor::Host && later_device != earlier_device => (
            format!(
                "{second} on GPU {later_device} and {first} on GPU {earlier_device} touch the same memory, in no fixed order"
            ),
            format!("default streams, cudaDeviceSynchronize and __threadfence cover one GPU only; {event}"),
        ),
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
    users_line(&**lines, site)
}

pub(super) fn users_line(lines: &dyn Lines, site: &Site) -> Option<Location> {
    lines.shown(site).into_iter().find(|location| lines.is_users(&location.file))
}
