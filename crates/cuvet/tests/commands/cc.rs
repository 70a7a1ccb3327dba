//! `cuvet cc`.

use std::fs;

use crate::workspace::{Workspace, finish, repository_file};

const BUILD: [&str; 7] = ["cc", "-arch=sm_90", "-cudart", "shared", "main.cu", "-o", "app"];

fn miscompiled() -> Workspace {
    Workspace::new(&repository_file("examples/clamp_compare.cu"))
}

/// Saved launches outlive a test, so its kernel needs a new name each time.
fn unused_name() -> String {
    format!("kernel{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos())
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
    let workspace = Workspace::new(
        r#"__global__ void twice(int *p) { p[threadIdx.x] *= 2; }
        #if __CUDA_ARCH__ == 750
        __global__ void counter(int *p) { asm volatile("mov.u32 %0, %%pm3;" : "=r"(*p)); }
        #endif"#,
    );
    let flags =
        ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_75,code=sm_75", "-fatbin", "main.cu", "-o"];
    let ours = finish(workspace.command(env!("CARGO_BIN_EXE_cuvet-nvcc")).args(flags).arg("ours"));
    assert_eq!(
        (ours.status, ours.stderr.lines().filter(|line| !line.starts_with("cuvet: proved")).count()),
        (0, 1),
        "{ours:?}"
    );
    assert!(ours.stderr.contains("not checked for sm_75: `counter`"), "{ours:?}");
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
fn cc_repairs_under_cmake_as_the_compiler_and_as_a_launcher() {
    let workspace = miscompiled();
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(app LANGUAGES CUDA)\nadd_executable(app main.cu)\n";
    fs::write(workspace.path("CMakeLists.txt"), project).unwrap();
    let compiler = format!("-DCMAKE_CUDA_COMPILER={}", env!("CARGO_BIN_EXE_cuvet-nvcc"));
    let nvcc = format!("-DCMAKE_CUDA_COMPILER={}", workspace.toolkit().join("bin/nvcc").display());
    let launcher = format!("-DCMAKE_CUDA_COMPILER_LAUNCHER={};cc", env!("CARGO_BIN_EXE_cuvet"));
    for (folder, settings) in [("compiler", &[compiler][..]), ("launcher", &[nvcc, launcher])] {
        let usual = ["-B", folder, "-DCMAKE_CUDA_ARCHITECTURES=90", "-DCMAKE_CUDA_RUNTIME_LIBRARY=Shared"];
        let configured = finish(workspace.command("cmake").args(usual).args(settings));
        assert_eq!(configured.status, 0, "{configured:?}");
        let built = finish(workspace.command("cmake").args(["--build", folder]));
        assert!(built.status == 0 && built.stderr.contains("main.cu:"), "{built:?}");
        assert_eq!(workspace.cuvet(&["run", "--level", "sass", &format!("{folder}/app")]).stdout, "in last bin: 0\n");
    }
}

#[test]
fn cc_repairs_relocatable_code_from_a_makefile() {
    let outside = "__device__ int other(int);\nextern __device__ int far;\n\
                   __global__ void needy(int *p) { *p = other(far); }\n";
    let workspace = Workspace::new(&(repository_file("examples/clamp_compare.cu") + outside));
    fs::write(workspace.path("other.cu"), "__device__ int far;\n__device__ int other(int x) { return x; }\n").unwrap();
    let rules = "app: main.o other.o\n\t$(NVCC) -cudart shared $^ -o $@\n%.o: %.cu\n\t$(NVCC) -MD -dc $< -o $@\n";
    fs::write(workspace.path("Makefile"), rules).unwrap();
    let built = finish(workspace.command("make").arg(format!("NVCC={} cc -arch=sm_90", env!("CARGO_BIN_EXE_cuvet"))));
    assert_eq!(built.status, 0, "{built:?}");
    assert!(
        built.stderr.contains("with a barrier") && built.stderr.contains("not checked for sm_90: `needy`"),
        "{built:?}"
    );
    assert_eq!(workspace.cuvet(&["run", "--level", "sass", "./app"]).stdout, "in last bin: 0\n");
}

#[test]
fn cc_finds_a_fault_that_needs_the_programs_input_once_check_has_seen_it() {
    let name = unused_name();
    let workspace = Workspace::new(&format!(
        "#include <cstdio>\n\
         namespace {{ __global__ void {name}(int *count, int last, unsigned key) {{\n\
           if (__float_as_uint(sqrtf(key)) != 0x43afaea7) return;\n\
           atomicAdd(count, max(min((int)threadIdx.x, last), 0) == last); }} }}\n\
         int main() {{ int *p; cudaMallocManaged(&p, 4); *p = 0; {name}<<<1, 10>>>(p, 50, 123457);\n\
           cudaDeviceSynchronize(); printf(\"%d\\n\", *p); }}\n"
    ));
    assert!(!workspace.cuvet(&BUILD).stderr.contains("warning[repaired]"));
    assert_eq!(workspace.cuvet(&["check", "--format=json", "./app"]).json()["verdict"], "ptxas");
    assert!(workspace.cuvet(&BUILD).stderr.contains("warning[repaired]"));
    assert_eq!(workspace.cuvet(&["run", "--level", "sass", "./app"]).stdout, "0\n");
}

#[test]
fn cc_repairs_a_saved_launch_in_which_a_library_races() {
    let name = unused_name();
    let workspace = Workspace::new(&format!(
        "#include <cstdio>\n\
         #include \"Kokkos_Race.hpp\"\n\
         __global__ void {name}(int *count, int last, unsigned key) {{\n\
           Kokkos::race();\n\
           if (__float_as_uint(sqrtf(key)) != 0x43afaea7) return;\n\
           atomicAdd(count, max(min((int)threadIdx.x, last), 0) == last); }}\n\
         int main() {{ int *p; cudaMallocManaged(&p, 4); *p = 0; {name}<<<1, 10>>>(p, 50, 123457);\n\
           cudaDeviceSynchronize(); printf(\"%d\\n\", *p); }}\n"
    ));
    let library =
        "namespace Kokkos { __device__ inline void race() { __shared__ volatile int any; any = threadIdx.x; } }\n";
    fs::write(workspace.path("Kokkos_Race.hpp"), library).unwrap();
    assert!(!workspace.cuvet(&BUILD).stderr.contains("repaired"));
    assert_eq!(workspace.cuvet(&["check", "--format=json", "main.cu"]).json()["verdict"], "ptxas");
    let built = workspace.cuvet(&BUILD);
    assert!(built.status == 0 && built.stderr.contains("with a barrier"), "{built:?}");
    assert_eq!(workspace.cuvet(&["run", "--level", "sass", "./app"]).stdout, "0\n");
}

#[test]
fn cc_gives_each_target_the_original_ptx_and_embeds_a_copy_with_barriers() {
    let workspace = miscompiled();
    let nvcc = || workspace.command(workspace.toolkit().join("bin/nvcc"));
    assert_eq!(finish(nvcc().args(["-arch=sm_90", "-ptx", "main.cu", "-o", "mine.ptx"])).status, 0);
    let original = fs::read(workspace.path("mine.ptx")).unwrap();
    let flags = "-gencode=arch=compute_90,code=[sm_90,sm_120,compute_90] -no-compress -keep -fatbin mine.ptx";
    fs::write(workspace.path("flags"), flags).unwrap();
    assert_eq!(finish(nvcc().args(["--options-file", "flags"])).status, 0);
    let right = fs::read(workspace.path("mine.sm_120.cubin")).unwrap();

    let built = workspace.cuvet(&["cc", "--options-file", "flags"]);
    assert!(built.status == 0 && built.stderr.contains("with a barrier"), "{built:?}");
    assert_eq!(fs::read(workspace.path("mine.ptx")).unwrap(), original);
    assert_eq!(fs::read(workspace.path("mine.sm_120.cubin")).unwrap(), right);
    assert!(String::from_utf8_lossy(&fs::read(workspace.path("mine.fatbin")).unwrap()).contains("[__cuvet_zero]"));
}

#[test]
fn cc_names_code_that_ptxas_never_sees_or_that_no_launch_reaches() {
    let workspace = Workspace::new("__global__ void late(long long *p) { if (blockIdx.x > 5000) *p = clock64(); }");
    for (flags, reason) in [
        (["-arch=lto_90", "-dc"], "at link time"),
        (["-arch=compute_90", "-c"], "only to PTX"),
        (["-arch=sm_90", "-c"], "`late`: no generated launch got as far as a write"),
    ] {
        let built = workspace.cuvet(&[&["cc", "main.cu"], &flags[..]].concat());
        assert!(built.status == 0 && built.stderr.contains(reason), "{built:?}");
    }
}

#[test]
fn cc_lowers_the_level_if_barriers_do_not_fit() {
    let full = "__constant__ int table[16384];\n__global__ void other(int *p) { *p = table[*p & 16383]; }\n";
    let workspace = Workspace::new(&(repository_file("examples/clamp_compare.cu") + full));
    let built = workspace.cuvet(&BUILD);
    assert!(built.status == 0 && built.stderr.contains("ptxas -O0 for this kernel"), "{built:?}");
    assert_eq!(workspace.cuvet(&["run", "--level", "sass", "./app"]).stdout, "in last bin: 0\n");
}

#[test]
fn cc_looks_past_legal_differences_in_another_buffer() {
    let workspace = Workspace::new(
        "__global__ void mixed(int last, int *count, const float *a, float *b, int mode) {\n\
           int i = threadIdx.x;\n\
           b[i] = a[i] * a[i + 1] - a[i + 2] * a[i + 3];\n\
           if (mode == 77) atomicAdd(count, max(min(i, last), 0) == last); }\n",
    );
    let built = workspace.cuvet(&["cc", "-arch=sm_90", "-cubin", "main.cu"]);
    assert!(built.stderr.contains("warning[repaired]") && built.stderr.contains("main.cu:4"), "{built:?}");
}

#[test]
fn cc_repairs_a_saved_launch_that_uses_the_device_heap() {
    let name = unused_name();
    let workspace = Workspace::new(&format!(
        "__global__ void make(int **p) {{ *p = new int(0); }}\n\
         __global__ void {name}(int **count, int last, unsigned key) {{\n\
           if (key * key * 2654435761u + key != 123457u * 123457u * 2654435761u + 123457u) {{ *count = 0; return; }}\n\
           atomicAdd(*count, max(min((int)threadIdx.x, last), 0) == last); }}\n\
         int main() {{ int **p; cudaMalloc(&p, 8); make<<<1, 1>>>(p); {name}<<<1, 10>>>(p, 50, 123457);\n\
           cudaDeviceSynchronize(); }}\n"
    ));
    assert_eq!(workspace.cuvet(&["check", "--format=json", "main.cu"]).json()["verdict"], "ptxas");
    let built = workspace.cuvet(&BUILD);
    assert!(built.stderr.contains("with a barrier"), "{built:?}");
}

#[test]
fn cc_names_a_kernel_whose_saved_launch_cannot_run_again() {
    let name = unused_name();
    let workspace = Workspace::new(&format!(
        "__global__ void {name}(int *count, int last, cudaTextureObject_t bins, bool counts) {{\n\
           if (counts) atomicAdd(count, max(min(tex1Dfetch<int>(bins, threadIdx.x), last), 0) == last); }}\n\
         int main() {{ int *p; cudaMalloc(&p, 1024); cudaMemset(p, 0, 1024);\n\
           cudaResourceDesc texels = {{cudaResourceTypeLinear}}; cudaTextureDesc how = {{}}; cudaTextureObject_t bins;\n\
           texels.res.linear = {{p, cudaCreateChannelDesc<int>(), 512}}; cudaCreateTextureObject(&bins, &texels, &how, 0);\n\
           {name}<<<1, 10>>>(p + 200, 50, bins, true); cudaDeviceSynchronize(); }}\n"
    ));
    assert_eq!(workspace.cuvet(&["check", "--format=json", "main.cu"]).json()["verdict"], "ptxas");
    let built = workspace.cuvet(&BUILD);
    assert!(built.stderr.contains("has seen ptxas get it wrong"), "{built:?}");
}
