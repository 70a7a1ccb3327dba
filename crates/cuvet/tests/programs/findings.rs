//! Holds a program's findings against the `//~ rule` marks on its lines.

use std::collections::BTreeSet;
use std::path::Path;

use libtest_mimic::Failed;
use serde_json::Value;

use crate::Program;

fn check(program: &Program, toolchain: Option<&str>, argument: Option<&str>) -> Result<Value, Failed> {
    let done = program.cuvet(&["check", "--format", "json", "--no-workaround"], toolchain, argument.as_slice());
    serde_json::from_slice(&done.stdout).map_err(|_| String::from_utf8_lossy(&done.stderr).into())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], |items| items)
}

pub(crate) fn are_as_marked(program: &Program) -> Result<(), Failed> {
    let marks = program.text.lines().zip(1..).filter_map(|(line, number)| Some((number, line.split_once("//~ ")?.1)));
    let marks: BTreeSet<(u64, &str)> = marks.collect();
    let verdict = program.setting("verdict").unwrap_or(if marks.is_empty() { "clean" } else { "source" });
    let runs: Vec<Option<&str>> =
        program.setting("runs").map_or(vec![None], |runs| runs.split(' ').map(Some).collect());
    let (mut missing, mut complaints) = (marks.clone(), Vec::new());
    for run in runs {
        let report = check(program, None, run)?;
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
    }
    if let Some(toolchain) = program.setting("right with") {
        let report = check(program, Some(toolchain), None)?;
        complaints.extend(
            (report["verdict"] != "clean").then(|| format!("with {toolchain} the verdict is {}", report["verdict"])),
        );
    }
    complaints.extend(missing.iter().map(|(line, rule)| format!("no {rule} at line {line}")));
    if complaints.is_empty() { Ok(()) } else { Err(complaints.join("\n").into()) }
}
