//! The stand-ins for NVIDIA's math libraries, in each way that a program is built.

use std::fs;

use crate::workspace::{Workspace, finish};

/// The overrun is in line 8.
const OVERRUN: &str = "#include <cublas_v2.h>
int main() {
  cublasHandle_t handle;
  float *x, two = 2;
  cublasCreate(&handle);
  cudaMalloc(&x, 16), cudaMemset(x, 0, 16);
  cublasSscal(handle, 4, &two, x, 1);
  cublasSscal(handle, 4, &two, x, 2);
  return cudaDeviceSynchronize();
}";

#[test]
fn cmake_finds_cublas_in_the_toolkit_and_clang_links_it() {
    let workspace = Workspace::new(OVERRUN);
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(app LANGUAGES CUDA)\nfind_package(CUDAToolkit)
        add_executable(app main.cu)\ntarget_link_libraries(app CUDA::cublas CUDA::cusparse CUDA::nvml)\n";
    fs::write(workspace.path("CMakeLists.txt"), project).unwrap();
    let build = "cmake -B build -DCMAKE_CUDA_ARCHITECTURES=90 && cmake --build build && build/app";
    for inputs in [&["--", "sh", "-c", build][..], &["--with", "clang@22", "--flags=-lcublas", "main.cu"]] {
        let done = workspace.cuvet(&[&["check"], inputs].concat());
        let parts = ["cublasSscal reads x out of bounds", "main.cu:8", "verdict: source"];
        assert!(parts.iter().all(|part| done.stdout.contains(part)), "{done:?}");
    }
}

#[test]
fn a_program_of_cuda_12_gets_the_stand_in_whatever_its_run_path_holds_or_it_opens() {
    let workspace = Workspace::new(
        r#"#include <dlfcn.h>
        #include <stdio.h>
        int cublasGetProperty(int, int *);
        int main() {
          int linked = 0, opened = 0;
          int (*get)(int, int *) = dlsym(dlopen("./libcublas.so.12", RTLD_NOW), "cublasGetProperty");
          cublasGetProperty(0, &linked), get(0, &opened);
          printf("%d %d %d\n", linked, opened, !!dlopen("libplugin.so", RTLD_NOW));
        }"#,
    );
    fs::write(workspace.path("real.c"), "int cublasGetProperty() { return 1; }").unwrap();
    let build = "echo 'libcublas.so.12 { global: *; };' > map
        cc -shared -fPIC real.c -Wl,-soname,libcublas.so.12,--version-script,map -o libcublas.so.12
        cc -x c main.cu -x none libcublas.so.12 -ldl -Wl,--disable-new-dtags,-rpath,$PWD
        cc -shared -fPIC real.c -o libplugin.so
        ./a.out; cuvet run ./a.out; rm libcublas.so.12; cuvet run ./a.out";
    assert_eq!(finish(workspace.shell("sh").arg(build)).stdout, "0 0 1\n12 12 1\n12 12 1\n");
}

#[test]
fn a_function_or_a_feature_that_is_not_served_is_named() {
    let workspace = Workspace::new(
        "#include <cublasXt.h>
        #include <curand.h>
        int main() {
          cublasXtHandle_t handle;
          curandGenerator_t generator;
          cublasXtCreate(&handle);
          curandCreateGenerator(&generator, CURAND_RNG_QUASI_SOBOL32);
        }",
    );
    let done = workspace.cuvet(&["check", "--flags=-lcublas -lcurand", "main.cu"]);
    let names = ["does not support cublasXtCreate", "Sobol sequences in curandCreateGenerator"];
    assert!(done.status == 3 && names.iter().all(|name| done.stdout.contains(name)), "{done:?}");
}

#[test]
fn a_program_that_only_calls_a_library_is_clean() {
    let done = Workspace::new(&OVERRUN.replace("x, 2)", "x, 1)")).cuvet(&["check", "--flags=-lcublas", "main.cu"]);
    assert!(done.status == 0 && done.stdout.matches("library-rounding").count() == 1, "{done:?}");
}
