//! Which memory takes part in copies, and what is to be reported of the rest if it ever does.

use std::collections::BTreeSet;
use std::ops::Range;

use cuvet_device::{Event, EventKind};
use cuvet_report::Report;
use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct Copies(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By process.
    addresses: BTreeSet<(u32, u64)>,
    pending: Vec<Pending>,
}

struct Pending {
    process: u32,
    memory: Range<u64>,
    report: Report,
}

impl Copies {
    /// Gives the reports that the event makes due.
    pub(super) fn follow(&self, event: &Event) -> Vec<Report> {
        let (known, process) = (&mut *self.0.lock(), event.process);
        match &event.kind {
            EventKind::Copied { to, from, .. } => {
                known.addresses.extend([(process, to.address), (process, from.address)]);
                let is_due = |one: &mut Pending| one.process == process && one.memory.contains(&from.address);
                return known.pending.extract_if(.., is_due).map(|one| one.report).collect();
            }
            EventKind::Freed { allocation, .. } => {
                let freed = (process, allocation.address())..(process, allocation.range().end);
                known.addresses.extract_if(freed, |_| true).for_each(drop);
            }
            _ => {}
        }
        Vec::new()
    }

    /// Gives `report` back if `memory` has been in a copy, and otherwise keeps it until it is.
    pub(super) fn defer(&self, process: u32, memory: Range<u64>, report: Report) -> Option<Report> {
        let known = &mut *self.0.lock();
        if known.addresses.range((process, memory.start)..(process, memory.end)).next().is_some() {
            return Some(report);
        }
        if !known.pending.iter().any(|one| one.process == process && one.memory == memory) {
            known.pending.push(Pending { process, memory, report });
        }
        None
    }
}
