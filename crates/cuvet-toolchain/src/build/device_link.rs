//! Links the device code of objects that a pinned clang made with `-fgpu-rdc`, which that clang leaves undone.

use std::path::{Path, PathBuf};

use super::Build;
use crate::error::{Error, Result, Tool};
use crate::{Arch, Toolchain, process};

/// An object in `scratch` that holds the linked device code of `inputs`, for the host's link.
pub(crate) fn link_device_code(
    nvcc: &Toolchain,
    inputs: &[&Path],
    targets: &[Arch],
    scratch: &Path,
) -> Result<PathBuf> {
    let (driver, output) = (nvcc.driver(), scratch.join("device_link.o"));
    let mut command = process::command(&driver.program, scratch);
    command.args(driver.host.iter().flat_map(|host| ["-ccbin".as_ref(), host.program.as_os_str()]));
    command.args(targets.iter().map(|arch| format!("-gencode=arch={},code={arch}", arch.compute_name())));
    command.args(["-dlink", "-Xcompiler=-fPIC", "-Wno-deprecated-gpu-targets"]).args(inputs).arg("-o").arg(&output);
    match driver.home.run(Tool::Nvlink, &mut command) {
        Err(Error::Rejected { output, .. }) => Err(Error::Link { output, undefined: Vec::new() }),
        outcome => outcome.map(|_| output),
    }
}

impl Build {
    /// `None` if the compiler needs no such help.
    pub(super) fn link_clangs_device_code(&self, objects: &[&Path], scratch: &Path) -> Result<Option<PathBuf>> {
        let Some(cuda) = self.toolchain.cuda_of_pinned_clang().filter(|_| self.arguments.flags.is_relocatable()) else {
            return Ok(None);
        };
        let Some(unit) = self.units.iter().find(|unit| unit.is_cuda) else { return Ok(None) };
        let own = self.arguments.linked_files();
        let own = own.iter().map(PathBuf::as_path).filter(|file| !crate::has_extension(file, "so"));
        let inputs: Vec<&Path> = objects.iter().copied().chain(own).collect();
        let nvcc = Toolchain::pinned(self.toolchain.home(), cuda)?;
        link_device_code(&nvcc, &inputs, &unit.plan.front_ends, scratch).map(Some)
    }
}
