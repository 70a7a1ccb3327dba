//! A folder to run cuvet in.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const TOOLCHAIN: &str = "nvcc@13.0";

pub(crate) struct Workspace(TempDir);

#[derive(Debug)]
pub(crate) struct Done {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Done {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

pub(crate) fn repository_file(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

impl Workspace {
    /// With `source` as `main.cu`.
    pub(crate) fn new(source: &str) -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        fs::write(workspace.path("main.cu"), source).unwrap();
        workspace
    }

    pub(crate) fn example_project() -> Self {
        let (workspace, project) =
            (Self::new(""), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/project/."));
        assert!(workspace.command("cp").arg("-r").arg(project).arg(".").status().unwrap().success());
        workspace
    }

    /// With an empty cache in `home`, and the usual toolchains.
    pub(crate) fn with_own_home(self) -> Self {
        let toolchains = self.toolkit().parent().unwrap().to_owned();
        fs::create_dir(self.path("home")).unwrap();
        symlink(toolchains, self.path("home/toolchains")).unwrap();
        self
    }

    /// It wants a script, in which `cuvet` is the binary under test.
    pub(crate) fn shell(&self, name: &str) -> Command {
        let (ours, mut shell) = (Path::new(env!("CARGO_BIN_EXE_cuvet")).with_file_name(""), self.command(name));
        shell.arg("-ec").env("PATH", format!("{}:{}", ours.display(), std::env::var("PATH").unwrap()));
        shell
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("CUVET_WITH", TOOLCHAIN);
        command.envs(Some(("CUVET_HOME", self.path("home"))).filter(|(_, home)| home.is_dir()));
        command
    }

    pub(crate) fn cuvet(&self, arguments: &[&str]) -> Done {
        finish(self.command(env!("CARGO_BIN_EXE_cuvet")).args(arguments))
    }

    pub(crate) fn toolkit(&self) -> PathBuf {
        assert_eq!(self.cuvet(&["toolchain", "install", TOOLCHAIN]).status, 0);
        let path = PathBuf::from(self.cuvet(&["toolchain", "path", TOOLCHAIN]).stdout.trim());
        path.ancestors().find(|folder| folder.join("bin/nvcc").exists()).unwrap().into()
    }

    /// Builds `main.cu` as the user would, with no line tables, into `a.out`.
    pub(crate) fn build(&self) {
        let stubs = cuvet_host::Libraries::install(&self.path("guest")).unwrap().stubs(13).unwrap();
        let mut nvcc = self.command(self.toolkit().join("bin/nvcc"));
        nvcc.args(["-arch=sm_90", "-cudart", "shared", "-cudadevrt", "none", "main.cu", "-L"]).arg(stubs);
        assert_eq!(finish(&mut nvcc).status, 0);
    }

    /// A toolkit whose ptxas is a shell script, in which `$PTXAS` is the real one.
    pub(crate) fn toolkit_with_ptxas(&self, script: &str) -> String {
        let (real, bin) = (self.toolkit().join("bin"), self.path("toolkit/bin"));
        fs::create_dir_all(&bin).unwrap();
        symlink(real.with_file_name("targets"), bin.with_file_name("targets")).unwrap();
        let tools = fs::read_dir(&real)
            .unwrap()
            .flatten()
            .filter(|entry| entry.file_name() != "nvcc.profile" && entry.file_name() != "ptxas");
        tools.for_each(|entry| symlink(entry.path(), bin.join(entry.file_name())).unwrap());
        fs::write(
            bin.join("nvcc.profile"),
            fs::read_to_string(real.join("nvcc.profile")).unwrap() + "\nPATH += $(_HERE_):\n",
        )
        .unwrap();
        fs::write(self.path("draft"), format!("#!/bin/sh\nPTXAS='{}'\n{script}\n", real.join("ptxas").display()))
            .unwrap();
        fs::set_permissions(self.path("draft"), fs::Permissions::from_mode(0o755)).unwrap();
        // Copied by another process: a file that one of our threads wrote may still be open in another's fork.
        assert!(self.command("cp").args(["draft", "toolkit/bin/ptxas"]).status().unwrap().success());
        self.path("toolkit").display().to_string()
    }
}

pub(crate) fn finish(command: &mut Command) -> Done {
    let done = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Done { status: done.status.code().unwrap(), stdout: text(&done.stdout), stderr: text(&done.stderr) }
}
