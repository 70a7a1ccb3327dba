//! A command of the user's: it gets a toolkit if it has none, and the compilers under it are recorded.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use cuvet_builds::{Builds, Candidate, Watch};
use cuvet_host::Libraries;
use cuvet_report::Finding;
use cuvet_toolchain::{CompileCommand, Package, Part, Project, USUAL_TOOLKIT, add_to_list, offer_compiler};

use super::StartError;
use crate::explain::{self, BuildTrouble};

pub(super) struct Prepared {
    pub(super) command: Command,
    pub(super) watch: Option<Watch>,
    /// Whether cuvet's toolkit is to appear in the usual place.
    pub(super) moves_toolkit: bool,
}

impl Prepared {
    /// A program that cuvet has built.
    pub(super) fn of_own(project: &Project, program: &Path, arguments: &[OsString]) -> Result<Self, StartError> {
        let mut command = Command::new(program);
        command.args(arguments);
        if let Ok(compiler) = Package::named(project.toolchain()?.name()) {
            add_nvrtc(project, compiler, &mut command)?;
        }
        Ok(Self { command, watch: None, moves_toolkit: false })
    }

    pub(super) fn of_users(
        project: &Project,
        builds: &Builds,
        libraries: &Libraries,
        words: &[OsString],
    ) -> Result<Self, StartError> {
        let (program, arguments) = words.split_first().ok_or(StartError::NoProgram)?;
        if explain::is_truncated(program.as_ref()) {
            return Err(StartError::Truncated(program.clone()));
        }
        let mut command = Command::new(program);
        command.args(arguments);
        let Some(cuvet) = &builds.cuvet else { return Ok(Self { command, watch: None, moves_toolkit: false }) };
        let offered = offer_compiler(project.home(), project.with(), cuvet, &mut command)?;
        if let Some(compiler) = offered {
            add_nvrtc(project, compiler, &mut command)?;
        }
        // A machine with no driver has no `libcuda` to link against.
        add_to_list(&mut command, "LIBRARY_PATH", &libraries.driver_stubs(), false);
        let watch = Some(Watch::new(project.home(), cuvet, &mut command)?);
        Ok(Self { command, watch, moves_toolkit: offered.is_some() && !Path::new(USUAL_TOOLKIT).exists() })
    }
}

/// Lets the command find the compiler's NVRTC, or that of another major release with which the program was built. It is
/// installed if the command's own program cannot start without it.
fn add_nvrtc(project: &Project, compiler: &Package, command: &mut Command) -> Result<(), StartError> {
    let (home, own) = (project.home(), compiler.cuda()?.part(Part::Nvrtc));
    let mut releases: Vec<_> = Package::all().iter().filter(|package| package.tool() == "nvrtc").collect();
    releases.sort_by_key(|one| (one.major(), own.is_some_and(|own| own.name() == one.name()), one.is_installed(home)));
    for nvrtc in releases.chunk_by(|one, other| one.major() == other.major()).filter_map(<[_]>::last) {
        if explain::lacks_library(command.get_program().as_ref(), &format!("libnvrtc.so.{}", nvrtc.major())) {
            nvrtc.install(home)?;
        }
        add_to_list(command, "LD_LIBRARY_PATH", &nvrtc.tree(home).join("lib"), false);
    }
    Ok(())
}

/// Compiles again what a failed build could not, to tell a compiler's fault from an error in the source.
pub(super) fn faults_in_build(
    base: &Project,
    builds: &Builds,
    failed: &[Vec<CompileCommand>],
) -> Vec<(Project, Finding)> {
    let fault = |command: &CompileCommand| {
        let project = builds.project(base, &Candidate::recorded(command.clone())).ok()?;
        let error = project.build_of(&command.file).ok()?.object_file(&command.file).err()?;
        if let BuildTrouble::Fault(finding) = explain::build_trouble(&project, error) {
            Some((project, finding))
        } else {
            None
        }
    };
    failed.iter().flatten().filter(|command| command.is_cuda()).filter_map(fault).collect()
}
