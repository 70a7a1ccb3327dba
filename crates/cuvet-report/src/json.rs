//! The JSON form. Fields may be added, but none may change or go without a new `format`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Architecture, Coverage, FileCoverage, Finding, Gap, Levels, Limit, Report, Verdict};

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    verdict: Verdict,
    findings: &'a [Finding],
    unchecked: Vec<Gap>,
    launches: Coverage,
    levels: Levels,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<FileCoverage>,
    silenced: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    suppressed: &'a BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    limits: &'a BTreeMap<Limit, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    kernels: &'a BTreeMap<String, crate::KernelCoverage>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    architectures: &'a [Architecture],
}

impl Report {
    /// One object, ending in a line break.
    pub fn to_json(&self) -> String {
        let document = Document {
            format: FORMAT,
            verdict: self.verdict(),
            findings: &self.findings,
            unchecked: self.all_gaps(),
            launches: self.coverage,
            levels: self.levels,
            files: self.files,
            silenced: self.silenced,
            suppressed: &self.suppressed,
            limits: &self.limits,
            kernels: &self.kernels,
            architectures: &self.architectures,
        };
        serde_json::to_string_pretty(&document).expect("a report holds only text and integers") + "\n"
    }
}
