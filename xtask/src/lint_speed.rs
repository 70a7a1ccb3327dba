//! The wall time of `cuvet lint` on a file, as a share of clang-tidy's on the same file with the same flags.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use cuvet_toolchain::{Home, Package};

const SAMPLES: &[&str] = &["crates/cuvet-lint/tests/cases/threads.cu", "crates/cuvet-lint/tests/cases/pointers.cu"];
const ROUNDS: usize = 3;
const LARGEST_SHARE: f64 = 0.5;

pub(crate) fn run(cuvet: &Path, mut files: Vec<PathBuf>) -> Result<()> {
    if files.is_empty() {
        files.extend(SAMPLES.iter().map(|sample| crate::workspace_root().join(sample)));
    }
    let tidy = Package::named("clang-tidy")?.install(&Home::from_env()?)?.join("bin/clang-tidy");
    let (database, mut worst) = (tempfile::tempdir()?, 0.0_f64);
    for file in files {
        let exported =
            Command::new(cuvet).arg("lint").arg(&file).arg("--export-database").arg(database.path()).output()?;
        ensure!(exported.status.success(), "{}", String::from_utf8_lossy(&exported.stderr));
        // The best round is one with warm caches.
        let (mut ours, mut theirs) = (f64::MAX, f64::MAX);
        for _ in 0..ROUNDS {
            ours = ours.min(seconds(Command::new(cuvet).arg("lint").arg(&file), &[0, 1])?);
            let mut command = Command::new(&tidy);
            theirs = theirs.min(seconds(
                command.arg("--checks=clang-analyzer-*").arg("-p").arg(database.path()).arg(&file),
                &[0],
            )?);
        }
        println!("{}: lint {ours:.2} s, clang-tidy {theirs:.2} s, share {:.2}", file.display(), ours / theirs);
        worst = worst.max(ours / theirs);
    }
    ensure!(worst <= LARGEST_SHARE, "a share of {worst:.2} is over {LARGEST_SHARE}");
    Ok(())
}

fn seconds(command: &mut Command, statuses: &[i32]) -> Result<f64> {
    let start = Instant::now();
    let output = command.output()?;
    ensure!(output.status.code().is_some_and(|code| statuses.contains(&code)), "{command:?} failed: {output:?}");
    Ok(start.elapsed().as_secs_f64())
}
