//! `cuvet check` on kernels with no program.

use crate::workspace::{Workspace, repository_file};

fn without_main(path: &str) -> Workspace {
    Workspace::new(repository_file(path).split("int main(").next().unwrap())
}

#[test]
fn a_fault_is_found_in_a_ptx_file_and_can_be_replayed() {
    let workspace = without_main("examples/clamp_compare.cu");
    let nvcc = workspace.toolkit().join("bin/nvcc");
    assert!(workspace.command(nvcc).args(["-arch=sm_90", "-ptx", "main.cu"]).status().unwrap().success());
    let report = workspace.cuvet(&["check", "--format", "json", "main.ptx"]).json();
    assert_eq!(
        (&report["verdict"], &report["findings"][0]["locations"][0]["file"]),
        (&"ptxas".into(), &"main.ptx".into())
    );
    let last_note = report["findings"][0]["notes"].as_array().unwrap().last().unwrap().as_str().unwrap();
    let saved = last_note.split_once("--replay ").unwrap().1;
    assert_eq!(workspace.cuvet(&["check", "--replay", saved, "main.cu"]).status, 1);
    assert_eq!(workspace.cuvet(&["check", "--replay", saved, "--with", "nvcc@12.4", "main.cu"]).status, 0);
}

#[test]
fn kernels_with_preconditions_are_clean_and_their_branches_are_reached() {
    let workspace = Workspace::new(
        "struct Rows { const float *const *rows; int width; };
        __global__ void gather(Rows table, const int *pick, float *out, int count) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < count) out[i] = table.rows[pick[i]][table.width / 2] * 3;
        }
        __global__ void transpose(const int *in, int *out, int width) {
          __shared__ int tile[16][16];
          tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * width + threadIdx.x] / width;
          __syncthreads();
          out[threadIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
        }
        __global__ void needle(int key, int *out) { if (key == 0x5eed1234) out[threadIdx.x] = 1; }",
    );
    let done = workspace.cuvet(&["check", "main.cu"]);
    assert_eq!(done.status, 0, "{done:?}");
    let needle = done.stdout.lines().find(|line| line.contains("`needle` ran on")).unwrap();
    assert!(needle.contains("took 2 of its 2"), "{needle}");
}

#[test]
fn what_misbehaves_on_every_input_is_a_finding() {
    let workspace = Workspace::new("__global__ void bump(float *v) { unsigned slot = 0; v[slot] += 1 / slot; }");
    let report = workspace.cuvet(&["check", "--format", "json", "main.cu"]).json();
    assert!(
        report["findings"].as_array().unwrap().iter().any(|finding| finding["rule"] == "division-by-zero"),
        "{report:#}"
    );
    assert_eq!(workspace.cuvet(&["check", "--kernel", "other", "main.cu"]).status, 3);
}

#[test]
fn a_tiled_kernel_gets_round_sizes_all_the_shared_memory_and_the_gpu_that_its_ptx_needs() {
    let workspace = Workspace::new(
        "__global__ void rows(const float *in, float4 *out, int pitch, int other_pitch, int start) {
          extern __shared__ float4 tile[];
          tile[6000 + threadIdx.x] = *(const float4 *)(in + pitch * threadIdx.x + 3 * other_pitch + start);
          __syncthreads();
          out[threadIdx.x] = tile[6000];
        }",
    );
    let nvcc = workspace.toolkit().join("bin/nvcc");
    assert!(workspace.command(nvcc).args(["-arch=sm_120a", "-ptx", "main.cu"]).status().unwrap().success());
    let report = workspace.cuvet(&["check", "--format", "json", "main.ptx"]).json();
    assert_eq!((&report["verdict"], &report["architectures"][0]["name"]), (&"clean".into(), &"sm_120".into()));
    assert!(report["launches"]["checked"].as_u64().unwrap() >= 6, "{report}");
}
