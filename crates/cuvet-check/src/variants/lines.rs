//! From an instruction to its source line. The shipped code has no line tables, so they are borrowed from a build
//! that has them and is otherwise the same.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use cuvet_debuginfo::{Owner, Ownership, SourceFile, is_in_toolchain};
use cuvet_engine::{CodePoint, Site};
use cuvet_ir::{FunctionId, SourceLine};
use cuvet_report::Location;
use cuvet_toolchain::{Compiler, ReferenceBuild};

use super::sources::has_same_instructions;
use super::{LoweredKernel, ModuleVariants, Variant};

impl ModuleVariants {
    /// The innermost line first, with those at which it was inlined behind it.
    pub(crate) fn source_line(&self, code: &LoweredKernel, point: CodePoint) -> Option<Arc<SourceLine>> {
        let origin = code.kernel.origin(point);
        match code.variant {
            _ if origin.source.is_some() => origin.source.clone(),
            Variant::Ptx if let Some(file) = self.project.ptx_file() => {
                let (file, line) = (file.to_string_lossy().into(), origin.position);
                Some(Arc::new(SourceLine { file, line, column: 0, inlined_at: None, function: None }))
            }
            Variant::Ptx => self.lined(&code.name)?.kernel.origin(point).source.clone(),
            Variant::Sass => {
                let ptx = self.kernel(&code.name, Variant::Ptx).ok()?;
                self.source_line(&ptx, point_at_line(&ptx, self.ptx_lines(&code.name)?(origin.position)?)?)
            }
            _ => None,
        }
    }

    fn lined(&self, name: &Arc<str>) -> Option<Arc<LoweredKernel>> {
        let (shipped, lined) =
            (self.kernel(name, Variant::Ptx).ok()?, self.kernel(name, Variant::Reference(ReferenceBuild::LINES)).ok()?);
        self.is_lined
            .get(name.clone(), || has_same_instructions(shipped.kernel.program(), lined.kernel.program()))
            .then_some(lined)
    }

    /// The code itself if it has line tables, or else the build that lends it them.
    fn with_lines(&self, code: &LoweredKernel) -> Option<Arc<LoweredKernel>> {
        let variant = if code.variant.is_sass() { Variant::Ptx } else { code.variant };
        let own = self.kernel(&code.name, variant).ok()?;
        let has_lines = own.kernel.program().origins().any(|origin| origin.source.is_some());
        if has_lines { Some(own) } else { self.lined(&code.name).filter(|_| variant == Variant::Ptx) }
    }

    pub(crate) fn has_line_tables(&self, code: &LoweredKernel) -> bool {
        self.with_lines(code).is_some()
    }

    /// Whose file it is, among those that `code` comes from.
    pub(crate) fn owner(&self, code: &LoweredKernel, file: &Path) -> Owner {
        code.ownership.get_or_init(|| self.ownership(code)).of(&file.to_string_lossy())
    }

    fn ownership(&self, code: &LoweredKernel) -> Ownership {
        let Some(lined) = self.with_lines(code) else { return Ownership::default() };
        let mut functions = Vec::new();
        for function in &lined.kernel.program().functions {
            let lines = || function.origins.iter().filter_map(|origin| origin.source.as_deref());
            let chain = |line| std::iter::successors(Some(line), |line: &&SourceLine| line.inlined_at.as_deref());
            let own = lines().next().and_then(|first| chain(first).last());
            functions.extend(own.map(|line| (&line.file, function.name.as_str())));
            functions.extend(lines().flat_map(chain).filter_map(|line| Some((&line.file, line.function.as_deref()?))));
        }
        // The line tables of unoptimised code do not name what was inlined.
        let described = self.described(Compiler::Own, &code.name).ok();
        functions.extend(described.iter().flat_map(|(_, _, types)| types.functions_by_file()));
        let compiled: Vec<_> = self.project.device_sources().iter().flat_map(std::fs::canonicalize).collect();
        let is_compiled = |file: &Path| file.canonicalize().is_ok_and(|file| compiled.contains(&file));
        Ownership::new(functions, &self.settings.suppressions.namespaces(), is_compiled)
    }

    /// The user's own files among those of the unoptimised build's instructions.
    fn users_files(&self, kernel: &Arc<str>) -> Vec<Box<Path>> {
        let Ok(code) = self.kernel(kernel, Variant::SOURCE) else { return Vec::new() };
        let origins = code.kernel.program().origins();
        let files: BTreeSet<&str> = origins.filter_map(|origin| Some(&*origin.source.as_ref()?.file)).collect();
        // The first test spares most kernels the reading of their debug information.
        let is_users = |file: &&Path| !is_in_toolchain(file) && self.owner(&code, file) == Owner::User;
        files.into_iter().map(Path::new).filter(is_users).map(Box::from).collect()
    }

    /// Whether `test` holds for one of the user's files that the kernel has code from.
    pub(crate) fn any_source(&self, kernel: &Arc<str>, test: impl Fn(&SourceFile) -> bool) -> bool {
        self.users_files(kernel).iter().filter_map(|file| SourceFile::read(file)).any(|file| test(&file))
    }

    /// Every line that led to the first of `stack`, innermost first.
    pub(crate) fn call_stack(&self, code: &LoweredKernel, stack: &[CodePoint]) -> Vec<Location> {
        let inlined =
            |&point: &CodePoint| std::iter::successors(self.source_line(code, point), |line| line.inlined_at.clone());
        let lines = stack.iter().flat_map(inlined).filter(|line| line.line > 0);
        lines.map(|line| Location::new(&*line.file, line.line).with_column(line.column)).collect()
    }

    /// The user's own lines among those that led to `site`, or else the innermost.
    pub(crate) fn locations(&self, code: &LoweredKernel, site: &Site) -> Vec<Location> {
        self.own_lines(code, &site.stack)
    }

    /// The same for an instruction of the shipped SASS, which need not have been lowered.
    pub(crate) fn sass_locations(&self, kernel: &Arc<str>, position: u32) -> Option<Vec<Location>> {
        let ptx = self.kernel(kernel, Variant::Ptx).ok()?;
        Some(self.own_lines(&ptx, &[point_at_line(&ptx, self.ptx_lines(kernel)?(position)?)?]))
    }

    fn own_lines(&self, code: &LoweredKernel, stack: &[CodePoint]) -> Vec<Location> {
        let all = self.call_stack(code, stack);
        let mut own: Vec<Location> =
            all.iter().filter(|location| self.owner(code, &location.file) == Owner::User).cloned().collect();
        own.dedup_by(|a, b| (&a.file, a.line) == (&b.file, b.line));
        own.truncate(self.settings.limits.shown_callers as usize);
        own.iter_mut().skip(1).for_each(|caller| caller.label = Some("called from here".into()));
        if own.is_empty() { all.into_iter().take(1).collect() } else { own }
    }
}

fn point_at_line(ptx: &LoweredKernel, line: u32) -> Option<CodePoint> {
    ptx.kernel.program().functions.iter().zip(0..).find_map(|(function, id)| {
        let index = function.code.iter().position(|instr| function.origin_of(instr).position == line)?;
        Some(CodePoint { function: FunctionId(id), index: index as u32 })
    })
}
