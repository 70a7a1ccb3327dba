//! The IR registers that stand for SASS registers and for the machine's hidden state.

use cuvet_ir::{Builder, Reg, ValueKind};
use rustc_hash::FxHashMap;

use crate::syntax::File;

/// Each is declared on first use, so a kernel pays only for those it has.
#[derive(Default)]
pub(super) struct Registers {
    numbered: FxHashMap<(File, u8), Reg>,
    hidden: FxHashMap<&'static str, Reg>,
}

impl Registers {
    pub(super) fn numbered(&mut self, builder: &mut Builder, file: File, number: u8) -> Reg {
        *self.numbered.entry((file, number)).or_insert_with(|| {
            let (prefix, kind) = match file {
                File::General => ("R", ValueKind::Bits),
                File::Uniform => ("UR", ValueKind::Bits),
                File::Predicate => ("P", ValueKind::Predicate),
                File::UniformPredicate => ("UP", ValueKind::Predicate),
                File::Barrier => ("B", ValueKind::Bits),
            };
            builder.variable(&format!("{prefix}{number}"), 1, kind)
        })
    }

    /// State that one instruction leaves for another without naming it.
    pub(super) fn hidden(&mut self, builder: &mut Builder, name: &'static str) -> Reg {
        *self.hidden.entry(name).or_insert_with(|| builder.variable(name, 1, ValueKind::Bits))
    }
}
