//! Chooses the g++ that a pinned compiler works with.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::digest::Key;
use crate::error::{Error, Result, Tool};
use crate::{Home, Package, cache, process};

const OLDEST_MAJOR: u32 = 7;
const PINNED_TRIPLE: &str = "x86_64-conda-linux-gnu";

#[derive(Debug)]
pub(crate) struct HostCompiler {
    pub(crate) program: PathBuf,
    /// The folder of `crtbegin.o`, from which clang finds the C++ library.
    install_folder: PathBuf,
    pinned_prefix: Option<PathBuf>,
}

impl HostCompiler {
    /// The system's g++, or the pinned one if that is missing, broken or newer than `newest_major`.
    pub(crate) fn choose(home: &Home, newest_major: u32) -> Result<Self> {
        if let Some(program) = process::find_on_path("g++") {
            match probe(home, &program) {
                Ok((major, install_folder)) if (OLDEST_MAJOR..=newest_major).contains(&major) => {
                    return Ok(Self { program, install_folder, pinned_prefix: None });
                }
                // These are faults of the home, which another g++ would not mend.
                Err(error @ (Error::ReadOnlyHome { .. } | Error::Io { .. })) => return Err(error),
                _ => {}
            }
        }
        let prefix = Package::named("g++")?.install(home)?;
        let program = prefix.join(format!("bin/{PINNED_TRIPLE}-g++"));
        Ok(Self { install_folder: probe(home, &program)?.1, program, pinned_prefix: Some(prefix) })
    }

    /// Where programs find the C++ library that they were linked with, if the system's may be older.
    pub(crate) fn run_path(&self) -> Option<PathBuf> {
        self.pinned_prefix.as_ref().map(|prefix| prefix.join("lib"))
    }

    pub(crate) fn clang_arguments(&self) -> Vec<OsString> {
        let mut arguments = vec![joined("--gcc-install-dir=", &self.install_folder)];
        match &self.pinned_prefix {
            None => arguments.push("--target=x86_64-linux-gnu".into()),
            Some(prefix) => arguments.extend([
                format!("--target={PINNED_TRIPLE}").into(),
                joined("--sysroot=", &prefix.join(PINNED_TRIPLE).join("sysroot")),
                joined("--ld-path=", &prefix.join(format!("bin/{PINNED_TRIPLE}-ld"))),
                joined("-L", &prefix.join("lib")),
            ]),
        }
        arguments
    }
}

/// An option and its path as one argument.
pub(crate) fn joined(option: &str, path: &Path) -> OsString {
    let mut argument = OsString::from(option);
    argument.push(path);
    argument
}

fn probe(home: &Home, program: &Path) -> Result<(u32, PathBuf)> {
    cache::value(home, &Key::new("g++ probe").tool(program), |scratch| {
        let ask = |question| home.run(Tool::HostCompiler, process::command(program, scratch).arg(question));
        let major = ask("-dumpversion")?.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
        let mut folder = PathBuf::from(ask("-print-libgcc-file-name")?);
        folder.pop();
        Ok((major, folder))
    })
}

/// The pinned g++ would write the folder in which it was itself built into every program's run path.
pub(crate) fn drop_built_in_run_path(prefix: &Path) -> io::Result<()> {
    for version in fs::read_dir(prefix.join("lib/gcc").join(PINNED_TRIPLE))? {
        let path = version?.path().join("specs");
        if path.is_file() {
            let mut specs = fs::read_to_string(&path)?;
            while let Some(start) = specs.find("-rpath /") {
                let value = start + "-rpath ".len();
                let end = specs[value..].find([' ', '}', '\n']).map_or(specs.len(), |length| value + length);
                specs.replace_range(start..end, "");
            }
            fs::write(&path, specs)?;
        }
    }
    Ok(())
}
