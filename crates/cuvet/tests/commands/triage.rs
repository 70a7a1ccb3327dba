//! `cuvet bisect`, `cuvet reduce`, and the workarounds that `cuvet check` offers.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::workspace::{Workspace, finish, repository_file};

fn miscompiled() -> Workspace {
    Workspace::new(&repository_file("examples/clamp_compare.cu"))
}

#[test]
fn reduce_writes_a_small_program_with_the_same_verdict() {
    let workspace = miscompiled();
    let reduce = || workspace.cuvet(&["reduce", "--format=json", "--out", "out", "main.cu"]);
    assert!(reduce().json()["instructions"].as_u64().is_some_and(|count| count <= 12));
    let shown = workspace.cuvet(&["run", "--level", "sass", "out/reduced.cu"]);
    assert!(shown.status == 1 && shown.stdout.contains("expected 0x"), "{shown:?}");
    assert_eq!(workspace.cuvet(&["run", "out/reduced.cu"]).stdout, "right\n");
    let report = fs::read_to_string(workspace.path("out/REPORT.md")).unwrap();
    assert!(report.contains("VIMNMX") && report.contains("-Xptxas=-O0"), "{report}");
    assert!(reduce().stderr.contains("exists already"));
}

#[test]
fn bisect_stops_at_source_that_does_not_compile() {
    let done = Workspace::new("int main() { return missing; }\n").cuvet(&["bisect", "main.cu"]);
    assert!(done.status == 2 && done.stderr.contains("missing"), "{done:?}");
}

#[test]
fn an_interrupted_reduction_of_an_executable_leaves_its_best_result() {
    let workspace = Workspace::new(
        "__constant__ int last;\n__device__ int count;\n\
         __global__ void k() { atomicAdd(&count, max(min((int)threadIdx.x, last), 0) == last); }\n\
         int main() { int top = 50; cudaMemcpyToSymbol(last, &top, 4); k<<<1, 64>>>(); cudaDeviceSynchronize(); }\n",
    );
    let nvcc = workspace.toolkit().join("bin/nvcc");
    assert_eq!(finish(workspace.command(nvcc).args(["-arch=sm_90", "-cudart", "shared", "main.cu"])).status, 0);
    let mut command = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
    let mut child = command.args(["reduce", "--out", "out", "a.out"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut steps = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let has_improved = steps.any(|step| step.starts_with("fewer threads"));
    child.kill().unwrap();
    assert!(has_improved && !child.wait().unwrap().success());
    let launch: serde_json::Value =
        serde_json::from_slice(&fs::read(workspace.path("out/launch.json")).unwrap()).unwrap();
    assert!(launch["block"][0].as_u64().unwrap() < 64 && workspace.path("out/REPORT.md").exists());
    let replayed = workspace.cuvet(&["check", "--format=json", "out/reduced.ptx", "--replay", "out/launch.json"]);
    assert_eq!(replayed.json()["verdict"], "ptxas");
    let shown = workspace.cuvet(&["run", "--level", "sass", "out/reduced.cu"]);
    assert!(shown.status == 1 && shown.stdout.contains("expected 0x"), "{shown:?}");
}

#[test]
fn a_crash_gets_a_workaround_unasked_and_loses_the_code_that_it_does_not_need() {
    let workspace =
        Workspace::new("__global__ void fragile(int *p) { *p = 2; }\n__global__ void sturdy(int *p) { *p = 40; }\n");
    let toolkit = workspace.toolkit_with_ptxas(
        r#"case "$*" in *-O[012]*) ;; *) for word; do
             case "$word" in *.ptx) grep -q fragile "$word" && kill -SEGV $$;; esac; done;; esac
           exec "$PTXAS" "$@""#,
    );
    let checked = workspace.cuvet(&["check", "--with", &toolkit, "main.cu"]);
    assert!(checked.stdout.contains("workaround, tried: build with `-Xptxas=-O2`"), "{checked:?}");
    let reduced = workspace.cuvet(&["reduce", "--format=json", "--with", &toolkit, "--out", "out", "main.cu"]);
    assert_eq!(reduced.json()["verdict"], "compiler-crash");
    assert_eq!(
        fs::read_to_string(workspace.path("out/reduced.cu")).unwrap(),
        "__global__ void fragile(int *p) { *p = 2; }\n"
    );
    assert!(fs::read_to_string(workspace.path("out/REPORT.md")).unwrap().contains("build with `-Xptxas=-O2`"));
}
