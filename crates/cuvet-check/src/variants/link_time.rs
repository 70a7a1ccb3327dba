//! The PTX behind a cubin that link-time optimisation has made.
//!
//! The program holds only intermediate code, and perhaps PTX that was compiled apart. A twin of its link gives the PTX
//! that ptxas got, if the twin's cubin has the program's code.

use std::path::PathBuf;
use std::sync::Arc;

use cuvet_debuginfo::is_generated;
use cuvet_ir::{Program, Space};
use cuvet_sass::{Cubin, Variable};
use cuvet_toolchain::{LinkInput, LinkTimeOutput, PtxBuild, TwinLink, UsedByHost};

use super::{Binding, ModuleVariants, Unavailable, Variant};

/// One input that has no intermediate code, as the device runtime has none, makes the optimiser keep more.
const EMPTY_MODULE: &str = ".version 7.0\n.target sm_75\n.address_size 64\n";

pub(super) struct Twin {
    link: TwinLink,
    cubin: Cubin,
}

impl ModuleVariants {
    pub(super) fn is_link_time_optimised(&self) -> bool {
        !self.module.code().link_time_inputs.is_empty()
    }

    /// The PTX of the objects that took no part in the optimisation.
    fn plain_objects(&self) -> impl Iterator<Item = &String> {
        let code = self.module.code();
        let is_plain = |index: usize| code.link_time_inputs.iter().all(|input| input.1 != Some(index));
        code.ptx.iter().enumerate().filter(move |text| is_plain(text.0)).map(|text| text.1)
    }

    /// Whether device code was linked in that is in none of the sources.
    pub(crate) fn has_code_without_sources(&self) -> bool {
        let objects = self.module.code().link_time_inputs.len() + self.plain_objects().count();
        self.is_linked() && objects > self.linked_sources().len()
    }

    fn twin(&self) -> Result<Arc<Twin>, Unavailable> {
        self.twin.get_or_init(|| self.find_twin().map(Arc::new)).clone()
    }

    fn link_twin(&self, link: TwinLink) -> Result<Twin, Unavailable> {
        let cubin = self.project.link_at_link_time(&link, LinkTimeOutput::Cubin).map_err(Unavailable::refused)?;
        Ok(Twin { link, cubin: Cubin::parse(&cubin).map_err(Unavailable::refused)? })
    }

    /// The optimiser may do as it likes with a variable that the host does not use. Object files say which those are.
    /// Without them the cubin's visible names are a good guess, and failing that all are kept, which is always safe.
    fn find_twin(&self) -> Result<Twin, Unavailable> {
        let shipped = self.module.cubin();
        let is_kept =
            |twin: &Twin, ours: &Variable| twin.cubin.variable(&ours.name).is_some_and(|its| its.size == ours.size);
        let is_exact = |twin: &Twin| {
            shipped.kernels().iter().all(|kernel| twin.cubin.has_same_instructions(shipped, &kernel.name))
                && shipped.variables().iter().all(|ours| is_generated(&ours.name) || is_kept(twin, ours))
        };
        let of_objects = || {
            let sources = Some(self.linked_sources()).filter(|sources| !sources.is_empty())?;
            let inputs = self.project.link_time_objects(&sources, PtxBuild::Shipped).ok()?;
            self.link_twin(TwinLink { inputs, sm: shipped.sm(), used: None, has_lines: false }).ok()
        };
        let guess = |is_partial: bool| {
            let first = self.of_fatbins(is_partial, |ours| ours.is_global).ok()?;
            // A `static` variable is never visible, so one that the host uses shows only by its loss.
            self.of_fatbins(is_partial, |ours| ours.is_global || !is_kept(&first, ours)).ok()
        };
        if let Some(twin) =
            of_objects().filter(is_exact).or_else(|| [false, true].into_iter().filter_map(guess).find(is_exact))
        {
            return Ok(twin);
        }
        let safe = |is_partial: bool| {
            let all = self.of_fatbins(is_partial, |_| true)?;
            // The host does not use one that the program's own link has narrowed.
            self.of_fatbins(is_partial, |ours| is_kept(&all, ours))
        };
        safe(false).or_else(|_| safe(true))
    }

