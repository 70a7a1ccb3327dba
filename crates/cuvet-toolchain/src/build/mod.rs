//! Builds the user's program, and the side builds that it is checked against.

mod adapt;
mod arguments;
mod dependencies;
mod device_link;
mod host_lines;
mod inline_assembly;
mod link_time;
mod naming;
mod other;
pub(crate) mod plan;
mod target;
mod unit;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;

use self::arguments::Arguments;
pub(crate) use self::device_link::link_device_code;
pub use self::link_time::{LinkTimeOutput, TwinLink, UsedByHost};
use self::plan::{Plan, invocation_key};
pub use self::target::Target;
use crate::cache::{self, Made, Stored};
use crate::digest::sha256_of_file;
use crate::error::{Error, IoContext, Result, Tool};
use crate::flags::Flags;
use crate::{Arch, Environment, Family, Toolchain};

/// What the user asked to have built. Relative paths start at its environment's folder.
#[derive(Clone, Debug, Default)]
pub struct BuildRequest {
    pub sources: Vec<PathBuf>,
    /// For the compiler: see [`split_flags`](crate::split_flags).
    pub flags: Vec<String>,
    pub include_dirs: Vec<PathBuf>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// The GPU that is modelled, and the target unless `flags` name one.
    pub arch: Arch,
    pub environment: Environment,
    /// The user's own build has compiled it in just this way, so cuvet adds nothing that could change the code.
    pub is_built: bool,
}

impl BuildRequest {
    /// As they are found from cuvet's own working folder.
    pub(crate) fn source_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.sources.iter().map(|source| self.environment.directory.join(source))
    }

    /// Refuses what no compiler could build a program with, before one is downloaded.
    pub fn check_flags(&self) -> Result<()> {
        self.read_flags().map(drop)
    }

    fn read_flags(&self) -> Result<Flags> {
        Flags::read(&self.flags, &self.environment.directory)?.for_program()
    }
}

/// An executable in the cache.
#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    /// What the compiler printed; empty if nothing.
    pub warnings: String,
}

#[derive(Clone, Debug)]
pub struct Ptx {
    pub text: String,
    pub arch: Arch,
}

/// A side build. All but `Shipped` have line tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PtxBuild {
    /// The user's flags alone, for a program that embeds no PTX.
    Shipped,
    ShippedWithLines,
    /// The source level.
    Unoptimised,
    /// `ShippedWithLines`, with no multiply and add fused.
    ShippedUncontracted,
    /// `Unoptimised`, with no multiply and add fused.
    UnoptimisedUncontracted,
    /// `Described`, with calls to `__ubsan_handle_*` where behaviour is undefined. Only clang can add them.
    Checked,
    /// `Unoptimised`, with its types described in DWARF. For nvcc the two are the same.
    Described,
    /// `ShippedWithLines`, at a high level if the flags name none.
    Optimised,
    /// `Optimised`, with any two types allowed to alias. Only clang has such a flag.
    WithoutStrictAliasing,
    /// `Optimised`, as if no pointer were `__restrict__`.
    WithoutRestrict,
}

impl PtxBuild {
    pub fn is_unoptimised(self) -> bool {
        matches!(self, Self::Unoptimised | Self::UnoptimisedUncontracted | Self::Checked | Self::Described)
    }

    pub fn is_uncontracted(self) -> bool {
        matches!(self, Self::ShippedUncontracted | Self::UnoptimisedUncontracted)
    }
}

/// One program in the hands of one toolchain. Its methods may run on several threads at once.
#[derive(Debug)]
pub struct Build {
    toolchain: Toolchain,
    arguments: Arguments,
    request: BuildRequest,
    units: Vec<Unit>,
    /// Whether this is clang at work on nvcc's program, of which it need not accept every statement.
    adapts_source: bool,
}

