//! Runs cargo-fuzz on cuvet's own readers, from their samples.

use std::process::Command;

use anyhow::{Result, ensure};

pub(crate) fn run(seconds: u32) -> Result<()> {
    let root = crate::workspace_root().canonicalize()?;
    let corpus = root.join("target/reader-corpus");
    let seed = ["run", "--package", "cuvet-readers", "--example", "corpus"];
    crate::succeed_aloud(Command::new(env!("CARGO")).current_dir(&root).args(seed).arg(&corpus))?;
    let mut cargo = Command::new(env!("CARGO"));
    // The readers are safe Rust, so they need no sanitizer, and with none the stable compiler will do.
    cargo.current_dir(root).args(["fuzz", "run", "--sanitizer", "none", "--features", "libfuzzer-sys"]);
    cargo.args(["--debug-assertions", "--codegen-units", "16", "--target-dir", "target/fuzz", "read"]).arg(corpus);
    cargo.args(["--", "-timeout=5", "-malloc_limit_mb=512", "-max_len=40000", &format!("-max_total_time={seconds}")]);
    ensure!(cargo.status()?.success(), "an input in fuzz/artifacts fails, or cargo-fuzz is not installed");
    Ok(())
}
