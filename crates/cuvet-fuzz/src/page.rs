//! `index.html`. maud escapes every value, and the page's policy forbids scripts and requests besides.

use std::cmp::Reverse;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::{Finding, Language, Mark, Run, Target};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(crate) fn write(runs: &[Run], findings: &[Finding]) -> String {
    let mut findings: Vec<&Finding> = findings.iter().collect();
    findings.sort_by_key(|finding| (Reverse(finding.total_hits()), &finding.name));
    let programs = runs.iter().map(Run::programs).fold(0, u64::saturating_add);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "Compiler faults found by cuvet" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Compiler faults found by cuvet" }
                p { "Programs tested: " (programs) ". Faults: " (findings.len()) ". They were seen on cuvet's model of the GPU." }
                @if !findings.is_empty() { (overview(&findings)) }
                (campaigns(runs))
                @for finding in &findings { (detail(finding)) }
            }
        }
    };
    page.into_string()
}

fn mark_at(finding: &Finding, column: &Target) -> Option<Mark> {
    let cells = finding.cells.iter().filter(|cell| cell.target.level_beyond(&finding.exhibit.target).is_none());
    let there = cells.filter(|cell| (&cell.target.with, cell.target.arch) == (&column.with, column.arch));
    there.map(|cell| cell.mark).max_by_key(|mark| mark.is_faulty())
}

fn overview(findings: &[&Finding]) -> Markup {
    let mut columns: Vec<&Target> =
        findings.iter().flat_map(|finding| &finding.cells).map(|cell| &cell.target).collect();
    columns.sort_by_key(|target| (target.arch, target.release(), &target.with));
    columns.dedup_by_key(|target| (target.arch, &target.with));
    html! {
        h2 { "By version and architecture" }
        div.scrolls { table.overview {
            thead {
                tr {
                    th rowspan="2" { "fault" }
                    th rowspan="2" { "programs" }
                    @for same in columns.chunk_by(|a, b| a.arch == b.arch) { th colspan=(same.len()) { (same[0].arch) } }
                }
                tr { @for column in &columns { th.version { (column.with.replace('@', "\n")) } } }
            }
            tbody { @for finding in findings { tr {
                td { a href={ "#" (finding.name) } { (finding.name) } }
                td.number { (finding.total_hits()) }
                @for column in &columns { @match mark_at(finding, column) {
                    Some(Mark::Right) => td.right { "right" },
                    Some(Mark::Wrong) => td.wrong { "wrong" },
                    Some(Mark::Crash) => td.crash { "crash" },
                    Some(Mark::Unchecked) | None => td {},
                } }
            } } }
        } }
        p.quiet { "An empty cell was not tried, or could not be checked. “Right” holds for the reduced program alone." }
    }
}

fn campaigns(runs: &[Run]) -> Markup {
    html! {
        h2 { "Campaigns" }
        div.scrolls { table {
            thead { tr { @for title in ["campaign", "seconds", "programs", "faulty", "unchecked"] { th { (title) } } } }
            tbody { @for run in runs { tr {
                td { (run.name()) }
                td.number { (run.seconds.round()) }
                td.number { (run.programs()) }
                td.number { (run.faulty()) }
                td.number { (run.unchecked_programs()) }
            } } }
        } }
        @if runs.iter().any(|run| !run.unchecked.is_empty()) {
            details {
                summary { "Why programs were not checked" }
                ul { @for run in runs { @for (reason, count) in &run.unchecked {
                    li { (count) " × " (reason) span.quiet { " (" (run.name()) ")" } }
                } } }
            }
        }
    }
}

fn detail(finding: &Finding) -> Markup {
    let exhibit = &finding.exhibit;
    let source = (exhibit.sample.language == Language::Cuda).then_some(&exhibit.sample.kernel);
    let blamed = exhibit.notes.iter().filter_map(|note| note.strip_prefix("PTX ").or(note.strip_prefix("SASS ")));
    let blamed: Vec<String> = blamed.map(essence).collect();
    html! {
        section id=(finding.name) {
            h3 { (finding.name) }
            p {
                "Found with " (exhibit.target) ": " (finding.symptom) ". "
                @if let Some(way) = finding.workaround() { "It is right if you " (way.replace('`', "")) ". " }
                a href={ "findings/" (finding.name) "/REPORT.md" } { "The bug report" }
            }
            ul { @for note in &exhibit.notes { li { (note) } } }
            div.levels {
                @for (title, text) in [("Source", source), ("PTX", exhibit.ptx.as_ref()), ("SASS", exhibit.sass.as_ref())] {
                    @if let Some(text) = text { div { h4 { (title) } pre tabindex="0" { @for line in text.lines() {
                        @if blamed.contains(&essence(line)) { mark { (line) } } @else { (line) }
                        "\n"
                    } } } }
                }
            }
        }
    }
}

/// An instruction as it is whoever spaced it.
fn essence(line: &str) -> String {
    line.replace(|letter: char| letter.is_whitespace() || letter == ';', "")
}
