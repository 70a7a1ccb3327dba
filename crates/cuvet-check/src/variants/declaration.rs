//! A kernel's parameters as its source declares them. PTX keeps neither their names nor their qualifiers.

use cuvet_debuginfo::{Parameter, SourceFile, unqualified_name};
use cuvet_engine::CodePoint;
use cuvet_ir::FunctionId;
use cuvet_toolchain::Compiler;

use super::{LoweredKernel, ModuleVariants, Variant};

impl ModuleVariants {
    /// There are none unless the declaration is a plain one.
    pub(crate) fn parameters<'a>(&self, code: &'a LoweredKernel) -> &'a [Parameter] {
        code.parameters.get_or_init(|| self.read_parameters(code).unwrap_or_default())
    }

    /// Where a macro or a type's name may hide the keyword, the host compiler is asked. That costs a build.
    pub(crate) fn is_restrict(&self, code: &LoweredKernel, parameter: usize) -> bool {
        if self.sources_of(&code.name).is_ok_and(|all| all.iter().any(|one| self.project.restricts_parameters(one))) {
            return true;
        }
        let by_host = || {
            let (source, ..) = self.described(Compiler::Own, &code.name).ok()?;
            self.references.host_types(&source).ok()?.is_restrict(&code.name, parameter)
        };
        self.parameters(code).get(parameter).and_then(|plain| plain.is_restrict).or_else(by_host).unwrap_or(false)
    }

    fn read_parameters(&self, code: &LoweredKernel) -> Option<Vec<Parameter>> {
        let source = self.kernel(&code.name, Variant::SOURCE).ok();
        let code = source.as_deref().unwrap_or(code);
        let points = (0..code.kernel.program().functions[0].code.len() as u32)
            .map(|index| CodePoint { function: FunctionId::KERNEL, index });
        let first = points
            .filter_map(|point| self.source_line(code, point))
            .find(|line| line.inlined_at.is_none() && line.line > 0)?;
        let list = SourceFile::read((*first.file).as_ref())?.parameters(&unqualified_name(&code.name), first.line)?;
        (list.len() == self.module.cubin().kernel(&code.name)?.parameters.len()).then_some(list)
    }
}
