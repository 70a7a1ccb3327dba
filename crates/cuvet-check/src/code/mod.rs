//! A loaded module's kernels in each of their forms. Only what is launched is lowered, and only once.

mod binding;
mod declaration;
mod layouts;
mod lines;
mod names;
mod sass;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cuvet_engine::{Kernel, Memory, Simd};
use cuvet_host::{Launch, Module};
use cuvet_ir::{Function, Instr, Program};
use cuvet_sanitize::Plans;

use crate::layout::{Crossing, Repack};
use crate::memo::Memo;
use crate::project::{Lack, Project, Side, lack};
pub(crate) use binding::Binding;
pub(crate) use names::may_take_closures;
pub use names::portable_name;
use sass::Machine;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// As shipped.
    Ptx,
    Sass,
    /// The shipped PTX, assembled with one more flag.
    Reassembled(&'static str),
    Side(Side),
    /// With the arguments moved to where its compiler expects them.
    Repacked(Side),
}

impl Form {
    pub(crate) const SOURCE: Form = Form::Side(Side::SOURCE);

    pub(crate) fn is_sass(self) -> bool {
        matches!(self, Form::Sass | Form::Reassembled(_))
    }
}

/// Something that is shared, or why it cannot be had.
type Had<T> = Result<Arc<T>, Lack>;

pub(crate) struct Runnable {
    pub(crate) name: Arc<str>,
    pub(crate) form: Form,
    pub(crate) kernel: Kernel,
    /// For PTX.
    pub(crate) binding: Option<Arc<Binding>>,
    pub(crate) repack: Option<Repack>,
    /// As the source has it, in backticks.
    pub(crate) shown_name: String,
    pub(crate) plans: Plans,
    pub(crate) is_assembly_checked: OnceLock<()>,
    parameters: OnceLock<Vec<String>>,
}

pub(crate) struct Library {
    pub(crate) project: Arc<Project>,
    pub(crate) module: Arc<Module>,
    process: u32,
    memory: Arc<Memory>,
    simd: Simd,
    shipped: OnceLock<Had<Binding>>,
    /// Each kernel's source files.
    sources: Memo<Arc<str>, Result<Vec<PathBuf>, Lack>>,
    sides: Memo<(Vec<PathBuf>, Side), Had<Binding>>,
    /// Whether a kernel's build with line tables has the shipped instructions.
    is_lined: Memo<Arc<str>, bool>,
    crossings: Memo<Arc<str>, Arc<[Crossing]>>,
    machines: Memo<Option<&'static str>, Had<Machine>>,
    /// The flag says whether stack and shared memory are laid out otherwise.
    kernels: Memo<(Arc<str>, Form, bool), Had<Runnable>>,
}

/// The library of each module that has been launched from.
pub(crate) struct Libraries {
    project: Arc<Project>,
    simd: Simd,
    by_module: Memo<u64, Arc<Library>>,
}

impl Libraries {
    pub(crate) fn new(project: Arc<Project>, simd: Simd) -> Self {
        Self { project, simd, by_module: Memo::default() }
    }

    pub(crate) fn of(&self, launch: &Launch) -> Arc<Library> {
        self.by_module.get(launch.module.id(), || {
            Arc::new(Library {
                project: self.project.clone(),
                module: launch.module.clone(),
                process: launch.process,
                memory: launch.memory.clone(),
                simd: self.simd,
                shipped: OnceLock::new(),
                sources: Memo::default(),
                sides: Memo::default(),
                is_lined: Memo::default(),
                crossings: Memo::default(),
                machines: Memo::default(),
                kernels: Memo::default(),
            })
        })
    }

    pub(crate) fn forget(&self, process: u32) {
        self.by_module.retain(|library| library.process != process);
    }
}

impl Library {
    pub(crate) fn kernel(&self, name: &Arc<str>, form: Form) -> Had<Runnable> {
        self.laid_out(name, form, false)
    }

    /// PTX with its stack and shared variables elsewhere, as another compiler might put them.
    pub(crate) fn displaced(&self, code: &Runnable) -> Had<Runnable> {
        self.laid_out(&code.name, code.form, true)
    }

    fn laid_out(&self, name: &Arc<str>, form: Form, is_displaced: bool) -> Had<Runnable> {
        self.kernels.get((name.clone(), form, is_displaced), || {
            let of_ptx = |binding: Arc<Binding>| Ok::<_, Lack>((binding.lower(name, is_displaced)?, Some(binding)));
            let (program, binding) = match form {
                Form::Ptx => of_ptx(self.shipped()?)?,
                Form::Side(side) => {
                    let binding = self.side(self.sources_of(name)?, side)?;
                    binding.check_parameters(name)?;
                    of_ptx(binding)?
                }
                Form::Repacked(side) => of_ptx(self.side(self.sources_of(name)?, side)?)?,
                Form::Sass => (self.machine(None)?.lower(self, name)?, None),
                Form::Reassembled(flag) => (self.machine(Some(flag))?.lower(self, name)?, None),
            };
            Ok(Arc::new(Runnable {
                name: name.clone(),
                form,
                kernel: Kernel::new(program, self.simd),
                binding,
                repack: if let Form::Repacked(side) = form { Some(self.repack(name, side.0)?) } else { None },
                shown_name: format!("`{}`", crate::explain::short_name(name)),
                plans: Plans::default(),
                is_assembly_checked: OnceLock::new(),
                parameters: OnceLock::new(),
            }))
        })
    }

