//! What the builds' debug information says of one kernel's types.

use std::path::PathBuf;
use std::sync::Arc;

use cuvet_debuginfo::{Repack, SharedType, Types, is_generated, portable_name};
use cuvet_toolchain::{Compiler, PtxBuild, ReferenceBuild};

use super::{ModuleVariants, Unavailable};

const FUNDAMENTAL: [&str; 13] = [
    "void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "const", "volatile",
    "restrict",
];

impl ModuleVariants {
    /// With the device's side as the user's compiler has it.
    pub(crate) fn shared_types(&self, kernel: &Arc<str>) -> Result<Arc<[SharedType]>, Unavailable> {
        self.shared_types.get(kernel.clone(), || self.shared_types_by(Compiler::Own, kernel).map(Arc::from))
    }

    pub(crate) fn shared_types_by(
        &self,
        compiler: Compiler,
        kernel: &Arc<str>,
    ) -> Result<Vec<SharedType>, Unavailable> {
        let cubin = self.module.cubin();
        let variables = cubin.variables().iter().map(|variable| &*variable.name).filter(|name| !is_generated(name));
        let variables: Vec<&str> = variables.collect();
        if variables.is_empty() && takes_only_fundamental_types(kernel) {
            return Ok(Vec::new());
        }
        let facts = cubin.kernel(kernel).ok_or(Unavailable::NoSuchKernel)?;
        let (source, _, device) = self.described(compiler, kernel)?;
        Ok(SharedType::find(&*self.references.host_types(&source)?, &device, facts, &variables))
    }

    /// Whether a struct of the kernel's source has an array of so many elements.
    pub(crate) fn has_member_array(&self, kernel: &Arc<str>, elements: u64) -> bool {
        self.described(Compiler::Own, kernel).is_ok_and(|(_, _, types)| types.has_member_array(elements))
    }

    /// From the layout that the launch has to that of another compiler.
    pub(super) fn repack(&self, kernel: &Arc<str>, compiler: Compiler) -> Result<Repack, Unavailable> {
        let ((_, from, ours), (_, to, theirs)) =
            (self.described(Compiler::Own, kernel)?, self.described(compiler, kernel)?);
        Repack::new((&from, &ours), (&to, &theirs)).map_err(Unavailable::from)
    }

    /// The source that defines the kernel, with the kernel and the types of one build of it.
    pub(super) fn described(
        &self,
        compiler: Compiler,
        kernel: &Arc<str>,
    ) -> Result<(PathBuf, cuvet_ptx::Kernel, Arc<Types>), Unavailable> {
        for source in self.sources_of(kernel)? {
            let reference = match self.project.family_of(compiler) {
                Some(cuvet_toolchain::Family::Clang) => ReferenceBuild(compiler, PtxBuild::Described),
                _ => ReferenceBuild(compiler, PtxBuild::Unoptimised),
            };
            if let Some(found) = find_kernel(std::slice::from_ref(&self.references.ptx(&source, reference)?), kernel) {
                let types = self.references.device_types(&source, reference)?;
                let facts = self.module.cubin().kernel(kernel);
                let placed = facts.and_then(|facts| found.clone().placed_at(facts.parameter_base));
                return Ok((source, placed.ok_or(Unavailable::NoSuchKernel)?, types));
            }
        }
        Err(Unavailable::NoSuchKernel)
    }
}

/// `name` is as the cubin has it, which another build may spell otherwise.
pub(super) fn find_kernel<'a>(modules: &'a [Arc<cuvet_ptx::Module>], name: &str) -> Option<&'a cuvet_ptx::Kernel> {
    let kernels = || modules.iter().flat_map(|module| module.kernels());
    kernels().find(|kernel| kernel.name == name).or_else(|| {
        let wanted = portable_name(name);
        kernels().find(|kernel| portable_name(&kernel.name) == wanted)
    })
}

fn takes_only_fundamental_types(kernel: &str) -> bool {
    portable_name(kernel).split_once('(').is_some_and(|(_, parameters)| {
        let mut words = parameters.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.all(|word| word.is_empty() || FUNDAMENTAL.contains(&word))
    })
}
