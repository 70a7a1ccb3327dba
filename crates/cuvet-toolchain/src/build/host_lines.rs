//! Host code of the user's build, compiled again with line tables. `-g` changes no instruction, so the copy can lend
//! its lines to a program that has none.

use std::path::{Path, PathBuf};

use super::dependencies;
use crate::cache::{self, Made};
use crate::digest::{Key, sha256_of_file};
use crate::error::{IoContext, Result, Tool};
use crate::host_compiler::HostCompiler;
use crate::{Arch, CompileCommand, Family, Home, process};

impl CompileCommand {
    /// The object of a file that is not compiled as CUDA, with debug information.
    pub fn host_object(&self, home: &Home) -> Result<PathBuf> {
        let (request, compiler) = (self.request(Arch::default())?, self.compiler_path()?);
        let key = Key::new("host object").tool(&compiler).texts(&request.flags).texts(&request.sources);
        let stored = cache::file(home, &self.environment.add_to(key), |scratch| {
            let (file, headers) = (scratch.join("unit.o"), scratch.join("headers"));
            let mut command = process::command(&compiler, scratch);
            self.environment.apply(&mut command);
            command.args(&request.flags).args(["-g", "-w", "-c"]).args(&request.sources).arg("-o").arg(&file);
            // Every compiler spells this as nvcc does.
            dependencies::request(Family::Nvcc, &mut command, &headers);
            home.run(Tool::HostCompiler, &mut command)?;
            let dependencies = dependencies::read(Family::Nvcc, &headers, &self.environment.directory)?;
            Ok(Made { file, dependencies, ..Made::default() })
        })?;
        Ok(stored.file)
    }
}

impl Home {
    /// Gives an object's functions addresses, and resolves its line tables to them. The result cannot be run.
    /// `required` are the symbols that it lacks and that a linker would insist on.
    pub fn link_alone(&self, object: &Path, required: &[&str]) -> Result<PathBuf> {
        let key = Key::new("linked alone").text(sha256_of_file(object).cannot("read", object)?);
        let stored = cache::file(self, &key, |scratch| {
            let (file, host) = (scratch.join("unit"), HostCompiler::choose(self, u32::MAX)?);
            let mut command = process::command(&host.program, scratch);
            command.args(["-nostdlib", "-static", "-Wl,--unresolved-symbols=ignore-all,--noinhibit-exec,--entry=0"]);
            command.args(required.iter().map(|name| format!("-Wl,--defsym={name}=0")));
            self.run(Tool::HostCompiler, command.arg(object).arg("-o").arg(&file))?;
            Ok(Made { file, ..Made::default() })
        })?;
        Ok(stored.file)
    }
}
