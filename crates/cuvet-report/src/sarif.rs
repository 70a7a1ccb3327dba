//! The SARIF 2.1.0 form, for code-scanning services.

use serde_json::{Value, json};

use crate::excerpt::shown_path;
use crate::{Finding, Location, Report};

impl Report {
    /// One SARIF log, ending in a line break.
    pub fn to_sarif(&self) -> String {
        let gaps = self.all_gaps();
        let notifications: Vec<_> =
            gaps.iter().map(|gap| json!({"level": "warning", "message": {"text": gap.message()}})).collect();
        let log = json!({
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": "cuvet", "version": env!("CARGO_PKG_VERSION")}},
                "invocations": [{"executionSuccessful": gaps.is_empty(), "toolExecutionNotifications": notifications}],
                "results": self.findings.iter().map(result).collect::<Vec<_>>(),
                "properties": {"verdict": self.verdict(), "architectures": self.architectures},
            }],
        });
        format!("{log:#}\n")
    }
}

fn result(finding: &Finding) -> Value {
    let text: Vec<&str> = [&finding.message].into_iter().chain(&finding.notes).map(String::as_str).collect();
    let mut locations = finding.locations.iter().map(location);
    let main = Vec::from_iter(locations.next());
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": text.join("\n")},
        "locations": main,
        "relatedLocations": locations.collect::<Vec<_>>(),
        "occurrenceCount": finding.count,
        "properties": {"stage": finding.stage},
    })
}

fn location(location: &Location) -> Value {
    let mut value = json!({"physicalLocation": {"artifactLocation": {"uri": uri(location)}}});
    if location.line > 0 {
        value["physicalLocation"]["region"] =
            json!({"startLine": location.line, "startColumn": location.column.unwrap_or(1)});
    }
    if let Some(label) = &location.label {
        value["message"] = json!({"text": label});
    }
    value
}

fn uri(location: &Location) -> String {
    let path = shown_path(&location.file);
    let mut uri = String::from(if path.is_absolute() { "file://" } else { "" });
    for &byte in path.as_os_str().as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            uri += &format!("%{byte:02X}");
        }
    }
    uri
}
