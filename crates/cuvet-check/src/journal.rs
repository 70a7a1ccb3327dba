//! Gathers findings from many threads, and puts them in the order in which the program caused them.

use std::collections::BTreeMap;

use cuvet_report::{Finding, Gap, LevelStatus, Report};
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
}

#[derive(Default)]
pub(crate) struct Journal(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The coverage and levels of all.
    totals: Report,
    by_time: BTreeMap<When, Report>,
}

impl Journal {
    pub(crate) fn add(&self, when: When, part: Report) {
        let Entries { totals, by_time } = &mut *self.0.lock();
        totals.coverage.seen += part.coverage.seen;
        totals.coverage.checked += part.coverage.checked;
        totals.coverage.at_source_level += part.coverage.at_source_level;
        totals.coverage.partly_at_source_level += part.coverage.partly_at_source_level;
        let join = |total: &mut LevelStatus, status: LevelStatus| *total = status.max(*total);
        join(&mut totals.levels.source, part.levels.source);
        join(&mut totals.levels.ptx, part.levels.ptx);
        join(&mut totals.levels.sass, part.levels.sass);
        if !part.findings.is_empty() || !part.gaps.is_empty() {
            absorb(by_time.entry(when).or_default(), part);
        }
    }

    pub(crate) fn finding(&self, when: When, finding: Finding) {
        self.add(when, Report { findings: vec![finding], ..Report::default() });
    }

    pub(crate) fn gap(&self, when: When, gap: Gap) {
        self.add(when, Report { gaps: vec![gap], ..Report::default() });
    }

    pub(crate) fn take(&self) -> Report {
        let Entries { mut totals, by_time } = std::mem::take(&mut *self.0.lock());
        by_time.into_values().for_each(|part| absorb(&mut totals, part));
        totals
    }
}

fn absorb(whole: &mut Report, part: Report) {
    part.findings.into_iter().for_each(|finding| whole.push(finding));
    part.gaps.into_iter().for_each(|gap| whole.push_gap(gap));
}
