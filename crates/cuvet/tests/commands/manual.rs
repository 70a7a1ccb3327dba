//! The commands that the README and the manual show give the output that they show.

use std::fs;
use std::path::Path;

use crate::workspace::{Workspace, finish, repository_file};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const SEPARATOR: &str = "\u{1e}";

/// A command of a `console` block, and the lines after it.
struct Step<'a> {
    command: String,
    shown: Vec<&'a str>,
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for line in page.split("```console\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines()) {
        match (line.strip_prefix("$ "), line.strip_prefix("> ")) {
            (Some(command), _) => steps.push(Step { command: command.into(), shown: Vec::new() }),
            (_, Some(more)) => steps.last_mut().unwrap().command += &format!("\n{more}"),
            _ => steps.last_mut().unwrap().shown.push(line),
        }
    }
    steps
}

fn line_matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once("...") else { return shown == printed };
    let Some(tail) = printed.strip_prefix(start) else { return false };
    (0..=tail.len()).filter_map(|skipped| tail.get(skipped..)).any(|tail| line_matches(rest, tail))
}

fn output_matches(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        (["...", rest @ ..], _) => (0..=printed.len()).any(|skipped| output_matches(rest, &printed[skipped..])),
        ([line, rest @ ..], [first, others @ ..]) => line_matches(line, first) && output_matches(rest, others),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

#[test]
fn dots_stand_for_lines_or_for_text_and_nothing_else_may_differ() {
    assert!(output_matches(&["...", "a ... c", "..."], &["x", "a b c"]));
    for printed in [&["a b"][..], &["a b c", "x"], &["a", "b c"], &[]] {
        assert!(!output_matches(&["...", "a ... c"], printed), "{printed:?}");
    }
}

/// Runs a page in one shell, in a copy of what a clone holds. Gives how many commands it has.
fn follow(workspace: &Workspace, path: &Path) -> usize {
    let page = fs::read_to_string(path).unwrap();
    let steps = steps(&page);
    let mut script = format!(
        "set +e; exec 2>&1; rm -rf clone; mkdir -p clone/tests; cd clone
        cp -r '{ROOT}/examples' .; cp -r '{ROOT}/tests/hardware' tests\n"
    );
    for Step { command, .. } in &steps {
        // A command that fails must show more than dots, or say so with `echo $?`.
        script += &format!("{command}\nstatus=$?; printf '{SEPARATOR}%s{SEPARATOR}' $status; (exit $status)\n");
    }
    let done = finish(workspace.shell("bash").arg(script));
    let parts: Vec<&str> = done.stdout.split(SEPARATOR).collect();
    assert_eq!(parts.len(), 2 * steps.len() + 1, "{}: {done:?}", path.display());
    for (Step { command, shown }, [output, status]) in steps.iter().zip(parts.as_chunks().0) {
        let printed: Vec<&str> = output.lines().collect();
        let is_silent_failure = *status != "0" && shown.iter().all(|line| *line == "...");
        assert!(output_matches(shown, &printed) && !is_silent_failure, "{}: $ {command}\n{output}", path.display());
    }
    steps.len()
}

#[test]
fn the_readme_the_tutorial_and_the_guides_print_what_they_show() {
    let workspace = Workspace::new("");
    // The pages show no download.
    workspace.toolkit();
    let folders = ["tutorial", "how-to"].map(|part| fs::read_dir(format!("{ROOT}/docs/{part}")).unwrap());
    let pages = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let commands: usize = pages.chain([Path::new(ROOT).join("README.md")]).map(|page| follow(&workspace, &page)).sum();
    assert!(commands > 25, "{commands}");
}

#[test]
fn the_comparison_with_compute_sanitizer_is_what_the_tools_report() {
    let workspace = Workspace::new(&repository_file("tests/hardware/defects.cu"));
    let errors = |arguments: &[&str]| {
        let report = workspace.cuvet(&[&["check", "--format=json", "main.cu", "--"], arguments].concat()).json();
        assert_ne!(report["verdict"], "inconclusive", "{report:#}");
        let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note");
        findings.map(|finding| finding["rule"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let [recording, page] = ["tests/hardware/defects.txt", "docs/how-to/compute-sanitizer.md"].map(repository_file);
    for line in recording.lines().skip(1) {
        let (name, theirs) = line.strip_suffix("; twin:").unwrap().split_once(':').unwrap();
        let theirs = if theirs.is_empty() { "nothing" } else { theirs.trim() };
        let (start, ours) = (format!("| `{name}` | {theirs} | "), errors(&[name]));
        // A row names each rule that a race between streams may get.
        let listed = page.lines().find_map(|row| row.strip_prefix(&start)).unwrap_or_default();
        let is_listed = |rule: &str| listed.contains(&format!("`{rule}`"));
        assert!(!ours.is_empty() && ours.split(' ').all(is_listed), "{start}`{ours}`");
        assert_eq!(errors(&[name, "fixed"]), "", "{name}");
    }
}
