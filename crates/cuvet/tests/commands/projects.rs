//! `cuvet check` on programs that the user built.

use crate::workspace::{Workspace, finish, repository_file};

#[test]
fn a_static_runtime_is_redirected_in_a_program_and_in_a_library_that_it_opens_unless_they_are_stripped() {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu"));
    let opener = "#include <dlfcn.h>\nint main() { ((int (*)(int))dlsym(dlopen(\"./k.so\", RTLD_NOW), \"main\"))(1); }";
    std::fs::write(workspace.path("opener.c"), opener).unwrap();
    let nvcc = workspace.toolkit().join("bin/nvcc").display().to_string();
    let build = format!(
        "{nvcc} -arch=sm_90 -Xcompiler -fPIC -c main.cu && {nvcc} -nodlink main.o && {nvcc} -nodlink -shared main.o -o k.so
        cc opener.c -ldl -o opener && strip a.out -o stripped"
    );
    assert_eq!(finish(workspace.shell("sh").arg(build)).status, 0);
    for program in ["a.out", "opener"] {
        let done = workspace.cuvet(&["check", program]);
        assert!(done.stdout.contains("verdict: ptxas"), "{done:?}");
    }
    let done = workspace.cuvet(&["check", "stripped"]);
    assert!(
        done.status == 3 && done.stdout.contains("is stripped") && done.stdout.contains("-cudart shared"),
        "{done:?}"
    );
}

#[test]
fn a_long_run_can_be_bounded() {
    let workspace = Workspace::new(
        "__global__ void quick(int *out) { *out = 1; }
        __global__ void endless(int *out) { for (;;) atomicAdd(out, 1); }
        int main(int argc, char **) {
          int *out;
          cudaMallocManaged(&out, 4);
          for (int i = 0; i < 5; i++) quick<<<1, 1>>>(out);
          if (argc > 1) endless<<<1, 1>>>(out);
          return cudaDeviceSynchronize();
        }",
    );
    let report = workspace.cuvet(&["check", "--format", "json", "--launches", "2", "main.cu"]).json();
    assert_eq!((&report["verdict"], &report["launches"]["checked"]), (&"clean".into(), &2.into()));
    let kernels = report["kernels"].as_object().unwrap();
    assert_eq!(kernels.values().collect::<Vec<_>>(), [&serde_json::json!({"seen": 2, "inconclusive": 0})]);
    let done = workspace.cuvet(&["check", "--timeout", "3", "main.cu", "--", "forever"]);
    assert!(done.status == 3 && done.stdout.contains("--timeout"), "{done:?}");
}

#[test]
fn a_cubin_that_is_made_under_the_command_is_checked_against_its_ptx() {
    let workspace = Workspace::new(
        r#"#include <cuda.h>
        int main(int argc, char **argv) {
          CUmodule module;
          CUfunction kernel;
          int last = 50, *count;
          void *arguments[] = {&last, &count};
          cudaMallocManaged(&count, 4);
          *count = 0;
          cuModuleLoad(&module, argv[1]);
          cuModuleGetFunction(&kernel, module, "_Z10count_lastiPi");
          cuLaunchKernel(kernel, 1, 1, 1, 10, 1, 1, 0, 0, arguments, 0);
          cuCtxSynchronize();
          return *count;
        }"#,
    );
    // Each run has cubins of its own, since the PTX behind one is kept.
    let unique = format!("__device__ char folder[] = {:?};", workspace.path(""));
    std::fs::write(workspace.path("kernel.cu"), repository_file("examples/clamp_compare.cu") + &unique).unwrap();
    let nvcc = workspace.toolkit().join("bin/nvcc").display().to_string();
    let compile = format!("{nvcc} -arch=sm_90 -lineinfo -cubin kernel.cu");
    let guest = cuvet_host::Libraries::install(&workspace.path("guest")).unwrap().stubs(13).unwrap();
    let build = format!("{compile} && {nvcc} -cudart shared -cudadevrt none -L{} -lcuda main.cu", guest.display());
    assert_eq!(finish(workspace.command("sh").args(["-c", &build])).status, 0);

    let unseen = workspace.cuvet(&["run", "a.out", "--", "kernel.cubin"]);
    assert!(unseen.status == 10 && unseen.stderr.contains("ran at the SASS level"), "{unseen:?}");
    assert_eq!(workspace.cuvet(&["run", "--level", "ptx", "a.out", "--", "kernel.cubin"]).status, 125);
    let seen = workspace.cuvet(&["check", "--", "sh", "-c", &format!("{compile} && ./a.out kernel.cubin")]);
    assert!(seen.stdout.contains("verdict: ptxas") && seen.stdout.contains("kernel.cu:6"), "{seen:?}");
}

#[test]
fn the_device_runtimes_grid_barrier_runs_at_both_levels() {
    let workspace = Workspace::new(
        r#"#include <cuda.h>
        int main(int argc, char **argv) {
          int *turns;
          CUlinkState link;
          CUmodule module;
          CUfunction kernel;
          void *cubin, *arguments[] = {&turns};
          cudaMallocManaged(&turns, 4 * 6);
          cuLinkCreate(0, 0, 0, &link);
          cuLinkAddFile(link, CU_JIT_INPUT_PTX, "kernel.ptx", 0, 0, 0);
          cuLinkAddFile(link, CU_JIT_INPUT_LIBRARY, argv[1], 0, 0, 0);
          cuLinkComplete(link, &cubin, 0);
          cuModuleLoadData(&module, cubin);
          cuModuleGetFunction(&kernel, module, "pass");
          cuLaunchCooperativeKernel(kernel, 3, 1, 1, 40, 1, 1, 0, 0, arguments);
          return cuCtxSynchronize() || turns[3] != 2 || turns[4] != 3 || turns[5] != 1;
        }"#,
    );
    let kernel = r#"extern "C" __global__ void pass(int *turns) {
          if (threadIdx.x == 39) turns[blockIdx.x] = blockIdx.x + 1;
          cudaCGSynchronize(cudaCGGetIntrinsicHandle(cudaCGScopeGrid), 0);
          if (threadIdx.x == 7) turns[3 + blockIdx.x] = turns[(blockIdx.x + 1) % 3];
        }"#;
    std::fs::write(workspace.path("kernel.cu"), kernel).unwrap();
    let (toolkit, flags) = (workspace.toolkit(), ["-arch=sm_90", "-rdc=true", "-ptx", "kernel.cu"]);
    assert_eq!(finish(workspace.command(toolkit.join("bin/nvcc")).args(flags)).status, 0);
    let library = toolkit.join("targets/x86_64-linux/lib/libcudadevrt.a").display().to_string();
    let done = workspace.cuvet(&["check", "--flags=-lcuda", "main.cu", "--", &library]);
    assert_eq!(done.status, 0, "{done:?}");
}
