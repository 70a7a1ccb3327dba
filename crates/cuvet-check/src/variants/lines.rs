//! From an instruction to its source line. The shipped code has no line tables, so they are borrowed from a build
//! that has them and is otherwise the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use cuvet_debuginfo::is_users;
use cuvet_engine::{CodePoint, Site};
use cuvet_ir::{FunctionId, SourceLine};
use cuvet_report::Location;
use cuvet_toolchain::ReferenceBuild;

use super::{LoweredKernel, ModuleVariants, Variant, has_same_instructions};

impl ModuleVariants {
    /// The innermost line first, with those at which it was inlined behind it.
    pub(crate) fn source_line(&self, code: &LoweredKernel, point: CodePoint) -> Option<Arc<SourceLine>> {
        let origin = code.kernel.origin(point);
        match code.variant {
            _ if origin.source.is_some() => origin.source.clone(),
            Variant::Ptx if let Some(file) = self.project.ptx_file() => {
                let (file, line) = (file.to_string_lossy().into(), origin.position);
                Some(Arc::new(SourceLine { file, line, column: 0, inlined_at: None }))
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

    /// Whether one of the user's files that the kernel comes from tests for a compiler or its version.
    pub(crate) fn asks_which_compiler(&self, kernel: &Arc<str>) -> bool {
        self.sources_mention(
            kernel,
            &["__clang", "__NVCC__", "__CUDACC_VER", "CUDART_VERSION", "CUDA_VERSION", "__GNUC"],
        )
    }

    pub(crate) fn sources_mention(&self, kernel: &Arc<str>, words: &[&str]) -> bool {
        self.any_source(kernel, |text| words.iter().any(|word| text.contains(word)))
    }

    /// Whether `test` holds for one of the user's files that the kernel has code from.
    pub(crate) fn any_source(&self, kernel: &Arc<str>, test: impl Fn(&str) -> bool) -> bool {
        let Ok(code) = self.kernel(kernel, Variant::SOURCE) else { return false };
        let origins = code.kernel.program().functions.iter().flat_map(|function| &function.origins);
        let files: BTreeSet<&str> = origins.filter_map(|origin| Some(&*origin.source.as_ref()?.file)).collect();
        let texts =
            files.into_iter().filter(|file| is_users(file.as_ref())).filter_map(|file| std::fs::read(file).ok());
        texts.into_iter().any(|text| test(&String::from_utf8_lossy(&text)))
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
        const MOST: usize = 3;
        let all = self.call_stack(code, &site.stack);
        let mut own: Vec<Location> = all.iter().filter(|location| is_users(&location.file)).cloned().collect();
        own.dedup_by(|a, b| (&a.file, a.line) == (&b.file, b.line));
        own.truncate(MOST);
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
