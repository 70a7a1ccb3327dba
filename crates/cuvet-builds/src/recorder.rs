//! What runs after each compiler under the command, in its folder and with its variables.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use cuvet_sass::Fatbin;
use cuvet_toolchain::flags::{Flag, Flags, Kind};
use cuvet_toolchain::{
    CompileCommand, Environment, Home, IoContext, Result, with_real_toolkit, without_launchers, write_whole,
};
use object::{Architecture, Object};

use crate::host_code::HostCode;
use crate::store::{Record, Store, hash, key_of_ptx, marks_in};
use crate::watch::{UNFINISHED_VARIABLE, Unfinished};

/// File systems stamp files by a coarse clock.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

pub enum Ending {
    Succeeded {
        started: SystemTime,
    },
    /// It failed, or was stopped before it began.
    Unfinished,
}

/// `words` are the whole command line, launchers included.
pub fn record(home: &Home, words: &[String], ending: Ending) -> Result<()> {
    let own = without_launchers(words);
    let Some((compiler, arguments)) = own.split_first() else { return Ok(()) };
    let environment = Environment::capture().cannot("read", ".".as_ref())?;
    // A build may rewrite or remove its options files.
    let flags = Flags::read(arguments, &environment.directory)?;
    let real =
        |flag: &Flag, word: &String| if flag.kind == Kind::Define { word.clone() } else { with_real_toolkit(word) };
    let arguments = flags.iter().flat_map(|flag| flag.words().iter().map(move |word| real(flag, word))).collect();
    let compiler = past_mirror(home, compiler.into());
    let command = CompileCommand { environment, file: PathBuf::new(), compiler, arguments };
    let files: Vec<_> = command.sources(&flags).iter().map(|file| command.environment.directory.join(file)).collect();
    let Ending::Succeeded { started } = ending else { return note_unfinished(&command, &flags, files) };
    for (output, files) in outputs(&flags, &files, started) {
        let command = CompileCommand { file: files[0].clone(), ..command.clone() };
        let is_cuda = |file: &&PathBuf| CompileCommand { file: file.into(), ..command.clone() }.is_cuda();
        let cuda_files: Vec<PathBuf> = files.iter().filter(is_cuda).cloned().collect();
        let is_linked_with_more = flags.of(Kind::Input).any(|flag| flag.is_link_input());
        // A later check may model another GPU.
        let is_native = flags.of(Kind::Architecture).any(|flag| flag.value() == "native");
        let is_exact = !is_linked_with_more && !is_native && (cuda_files.len() == 1 || flags.is_relocatable());
        let (bytes, is_launched) = (fs::read(&output).cannot("read", &output)?, own.len() < words.len());
        let (output, marks) = (output.canonicalize().cannot("find", &output)?, marks_in(&bytes[..]));
        let record = Record { command, files: cuda_files, output, marks, started, is_exact, host_code: None };
        let add = |store: &Store, key, record: &Record| {
            // Unless the launcher had the result in its cache, the compiler itself has just been recorded.
            let is_known = || store.read(key).iter().any(|known| known.started >= started);
            if is_launched && is_known() { Ok(()) } else { store.add(key, record) }
        };
        for key in if record.files.is_empty() { Vec::new() } else { device_keys(&bytes) } {
            add(&Store::of_device_code(home), key, &record)?;
        }
        if let Some(code) = HostCode::of(&bytes) {
            add(&Store::of_host_code(home), code.key(), &Record { files, host_code: Some(code), ..record })?;
        }
    }
    Ok(())
}

/// `cuvet cc` runs nvcc from a copy of its toolkit whose ptxas is cuvet.
fn past_mirror(home: &Home, compiler: PathBuf) -> PathBuf {
    compiler.read_link().ok().filter(|_| compiler.starts_with(home.root().join("mirrors"))).unwrap_or(compiler)
}

fn note_unfinished(command: &CompileCommand, flags: &Flags, files: Vec<PathBuf>) -> Result<()> {
    let Some(folder) = env::var_os(UNFINISHED_VARIABLE) else { return Ok(()) };
    let inputs = flags.of(Kind::Input).map(|flag| command.environment.directory.join(flag.value()));
    let inputs = inputs.filter(|input| input.is_file()).collect();
    let commands = files.into_iter().map(|file| CompileCommand { file, ..command.clone() }).collect();
    let json = serde_json::to_vec(&Unfinished { inputs, commands }).unwrap_or_default();
    write_whole(&Path::new(&folder).join(std::process::id().to_string()), json)
}

/// Each file that the compiler has written, with the sources that went into it.
fn outputs(flags: &Flags, files: &[PathBuf], started: SystemTime) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let folder = Path::new(flags.last(Kind::OutputFolder).unwrap_or_default());
    let is_linked = ![Kind::Compile, Kind::CompileRelocatable].iter().any(|kind| flags.has(*kind));
    let mut found = match flags.last(Kind::Output) {
        Some(output) => vec![(output.into(), files.to_vec())],
        None if is_linked && !flags.has(Kind::OtherOutput) => vec![(folder.join("a.out"), files.to_vec())],
        None => {
            let named = |file: &PathBuf| {
                let name = Path::new(file.file_name().unwrap_or_default());
                ["o", "ptx", "cubin", "fatbin"].map(|kind| (folder.join(name.with_extension(kind)), vec![file.clone()]))
            };
            files.iter().flat_map(named).collect()
        }
    };
    let is_new = |file: fs::Metadata| file.is_file() && file.modified().is_ok_and(|time| time + CLOCK_SLACK >= started);
    found.retain(|(output, files)| !files.is_empty() && output.metadata().is_ok_and(is_new));
    found
}

/// One for each image that a program could hand to CUDA.
fn device_keys(output: &[u8]) -> Vec<u64> {
    let mut keys: Vec<u64> = Fatbin::find_all(output).iter().map(|fatbin| fatbin.fingerprint).collect();
    if keys.is_empty() {
        let is_cubin = object::File::parse(output).is_ok_and(|file| file.architecture() != Architecture::X86_64);
        let ptx = str::from_utf8(output).ok().filter(|text| cuvet_toolchain::target_of(text).is_some());
        keys.extend(is_cubin.then(|| hash(output)).or(ptx.map(key_of_ptx)));
    }
    keys
}
