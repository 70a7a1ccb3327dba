//! What a compiler would run for given arguments, read from `nvcc --dryrun` or `clang -###`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::diagnose::TRACE_PREFIX;
use crate::digest::Key;
use crate::error::{Error, Result, Tool};
use crate::flags::{Flags, Kind};
use crate::toolchain::Driver;
use crate::{Arch, Environment, Family, cache, process};

/// The arguments with which a driver lets its front end change the results of float arithmetic. The driver has by then
/// settled which of the user's flags override which, and which are for the host alone.
const FAST_MATH: &[&str] = &[
    // For cicc.
    "-fast-math",
    "-ftz=1",
    "-prec_div=0",
    "-prec_sqrt=0",
    // For `clang -cc1`.
    "-ffast-math",
    "-funsafe-math-optimizations",
    "-ffinite-math-only",
    "-menable-no-infs",
    "-menable-no-nans",
    "-fapprox-func",
    "-fno-signed-zeros",
    "-mreassociate",
    "-freciprocal-math",
    "-fgpu-approx-transcendentals",
    "-fcuda-approx-transcendentals",
    "-fdenormal-fp-math=preserve-sign,preserve-sign",
    "-fdenormal-fp-math-f32=preserve-sign,preserve-sign",
    // For LLVM's NVPTX back end.
    "-nvptx-prec-divf32=0",
    "-nvptx-prec-divf32=1",
    "-nvptx-prec-sqrtf32=0",
    "-nvptx-prec-sqrtf32=false",
];

/// Part of a cached plan's key. It changes with the fields of [`Plan`].
const FORMAT: &str = "plan 4, with link time";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    search_path: String,
    programs: Vec<String>,
    /// One for each run of the front end on device code.
    pub(super) front_ends: Vec<Arch>,
    pub(super) has_fast_math: bool,
    pub(super) restricts_parameters: bool,
    /// Whether it makes intermediate code for link-time optimisation.
    pub(super) is_for_link_time: bool,
    pub(super) assemblies: Vec<Assembly>,
    /// The value of `__CUDA_ARCH_LIST__`.
    pub(super) arch_list: Option<String>,
    /// Whether the program holds PTX beside its cubins.
    embeds_ptx: bool,
    /// One for each of the `front_ends`, under nvcc.
    readings: Vec<Reading>,
    /// Where any step looks for headers, whether the folder exists or not.
    pub(super) header_folders: Vec<PathBuf>,
    /// Those in which nvcc's host compiler looks unasked.
    pub(super) host_folders: Vec<PathBuf>,
}

/// How nvcc has its host compiler preprocess the source for one architecture.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Reading {
    program: String,
    pub(super) flags: Vec<String>,
    /// The one that holds if the flags name none, such as `gnu++17`.
    pub(super) standard: Option<String>,
}

/// One run of ptxas.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Assembly {
    pub(super) program: String,
    pub(super) ptx_arch: Arch,
    /// `None` where ptxas only checks PTX that is shipped without a cubin.
    pub(super) cubin_arch: Option<Arch>,
    pub(super) flags: Vec<String>,
}

impl Plan {
    /// `arguments` must hold no input and no output: the plan is for compiling any one file with them.
    pub(super) fn read(driver: &Driver, environment: &Environment, arguments: &[OsString]) -> Result<Self> {
        let search_path = environment.variable("PATH").unwrap_or_default();
        let key = invocation_key(FORMAT, driver, environment, arguments).text(&search_path);
        cache::value(&driver.home, &key, |scratch| {
            let mut command = process::command(&driver.program, scratch);
            environment.apply(&mut command);
            command.args(arguments).arg(if driver.family == Family::Nvcc { "--dryrun" } else { "-###" });
            command.args(["-c", "/dev/null", "-o"]).arg(scratch.join("plan.o"));
            let listing = driver.home.run_traced(driver.family.tool(), &mut command)?;
            // Older clangs exit with 0 from a dry run whatever they found.
            let errors: Vec<_> =
                listing.lines().filter(|line| !line.starts_with([' ', '#']) && line.contains(": error: ")).collect();
            if !errors.is_empty() {
                return Err(Error::Rejected { tool: driver.family.tool(), output: errors.join("\n") });
            }
            let mut plan = Self::parse(&listing, search_path.to_string_lossy().into());
            plan.host_folders = plan.ask_for_host_folders(driver, environment, scratch)?;
            plan.header_folders.extend_from_slice(&plan.host_folders);
            Ok(plan)
        })
    }

