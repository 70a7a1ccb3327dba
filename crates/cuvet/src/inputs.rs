//! The program that a command works on.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use cuvet_check::{Project, Session, Settings};
use cuvet_report::Config;
use cuvet_toolchain::{Home, is_source};

use crate::options::Options;

#[derive(Args, Clone, Debug)]
pub(crate) struct Inputs {
    /// Source files, or one executable
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// The program's arguments or, with no INPUT, a command whose CUDA processes are all covered
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

impl Inputs {
    pub(crate) fn config(&self) -> Result<Config> {
        Ok(Config::discover(self.inputs.first().map(PathBuf::as_path))?)
    }

    pub(crate) fn session(self, options: &Options, settings: Settings) -> Result<Session> {
        let Inputs { mut inputs, mut arguments } = self;
        match &inputs[..] {
            [] if arguments.is_empty() => bail!("name source files or an executable, or a command after `--`"),
            [only] if !is_source(only) => {
                arguments.insert(0, executable(only)?.into());
                inputs.clear();
            }
            _ => {}
        }
        let project = Project::new(Home::from_env()?, options.with.clone(), options.build_request(inputs)?);
        Ok(Session::new(project, arguments, settings))
    }
}

/// A path that is not looked up on `PATH`.
fn executable(path: &Path) -> Result<PathBuf> {
    let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    if !file.is_file() || file.permissions().mode() & 0o111 == 0 {
        bail!("{} is neither a source file (.cu, .cpp, .cc, .cxx) nor an executable", path.display());
    }
    Ok(if path.components().count() == 1 { Path::new(".").join(path) } else { path.into() })
}
