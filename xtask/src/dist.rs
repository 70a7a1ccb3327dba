//! Builds each way to install cuvet from the last commit, and tries it as a new user would.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::succeed_aloud;

/// Who tries the result when root builds it.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Way {
    /// `cargo install --git`
    Git,
    /// `cargo package --workspace`
    Crates,
    /// `maturin build`, and `pip install`
    Wheel,
}

struct Dist {
    /// Open to every user, and outside the checkout.
    scratch: TempDir,
    clone: PathBuf,
    /// Where the packages are kept.
    out: PathBuf,
    profile: String,
}

fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|end| end == extension)).collect())
}

pub(crate) fn run(ways: &[Way], profile: &str, python: Option<&Path>) -> Result<()> {
    let root = crate::workspace_root().canonicalize()?;
    for &way in if ways.is_empty() { Way::value_variants() } else { ways } {
        let scratch = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir()?;
        let out = env::var_os("CARGO_TARGET_DIR").map_or(root.join("target/dist"), PathBuf::from);
        let dist = Dist { clone: scratch.path().join("clone"), out, profile: profile.into(), scratch };
        succeed_aloud(Command::new("git").args(["clone", "--quiet"]).args([&root, &dist.clone]))?;
        let prefix = dist.scratch.path().join("installed");
        match way {
            Way::Git => dist.install_from_git(&prefix)?,
            Way::Crates => dist.install_from_crates(&prefix)?,
            Way::Wheel => dist.install_from_wheel(&prefix)?,
        }
        fs::remove_dir_all(&dist.clone)?;
        dist.try_out(&prefix.join("bin"), &root, python)
            .with_context(|| format!("what {way:?} installs does not work"))?;
        println!("{way:?}: installed, and it works");
    }
    Ok(())
}

impl Dist {
    /// The ways share their dependencies' builds.
    fn builder(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.clone).env("CARGO_TARGET_DIR", &self.out);
        command
    }

    fn install_from_git(&self, prefix: &Path) -> Result<()> {
        let url = format!("file://{}", self.clone.display());
        succeed_aloud(
            self.builder(env!("CARGO"))
                .args(["install", "--locked", "--profile", &self.profile, "--git", &url, "cuvet", "--root"])
                .arg(prefix),
        )
    }

    /// The packages are unpacked in place of the sources, since no registry has them.
    fn install_from_crates(&self, prefix: &Path) -> Result<()> {
        let (packages, unpacked) = (self.out.join("package"), self.clone.join("unpacked"));
        _ = fs::remove_dir_all(&packages);
        succeed_aloud(self.builder(env!("CARGO")).args(["package", "--workspace", "--locked", "--no-verify"]))?;
        fs::remove_dir_all(&self.clone)?;
        fs::create_dir_all(&unpacked)?;
        let mut install = self.builder(env!("CARGO"));
        install.args(["install", "--profile", &self.profile, "--root"]).arg(prefix);
        for package in files_in(&packages, "crate")? {
            succeed_aloud(Command::new("tar").arg("-xzf").arg(&package).arg("-C").arg(&unpacked))?;
            let folder = package.file_stem().unwrap_or_default().to_string_lossy();
            let path = unpacked.join(&*folder).display().to_string();
            match folder.rsplit_once('-').map_or("", |(name, _version)| name) {
                "cuvet" => install.args(["--path", &path]),
                name => install.args(["--config", &format!("patch.crates-io.{name}.path={path:?}")]),
            };
        }
        succeed_aloud(&mut install)
    }

    fn install_from_wheel(&self, prefix: &Path) -> Result<()> {
        let wheels = self.out.join("wheels");
        _ = fs::remove_dir_all(&wheels);
        succeed_aloud(Command::new("python3").args(["-m", "venv"]).arg(prefix))?;
        let pip = || Command::new(prefix.join("bin/pip"));
        succeed_aloud(pip().args(["install", "--quiet", "maturin"]))?;
        succeed_aloud(
            self.builder(prefix.join("bin/maturin")).args(["build", "--profile", &self.profile, "--out"]).arg(&wheels),
        )?;
        succeed_aloud(pip().args(["install", "--quiet", "--no-index"]).args(files_in(&wheels, "whl")?))
    }

    fn try_out(&self, bin: &Path, root: &Path, python: Option<&Path>) -> Result<()> {
        let work = self.scratch.path().join("work");
        fs::create_dir(&work)?;
        fs::set_permissions(&work, PermissionsExt::from_mode(0o777))?;
        fs::copy(root.join("examples/clamp_compare.cu"), work.join("main.cu"))?;
        succeed_aloud(Command::new("cp").arg("-r").args([&root.join("examples/."), &work]))?;
        succeed_aloud(Command::new("chmod").args(["-R", "a+w"]).arg(&work))?;
        let is_root = work.metadata()?.uid() == 0;
        let expect = |program: &str, arguments: &[&str], status: i32, words: &str| {
            let mut command = Command::new(bin.join(program));
            command.args(arguments).current_dir(&work).env("HOME", &work).env("CUVET_HOME", work.join("home"));
            command.env("PATH", "/usr/bin:/bin").env_remove("CUVET_WITH").env_remove("LD_LIBRARY_PATH");
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            let done = command.output().with_context(|| format!("cannot run {command:?}"))?;
            let holds = done.status.code() == Some(status) && String::from_utf8_lossy(&done.stdout).contains(words);
            ensure!(holds, "{command:?} gave {done:?}");
            Ok(())
        };
        expect("cuvet", &["check", "main.cu"], 1, "verdict: ptxas")?;
        expect("cuvet", &["run", "--offline", "--level", "sass", "main.cu"], 0, "in last bin: 10")?;
        expect("cuvet-nvcc", &["-arch=sm_90", "-cudart", "shared", "main.cu", "-o", "repaired"], 0, "")?;
        expect("cuvet", &["run", "--offline", "--level", "sass", "repaired"], 0, "in last bin: 0")?;
        expect("cuvet", &["check", "--", "make", "-C", "project", "test"], 0, "verdict: clean (2 launches checked)")?;
        let Some(python) = python.map(|path| path.display().to_string()) else { return Ok(()) };
        let triton = ["check", "--", &python, "-m", "pytest", "triton"];
        expect("cuvet", &triton, 0, "verdict: clean")?;
        let script = work.join("triton/test_softmax.py");
        fs::write(&script, fs::read_to_string(&script)?.replace("tl.sum(e), mask=i < columns", "tl.sum(e)"))?;
        expect("cuvet", &triton, 1, "error[out-of-bounds]")
    }
}
