//! A temporary folder of sources, with what is needed to build them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use cuvet_toolchain::{Build, BuildRequest, Home, Program, Result, Toolchain, split_flags};
use tempfile::TempDir;

pub(crate) const AXPY: &str = "\
__global__ void axpy(float *y, float a) { y[0] = a * y[1] + y[2]; }
int main() { axpy<<<1, 1>>>(nullptr, 2); }
";

const RUNTIME_CALLS: &str = "__cudaRegisterFatBinary __cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary \
    __cudaRegisterFunction __cudaRegisterVar __cudaPushCallConfiguration __cudaPopCallConfiguration \
    __cudaInitModule __cudaGetKernel __cudaLaunchKernel cudaLaunchKernel";

pub(crate) fn toolchain(with: &str) -> Toolchain {
    Toolchain::resolve(&Home::from_env().unwrap(), Some(with)).unwrap()
}

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::Builder::new().prefix("a projé").tempdir().unwrap());
        for (name, text) in files {
            project.write(name, text);
        }
        let stubs: Vec<_> = RUNTIME_CALLS.split(' ').map(|name| format!("int {name}() {{ return 0; }}")).collect();
        project.write("stubs.c", &stubs.join("\n"));
        let arguments = ["-shared", "-fPIC", "stubs.c", "-o", "libcudart.so", "-Wl,-soname,libcudart.so"];
        assert!(Command::new("cc").args(arguments).current_dir(project.0.path()).status().unwrap().success());
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn request(&self, flags: &str, sources: &[&str]) -> BuildRequest {
        let sources = sources.iter().map(|name| self.path(name)).collect();
        BuildRequest { sources, flags: split_flags(flags).unwrap(), ..BuildRequest::default() }
    }

    pub(crate) fn build(&self, with: &str, flags: &str) -> Build {
        Build::new(&toolchain(with), &self.request(flags, &["a.cu"])).unwrap()
    }

    pub(crate) fn link(&self, build: &Build) -> Result<Program> {
        build.program(self.0.path())
    }

    pub(crate) fn output_of(&self, program: &Program) -> String {
        let done = Command::new(&program.path).env("LD_LIBRARY_PATH", self.0.path()).output().unwrap();
        String::from_utf8(done.stdout).unwrap()
    }
}

/// A toolkit of links to nvcc@13.0, in which some tools run a shell line before they do their work.
pub(crate) struct WrappedToolkit(TempDir);

impl WrappedToolkit {
    pub(crate) fn new() -> Self {
        let toolkit = Self(tempfile::tempdir().unwrap());
        let (real, bin) = (Self::real_bin(), toolkit.0.path().join("bin"));
        fs::create_dir(&bin).unwrap();
        symlink(real.with_file_name("targets"), bin.with_file_name("targets")).unwrap();
        for entry in fs::read_dir(&real).unwrap().flatten().filter(|entry| entry.file_name() != "nvcc.profile") {
            symlink(entry.path(), bin.join(entry.file_name())).unwrap();
        }
        let profile = fs::read_to_string(real.join("nvcc.profile")).unwrap();
        fs::write(bin.join("nvcc.profile"), profile + "\nPATH += $(_HERE_):\n").unwrap();
        toolkit
    }

    pub(crate) fn wrap(&self, tool: &str, line: &str) {
        let (draft, path) = (self.0.path().join("draft"), self.0.path().join("bin").join(tool));
        fs::write(&draft, format!("#!/bin/sh\n{line}\nexec '{}' \"$@\"\n", Self::real_bin().join(tool).display()))
            .unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        // Copied by another process: a file that one of our threads wrote may still be open in another's fork.
        fs::remove_file(&path).unwrap();
        assert!(Command::new("cp").args([&draft, &path]).status().unwrap().success());
    }

    pub(crate) fn name(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn real_bin() -> PathBuf {
        toolchain("nvcc@13.0").compiler_path().parent().unwrap().to_owned()
    }
}