    /// A twin from what the program holds.
    fn of_fatbins(&self, is_partial: bool, is_used: impl Fn(&Variable) -> bool) -> Result<Twin, Unavailable> {
        let (code, shipped) = (self.module.code(), self.module.cubin());
        let fatbins =
            code.link_time_inputs.iter().map(|input| LinkInput::File { extension: "fatbin", bytes: input.0.clone() });
        let plain = self.plain_objects().cloned().chain(is_partial.then(|| EMPTY_MODULE.into()));
        let variables = shipped.variables().iter().filter(|ours| !is_generated(&ours.name) && is_used(ours));
        let used = UsedByHost {
            kernels: shipped.kernels().iter().map(|kernel| kernel.name.clone()).collect(),
            variables: variables.map(|variable| variable.name.clone()).collect(),
        };
        let inputs = fatbins.chain(plain.map(LinkInput::Ptx)).collect();
        self.link_twin(TwinLink { inputs, sm: shipped.sm(), used: Some(used), has_lines: false })
    }

    fn optimised(&self, link: &TwinLink) -> Result<Vec<String>, Unavailable> {
        let ptx = self.project.link_at_link_time(link, LinkTimeOutput::Ptx).map_err(Unavailable::refused)?;
        let ptx = String::from_utf8_lossy(&ptx).trim_end_matches('\0').to_owned();
        Ok([ptx].into_iter().chain(self.plain_objects().cloned()).collect())
    }

    /// `None` if no twin can be linked.
    pub(super) fn link_time_ptx(&self) -> Option<Vec<String>> {
        self.is_link_time_optimised().then(|| self.optimised(&self.twin().ok()?.link).ok()).flatten()
    }

    /// An optimised side build, which takes the same way as the shipped code.
    pub(super) fn link_time_build(&self, sources: &[PathBuf], kind: PtxBuild) -> Result<Vec<String>, Unavailable> {
        let inputs = self.project.link_time_objects(sources, kind)?;
        self.optimised(&TwinLink { inputs, has_lines: kind != PtxBuild::Shipped, ..self.twin()?.link.clone() })
    }

    /// Whether the PTX level runs what the kernel's SASS was assembled from.
    pub(crate) fn is_assembled_from_ptx(&self, kernel: &str) -> bool {
        !self.is_link_time_optimised()
            || self.twin().is_ok_and(|twin| twin.cubin.has_same_instructions(self.module.cubin(), kernel))
    }

    /// The optimiser may drop a variable, split it or narrow it. A build of separate files cannot then see the value
    /// that earlier launches have left in it.
    pub(super) fn require_same_variables(
        &self,
        kernel: &Arc<str>,
        binding: &Binding,
        program: &Program,
    ) -> Result<(), Unavailable> {
        if !self.is_link_time_optimised() {
            return Ok(());
        }
        let variables = |program: &Program| -> Vec<(Box<str>, u64)> {
            let objects = program.functions.iter().flat_map(|function| &function.object_uses).map(|used| &used.object);
            let objects = objects.filter(|one| !matches!(one.space, Space::Shared | Space::Local | Space::Param));
            objects.filter(|one| !is_generated(&one.name)).map(|one| (one.name.clone(), one.address)).collect()
        };
        let is_unbound = |(_, address): &(_, u64)| binding.unbound.iter().any(|range| range.contains(address));
        // One that has an initial value and is gone was a constant.
        let is_lost = |(name, address): &(Box<str>, u64)| {
            let mut declarations = binding.modules.iter().filter_map(|module| module.variable(name));
            cuvet_ir::address_map::PRIVATE.contains(address) && declarations.all(|found| found.0.initialiser.is_none())
        };
        let changed = variables(self.kernel(kernel, Variant::Ptx)?.kernel.program()).into_iter().find(is_unbound);
        match changed.or_else(|| variables(program).into_iter().find(is_lost)) {
            Some((name, _)) => Err(Unavailable::OptimisedVariable(cuvet_debuginfo::portable_name(&name))),
            None => Ok(()),
        }
    }
}
