//! The slow tier: Thrust, CUB, CUTLASS and Kokkos under a built cuvet.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use cuvet_toolchain::Home;
use serde_json::Value;

use crate::third_party::{cutlass, kokkos};

/// At most this share of the kernels may have a launch that was not checked.
const MAX_INCONCLUSIVE: f64 = 0.02;

#[derive(Clone, Copy)]
enum Expect {
    /// The program's own checks hold at this level.
    Passes(&'static str),
    Verdict(&'static str),
    /// To no more than this many PTX instructions.
    Reduces(u64),
}

const CLEAN_AT_BOTH_LEVELS: &[Expect] = &[Expect::Passes("ptx"), Expect::Passes("sass"), Expect::Verdict("clean")];
const BOTH_LEVELS: &[Expect] = &[Expect::Passes("ptx"), Expect::Passes("sass")];

/// Each program under `tests/real-world`, with its toolchain.
const CASES: &[(&str, &str, &[Expect])] = &[
    ("thrust_streaming", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("thrust_ordering", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cub_device", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cub_block", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cutlass/products", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("kokkos/units_basics", "nvcc@12.4", BOTH_LEVELS),
    ("kokkos/units_patterns", "nvcc@12.4", BOTH_LEVELS),
    ("kokkos/clamp", "nvcc@12.4", &[Expect::Verdict("clean")]),
    ("kokkos/clamp", "nvcc@12.6", &[Expect::Verdict("ptxas"), Expect::Reduces(20)]),
];

/// Runs the cases whose name and toolchain contain one of `filters`, or all of them.
pub(crate) fn run(cuvet: &Path, filters: &[String]) -> Result<()> {
    ensure!(cuvet.is_file(), "there is no {}; build it, or name another with --cuvet", cuvet.display());
    let (mut tried, mut failed, mut kernels) = (0, 0, BTreeMap::new());
    for &(name, toolchain, expectations) in CASES {
        if !filters.is_empty() && !filters.iter().any(|filter| format!("{name} on {toolchain}").contains(filter)) {
            continue;
        }
        let inputs = inputs(name)?;
        for &expect in expectations {
            let folder = tempfile::tempdir()?;
            let out = format!("--out={}", folder.path().display());
            let (label, action) = match expect {
                Expect::Passes(level) => (level, ["run", "--level", level]),
                Expect::Verdict(verdict) => (verdict, ["check", "--format", "json"]),
                Expect::Reduces(_) => ("reduce", ["reduce", "--format=json", &out]),
            };
            let (start, before) = (Instant::now(), cuvet_fuzz::Usage::so_far().tools);
            let output = Command::new(cuvet).args(action).args(["--with", toolchain]).args(&inputs).output()?;
            let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
            let holds = match expect {
                Expect::Passes(_) => output.status.success(),
                Expect::Verdict(verdict) => report["verdict"] == verdict,
                Expect::Reduces(most) => report["instructions"].as_u64().is_some_and(|count| count <= most),
            };
            for (symbol, launches) in report["kernels"].as_object().into_iter().flatten() {
                *kernels.entry(symbol.clone()).or_insert(false) |= launches["inconclusive"] != 0;
            }
            let mark = if holds { "ok" } else { "FAILED" };
            let cpu = cuvet_fuzz::Usage::so_far().tools - before;
            println!("{mark:6} {name} on {toolchain}, {label} ({:.0?}, {cpu:.0} s of CPU time)", start.elapsed());
            if !holds {
                println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            }
            tried += 1;
            failed += usize::from(!holds);
        }
    }
    ensure!(tried > 0, "no case's name contains any of {filters:?}");
    let inconclusive = kernels.values().filter(|&&is_inconclusive| is_inconclusive).count();
    println!("{} distinct kernels were checked, and {inconclusive} of them are inconclusive", kernels.len());
    ensure!(failed == 0, "{failed} of {tried} runs failed");
    ensure!(inconclusive as f64 <= MAX_INCONCLUSIVE * kernels.len() as f64, "too many kernels are inconclusive");
    Ok(())
}

/// The sources and options that build a case.
fn inputs(name: &str) -> Result<Vec<OsString>> {
    let folder = crate::workspace_root().canonicalize()?.join("tests/real-world");
    let mut inputs = vec![folder.join(name).with_extension("cu").into()];
    if name.starts_with("cutlass/") {
        let cutlass = cutlass(&Home::from_env()?)?;
        inputs.extend(
            ["include", "tools/util/include"].into_iter().flat_map(|part| ["-I".into(), cutlass.join(part).into()]),
        );
        inputs.push("--flags=-std=c++17 --expt-relaxed-constexpr -DNDEBUG".into());
    }
    if !name.starts_with("kokkos/") {
        return Ok(inputs);
    }
    let kokkos = kokkos(&Home::from_env()?)?;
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
