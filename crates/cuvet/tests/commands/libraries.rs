//! Libraries whose idioms are suppressed.

use crate::workspace::{Done, Workspace};

const LIBRARY: &str = "namespace acme { namespace detail {
__device__ __forceinline__ int warp_sum(volatile int *tile) {
  for (int gap = 16; gap > 0; gap /= 2) tile[threadIdx.x] += tile[threadIdx.x + gap];
  return tile[0];
} } }";

fn check(config: &str, rest_of_kernel: &str) -> Done {
    let workspace = Workspace::new(&format!(
        "#include \"sums.h\"
        __global__ void k(int *out) {{
          __shared__ int tile[64];
          tile[threadIdx.x] = tile[threadIdx.x + 32] = 1;
          __syncwarp();
          out[threadIdx.x] = acme::detail::warp_sum(tile);
          {rest_of_kernel}
        }}
        int main() {{ int *out; cudaMalloc(&out, 128); k<<<1, 32>>>(out); return cudaFree(out); }}"
    ));
    std::fs::write(workspace.path("sums.h"), LIBRARY).unwrap();
    std::fs::write(workspace.path("cuvet.toml"), format!("version = 1\n{config}")).unwrap();
    workspace.cuvet(&["check", "main.cu"])
}

#[test]
fn a_project_can_name_a_library_and_what_that_hides_is_counted() {
    const ACME: &str = "[[library]]\nname = 'Acme'\nnamespaces = ['acme::detail']\n";
    assert!(check("", "").stdout.contains("error[shared-race]"));
    let done = check(ACME, "");
    assert!(done.status == 0 && done.stdout.contains("suppressed in libraries"), "{done:?}");
    let done = check(&format!("{ACME}rules = ['warp-mask']"), "");
    assert!(done.stdout.contains("error[shared-race]"), "{done:?}");
    let done = check(ACME, "tile[31 - threadIdx.x] = 0;");
    assert!(done.stdout.contains("error[shared-race]") && done.stdout.contains("main.cu:7"), "{done:?}");
}

#[test]
fn a_library_that_could_match_nothing_is_refused() {
    for (table, complaint) in [
        ("", "needs `namespaces`"),
        ("namespaces = ['acme/*.h']", "is no namespace"),
        ("namespaces = ['acme']\nrules = ['use-after-free']", "cannot suppress `use-after-free`"),
    ] {
        let done = check(&format!("[[library]]\nname = 'Acme'\n{table}"), "");
        assert!(done.status == 2 && done.stderr.contains(complaint), "{done:?}");
    }
}

#[test]
fn thrust_has_no_false_alarm_without_line_tables() {
    let workspace = Workspace::new("");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/programs/libraries/thrust_records.cu");
    let flags = ["-arch=sm_90", "-cudart=shared", "--extended-lambda", source];
    assert_eq!(crate::workspace::finish(workspace.command(workspace.toolkit().join("bin/nvcc")).args(flags)).status, 0);
    let report = workspace.cuvet(&["check", "--format=json", "a.out"]).json();
    assert!(report["verdict"] == "clean" && report["suppressed"]["Thrust"].is_u64(), "{report:#}");
}
