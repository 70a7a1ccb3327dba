//! What cuvet makes of a build's flags, headers and files.

use std::fs;

use serde_json::{Value, json};

use crate::workspace::{Workspace, finish};

const CUVET: &str = env!("CARGO_BIN_EXE_cuvet");

fn messages(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["message"].as_str().unwrap()).collect()
}

#[test]
fn flags_from_the_environment_reach_every_build_and_native_is_the_modelled_gpu() {
    let workspace = Workspace::new(
        "__global__ void area(long long *out, int side) { *out = WIDE(side) * side + __CUDA_ARCH_LIST__; }
        int main() { long long *out; cudaMalloc(&out, 8); area<<<1, 1>>>(out, 100000); return cudaFree(out); }",
    );
    let mut command = workspace.command(CUVET);
    command.env("NVCC_PREPEND_FLAGS", "-DWIDE=long").env("NVCC_APPEND_FLAGS", "-arch=native");
    let done = finish(command.args(["check", "--arch", "sm_89", "main.cu"]));
    assert!(done.stdout.ends_with("verdict: clean (1 launch checked), built for sm_89\n"), "{done:?}");
    assert!(!done.stdout.contains("note") && !done.stdout.contains("warning"), "{done:?}");
}

#[test]
fn a_default_target_that_would_not_load_is_warned_of() {
    let workspace = Workspace::new("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }");
    let report = workspace.cuvet(&["check", "--format=json", "--with", "clang@22", "main.cu"]).json();
    assert_eq!(report["targets"], json!({"built": ["sm_90"], "unloadable_default": "sm_52"}), "{report}");
}

#[test]
fn a_kernel_that_reaches_what_clang_refuses_is_not_taken_as_checked_by_it() {
    let workspace = Workspace::new(
        "__global__ void k(int *out) { static constexpr char type[] = \".u32\"; asm(\"mov%1 %0, 1;\" : \"=r\"(*out) : \"C\"(type)); }
        int main() { int *out; cudaMalloc(&out, 4); k<<<1, 1>>>(out); return cudaFree(out); }",
    );
    let done = workspace.cuvet(&["check", "main.cu"]);
    assert!(done.stdout.contains("__statement_that_clang_refuses") && done.status == 3, "{done:?}");
    std::fs::write(
        workspace.path("cuvet.toml"),
        "version = 1\n[[silence]]\nrules = [\"coverage\"]\npaths = [\"main.cu\"]\n",
    )
    .unwrap();
    let accepted = workspace.cuvet(&["check", "main.cu"]);
    assert!(accepted.status == 0 && accepted.stdout.contains("1 silenced"), "{accepted:?}");
}

#[test]
fn a_kernel_or_a_struct_that_two_files_define_differently_is_an_error() {
    let workspace = Workspace::new(
        r#"#define TILE 2
        #include "shared.h"
        struct Unrelated { char a; } unrelated;
        struct Copied { int a, b; };
        void other(int *), host(Copied *);
        int main() { int *p; cudaMalloc(&p, 4); all(p); other(p); host(nullptr); return cudaFree(p); }"#,
    );
    let shared = "template <class T> __global__ void differs(T *p) { *p = TILE; }
        template <class T> __global__ void same(T *p) { *p = *p * 0.5f * *p + 3; }
        static __global__ void own(int *p) { *p = TILE; }
        namespace { struct Private { char bytes[TILE]; }; }
        template <class T> __global__ void sized(int *p, T) { *p = sizeof(T); }
        static void all(int *p) { differs<<<1, 1>>>(p); same<<<1, 1>>>(p); own<<<1, 1>>>(p); sized<<<1, 1>>>(p, Private{}); }
        typedef struct { char bytes[TILE]; int after; } Padded;
        static Padded padded;";
    let other = "#define TILE 5\n#include \"shared.h\"\nvoid other(int *p) { padded.after++; all(p); }";
    let host =
        "struct Unrelated { long a; } another;\nstruct Copied { int b, a; };\nvoid host(Copied *c) { if (c) c->a++; }";
    for (name, text) in [("shared.h", shared), ("other.cu", other), ("host.cpp", host)] {
        fs::write(workspace.path(name), text).unwrap();
    }
    let report = workspace.cuvet(&["check", "--format=json", "main.cu", "other.cu", "host.cpp"]).json();
    let expected = [
        "`Padded` has two layouts, in main.cu and in other.cu",
        "the kernel `differs<int>` has two bodies, in main.cu and in other.cu",
        "`Copied` has two layouts, in main.cu and in host.cpp",
    ];
    assert_eq!((messages(&report), &report["verdict"]), (expected.into(), &json!("source")), "{report}");
    let lines = |index: usize| [0, 1].map(|place| report["findings"][index]["locations"][place]["line"].as_u64());
    assert_eq!([0, 1, 2].map(lines), [[7, 7], [1, 1], [4, 2]].map(|both| both.map(Some)));
}
