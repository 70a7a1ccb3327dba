//! Takes out the findings that the user has accepted, by a comment or in `cuvet.toml`.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::excerpt::read_source;
use crate::{Config, Finding, Reason, Report, Rule, Stage};

impl Report {
    /// A fault of a compiler or a GPU is never the user's to accept, so those findings stay.
    pub fn silence(&mut self, config: &Config) {
        let mut silencer = Silencer::new(config);
        let before = self.findings.len() + self.gaps.len();
        self.findings.retain(|finding| !silencer.covers(finding));
        self.gaps.retain(|gap| {
            let as_note = || Finding::note(Stage::Source, Rule::Coverage, &gap.why).at(gap.location.clone());
            gap.reason != Reason::SideBuild || !silencer.covers(&as_note())
        });
        self.silenced += (before - self.findings.len() - self.gaps.len()) as u64;
    }
}

/// Says which findings are silenced, and reads each file once.
pub struct Silencer<'a> {
    config: &'a Config,
    comments: HashMap<PathBuf, Vec<Allowance>>,
}

struct Allowance {
    rule: String,
    /// `None` for the whole file.
    line: Option<u32>,
}

impl<'a> Silencer<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, comments: HashMap::new() }
    }

    pub fn covers(&mut self, finding: &Finding) -> bool {
        if !matches!(finding.stage, Stage::Source | Stage::Launch) {
            return false;
        }
        self.config.silences(finding.rule.name(), finding.locations.first().map(|main| main.file.as_path()))
            || finding.locations.iter().enumerate().any(|(index, location)| {
                let allowances = self.comments.entry(location.file.clone()).or_insert_with(|| {
                    allowances(&String::from_utf8_lossy(&read_source(&location.file).unwrap_or_default()))
                });
                let applies = |line: Option<u32>| line.map_or(index == 0, |line| line == location.line);
                allowances.iter().any(|allowance| allowance.rule == finding.rule.name() && applies(allowance.line))
            })
    }
}

fn allowances(text: &str) -> Vec<Allowance> {
    let lines: Vec<&str> = text.lines().map(str::trim_start).collect();
    let is_comment = |line: &str| line.starts_with("//") || line.strip_prefix("/*").is_some_and(ends_with_comment);
    let mut found = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let Some((before, directive)) = line.split_once("cuvet:") else { continue };
        let Some((verb, rest)) = directive.split_once('(') else { continue };
        let Some((rules, _)) = rest.split_once(')') else { continue };
        if !before.contains("//") && !before.contains("/*") {
            continue;
        }
        let code = (index..lines.len()).find(|&at| !is_comment(lines[at])).unwrap_or(index);
        let line = match verb.trim() {
            "allow" => Some(code as u32 + 1),
            "allow-file" => None,
            _ => continue,
        };
        found.extend(rules.split(',').map(|rule| Allowance { rule: rule.trim().into(), line }));
    }
    found
}

fn ends_with_comment(inside: &str) -> bool {
    inside.split_once("*/").is_none_or(|(_, after)| matches!(after.trim(), "" | "\\"))
}
