//! Chores for cuvet's developers: `cargo xtask --help`.

mod architectures;
mod bench;
mod cc_speed;
mod clients;
mod coverage;
mod dist;
mod faults;
mod fuzz_readers;
mod fuzz_speed;
mod gpu_batch;
mod lint_speed;
mod lint_sweep;
mod mutate;
mod pins;
mod real_world;
mod record;
mod scoreboard;
mod third_party;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Check programs on each architecture that they build for
    Architectures {
        /// The binary under test
        #[arg(long, default_value = "target/release/cuvet")]
        cuvet: PathBuf,
        /// [default: all]
        #[arg(long, value_delimiter = ',')]
        arch: Vec<String>,
        /// Programs, and folders to search for them [default: tests/programs]
        paths: Vec<PathBuf>,
    },
    /// Run Python and Rust clients (needs pip, and micromamba for PyCUDA)
    Clients {
        /// The binary under test
        #[arg(long, default_value = "target/release/cuvet")]
        cuvet: PathBuf,
        /// [default: all]
        clients: Vec<clients::Client>,
    },
    /// Regenerate docs/reference/coverage.md from the code
    Coverage {
        /// Only fail if it is out of date
        #[arg(long)]
        check: bool,
    },
    /// Build and install cuvet in each way from the last commit, and try it as a new user (needs Python)
    Dist {
        /// [default: all]
        ways: Vec<dist::Way>,
        /// Cargo's profile
        #[arg(long, default_value = "release")]
        profile: String,
        /// Also check a Triton kernel with this Python, which has torch and pytest
        #[arg(long)]
        python: Option<PathBuf>,
    },
    /// Fuzz the readers of PTX, fatbins, cubins, disassembly and command lines (needs cargo-fuzz)
    FuzzReaders {
        #[arg(long, default_value_t = 600)]
        seconds: u32,
    },
    /// Regenerate the manual's pages on rules, options and limits
    Docs,
    /// Time `cuvet cc` against nvcc with cold caches, and compare their device code
    CcSpeed {
        /// The binary under test
        #[arg(long, default_value = "target/release/cuvet")]
        cuvet: PathBuf,
        /// A folder of correct programs [default: tests/programs]
        folder: Option<PathBuf>,
    },
    /// Lint ggml and the CUTLASS examples, and draw findings to be labelled (needs micromamba)
    LintSweep(lint_sweep::Sweep),
    /// Keep the catalogue in faults/ and its manual page
    #[command(subcommand)]
    Faults(faults::Action),
    /// Measure how many PTX kernels the fuzzer checks in a second of one core
    FuzzSpeed {
        #[arg(long, default_value_t = 8000)]
        programs: u64,
        /// Also count the time that reducing and confirming the faulty ones takes
        #[arg(long)]
        with_reductions: bool,
    },
    /// Build what a real sm_90 GPU needs to confirm the catalogue and campaigns' findings
    GpuBatch {
        /// The folder to take to the GPU
        #[arg(long)]
        out: PathBuf,
        /// Also so many new programs of each language, to hold the model against the GPU
        #[arg(long, default_value_t)]
        fresh: u64,
        /// Campaigns' folders
        campaigns: Vec<PathBuf>,
    },
    /// Time `cuvet lint` against clang-tidy
    LintSpeed {
        /// The binary under test
        #[arg(long, default_value = "target/release/cuvet")]
        cuvet: PathBuf,
        /// [default: two of the lint's test cases]
        files: Vec<PathBuf>,
    },
    /// Run the conformance programs on a real sm_90 GPU and store the results (needs nvcc)
    Record {
        /// Record only what has one of these in its path [default: all]
        filters: Vec<String>,
    },
    /// Measure speed and memory on the programs in bench/
    Bench {
        /// The binary under test
        #[arg(long, default_value = "target/release/cuvet")]
        cuvet: PathBuf,
        /// Some of ptx, sass, sanitize, check, two-threads, avx2, pocl, oclgrind, wider, waits, scaling and memory
        modes: Vec<String>,
    },
    /// Change single instructions of correct kernels, and count how many get the right blame
    Mutate {
        /// Give mutants of the SASS to the prover, until so many differ from the original
        #[arg(long)]
        prover: bool,
        #[arg(long, default_value_t = 600)]
        count: u64,
        #[arg(long, default_value_t)]
        seed: u64,
        /// Take only the programs whose path holds this
        #[arg(default_value = "")]
        filter: String,
    },
    /// Run the scoreboard check on what ptxas writes, and on mutants that lack a wait
    Scoreboard {
        /// Programs, folders of them, cubins and executables [default: tests/programs, CUB, Thrust, libcu++ and CUTLASS]
        paths: Vec<PathBuf>,
    },
    /// Hold the approximate functions against a GPU's recorded results for every input
    Sweep,
    /// Regenerate the pinned lists of toolchain files (needs micromamba and pip)
    Pins {
        /// The packages to pin afresh, such as nvcc@13.0 [default: all]
        names: Vec<String>,
    },
    /// Run Thrust, CUB, CUTLASS and Kokkos programs, which are slow to build
    RealWorld {
        /// The binary under test
        #[arg(long, default_value = "target/release/cuvet")]
        cuvet: PathBuf,
        /// Run only the cases whose names contain one of these
        filters: Vec<String>,
    },
}

