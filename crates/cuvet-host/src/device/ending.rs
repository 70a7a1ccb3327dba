//! What is left to report when a process ends.

use std::sync::atomic::Ordering::Relaxed;

use cuvet_debuginfo::CallSite;
use cuvet_device::{Event, EventKind};

use super::Process;

#[derive(Default)]
pub(super) struct Ending {
    /// What the program gave to `exit`, or returned from `main`. A process that is killed or calls `_exit` has none.
    status: Option<u8>,
    /// A launch has failed, or cuvet could not serve a call.
    has_mishap: bool,
    /// A thread that waits in a call cannot crash, so the process was probably killed.
    has_died_in_call: bool,
    withheld: Vec<(&'static str, Event)>,
}

impl Process {
    pub(crate) fn note_exit(&self, status: u8) {
        self.ending.lock().status = Some(status);
        self.session.exited.lock().push((self.number, status));
    }

    pub(super) fn has_exited_well(&self) -> bool {
        self.ending.lock().status == Some(0)
    }

    pub(crate) fn note_death_in_call(&self) {
        self.ending.lock().has_died_in_call = true;
    }

    pub(crate) fn note_mishap(&self) {
        self.ending.lock().has_mishap = true;
    }

    /// Notes an answer that offers less than a real machine might. Only a process's first of each kind counts.
    pub(crate) fn withhold(&self, why: &'static str, site: impl FnOnce() -> CallSite) {
        if self.ending.lock().withheld.iter().all(|known| known.0 != why) {
            let event = self.event(&site(), EventKind::Withheld { why });
            self.ending.lock().withheld.push((why, event));
        }
    }

    pub(crate) fn end(&self) {
        let Ending { status, has_mishap, has_died_in_call, mut withheld } = std::mem::take(&mut *self.ending.lock());
        let (is_killed, is_late) = (has_died_in_call && status.is_none(), self.session.options.is_out_of_time());
        if is_killed && !is_late {
            let why = "it was killed while it waited for the device, as by a test's own timeout; a check is slower than a GPU";
            withheld.push((why, self.event(&CallSite::default(), EventKind::Withheld { why })));
        }
        let has_mishap = has_mishap || is_killed || is_late;
        let (has_succeeded, launches) = (status == Some(0), self.launches.load(Relaxed));
        let settled = self.failures.lock().end(has_succeeded, has_mishap, launches);
        self.send(settled);
        self.report_if_unwatched();
        if !has_succeeded || (self.has_seen_no_gpu() && !self.session.has_shown_gpu.load(Relaxed)) {
            // A program that has launched something since did not give up for that answer.
            let last = withheld.into_iter().map(|known| known.1).filter(|event| event.launches == launches);
            self.session.withheld.lock().extend(last);
        } else if !has_mishap && !self.failures.lock().has_lost_work() {
            self.report(&CallSite::default(), EventKind::Completed);
        }
        self.report(&CallSite::default(), EventKind::ProcessEnded);
    }
}
