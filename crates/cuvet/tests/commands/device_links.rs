//! Programs whose device code is linked: with the device runtime, and with link-time optimisation.

use serde_json::Value;

use crate::fuzz::CONFUSED;
use crate::workspace::{Workspace, finish, repository_file};

fn nvcc(workspace: &Workspace, arguments: &str) {
    let done = finish(workspace.command(workspace.toolkit().join("bin/nvcc")).args(arguments.split(' ')));
    assert_eq!(done.status, 0, "{done:?}");
}

fn check(workspace: &Workspace, arguments: &[&str]) -> Value {
    workspace.cuvet(&[&["check", "--format", "json", "--no-workaround"], arguments].concat()).json()
}

fn errors(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error").collect()
}

#[test]
fn ptxas_is_blamed_for_a_wrong_grid_argument_or_condition() {
    let workspace = Workspace::new(
        "__global__ void child(int) {}
        __global__ void wrong_grid(int n) { child<<<abs(n) + 4, 1>>>(0); }
        __global__ void wrong_argument(int n) { child<<<1, 1>>>(abs(n)); }
        __global__ void wrong_condition(int n, cudaGraphConditionalHandle h) { cudaGraphSetConditional(h, abs(n)); }
        int main() {
          cudaGraph_t graph;
          cudaGraphConditionalHandle handle;
          cudaGraphCreate(&graph, 0);
          cudaGraphConditionalHandleCreate(&handle, graph);
          wrong_grid<<<1, 1>>>(3);
          wrong_argument<<<1, 1>>>(3);
          wrong_condition<<<1, 1>>>(3, handle);
          return cudaDeviceSynchronize();
        }",
    );
    let report =
        check(&workspace, &["--with", &workspace.toolkit_with_ptxas(CONFUSED), "--flags=-rdc=true", "main.cu"]);
    let errors = errors(&report);
    assert!(errors.len() == 3 && errors.iter().all(|error| error["stage"] == "ptxas"), "{report}");
    assert!(errors[0].to_string().contains("and should ask for `child<<<(7,1,1)"), "{report}");
    assert!(errors[1].to_string().contains("of the arguments of a child launch"), "{report}");
}

const MIXER: &str = "__device__ unsigned factor = 3;
    __device__ unsigned mix(unsigned value) { return value * factor; }";

/// Unless the device runtime is linked, the optimiser narrows `is_ready` to a byte, and folds `factor`.
/// The host uses `ready`, whose name is part of that one.
const HASHER: &str = "__device__ unsigned mix(unsigned);
    static __device__ int is_ready; __managed__ int ready;
    __global__ void prepare() { is_ready = 1; }
    __global__ void add(unsigned *sum) { *sum += is_ready; }
    __global__ void hash(unsigned *sums) {
      sums[threadIdx.x] = mix(threadIdx.x);
#ifdef NESTED
      if (threadIdx.x == 0) add<<<1, 1, 0, cudaStreamTailLaunch>>>(sums + 3);
#endif
    }
    int main(int argc, char **) {
      unsigned *sums;
      cudaMallocManaged(&sums, 16);
      ready = 0;
      prepare<<<1, 1>>>();
      hash<<<1, 3 + argc>>>(sums);
#ifndef NESTED
      add<<<1, 1>>>(sums + 3);
#endif
      return cudaDeviceSynchronize() || sums[3] != 10;
    }";

#[test]
fn files_that_are_optimised_together_are_checked_with_their_lines() {
    let workspace = Workspace::new(HASHER);
    std::fs::write(workspace.path("mix.cu"), MIXER).unwrap();
    let report = check(&workspace, &["--flags=-dlto", "main.cu", "mix.cu"]);
    assert_eq!((&report["verdict"], &report["launches"]["checked"]), (&"clean".into(), &3.into()), "{report}");
    assert!(report.to_string().contains("has changed the variable `is_ready`"), "{report}");
    let report = check(&workspace, &["--flags=-dlto", "main.cu", "mix.cu", "--", "overrun"]);
    let error = errors(&report)[0];
    assert_eq!((&error["rule"], &error["locations"][0]["line"]), (&"out-of-bounds".into(), &6.into()), "{report}");
}

#[test]
fn a_program_that_holds_only_intermediate_code_is_checked_at_both_levels() {
    let workspace = Workspace::new(HASHER);
    std::fs::write(workspace.path("mix.cu"), MIXER).unwrap();
    nvcc(&workspace, "-gencode arch=compute_90,code=lto_90 -DNESTED -dc main.cu mix.cu");
    nvcc(&workspace, "-arch=sm_90 -lib mix.o -o libmix.a");
    nvcc(&workspace, "-arch=sm_90 -dlto -cudart shared main.o -L. -lmix");
    let report = check(&workspace, &["a.out"]);
    assert_eq!((&report["verdict"], &report["launches"]["checked"]), (&"clean".into(), &3.into()), "{report}");
}

#[test]
fn ptxas_is_blamed_behind_a_link_that_can_be_repeated() {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu"));
    assert_eq!(check(&workspace, &["--with", "nvcc@12.6", "--flags=-dlto", "main.cu"])["verdict"], "ptxas");
}
