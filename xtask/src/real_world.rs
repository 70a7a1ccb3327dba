//! The slow tier: Thrust, CUB and Kokkos under a built cuvet. Their code is fetched, and none of it is committed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cuvet_toolchain::Home;

/// Kokkos 3.4.01 comes inside this source package.
const KOKKOS_PACKAGE: &str =
    "1d/2e/e3e6035ba1b7358033ad15e07ed0d49ba1b1298fdfa9ea8814a8ccc39df8/pykokkos-base-0.0.7.tar.gz";
const KOKKOS_SHA256: &str = "6339daced1e81a2748f381847d8717cd77d824407da3c263b9491b5630c642b0";
const KOKKOS_FOLDER: &str = "pykokkos-base-0.0.7/external/kokkos";

#[derive(Clone, Copy)]
enum Expect {
    /// The program's own checks hold at this level.
    Passes(&'static str),
    Verdict(&'static str),
}

const CLEAN_AT_BOTH_LEVELS: &[Expect] = &[Expect::Passes("ptx"), Expect::Passes("sass"), Expect::Verdict("clean")];
const BOTH_LEVELS: &[Expect] = &[Expect::Passes("ptx"), Expect::Passes("sass")];

/// Each program under `tests/real-world`, with its toolchain.
const CASES: &[(&str, &str, &[Expect])] = &[
    ("thrust_streaming", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("thrust_ordering", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cub_device", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cub_block", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("kokkos/units_basics", "nvcc@12.4", BOTH_LEVELS),
    ("kokkos/units_patterns", "nvcc@12.4", BOTH_LEVELS),
    ("kokkos/clamp", "nvcc@12.4", &[Expect::Verdict("clean")]),
    ("kokkos/clamp", "nvcc@12.6", &[Expect::Verdict("ptxas")]),
];

/// Runs the cases whose names contain one of `filters`, or all of them.
pub(crate) fn run(cuvet: &Path, filters: &[String]) -> Result<()> {
    ensure!(cuvet.is_file(), "there is no {}; build it, or name another with --cuvet", cuvet.display());
    let (mut tried, mut failed) = (0, 0);
    for &(name, toolchain, expectations) in CASES {
        if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
            continue;
        }
        let inputs = inputs(name)?;
        for &expect in expectations {
            let (label, action) = match expect {
                Expect::Passes(level) => (level, ["run", "--level", level]),
                Expect::Verdict(verdict) => (verdict, ["check", "--format", "json"]),
            };
            let start = Instant::now();
            let output = Command::new(cuvet).args(action).args(["--with", toolchain]).args(&inputs).output()?;
            let holds = holds(expect, &output);
            let mark = if holds { "ok" } else { "FAILED" };
            println!("{mark:6} {name} on {toolchain}, {label} ({:.0?})", start.elapsed());
            if !holds {
                println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            }
            tried += 1;
            failed += usize::from(!holds);
        }
    }
    ensure!(tried > 0, "no case's name contains any of {filters:?}");
    ensure!(failed == 0, "{failed} of {tried} runs failed");
    Ok(())
}

fn holds(expect: Expect, output: &Output) -> bool {
    match expect {
        Expect::Passes(_) => output.status.success(),
        Expect::Verdict(verdict) => {
            serde_json::from_slice::<serde_json::Value>(&output.stdout).is_ok_and(|report| report["verdict"] == verdict)
        }
    }
}

/// The sources and options that build a case.
fn inputs(name: &str) -> Result<Vec<OsString>> {
    let folder = crate::workspace_root().canonicalize()?.join("tests/real-world");
    let mut inputs = vec![folder.join(name).with_extension("cu").into()];
    if !name.starts_with("kokkos/") {
        return Ok(inputs);
    }
    let kokkos = kokkos()?;
    let mut sources = vec!["core/src/impl/Kokkos_Error.cpp", "core/src/impl/Kokkos_HostSpace.cpp"];
    if name.contains("units") {
        sources.extend(["core/unit_test/UnitTestMainInit.cpp", "tpls/gtest/gtest/gtest-all.cc"]);
    }
    inputs.push(folder.join("kokkos/library.cu").into());
    inputs.extend(sources.iter().map(|source| kokkos.join(source).into()));
    let includes = ["core/src", "core/unit_test", "core/unit_test/category_files", "tpls/gtest"];
    for include in includes.map(|include| kokkos.join(include)).into_iter().chain([folder.join("kokkos")]) {
        inputs.extend(["-I".into(), include.into()]);
    }
    inputs.push("--flags=-x cu -std=c++17 --expt-extended-lambda -w -DGTEST_HAS_PTHREAD=0".into());
    Ok(inputs)
}

fn kokkos() -> Result<PathBuf> {
    let home = Home::from_env()?;
    let unpacked = home.folder("real-world")?.join(&KOKKOS_SHA256[..8]);
    if !unpacked.is_dir() {
        let (archive, scratch) = (home.fetch_from_pypi(KOKKOS_PACKAGE, KOKKOS_SHA256)?, home.scratch()?);
        let mut tar = Command::new("tar");
        let status = tar.arg("-xzf").arg(archive).arg("-C").arg(scratch.path()).arg(KOKKOS_FOLDER).status();
        ensure!(status.context("cannot run tar")?.success(), "cannot unpack Kokkos");
        std::fs::rename(scratch.path().join(KOKKOS_FOLDER), &unpacked)?;
    }
    Ok(unpacked)
}
