//! `compile_commands.json`, as builds write it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, IoContext, Result};
use crate::flags::{Flags, Kind, split_flags};
use crate::{Environment, process};

/// They stand before a compiler, and may answer in its place or run it elsewhere.
pub const COMPILER_CACHES: &[&str] = &["ccache", "sccache", "distcc", "icecc", "buildcache"];
const LARGEST_DATABASE: u64 = 1 << 30;

/// How one file is compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CompileCommand {
    pub environment: Environment,
    pub file: PathBuf,
    /// Without launchers such as ccache.
    pub compiler: PathBuf,
    /// As written. See [`Self::flags`].
    pub arguments: Vec<String>,
}

#[derive(Deserialize)]
struct DatabaseEntry {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// Reads the database at `path`, or in that folder.
pub fn read_database(path: &Path) -> Result<Vec<CompileCommand>> {
    let path = if path.is_file() { path.into() } else { path.join("compile_commands.json") };
    if let Ok(false) = path.try_exists() {
        return Err(Error::Usage(format!(
            "there is no {}; name the build's folder, and have the build write that file, as \
             `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON` and `bear -- make` do",
            path.display()
        )));
    }
    let path = std::path::absolute(&path).cannot("read", &path)?;
    let malformed = |why: String| Error::Usage(format!("{} is not a compilation database: {why}", path.display()));
    let text = cuvet_report::read_text_up_to(&path, LARGEST_DATABASE).cannot("read", &path)?;
    let entries: Vec<DatabaseEntry> = serde_json::from_str(&text).map_err(|why| malformed(why.to_string()))?;
    let command = |entry: DatabaseEntry| {
        let words = entry.arguments.map_or_else(|| split_flags(&entry.command.unwrap_or_default()), Ok)?;
        let mut words = without_launchers(&words).iter().cloned();
        let compiler = words.next().ok_or_else(|| malformed(format!("{} has no command", entry.file.display())))?;
        let directory = path.with_file_name("").join(entry.directory);
        // Ninja's rules may go on to a second command, which writes the dependencies.
        let arguments = words.take_while(|word| word != "&&").collect();
        let (file, environment) = (directory.join(entry.file), Environment::in_directory(directory));
        Ok(CompileCommand { environment, file, compiler: compiler.into(), arguments })
    };
    entries.into_iter().map(command).collect()
}

/// From the compiler on.
pub fn without_launchers(words: &[String]) -> &[String] {
    let name = |word: &'_ str| word.rsplit('/').next().unwrap_or_default().to_owned();
    match words {
        [cd, _, and, rest @ ..] if cd == "cd" && and == "&&" => without_launchers(rest),
        [first, _, _, rest @ ..] if name(first) == "kokkos_launch_compiler" && !rest.is_empty() => &words[3..],
        [first, second, rest @ ..] if name(first) == "cuvet" && second == "cc" => without_launchers(rest),
        [first, rest @ ..] if COMPILER_CACHES.contains(&name(first).as_str()) => without_launchers(rest),
        [first, rest @ ..] if name(first) == "env" || name(first).contains('=') => without_launchers(rest),
        _ => words,
    }
}

impl CompileCommand {
    /// Whether the file is compiled as CUDA.
    pub fn is_cuda(&self) -> bool {
        let by_name = || self.compiler.ends_with("nvcc_wrapper") || crate::has_extension(&self.file, "cu");
        Flags::parse(&self.arguments).is_cuda().unwrap_or_else(by_name)
    }

    /// Whether the compiler reads `-DA,B` as two macros.
    pub fn splits_lists(&self) -> bool {
        self.compiler.ends_with("nvcc")
    }

    /// The arguments with `@file` and nvcc's `--options-file` replaced by what they hold.
    pub fn flags(&self) -> Result<Flags> {
        Flags::read(&self.arguments, &self.environment.directory)
    }

    /// All that the command compiles, as its `flags` spell them.
    pub fn sources(&self, flags: &Flags) -> Vec<PathBuf> {
        let inputs = flags.of(Kind::Input).filter(|flag| !flag.is_link_input()).map(|flag| PathBuf::from(flag.value()));
        let is_file = |path: &Path| flags.has(Kind::Language) && self.environment.directory.join(path).is_file();
        inputs.filter(|path| crate::is_source(path) || is_file(path)).collect()
    }

    /// Where the command finds its compiler. A cache that goes by the compiler's name is passed over.
    pub fn compiler_path(&self) -> Result<PathBuf> {
        let is_cache = |path: &PathBuf| {
            path.canonicalize().is_ok_and(|real| COMPILER_CACHES.iter().any(|cache| real.ends_with(cache)))
        };
        let search_path = self.environment.variable("PATH").unwrap_or_default();
        let find = |name: &Path| process::find_all_from(&self.environment.directory, &search_path, name.to_owned());
        let mut named = find(&self.compiler).peekable();
        let others = named.peek().and(self.compiler.file_name()).into_iter().flat_map(|name| find(name.as_ref()));
        named.chain(others).find(|path| !is_cache(path)).ok_or_else(|| Error::ToolMissing {
            name: self.compiler.display().to_string(),
            reason: format!("the build of {} names it, and it is not there", self.file.display()),
        })
    }

    /// The command itself, for running.
    pub fn to_process(&self, scratch: &Path) -> Result<std::process::Command> {
        let mut command = process::command(&self.compiler_path()?, scratch);
        self.environment.apply(&mut command);
        command.args(&self.arguments);
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn launchers_go_and_response_files_are_read_from_the_entrys_folder() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("includes.rsp"), "-I\"a b\" @more.rsp").unwrap();
        fs::write(folder.path().join("more.rsp"), "-DX").unwrap();
        let database = r#"[
            {"directory": ".", "file": "k.cpp", "command": "ccache /c/nvcc --options-file includes.rsp -x cu && nvcc -M"},
            {"directory": ".", "file": "h.cpp", "arguments": ["g++", "@missing.rsp"]}]"#;
        fs::write(folder.path().join("compile_commands.json"), database).unwrap();
        let [cuda, host] = &read_database(folder.path()).unwrap()[..] else { panic!("two entries") };
        assert_eq!(cuda.compiler, Path::new("/c/nvcc"));
        assert_eq!(Vec::from_iter(cuda.flags().unwrap().words()), ["-Ia b", "-DX", "-x", "cu"]);
        assert!(cuda.is_cuda() && !host.is_cuda());
        assert!(host.flags().unwrap_err().to_string().contains("missing.rsp"));
    }
}
