//! Working offline, the cache, completions, and the recipes for CI.

use std::fs;

use serde_json::Value;

use crate::workspace::{Workspace, finish, repository_file};

const CUVET: &str = env!("CARGO_BIN_EXE_cuvet");

#[test]
fn offline_needs_only_what_was_installed_and_the_cache_keeps_to_its_limit() {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu"));
    let empty = finish(workspace.command(CUVET).args(["check", "--offline", "main.cu"]).env("CUVET_HOME", "empty"));
    assert!(empty.status == 2 && empty.stderr.contains("cuvet toolchain install nvcc@13.0"), "{empty:?}");

    let workspace = workspace.with_own_home();
    let report = workspace.cuvet(&["check", "--offline", "--format", "json", "main.cu"]).json();
    assert_eq!((&report["verdict"], &report["levels"]["source"]), (&"ptxas".into(), &"ok".into()), "{report:#}");
    let megabytes = || workspace.cuvet(&["cache", "size"]).stdout.split(' ').next().unwrap().parse::<f64>().unwrap();
    assert!(megabytes() > 0.0);

    let stale = workspace.path("home/cache/lint/stale.pch");
    fs::create_dir_all(stale.with_file_name("")).unwrap();
    fs::write(&stale, vec![1; 30_000_000]).unwrap();
    fs::File::open(&stale).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let run =
        |limit: &str| finish(workspace.command(CUVET).args(["run", "main.cu"]).env("CUVET_CACHE_MEGABYTES", limit));
    assert_eq!(run("20").stdout, "in last bin: 0\n");
    assert!(!stale.exists() && (0.1..20.0).contains(&megabytes()));
    assert!(run("much").stderr.contains("CUVET_CACHE_MEGABYTES is `much`"));

    assert_eq!(workspace.cuvet(&["cache", "clear"]).status, 0);
    assert_eq!((megabytes(), workspace.cuvet(&["toolchain", "path", "nvcc@13.0"]).status), (0.0, 0));
}

#[test]
fn bash_completes_commands_and_options() {
    let script = r#"source <(cuvet completions bash)
        complete_last() { COMP_WORDS=(cuvet "$@"); COMP_CWORD=$#; _cuvet cuvet "${!#}" "${COMP_WORDS[-2]}"; echo $COMPREPLY; }
        complete_last bis; complete_last run --sani"#;
    let workspace = Workspace::new("");
    assert_eq!(finish(workspace.shell("bash").arg(script)).stdout, "bisect\n--sanitize\n");
}

/// The values of a YAML file's one-line `key`s.
fn values<'a>(yaml: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    yaml.lines().filter_map(move |line| line.trim_start_matches([' ', '-']).strip_prefix(key)?.strip_prefix(": "))
}

#[test]
fn the_workflow_tests_a_project_and_writes_what_it_uploads() {
    let (workspace, workflow) = (Workspace::example_project(), repository_file("examples/github-workflow.yml"));
    // The binary under test stands in for the one that the first step installs.
    let steps: Vec<&str> = values(&workflow, "run").filter(|step| !step.starts_with("pip")).collect();
    let peaks = workspace.path("statistics/peaks.cu");
    let right = fs::read_to_string(&peaks).unwrap();
    fs::write(&peaks, right.replace("i > 0 && ", "")).unwrap();
    let done = finish(workspace.shell("bash").arg(steps.join("\n")));
    let uploaded = fs::read(workspace.path(values(&workflow, "sarif_file").next().unwrap()));
    let sarif: Value = serde_json::from_slice(&uploaded.unwrap_or_default()).unwrap_or_else(|_| panic!("{done:?}"));
    let file = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_eq!((done.status, file), (1, &"statistics/peaks.cu".into()), "{sarif:#}");

    // The last step runs after a failure too, and leaves only a report to upload.
    let [.., check, last] = &steps[..] else { panic!("{steps:?}") };
    assert!(finish(workspace.shell("bash").arg(last)).status == 0 && workspace.path("cuvet.sarif").exists());
    let unstarted = format!("CUVET_WITH=nvcc@1 {check} || true\n{last}");
    assert!(finish(workspace.shell("bash").arg(unstarted)).status == 0 && !workspace.path("cuvet.sarif").exists());
}

#[test]
fn the_hook_lints_the_files_that_it_is_given() {
    let hooks = repository_file(".pre-commit-hooks.yaml");
    let workspace = Workspace::new("__global__ void k() {}\nint main() { k<<<1, 2048>>>(); }");
    fs::write(workspace.path("right.cuh"), "__device__ int twice(int x) { return 2 * x; }").unwrap();
    let entry = values(&hooks, "entry").next().unwrap();
    let status = |files: &str| finish(workspace.shell("sh").arg(format!("{entry} {files}"))).status;
    assert_eq!((status("right.cuh"), status("right.cuh main.cu")), (0, 1));
}
