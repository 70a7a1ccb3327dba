//! Gathers findings from many threads, and puts them in the order in which the program caused them.

use std::collections::BTreeMap;

use cuvet_report::{Finding, Gap, Report, Rule, Severity};
use parking_lot::Mutex;

/// A place in the run: in a process, at or after one of its launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct When {
    pub(crate) process: u32,
    pub(crate) launch: u64,
    pub(crate) is_after: bool,
}

impl When {
    pub(crate) const START: When = When { process: 0, launch: 0, is_after: false };
    pub(crate) const END: When = When { process: u32::MAX, launch: 0, is_after: true };

    pub(crate) fn at(launch: &cuvet_device::Launch) -> When {
        When { process: launch.process, launch: launch.number, is_after: false }
    }

    pub(crate) fn after(event: &cuvet_device::Event) -> When {
        When { process: event.process, launch: event.launches, is_after: true }
    }
}

#[derive(Default)]
pub(crate) struct Journal(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The coverage and levels of all.
    totals: Report,
    by_time: BTreeMap<When, Report>,
    /// By process, its first call that cuvet could not serve.
    unserved: BTreeMap<u32, When>,
    /// What has been handed on, for an interruption that comes before it is printed.
    closed: Report,
}

/// What a correct program may do once it lacks memory, a handle, data or an order that it has asked for.
const SEQUELS: [Rule; 15] = [
    Rule::OutOfBounds,
    Rule::Misaligned,
    Rule::InvalidFree,
    Rule::UseAfterFree,
    Rule::HostPointerToKernel,
    Rule::PeerAccess,
    Rule::MemoryProtection,
    Rule::UninitializedGlobal,
    Rule::StreamRace,
    Rule::Deadlock,
    Rule::DivisionByZero,
    Rule::DeviceAssert,
    Rule::Trap,
    Rule::ApiError,
    Rule::LaunchFailure,
];

impl Journal {
    /// From now on, an error of the process that this may have caused is only a warning. The caller adds the gap.
    pub(crate) fn note_unserved_call(&self, when: When) {
        self.0.lock().unserved.entry(when.process).or_insert(when);
    }

    pub(crate) fn add(&self, when: When, mut part: Report) {
        let Entries { totals, by_time, unserved, .. } = &mut *self.0.lock();
        if unserved.get(&when.process).is_some_and(|&first| first <= when) {
            for finding in part.findings.iter_mut().filter(|one| one.is_error() && one.rule.is_among(&SEQUELS)) {
                finding.severity = Severity::Warning;
                finding.notes.insert(0, "this may follow from an earlier call that cuvet could not serve".into());
            }
        }
        totals.absorb(Report {
            coverage: part.coverage,
            kernels: part.kernels,
            levels: part.levels,
            suppressed: part.suppressed,
            limits: part.limits,
            targets: part.targets,
            uses_libraries: part.uses_libraries,
            ..Report::default()
        });
        if !part.findings.is_empty() || !part.gaps.is_empty() {
            by_time.entry(when).or_default().absorb(Report {
                findings: part.findings,
                gaps: part.gaps,
                ..Report::default()
            });
        }
    }

    pub(crate) fn finding(&self, when: When, finding: Finding) {
        self.add(when, Report { findings: vec![finding], ..Report::default() });
    }

    pub(crate) fn gap(&self, when: When, gap: Gap) {
        self.add(when, Report { gaps: vec![gap], ..Report::default() });
    }

    pub(crate) fn take(&self) -> Report {
        let entries = &mut *self.0.lock();
        let mut report = std::mem::take(&mut entries.totals);
        std::mem::take(&mut entries.by_time).into_values().for_each(|part| report.absorb(part));
        entries.unserved.clear();
        entries.closed.absorb(report.clone());
        report
    }

    pub(crate) fn remember(&self, part: Report) {
        self.0.lock().closed.absorb(part);
    }

    pub(crate) fn so_far(&self) -> Report {
        let Entries { totals, by_time, closed, .. } = &*self.0.lock();
        let mut report = closed.clone();
        [totals].into_iter().chain(by_time.values()).for_each(|part| report.absorb(part.clone()));
        report
    }
}
