//! The JSON form. Fields may be added, but none may change or go without a new `format`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Architecture, Coverage, FileCoverage, Finding, Gap, Levels, Limit, Report, Targets, Verdict};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<'a> {
    format: u32,
    verdict: Verdict,
    findings: Cow<'a, [Finding]>,
    unchecked: Vec<Gap>,
    launches: Coverage,
    levels: Levels,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<FileCoverage>,
    silenced: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    suppressed: Cow<'a, BTreeMap<String, u64>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    limits: Cow<'a, BTreeMap<Limit, u64>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    kernels: Cow<'a, BTreeMap<String, crate::KernelCoverage>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    architectures: Cow<'a, [Architecture]>,
    #[serde(default, skip_serializing_if = "Targets::is_empty")]
    targets: Cow<'a, Targets>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    proofs: Option<Cow<'a, [crate::Proof]>>,
}

impl Report {
    /// One object, ending in a line break.
    pub fn to_json(&self) -> String {
        let document = Document {
            format: FORMAT,
            verdict: self.verdict(),
            findings: Cow::Borrowed(&self.findings),
            unchecked: self.all_gaps(),
            launches: self.coverage,
            levels: self.levels,
            files: self.files,
            silenced: self.silenced,
            suppressed: Cow::Borrowed(&self.suppressed),
            limits: Cow::Borrowed(&self.limits),
            kernels: Cow::Borrowed(&self.kernels),
            architectures: Cow::Borrowed(&self.architectures),
            targets: Cow::Borrowed(&self.targets),
            proofs: self.proofs.as_deref().map(Cow::Borrowed),
        };
        serde_json::to_string_pretty(&document).expect("a report holds only text and integers") + "\n"
    }

    /// Reads what [`Self::to_json`] wrote. A gap's [`Reason`](crate::Reason) is not in it, and gets its default.
    pub fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        let document: Document = serde_json::from_slice(json)?;
        if document.format != FORMAT {
            return Err(Error::custom(format!("the report has format {}, and not {FORMAT}", document.format)));
        }
        Ok(Self {
            uses_libraries: document
                .findings
                .iter()
                .any(|finding| finding.rule.is_among(&[crate::Rule::LibraryRounding])),
            findings: document.findings.into_owned(),
            gaps: document.unchecked,
            coverage: document.launches,
            levels: document.levels,
            files: document.files,
            silenced: document.silenced,
            suppressed: document.suppressed.into_owned(),
            limits: document.limits.into_owned(),
            kernels: document.kernels.into_owned(),
            architectures: document.architectures.into_owned(),
            targets: document.targets.into_owned(),
            proofs: document.proofs.map(Cow::into_owned),
        })
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let known = Self::ALL.iter().find(|limit| serde_json::json!(limit) == name);
        known.copied().ok_or_else(|| Error::custom(format!("no limit is called `{name}`")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Location, Reason, Rule, Stage};

    #[test]
    fn a_report_is_read_back_as_it_was_written() {
        let mut full = Report::default();
        full.push(Finding::error(Stage::FrontEnd, Rule::WrongCode, "a").at(Location::new("a.cu", 3)).with_note("b"));
        full.push_gap(Gap::new(Reason::Timeout, "c", "d"));
        full.limits.extend(Limit::ALL.iter().map(|&limit| (limit, 1)));
        full.suppressed.insert("CUB".into(), 2);
        full.targets = Targets { built: ["sm_90".into()].into(), unloadable_default: Some("sm_52".into()) };
        full.name_architecture("sm_90".into(), true);
        let clean = Report { coverage: Coverage { seen: 1, checked: 1, ..Coverage::default() }, ..Report::default() };
        for report in [full, clean, Report::default()] {
            let json = report.to_json();
            assert_eq!(Report::from_json(json.as_bytes()).unwrap().to_json(), json);
            assert!(Report::from_json(json.replace(r#""format": 1"#, r#""format": 2"#).as_bytes()).is_err());
        }
    }
}
