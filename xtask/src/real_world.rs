//! The slow tier: Thrust, CUB, libcu++, CUTLASS and Kokkos under a built cuvet.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cuvet_host::Libraries;
use cuvet_toolchain::{Build, BuildRequest, Home, Toolchain, split_flags};
use serde_json::Value;

use crate::third_party::{cutlass, kokkos};

/// At most this share of the kernels may have a launch that was not checked.
const MAX_INCONCLUSIVE: f64 = 0.02;

#[derive(Clone, Copy)]
enum Expect {
    /// The program's own checks hold at this level, and it prints the recording beside it, if there is one.
    Passes(&'static str),
    Verdict(&'static str),
    /// The executable alone, which has no line tables in its device code.
    CleanWithoutSources,
    /// To no more than this many PTX instructions.
    Reduces(u64),
}

const CLEAN_AT_BOTH_LEVELS: &[Expect] =
    &[Expect::Passes("ptx"), Expect::Passes("sass"), Expect::Verdict("clean"), Expect::CleanWithoutSources];
const BOTH_LEVELS: &[Expect] = &[Expect::Passes("ptx"), Expect::Passes("sass")];

/// Each program under `tests/real-world`, with its toolchain.
const CASES: &[(&str, &str, &[Expect])] = &[
    ("thrust_streaming", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("thrust_ordering", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cub_device", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cub_block", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("libcudacxx", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cutlass/products", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cutlass/hopper", "nvcc@13.0", CLEAN_AT_BOTH_LEVELS),
    ("cutlass/hopper_hasty", "nvcc@13.0", &[Expect::Verdict("source")]),
    ("kokkos/units_basics", "nvcc@12.4", BOTH_LEVELS),
    ("kokkos/units_patterns", "nvcc@12.4", BOTH_LEVELS),
    ("kokkos/clamp", "nvcc@12.4", &[Expect::Verdict("clean"), Expect::CleanWithoutSources]),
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
        let request = request(name)?;
        let recording = std::fs::read(request.sources[0].with_extension("expected")).ok();
        for &expect in expectations {
            let folder = tempfile::tempdir()?;
            let out = format!("--out={}", folder.path().display());
            let (label, action) = match expect {
                Expect::Passes(level) => (level, ["run", "--level", level]),
                Expect::Verdict(verdict) => (verdict, ["check", "--format", "json"]),
                Expect::CleanWithoutSources => ("clean with no sources", ["check", "--format", "json"]),
                Expect::Reduces(_) => ("reduce", ["reduce", "--format=json", &out]),
            };
            let (start, before) = (Instant::now(), cuvet_fuzz::Usage::so_far().tools);
            let is_bare = matches!(expect, Expect::CleanWithoutSources);
            let inputs = if is_bare { vec![executable(&request, toolchain)?] } else { arguments(&request) };
            let output = Command::new(cuvet).args(action).args(["--with", toolchain]).args(&inputs).output()?;
            let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
            let holds = match expect {
                Expect::Passes(_) => {
                    output.status.success() && recording.as_ref().is_none_or(|text| *text == output.stdout)
                }
                Expect::Verdict(verdict) => report["verdict"] == verdict,
                Expect::CleanWithoutSources => report["verdict"] == "clean",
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

fn executable(request: &BuildRequest, toolchain: &str) -> Result<OsString> {
    let home = Home::from_env()?;
    let toolchain = Toolchain::resolve(&home, Some(toolchain))?;
    let stubs = Libraries::install(&home.folder("guest")?)?.stubs(toolchain.cuda_major()).context("no runtime")?;
    Ok(Build::new(&toolchain, request)?.program(&stubs)?.path.into())
}

/// For cuvet's command line.
fn arguments(request: &BuildRequest) -> Vec<OsString> {
    let includes = request.include_dirs.iter().flat_map(|folder| ["-I".into(), folder.into()]);
    let flags = format!("--flags={}", request.flags.join(" "));
    request.sources.iter().map(OsString::from).chain(includes).chain([flags.into()]).collect()
}

/// The sources and options that build a case.
pub(crate) fn request(name: &str) -> Result<BuildRequest> {
    let folder = crate::workspace_root().canonicalize()?.join("tests/real-world");
    let mut request = BuildRequest { sources: vec![folder.join(name).with_extension("cu")], ..BuildRequest::default() };
    if name.starts_with("cutlass/") {
        let cutlass = cutlass(&Home::from_env()?)?;
        request.include_dirs = ["include", "tools/util/include"].map(|part| cutlass.join(part)).into();
        request.flags = split_flags("-std=c++17 --expt-relaxed-constexpr -DNDEBUG")?;
    }
    if name.starts_with("cutlass/hopper") {
        request.flags.extend(split_flags("-gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda")?);
    }
    if !name.starts_with("kokkos/") {
        return Ok(request);
    }
    let kokkos = kokkos(&Home::from_env()?)?;
    let mut sources = vec!["core/src/impl/Kokkos_Error.cpp", "core/src/impl/Kokkos_HostSpace.cpp"];
    if name.contains("units") {
        sources.extend(["core/unit_test/UnitTestMainInit.cpp", "tpls/gtest/gtest/gtest-all.cc"]);
    }
    request.sources.push(folder.join("kokkos/library.cu"));
    request.sources.extend(sources.iter().map(|source| kokkos.join(source)));
    let includes = ["core/src", "core/unit_test", "core/unit_test/category_files", "tpls/gtest"];
    request.include_dirs = includes.iter().map(|include| kokkos.join(include)).chain([folder.join("kokkos")]).collect();
    request.flags = split_flags("-x cu -std=c++17 --expt-extended-lambda -w -DGTEST_HAS_PTHREAD=0")?;
    Ok(request)
}
