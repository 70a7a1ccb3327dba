//! A check that is dropped never leaves the verdict clean.

use crate::workspace::{Workspace, finish, repository_file};

#[test]
fn no_memory_for_the_shadow_state_is_a_gap() {
    let workspace = Workspace::new(
        "__global__ void sum(int *total) { *total += threadIdx.x; }
        int main() { int *total; cudaMalloc(&total, 4ul << 30); cudaMemset(total, 0, 4); sum<<<1, 64>>>(total); return cudaFree(total); }",
    );
    let with_memory = workspace.cuvet(&["run", "--sanitize", "main.cu"]);
    assert!(with_memory.stderr.contains("global-race"), "{with_memory:?}");
    // That is room for the allocation, its snapshot and its bitmaps, and not for its epochs, which are twice its size.
    let done = finish(workspace.shell("sh").arg("ulimit -d $((11 << 20)); cuvet run --sanitize main.cu"));
    assert!(done.status == 125 && done.stderr.contains("the races of `sum` could not be checked"), "{done:?}");
}

#[test]
fn what_follows_from_memory_that_this_machine_lacks_is_not_blamed() {
    let workspace = Workspace::new(
        "__global__ void put(int *to) { *to = 1; }
        int main() { int *all; cudaMallocManaged(&all, 2ul << 40); put<<<1, 1>>>(all); return cudaDeviceSynchronize(); }",
    );
    let report = workspace.cuvet(&["check", "--format=json", "main.cu"]).json();
    assert!(report["verdict"] == "inconclusive" && report["findings"][0]["rule"] == "out-of-bounds", "{report}");
}

#[test]
fn debug_information_that_cannot_be_read_is_a_gap() {
    let workspace = Workspace::new(&repository_file("tests/findings/layout/host_only_member.cu"));
    let include = format!("-I{}/../../tests/findings/layout", env!("CARGO_MANIFEST_DIR"));
    let report =
        workspace.cuvet(&["check", "--format=json", &include, "--flags=-Xcompiler -gsplit-dwarf", "main.cu"]).json();
    assert!(report["unchecked"][0]["what"].as_str().is_some_and(|what| what.contains("layouts")), "{report}");
}

fn verdict_without_line_tables(kernel: &str) -> serde_json::Value {
    let workspace = Workspace::new(&format!(
        "__global__ void k(int *out, int active) {{ __shared__ int stage[64]; int t = threadIdx.x; {kernel} }}
        int main() {{ int *out; cudaMalloc(&out, 256); k<<<1, 64>>>(out, 32); return cudaFree(out); }}"
    ));
    workspace.build();
    workspace.cuvet(&["check", "--format=json", "a.out"]).json()
}

#[test]
fn a_skipped_barrier_is_found_without_line_tables() {
    let report = verdict_without_line_tables(
        "stage[t] = t; if (t < active) __syncthreads(); out[t] = stage[t ^ 1 ^ (active >> 5)];",
    );
    assert_eq!(report["findings"][0]["rule"], "divergent-barrier", "{report}");
}

#[test]
fn what_may_be_an_early_return_is_a_gap_without_line_tables() {
    let report = verdict_without_line_tables(
        "int v = t; if (t < active) { stage[t] = v; __syncthreads(); v += stage[active - 1 - t]; } out[t] = v;",
    );
    assert!(report["verdict"] == "inconclusive" && report["unchecked"].to_string().contains("-lineinfo"), "{report}");
}

#[test]
fn clang_builds_with_macros_that_are_names_in_its_own_headers() {
    let workspace = Workspace::new(
        "__global__ void k(int *p) { *p = (*p + N + Width + pos_tbl + at + q) * 0x4000000; }
        int main() { int *p; cudaMalloc(&p, 4); cudaMemset(p, 0, 4); k<<<1, 1>>>(p); return cudaFree(p); }",
    );
    let arguments = ["check", "--format=json", "-DN=128", "-DWidth=1", "-Dpos_tbl=2", "-Dat=3", "-Dq=4", "main.cu"];
    let report = workspace.cuvet(&arguments).json();
    assert!(report["findings"][0]["rule"] == "signed-overflow" && report["unchecked"][0].is_null(), "{report}");
}
