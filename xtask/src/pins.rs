//! Asks the registries' own solvers which files make up each toolchain, so that cuvet needs no solver.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const PINS_FILE: &str = "crates/cuvet-toolchain/pins.tsv";
const HEADER: &str = "# format 1; written by `cargo xtask pins`\n# package\tregistry\tpath\tsha256\n";

/// The compiler, its headers, and the runtime that a build for a real GPU links.
const NVCC_PARTS: &[&str] = &[
    "cuda-nvcc-tools",
    "cuda-nvvm-tools",
    "cuda-nvvm-impl",
    "cuda-crt-tools",
    "cuda-crt-dev_linux-64",
    "cuda-cudart-dev_linux-64",
    "cuda-cudart_linux-64",
    "cuda-cudart-static_linux-64",
    "cuda-cccl_linux-64",
    "cuda-nvvm-dev_linux-64",
    "cuda-nvcc-dev_linux-64",
    "cuda-profiler-api",
    "cuda-nvtx-dev",
];

/// Headers, and stubs to link against. The libraries themselves are other packages.
const LIBRARY_PARTS: &[&str] =
    &["libcublas-dev", "libcurand-dev", "libcufft-dev", "libcusparse-dev", "libcusolver-dev", "cuda-nvrtc-dev"];

const CONDA_RELEASES: [&str; 8] = ["12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2"];

/// Its header changes little, and any release of it suits a later nvcc.
const NVML_RELEASES: [&str; 2] = ["12.2", "12.9"];

/// Prefixes of dependencies that no build of ours opens.
const UNUSED: &[&str] = &["compiler-rt", "libsanitizer", "tzdata", "_openmp_mutex", "libgcc-ng", "libstdcxx-ng"];

enum Recipe {
    /// Each list of specs is solved apart.
    Conda {
        solves: Vec<Vec<String>>,
        keep: fn(&str) -> bool,
    },
    Wheels {
        requirement: String,
    },
}

fn recipes() -> Vec<(String, Recipe)> {
    let is_used: fn(&str) -> bool = |name| !UNUSED.iter().any(|prefix| name.starts_with(prefix));
    let mut recipes = Vec::new();
    for version in CONDA_RELEASES {
        let compiler =
            vec![format!("cuda-nvcc-impl={version}"), "cuda-profiler-api".into(), format!("cuda-version={version}")];
        // NVTX is only headers, which suit any version, and two versions have no package of them.
        let nvtx =
            vec![format!("cuda-nvtx-dev={}", if ["12.2", "12.6"].contains(&version) { "12.4" } else { version })];
        let recipe = Recipe::Conda { solves: vec![compiler, nvtx], keep: |name| NVCC_PARTS.contains(&name) };
        recipes.push((format!("nvcc@{version}"), recipe));
    }
    for version in ["13.3", "13.4", "13.5"] {
        let requirement = format!("cuda-toolkit[nvcc,cccl,cudart,crt,nvvm,nvtx,profiler]=={version}.*");
        recipes.push((format!("nvcc@{version}"), Recipe::Wheels { requirement }));
    }
    for major in 16..=23 {
        recipes.push((
            format!("clang@{major}"),
            Recipe::Conda { solves: vec![vec![format!("clang-{major}")]], keep: is_used },
        ));
    }
    for (name, package) in [("libclang@22", "clang-22"), ("clang-tidy@22", "clang-tools=22.1")] {
        // The library's name does not hold its version, so the solver would take the newest.
        let solves = vec![vec![package.into(), "libclang13=22.1".into()]];
        recipes.push((name.into(), Recipe::Conda { solves, keep: is_used }));
    }
    recipes.push(("nvdisasm@13.5".into(), Recipe::Wheels { requirement: "nvidia-cuda-nvdisasm==13.5.*".into() }));
    recipes.push(("z3@5.5".into(), Recipe::Wheels { requirement: "z3-solver==5.5.*".into() }));
    let specs = vec!["gxx_impl_linux-64=12.4".into(), "sysroot_linux-64=2.28".into()];
    recipes.push(("g++@12".into(), Recipe::Conda { solves: vec![specs], keep: is_used }));
    let is_dev: fn(&str) -> bool = |name| LIBRARY_PARTS.contains(&name);
    for (part, keep) in [("cuda-dev", is_dev), ("nvrtc", |name| name == "cuda-nvrtc")] {
        for version in CONDA_RELEASES {
            let specs = LIBRARY_PARTS.iter().map(|name| name.to_string()).chain([format!("cuda-version={version}")]);
            recipes.push((format!("{part}@{version}"), Recipe::Conda { solves: vec![specs.collect()], keep }));
        }
    }
    for version in NVML_RELEASES {
        let solves = vec![vec![format!("cuda-nvml-dev={version}")]];
        recipes.push((format!("nvml@{version}"), Recipe::Conda { solves, keep: |name| name == "cuda-nvml-dev" }));
    }
    recipes
}

