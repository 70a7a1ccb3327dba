//! PTX to cubin.

use std::fs;
use std::path::{Path, PathBuf};

use crate::cache::{self, Made};
use crate::digest::Key;
use crate::error::{IoContext, Result, Tool};
use crate::flags::{Flags, Kind};
use crate::{Arch, Home, process, toolchain};

const LARGEST_PTX: u64 = 1 << 30;
/// Where toolkits keep their libraries.
const LIBRARY_FOLDERS: [&str; 3] = ["targets/x86_64-linux/lib", "lib64", "lib"];

/// One ptxas, with the flags that every use of it gets.
#[derive(Clone, Debug)]
pub struct Ptxas {
    pub(crate) home: Home,
    pub(crate) program: PathBuf,
    pub(crate) flags: Vec<String>,
}

impl Ptxas {
    pub fn path(&self) -> &Path {
        &self.program
    }

    /// What the user's build implies, such as `-O1`, `-maxrregcount=40` or `--compile-only`.
    pub fn flags(&self) -> &[String] {
        &self.flags
    }

    /// Whether its cubins have to be linked before they can run.
    pub fn is_relocatable(&self) -> bool {
        Flags::parse_for_ptxas(&self.flags).is_relocatable()
    }

    /// The same ptxas, with more flags for every use.
    pub fn with_flags(&self, flags: &[String]) -> Self {
        Self { flags: [&self.flags[..], flags].concat(), ..self.clone() }
    }

    /// Such as "ptxas 12.6.85".
    pub fn describe(&self) -> Result<String> {
        Ok(format!("ptxas {}", toolchain::identify(&self.home, &self.program)?.1))
    }

    /// The cubin for `ptx`. An optimisation level among `extra_flags` replaces the one in [`Self::flags`].
    pub fn assemble(&self, ptx: &str, arch: Arch, extra_flags: &[&str]) -> Result<Vec<u8>> {
        let flags = merge(&self.flags, extra_flags);
        let arch = format!("-arch={arch}");
        let key = Key::new("assemble").tool(&self.program).text(&arch).texts(&flags).text(ptx);
        let stored = cache::file(&self.home, &key, |scratch| {
            let input = scratch.join("module.ptx");
            // PTX that was cut out of a fatbin ends in padding.
            fs::write(&input, ptx.trim_end_matches('\0')).cannot("write", &input)?;
            let mut command = self.home.compiler_command(&self.program, scratch);
            command.current_dir(scratch).arg(&arch).args(&flags).args(["module.ptx", "-o", "module.cubin"]);
            let warnings = self.home.run(Tool::Ptxas, &mut command)?;
            Ok(Made { file: scratch.join("module.cubin"), warnings, ..Made::default() })
        })?;
        stored.bytes()
    }

    /// A cached result that depends only on this ptxas with its flags, on `inputs`, and on the running executable.
    pub fn remember<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        inputs: &[&str],
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = Key::new("remember").tool(&self.program).tool(&std::env::current_exe().unwrap_or_default());
        cache::value(&self.home, &key.texts(&self.flags).texts(inputs), |_| make())
    }

    /// The cubin that nvlink makes of the device runtime and relocatable files, each given by its extension and content.
    pub fn link(&self, files: &[(&str, Vec<u8>)], arch: Arch) -> Result<Vec<u8>> {
        let (nvlink, arch) = (self.program.with_file_name("nvlink"), format!("-arch={arch}"));
        let key = Key::new("link cubins").tool(&nvlink).text(&arch);
        let key = files.iter().fold(key, |key, (extension, bytes)| key.text(extension).bytes(bytes));
        let stored = cache::file(&self.home, &key, |scratch| {
            let mut command = process::command(&nvlink, scratch);
            command.current_dir(scratch).args([&arch, "-o", "linked.cubin"]);
            for (index, (extension, bytes)) in files.iter().enumerate() {
                let name = format!("input{}.{extension}", index + 1);
                fs::write(scratch.join(&name), bytes).cannot("write in", scratch)?;
                command.arg(name);
            }
            let toolkit = self.program.ancestors().nth(2).unwrap_or(Path::new(""));
            let libraries = LIBRARY_FOLDERS.map(|folder| toolkit.join(folder).join("libcudadevrt.a"));
            command.args(libraries.into_iter().find(|library| library.is_file()));
            let warnings = self.home.run(Tool::Nvlink, &mut command)?;
            Ok(Made { file: scratch.join("linked.cubin"), warnings, ..Made::default() })
        })?;
        stored.bytes()
    }
}

fn merge(own: &[String], extra: &[&str]) -> Vec<String> {
    let extra = Flags::parse_for_ptxas(extra);
    let own = Flags::parse_for_ptxas(own).filter(|flag| flag.kind != Kind::Level || !extra.has(Kind::Level));
    // Full debug information holds the lines already, and ptxas objects to being asked for both.
    let has_lines = own.has(Kind::LineInfo) || own.has(Kind::DeviceDebug);
    own.words().chain(extra.filter(|flag| flag.kind != Kind::LineInfo || !has_lines).words()).collect()
}

/// A user's PTX file as ptxas would have it, which is in ASCII even in comments.
pub fn read_ptx(path: &Path) -> Result<String> {
    let text = cuvet_report::read_text_up_to(path, LARGEST_PTX).cannot("read", path)?;
    Ok(text.trim_end_matches('\0').replace(|letter: char| !letter.is_ascii(), "?"))
}
