//! Launches that come again.

use cuvet_report::Limits;

use crate::workspace::Workspace;

const PROGRAM: &str = r#"#include <cstdio>
    #include <cstdlib>
    __global__ void copy(const int *in, int *out) { int i = blockIdx.x * 256 + threadIdx.x; out[i] = in[i] + 1; }
    __global__ void count(const int *in, int *sum) { atomicAdd(sum, in[blockIdx.x * 256 + threadIdx.x]); }
    __global__ void fuse(const int *in, int *out) {
      int i = blockIdx.x * 256 + threadIdx.x;
      float x = in[i] * i / 7.f, y;
      asm("mul.f32 %0, %1, %1; add.f32 %0, %0, %1;" : "=&f"(y) : "f"(x));
      out[i] = __float_as_int(y);
    }
    __global__ void race(const int *in, int *out) {
      __shared__ int tile[256];
      int i = blockIdx.x * 256 + threadIdx.x;
      tile[threadIdx.x] = in[i] + i;
      out[i] = tile[255 - threadIdx.x];
    }
    int main(int, char **arguments) {
      int *in, *out, result;
      cudaMalloc(&in, 1 << 16), cudaMalloc(&out, 1 << 16), cudaMemset(in, 0, 1 << 16), cudaMemset(out, 0, 1 << 16);
      copy<<<64, 256>>>(out, in);
      for (int turn = 0; turn < atoi(arguments[2]); turn++) {
        switch (*arguments[1]) {
          case 'c': copy<<<64, 256>>>(in, out); break;
          case 'f': fuse<<<64, 256>>>(in, out); break;
          case 'r': race<<<64, 256>>>(in, out); break;
          case 'i': copy<<<64, 256>>>(out, out); break;
          case 'z': cudaMemset(out, 0, 4);
          default: count<<<64, 256>>>(in, out);
        }
      }
      cudaMemcpy(&result, out, 4, cudaMemcpyDeviceToHost);
      printf("%d", result);
    }"#;

#[test]
fn a_launch_is_run_again_only_if_its_memory_has_changed() {
    let workspace = Workspace::new(PROGRAM);
    // Run one by one, so many would be past the source level's budget.
    let many = 2 * Limits::DEFAULT.source_program / Limits::DEFAULT.source_least_charge;
    for (kind, turns, result) in [
        ("copy", many, "2"),
        ("fused", many, "0"),
        ("zeroed", many, "16384"),
        ("in place", 10, "10"),
        ("sum", 10, "163840"),
    ] {
        let arguments = ["main.cu", "--", kind, &turns.to_string()];
        assert_eq!(workspace.cuvet(&[&["run"], &arguments[..]].concat()).stdout, result, "{kind}");
        let report = workspace.cuvet(&[&["check", "--format", "json"], &arguments[..]].concat()).json();
        assert!(
            report["verdict"] == "clean" && report["launches"]["at_source_level"] == turns + 1,
            "{kind}: {report:#}"
        );
        assert_eq!(report["findings"].to_string().contains("contraction"), kind == "fused", "{kind}");
    }
}

#[test]
fn a_launch_with_an_error_is_counted_each_time_and_examined_once() {
    let workspace = Workspace::new(PROGRAM);
    let many = 2 * Limits::DEFAULT.source_program / Limits::DEFAULT.source_least_charge;
    let check =
        |turns: u64| workspace.cuvet(&["check", "--format", "json", "main.cu", "--", "race", &turns.to_string()]);
    let [once, often] = [1, many].map(|turns| check(turns).json());
    let count = |report: &serde_json::Value| report["findings"][0]["count"].as_u64().unwrap();
    assert_eq!((&often["findings"][0]["rule"], count(&often)), (&"shared-race".into(), many * count(&once)));
    assert_eq!(often["launches"]["at_source_level"], many + 1);
}
