//! Holds a program's findings against the `//~ rule` marks on its lines, and its whole report against a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use libtest_mimic::Failed;
use serde_json::Value;

use crate::Program;

fn check(program: &Program, toolchain: Option<&str>, argument: Option<&str>) -> Result<Value, Failed> {
    // With one thread, even a racy program's report is the same each time.
    let command = ["check", "--format", "json", "--no-workaround", "--threads", "1"];
    let done = program.cuvet(&command, toolchain, argument.as_slice());
    serde_json::from_slice(&done.stdout).map_err(|_| String::from_utf8_lossy(&done.stderr).into())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], |items| items)
}

/// Takes out of a report what differs from machine to machine: the folders in its paths, the names of scratch files, and
/// addresses on the host's stack.
fn without_folders(value: Value) -> Value {
    fn shortened(word: &str) -> &str {
        match word.rsplit_once('/').filter(|_| word.starts_with('/')) {
            Some((folder, _)) if folder.contains("/scratch/") => "SCRATCH",
            Some((_, name)) => name,
            None if word.starts_with("0x7ffff") => "STACK",
            None => word,
        }
    }
    match value {
        Value::Array(items) => items.into_iter().map(without_folders).collect(),
        Value::Object(fields) => {
            // A static kernel's symbol holds a hash of its file's path.
            let name = |key: String| {
                key.strip_prefix("__nv_static_").and_then(|rest| Some(rest[rest.find("_Z")?..].into())).unwrap_or(key)
            };
            fields.into_iter().map(|(key, value)| (name(key), without_folders(value))).collect()
        }
        Value::String(text) => text.split(' ').map(shortened).collect::<Vec<_>>().join(" ").into(),
        other => other,
    }
}

fn compare_with_snapshot(program: &Program, reports: BTreeMap<&str, Value>) {
    let name = program.path.file_stem().unwrap().to_str().unwrap();
    let folder = program.path.with_file_name("snapshots");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_yaml_snapshot!(name, reports);
    });
}

pub(crate) fn are_as_marked(program: &Program) -> Result<(), Failed> {
    let marks = program.text.lines().zip(1..).filter_map(|(line, number)| Some((number, line.split_once("//~ ")?.1)));
    let marks: BTreeSet<(u64, &str)> = marks.collect();
    let verdict = program.setting("verdict").unwrap_or(if marks.is_empty() { "clean" } else { "source" });
    let runs: Vec<Option<&str>> =
        program.setting("runs").map_or(vec![None], |runs| runs.split(' ').map(Some).collect());
    let (mut missing, mut complaints, mut reports) = (marks.clone(), Vec::new(), BTreeMap::new());
    for run in runs {
        let mut report = check(program, None, run)?;
        // They say nothing of the program.
        report.as_object_mut().and_then(|fields| fields.remove("targets"));
        if report["verdict"] != verdict || !items(&report["unchecked"]).is_empty() {
            complaints.push(format!("the verdict is {}, with the gaps {}", report["verdict"], report["unchecked"]));
        }
        for finding in items(&report["findings"]).iter().filter(|finding| finding["severity"] != "note") {
            let places = items(&finding["locations"])
                .iter()
                .filter(|place| place["file"].as_str().map(Path::new) == Some(&program.path));
            let lines: Vec<u64> = places.filter_map(|place| place["line"].as_u64()).collect();
            let is_its_mark = |&(line, rule): &(u64, &str)| lines.contains(&line) && finding["rule"] == rule;
            missing.retain(|mark| !is_its_mark(mark));
            let is_unmarked_fault = marks.is_empty()
                && finding["stage"] == verdict
                && program.setting("rule").is_none_or(|rule| finding["rule"] == rule);
            if !marks.iter().any(is_its_mark) && !is_unmarked_fault {
                complaints.push(format!("unexpected at {lines:?}: {} {}", finding["rule"], finding["message"]));
            }
        }
        if let Some(note) = program
            .setting("note")
            .filter(|note| items(&report["findings"]).iter().all(|finding| finding["rule"] != *note))
        {
            complaints.push(format!("no note of the rule {note}"));
        }
        reports.insert(run.unwrap_or("report"), without_folders(report));
    }
    if let Some(toolchain) = program.setting("right with") {
        let report = check(program, Some(toolchain), None)?;
        complaints.extend(
            (report["verdict"] != "clean").then(|| format!("with {toolchain} the verdict is {}", report["verdict"])),
        );
    }
    complaints.extend(missing.iter().map(|(line, rule)| format!("no {rule} at line {line}")));
    if !complaints.is_empty() {
        return Err(complaints.join("\n").into());
    }
    compare_with_snapshot(program, reports);
    Ok(())
}
