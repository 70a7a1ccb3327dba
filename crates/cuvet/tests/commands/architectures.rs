//! `--arch`

use crate::workspace::{Workspace, repository_file};

#[test]
fn each_architecture_gets_a_verdict_of_its_own() {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu"));
    let done = workspace.cuvet(&["check", "main.cu", "--arch", "all", "--format", "json"]);
    let report = done.json();
    let rows = report["architectures"].as_array().unwrap().iter();
    let rows: Vec<_> =
        rows.map(|row| format!("{} {} {}", row["name"], row["verdict"], row["hardware_checked"])).collect();
    let expected = "sm_75 clean false, sm_80 clean false, sm_86 clean false, sm_89 clean false, sm_90 ptxas true, \
                    sm_100 ptxas false, sm_103 ptxas false, sm_120 clean false";
    assert_eq!(rows.join(", ").replace('"', ""), expected);
    assert_eq!((done.status, &report["verdict"]), (1, &"ptxas".into()));

    let human = workspace.cuvet(&["check", "main.cu", "--arch", "sm_75,sm_120"]);
    assert!(human.status == 0 && human.stdout.contains("sm_120  clean          (not hardware-checked)"), "{human:?}");
}

#[test]
fn limits_and_what_can_be_built_follow_the_architecture() {
    let workspace = Workspace::new(
        "__global__ void k() {
         #if __CUDA_ARCH__ == 750
         #error needs Ampere
         #endif
         }
         int main() {
           cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 120000);
           k<<<1, 1, 120000>>>();
         }",
    );
    let report = workspace.cuvet(&["check", "main.cu", "--arch", "sm_75,sm_80,sm_86", "--format", "json"]).json();
    assert_eq!([0, 1, 2].map(|index| &report["architectures"][index]["verdict"]), ["inconclusive", "clean", "launch"]);
    assert!(report["unchecked"][0]["why"].as_str().unwrap().contains("needs Ampere"), "{report}");
}

#[test]
fn architectures_that_cannot_be_served_are_refused() {
    let workspace = Workspace::new("int main() {}");
    let unknown = workspace.cuvet(&["check", "main.cu", "--arch", "sm_90,sm_70"]);
    assert!(unknown.status == 2 && unknown.stderr.contains("no model of an sm_70 GPU; it has sm_75"), "{unknown:?}");
    let several = workspace.cuvet(&["run", "main.cu", "--arch", "all"]);
    assert!(several.status == 125 && several.stderr.contains("only `cuvet check`"), "{several:?}");
}

#[test]
fn the_source_level_finds_over_aligned_parameters_where_the_architecture_has_them() {
    let workspace = Workspace::new(
        "struct alignas(32) Wide { int word; };
         __global__ void k(char first, Wide wide, int *out) { *out = first + wide.word; }
         int main() { int *out; cudaMallocManaged(&out, 4); k<<<1, 1>>>(1, {2}, out); cudaDeviceSynchronize(); return *out - 3; }",
    );
    let report = workspace.cuvet(&["check", "main.cu", "--arch", "sm_80", "--format", "json"]).json();
    assert_eq!((&report["verdict"], &report["launches"]["at_source_level"]), (&"clean".into(), &1.into()), "{report}");
}

#[test]
fn which_of_two_nans_comes_through_a_sum_is_no_fault() {
    let workspace = Workspace::new(
        "__global__ void k(double *v) { v[2] = atan2(v[0], v[1]); }
         int main() {
           unsigned long long *v;
           cudaMallocManaged(&v, 24);
           v[0] = 0x7ffaaaaaaaaaaaaa, v[1] = 0xfffc000000000001;
           k<<<1, 1>>>((double *)v);
           return cudaDeviceSynchronize();
         }",
    );
    let done = workspace.cuvet(&["check", "main.cu", "--arch", "sm_120"]);
    assert!(done.status == 0 && done.stdout.contains("payload of a NaN"), "{done:?}");
}

#[test]
fn the_scratch_space_of_cooperative_groups_needs_no_line_tables_to_be_excused() {
    let workspace = Workspace::new(
        "#include <cooperative_groups.h>
         __global__ void k() { cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block()).sync(); }",
    );
    let nvcc = workspace.toolkit().join("bin/nvcc");
    assert!(workspace.command(nvcc).args(["-arch=sm_80", "-ptx", "main.cu"]).status().unwrap().success());
    let done = workspace.cuvet(&["check", "main.ptx", "--block", "128", "--arch", "sm_80,sm_90"]);
    assert_eq!(done.status, 0, "{done:?}");
}

#[test]
fn a_paired_exponential_is_one_instruction_on_sm_103() {
    let workspace = Workspace::new(
        r#"#include <cstdio>
        __global__ void k(unsigned in) {
          unsigned halves, brains;
          asm("ex2.approx.f16x2 %0, %2; ex2.approx.ftz.bf16x2 %1, %2;" : "=r"(halves), "=r"(brains) : "r"(in));
          printf("%08x %08x", halves, brains);
        }
        int main() { k<<<1, 1>>>(0x4000c000); return cudaDeviceSynchronize(); }"#,
    );
    let done = workspace.cuvet(&["run", "--level", "sass", "--arch", "sm_103", "main.cu"]);
    assert_eq!(done.stdout, "44003400 40803e80", "{done:?}");
}
