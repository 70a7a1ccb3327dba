//! What a user waits for beside the kernels: builds, and the cost of each launch.

use std::fs;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use cuvet_toolchain::{Home, Toolchain};

use super::timing::{Bench, CHECK, PTX, REPEATS, TOOLCHAIN, best, timed};

pub(super) fn run(bench: &Bench) -> Result<()> {
    small_file(bench)?;
    let seconds = |mode: &[&str], arguments: &[&str]| {
        best(bench.cuvet(mode, "launches").arg("--").args(arguments), "").map(|time| time.kernel)
    };
    println!("`run` makes {:.0} empty launches a second", 200_000.0 / seconds(PTX, &["200000"])?);
    for (name, mode) in [("run", PTX), ("check", CHECK)] {
        let ratio = seconds(mode, &["20000", "4000"])? / seconds(mode, &["20000", "4"])?;
        println!("under `{name}`, a small launch costs {ratio:.2} times as much with 4 GB allocated as with 4 MB");
    }
    Ok(())
}

fn small_file(bench: &Bench) -> Result<()> {
    let toolchain = Toolchain::resolve(&Home::from_env()?, Some(TOOLCHAIN))?;
    let (text, source) = (fs::read_to_string(bench.folder.join("small.cu"))?, bench.scratch.path().join("small.cu"));
    let (mut build, mut cold, mut warm) = (f64::MAX, f64::MAX, f64::MAX);
    for _ in 0..REPEATS {
        // A kernel with a new name misses every cache.
        let name = format!("scale_{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos());
        fs::write(&source, text.replace("scale", &name))?;
        let mut nvcc = Command::new(toolchain.compiler_path());
        nvcc.args(toolchain.base_arguments()).arg("-arch=sm_90").arg(&source).arg("-o").arg(source.with_extension(""));
        build = build.min(timed(&mut nvcc)?.1);
        cold = cold.min(timed(&mut bench.cuvet(&["check"], &source))?.1);
        warm = warm.min(timed(&mut bench.cuvet(&["check"], &source))?.1);
    }
    println!("`check` on a small file takes {:.2} times one build by nvcc", cold / build);
    println!("with nothing changed it takes {:.2} times that build, or {warm:.2} s", warm / build);
    Ok(())
}
