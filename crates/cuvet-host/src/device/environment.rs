//! CUDA's environment variables, which a process reads once, when it first uses the device.

use cuvet_device::{CudaError, require};
use cuvet_sass::{Fatbin, ImageKind};

use super::Process;
use super::visible::{leading_number, visible_gpus};
use crate::error::Result;
use crate::link::Channel;

pub(crate) struct Environment {
    /// The machine's index of each GPU that the process sees, or the error that it gets instead.
    pub(crate) gpus: Result<Vec<usize>, CudaError>,
    pub(crate) blocks_launches: bool,
    pub(crate) loads_eagerly: bool,
    forces_jit: bool,
    disables_jit: bool,
}

impl Environment {
    /// Leaves in a fatbin only what the driver would look at.
    pub(crate) fn usable(&self, mut fatbin: Fatbin) -> Fatbin {
        fatbin.images.retain(|image| !self.forces_jit || image.kind != ImageKind::Cubin);
        fatbin
    }

    /// For code that is assembled as it is loaded.
    pub(crate) fn require_jit(&self) -> Result {
        require!(!self.disables_jit, JIT_COMPILATION_DISABLED, "CUDA_DISABLE_PTX_JIT forbids assembling the PTX");
        Ok(())
    }
}

impl Process {
    pub(crate) fn has_seen_no_gpu(&self) -> bool {
        self.environment.get().is_some_and(|environment| environment.gpus.is_err())
    }

    pub(crate) fn environment(&self, caller: &Channel) -> &Environment {
        self.environment.get_or_init(|| {
            let read = |name| self.link.read_text(caller, caller.find_variable(name)?).ok();
            let is_on = |name| read(name).and_then(|value| leading_number(&value)) == Some(1);
            let gpus = match read("CUDA_DEVICE_ORDER").as_deref() {
                // The GPUs are alike, so both orders are the same.
                None | Some("" | "FASTEST_FIRST" | "PCI_BUS_ID") => {
                    visible_gpus(read("CUDA_VISIBLE_DEVICES").as_deref(), self.gpu(), self.session.options.devices)
                }
                Some(_) => Err(CudaError::INVALID_DEVICE),
            };
            Environment {
                gpus,
                blocks_launches: is_on("CUDA_LAUNCH_BLOCKING"),
                loads_eagerly: read("CUDA_MODULE_LOADING").is_some_and(|mode| mode.eq_ignore_ascii_case("EAGER")),
                forces_jit: is_on("CUDA_FORCE_PTX_JIT") || is_on("CUDA_FORCE_JIT"),
                disables_jit: is_on("CUDA_DISABLE_PTX_JIT") || is_on("CUDA_DISABLE_JIT"),
            }
        })
    }
}
