//! Python programs, and packages that ship their kernels as SASS alone.

use serde_json::Value;

use crate::workspace::{Workspace, finish};

const LIBRARY: &str = r#"__global__ void twice(int *p) { p[threadIdx.x] *= 2; }
    extern "C" int *zeros(int n) { int *p; cudaMalloc(&p, 4 * n); cudaMemset(p, 0, 4 * n); return p; }
    extern "C" void run(int *p, int n) { twice<<<1, n>>>(p); cudaDeviceSynchronize(); }"#;

const SCRIPT: &str = "import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.zeros.restype = ctypes.c_void_p
numbers = ctypes.c_void_p(library.zeros(32))
library.run(numbers, int(sys.argv[2]))
";

fn check(workspace: &Workspace, library: &str, threads: &str) -> Value {
    workspace.cuvet(&["check", "--format", "json", "--", "python3", "script.py", library, threads]).json()
}

#[test]
fn a_packages_kernel_with_no_ptx_is_checked_and_its_errors_have_python_lines() {
    let (workspace, installed) = (Workspace::new(LIBRARY), "./site-packages/libtwice.so");
    std::fs::create_dir(workspace.path("site-packages")).unwrap();
    std::fs::write(workspace.path("script.py"), SCRIPT).unwrap();
    let flags = ["-gencode=arch=compute_90,code=sm_90", "-shared", "-Xcompiler=-fPIC", "main.cu", "-o", installed];
    assert_eq!(finish(workspace.command(workspace.toolkit().join("bin/nvcc")).args(flags)).status, 0);

    let report = check(&workspace, installed, "32");
    assert!(report["verdict"] == "clean" && report["launches"]["sass_only"] == 1, "{report:#}");

    let report = check(&workspace, installed, "33");
    let finding = &report["findings"][0];
    assert!(finding["rule"] == "out-of-bounds" && finding["locations"][0]["line"] == 5, "{report:#}");
    assert!(finding["notes"].to_string().contains("script.py:4"), "{report:#}");

    // The user can build a library of their own with PTX.
    std::fs::copy(workspace.path(installed), workspace.path("libtwice.so")).unwrap();
    assert_eq!(check(&workspace, "./libtwice.so", "32")["verdict"], "inconclusive");
}

#[test]
fn the_programs_own_sitecustomize_still_runs() {
    let workspace = Workspace::new("");
    std::fs::write(workspace.path("sitecustomize.py"), "ANSWER = 42").unwrap();
    let mut cuvet = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
    let script = "import sitecustomize; print(sitecustomize.ANSWER)";
    let done = finish(cuvet.env("PYTHONPATH", workspace.path("")).args(["run", "--", "python3", "-c", script]));
    assert_eq!(done.stdout, "42\n", "{done:?}");
}
