//! The mistakes of a first day, and the next step that each error names.

use std::fs;

use crate::workspace::Workspace;

#[test]
fn a_wrong_command_line_names_the_right_one() {
    let workspace = Workspace::new("");
    for name in ["train.py", "kernel.cuh"] {
        fs::write(workspace.path(name), "").unwrap();
    }
    for (arguments, hint) in [
        ("main.cu", "cuvet check main.cu"),
        ("check main.cu -O3", "go in --flags"),
        ("check make test", "go after `--`"),
        ("check main.cu 5", "go after `--`"),
        ("check train.py", "-- python train.py"),
        ("check kernel.cuh", "a source file that includes it"),
        ("check .", "cuvet check -- make test"),
        ("explain race", "global-race, shared-race"),
    ] {
        let done = workspace.cuvet(&arguments.split(' ').collect::<Vec<_>>());
        assert!(done.status == 2 && done.stderr.contains(hint), "{arguments}: {done:?}");
    }
}

#[test]
fn a_build_that_lacks_a_flag_names_it() {
    for (source, hint) in [
        ("__global__ void child() {}\n__global__ void k() { child<<<1, 1>>>(); }", "dynamic parallelism needs --flags"),
        ("__device__ void helper(int);\n__global__ void k() { helper(1); }", "the device function `helper`"),
        ("__global__ void k() { asm volatile(\"wgmma.fence.sync.aligned;\"); }", "--arch sm_90a"),
        ("#include \"elsewhere.h\"", "with -I"),
        ("#include <cuda.h>\nint started = cuInit(0);", "add --flags=-lcuda"),
    ] {
        let done = Workspace::new(&format!("{source}\nint main() {{}}")).cuvet(&["run", "main.cu"]);
        assert!(done.status == 125 && done.stderr.contains(hint), "{done:?}");
    }
}

#[test]
fn a_kernel_filter_that_matches_nothing_is_named() {
    let workspace = Workspace::new("__global__ void scan() {}\nint main() { scan<<<1, 1>>>(); }");
    let done = workspace.cuvet(&["check", "--kernel", "sacn", "main.cu"]);
    assert!(
        done.status == 3 && done.stdout.contains("`sacn`") && done.stdout.contains("explain unchecked"),
        "{done:?}"
    );
    assert!(workspace.cuvet(&["explain", "unchecked"]).stdout.contains("launched no kernel"));
    assert!(workspace.cuvet(&["explain", "bugprone-sizeof-expression"]).stdout.contains("clang-tidy"));
}
