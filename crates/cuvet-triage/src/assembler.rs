//! One ptxas, and the means to check what it makes.

use std::sync::Arc;

use cuvet_check::{Harness, Settings};
use cuvet_toolchain::{Arch, BuildRequest, Project, Ptxas, Toolchain};

use crate::Result;
use crate::ptx::stand_ins;

/// A toolchain's ptxas, with a build's flags and target.
#[derive(Clone)]
pub struct Assembler {
    pub ptxas: Ptxas,
    pub arch: Arch,
    project: Arc<Project>,
}

impl Assembler {
    pub fn new(toolchain: &Toolchain, flags: &[String], arch: Arch) -> Self {
        let request = BuildRequest { flags: flags.into(), arch: Arch::new(arch.number()), ..BuildRequest::default() };
        let project = Project::new(toolchain.home().clone(), Some(toolchain.name().into()), request);
        Self { ptxas: toolchain.ptxas().with_flags(flags), arch, project: Arc::new(project) }
    }

    pub fn assemble(&self, ptx: &str, flags: &[&str]) -> cuvet_toolchain::Result<Vec<u8>> {
        self.ptxas.assemble(ptx, self.arch, flags)
    }

    /// Puts the PTX and its cubin on a reference device.
    pub fn load(&self, ptx: &str, cubin: Vec<u8>) -> Result<Harness> {
        let cubin = if self.ptxas.is_relocatable() { self.link(ptx, cubin)? } else { cubin };
        Ok(Harness::new(self.project.clone(), Settings::default(), ptx.into(), cubin)?)
    }

    /// What other files define gets a stand-in, so that the kernels which do not call it can run.
    fn link(&self, ptx: &str, cubin: Vec<u8>) -> Result<Vec<u8>> {
        let complaint = match self.ptxas.link(&[("cubin", cubin.clone())], self.arch) {
            Ok(linked) => return Ok(linked),
            Err(error) => error.to_string(),
        };
        let missing = stand_ins(ptx, |name| complaint.contains(&format!("'{name}'")))?;
        Ok(self.ptxas.link(&[("cubin", cubin), ("cubin", self.assemble(&missing, &[])?)], self.arch)?)
    }

    pub(crate) fn home(&self) -> &cuvet_toolchain::Home {
        self.project.home()
    }
}
