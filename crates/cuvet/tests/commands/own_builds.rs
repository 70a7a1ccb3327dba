//! The user's own build under `cuvet build` and `cuvet check`, with cuvet's toolkit.

use std::fs;

use crate::workspace::{Done, Workspace, finish};

/// Only the source level sees the overflow, in line 3.
const OVERFLOW: &str = r#"#include <cstdio>
namespace { __device__ int scale = SCALE; __global__ void grow(int *out, int by) {
  *out = by * scale;
} }
extern "C" int *make_buffer(void);
int main(int count, char **) {
  grow<<<1, 1>>>(make_buffer() + (count > 1 ? 100 : 0), 1 << 30);
  return cudaDeviceSynchronize();
}"#;

const BUFFER: &str = "#include <cuda_runtime_api.h>
int *make_buffer(void) {
  void *buffer = 0;
  cudaMalloc(&buffer, 4);
  return buffer;
}";

fn project(files: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::new(OVERFLOW).with_own_home();
    for (name, text) in [("buffer.c", BUFFER)].iter().chain(files) {
        fs::write(workspace.path(name), text).unwrap();
    }
    workspace
}

fn script(workspace: &Workspace, text: &str) -> Done {
    finish(workspace.shell("sh").arg(text))
}

#[track_caller]
fn assert_says(done: &Done, parts: &[&str]) {
    assert!(parts.iter().all(|part| done.stdout.contains(part)), "{parts:?} in {done:?}");
}

#[test]
fn a_makefile_that_names_the_usual_toolkit_gets_every_level_and_every_line() {
    let rules = "CUDA = /usr/local/cuda
app: buffer.o main.o\n\tg++ $^ -L$(CUDA)/lib64 -lcuda -lcudart_static -ldl -lrt -lpthread -o $@
buffer.o: buffer.c\n\tgcc -O2 -I$(CUDA)/include -c $<
main.o: main.cu\n\tsh -c '$(CUDA)/bin/nvcc -O3 -DSCALE=8 -gencode arch=compute_90,code=sm_90 -c $<'\n";
    let workspace = project(&[("Makefile", rules)]);
    assert_eq!(script(&workspace, "cuvet build -- make && mkdir bin && mv app bin && rm *.o").status, 0);
    assert_says(&workspace.cuvet(&["check", "bin/app"]), &["signed-overflow", "main.cu:3"]);
    assert_says(&workspace.cuvet(&["check", "bin/app", "--", "far"]), &["out-of-bounds", "main.cu:3", "buffer.c:4"]);

    // The old program must not be held against the new source.
    fs::write(workspace.path("main.cu"), OVERFLOW.replace("by * scale", "by / scale")).unwrap();
    let done = workspace.cuvet(&["check", "bin/app"]);
    assert!(done.status == 3 && done.stdout.contains("may have changed"), "{done:?}");
}

#[test]
fn two_builds_that_make_the_same_code_are_told_apart() {
    let main = "__global__ void mix(unsigned *out, unsigned seed) { *out = WORD(seed) * WORD(1103515245); }
    int main() { unsigned *out; cudaMalloc(&out, 4); mix<<<1, 1>>>(out, 2); return cudaFree(out); }";
    let workspace = project(&[("main.cu", main)]);
    let build = "for word in int unsigned; do nvcc -arch=sm_90 -DWORD=$word -c main.cu && g++ main.o -L$CUDA_HOME/lib64 -lcudart -o $word; done";
    assert_eq!(
        finish(workspace.shell("sh").arg(format!("cuvet build -- sh -c '{build}'")).env_remove("CUDA_HOME")).status,
        0
    );
    assert_says(&workspace.cuvet(&["check", "int"]), &["signed-overflow"]);
    assert_says(&workspace.cuvet(&["check", "unsigned"]), &["source ok", "verdict: clean"]);
    fs::remove_file(workspace.path("main.cu")).unwrap();
    assert_says(&workspace.cuvet(&["check", "int"]), &["main.cu, from which it was built, is no longer there"]);
}

#[test]
fn a_build_that_fails_blames_no_source_and_a_compiler_that_dies_is_named() {
    let workspace = project(&[("good.cu", "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }")]);
    let done = script(&workspace, "cuvet check -- sh -c 'nvcc good.cu && ./a.out && nvcc -c main.cu'");
    assert!(done.status == 3 && done.stdout.contains("its build failed"), "{done:?}");
    let toolkit = workspace.toolkit_with_ptxas("case \"$*\" in *.ptx*) kill -SEGV $$;; esac; exec \"$PTXAS\" \"$@\"");
    let done = workspace.cuvet(&["check", "--with", &toolkit, "--", "nvcc", "-arch=sm_90", "-c", "good.cu"]);
    assert_says(&done, &["verdict: compiler-crash", "good.cu"]);
}

