//! Which of a file's device compilations a GPU would run.

use super::plan::Plan;
use crate::error::Result;
use crate::{Arch, Family, Ptxas, Toolchain};

/// The device code of one source file that the driver would pick for the modelled GPU.
#[derive(Clone, Debug)]
pub struct Target {
    /// The architecture that the front end compiles for.
    pub ptx_arch: Arch,
    /// The architecture of the shipped cubin; `None` if the GPU could only run the PTX, through the driver.
    pub cubin_arch: Option<Arch>,
    /// ptxas as the user's build runs it.
    pub ptxas: Ptxas,
    /// Whether the flags let the front end change the results of float arithmetic, other than by contraction.
    pub has_fast_math: bool,
    /// Whether they make every pointer that a kernel takes `__restrict__`.
    pub restricts_parameters: bool,
}

impl Target {
    /// The newest cubin that `gpu` can load, else the newest PTX that it can compile.
    pub(super) fn choose(toolchain: &Toolchain, plan: &Plan, gpu: Arch) -> Result<Option<Self>> {
        let cubin = plan
            .assemblies
            .iter()
            .filter(|assembly| assembly.cubin_arch.is_some_and(|arch| arch.cubin_runs_on(gpu)))
            .max_by_key(|assembly| (assembly.cubin_arch, assembly.ptx_arch));
        let newest_ptx = plan.front_ends.iter().copied().filter(|arch| arch.ptx_runs_on(gpu)).max();
        let Some(ptx_arch) = cubin.map(|assembly| assembly.ptx_arch).or(newest_ptx) else { return Ok(None) };
        let mut ptxas = toolchain.ptxas().clone();
        if let Some(assembly) = cubin.or_else(|| plan.assemblies.iter().find(|assembly| assembly.ptx_arch == ptx_arch))
        {
            ptxas.program = plan.locate(&assembly.program)?;
            // Only nvcc stores ptxas's flags beside the PTX, for the driver to use.
            if cubin.is_some() || toolchain.family() == Family::Nvcc {
                ptxas.flags.clone_from(&assembly.flags);
            }
        }
        if plan.is_for_link_time && !ptxas.is_relocatable() {
            ptxas.flags.push("--compile-only".into());
        }
        Ok(Some(Self {
            ptx_arch,
            cubin_arch: cubin.and_then(|assembly| assembly.cubin_arch),
            ptxas,
            has_fast_math: plan.has_fast_math,
            restricts_parameters: plan.restricts_parameters,
        }))
    }
}
