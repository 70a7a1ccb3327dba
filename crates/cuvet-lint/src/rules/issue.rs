//! What a rule reports, and how that becomes a finding.

use std::ops::Range;
use std::path::PathBuf;

use cuvet_report::{Finding, RuleId, Severity, Stage};

use super::Rule;
use crate::flow::{Event, Geometry, Object};
use crate::source::Span;
use crate::tree::Unit;

pub(crate) const MAX_LOCATIONS: usize = 8;

pub(crate) struct Issue {
    message: String,
    span: Span,
    related: Vec<(Span, String)>,
    calls: Vec<Span>,
    notes: Vec<String>,
    is_doubtful: bool,
    is_folded: bool,
    fix: Option<(Span, String)>,
    /// The function whose callers in other files may make it right.
    unless_checked: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edit {
    pub(crate) file: PathBuf,
    pub(crate) range: Range<usize>,
    pub(crate) old: String,
    pub(crate) new: String,
}

/// The function whose findings of one rule are shown as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Group {
    file: PathBuf,
    offset: u32,
    pub(crate) function: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) finding: Finding,
    pub(crate) fix: Option<Edit>,
    pub(crate) group: Option<Group>,
    pub(crate) unless_checked: Option<String>,
}

impl Issue {
    pub(super) fn new(span: Span, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            message,
            span,
            related: vec![],
            calls: vec![],
            notes: vec![],
            is_doubtful: false,
            is_folded: false,
            fix: None,
            unless_checked: None,
        }
    }

    pub(super) fn at(event: &Event<'_>, message: impl Into<String>) -> Self {
        Self { calls: event.calls.clone(), ..Self::new(event.span, message) }
    }

    pub(super) fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    pub(super) fn about(self, object: &Object) -> Self {
        self.related(object.span, object.describe())
    }

    pub(super) fn launched(self, geometry: &Geometry) -> Self {
        geometry.launch.into_iter().fold(self, |issue, launch| issue.related(launch, "in this launch"))
    }

    pub(super) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Makes it a warning.
    pub(super) fn doubtful(self, is_doubtful: bool) -> Self {
        Self { is_doubtful, ..self }
    }

    /// Makes one finding of it and the others of its rule in its function, if it is a warning.
    pub(super) fn folded(self) -> Self {
        Self { is_folded: true, ..self }
    }

    /// A fix that replaces the code in a span.
    pub(super) fn fix(self, fix: Option<(Span, String)>) -> Self {
        Self { fix, ..self }
    }

    pub(super) fn unless_checked(self, function: Option<String>) -> Self {
        Self { unless_checked: function, ..self }
    }

    /// `None` if no part of it lies in the user's code.
    pub(crate) fn into_found(self, rule: &Rule, unit: &Unit) -> Option<Found> {
        let sources = &unit.sources;
        let mut calls = self.calls.iter().rev().filter_map(|call| sources.location(*call));
        let main = sources.location(self.span).or_else(|| calls.next())?;
        let severity = if self.is_doubtful { Severity::Warning } else { rule.severity() };
        let mut finding = Finding::new(severity, Stage::Source, RuleId::named(&rule.name()), self.message).at(main);
        let related =
            self.related.into_iter().filter_map(|(span, label)| Some(sources.location(span)?.with_label(label)));
        let in_macro = sources.macro_location(self.span).map(|location| location.with_label("in this macro"));
        for location in related.chain(in_macro).chain(calls.map(|call| call.with_label("called from here"))) {
            let is_shown =
                finding.locations.iter().any(|shown| (&shown.file, shown.line) == (&location.file, location.line));
            if !is_shown && finding.locations.len() < MAX_LOCATIONS {
                finding.locations.push(location);
            }
        }
        let fix = self.fix.filter(|(span, _)| sources.file(*span).is_users).and_then(|(span, new)| {
            let (file, old) = (sources.file(span).path.clone(), sources.text(span)?.into());
            Some(Edit { file, range: span.start as usize..span.end as usize, old, new })
        });
        finding.notes = self.notes;
        let function = (self.is_folded && severity == Severity::Warning).then(|| unit.function_at(self.span)).flatten();
        let group = function.map(|function| Group {
            file: sources.file(self.span).path.clone(),
            offset: function.extent.start,
            function: function.name.clone(),
        });
        Some(Found { finding, fix, group, unless_checked: self.unless_checked })
    }
}
