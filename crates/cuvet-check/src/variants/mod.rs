//! A loaded module's kernels in each of their variants: as shipped, as SASS, and from each reference build.
//!
//! Only what is launched is lowered, and only once. Addresses and function pointers are the cubin's in every variant,
//! so that their results can be compared byte by byte.

mod assembly;
mod binding;
mod declaration;
mod layouts;
mod lines;
mod link_time;
mod modules;
mod references;
mod sass;
mod sources;
mod unavailable;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cuvet_debuginfo::{Ownership, Parameter, Repack, SharedType};
use cuvet_device::Module;
use cuvet_device::memory::{Kind, Memory};
use cuvet_engine::{Kernel, Simd};
use cuvet_ir::{Op, Space, Special, SystemCall};
use cuvet_report::Limits;
use cuvet_sanitize::{Plans, Suppressions};
use cuvet_toolchain::{Compiler, Memo, Project, ReferenceBuild};

use crate::evidence::Loss;
pub(crate) use binding::Binding;
pub(crate) use modules::Modules;
pub(crate) use references::References;
use sass::Machine;
pub(crate) use sass::disassemble_early;
pub use unavailable::Unavailable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// As shipped.
    Ptx,
    Sass,
    /// The shipped PTX, assembled with one more flag.
    Reassembled(&'static str),
    Reference(ReferenceBuild),
    /// With the arguments moved to where its compiler expects them.
    Repacked(ReferenceBuild),
}

impl Variant {
    pub const SOURCE: Variant = Variant::Reference(ReferenceBuild::SOURCE);

    pub(crate) fn is_sass(self) -> bool {
        matches!(self, Variant::Sass | Variant::Reassembled(_))
    }
}

pub struct LoweredKernel {
    pub name: Arc<str>,
    pub(crate) variant: Variant,
    pub kernel: Kernel,
    /// For PTX.
    pub(crate) binding: Option<Arc<Binding>>,
    pub(crate) repack: Option<Repack>,
    /// As the source has it, in backticks.
    pub shown_name: String,
    /// Whether it has any call of the device runtime, and any that gives a stream work.
    pub(crate) calls_runtime: bool,
    /// What it does follows from its arguments, its shape and its memory alone.
    pub(crate) is_self_contained: bool,
    /// It has an instruction that both reads and writes global memory.
    pub(crate) updates_memory: bool,
    pub(crate) issues_work: bool,
    pub(crate) plans: Plans,
    pub(crate) is_assembly_checked: OnceLock<()>,
    parameters: OnceLock<Vec<Parameter>>,
    ownership: OnceLock<Ownership>,
}

/// What all modules have in common.
#[derive(Clone)]
pub(crate) struct ModuleSettings {
    pub(crate) simd: Simd,
    pub(crate) limits: Limits,
    pub(crate) suppressions: Arc<Suppressions>,
}

/// A kernel's name, its variant, and whether stack and shared memory are laid out otherwise.
type KernelKey = (Arc<str>, Variant, bool);

pub(crate) struct ModuleVariants {
    pub(crate) project: Arc<Project>,
    /// What stands in for the driver, and so assembles the PTX that the program loads.
    driver: Arc<Project>,
    references: Arc<References>,
    /// Why the module has no sources, if a compilation that may have made it is known.
    pub(crate) build_problem: Option<Loss>,
    pub(crate) module: Arc<Module>,
    process: u32,
    memory: Arc<Memory>,
    settings: ModuleSettings,
    shipped: OnceLock<Result<Arc<Binding>, Unavailable>>,
    is_as_built: OnceLock<Result<bool, Unavailable>>,
    /// Each kernel's source files.
    sources: Memo<Arc<str>, Result<Vec<PathBuf>, Unavailable>>,
    bindings: Memo<(Vec<PathBuf>, ReferenceBuild), Result<Arc<Binding>, Unavailable>>,
    /// Whether a kernel's build with line tables has the shipped instructions.
    is_lined: Memo<Arc<str>, bool>,
    shared_types: Memo<Arc<str>, Result<Arc<[SharedType]>, Unavailable>>,
    machines: Memo<Option<&'static str>, Result<Arc<Machine>, Unavailable>>,
    hazards: Memo<Arc<str>, Arc<[cuvet_sass::Hazard]>>,
    kernels: Memo<KernelKey, Result<Arc<LoweredKernel>, Unavailable>>,
    twin: OnceLock<Result<Arc<link_time::Twin>, Unavailable>>,
    texts: Memo<&'static str, Option<u64>>,
}

