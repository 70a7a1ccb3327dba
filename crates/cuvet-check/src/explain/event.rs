//! What the program's calls to the runtime have to say.

use cuvet_debuginfo::short_name;
use cuvet_device::{Event, EventKind, Refusal};
use cuvet_report::{Finding, Gap, Reason, Report, Rule, Stage};
use cuvet_sanitize::Suppressions;

pub(crate) fn event(event: &Event, suppressions: &Suppressions) -> Option<Report> {
    let gap = |gap| Some(Report { gaps: vec![gap], ..Report::default() });
    let here = || suppressions.call_location(&event.site);
    let returns = |refusal: &Refusal| format!("the program gets {} ({})", refusal.error.name(), refusal.error.0);
    let finding = match &event.kind {
        EventKind::Unsupported { call, detail } => {
            let what = detail.as_ref().map_or_else(|| call.to_string(), |detail| format!("{detail} in {call}"));
            return gap(
                Gap::new(Reason::Unsupported, "the program", format!("cuvet does not support {what}")).at(here())
            );
        }
        EventKind::Internal { message } => {
            return gap(Gap::new(Reason::Internal, "the program", format!("cuvet itself failed: {message}")));
        }
        EventKind::LaunchRefused { kernel, refusal } => {
            let name = kernel.as_ref().map_or_else(|| "a kernel".into(), |kernel| format!("`{}`", short_name(kernel)));
            Finding::error(Stage::Launch, Rule::LaunchFailure, format!("{name} never runs: {}", refusal.reason))
                .at(here())
                .with_note(returns(refusal))
                .with_note(format!("help: {}", Rule::LaunchFailure.advice()))
        }
        EventKind::CallFailed { call, refusal } => {
            let message = format!("{call} fails: {}", refusal.reason);
            Finding::warning(Stage::Source, Rule::ApiError, message).at(here()).with_note(returns(refusal))
        }
        EventKind::HostUnwatched => Finding::note(
            Stage::Source,
            Rule::Coverage,
            "the host's use of managed and pinned memory was not checked for races: the program handles SIGSEGV or SIGTRAP itself",
        ),
        _ => return None,
    };
    Some(Report { findings: vec![finding], ..Report::default() })
}
