//! Tells the user's inline assembly from nvcc's expansions, such as that of a 128-bit division, which it marks alike.

use std::path::Path;
use std::sync::Arc;

use cuvet_debuginfo::SourceFile;
use cuvet_ir::Origin;
use cuvet_report::Location;
use cuvet_toolchain::{Compiler, PtxBuild, ReferenceBuild};

use super::{ModuleVariants, Variant};

impl ModuleVariants {
    /// clang marks only what is written, and sees through macros. Without its build, the line has to spell it out.
    pub(crate) fn has_assembly_at(&self, kernel: &Arc<str>, place: &Location) -> bool {
        let reference = ReferenceBuild(Compiler::PinnedClang, PtxBuild::Checked);
        let Ok(code) = self.kernel(kernel, Variant::Reference(reference)) else {
            return SourceFile::read(&place.file).is_some_and(|file| file.asm_statement(place.line).is_some());
        };
        let is_its_file = |file: &str| Path::new(file).canonicalize().ok() == place.file.canonicalize().ok();
        let is_there = |origin: &Origin| {
            origin.attributes.inline_asm.is_some()
                && origin.source.as_ref().is_some_and(|line| line.line == place.line && is_its_file(&line.file))
        };
        code.kernel.program().origins().any(is_there)
    }
}
