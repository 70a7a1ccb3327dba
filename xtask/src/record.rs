//! Runs the conformance programs on a real GPU and stores what they print.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use crate::workspace_root;

const MUFU: &str = "crates/cuvet-ir/tests/mufu";
const FORMS: &str = "crates/cuvet-sass/tests/forms";
const PROGRAMS: &str = "tests/programs";
const SECONDS_PER_RUN: &str = "120";

/// A program that has been built, and the file that its output goes to.
struct Recorder {
    command: Vec<PathBuf>,
    recording: PathBuf,
}

/// Records everything whose path contains one of `filters`, or all if there are none.
pub(crate) fn record(filters: &[String]) -> Result<()> {
    let (root, scratch) = (workspace_root(), tempfile::tempdir()?);
    require_sm_90()?;
    let mut subjects = vec![PathBuf::from(MUFU), PathBuf::from(FORMS)];
    for topic in fs::read_dir(root.join(PROGRAMS))? {
        for file in fs::read_dir(topic?.path()).into_iter().flatten() {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "cu") {
                subjects.push(path.strip_prefix(&root)?.into());
            }
        }
    }
    subjects.retain(|path| filters.is_empty() || filters.iter().any(|part| path.to_string_lossy().contains(part)));
    ensure!(!subjects.is_empty(), "nothing to record matches {}", filters.join(" or "));
    subjects.sort();

    let build_one = |(index, subject): (usize, &PathBuf)| build(subject, &scratch.path().join(index.to_string()));
    let recorders: Vec<Recorder> = subjects.par_iter().enumerate().map(build_one).collect::<Result<_>>()?;
    for (subject, recorder) in subjects.iter().zip(recorders) {
        let printed = run(&recorder.command).with_context(|| format!("cannot record {}", subject.display()))?;
        let is_same = fs::read(&recorder.recording).is_ok_and(|old| old == printed);
        println!("{} {}", if is_same { "same   " } else { "changed" }, subject.display());
        fs::write(&recorder.recording, printed)?;
    }
    Ok(())
}

fn require_sm_90() -> Result<()> {
    let query = Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]).output();
    let output = query.context("recording needs an sm_90 GPU, and nvidia-smi did not start")?;
    let found = String::from_utf8_lossy(&output.stdout);
    ensure!(found.lines().next() == Some("9.0"), "recording needs an sm_90 GPU, and nvidia-smi says: {}", found.trim());
    Ok(())
}

/// The words of a program's `// name: ...` line.
pub(crate) fn setting(source: &Path, name: &str) -> Result<Vec<String>> {
    let text = fs::read_to_string(source).with_context(|| format!("cannot read {}", source.display()))?;
    let mut comments = text.lines().map_while(|line| line.strip_prefix("// "));
    let words = comments.find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default();
    Ok(words.split_whitespace().map(String::from).collect())
}

fn build(subject: &Path, executable: &Path) -> Result<Recorder> {
    let source = workspace_root().join(subject);
    let mut command = vec![executable.to_owned()];
    if source.is_file() {
        nvcc(&source, &setting(&source, "flags")?, executable)?;
        return Ok(Recorder { command, recording: source.with_extension("expected") });
    }
    let (cubin, recording, is_mufu) = (executable.with_extension("cubin"), source.join("sm_90.txt"), subject == MUFU);
    nvcc(&source.join(if is_mufu { "sweep.cu" } else { "host.ptx" }), &["-cubin".into()], &cubin)?;
    nvcc(&source.join("record.cpp"), &["-lcuda".into()], executable)?;
    command.push(cubin);
    if !is_mufu {
        command.extend([source.join("operands.txt"), recording.clone()]);
    }
    Ok(Recorder { command, recording })
}

fn nvcc(source: &Path, flags: &[String], output: &Path) -> Result<()> {
    let names_target = flags.iter().any(|flag| flag.starts_with("-gencode") || flag.starts_with("-arch"));
    let mut command = Command::new("nvcc");
    command.args((!names_target).then_some("-arch=sm_90")).arg(source).args(flags).arg("-o").arg(output);
    let built = command.output().context("recording needs nvcc 13.0 on the PATH")?;
    ensure!(built.status.success(), "nvcc rejects {}:\n{}", source.display(), String::from_utf8_lossy(&built.stderr));
    Ok(())
}

/// What it prints, if it succeeds and prints the same twice.
fn run(command: &[PathBuf]) -> Result<Vec<u8>> {
    let once = || -> Result<Vec<u8>> {
        let output = Command::new("timeout").arg(SECONDS_PER_RUN).args(command).stdin(Stdio::null()).output()?;
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(124) => bail!("it ran for over {SECONDS_PER_RUN} seconds"),
            _ => bail!("it ended with {}:\n{}", output.status, String::from_utf8_lossy(&output.stderr)),
        }
    };
    let printed = once()?;
    ensure!(printed == once()?, "it prints something else each time");
    Ok(printed)
}
