use std::fs;
use std::path::Path;

use cuvet_report::{Config, Finding, Location, Report, RuleId, Stage};

fn survives(config: &Config, stage: Stage, rule: &str, file: &Path, line: u32) -> bool {
    let mut report = Report::default();
    report.push(Finding::error(stage, RuleId::named(rule), "message").at(Location::new(file, line)));
    report.silence(config);
    assert_eq!(report.silenced + report.findings.len() as u64, 1);
    report.silenced == 0
}

#[test]
fn a_comment_covers_its_own_line_or_the_next_line_of_code() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.cu");
    let text = "a(); // cuvet: allow(x, y)\nb();\n// cuvet: allow(x) because\n// of this\nc();\n\
                puts(\"cuvet: allow(x)\");\n/* cuvet: allow-file(z) */\n";
    fs::write(&file, text).unwrap();
    let left = |stage, rule| Vec::from_iter((1..=6).filter(|&at| survives(&Config::default(), stage, rule, &file, at)));
    assert_eq!(left(Stage::Source, "x"), [2, 3, 4, 6]);
    assert_eq!(left(Stage::Launch, "y"), [2, 3, 4, 5, 6]);
    assert_eq!(left(Stage::Source, "z"), [0; 0]);
    assert_eq!(left(Stage::Ptxas, "z"), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn the_nearest_file_silences_by_rule_and_path() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("vendor")).unwrap();
    let [ours, theirs] = ["a.cu", "vendor/b.cu"].map(|name| folder.path().join(name));
    [&ours, &theirs].iter().for_each(|file| fs::write(file, "").unwrap());
    let text = "version = 1\n[[silence]]\nrules = ['x', 'bugprone-branch-clone']\npaths = ['vendor/']\n[[silence]]\nrules = ['y']\npaths = ['.']\n";
    fs::write(folder.path().join("cuvet.toml"), text).unwrap();
    let config = Config::discover(Some(&theirs), &["x".into(), "y".into()]).unwrap();
    assert!(!survives(&config, Stage::Source, "x", &theirs, 1));
    assert!(survives(&config, Stage::Source, "x", &ours, 1));
    assert!(!survives(&config, Stage::Source, "y", &ours, 1));
    assert!(survives(&config, Stage::FrontEnd, "y", &ours, 1));
}

#[test]
fn a_bad_file_is_an_error_that_names_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cuvet.toml");
    for (text, cause) in [
        ("", "version = 1"),
        ("version = 2\nnew = 1", "version 2"),
        ("version = 1\nsilense = []", "silense"),
        ("version = 1\n[[silence]]\nreason = 'x'", "needs `rules`"),
        ("version = 1\n[[silence]]\npaths = ['[']", "unclosed"),
        ("version = 1\n[[silence]]\npaths = ['']", "empty path"),
        ("version = 1\n[[silence]]\nrules = ['global_race']", "`global_race`"),
        ("version = ", "line 1"),
    ] {
        fs::write(&file, text).unwrap();
        let message = Config::read(&file, &[]).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("cuvet.toml"), "{message}");
    }
}
