//! Which files to lint, and with which flags.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use cuvet_toolchain::flags::Flags;
use cuvet_toolchain::{Arch, CompileCommand, IoContext, has_extension, read_database};

use crate::flags::ClangFlags;
use crate::{Error, Result};

const DATABASE: &str = "compile_commands.json";

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Files and folders. With none, all that the database lists, or else the working folder.
    pub paths: Vec<PathBuf>,
    /// A compile_commands.json or its folder. With none, one is looked for near the first path.
    pub database: Option<PathBuf>,
    /// The compiler whose headers are read. With none, that of the database, or else the usual choice.
    pub with: Option<String>,
    /// In nvcc's or clang's spelling.
    pub flags: Vec<String>,
    pub include_dirs: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub arch: Arch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Job {
    pub(crate) file: PathBuf,
    pub(crate) flags: ClangFlags,
    /// It was only found in a folder, and needs no job of its own if another file includes it.
    pub(crate) is_loose_header: bool,
}

pub(crate) struct Plan {
    pub(crate) jobs: Vec<Job>,
    /// The nvcc that the database names, if it is on this machine.
    pub(crate) compiler: Option<String>,
    pub(crate) database: Option<PathBuf>,
    pub(crate) host_commands: Vec<CompileCommand>,
}

fn real(path: &Path) -> Result<PathBuf> {
    let real = fs::canonicalize(path).cannot_read_input(path)?;
    match real.to_str() {
        Some(_) => Ok(real),
        None => Err(Error::Usage(format!("cannot lint {}: its path is not UTF-8", real.display()))),
    }
}

impl Request {
    pub(crate) fn plan(&self) -> Result<Plan> {
        let here = env::current_dir().cannot("read", Path::new("."))?;
        let mut paths = self.paths.iter().map(|path| real(path)).collect::<Result<Vec<_>>>()?;
        if paths.is_empty() && self.database.is_none() {
            paths.push(real(&here)?);
        }
        let database = self.database.clone().or_else(|| nearby_database(&paths[0]));
        let commands = database.as_deref().map(read_database).transpose()?.unwrap_or_default();
        let (mut commands, host_commands): (Vec<_>, Vec<_>) = commands.into_iter().partition(CompileCommand::is_cuda);
        commands.iter_mut().for_each(|command| command.file = real(&command.file).unwrap_or(command.file.clone()));

        let mut files = BTreeSet::new();
        for path in &paths {
            if path.is_dir() {
                find_sources(path, &mut files)?;
            } else if path.is_file() {
                files.insert(path.clone());
            } else {
                return Err(Error::Usage(format!("{} is neither a file nor a folder", path.display())));
            }
        }
        // What a build leaves out often needs flags or libraries that are not there.
        if self.database.is_some() {
            files.retain(|file| paths.contains(file));
        }
        let is_wanted = |file: &PathBuf| paths.is_empty() || paths.iter().any(|path| file.starts_with(path));
        files.extend(commands.iter().map(|command| command.file.clone()).filter(is_wanted));
        if files.is_empty() {
            return Err(Error::Usage(
                "there is no CUDA file to lint: name .cu files, a folder that holds some, or a build with -p".into(),
            ));
        }

        let extra = self.own_flags(&here, &paths)?;
        let job = |file: &PathBuf, command: Option<&CompileCommand>| -> Result<Job> {
            let own = command.map(CompileCommand::flags).transpose()?.unwrap_or_default();
            let all = Flags::parse(&own.words().chain(extra.iter().cloned()).collect::<Vec<_>>());
            let directory = command.map_or(&here, |command| &command.environment.directory);
            let flags =
                ClangFlags::translate(&all, directory, command.is_none_or(CompileCommand::splits_lists), self.arch);
            Ok(Job { is_loose_header: has_extension(file, "cuh") && !paths.contains(file), file: file.clone(), flags })
        };
        let mut jobs = Vec::new();
        for file in &files {
            let shared = |command: &&CompileCommand| {
                command.file.iter().zip(file).take_while(|(one, other)| one == other).count()
            };
            // A file that is built in several ways may hold other code in each.
            let own = commands.iter().filter(|command| command.file == *file).map(Some);
            let first = jobs.len();
            for command in [commands.iter().rev().max_by_key(shared)].into_iter().chain(own) {
                let job = job(file, command)?;
                if !jobs[first..].contains(&job) {
                    jobs.push(job);
                }
            }
        }
        let mut compilers = commands.iter().map(|command| &command.compiler);
        let compiler = compilers
            .find(|compiler| compiler.ends_with("nvcc") && compiler.is_file())
            .map(|path| path.display().to_string());
        Ok(Plan { jobs, compiler, database, host_commands })
    }

    /// The flags from the command line, with absolute paths, then the folders in which headers usually are.
    fn own_flags(&self, here: &Path, paths: &[PathBuf]) -> Result<Vec<String>> {
        let given = Flags::read(&self.flags, here)?;
        let mut words: Vec<String> = given.words().collect();
        words.extend(ClangFlags::translate(&given, here, true, self.arch).includes);
        words.extend(self.defines.iter().map(|define| format!("-D{}", define.replace(',', "\\,"))));
        let usual = paths
            .iter()
            .filter(|path| path.is_dir())
            .flat_map(|path| [path.clone(), path.join("include"), path.with_file_name("include")]);
        let mut seen = HashSet::new();
        let folders =
            self.include_dirs.iter().map(|folder| here.join(folder)).chain(usual.filter(|folder| folder.is_dir()));
        words.extend(
            folders
                .filter(|folder| seen.insert(folder.clone()))
                .map(|folder| format!("-I{}", folder.display()).replace(',', "\\,")),
        );
        Ok(words)
    }
}

/// A database in, or in the `build` folder of, a folder above the path, that lists a file under the path.
fn nearby_database(path: &Path) -> Option<PathBuf> {
    let candidates = path.ancestors().flat_map(|folder| [folder.join(DATABASE), folder.join("build").join(DATABASE)]);
    let lists_path = |command: &CompileCommand| real(&command.file).is_ok_and(|file| file.starts_with(path));
    candidates
        .filter(|file| file.is_file())
        .find(|file| read_database(file).is_ok_and(|commands| commands.iter().any(lists_path)))
}

fn find_sources(folder: &Path, found: &mut BTreeSet<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder).cannot("read", folder)? {
        let path = entry.cannot("read", folder)?.path();
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if path.is_dir() && !path.is_symlink() && !is_hidden && !path.join("CMakeCache.txt").exists() {
            find_sources(&path, found)?;
        } else if path.is_file() && (has_extension(&path, "cu") || has_extension(&path, "cuh")) {
            found.insert(real(&path)?);
        }
    }
    Ok(())
}
