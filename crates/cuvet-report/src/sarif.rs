//! The SARIF 2.1.0 form, within what GitHub's code scanning accepts.
//!
//! GitHub refuses a whole log if it breaks the schema or if one result has no location, and it reads relative paths
//! from the repository's root.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::excerpt::Excerpt;
use crate::{Finding, Gap, Location, Report, RuleId, Severity};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT_ID: &str = "%SRCROOT%";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The files that stand for a whole project, the likeliest to define a command first.
const PROJECT_FILES: &str =
    "GNUmakefile makefile Makefile CMakeLists.txt meson.build pyproject.toml setup.py cuvet.toml README.md";

/// What a log says about a rule.
pub struct RuleHelp {
    /// One paragraph on what it finds.
    pub summary: String,
    /// Its manual page, in Markdown.
    pub page: String,
}

impl Report {
    /// One SARIF log, ending in a line break. `named` holds the words of the command line that may name a file, at
    /// which a result with no source line is shown.
    pub fn to_sarif(&self, named: &[PathBuf], help: impl Fn(&RuleId) -> RuleHelp) -> String {
        let (paths, gaps) = (Paths::around(&env::current_dir().unwrap_or_else(|_| "/".into()), named), self.all_gaps());
        // A note with no location is about the run, and there is nothing in the code to show it at.
        let (remarks, results): (Vec<_>, Vec<_>) = self
            .findings
            .iter()
            .partition(|finding| finding.severity == Severity::Note && finding.locations.is_empty());
        let rules: BTreeMap<_, _> = results.iter().map(|finding| (finding.rule.name(), &finding.rule)).collect();
        let notifications =
            gaps.iter().map(|gap| paths.gap(gap)).chain(remarks.into_iter().map(|note| paths.remark(note)));
        // A service discards the results of a failed run, and closes the old alerts that a successful one lacks.
        let has_checked = gaps.is_empty() || !results.is_empty() || self.coverage.checked > 0 || self.files.is_some();
        let log = json!({
            "$schema": SCHEMA,
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {
                    "name": "cuvet",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": rules.values().map(|id| rule(id, help(id))).collect::<Vec<_>>(),
                }},
                "columnKind": "unicodeCodePoints",
                "originalUriBaseIds": {ROOT_ID: {"uri": format!("file://{}", encoded(&paths.root.join("")))}},
                "invocations": [{
                    "executionSuccessful": has_checked,
                    "toolExecutionNotifications": notifications.collect::<Vec<_>>(),
                }],
                "results": results.into_iter().map(|finding| paths.result(finding)).collect::<Vec<_>>(),
                "properties": {"verdict": self.verdict(), "architectures": self.architectures},
            }],
        });
        format!("{log:#}\n")
    }
}

fn rule(id: &RuleId, RuleHelp { summary, page }: RuleHelp) -> Value {
    let summary = summary.replace('\n', " ");
    json!({
        "id": id,
        "shortDescription": message(summary.split_inclusive(". ").next().unwrap_or_default().trim_end()),
        "fullDescription": message(&summary),
        "help": {"text": with_doubled_braces(&page), "markdown": with_doubled_braces(&page)},
    })
}

fn text_of(finding: &Finding) -> String {
    [&finding.message].into_iter().chain(&finding.notes).map(String::as_str).collect::<Vec<_>>().join("\n")
}

fn message(text: &str) -> Value {
    json!({"text": with_doubled_braces(text)})
}

/// A single brace would start a placeholder.
fn with_doubled_braces(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn encoded(path: &Path) -> String {
    percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATHS).to_string()
}

/// Writes locations from the repository's root.
struct Paths {
    working_folder: PathBuf,
    root: PathBuf,
    /// Where a result about the whole program is shown.
    subject: PathBuf,
}

impl Paths {
    fn around(folder: &Path, named: &[PathBuf]) -> Self {
        let root = folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder);
        let inside = folder.ancestors().take_while(|above| above.starts_with(root));
        let usual = inside.flat_map(|above| PROJECT_FILES.split(' ').map(move |name| above.join(name)));
        let files = named.iter().map(|name| folder.join(name)).chain(usual).filter_map(|file| file.canonicalize().ok());
        // GitHub shows only the files of the repository.
        let subject = files.filter(|file| file.is_file()).min_by_key(|file| !file.starts_with(root));
        Self { working_folder: folder.into(), root: root.into(), subject: subject.unwrap_or(folder.into()) }
    }

    /// The paths in the text start at the root too, so an alert reads the same wherever the repository is checked out.
    fn message(&self, text: &str) -> Value {
        let (prefix, mut short) = (format!("{}/", self.root.display()), String::new());
        for piece in text.split_inclusive(&prefix) {
            let starts_path =
                |before: &&str| !before.ends_with(|last: char| last.is_alphanumeric() || "/._-".contains(last));
            short += piece.strip_suffix(&prefix).filter(starts_path).unwrap_or(piece);
        }
        message(&short)
    }

    fn remark(&self, finding: &Finding) -> Value {
        json!({"level": "note", "descriptor": {"id": finding.rule}, "message": self.message(&text_of(finding))})
    }

    fn gap(&self, gap: &Gap) -> Value {
        let locations: Vec<_> = gap.location.iter().map(|location| self.location(location)).collect();
        json!({"level": "warning", "message": self.message(&gap.message()), "locations": locations})
    }

    fn result(&self, finding: &Finding) -> Value {
        let mut locations = Vec::new();
        for location in finding.locations.iter().map(|location| self.location(location)) {
            if !locations.contains(&location) {
                locations.push(location);
            }
        }
        let main = match locations.is_empty() {
            // An error of the whole program, such as its exit status, must still raise an alert.
            true => self.location(&Location::new(&self.subject, 0)),
            false => locations.remove(0),
        };
        let mut text = text_of(finding);
        // GitHub shows a related location only if the message links to it.
        for (id, related) in (1..).zip(&mut locations) {
            related["id"] = id.into();
            text += &format!("\n[related location {id}]({id})");
        }
        json!({
            "ruleId": finding.rule,
            "level": finding.severity,
            "message": self.message(&text),
            "locations": [main],
            "relatedLocations": locations,
            "occurrenceCount": finding.count,
            "properties": {"stage": finding.stage},
        })
    }

    fn location(&self, location: &Location) -> Value {
        let path = self.working_folder.join(&location.file);
        let path = path.canonicalize().unwrap_or(path);
        let artifact = match path.strip_prefix(&self.root).map(encoded) {
            Ok(uri) => json!({"uri": if uri.is_empty() { "." } else { &uri }, "uriBaseId": ROOT_ID}),
            Err(_) => json!({"uri": format!("file://{}", encoded(&path))}),
        };
        let (line, column) = (location.line.max(1), location.column.unwrap_or(1) as usize);
        let columns = Excerpt::read(&path, location.line, location.column).map_or(column..column + 1, Excerpt::columns);
        let region =
            json!({"startLine": line, "startColumn": columns.start, "endLine": line, "endColumn": columns.end});
        let mut value = json!({"physicalLocation": {"artifactLocation": artifact, "region": region}});
        if let Some(label) = &location.label {
            value["message"] = self.message(label);
        }
        value
    }
}
