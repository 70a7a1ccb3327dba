//! The verdict, and each form of the report.

use std::fs;
use std::path::Path;

use cuvet_report::{
    Coverage, Finding, Gap, LevelStatus, Levels, Location, Reason, Report, Rule, RuleHelp, Stage, Verdict,
};
use serde_json::{Value, json};

fn checked(launches: u64) -> Report {
    let coverage = Coverage { seen: launches, checked: launches, at_source_level: launches, ..Coverage::default() };
    Report { coverage, ..Report::default() }
}

fn wrong_code(file: &Path, line: u32, column: u32) -> Finding {
    Finding::error(Stage::Ptxas, Rule::WrongCode, "ptxas miscompiles `count_last`")
        .at(Location::new(file, line).with_column(column).with_label("true in the SASS"))
        .with_note("thread (0,0,0)")
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn the_verdict_is_the_stage_of_the_first_error() {
    let mut report = checked(1);
    report.push(Finding::warning(Stage::Source, Rule::ApiError, "a"));
    assert_eq!((report.verdict(), report.exit_status()), (Verdict::Clean, 0));
    report.push_gap(Gap::new(Reason::Unsupported, "`k`", "cuvet lacks TEX"));
    assert_eq!((report.verdict(), report.exit_status()), (Verdict::Inconclusive, 3));
    report.push(Finding::error(Stage::FrontEnd, Rule::WrongCode, "b"));
    report.push(Finding::error(Stage::Source, Rule::Trap, "c"));
    assert_eq!((report.verdict(), report.exit_status()), (Verdict::Fault(Stage::FrontEnd), 1));
}

#[test]
fn a_launch_that_was_not_checked_is_never_clean() {
    assert_eq!(checked(0).verdict(), Verdict::Inconclusive);
    assert!(checked(0).to_human(false).contains("the program launched no kernel"));
    let mut report = checked(2);
    report.coverage.seen = 3;
    let json = parsed(&report.to_json());
    assert_eq!((&json["verdict"], &json["findings"]), (&json!("inconclusive"), &json!([])));
    assert_eq!(json["unchecked"][0]["what"], "1 of 3 launches");
}

#[test]
fn repeats_are_counted_and_other_places_are_kept() {
    let mut report = checked(3);
    for line in [6, 7, 6] {
        report.push(wrong_code(Path::new("a.cu"), line, 1));
    }
    assert_eq!(report.findings.iter().map(|finding| finding.count).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn json_and_sarif_hold_the_finding() {
    let mut report = checked(1);
    report.push(wrong_code(Path::new("my dir/a.cu"), 6, 20));
    let json = parsed(&report.to_json());
    assert_eq!((&json["format"], &json["verdict"]), (&json!(1), &json!("ptxas")));
    let finding = json!({
        "stage": "ptxas", "rule": "wrong-code", "severity": "error", "message": "ptxas miscompiles `count_last`",
        "locations": [{"file": "my dir/a.cu", "line": 6, "column": 20, "label": "true in the SASS"}],
        "notes": ["thread (0,0,0)"], "count": 1,
    });
    assert_eq!(json["findings"], json!([finding]));
    let place = &sarif_run(&report)["results"][0]["locations"][0]["physicalLocation"];
    assert!(place["artifactLocation"]["uri"].as_str().unwrap().ends_with("my%20dir/a.cu"), "{place}");
    assert_eq!(place["region"], json!({"startLine": 6, "startColumn": 20, "endLine": 6, "endColumn": 21}));
}

fn sarif_run(report: &Report) -> Value {
    let help = |_: &_| RuleHelp { summary: "It is wrong.".into(), page: "# Wrong".into() };
    parsed(&report.to_sarif(&[], help))["runs"][0].take()
}

#[test]
fn a_sarif_run_fails_only_if_nothing_was_checked() {
    let is_successful = |report: &Report| sarif_run(report)["invocations"][0]["executionSuccessful"] == true;
    let [mut nothing, mut some] = [checked(0), checked(1)].map(|mut report| {
        report.push_gap(Gap::new(Reason::Unsupported, "`k`", "cuvet lacks TEX"));
        report
    });
    assert!(!is_successful(&nothing) && is_successful(&some));
    for report in [&mut nothing, &mut some] {
        report.push(Finding::error(Stage::Source, Rule::Trap, "it traps"));
        assert!(is_successful(report));
    }
}

#[test]
fn the_human_form_underlines_the_expression() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.cu");
    fs::write(&file, "\r\n  atomicAdd(count, bin == last);\r\n").unwrap();
    let mut report = checked(1);
    report.levels =
        Levels { source: LevelStatus::Ok, ptx: LevelStatus::Ok, sass: LevelStatus::Differs, ..Levels::default() };
    report.push(wrong_code(&file, 2, 20));
    let expected = "\
error[wrong-code]: ptxas miscompiles `count_last`
 --> a.cu:2:20
  |
2 |   atomicAdd(count, bin == last);
  |                    ^^^^^^^^^^^ true in the SASS
  |
  = thread (0,0,0)

source ok · PTX ok · SASS differs     verdict: ptxas (1 launch checked)
";
    assert_eq!(report.to_human(false).replace(file.to_str().unwrap(), "a.cu"), expected);
    assert!(report.to_human(true).contains('\u{1b}'));
}

#[test]
fn no_file_or_position_loses_the_finding_or_reaches_the_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let odd = folder.path().join("odd\u{1b}.cu");
    let long_line = "é界\t".repeat(80);
    fs::write(&odd, [b"\xEF\xBB\xBFa\n\t/* caf\xE9 \x1b[2J\0 */ f(\xC3\xA9);\r\n\n", long_line.as_bytes()].concat())
        .unwrap();
    for file in [&odd, &folder.path().join("missing.cu"), folder.path()] {
        for (line, column) in [0, 1, 2, 3, 4, 5, u32::MAX]
            .into_iter()
            .flat_map(|line| (0..30).chain(400..412).chain([u32::MAX]).map(move |column| (line, column)))
        {
            let text = wrong_code(file, line, column).with_note("\u{7}\u{9b}").to_human(false);
            assert!(text.contains("true in the SASS") && text.contains(&format!(":{line}")), "{text}");
            assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
        }
    }
}
