//! CUDA's environment variables, which a process reads once, when it first uses the device.

use super::Process;
use crate::link::Channel;

pub(crate) struct Environment {
    pub(crate) hides_gpu: bool,
    pub(crate) blocks_launches: bool,
}

/// A list of visible devices ends at the first entry that names none. Any number is taken to name the modelled GPU.
fn names_a_device(list: &str) -> bool {
    let first = list.split(',').next().unwrap_or_default().trim();
    first.starts_with(|letter: char| letter.is_ascii_digit()) || first.starts_with("GPU-") || first.starts_with("MIG-")
}

impl Process {
    pub(crate) fn environment(&self, caller: &Channel) -> &Environment {
        self.environment.get_or_init(|| {
            let read = |name| self.link.read_text(caller, caller.find_variable(name)?).ok();
            Environment {
                hides_gpu: read("CUDA_VISIBLE_DEVICES").is_some_and(|list| !names_a_device(&list)),
                blocks_launches: read("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"),
            }
        })
    }
}
