//! Turns what happened into findings and gaps.

mod asynchronous;
mod build;
mod denial;
mod event;
mod executable;
mod exit;
mod failure;
mod nondeterminism;
mod requests;

use cuvet_report::{Gap, Reason};

pub(crate) use build::{BuildTrouble, build_trouble};
pub(crate) use event::event;
pub(crate) use executable::{is_truncated, lacks_library};
pub(crate) use exit::Exit;
pub(crate) use failure::{failure, instruction, unfinished, unreplayable, what_happens};
pub(crate) use nondeterminism::{doubt, nondeterminism_note};
pub(crate) use requests::{describe_request, name_parent, note_unstarted_children, requests};

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn out_of_time() -> Gap {
    Gap::new(Reason::Timeout, "the rest", "the time that --timeout allows ran out")
}
