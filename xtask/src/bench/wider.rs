//! Programs unlike the eight, to show cliffs. Each times plain C++ too, and fails if the two results differ.

use anyhow::Result;

use super::timing::{Bench, PLAIN_FLAGS, PTX, REPEATS, SANITIZE, SASS, figure, succeed, table};

/// A title, a program in `bench/wider`, and its arguments.
const PROGRAMS: [(&str, &str, &[&str]); 7] = [
    ("Thrust sort", "thrust_sort", &[]),
    ("CUB scan", "cub_scan", &[]),
    ("doubles", "doubles", &[]),
    ("f16 tensor-core GEMM", "tensor_gemm", &[]),
    ("stencil in 32 × 8 blocks", "shapes", &["32", "8", "1"]),
    ("stencil in 100 × 1 blocks", "shapes", &["100", "1", "1"]),
    ("stencil in 8 × 8 × 4 blocks", "shapes", &["8", "8", "4"]),
];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let flags = format!("--flags=-Xcompiler={}", PLAIN_FLAGS.join(","));
    let ratios = |program: &str, arguments: &[&str]| {
        let (mut plain, mut times) = (f64::MAX, [f64::MAX; 3]);
        for (mode, time) in [PTX, SASS, SANITIZE].into_iter().zip(&mut times) {
            for _ in 0..REPEATS {
                let output =
                    succeed(bench.cuvet(mode, format!("wider/{program}")).args([&flags, "--"]).args(arguments))?;
                *time = time.min(figure(&output, "kernel_seconds")?);
                plain = plain.min(figure(&output, "plain_seconds")?);
            }
        }
        Ok(vec![times[0] / plain, times[1] / plain, times[2] / times[0]])
    };
    let rows = PROGRAMS.into_iter().map(|(title, program, arguments)| (title, ratios(program, arguments)));
    table(&["ptx / C++", "sass / C++", "sanitize / ptx"], rows)
}

/// The time of a `wgmma` over that of the `mma` instructions which make the same sums.
pub(super) fn products(bench: &Bench) -> Result<()> {
    let best = |mode, instruction: &str| {
        let arguments = ["--flags=-gencode=arch=compute_90a,code=[sm_90a,compute_90a]", "--", instruction];
        let time = |_| figure(&succeed(bench.cuvet(mode, "wider/products").args(arguments))?, "kernel_seconds");
        (0..REPEATS).map(time).try_fold(f64::MAX, |best, time| time.map(|time| best.min(time)))
    };
    let ratios = [PTX, SASS, SANITIZE].into_iter().map(|mode| Ok(best(mode, "wgmma")? / best(mode, "mma")?)).collect();
    table(&["ptx", "sass", "sanitize"], [("wgmma / mma", ratios)].into_iter())
}