#[derive(Debug)]
struct Unit {
    source: PathBuf,
    /// As the compiler is given it, which decides `__FILE__` and internal names.
    spelled: PathBuf,
    is_cuda: bool,
    plan: Plan,
}

/// Whether `path` is named like a CUDA, C++ or C source file.
pub fn is_source(path: &Path) -> bool {
    ["cu", "cpp", "cc", "cxx", "c++", "c"].iter().any(|extension| has_extension(path, extension))
}

/// In either case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

impl Build {
    /// Checks the request and the flags. Nothing is compiled yet.
    pub fn new(toolchain: &Toolchain, request: &BuildRequest) -> Result<Self> {
        if request.sources.is_empty() {
            return Err(Error::Usage("there is no source file to build".into()));
        }
        let arguments = Arguments::new(toolchain.driver(), request)?;
        let unit = |(source, spelled): (PathBuf, &PathBuf)| {
            check_source(toolchain.family(), &source, arguments.all_is_cuda)?;
            let is_cuda = arguments.all_is_cuda || has_extension(&source, "cu");
            let plan = Plan::read(toolchain.driver(), &request.environment, &arguments.object(spelled, is_cuda))?;
            Ok(Unit { source, spelled: spelled.clone(), is_cuda, plan })
        };
        let units = request.source_paths().zip(&request.sources).map(unit).collect::<Result<_>>()?;
        Ok(Self { toolchain: toolchain.clone(), arguments, request: request.clone(), units, adapts_source: false })
    }

    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    pub fn sources(&self) -> &[PathBuf] {
        &self.request.sources
    }

    /// The sources that are compiled as CUDA, in the order given.
    pub fn device_sources(&self) -> impl Iterator<Item = &Path> {
        self.units.iter().filter(|unit| unit.is_cuda).map(|unit| unit.source.as_path())
    }

    /// Compiles and links. `stubs` holds the `libcudart.so` to link against, for [`Toolchain::cuda_major`].
    pub fn program(&self, stubs: &Path) -> Result<Program> {
        self.program_overlapping(stubs, |_| {})
    }

    /// As [`Build::program`]. While the linker runs, `meanwhile` is given the object files of the CUDA sources.
    pub fn program_overlapping(&self, stubs: &Path, meanwhile: impl FnOnce(&[&Path]) + Send) -> Result<Program> {
        // Collected whole, so that the first error is the first file's whichever thread finished first.
        let objects: Vec<_> = self.units.par_iter().map(|unit| self.object(unit)).collect();
        let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;
        let of_cuda = self.units.iter().zip(&objects).filter(|(unit, _)| unit.is_cuda);
        let files: Vec<&Path> = of_cuda.map(|(_, object)| object.file.as_path()).collect();
        let program = rayon::join(|| self.link(&objects, stubs), || meanwhile(&files)).0?;
        let said = objects.iter().chain([&program]).map(|step| step.warnings.as_str());
        let warnings = said.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n");
        Ok(Program { path: program.file, warnings })
    }

    /// How `source` is compiled for the modelled GPU; [`Error::NoDeviceCode`] if it is not.
    pub fn target(&self, source: &Path) -> Result<Target> {
        Target::choose(&self.toolchain, &self.unit(source)?.plan, self.request.arch)?
            .ok_or_else(|| Error::NoDeviceCode { file: source.to_owned(), gpu: self.request.arch })
    }

    /// Where the flags name no architecture and so cuvet chose one: the one that the compiler would have built for by
    /// itself, if the modelled GPU could load nothing of that build.
    pub fn unloadable_default(&self) -> Option<Arch> {
        let unit = self.units.iter().find(|unit| unit.is_cuda).filter(|_| self.arguments.is_target_implied)?;
        let arguments = self.arguments.without_target(&unit.spelled);
        let plan = Plan::read(self.toolchain.driver(), &self.request.environment, &arguments).ok()?;
        plan.front_ends.first().copied().filter(|_| !plan.loads_on(self.request.arch))
    }

