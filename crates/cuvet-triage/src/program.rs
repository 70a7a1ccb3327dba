//! What the user named: sources, a PTX file, or a command that runs what they built.

use std::ffi::OsString;
use std::path::PathBuf;

use cuvet_builds::Builds;
use cuvet_check::{Session, Settings};
use cuvet_toolchain::{BuildRequest, Home, Project, Toolchain};

use crate::trial::is_ptx;
use crate::{Result, Trial};

#[derive(Clone, Debug)]
pub struct Program {
    pub home: Home,
    /// As for [`Toolchain::resolve`].
    pub with: Option<String>,
    /// Its sources may be one PTX file, and are none if the user built the program.
    pub request: BuildRequest,
    pub builds: Builds,
    /// The program's own or, with no sources, the whole command.
    pub arguments: Vec<OsString>,
}

impl Program {
    pub fn session(self, settings: Settings) -> Session {
        let Program { home, with, mut request, builds, arguments } = self;
        let ptx_file = is_ptx(&request).then(|| request.sources.pop()).flatten();
        let project = Project::new(home, with, request);
        Session::new(ptx_file.into_iter().fold(project, Project::with_ptx_file), builds, arguments, settings)
    }

    /// `cuvet` is the executable.
    pub fn trial(&self, cuvet: PathBuf) -> Result<(Toolchain, Trial)> {
        let toolchain = Toolchain::resolve_for(&self.home, self.with.as_deref(), &self.request.flags)?;
        let (with, family) = (toolchain.name().into(), toolchain.family());
        let (request, arguments) = (self.request.clone(), self.arguments.clone());
        Ok((toolchain, Trial { cuvet, with, family, request, arguments, timeout_seconds: None, devices: None }))
    }
}
