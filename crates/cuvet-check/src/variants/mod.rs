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
mod references;
mod sass;
mod unavailable;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cuvet_debuginfo::{Ownership, Parameter, Repack, SharedType};
use cuvet_device::memory::{Kind, Memory};
use cuvet_device::{Launch, Module};
use cuvet_engine::{Kernel, Simd};
use cuvet_ir::{Function, Instr, Op, Program, SystemCall};
use cuvet_report::Limits;
use cuvet_sanitize::{Plans, Suppressions};
use cuvet_toolchain::{Compiler, Memo, Project, ReferenceBuild};

pub(crate) use binding::Binding;
pub(crate) use references::References;
use sass::Machine;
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
    references: Arc<References>,
    pub(crate) module: Arc<Module>,
    process: u32,
    memory: Arc<Memory>,
    settings: ModuleSettings,
    shipped: OnceLock<Result<Arc<Binding>, Unavailable>>,
    /// Each kernel's source files.
    sources: Memo<Arc<str>, Result<Vec<PathBuf>, Unavailable>>,
    bindings: Memo<(Vec<PathBuf>, ReferenceBuild), Result<Arc<Binding>, Unavailable>>,
    /// Whether a kernel's build with line tables has the shipped instructions.
    is_lined: Memo<Arc<str>, bool>,
    shared_types: Memo<Arc<str>, Result<Arc<[SharedType]>, Unavailable>>,
    machines: Memo<Option<&'static str>, Result<Arc<Machine>, Unavailable>>,
    kernels: Memo<KernelKey, Result<Arc<LoweredKernel>, Unavailable>>,
    twin: OnceLock<Result<Arc<link_time::Twin>, Unavailable>>,
    texts: Memo<&'static str, Option<u64>>,
}

/// The variants of each module that has been launched from.
pub(crate) struct Modules {
    pub(crate) references: Arc<References>,
    settings: ModuleSettings,
    by_module: Memo<u64, Arc<ModuleVariants>>,
}

impl Modules {
    pub(crate) fn new(project: Arc<Project>, settings: ModuleSettings) -> Self {
        Self { references: Arc::new(References::new(project)), settings, by_module: Memo::default() }
    }

    pub(crate) fn of(&self, launch: &Launch) -> Arc<ModuleVariants> {
        self.by_module.get(launch.module.id(), || {
            Arc::new(ModuleVariants {
                project: self.references.project.clone(),
                references: self.references.clone(),
                module: launch.module.clone(),
                process: launch.process,
                memory: launch.memory.clone(),
                settings: self.settings.clone(),
                shipped: OnceLock::new(),
                sources: Memo::default(),
                bindings: Memo::default(),
                is_lined: Memo::default(),
                shared_types: Memo::default(),
                machines: Memo::default(),
                kernels: Memo::default(),
                twin: OnceLock::new(),
                texts: Memo::default(),
            })
        })
    }

    pub(crate) fn forget(&self, process: u32) {
        self.by_module.retain(|variants| variants.process != process);
    }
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

    /// For a program that embeds no PTX, that of the source files which define the cubin's kernels.
    fn rebuilt_ptx(&self) -> Result<Vec<Arc<cuvet_ptx::Module>>, Unavailable> {
        if !self.project.has_sources() {
            let target = self.project.gpu().compute_name();
            return Err(Unavailable::NoPtx(target));
        }
        let reference = ReferenceBuild(Compiler::Own, cuvet_toolchain::PtxBuild::Shipped);
        let all = self.project.device_sources().into_iter().map(|source| self.references.ptx(&source, reference));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        let cubin = self.module.cubin();
        let is_whole = |ptx: &&Arc<cuvet_ptx::Module>| {
            ptx.kernels().len() == cubin.kernels().len()
                && cubin.kernels().iter().all(|kernel| ptx.kernel(&kernel.name).is_some())
        };
        match all.iter().filter(is_whole).collect::<Vec<_>>()[..] {
            _ if self.is_linked() => Ok(all),
            [only] => Ok(vec![only.clone()]),
            _ => Err(Unavailable::SourceUnclear),
        }
    }

    /// The sources that were compiled as relocatable code, and so make one module, if this is that module.
    fn linked_sources(&self) -> Vec<PathBuf> {
        let is_relocatable = |source: &PathBuf| {
            let target = self.project.build_of(source).and_then(|build| build.target(source));
            target.is_ok_and(|target| target.ptxas.is_relocatable())
        };
        let may_be_linked = self.project.makes_program() || self.module.code().ptx.len() > 1;
        self.project.device_sources().into_iter().filter(|source| may_be_linked && is_relocatable(source)).collect()
    }

    fn is_linked(&self) -> bool {
        !self.linked_sources().is_empty()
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

    pub(crate) fn sources_of(&self, name: &Arc<str>) -> Result<Vec<PathBuf>, Unavailable> {
        self.sources.get(name.clone(), || {
            let mut all = self.project.device_sources();
            if all.is_empty() {
                return Err(Unavailable::NoSources);
            }
            if all.len() == 1 && self.project.makes_program() {
                return Ok(all);
            }
            if self.is_linked() {
                return Ok(self.linked_sources());
            }
            // Each candidate costs a compilation, so those that name the kernel go first.
            let word = &cuvet_debuginfo::unqualified_name(name);
            all.sort_by_cached_key(|source| {
                !std::fs::read(source).is_ok_and(|text| String::from_utf8_lossy(&text).contains(word))
            });
            // Two files may each have a kernel of this name.
            let shipped = self.kernel(name, Variant::Ptx)?;
            let is_its_source = |source: &PathBuf| {
                let has_it =
                    self.references.ptx(source, ReferenceBuild::LINES).is_ok_and(|ptx| ptx.kernel(name).is_some());
                let rebuilt = || self.reference(vec![source.clone()], ReferenceBuild::LINES)?.lower(name, false);
                has_it && rebuilt().is_ok_and(|program| has_same_instructions(&program, shipped.kernel.program()))
            };
            let found = all.into_iter().find(is_its_source);
            found.map(|source| vec![source]).ok_or(Unavailable::NotInSources)
        })
    }
}

fn parse(texts: &[String]) -> Result<Vec<Arc<cuvet_ptx::Module>>, Unavailable> {
    texts
        .iter()
        .map(|text| cuvet_ptx::Module::parse(text.as_str()).map(Arc::new).map_err(Unavailable::refused))
        .collect()
}

/// Whether the two differ at most in line tables and in the addresses of what they name.
fn has_same_instructions(a: &Program, b: &Program) -> bool {
    let is_same = |a: &Function, b: &Function| {
        let names_object =
            |instr: &Instr| a.object_uses.binary_search_by_key(&instr.origin, |used| used.origin).is_ok();
        a.code.len() == b.code.len()
            && a.code.iter().zip(&b.code).all(|(x, y)| x == y || x.origin == y.origin && names_object(x))
    };
    a.functions.len() == b.functions.len() && a.functions.iter().zip(&b.functions).all(|(a, b)| is_same(a, b))
}
