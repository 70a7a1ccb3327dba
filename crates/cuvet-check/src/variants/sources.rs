//! Which of a project's files a kernel is from. Code that was built otherwise is never used in its place.

use std::path::PathBuf;
use std::sync::Arc;

use cuvet_ir::{Function, Instr, Program};
use cuvet_sass::Cubin;
use cuvet_toolchain::{Compiler, PtxBuild, ReferenceBuild};

use super::layouts::find_kernel;
use super::{ModuleVariants, Unavailable, Variant};

const SHIPPED: ReferenceBuild = ReferenceBuild(Compiler::Own, PtxBuild::Shipped);

impl ModuleVariants {
    fn is_as_built(&self) -> Result<bool, Unavailable> {
        self.is_as_built.get_or_init(|| Ok(self.project.is_as_built()?)).clone()
    }

    /// Whether the source level has run on files that were saved after the build, and that give the same code.
    pub(crate) fn has_newer_sources(&self, kernel: &Arc<str>) -> bool {
        self.project.is_recorded()
            && matches!(self.is_as_built.get(), Some(Ok(false)))
            && self.sources_of(kernel).is_ok()
    }

    /// For a program that embeds no PTX, that of the source files which define the cubin's kernels.
    pub(super) fn rebuilt_ptx(&self) -> Result<Vec<Arc<cuvet_ptx::Module>>, Unavailable> {
        if !self.project.has_sources() {
            return Err(Unavailable::NoPtx(self.project.gpu().compute_name()));
        }
        let (sources, cubin) = (self.project.device_sources(), self.module.cubin());
        let all = sources.iter().map(|source| self.references.ptx(source, SHIPPED)).collect::<Result<Vec<_>, _>>()?;
        let is_whole = |ptx: &&Arc<cuvet_ptx::Module>| {
            ptx.kernels().len() == cubin.kernels().len()
                && cubin.kernels().iter().all(|kernel| find_kernel(std::slice::from_ref(ptx), &kernel.name).is_some())
        };
        let found = match all.iter().filter(is_whole).collect::<Vec<_>>()[..] {
            _ if self.is_linked() => all.clone(),
            [only] => vec![only.clone()],
            _ => return Err(Unavailable::SourceUnclear),
        };
        // ptxas would be blamed for whatever has changed in the source.
        let assembles_to_cubin = |source: &PathBuf| {
            let rebuilt = self.project.device_code(Some(source)).ok().and_then(|(_, bytes)| Cubin::parse(&bytes).ok());
            rebuilt.is_some_and(|rebuilt| {
                cubin.kernels().iter().all(|one| rebuilt.has_same_instructions(cubin, &one.name))
            })
        };
        let is_same = self.is_as_built()? || matches!(&sources[..], [only] if assembles_to_cubin(only));
        if is_same { Ok(found) } else { Err(Unavailable::SourceChanged) }
    }

    /// The sources that were compiled as relocatable code, and so make one module.
    pub(super) fn linked_sources(&self) -> Vec<PathBuf> {
        let is_relocatable = |source: &PathBuf| {
            let target = self.project.build_of(source).and_then(|build| build.target(source));
            target.is_ok_and(|target| target.ptxas.is_relocatable())
        };
        self.project.device_sources().into_iter().filter(is_relocatable).collect()
    }

    pub(super) fn is_linked(&self) -> bool {
        !self.linked_sources().is_empty()
    }

    pub(crate) fn sources_of(&self, name: &Arc<str>) -> Result<Vec<PathBuf>, Unavailable> {
        self.sources.get(name.clone(), || {
            let mut all = self.project.device_sources();
            if all.is_empty() {
                return Err(Unavailable::NoSources);
            } else if !self.project.makes_program() {
                let fits = self.is_as_built()? || self.is_from(name, &all, ReferenceBuild::LINES)?;
                return if fits || self.is_from(name, &all, SHIPPED)? {
                    Ok(all)
                } else {
                    Err(Unavailable::SourceChanged)
                };
            } else if all.len() == 1 {
                return Ok(all);
            } else if self.is_linked() {
                return Ok(self.linked_sources());
            }
            // Each candidate costs a compilation, so those that name the kernel go first.
            let word = &cuvet_debuginfo::unqualified_name(name);
            all.sort_by_cached_key(|source| {
                !std::fs::read(source).is_ok_and(|text| String::from_utf8_lossy(&text).contains(word))
            });
            // Two files may each have a kernel of this name.
            self.kernel(name, Variant::Ptx)?;
            let mut each = all.into_iter().map(|source| vec![source]);
            each.find(|one| self.is_from(name, one, ReferenceBuild::LINES).unwrap_or(false))
                .ok_or(Unavailable::NotInSources)
        })
    }

    /// Whether this build of the sources has the shipped kernel's instructions. It is an error if it lacks the kernel.
    fn is_from(&self, name: &Arc<str>, sources: &[PathBuf], build: ReferenceBuild) -> Result<bool, Unavailable> {
        let modules = sources.iter().map(|source| self.references.ptx(source, build)).collect::<Result<Vec<_>, _>>()?;
        find_kernel(&modules, name).ok_or(Unavailable::NotInSources)?;
        let (shipped, rebuilt) = (self.kernel(name, Variant::Ptx)?, self.reference(sources.into(), build)?);
        Ok(rebuilt.lower(name, false).is_ok_and(|program| has_same_instructions(&program, shipped.kernel.program())))
    }
}

/// Whether the two differ at most in line tables and in the addresses of what they name.
pub(super) fn has_same_instructions(a: &Program, b: &Program) -> bool {
    let is_same = |a: &Function, b: &Function| {
        let names_object =
            |instr: &Instr| a.object_uses.binary_search_by_key(&instr.origin, |used| used.origin).is_ok();
        a.code.len() == b.code.len()
            && a.code.iter().zip(&b.code).all(|(x, y)| x == y || x.origin == y.origin && names_object(x))
    };
    a.functions.len() == b.functions.len() && a.functions.iter().zip(&b.functions).all(|(a, b)| is_same(a, b))
}
