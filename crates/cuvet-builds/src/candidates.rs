//! The compilations that may have made a module.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuvet_device::Code;
use cuvet_host::{DRY_RUN_VARIABLE, Libraries};
use cuvet_toolchain::flags::Kind;
use cuvet_toolchain::{CompileCommand, Error, Home, IoContext, Project, Result};

use crate::Watch;
use crate::store::{Record, Store, hash, key_of_ptx};

/// All that is known of the user's own builds.
#[derive(Clone, Debug, Default)]
pub struct Builds {
    /// The CUDA files of a compilation database.
    pub database: Vec<CompileCommand>,
    /// The executable. Without it no build is watched.
    pub cuvet: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    /// Several, for relocatable code.
    commands: Vec<CompileCommand>,
    /// When they began, if it is certain that they made the module.
    built_at: Option<SystemTime>,
    is_recorded: bool,
    /// Other compilations in the same folder that made the same code, and that may as well have made the module.
    pub rivals: Vec<Candidate>,
}

impl Candidate {
    pub fn recorded(command: CompileCommand) -> Self {
        Self { commands: vec![command], built_at: None, is_recorded: true, rivals: Vec::new() }
    }

    /// A source that the build has removed, or that has moved.
    pub fn missing_file(&self) -> Option<&Path> {
        self.commands.iter().map(|command| command.file.as_path()).find(|file| self.is_recorded && !file.exists())
    }
}

fn is_relocatable(command: &CompileCommand) -> bool {
    command.flags().is_ok_and(|flags| flags.is_relocatable())
}

impl Builds {
    /// The likeliest first, for a module in `binary` that has a kernel whose own name is `word`.
    pub fn candidates(&self, home: &Home, code: &Code, binary: &Path, word: &str) -> Vec<Candidate> {
        // Each wrong guess costs a compilation, so the files that name the kernel go first.
        let by_mention = |mut commands: Vec<CompileCommand>| {
            let mentions =
                |file: &Path| std::fs::read(file).is_ok_and(|text| String::from_utf8_lossy(&text).contains(word));
            commands.sort_by_cached_key(|command| !mentions(&command.file));
            commands
        };
        let store = Store::of_device_code(home);
        let loose = [hash(&code.cubin[..])].into_iter().chain(code.ptx.iter().map(|text| key_of_ptx(text)));
        let keys: Vec<u64> = if code.fingerprints.is_empty() { loose.collect() } else { code.fingerprints.clone() };
        let found: Vec<Vec<Record>> = keys.iter().map(|&key| store.find(key, binary)).collect();
        let best = || found.iter().filter_map(|records| records.first());
        let mut all = Vec::new();
        if best().any(|record| is_relocatable(&record.command)) {
            let is_sure = best().all(|record| record.is_exact);
            let built_at = best().map(|record| record.started).min().filter(|_| is_sure);
            all.push(Candidate {
                commands: distinct(best().flat_map(Record::commands)),
                built_at,
                is_recorded: true,
                rivals: Vec::new(),
            });
        } else {
            for record in found.iter().flatten() {
                let built_at = record.is_exact.then_some(record.started);
                let is_rival = |other: &&Record| {
                    let directory = |record: &Record| record.command.environment.directory.clone();
                    record.is_exact
                        && other.is_exact
                        && other.output != record.output
                        && directory(other) == directory(record)
                };
                let others = found.iter().flatten().filter(is_rival).flat_map(Record::commands);
                let rivals: Vec<_> = others.map(Candidate::recorded).collect();
                let candidate =
                    |command| Candidate { built_at, rivals: rivals.clone(), ..Candidate::recorded(command) };
                all.extend(by_mention(record.commands().collect()).into_iter().map(candidate));
            }
        }
        let listed = |commands| Candidate { commands, built_at: None, is_recorded: false, rivals: Vec::new() };
        if code.fingerprints.len() > 1 || code.ptx.len() > 1 {
            let linked = distinct(self.database.iter().filter(|command| is_relocatable(command)).cloned());
            all.extend(Some(linked).filter(|linked| !linked.is_empty()).map(listed));
        }
        all.extend(by_mention(self.database.clone()).into_iter().map(|command| listed(vec![command])));
        all
    }

    /// `base` has the GPU and the user's choice of compiler, which takes the place of a database's.
    pub fn project(&self, base: &Project, candidate: &Candidate) -> Result<Project> {
        let commands = candidate.commands.iter().map(|command| self.unwrapped(base.home(), command));
        let with = base.with().filter(|_| !candidate.is_recorded);
        base.for_commands(&commands.collect::<Result<Vec<_>>>()?, with, candidate.built_at)
    }

    /// A script, such as `nvcc_wrapper`, is run until it starts a real compiler, to see what it tells that to do.
    fn unwrapped(&self, home: &Home, command: &CompileCommand) -> Result<CompileCommand> {
        let (mut start, file) = ([0; 2], command.compiler_path().ok().and_then(|path| std::fs::File::open(path).ok()));
        let is_script = file.is_some_and(|mut file| file.read_exact(&mut start).is_ok()) && start == *b"#!";
        let Some(cuvet) = self.cuvet.as_ref().filter(|_| is_script) else { return Ok(command.clone()) };
        let (scratch, guest) = (home.scratch()?, home.folder("guest")?);
        // The script may remove or rewrite its output.
        let mut arguments: Vec<_> = command.flags()?.without(&[Kind::Output, Kind::Dependencies]).words().collect();
        arguments.extend(["-o".into(), scratch.path().join("unit.o").display().to_string()]);
        let mut process = CompileCommand { arguments, ..command.clone() }.to_process(scratch.path())?;
        let watch = Watch::new(home, cuvet, &mut process)?;
        let watcher = Libraries::install(&guest).cannot("write in", &guest)?.watcher();
        process.env("LD_PRELOAD", watcher).env(DRY_RUN_VARIABLE, command.file.file_name().unwrap_or_default());
        let said = home.output(&mut process)?.stderr;
        watch.unfinished().into_iter().flatten().find(CompileCommand::is_cuda).ok_or_else(|| Error::ToolMissing {
            name: command.compiler.display().to_string(),
            reason: format!("it starts neither nvcc nor clang for CUDA. {}", String::from_utf8_lossy(&said).trim()),
        })
    }
}

fn distinct(commands: impl Iterator<Item = CompileCommand>) -> Vec<CompileCommand> {
    let mut files = HashSet::new();
    commands.filter(|command| files.insert(command.file.clone())).collect()
}
