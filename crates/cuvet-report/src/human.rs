//! The form that people read.

use std::io;

use annotate_snippets::renderer::{AnsiColor, Style};
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};

use crate::excerpt::{Excerpt, printable, shown_path};
use crate::report::launches;
use crate::{Architecture, Coverage, FileCoverage, Finding, Gap, LevelStatus, Location, Report, Severity, Verdict};

impl Report {
    /// Every finding and gap, then the line with the verdict.
    pub fn to_human(&self, colour: bool) -> String {
        let findings = self.findings.iter().map(|finding| finding.to_human(colour));
        let gaps = self.all_gaps().into_iter().map(|gap| gap.to_human(colour));
        let help = match self.files {
            Some(FileCoverage { seen, parsed_whole }) if parsed_whole < seen => {
                "help: if your compiler accepts the file, name the folders of its headers with -I and its macros with \
                 -D, or take the build's flags with `-p BUILD_DIR`\n"
            }
            _ => "help: `cuvet explain unchecked` says what to do about each cause\n",
        };
        let help = (self.verdict() == Verdict::Inconclusive).then(|| help.into());
        findings.chain(gaps).chain(help).chain([self.last_line(colour)]).collect::<Vec<_>>().join("\n")
    }

    /// Writes [`Self::to_human`] to standard output or error, in colour if that is a terminal that wants it.
    pub fn write_human(&self, mut stream: impl RawStream) -> io::Result<()> {
        let colour = AutoStream::choice(&stream) != ColorChoice::Never;
        stream.write_all(self.to_human(colour).as_bytes())
    }

    /// Like [`Self::write_human`], for a run that has no verdict.
    pub fn write_findings(&self, mut stream: impl RawStream) -> io::Result<()> {
        let colour = AutoStream::choice(&stream) != ColorChoice::Never;
        let findings = self.findings.iter().map(|finding| finding.to_human(colour));
        let parts: Vec<_> = findings.chain(self.gaps.iter().map(|gap| gap.to_human(colour))).collect();
        stream.write_all(parts.join("\n").as_bytes())
    }

    fn last_line(&self, colour: bool) -> String {
        let Coverage { seen, checked, sass_only, at_source_level, partly_at_source_level, on_gpu, uncompared_bytes } =
            self.coverage;
        let mut counts = match checked < seen {
            true => format!("{checked} of {} checked", launches(seen)),
            false => format!("{} checked", launches(checked)),
        };
        if sass_only > 0 {
            counts += &format!(", {sass_only} of packages as SASS alone");
        }
        if at_source_level + sass_only < checked {
            counts += &format!(", {at_source_level} at the source level");
        }
        if partly_at_source_level > 0 {
            counts += &format!(" and {partly_at_source_level} in part");
        }
        if self.levels.gpu != LevelStatus::NotRun {
            counts += &format!(", {on_gpu} on the GPU");
        }
        if uncompared_bytes > 0 {
            counts +=
                &format!(", {uncompared_bytes} byte{} not compared", if uncompared_bytes == 1 { "" } else { "s" });
        }
        if let Some(FileCoverage { seen, parsed_whole }) = self.files {
            counts = format!("{parsed_whole} of {seen} file{} parsed whole", if seen == 1 { "" } else { "s" });
            let warnings = self.findings.iter().filter(|finding| finding.severity == Severity::Warning).count();
            if warnings > 0 {
                counts += &format!(", {warnings} warning{}", if warnings == 1 { "" } else { "s" });
            }
        }
        if self.silenced > 0 {
            counts += &format!(", {} silenced", self.silenced);
        }
        if let suppressed @ 1.. = self.suppressed.values().sum::<u64>() {
            counts += &format!(", {suppressed} suppressed in libraries");
        }
        let verdict = painted(self.verdict(), colour);
        if self.files.is_some() {
            return format!("verdict: {verdict} ({counts})\n");
        }
        if let Some(proofs) = &self.proofs {
            return format!("{}verdict: {verdict} ({})\n", crate::proof::table(proofs), crate::proof::summary(proofs));
        }
        let [source, ptx, sass] = [self.levels.source, self.levels.ptx, self.levels.sass].map(status_word);
        let mut levels = format!("source {source} · PTX {ptx} · SASS {sass}");
        if self.levels.gpu != LevelStatus::NotRun {
            levels += &format!(" · GPU {}", status_word(self.levels.gpu));
        }
        let above = self.targets.warning() + &self.architecture_lines(colour);
        format!("{above}{levels}     verdict: {verdict} ({counts}){}\n", self.targets.clause())
    }

    /// A line for each, unless there is only one and it is hardware-checked.
    fn architecture_lines(&self, colour: bool) -> String {
        let line = |Architecture { name, hardware_checked, verdict }: &Architecture| {
            let padding = " ".repeat(14usize.saturating_sub(verdict.to_string().len()));
            let model = if *hardware_checked { "hardware-checked" } else { "not hardware-checked" };
            format!("{name:8}{}{padding} ({model})\n", painted(*verdict, colour))
        };
        match &self.architectures[..] {
            [only] if only.hardware_checked => String::new(),
            all => all.iter().map(line).collect(),
        }
    }
}

impl Finding {
    /// The finding with its source lines, ending in a line break.
    pub fn to_human(&self, colour: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let title = Group::with_title(level.primary_title(printable(&self.message)).id(printable(self.rule.name())));
        render(title, &self.locations, &self.notes, self.count, colour)
    }
}

impl Gap {
    /// The gap with its source line, ending in a line break.
    pub fn to_human(&self, colour: bool) -> String {
        let title = Group::with_title(Level::WARNING.with_name("unchecked").primary_title(printable(&self.message())));
        render(title, self.location.as_slice(), &[], self.count, colour)
    }
}

fn render(mut group: Group<'_>, locations: &[Location], notes: &[String], count: u64, colour: bool) -> String {
    let mut footers = Vec::new();
    for (index, location) in locations.iter().enumerate() {
        let path = printable(&shown_path(&location.file).to_string_lossy());
        let label = location.label.as_deref().map(printable);
        if let Some(Excerpt { text, underline }) = Excerpt::read(&location.file, location.line, location.column) {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let snippet = Snippet::source(text).path(path).line_start(location.line as usize);
            group = group.element(snippet.annotation(kind.span(underline).label(label)));
        } else {
            footers.extend(label.map(|label| format!("line {}: {label}", location.line)));
            let origin = Origin::path(path).line(location.line as usize);
            group =
                group.element(location.column.into_iter().fold(origin, |origin, at| origin.char_column(at as usize)));
        }
    }
    footers.extend(notes.iter().map(|note| printable(note)));
    footers.extend((count > 1).then(|| format!("this happened {count} times")));
    let group = group.elements(footers.into_iter().map(|text| Level::NOTE.no_name().message(text)));
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group]) + "\n"
}

fn painted(verdict: Verdict, colour: bool) -> String {
    let hue = match verdict {
        Verdict::Clean => AnsiColor::Green,
        Verdict::Inconclusive => AnsiColor::Yellow,
        Verdict::Fault(_) => AnsiColor::Red,
    };
    let style = if colour { hue.on_default().bold() } else { Style::new() };
    format!("{style}{verdict}{style:#}")
}

fn status_word(status: LevelStatus) -> &'static str {
    match status {
        LevelStatus::NotRun => "not run",
        LevelStatus::Ok => "ok",
        LevelStatus::Incomplete => "incomplete",
        LevelStatus::Differs => "differs",
        LevelStatus::Fails => "fails",
    }
}
