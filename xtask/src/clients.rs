//! Runs other people's CUDA clients, unmodified, under a built cuvet. Each is installed when it is first needed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use cuvet_toolchain::{Home, Package};
use serde_json::Value;

use crate::succeed_aloud;

#[derive(ValueEnum, Clone, Copy, Debug)]
pub(crate) enum Client {
    Numba,
    Core,
    Pycuda,
    Cudarc,
    Triton,
    /// PyTorch with Triton, torch.compile, an extension and CuPy
    Torch,
    /// The same, with the newest PyTorch
    NewestTorch,
    /// numba-cuda's own tests
    NumbaSuite,
    /// 200 of PyTorch's operators, against their results on the processor
    TorchOperators,
}

const NUMBA: &str = "numba-cuda[cu13]==0.30.4 numba==0.68.1 numpy==2.4.6 cuda-core==1.3.1 cuda-toolkit==13.0.* \
                     pytest==9.2.0 cffi filecheck ml_dtypes psutil";
const TORCH: &str = "==2.11.0";
const TRITON: &str = "triton==3.6.0";
const WITH_TORCH: &str = "numpy ninja setuptools cupy-cuda13x pytest expecttest hypothesis";
const PYCUDA: &str = "pycuda=2025.1.2 pytest";
/// Of the tests that are not skipped.
const LEAST_PASSING_SHARE: f64 = 0.9;

struct Bench {
    cuvet: PathBuf,
    home: Home,
    sources: PathBuf,
    scratch: tempfile::TempDir,
}

fn words(text: &str) -> Vec<OsString> {
    text.split_whitespace().map(Into::into).collect()
}