    fn ask_for_host_folders(&self, driver: &Driver, environment: &Environment, scratch: &Path) -> Result<Vec<PathBuf>> {
        let Some(reading) = self.readings.first() else { return Ok(Vec::new()) };
        let mut command = process::command(&self.locate_from(&environment.directory, &reading.program)?, scratch);
        environment.apply(&mut command);
        let said = driver.home.run(Tool::HostCompiler, command.args(["-E", "-v", "-x", "c++", "/dev/null"]))?;
        let missing = said.lines().filter_map(|line| line.strip_prefix("ignoring nonexistent directory "));
        let listed = said.lines().skip_while(|line| !line.starts_with("#include <")).skip(1);
        let listed = listed.map_while(|line| line.strip_prefix(' '));
        Ok(listed.chain(missing.map(|quoted| quoted.trim_matches('"'))).map(PathBuf::from).collect())
    }

    /// Whether `gpu` finds code that it can run in what this builds.
    pub(super) fn loads_on(&self, gpu: Arch) -> bool {
        self.assemblies.iter().filter_map(|assembly| assembly.cubin_arch).any(|arch| arch.cubin_runs_on(gpu))
            || self.embeds_ptx && self.front_ends.iter().any(|arch| arch.ptx_runs_on(gpu))
    }

    pub(super) fn reading_for(&self, arch: Arch) -> Reading {
        let found = self.front_ends.iter().zip(&self.readings).find(|(own, _)| **own == arch);
        found.map(|(_, reading)| reading.clone()).unwrap_or_default()
    }

    /// The ptxas that this compiler really runs, which need not be the one beside it.
    pub(crate) fn default_ptxas(driver: &Driver) -> Result<PathBuf> {
        let mut arguments = driver.arguments.clone();
        match driver.family {
            Family::Nvcc => arguments.extend(["-x", "cu"].map(OsString::from)),
            Family::Clang => {
                arguments.extend(["-x", "cuda", "--offload-arch=sm_75", "-nocudainc", "-nocudalib"].map(OsString::from))
            }
        }
        if let (Family::Nvcc, Some(host)) = (driver.family, &driver.host) {
            arguments.extend(["-ccbin".into(), host.program.clone().into()]);
        }
        let plan = Self::read(driver, &Environment::default(), &arguments)?;
        plan.locate(plan.assemblies.first().map_or("ptxas", |assembly| &assembly.program))
    }

    pub(super) fn locate(&self, program: &str) -> Result<PathBuf> {
        self.locate_from("".as_ref(), program)
    }

    fn locate_from(&self, directory: &Path, program: &str) -> Result<PathBuf> {
        process::find_from(directory, self.search_path.as_ref(), program).ok_or_else(|| Error::ToolMissing {
            name: program.to_owned(),
            reason: "it is neither in the compiler's toolkit nor on PATH; a clang of your own may need --flags=--cuda-path=DIR".into(),
        })
    }

    /// Adds the identity of every tool in the pipeline, so that a wrapper is never taken for the real one.
    pub(super) fn add_tools(&self, key: Key) -> Key {
        self.programs.iter().filter_map(|program| self.locate(program).ok()).fold(key, |key, path| key.tool(&path))
    }

    fn parse(listing: &str, search_path: String) -> Self {
        let mut plan = Self { search_path, ..Self::default() };
        let mut cicc_folder = "";
        let mut ptx_files: Vec<(String, Arch)> = Vec::new();
        for line in listing.lines() {
            let Some(step) = line.strip_prefix(TRACE_PREFIX).or(line.starts_with(" \"").then_some(line)) else {
                continue;
            };
            match step.split_once('=').filter(|(name, _)| !name.contains([' ', '"'])) {
                Some(("PATH", value)) => plan.search_path = value.into(),
                Some(("CICC_PATH", value)) => cicc_folder = value,
                Some(_) => {}
                None => {
                    if let Some([program, arguments @ ..]) = shlex::split(step).as_deref() {
                        plan.add_step(program.replace("$CICC_PATH", cicc_folder), arguments, &mut ptx_files);
                    }
                }
            }
        }
        plan
    }

