//! The same sources in the hands of another compiler, for a second opinion.

use super::flags::{self, Flags, Spellings};
use super::{Build, BuildRequest};
use crate::error::Result;
use crate::{Family, Toolchain};

/// Options that change what the source says, with the spelling that both families take.
const PORTABLE: [(Spellings, &str); 5] = [
    (&["-D", "--define-macro"], "-D"),
    (&["-U", "--undefine-macro"], "-U"),
    (&["-I", "--include-path"], "-I"),
    (&["-isystem", "--system-include"], "-isystem"),
    (&["-include", "--pre-include"], "-include"),
];
const RELOCATABLE: [&str; 3] = ["-rdc=true", "--relocatable-device-code=true", "-fgpu-rdc"];

impl Build {
    /// For side builds only. Of the user's flags, another family gets those that both understand.
    pub fn for_other(&self, toolchain: &Toolchain) -> Result<Build> {
        let own = Flags::parse(&super::options_files::expand_options_files(&self.request.flags, "".as_ref())?)?;
        let flags = if toolchain.family() == self.toolchain.family() {
            let located = own.without(&["--cuda-path", "--ptxas-path"]).without(flags::HOST_COMPILER);
            located.words().map(String::from).collect()
        } else {
            self.translate(&own, toolchain.family())?
        };
        Build::new(toolchain, &BuildRequest { flags, ..self.request.clone() })
    }

    fn translate(&self, own: &Flags, to: Family) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for (option, value) in own.among(&PORTABLE) {
            // nvcc takes lists.
            let values = if to == Family::Clang { value.split(',').collect() } else { vec![value] };
            words.extend(values.into_iter().flat_map(|value| [option.into(), value.into()]));
        }
        words.extend(
            own.values(flags::STANDARD).last().map(|standard| format!("-std={}", standard.replace("gnu", "c"))),
        );
        let Some(unit) = self.units.iter().find(|unit| unit.is_cuda) else { return Ok(words) };
        let arch = self.target(&unit.source)?.ptx_arch;
        let is_relocatable = own.has(&RELOCATABLE) || own.values(flags::RELOCATABLE).any(|value| value == "true");
        match to {
            Family::Nvcc => {
                words.extend([format!("-arch={arch}"), "--expt-relaxed-constexpr".into(), "--extended-lambda".into()]);
                words.extend(is_relocatable.then(|| "-rdc=true".into()));
            }
            Family::Clang => {
                words.push(format!("--offload-arch={arch}"));
                words.extend(is_relocatable.then(|| "-fgpu-rdc".into()));
                // CUB spells this list into its namespace, and cooperative groups look for nvcc's version.
                words.extend(unit.plan.arch_list.iter().map(|list| format!("-D__CUDA_ARCH_LIST__={list}")));
                words.extend((arch.number() >= 90).then(|| "-D_CG_CLUSTER_INTRINSICS_AVAILABLE".into()));
                // nvcc lets these pass.
                words.extend(["-Wno-c++11-narrowing", "-Wno-register", "-fno-threadsafe-statics"].map(String::from));
            }
        }
        if self.arguments.all_is_cuda {
            words.extend(["-x".into(), "cu".into()]);
        }
        Ok(words)
    }
}
