//! `cuvet check --gpu`, against a driver whose results each test dictates.

use std::fs;

use serde_json::Value;

use crate::workspace::{Done, Workspace, finish, repository_file};

const RAN: &str = "the mock GPU runs a kernel";

/// The example, whose count should be 0 and is 10 in the SASS unless ptxas does not optimise.
fn example() -> Workspace {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu"));
    fs::write(workspace.path("driver.c"), include_str!("mock_driver.c")).unwrap();
    assert_eq!(finish(workspace.command("cc").args(["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"])).status, 0);
    workspace
}

fn check(workspace: &Workspace, result: Option<&str>, options: &[&str]) -> Done {
    let mut cuvet = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
    cuvet.env("LD_LIBRARY_PATH", workspace.path("")).envs(result.map(|result| ("RESULT", result)));
    finish(cuvet.args(["check", "--gpu", "--format", "json", "main.cu"]).args(options))
}

fn summary(report: &Value) -> [&str; 2] {
    [&report["verdict"], &report["levels"]["gpu"]].map(|value| value.as_str().unwrap())
}

#[test]
fn the_gpu_confirms_or_refutes_a_verdict_against_ptxas() {
    let workspace = example();
    let confirmed = check(&workspace, Some("10"), &[]);
    assert_eq!(summary(&confirmed.json()), ["ptxas", "ok"]);
    assert!(confirmed.stdout.contains("confirmed on the mock GPU"), "{confirmed:?}");
    let refuted = check(&workspace, Some("0"), &[]);
    assert_eq!(summary(&refuted.json()), ["gpu", "differs"]);
    assert!(refuted.stdout.contains("this may be cuvet's own error"), "{refuted:?}");
}

#[test]
fn a_gpu_that_differs_from_the_sass_is_reported_with_a_case_that_runs_again() {
    let (workspace, right) = (example(), "--flags=-Xptxas -O0");
    assert_eq!(summary(&check(&workspace, Some("0"), &[right]).json()), ["clean", "ok"]);
    assert!(check(&workspace, None, &[right]).stdout.contains("on the GPU it fails with CUDA_ERROR_ILLEGAL_ADDRESS"));
    let done = check(&workspace, Some("7"), &[right]);
    assert_eq!((done.status, summary(&done.json())), (1, ["gpu", "differs"]));
    assert!(done.stdout.contains("ends as 0x7 on the GPU and 0x0 at the SASS level"), "{done:?}");
    let case = done.stdout.split_once("the case is in ").unwrap().1.split_once(", with").unwrap().0;
    assert_eq!(summary(&check(&workspace, Some("7"), &[right, "--replay", case]).json()), ["gpu", "differs"]);
}

#[test]
fn a_launch_with_a_memory_error_or_a_deadlock_is_never_sent() {
    let workspace = example();
    assert!(check(&workspace, Some("10"), &[]).stderr.contains(RAN));
    let source = repository_file("examples/clamp_compare.cu");
    for statement in ["count[1] = bin;", "if (threadIdx.x) __syncwarp(0x3ff); else __syncthreads();"] {
        fs::write(workspace.path("main.cu"), source.replace("atomicAdd(count, bin == last);", statement)).unwrap();
        let done = check(&workspace, Some("0"), &[]);
        assert_eq!(summary(&done.json()), ["source", "incomplete"]);
        assert!(!done.stderr.contains(RAN), "{done:?}");
    }
}

#[test]
fn without_a_fitting_gpu_nothing_is_checked() {
    let workspace = example();
    let other = check(&workspace, None, &["--arch", "sm_80"]);
    assert!(other.status == 2 && other.stderr.contains("is an sm_90 GPU"), "{other:?}");
    let mut cuvet = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
    let none = finish(cuvet.env("CUDA_VISIBLE_DEVICES", "").args(["check", "--gpu", "main.cu"]));
    assert!(none.status == 2 && none.stderr.contains("no GPU can be used"), "{none:?}");
}