    fn add_step(&mut self, program: String, arguments: &[String], ptx_files: &mut Vec<(String, Arch)>) {
        let after = |option: &str| arguments.iter().skip_while(|word| *word != option).nth(1);
        let name = Path::new(&program).file_name().unwrap_or_default();
        if let Some(list) = arguments.iter().find_map(|word| word.strip_prefix("-D__CUDA_ARCH_LIST__=")) {
            self.arch_list = Some(list.to_owned());
        }
        let flags = Flags::parse(arguments);
        let folders = flags.iter().filter(|flag| flag.kind.names_headers() && flag.kind != Kind::PreInclude);
        self.header_folders.extend(folders.map(|flag| PathBuf::from(flag.value())));
        if arguments.iter().any(|word| word == "-E")
            && flags.of(Kind::Define).any(|flag| flag.value().starts_with("__CUDA_ARCH__="))
        {
            let flags = flags.without(&[Kind::Input, Kind::Output]).words().collect();
            self.readings.push(Reading { program: program.clone(), flags, standard: None });
        } else if let Some(reading) = self.readings.last_mut().filter(|_| name == "cicc") {
            reading.standard = arguments.iter().find_map(|word| Some(format!("gnu++{}", word.strip_prefix("--c++")?)));
        }
        let is_front_end = name == "cicc" || arguments.iter().any(|word| word == "-fcuda-is-device");
        if is_front_end && let Some(arch) = after("-arch").or(after("-target-cpu")).and_then(|name| name.parse().ok()) {
            self.front_ends.push(arch);
            // LLVM's options take one dash or two.
            let is_fast = |word: &String| {
                FAST_MATH.contains(&word.as_str())
                    || word.strip_prefix('-').is_some_and(|rest| FAST_MATH.contains(&rest))
            };
            self.has_fast_math |= arguments.iter().any(is_fast);
            self.is_for_link_time |= arguments.iter().any(|word| word == "-lto" || word == "-olto");
            self.restricts_parameters |= arguments.iter().any(|word| word == "-kernel-params-are-restrict");
            ptx_files.extend(after("-o").map(|file| (file.clone(), arch)));
        } else if let Some((input, ptx_arch)) = ptx_files.iter().rev().find(|(file, _)| arguments.contains(file))
            && let Some(assembly) = Assembly::parse(&program, arguments, input, *ptx_arch)
        {
            self.assemblies.push(assembly);
        }
        let holds_ptx = |word: &String| ptx_files.iter().any(|(file, _)| word.ends_with(&format!("file={file}")));
        self.embeds_ptx |= name == "fatbinary" && arguments.iter().any(holds_ptx);
        if !self.programs.contains(&program) {
            self.programs.push(program);
        }
    }
}

impl Assembly {
    /// `None` for a step that reads PTX but names no architecture, and so is not ptxas.
    fn parse(program: &str, arguments: &[String], input: &str, ptx_arch: Arch) -> Option<Self> {
        let all = Flags::parse_for_ptxas(arguments);
        let cubin_arch = Some(all.last(Kind::Architecture)?)
            .filter(|name| name.starts_with("sm_"))
            .and_then(|name| name.parse().ok());
        let own =
            all.without(&[Kind::Architecture, Kind::Output]).filter(|flag| ![input, "-m64"].contains(&flag.word()));
        Some(Self { program: program.into(), ptx_arch, cubin_arch, flags: own.words().collect() })
    }
}

/// A key for running the compiler with these arguments.
pub(super) fn invocation_key(purpose: &str, driver: &Driver, environment: &Environment, arguments: &[OsString]) -> Key {
    let key = Key::new(purpose).tool(&driver.program).tool(&driver.program.with_file_name("nvcc.profile"));
    environment.add_to(key.texts(arguments))
}
