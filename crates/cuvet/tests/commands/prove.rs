//! `cuvet prove`, and the prover behind `check` and `cc`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::workspace::{Workspace, repository_file};

/// ptxas 13.0 gets the comparison wrong, and only one key in 2^32 leads there.
const BEHIND_A_HASH: &str = "__global__ void count_last(const unsigned *keys, int last, int *count) {
      unsigned hash = keys[threadIdx.x] * 2654435761u;
      if ((hash ^ hash >> 15) != 0x51f3a207u) return;
      int bin = max(min((int)threadIdx.x, last), 0);
      atomicAdd(count, bin == last);
    }";

fn results(report: &Value) -> BTreeMap<&str, &str> {
    let proofs = report["proofs"].as_array().unwrap().iter();
    proofs.map(|proof| (proof["kernel"].as_str().unwrap(), proof["result"].as_str().unwrap())).collect()
}

#[test]
fn everyday_kernels_are_proved() {
    let workspace = Workspace::new(&repository_file("examples/everyday.cu"));
    let done = workspace.cuvet(&["prove", "--format", "json", "main.cu"]);
    let report = done.json();
    assert_eq!((done.status, results(&report).len()), (0, 9), "{done:?}");
    assert!(results(&report).values().all(|&result| result == "proved"), "{done:?}");
    let assumed = |kernel: &str| {
        report["proofs"].as_array().unwrap().iter().find(|it| it["kernel"] == kernel).unwrap()["assumptions"]
            .to_string()
    };
    assert_eq!(assumed("transpose"), "[]");
    assert!(
        assumed("normalize").contains("routines for integer and float division")
            && assumed("warp_sum").contains("lanes together")
    );
}

#[test]
fn what_is_not_proved_says_why() {
    let workspace = Workspace::new(
        "__device__ __noinline__ int depth(const int *up, int node) { return node ? 1 + 2 * depth(up, up[node]) : 0; }
        __global__ void climb(const int *up, int *out) { out[threadIdx.x] = depth(up, threadIdx.x); }
        __global__ void publish(int **slot) { int own = 1; *slot = &own; __syncthreads(); slot[1][0] = own; }",
    );
    let done = workspace.cuvet(&["prove", "main.cu"]);
    assert_eq!(done.status, 3, "{done:?}");
    for fact in ["bounded  climb", "on the stack more than 2 times", "unknown  publish", "address of a local variable"]
    {
        assert!(done.stdout.contains(fact), "{done:?}");
    }
}

#[test]
fn a_fault_behind_a_hash_is_refuted_found_and_repaired() {
    let workspace = Workspace::new(BEHIND_A_HASH);
    let done = workspace.cuvet(&["prove", "--format", "json", "main.cu"]);
    let report = done.json();
    assert_eq!((done.status, &report["verdict"], results(&report)["count_last"]), (1, &"ptxas".into(), "refuted"));
    let note = report["findings"][0]["notes"].as_array().unwrap().last().unwrap().as_str().unwrap();
    assert_eq!(workspace.cuvet(&["check", "--replay", note.split_once("--replay ").unwrap().1, "main.cu"]).status, 1);
    assert_eq!(workspace.cuvet(&["prove", "--with", "nvcc@12.4", "main.cu"]).status, 0);
    assert_eq!(workspace.cuvet(&["check", "--format", "json", "main.cu"]).json()["verdict"], "ptxas");
    let built = workspace.cuvet(&["cc", "-arch=sm_90", "-c", "main.cu"]);
    for fact in ["warning[repaired]", "the repaired kernel is proved", "proved 1 of 1 kernel for sm_90, after repair"] {
        assert!(built.stderr.contains(fact), "{built:?}");
    }
}