impl Bench {
    /// The Python of an environment that `create` makes, unless one with these packages is there.
    fn environment(&self, name: &str, packages: &str, create: impl Fn(&Path) -> Result<()>) -> Result<PathBuf> {
        let folder = self.home.folder("clients")?.join(name);
        let stamp = folder.join("packages.txt");
        if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == packages) {
            create(&folder)?;
            fs::write(stamp, packages)?;
        }
        Ok(folder.join("bin/python"))
    }

    fn pip_environment(&self, name: &str, packages: &str) -> Result<PathBuf> {
        self.environment(name, packages, |folder| {
            succeed_aloud(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
            succeed_aloud(Command::new(folder.join("bin/pip")).args(["install", "--quiet"]).args(words(packages)))
        })
    }

    /// With what the clients look for: PyCUDA runs nvcc, and cudarc loads the NVRTC that came with numba-cuda.
    fn cuvet(&self, action: &str) -> Result<Command> {
        let with = |name: &str, folders: Vec<PathBuf>| {
            env::join_paths(folders.into_iter().chain(env::var_os(name).iter().flat_map(env::split_paths)))
        };
        let nvcc = Package::named("nvcc@13.0")?.install(&self.home)?.join("bin");
        let pythons = fs::read_dir(self.home.folder("clients")?.join("numba/lib")).into_iter().flatten().flatten();
        let nvrtc = pythons.map(|python| python.path().join("site-packages/nvidia/cu13/lib")).collect();
        let mut command = Command::new(&self.cuvet);
        command.current_dir(self.scratch.path()).args(words(action));
        command.env("PATH", with("PATH", vec![nvcc])?).env("LD_LIBRARY_PATH", with("LD_LIBRARY_PATH", nvrtc)?);
        command.env("PYTHONPATH", &self.sources).env("PYTHONPYCACHEPREFIX", self.home.folder("clients")?.join("pyc"));
        command.env("PYTEST_ADDOPTS", "-q -W ignore -p no:cacheprovider").env("PYCUDA_DISABLE_CACHE", "1");
        Ok(command)
    }

    /// The report of a check that must get `verdict`.
    fn check(&self, verdict: &str, arguments: &[OsString]) -> Result<Value> {
        let done = self.cuvet("check --with nvcc@13.0 --format json")?.args(arguments).output()?;
        let report: Value = serde_json::from_slice(&done.stdout).unwrap_or_default();
        let output = String::from_utf8_lossy(&done.stderr);
        ensure!(report["verdict"] == verdict, "{arguments:?} should be {verdict}:\n{output}\n{report:#}");
        let last = arguments.last().and_then(|word| Path::new(word).file_name()).unwrap_or_default();
        println!("  {}: {verdict}, {} checked", last.display(), report["launches"]["checked"]);
        Ok(report)
    }

    /// Its tests are clean. As a script it gets `verdict`.
    fn check_python(&self, python: &Path, file: &str, verdict: &str, faults: &[&str]) -> Result<()> {
        let (start, path) = (["--".into(), python.into()], self.sources.join(file));
        self.check("clean", &[&start[..], &words("-m pytest"), &[path.clone().into()]].concat())?;
        for fault in faults {
            let report = self.check(verdict, &[&start[..], &[path.clone().into()], &words(fault)].concat())?;
            let mark = format!("# at fault: {fault}");
            let Some(index) = fs::read_to_string(&path)?.lines().position(|line| line.ends_with(&mark)) else {
                continue;
            };
            let findings = report["findings"].as_array().into_iter().flatten();
            let mut places = (findings.filter(|finding| finding["severity"] == "error"))
                .flat_map(|finding| finding["locations"].as_array().into_iter().flatten());
            let is_marked =
                |at: &Value| at["line"] == index + 1 && at["file"].as_str().is_some_and(|name| name.ends_with(file));
            ensure!(places.any(is_marked), "no error points to the line of {fault}:\n{report:#}");
        }
        Ok(())
    }

    fn pycuda(&self) -> Result<()> {
        // PyPI has only its source, which needs the headers of a whole toolkit.
        let python = self.environment("pycuda", PYCUDA, |folder| {
            let create = words("create --quiet --yes --channel conda-forge --prefix");
            succeed_aloud(Command::new("micromamba").args(create).arg(folder).args(words(PYCUDA)))
        })?;
        self.check_python(&python, "test_pycuda.py", "ptxas", &[""])
    }

    fn cudarc(&self) -> Result<()> {
        self.pip_environment("numba", NUMBA)?;
        let (target, mut cargo) = (self.home.folder("clients")?.join("cudarc"), Command::new(env!("CARGO")));
        succeed_aloud(
            cargo.current_dir(self.sources.join("cudarc")).args(["build", "--quiet", "--target-dir"]).arg(&target),
        )?;
        let program = OsString::from(target.join("debug/cudarc-client"));
        self.check("clean", &["--".into(), program.clone()])?;
        let report = self.check("source", &["--".into(), program, "overrun".into()])?;
        let file = report["findings"][0]["locations"][0]["file"].as_str().unwrap_or_default();
        ensure!(file.ends_with("main.rs"), "the error does not point to the program's own line:\n{report:#}");
        Ok(())
    }

    /// Each file's name ends with its architecture.
    fn triton(&self) -> Result<()> {
        let (python, folder) = (self.pip_environment("triton", TRITON)?, tempfile::tempdir()?);
        succeed_aloud(Command::new(python).arg(self.sources.join("triton_kernels.py")).arg(folder.path()))?;
        let files = fs::read_dir(folder.path())?.collect::<Result<Vec<_>, _>>()?;
        ensure!(!files.is_empty(), "Triton wrote no PTX");
        for file in files {
            let arch = file.path().with_extension("").extension().unwrap_or_default().into();
            self.check("clean", &["--arch".into(), arch, file.path().into()])?;
        }
        Ok(())
    }

    /// `version` is such as "==2.11.0", or empty.
    fn torch_environment(&self, version: &str) -> Result<PathBuf> {
        self.pip_environment(&format!("torch{}", version.replace("==", "-")), &format!("torch{version} {WITH_TORCH}"))
    }

    fn torch(&self, version: &str) -> Result<()> {
        let (python, faults) =
            (self.torch_environment(version)?, ["mask", "unwritten", "streams", "in_extension", "in_cupy"]);
        self.check_python(&python, "test_torch.py", "source", &faults)?;
        let example = self.sources.join("../../examples/triton/test_softmax.py");
        self.check("clean", &["--".into(), python.into(), "-m".into(), "pytest".into(), example.into()]).map(drop)
    }

    /// An operator that needs a library function which cuvet lacks fails, and leaves a gap.
    fn torch_operators(&self) -> Result<()> {
        let mut command = self.cuvet("check --format json --")?;
        command.arg(self.torch_environment(TORCH)?).arg(self.sources.join("torch_operators.py")).args(["0", "200"]);
        let done = command.output()?;
        let (report, output): (Value, _) =
            (serde_json::from_slice(&done.stdout)?, String::from_utf8_lossy(&done.stderr));
        output.lines().filter(|line| !line.starts_with("agrees")).for_each(|line| println!("  {line}"));
        let mut findings = report["findings"].as_array().into_iter().flatten();
        ensure!(!findings.any(|finding| finding["severity"] == "error"), "there is a false alarm:\n{report:#}");
        let share = output.lines().filter(|line| line.starts_with("agrees")).count() as f64 / 200.0;
        ensure!(share >= LEAST_PASSING_SHARE, "only {:.1}% agree", 100.0 * share);
        Ok(())
    }

    fn numba_suite(&self) -> Result<()> {
        let tests = "-m pytest -o consider_namespace_packages=true -p numba_fixtures --tb=line \
                     --continue-on-collection-errors --deselect=benchmarks/ --pyargs numba.cuda.tests";
        let python = self.pip_environment("numba", NUMBA)?;
        let done = self.cuvet("run --")?.arg(python).args(words(tests)).stderr(Stdio::inherit()).output()?;
        let output = String::from_utf8_lossy(&done.stdout);
        print!("{output}");
        // The last line is such as "3 failed, 90 passed, 12 subtests passed in 1.5s".
        let summary: Vec<&str> = output.lines().last().unwrap_or_default().split([' ', ',']).collect();
        let count = |kind: &str| {
            summary.windows(2).filter(|pair| pair[1].starts_with(kind)).find_map(|pair| pair[0].parse::<f64>().ok())
        };
        let [passed, failed, broken] = ["passed", "failed", "error"].map(|kind| count(kind).unwrap_or(0.0));
        let share = passed / (passed + failed + broken).max(1.0);
        ensure!(share >= LEAST_PASSING_SHARE, "only {:.1}% pass", 100.0 * share);
        Ok(())
    }
}

/// All of them if none is named.
pub(crate) fn run(cuvet: &Path, clients: &[Client]) -> Result<()> {
    let bench = Bench {
        cuvet: cuvet.canonicalize().with_context(|| format!("there is no {}", cuvet.display()))?,
        home: Home::from_env()?,
        sources: crate::workspace_root().canonicalize()?.join("tests/clients"),
        scratch: tempfile::tempdir()?,
    };
    for client in if clients.is_empty() { Client::value_variants() } else { clients } {
        println!("{client:?}");
        let numba = || bench.pip_environment("numba", NUMBA);
        match client {
            Client::Numba => bench.check_python(&numba()?, "test_numba.py", "source", &["overrun", "race"]),
            Client::Core => bench.check_python(&numba()?, "test_core.py", "ptxas", &[""]),
            Client::Pycuda => bench.pycuda(),
            Client::Cudarc => bench.cudarc(),
            Client::Triton => bench.triton(),
            Client::Torch => bench.torch(TORCH),
            Client::NewestTorch => bench.torch(""),
            Client::TorchOperators => bench.torch_operators(),
            Client::NumbaSuite => bench.numba_suite(),
        }?;
    }
    Ok(())
}