    /// A side build of `source`, for [`Target::ptx_arch`]. It runs no ptxas.
    pub fn ptx(&self, source: &Path, kind: PtxBuild) -> Result<Ptx> {
        let arch = self.target(source)?.ptx_arch;
        Ok(Ptx { text: self.ptx_for(self.unit(source)?, kind, arch)?.text()?, arch })
    }

    /// Whether `source` and its headers have stood unchanged since `time`. It costs the unoptimised build.
    pub fn predates(&self, source: &Path, time: SystemTime) -> Result<bool> {
        Ok(self.ptx_for(self.unit(source)?, PtxBuild::Unoptimised, self.target(source)?.ptx_arch)?.predates(time))
    }

    /// The object file of `source`, whose DWARF describes the host's types.
    pub fn object_file(&self, source: &Path) -> Result<PathBuf> {
        Ok(self.object(self.unit(source)?)?.file)
    }

    fn unit(&self, source: &Path) -> Result<&Unit> {
        let unit = self.units.iter().find(|unit| unit.source == source);
        unit.ok_or_else(|| Error::Usage(format!("{} is not part of this build", source.display())))
    }

    fn ptx_for(&self, unit: &Unit, kind: PtxBuild, arch: Arch) -> Result<Stored> {
        let arguments = self.arguments.ptx(&unit.spelled, kind, arch, unit.plan.arch_list.as_deref());
        self.compile(unit, arguments, "unit.ptx")
    }