/// A ptxas that edits the PTX first stands in for one that miscompiles it.
#[test]
fn a_wrong_translation_is_never_proved() {
    let source = repository_file("examples/everyday.cu");
    let edits = [
        // An order, a wait, a bound, a step, a rounding, an operation, a lane and a condition.
        (r"/bar.sync/d", "transpose"),
        (r"/membar/d", "locked"),
        (r"s/setp.lt.s32/setp.le.s32/", "scale"),
        (r"s/16777619/16777617/", "checksum"),
        (r"s/div.rn.f32/div.rz.f32/", "normalize"),
        (r"s/atom.global.max/atom.global.min/", "histogram"),
        (r"s/shfl.sync.down/shfl.sync.up/", "warp_sum"),
        (r"s/setp.lt.u64/setp.lt.s64/", "search"),
    ];
    let workspace = Workspace::new(&source);
    let script: String = edits.iter().map(|edit| format!(" -e '{}'", edit.0)).collect();
    let toolkit = workspace.toolkit_with_ptxas(&format!(
        r#"for word; do shift; case "$word" in *.ptx) sed{script} "$word" > "$word.edited.ptx"; word="$word.edited.ptx";; esac
           set -- "$@" "$word"; done; exec "$PTXAS" "$@""#
    ));
    let report = workspace.cuvet(&["prove", "--format", "json", "--with", &toolkit, "main.cu"]).json();
    for (edit, kernel) in edits {
        assert!(["unknown", "refuted"].contains(&results(&report)[kernel]), "{edit}: {report:#}");
    }
    assert_eq!(results(&report)["untouched"], "proved");
}

/// The solver is free to ask for billions of turns.
#[test]
fn a_hint_that_makes_a_long_loop_does_not_hold_up_a_build() {
    let workspace = Workspace::new(
        "__global__ void late(const int *v, int *out, int n) {
          unsigned hash = 0;
          for (int j = 0; j < n; j++) hash = hash * 31 + v[j];
          out[blockIdx.x * blockDim.x + threadIdx.x] = n >= 8 && hash == 0xdeadbeefu ? v[threadIdx.x] : 0;
        }",
    );
    let built = workspace.cuvet(&["cc", "-arch=sm_90", "-c", "main.cu"]);
    assert!(built.status == 0 && built.stderr.contains("of 1 kernel for sm_90"), "{built:?}");
}

#[test]
fn recursion_that_outgrows_the_stack_is_not_the_fault_of_ptxas() {
    let kernel = "struct Frame { const Frame *up; int value; };
        __device__ __noinline__ int descend(const Frame *up, int depth) {
          Frame here{up, depth * depth};
          return depth ? descend(&here, depth - 1) ^ here.value : up->value;
        }
        __global__ void deep(int *out) { out[threadIdx.x] = descend(nullptr, 1 + 2 * threadIdx.x); }";
    assert_eq!(Workspace::new(kernel).cuvet(&["prove", "main.cu"]).status, 3);
    let main = "int main() { int *p; cudaMalloc(&p, 128); deep<<<1, 32>>>(p); cudaDeviceSynchronize(); }";
    let report = Workspace::new(&format!("{kernel}\n{main}")).cuvet(&["check", "--format", "json", "main.cu"]).json();
    assert_eq!((&report["verdict"], &report["findings"][0]["rule"]), (&"source".into(), &"stack-overflow".into()));
}

#[test]
fn no_known_fault_is_proved() {
    let (workspace, mut tried) = (Workspace::new(""), 0);
    for entry in cuvet_fuzz::catalogue::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../faults")).unwrap() {
        let (target, case) = (&entry.facts.target, format!("case.{}", entry.sample.language.extension()));
        if entry.facts.symptom != cuvet_fuzz::Symptom::Ptxas || target.with != "nvcc@13.0" || !target.flags.is_empty() {
            continue;
        }
        std::fs::write(workspace.path(&case), entry.sample.file(target.arch)).unwrap();
        let report = workspace.cuvet(&["prove", "--format", "json", "--arch", &target.arch.to_string(), &case]).json();
        assert!(["unknown", "refuted"].contains(&results(&report)["reduced"]), "{}: {report:#}", entry.name);
        tried += 1;
    }
    assert!(tried >= 15, "{tried}");
}

#[test]
fn a_program_that_is_already_built_is_refused() {
    let done = Workspace::new("").cuvet(&["prove", "/bin/true"]);
    assert!(done.status == 2 && done.stderr.contains("name source files or a PTX file"), "{done:?}");
}
