//! What the program's calls to the runtime have to say.

use cuvet_debuginfo::short_name;
use cuvet_device::{Event, EventKind, Refusal};
use cuvet_report::{Finding, Gap, Reason, Report, Rule, Severity, Stage};
use cuvet_sanitize::Suppressions;

fn recovered(finding: Finding) -> Finding {
    Finding { severity: Severity::Note, ..finding.with_note("the program recovers from this") }
}

pub(crate) fn event(event: &Event, suppressions: &Suppressions) -> Option<Report> {
    let gap = |gap| Some(Report { gaps: vec![gap], ..Report::default() });
    let here = || suppressions.call_location(&event.site);
    let returns = |refusal: &Refusal| match refusal.status {
        Some(status) => format!("the program gets {} ({})", status.name, status.code),
        None => format!("the program gets {}", refusal.error),
    };
    let finding = match &event.kind {
        EventKind::Unsupported { call, detail, .. } => {
            let what = match detail {
                // The program's own code never makes this call.
                Some(detail) if *call == "cuGetExportTable" => detail.clone(),
                Some(detail) => format!("{detail} in {call}"),
                None => call.to_string(),
            };
            return gap(
                Gap::new(Reason::Unsupported, "the program", format!("cuvet does not support {what}")).at(here())
            );
        }
        EventKind::Internal { message } => {
            return gap(Gap::new(Reason::Internal, "the program", format!("cuvet itself failed: {message}")));
        }
        EventKind::Exhausted { call, reason } => {
            return gap(Gap::new(Reason::OutOfMemory, "the program", format!("{call} fails: {reason}")).at(here()));
        }
        EventKind::Withheld { why } => {
            let why = format!("it launched nothing more, which may be because {why}");
            return gap(Gap::new(Reason::Unsupported, "the rest of the program", why).at(here()));
        }
        EventKind::Nested(cuvet_device::NestedEvent::Abandoned) => {
            let why = "the program ended, and the work that the device had started by itself went on";
            return gap(Gap::new(Reason::NotRun, "the rest of a launch", why).at(here()));
        }
        EventKind::HostUnwatched => {
            let why =
                "the program has replaced cuvet's handler of SIGSEGV or SIGTRAP without the C library's sigaction";
            return gap(Gap::new(Reason::Unsupported, "the host's use of managed and pinned memory", why));
        }
        EventKind::ValueNeverArrives { wait, found, is_certain: false } => {
            let why =
                format!("a stream waited for a word to {wait}, and it stayed {found} for so long that cuvet gave up");
            return gap(Gap::new(Reason::Stalled, "the rest of the program", why).at(here()));
        }
        EventKind::ValueNeverArrives { wait, found, .. } => Rule::Deadlock
            .error(format!("a stream waits for a word to {wait}, and nothing is left that could write it"))
            .at(here())
            .with_note(format!("the word holds {found}"))
            .with_note("help: issue the write before the host waits, and in a stream that does not follow this one"),
        EventKind::LibraryStandsIn => Finding::note(
            Stage::Source,
            Rule::LibraryRounding,
            "cuvet stands in for NVIDIA's math libraries, and may round their results differently",
        ),
        EventKind::LaunchRefused { kernel, refusal, is_recovered } => {
            let name = kernel.as_ref().map_or_else(|| "a kernel".into(), |kernel| format!("`{}`", short_name(kernel)));
            let fate = if *is_recovered { "is refused" } else { "never runs" };
            let finding =
                Finding::error(Stage::Launch, Rule::LaunchFailure, format!("{name} {fate}: {}", refusal.reason));
            let finding = finding.at(here()).with_note(returns(refusal));
            if *is_recovered { recovered(finding) } else { Rule::LaunchFailure.advise(finding) }
        }
        EventKind::CallFailed { call, refusal, loses_work, is_recovered } => {
            let finding = Rule::ApiError.error(format!("{call} fails: {}", refusal.reason));
            let finding = finding.at(here()).with_note(returns(refusal));
            match (is_recovered, loses_work) {
                (true, _) => recovered(finding),
                (false, true) => Rule::ApiError.advise(finding),
                (false, false) => Finding { severity: Severity::Warning, ..finding },
            }
        }
        _ => return None,
    };
    let uses_libraries = matches!(event.kind, EventKind::LibraryStandsIn);
    Some(Report { findings: vec![finding], uses_libraries, ..Report::default() })
}
