//! `cuvet run`

use std::fs::{self, File};

use crate::workspace::{Workspace, finish, repository_file};

#[test]
fn streams_arguments_and_status_are_the_programs() {
    let workspace = Workspace::new(
        r#"#include <cstdio>
        __global__ void echo(int value) { printf("%d\n", 2 * value); }
        int main(int, char **argv) {
          int value = 0;
          scanf("%d", &value);
          echo<<<1, 1>>>(value);
          cudaDeviceSynchronize();
          fputs(argv[1], stderr);
          return 7;
        }"#,
    );
    fs::write(workspace.path("input"), "21").unwrap();
    let mut command = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
    let done =
        finish(command.args(["run", "main.cu", "--", "--word"]).stdin(File::open(workspace.path("input")).unwrap()));
    assert_eq!((done.status, &*done.stdout, &*done.stderr), (7, "42\n", "--word"));
}

#[test]
fn each_level_gives_its_own_result_with_every_instruction_set() {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu"));
    for simd in cuvet_engine::Simd::available() {
        for (level, printed) in [("ptx", "in last bin: 0\n"), ("sass", "in last bin: 10\n")] {
            let mut command = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
            assert_eq!(
                finish(command.args(["run", "--level", level, "main.cu"]).env("CUVET_SIMD", simd.name())).stdout,
                printed
            );
        }
    }
}

#[test]
fn what_cannot_be_run_has_its_own_status() {
    let workspace = Workspace::new("");
    for arguments in
        [&["run", "absent.cu"][..], &["run", "--level", "gpu", "main.cu"], &["run"], &["run", "--", "./absent"]]
    {
        let done = workspace.cuvet(arguments);
        assert!(done.status == 125 && done.stdout.is_empty() && done.stderr.contains("error"), "{done:?}");
    }
}

#[test]
fn a_launch_that_cuvet_cannot_run_fails_once_and_the_program_can_go_on() {
    let workspace = Workspace::new(
        r#"#include <cstdio>
        __global__ void lacking() { int count; asm volatile("mov.u32 %0, %%pm3;" : "=r"(count)); printf("%d", count); }
        __global__ void plain() { printf("ran\n"); }
        int main() {
          lacking<<<1, 128>>>();
          puts(cudaGetErrorName(cudaDeviceSynchronize()));
          plain<<<1, 1>>>();
          puts(cudaGetErrorName(cudaDeviceSynchronize()));
        }"#,
    );
    let done = workspace.cuvet(&["run", "main.cu"]);
    assert_eq!((done.status, &*done.stdout), (125, "cudaErrorNotSupported\nran\ncudaSuccess\n"), "{done:?}");
}

#[test]
fn only_an_overrun_that_a_gpu_would_notice_loses_the_device() {
    let workspace = Workspace::new(
        r#"#include <cstdio>
        __global__ void poke(int *words, int index) { words[index] = 1; }
        int main() {
          int *words;
          cudaMalloc(&words, 40);
          for (int index : {10, 0, 1 << 30, 0}) {
            poke<<<1, 1>>>(words, index);
            printf("%d ", cudaDeviceSynchronize());
          }
        }"#,
    );
    let done = workspace.cuvet(&["run", "main.cu"]);
    assert!(done.stdout == "700 0 700 700 " && done.stderr.contains("out of bounds"), "{done:?}");
}