impl ModuleVariants {
    pub(crate) fn kernel(&self, name: &Arc<str>, variant: Variant) -> Result<Arc<LoweredKernel>, Unavailable> {
        self.laid_out(name, variant, false)
    }

    /// The address of a C string in device memory, which is the same for every variant.
    pub(crate) fn text_on_device(&self, text: &'static str) -> Option<u64> {
        self.texts.get(text, || {
            let address = self.memory.allocate(text.len() as u64 + 1, Kind::Private).ok()?.address();
            self.memory.write(address, text.as_bytes()).ok().map(|()| address)
        })
    }

    /// PTX with its stack and shared variables elsewhere, as another compiler might put them.
    pub(crate) fn displaced(&self, code: &LoweredKernel) -> Result<Arc<LoweredKernel>, Unavailable> {
        self.laid_out(&code.name, code.variant, true)
    }

    fn laid_out(
        &self,
        name: &Arc<str>,
        variant: Variant,
        is_displaced: bool,
    ) -> Result<Arc<LoweredKernel>, Unavailable> {
        self.kernels.get((name.clone(), variant, is_displaced), || {
            let of_ptx =
                |binding: Arc<Binding>| Ok::<_, Unavailable>((binding.lower(name, is_displaced)?, Some(binding)));
            let (program, binding) = match variant {
                Variant::Ptx => of_ptx(self.shipped()?)?,
                Variant::Reference(reference) => {
                    let binding = self.reference(self.sources_of(name)?, reference)?;
                    binding.check_parameters(name)?;
                    of_ptx(binding)?
                }
                Variant::Repacked(reference) => of_ptx(self.reference(self.sources_of(name)?, reference)?)?,
                Variant::Sass => (self.machine(None)?.lower(self, name)?, None),
                Variant::Reassembled(flag) => (self.machine(Some(flag))?.lower(self, name)?, None),
            };
            if let Some(binding) = binding.as_ref().filter(|_| variant != Variant::Ptx) {
                self.require_same_variables(name, binding, &program)?;
            }
            Ok(Arc::new(LoweredKernel {
                name: name.clone(),
                variant,
                is_self_contained: !program.uses(|op| {
                    matches!(op, Op::System(SystemCall::Runtime(_)) | Op::Texture(_) | Op::Special(Special::GridId))
                }),
                updates_memory: program.uses(|op| match op {
                    Op::Atomic(access, _) => access.space != Space::Shared,
                    Op::Bulk(copy) => copy.reduction.is_some(),
                    _ => false,
                }),
                calls_runtime: program.uses(|op| matches!(op, Op::System(SystemCall::Runtime(_)))),
                issues_work: program.uses(Op::issues_work),
                kernel: Kernel::new(program, self.settings.simd),
                binding,
                repack: if let Variant::Repacked(reference) = variant {
                    Some(self.repack(name, reference.0)?)
                } else {
                    None
                },
                shown_name: format!("`{}`", cuvet_debuginfo::short_name(name)),
                plans: Plans::default(),
                is_assembly_checked: OnceLock::new(),
                parameters: OnceLock::new(),
                ownership: OnceLock::new(),
            }))
        })
    }

    pub(crate) fn shipped(&self) -> Result<Arc<Binding>, Unavailable> {
        let bind = || {
            let mut modules = parse(self.link_time_ptx().as_ref().unwrap_or(&self.module.code().ptx))?;
            if modules.is_empty() {
                modules = self.rebuilt_ptx()?;
            }
            Binding::new(modules, self.module.clone(), &self.memory, true).map(Arc::new)
        };
        self.shipped.get_or_init(bind).clone()
    }

    fn reference(&self, sources: Vec<PathBuf>, reference: ReferenceBuild) -> Result<Arc<Binding>, Unavailable> {
        self.bindings.get((sources.clone(), reference), || {
            let modules = match reference {
                ReferenceBuild(Compiler::Own, kind) if self.is_link_time_optimised() && !kind.is_unoptimised() => {
                    parse(&self.link_time_build(&sources, kind)?)?
                }
                _ => sources.iter().map(|source| self.references.ptx(source, reference)).collect::<Result<_, _>>()?,
            };
            Binding::new(modules, self.module.clone(), &self.memory, false).map(Arc::new)
        })
    }
}

fn parse(texts: &[String]) -> Result<Vec<Arc<cuvet_ptx::Module>>, Unavailable> {
    texts
        .iter()
        .map(|text| cuvet_ptx::Module::parse(text.as_str()).map(Arc::new).map_err(Unavailable::refused))
        .collect()
}
