//! `cuvet cc`, `cuvet bisect` and `cuvet reduce`.

use std::fs;

use crate::workspace::{Workspace, finish, repository_file};

const BUILD: [&str; 7] = ["cc", "-arch=sm_90", "-cudart", "shared", "main.cu", "-o", "app"];

fn miscompiled() -> Workspace {
    Workspace::new(&repository_file("examples/clamp_compare.cu"))
}

#[test]
fn cc_repairs_wrong_code_with_a_barrier() {
    let workspace = miscompiled();
    let built = workspace.cuvet(&BUILD);
    assert_eq!(built.status, 0, "{built:?}");
    for fact in ["warning[repaired]", "main.cu:", "with a barrier", "cost: +"] {
        assert!(built.stderr.contains(fact), "{built:?}");
    }
    assert_eq!(workspace.cuvet(&["run", "--level", "sass", "./app"]).stdout, "in last bin: 0\n");
}

#[test]
fn cc_leaves_right_code_as_nvcc_builds_it_and_names_what_it_cannot_check() {
    let workspace = Workspace::new("__global__ void twice(int *p) { p[threadIdx.x] *= 2; }\n");
    let flags =
        ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_75,code=sm_75", "-fatbin", "main.cu", "-o"];
    let ours = finish(workspace.command(env!("CARGO_BIN_EXE_cuvet-nvcc")).args(flags).arg("ours"));
    assert_eq!((ours.status, ours.stderr.lines().count()), (0, 1), "{ours:?}");
    assert!(ours.stderr.contains("not checked for sm_75: `twice`"), "{ours:?}");
    assert_eq!(finish(workspace.command(workspace.toolkit().join("bin/nvcc")).args(flags).arg("theirs")).status, 0);
    assert_eq!(fs::read(workspace.path("ours")).unwrap(), fs::read(workspace.path("theirs")).unwrap());
}

#[test]
fn cc_lowers_the_level_of_the_one_kernel_that_crashes_ptxas() {
    let workspace = Workspace::new(
        "#include <cstdio>\n\
         __global__ void fragile(int *p) { *p += 2; }\n\
         __global__ void sturdy(int *p) { *p = 40; }\n\
         int main() { int *p; cudaMallocManaged(&p, 4); sturdy<<<1, 1>>>(p); fragile<<<1, 1>>>(p);\n\
         cudaDeviceSynchronize(); printf(\"%d\\n\", *p); }\n",
    );
    let toolkit = workspace.toolkit_with_ptxas(
        r#"case "$*" in *-O[01]*) ;; *) for word; do
             case "$word" in *.ptx) grep -q fragile "$word" && kill -SEGV $$;; esac; done;; esac
           exec "$PTXAS" "$@""#,
    );
    let built = finish(workspace.command(env!("CARGO_BIN_EXE_cuvet")).env("CUVET_WITH", toolkit).args(BUILD));
    assert!(built.status == 0 && built.stderr.contains("ptxas -O1 for this kernel"), "{built:?}");
    assert_eq!(workspace.cuvet(&["run", "--level", "sass", "./app"]).stdout, "42\n");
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
