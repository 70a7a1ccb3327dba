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

#[test]
fn the_runtime_bindings_of_cuda_13_lead_to_cuvets_runtime() {
    let workspace = Workspace::new("");
    // As a Cython module does, it exports its functions in capsules.
    let bindings = "import ctypes
new = ctypes.pythonapi.PyCapsule_New
new.restype = ctypes.py_object
__pyx_capi__ = {name: new(ctypes.CDLL(None).getpagesize, None, None) for name in ['cudaGetDeviceCount', 'make_cudaPos']}";
    let script = "import ctypes, cuda.bindings.cyruntime as bindings
pointer, count = ctypes.pythonapi.PyCapsule_GetPointer, ctypes.c_int()
pointer.restype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
print([pointer(ctypes.py_object(one), None)(ctypes.byref(count)) for one in bindings.__pyx_capi__.values()], count.value)";
    for folder in ["cuda/bindings", "cuda_bindings.dist-info"] {
        std::fs::create_dir_all(workspace.path(folder)).unwrap();
    }
    std::fs::write(workspace.path("cuda/bindings/cyruntime.py"), bindings).unwrap();
    for (version, printed) in [("13.5.1", "[0, 4096] 1\n"), ("12.9.0", "[4096, 4096] 0\n")] {
        let metadata = format!("Name: cuda-bindings\nVersion: {version}\n");
        std::fs::write(workspace.path("cuda_bindings.dist-info/METADATA"), metadata).unwrap();
        let done = workspace.cuvet(&["run", "--", "python3", "-c", script]);
        assert_eq!(done.stdout, printed, "{done:?}");
    }
}