pub(crate) fn regenerate(names: &[String]) -> Result<()> {
    let recipes = recipes();
    for name in names {
        ensure!(recipes.iter().any(|(known, _)| known == name), "no recipe for {name}");
    }
    let path = crate::workspace_root().join(PINS_FILE);
    let old = if names.is_empty() { String::new() } else { fs::read_to_string(&path)? };
    let mut text = HEADER.to_owned();
    for (name, recipe) in recipes {
        let mut rows: Vec<String> = if names.is_empty() || names.contains(&name) {
            eprintln!("solving {name}");
            let files = match recipe {
                Recipe::Conda { solves, keep } => solves
                    .iter()
                    .map(|specs| solve_conda(specs, keep))
                    .collect::<Result<Vec<_>>>()
                    .map(|rows| rows.concat()),
                Recipe::Wheels { requirement } => solve_wheels(&requirement),
            };
            files.with_context(|| format!("cannot pin {name}"))?.iter().map(|file| format!("{name}\t{file}")).collect()
        } else {
            old.lines().filter(|row| row.split('\t').next() == Some(&name)).map(str::to_owned).collect()
        };
        ensure!(!rows.is_empty(), "{name} has no files");
        rows.sort();
        text.extend(rows.iter().flat_map(|row| [row, "\n"]));
    }
    Ok(fs::write(path, text)?)
}

fn solve_conda(specs: &[String], keep: fn(&str) -> bool) -> Result<Vec<String>> {
    let scratch = tempfile::tempdir()?;
    let solution = json_from(
        Command::new("micromamba")
            .args(["create", "--quiet", "--dry-run", "--json", "--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(scratch.path().join("prefix"))
            .args(specs)
            // Builds for a newer C library would not start on long-term-support distributions.
            .env("CONDA_OVERRIDE_GLIBC", "2.28"),
    )?;
    let mut rows = Vec::new();
    for package in solution["actions"]["LINK"].as_array().context("the solver listed no packages")? {
        if keep(text_at(package, "/name")?) {
            let file = text_at(package, "/fn")?;
            ensure!(file.ends_with(".conda"), "{file} is in a format that cuvet does not unpack");
            rows.push(format!("conda\t{}/{file}\t{}", text_at(package, "/subdir")?, text_at(package, "/sha256")?));
        }
    }
    Ok(rows)
}

fn solve_wheels(requirement: &str) -> Result<Vec<String>> {
    let arguments = ["install", "--quiet", "--dry-run", "--ignore-installed", "--only-binary=:all:", "--report", "-"];
    let solution = json_from(Command::new("pip").args(arguments).arg(requirement))?;
    let mut rows = Vec::new();
    for wheel in solution["install"].as_array().context("pip listed no wheels")? {
        // This wheel is only a list of the others.
        if text_at(wheel, "/metadata/name")? != "cuda-toolkit" {
            let url = text_at(wheel, "/download_info/url")?;
            let (_, path) = url.split_once("/packages/").with_context(|| format!("unexpected address {url}"))?;
            rows.push(format!("pypi\t{path}\t{}", text_at(wheel, "/download_info/archive_info/hashes/sha256")?));
        }
    }
    Ok(rows)
}

fn text_at<'a>(value: &'a Value, pointer: &str) -> Result<&'a str> {
    value.pointer(pointer).and_then(Value::as_str).with_context(|| format!("the solver's answer lacks {pointer}"))
}

fn json_from(command: &mut Command) -> Result<Value> {
    let output = command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let said = [output.stderr.as_slice(), &output.stdout].concat();
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&said));
    Ok(serde_json::from_slice(&output.stdout)?)
}
