//! The same sources in the hands of another compiler, for a second opinion.

use super::{Build, BuildRequest};
use crate::error::Result;
use crate::flags::{Flags, Kind};
use crate::{Family, Toolchain};

impl Build {
    /// For side builds only. Of the user's flags, another family gets those that both understand.
    pub fn for_other(&self, toolchain: &Toolchain) -> Result<Build> {
        let own = self.request.read_flags()?;
        let flags = if toolchain.family() == self.toolchain.family() {
            own.without(&[Kind::CudaPath, Kind::HostCompiler]).words().collect()
        } else {
            self.translate(&own, toolchain.family())?
        };
        Build::new(toolchain, &BuildRequest { flags, ..self.request.clone() })
    }

    fn translate(&self, own: &Flags, to: Family) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for flag in own.iter() {
            let Some(option) = flag.kind.preprocessor_option() else { continue };
            // nvcc has no option for these two, so it gets the nearest that it has.
            let option = match (flag.kind, to) {
                (Kind::QuoteIncludePath, Family::Nvcc) => "-I",
                (Kind::LateIncludePath, Family::Nvcc) => "-isystem",
                _ => option,
            };
            words.extend(flag.items(to == Family::Clang).into_iter().flat_map(|item| [option.into(), item]));
        }
        words.extend(own.last(Kind::Standard).map(|standard| format!("-std={}", standard.replace("gnu", "c"))));
        let Some(unit) = self.units.iter().find(|unit| unit.is_cuda) else { return Ok(words) };
        let arch = self.target(&unit.source)?.ptx_arch;
        let is_relocatable = own.is_relocatable();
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
