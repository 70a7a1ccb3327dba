//! The program that a command works on.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::{Arg, Args};
use cuvet_builds::Builds;
use cuvet_check::{Session, Settings};
use cuvet_report::Config;
use cuvet_toolchain::{Arch, CompileCommand, Home, IoContext, Toolchain, is_source, read_database};
use cuvet_triage::{Program, Trial};

use crate::hints;
use crate::options::Options;

#[derive(Args, Clone, Debug)]
pub(crate) struct Inputs {
    /// Source files, one PTX file, or one executable
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// The program's arguments or, with no INPUT, a command whose CUDA processes are all covered
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,

    /// For a program that was not built under cuvet: the folder of its compile_commands.json
    #[arg(short = 'p', value_name = "BUILD_DIR")]
    build_dir: Option<PathBuf>,
}

impl Inputs {
    pub(crate) fn of_command(arguments: Vec<OsString>) -> Self {
        Self { inputs: Vec::new(), arguments, build_dir: None }
    }

    /// The inputs, then the command or the arguments. Any of them may name a file.
    pub(crate) fn words(&self) -> Vec<PathBuf> {
        self.inputs.iter().cloned().chain(self.arguments.iter().map(PathBuf::from)).collect()
    }

    pub(crate) fn config(&self) -> Result<Config> {
        config_for(self.inputs.first())
    }

    /// The default, unless the input is PTX that is too new for that.
    pub(crate) fn fitting_arch(&self) -> Arch {
        let ptx = self.inputs.iter().find(|path| is_ptx(path)).and_then(|path| std::fs::read(path).ok());
        let target = ptx.and_then(|bytes| cuvet_toolchain::target_of(&String::from_utf8_lossy(&bytes)));
        Arch::new(target.map_or(0, Arch::number).max(Arch::default().number()))
    }

    /// The help for a command that takes a [`Trial`].
    pub(crate) fn describe_for_trials(argument: Arg) -> Arg {
        match argument.get_id().as_str() {
            "inputs" => argument.help("Source files, or one PTX file"),
            "arguments" => argument.help("The program's arguments"),
            "build_dir" => argument.hide(true),
            _ => argument,
        }
    }

    pub(crate) fn describe_for_proofs(argument: Arg) -> Arg {
        if argument.get_id() == "arguments" { argument.hide(true) } else { Self::describe_for_trials(argument) }
    }

    /// Whether they are source files or PTX, and not a program that has been built.
    pub(crate) fn are_sources(&self) -> bool {
        !self.inputs.is_empty() && self.inputs.iter().all(|path| is_source(path) || is_ptx(path))
    }

    /// For the commands that build the program in many ways.
    pub(crate) fn trial(&self, options: &Options) -> Result<(Toolchain, Trial)> {
        if !self.are_sources() {
            bail!("name source files or a PTX file, since the code has to be compiled again");
        }
        let (toolchain, trial) = self.program(options)?.trial(std::env::current_exe()?)?;
        Ok((toolchain, Trial { devices: options.devices, ..trial }))
    }

    pub(crate) fn session(&self, options: &Options, settings: Settings) -> Result<Session> {
        Ok(self.program(options)?.session(settings))
    }

    pub(crate) fn program(&self, options: &Options) -> Result<Program> {
        let Inputs { mut inputs, mut arguments, build_dir } = self.clone();
        match &inputs[..] {
            [] if arguments.is_empty() => bail!("name source files or an executable, or a command after `--`"),
            [only] if !is_source(only) && !is_ptx(only) => {
                arguments.insert(0, executable(only)?.into());
                inputs.clear();
            }
            _ => {}
        }
        if build_dir.is_some() && !inputs.is_empty() {
            bail!("-p is for a program that you built; name that, or a command after `--`");
        }
        // Nothing is downloaded for an input that is not there.
        for input in &inputs {
            metadata(input)?;
        }
        let mut database = build_dir.as_deref().map(read_database).transpose()?.unwrap_or_default();
        database.retain(CompileCommand::is_cuda);
        database.iter().try_for_each(|command| command.flags().map(drop))?;
        let (builds, with) = (Builds { database, cuvet: Some(std::env::current_exe()?) }, options.with.clone());
        Ok(Program { home: Home::from_env()?, with, request: options.build_request(inputs)?, builds, arguments })
    }
}

pub(crate) fn config_for(input: Option<&PathBuf>) -> Result<Config> {
    let lint_rules: Vec<String> = cuvet_lint::Rule::ALL.iter().map(cuvet_lint::Rule::name).collect();
    Ok(Config::discover(input.map(PathBuf::as_path), &lint_rules)?)
}

fn is_ptx(path: &Path) -> bool {
    cuvet_toolchain::has_extension(path, "ptx")
}

fn metadata(input: &Path) -> Result<std::fs::Metadata> {
    input.metadata().cannot_read_input(input).map_err(|error| match is_source(input) || is_ptx(input) {
        true => error.into(),
        false => anyhow!("{error}\nhelp: {}", hints::for_input(input)),
    })
}

/// A path that is not looked up on `PATH`.
fn executable(path: &Path) -> Result<PathBuf> {
    let file = metadata(path)?;
    if !file.is_file() || file.permissions().mode() & 0o111 == 0 {
        let hint = hints::for_input(path);
        bail!("{} is neither a source file (.cu, .cpp, .cc, .cxx, .c) nor an executable\nhelp: {hint}", path.display());
    }
    Ok(if path.components().count() == 1 { Path::new(".").join(path) } else { path.into() })
}
