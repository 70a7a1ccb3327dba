//! Holds the SASS of each architecture against the PTX level, over whole programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{cuda_files, workspace_root};

/// The one that has been held against hardware.
const REFERENCE: &str = "sm_90";
const COULD_NOT_START: i32 = 2;

/// What `cuvet check` holds against the program, or `None` if it does not build for this architecture.
fn complaints(cuvet: &Path, program: &Path, arch: &str) -> Result<Option<Vec<String>>> {
    let text = fs::read_to_string(program)?;
    let flags = text.lines().find_map(|line| line.strip_prefix("// flags: ")).map(|flags| format!("--flags={flags}"));
    let mut command = Command::new(cuvet);
    command.args(["check", "--with", "nvcc@13.0", "--format", "json", "--arch", arch]).args(flags).arg(program);
    let done = command.stderr(Stdio::null()).output().with_context(|| format!("cannot run {}", cuvet.display()))?;
    if done.status.code() == Some(COULD_NOT_START) {
        return Ok(None);
    }
    let Ok(report) = serde_json::from_slice::<Value>(&done.stdout) else {
        return Ok(Some(vec![format!("no report ({})", done.status)]));
    };
    let items = |name: &str| report[name].as_array().into_iter().flatten();
    let words = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let errors = items("findings").filter(|finding| finding["severity"] == "error").map(|finding| {
        let message = words(&finding["message"]);
        // The message of a compiler's fault names the kernel, and the others may name the GPU's limits.
        let subject = if finding["rule"] == "wrong-code" { message.split('`').nth(1) } else { None };
        format!("{} {} {}", words(&finding["stage"]), words(&finding["rule"]), subject.unwrap_or_default())
    });
    let gaps = items("unchecked").map(|gap| format!("unchecked: {}: {}", words(&gap["what"]), words(&gap["why"])));
    Ok(Some(errors.chain(gaps).collect()))
}

/// Fails if a program gets an error or a gap that it does not get on sm_90.
pub(crate) fn sweep(cuvet: &Path, mut architectures: Vec<String>, mut paths: Vec<PathBuf>) -> Result<()> {
    if architectures.is_empty() {
        architectures = cuvet_device::Gpu::all().iter().map(|gpu| format!("sm_{}", gpu.sm)).collect();
    }
    if paths.is_empty() {
        paths.push(workspace_root().join("tests/programs"));
    }
    let mut programs = Vec::new();
    for path in paths {
        programs.extend(if path.is_dir() { cuda_files(&path)? } else { vec![path] });
    }
    ensure!(!programs.is_empty(), "there is no .cu file to check");
    let mut failures = 0;
    for arch in &architectures {
        let (mut built, mut clean, mut alike) = (0, 0, 0);
        for program in &programs {
            let Some(mut found) = complaints(cuvet, program, arch)? else { continue };
            built += 1;
            if found.is_empty() {
                clean += 1;
                continue;
            }
            let on_reference = complaints(cuvet, program, REFERENCE)?.unwrap_or_default();
            found.retain(|complaint| !on_reference.contains(complaint));
            alike += usize::from(found.is_empty());
            found.iter().for_each(|complaint| println!("{arch} {}: {complaint}", program.display()));
        }
        let others = built - clean - alike;
        println!("{arch}: {built} of {} build; {clean} clean, {alike} as on {REFERENCE}, {others} not", programs.len());
        failures += others;
    }
    ensure!(failures == 0, "{failures} runs differ from those on {REFERENCE}");
    Ok(())
}