    pub(crate) fn shipped(&self) -> Had<Binding> {
        let bind = || {
            let parse = |text: &String| cuvet_ptx::Module::parse(text.as_str()).map(Arc::new).map_err(lack);
            let mut modules = self.module.code().ptx.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
            if modules.is_empty() {
                modules = self.rebuilt_ptx()?;
            }
            if modules.iter().any(|module| module.text().contains("cudaCG")) {
                modules.push(parse(&include_str!("grid_barrier.ptx").to_owned())?);
            }
            Binding::new(modules, self.module.clone(), &self.memory, true).map(Arc::new)
        };
        self.shipped.get_or_init(bind).clone()
    }

    /// For a program that embeds no PTX, that of the source files which define the cubin's kernels.
    fn rebuilt_ptx(&self) -> Result<Vec<Arc<cuvet_ptx::Module>>, Lack> {
        if !self.project.has_sources() {
            let target = self.project.gpu().compute_name();
            return Err(lack(format!(
                "the program holds no PTX for this GPU; add `-gencode arch={target},code={target}` to its build"
            )));
        }
        let side = Side(crate::project::Compiler::Own, cuvet_toolchain::PtxBuild::Shipped);
        let all = self.project.device_sources().into_iter().map(|source| self.project.side(&source, side));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        let cubin = self.module.cubin();
        let is_whole = |ptx: &&Arc<cuvet_ptx::Module>| {
            ptx.kernels().len() == cubin.kernels().len()
                && cubin.kernels().iter().all(|kernel| ptx.kernel(&kernel.name).is_some())
        };
        match all.iter().filter(is_whole).collect::<Vec<_>>()[..] {
            _ if self.is_linked() => Ok(all),
            [only] => Ok(vec![only.clone()]),
            _ => Err(lack("the program holds no PTX, and cuvet cannot tell which source file the kernel is from")),
        }
    }

    /// The sources that were compiled as relocatable code, and so make one module, if this is that module.
    fn linked_sources(&self) -> Vec<PathBuf> {
        let is_relocatable = |source: &PathBuf| {
            let target = self.project.build_of(source).and_then(|build| build.target(source));
            target.is_ok_and(|target| target.ptxas.flags().iter().any(|flag| flag == "--compile-only" || flag == "-c"))
        };
        let may_be_linked = self.project.makes_program() || self.module.code().ptx.len() > 1;
        self.project.device_sources().into_iter().filter(|source| may_be_linked && is_relocatable(source)).collect()
    }

    fn is_linked(&self) -> bool {
        !self.linked_sources().is_empty()
    }

    fn side(&self, sources: Vec<PathBuf>, side: Side) -> Had<Binding> {
        self.sides.get((sources.clone(), side), || {
            let modules = sources.iter().map(|source| self.project.side(source, side)).collect::<Result<_, _>>()?;
            Binding::new(modules, self.module.clone(), &self.memory, false).map(Arc::new)
        })
    }

    pub(crate) fn sources_of(&self, name: &Arc<str>) -> Result<Vec<PathBuf>, Lack> {
        self.sources.get(name.clone(), || {
            let mut all = self.project.device_sources();
            if all.is_empty() {
                return Err(lack("cuvet was not given the program's sources"));
            }
            if all.len() == 1 && self.project.makes_program() {
                return Ok(all);
            }
            if self.is_linked() {
                return Ok(self.linked_sources());
            }
            // Each candidate costs a compilation, so those that name the kernel go first.
            let short = crate::explain::short_name(name);
            let word = short.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or_default();
            all.sort_by_cached_key(|source| {
                !std::fs::read(source).is_ok_and(|text| String::from_utf8_lossy(&text).contains(word))
            });
            // Two files may each have a kernel of this name.
            let shipped = self.kernel(name, Form::Ptx)?;
            let is_its_source = |source: &PathBuf| {
                let has_it = self.project.side(source, Side::LINES).is_ok_and(|ptx| ptx.kernel(name).is_some());
                let rebuilt = || self.side(vec![source.clone()], Side::LINES)?.lower(name, false);
                has_it && rebuilt().is_ok_and(|program| has_same_instructions(&program, shipped.kernel.program()))
            };
            let found = all.into_iter().find(is_its_source);
            found
                .map(|source| vec![source])
                .ok_or_else(|| lack("the kernel is in none of the sources that cuvet was given"))
        })
    }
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
