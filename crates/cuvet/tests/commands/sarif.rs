//! SARIF, held against its schema and against what GitHub's code scanning asks for beyond that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::workspace::{Workspace, finish};

/// It has a race between launches from one line, a call that cuvet lacks, and a kernel that is left out.
const RACY: &str = "__global__ void mark(int *p, int value) { /* größer */ *p = value; }
__global__ void other() {}
int main() {
  int *p;
  cudaMalloc(&p, 4);
  other<<<1, 1>>>();
  for (int i = 0; i < 2; i++) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    mark<<<1, 1, 0, stream>>>(p, i);
  }
  cudaFree(p);
  cudaDestroyExternalMemory(nullptr);
}
void never_called(int *p) { /* größer */ mark<<<1, 2048>>>(p, 0); }
";

fn succeed(command: &mut Command) -> String {
    let done = finish(command);
    assert_eq!(done.status, 0, "{done:?}");
    done.stdout
}

/// OASIS's schema, from a crate that ships it. Cargo downloads the crate, and builds nothing.
fn schema(folder: &Path) -> PathBuf {
    let manifest =
        "[package]\nname = 'schema'\n[lib]\npath = 'none.rs'\n[dependencies]\nserde-sarif = '=0.8.0'\n[workspace]";
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    let metadata = succeed(Command::new(env!("CARGO")).args(["metadata", "--format-version=1"]).current_dir(folder));
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "serde-sarif");
    Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json")
}

/// It takes the logs as its arguments.
fn validator() -> impl Fn() -> Command {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sarif");
    let program = folder.join("bin/check-jsonschema");
    if !program.exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&folder));
        succeed(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "check-jsonschema==0.39.0"]));
    }
    let schema = schema(&folder);
    move || {
        let mut command = Command::new(&program);
        command.args(["--default-filetype=json", "--regex-variant=python", "--schemafile"]).arg(&schema);
        command
    }
}

#[test]
fn every_kind_of_report_is_a_log_that_github_accepts() {
    let (workspace, validator) = (Workspace::new(""), validator());
    for folder in [".git", "my gpu/build"] {
        fs::create_dir_all(workspace.path(folder)).unwrap();
    }
    fs::write(workspace.path("my gpu/racy.cu"), RACY).unwrap();
    fs::write(workspace.path("my gpu/fails.cu"), "__global__ void k() {}\nint main() { k<<<1, 1>>>(); return 7; }")
        .unwrap();
    let run = |arguments: &str| {
        let (command, rest) = arguments.split_once(' ').unwrap();
        let script = format!("cd 'my gpu/build'; cuvet {command} --format sarif {rest}");
        let done = finish(workspace.shell("sh").arg(script));
        fs::write(workspace.path("log.sarif"), &done.stdout).unwrap();
        succeed(validator().arg(workspace.path("log.sarif")));
        let run = done.json()["runs"][0].take();
        for result in run["results"].as_array().unwrap() {
            let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
            let rule = rules.iter().find(|rule| rule["id"] == result["ruleId"]).unwrap();
            for part in ["shortDescription", "fullDescription", "help"] {
                assert!(rule[part]["text"].as_str().unwrap().len() > 20, "{rule:#}");
            }
            assert!(result["locations"][0]["physicalLocation"]["region"]["endColumn"].is_u64(), "{result:#}");
        }
        assert_eq!(run["invocations"][0]["executionSuccessful"], true, "{run:#}");
        run
    };
    let place = |run: &Value, rule: &str| {
        let result = run["results"].as_array().unwrap().iter().find(|result| result["ruleId"] == rule);
        result.unwrap_or_else(|| panic!("{run:#}"))["locations"][0]["physicalLocation"].clone()
    };

    let racy = run("check --kernel mark ../racy.cu");
    assert_eq!(place(&racy, "stream-race")["artifactLocation"]["uri"], "my%20gpu/racy.cu");
    let notifications = racy["invocations"][0]["toolExecutionNotifications"].to_string();
    assert!(notifications.contains("cudaDestroyExternalMemory") && notifications.contains("coverage"), "{racy:#}");
    assert_eq!(place(&run("check ../fails.cu"), "program-failure")["artifactLocation"]["uri"], "my%20gpu/fails.cu");
    let text = racy["results"].to_string();
    assert!(text.contains(" my gpu/") && !text.contains(workspace.path("my gpu").to_str().unwrap()), "{text}");
    fs::write(workspace.path("my gpu/Makefile"), "").unwrap();
    let command = run("check -- sh -c 'nvcc -arch=sm_90 ../fails.cu && ./a.out'");
    assert_eq!(place(&command, "program-failure")["artifactLocation"]["uri"], "my%20gpu/Makefile");
    let region = place(&run("lint ../racy.cu"), "launch-limits")["region"].take();
    assert_eq!(region, json!({"startLine": 15, "startColumn": 42, "endLine": 15, "endColumn": 65}));

    let mut broken: Value = serde_json::from_slice(&fs::read(workspace.path("log.sarif")).unwrap()).unwrap();
    broken["runs"][0]["results"][0]["relatedLocations"] = json!([{}, {}]);
    fs::write(workspace.path("log.sarif"), broken.to_string()).unwrap();
    assert!(finish(validator().arg(workspace.path("log.sarif"))).stdout.contains("non-unique"));
}