#[test]
fn a_test_that_is_killed_while_it_waits_is_no_fault_of_the_source_and_one_that_crashes_is() {
    let workspace = Workspace::new(
        "#include <csignal>
        #include <unistd.h>
        int main(int count, char **) {
          cudaFree(nullptr);
          if (count > 1) raise(SIGSEGV);
          cudaLaunchHostFunc(0, [](void *) { sleep(1), raise(SIGKILL); }, nullptr);
          cudaDeviceSynchronize();
        }",
    );
    workspace.build();
    assert_says(
        &script(&workspace, "cuvet check -- sh -c './a.out || exit 8'"),
        &["own timeout", "verdict: inconclusive"],
    );
    assert_says(&script(&workspace, "cuvet check -- sh -c './a.out crash || exit 8'"), &["verdict: source"]);
}

#[test]
fn a_database_may_list_a_file_twice_and_name_a_wrapper() {
    let workspace = project(&[]);
    let nvcc = workspace.toolkit().join("bin/nvcc").display().to_string();
    fs::write(
        workspace.path("draft"),
        format!("#!/bin/sh\nscale=$1; shift; exec {nvcc} -DSCALE=${{scale#--by=}} \"$@\""),
    )
    .unwrap();
    fs::write(workspace.path("main.cu"), OVERFLOW.replace("by * scale", "by * SCALE + scale")).unwrap();
    let build = "install draft wrapper && mkdir out && cd out && ../wrapper --by=8 ../main.cu ../buffer.c";
    assert_eq!(script(&workspace, build).status, 0);
    let entry = |by: u32| {
        let command = format!("../wrapper --by={by} -c ../main.cu -o main.o");
        serde_json::json!({"directory": workspace.path("out"), "file": workspace.path("main.cu"), "command": command})
    };
    fs::write(workspace.path("compile_commands.json"), serde_json::json!([entry(1), entry(8)]).to_string()).unwrap();
    assert_says(&workspace.cuvet(&["check", "-p", ".", "out/a.out"]), &["signed-overflow", "main.cu:3"]);
}

#[test]
fn clang_links_relocatable_code_by_itself() {
    let main = "__device__ int grown(int);
__global__ void grow(int *out) { *out = grown(*out); }
int main() { int *out; cudaMallocManaged(&out, 4); *out = 1 << 30; grow<<<1, 1>>>(out); return cudaDeviceSynchronize(); }";
    let workspace = project(&[("main.cu", main), ("grown.cu", "__device__ int grown(int x) { return x * 8; }")]);
    let build = "clang++ --offload-arch=sm_90 -fgpu-rdc main.cu grown.cu -lcudart && ./a.out";
    for inputs in [&["--", "sh", "-c", build][..], &["--flags=-fgpu-rdc", "main.cu", "grown.cu"]] {
        let done = workspace.cuvet(&[&["check", "--with", "clang@22"], inputs].concat());
        assert_says(&done, &["signed-overflow", "grown.cu:1"]);
    }
}

#[test]
fn c_files_options_files_kept_files_and_the_math_headers_work_as_under_nvcc() {
    let main = r#"#include <cstdio>
#include <curand_globals.h>
extern "C" int *make_buffer(void);
int main() { printf("%d %d\n", MARK, make_buffer() != nullptr); }"#;
    let workspace = project(&[("main.cu", main), ("options", "-DMARK='1' -keep")]);
    let done = workspace.cuvet(&["run", "--flags=-optf options -std=c++17", "main.cu", "buffer.c"]);
    assert!(done.stdout == "49 1\n" && !workspace.path("main.ptx").exists(), "{done:?}");
}

#[test]
fn nothing_is_fetched_for_a_missing_input_or_a_command_that_compiles_nothing() {
    let workspace = Workspace::new("");
    fs::create_dir(workspace.path("home")).unwrap();
    let missing = workspace.cuvet(&["check", "missing.cu"]);
    assert!(missing.status == 2 && missing.stderr.contains("missing.cu"), "{missing:?}");
    assert_eq!(workspace.cuvet(&["build", "--", "sh", "-c", "command -v nvcc && exit 7"]).status, 7);
    assert!(!workspace.path("home/toolchains").exists());
}

#[test]
fn cc_may_stand_behind_an_nvcc_on_the_path_and_before_a_cache() {
    let workspace = project(&[("draft", "#!/bin/sh\nexec cuvet cc \"$@\"")]);
    let bin = workspace.toolkit().join("bin").display().to_string();
    let text = format!(
        "unset CUVET_WITH; mkdir bin; install draft bin/nvcc; PATH=$PWD/bin:{bin}:$PATH
        nvcc --version; cuvet cc ccache nvcc --version"
    );
    assert_eq!(script(&workspace, &text).stdout.matches("release 13.0").count(), 2);
}