fn workspace_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The files in and below `folder` whose names end in `.cu`, in order.
fn cuda_files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(cuda_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "cu") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn succeed(command: &mut Command) -> anyhow::Result<std::process::Output> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    anyhow::ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(output)
}

/// For long commands, whose output shows as it comes.
fn succeed_aloud(command: &mut Command) -> anyhow::Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    anyhow::ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

fn sweep() -> anyhow::Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    // With this machine's vector instructions, in a folder of its own so that other builds are kept.
    cargo
        .current_dir(workspace_root())
        .env("RUSTFLAGS", "-C target-cpu=native -C overflow-checks=off -C debug-assertions=off");
    cargo.args(["test", "--target-dir", "target/sweep", "--package", "cuvet-ir", "--test", "mufu"]);
    succeed_aloud(cargo.args(["--", "--ignored"]))
}

/// The test that holds the pages against `cuvet explain` also writes them.
fn docs() -> anyhow::Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace_root()).env("CUVET_WRITE_MANUAL", "1");
    succeed_aloud(cargo.args(["test", "--package", "cuvet", "--bin", "cuvet", "the_generated_pages_are_current"]))
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Architectures { cuvet, arch, paths } => architectures::sweep(&cuvet, arch, paths),
        Chore::Bench { cuvet, modes } => bench::run(&cuvet, &modes),
        Chore::Mutate { prover: true, count, seed, filter } => mutate::run_prover(count, seed, &filter),
        Chore::Mutate { prover: false, count, seed, filter } => mutate::run(count, seed, &filter),
        Chore::Clients { cuvet, clients } => clients::run(&cuvet, &clients),
        Chore::Coverage { check } => coverage::regenerate(check),
        Chore::Dist { ways, profile, python } => dist::run(&ways, &profile, python.as_deref()),
        Chore::FuzzReaders { seconds } => fuzz_readers::run(seconds),
        Chore::Docs => docs(),
        Chore::CcSpeed { cuvet, folder } => cc_speed::run(&cuvet, folder),
        Chore::LintSweep(sweep) => sweep.run(),
        Chore::Faults(action) => action.run(),
        Chore::FuzzSpeed { programs, with_reductions } => fuzz_speed::run(programs, with_reductions),
        Chore::GpuBatch { out, fresh, campaigns } => gpu_batch::write(&out, &campaigns, fresh),
        Chore::LintSpeed { cuvet, files } => lint_speed::run(&cuvet, files),
        Chore::Record { filters } => record::record(&filters),
        Chore::Scoreboard { paths } => scoreboard::run(&paths),
        Chore::Sweep => sweep(),
        Chore::Pins { names } => pins::regenerate(&names),
        Chore::RealWorld { cuvet, filters } => real_world::run(&cuvet, &filters),
    }
}