    fn object(&self, unit: &Unit) -> Result<Stored> {
        let mut arguments = self.arguments.object(&unit.spelled, unit.is_cuda);
        arguments.push("-c".into());
        self.compile(unit, arguments, "unit.o").map_err(|error| match error {
            Error::InvalidPtx { output, lines, .. } if self.is_inline_assembly(unit, &lines) => {
                Error::Rejected { tool: Tool::Ptxas, output }
            }
            // nvcc names its intermediate files after the source, and lists them with commas between.
            Error::Rejected { tool: Tool::Fatbinary, .. }
                if unit.source.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b',')) =>
            {
                let source = unit.spelled.display();
                Error::Usage(format!("nvcc cannot build {source}, because its name holds a comma; rename the file"))
            }
            error => error,
        })
    }

    /// Only the first of the lines that ptxas refused counts: later ones may just follow from it.
    fn is_inline_assembly(&self, unit: &Unit, lines: &[u32]) -> bool {
        let mut modules = unit
            .plan
            .front_ends
            .iter()
            .filter_map(|arch| self.ptx_for(unit, PtxBuild::Shipped, *arch).ok()?.text().ok());
        lines.first().is_some_and(|line| modules.any(|ptx| inline_assembly::explains(&ptx, *line)))
    }

    fn compile(&self, unit: &Unit, mut arguments: Vec<OsString>, output_name: &str) -> Result<Stored> {
        let (driver, source) = (self.toolchain.driver(), &unit.source);
        let (spelled, environment) = (&unit.spelled, &self.request.environment);
        let reads_as_option = spelled.as_os_str().as_encoded_bytes().starts_with(b"-");
        arguments.push(if reads_as_option { Path::new(".").join(spelled).into() } else { spelled.into() });
        let content = sha256_of_file(source).cannot("read", source)?;
        let key = unit.plan.add_tools(invocation_key("compile 2", driver, environment, &arguments)).text(content);
        let compiled = cache::file(&driver.home, &key, |scratch| {
            let (file, header_list) = (scratch.join(output_name), scratch.join("headers"));
            let mut command = self.command(&arguments, &file, scratch);
            dependencies::request(driver.family, &mut command, &header_list);
            // A compilation that stopped early would not list every header.
            command.args(self.adapts_source.then_some("-ferror-limit=0"));
            let warnings = match self.toolchain.run_fetching_parts(&mut command) {
                Err(refusal @ Error::Rejected { .. }) if self.adapts_source => {
                    self.compile_adapted(&arguments, &file, scratch, refusal)?
                }
                outcome => outcome?,
            };
            let mut dependencies = dependencies::read(driver.family, &header_list, &environment.directory)?;
            dependencies.push(source.clone());
            let installed = driver.home.root().join("toolchains");
            let folders = unit.plan.header_folders.iter().map(|folder| environment.directory.join(folder));
            let folders: Vec<_> = folders.chain([environment.directory.clone()]).collect();
            let lookups = dependencies::lookups(&dependencies, &folders, &arguments, &installed);
            Ok(Made { file, warnings, dependencies, lookups })
        });
        compiled.map_err(|mut error| {
            match &mut error {
                Error::Crashed(crash) => crash.file = Some(source.clone()),
                Error::InvalidPtx { file, .. } => *file = Some(source.clone()),
                _ => {}
            }
            error
        })
    }

    fn link(&self, objects: &[Stored], stubs: &Path) -> Result<Stored> {
        let driver = self.toolchain.driver();
        let stub = stubs.join("libcudart.so");
        let files: Vec<&Path> = objects.iter().map(|object| object.file.as_path()).collect();
        let mut arguments = self.arguments.link(&files, stubs);
        // nvcc looks for the stubs of the math libraries by itself.
        let cuda = self.toolchain.cuda_of_pinned_clang();
        arguments
            .extend(cuda.map(|cuda| crate::host_compiler::joined("-L", &cuda.tree(&driver.home).join("lib/stubs"))));
        let name = self.units[0].source.file_stem().unwrap_or_default();
        let key = invocation_key("link", driver, &self.request.environment, &arguments)
            .text(name)
            .text(sha256_of_file(&stub).cannot("read", &stub)?);
        let key = self.units[0].plan.add_tools(key).tool(&driver.program.with_file_name("nvlink"));
        cache::file(&driver.home, &key, |scratch| {
            let file = scratch.join("out").join(name);
            fs::create_dir(scratch.join("out")).cannot("write in", scratch)?;
            let mut command = self.command(&arguments, &file, scratch);
            command.args(self.link_clangs_device_code(&files, scratch)?);
            match self.toolchain.run_fetching_parts(&mut command) {
                Ok(warnings) => {
                    let (dependencies, lookups) = (self.arguments.linked_files(), self.arguments.library_lookups());
                    Ok(Made { file, warnings, dependencies, lookups })
                }
                Err(Error::Rejected { output, .. }) => Err(Error::Link { output, undefined: Vec::new() }),
                Err(error) => Err(error),
            }
        })
    }

    fn command(&self, arguments: &[OsString], output: &Path, scratch: &Path) -> std::process::Command {
        let driver = self.toolchain.driver();
        let mut command = driver.home.compiler_command(&driver.program, scratch);
        self.request.environment.apply(&mut command);
        command.args(arguments).arg("-o").arg(output);
        // nvcc's trace is the only sure sign of which tool failed; clang would compile again to write a bug report.
        command.arg(if driver.family == Family::Nvcc { "--verbose" } else { "-fno-crash-diagnostics" });
        command
    }
}

fn check_source(family: Family, source: &Path, has_language: bool) -> Result<()> {
    let refuse = |why: &str| Err(Error::Usage(format!("cannot build {}: {why}", source.display())));
    let absolute = std::path::absolute(source).cannot("read", source)?;
    if !fs::metadata(source).cannot("read", source)?.is_file() {
        refuse("it is not a file")
    } else if !is_source(source) && !has_language {
        refuse("a source file's name ends in .cu, .cpp, .cc, .cxx or .c")
    } else if family == Family::Nvcc && absolute.to_string_lossy().contains(['$', '`', '"', '\\', '\n']) {
        refuse("nvcc hands paths to a shell, so they cannot hold $, `, \", \\ or a line break")
    } else {
        Ok(())
    }
}
