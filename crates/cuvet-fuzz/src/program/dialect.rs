//! What a language gives the generator: tables of templates, and the means to write a kernel.

use cuvet_toolchain::Arch;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::template::Slot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Ptx,
    Cuda,
}

impl Language {
    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Ptx => &crate::ptx::Ptx,
            Self::Cuda => &crate::cuda::Cuda,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ptx => "ptx",
            Self::Cuda => "cuda",
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Ptx => "ptx",
            Self::Cuda => "cu",
        }
    }
}

/// How a statement bears on which threads run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Plain,
    /// All of the block must reach it together.
    Converged,
    /// Only some threads run its nested statements.
    Diverging,
    /// Some threads end here.
    Leaving,
}

/// One line of a feature's table. It must be well defined whatever fills its holes, and whichever other statements
/// are removed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    /// What it does, in a word that both languages use. Faults are grouped by these.
    pub(crate) operation: &'static str,
    pub(crate) template: &'static str,
    pub(crate) flow: Flow,
    pub(crate) weight: usize,
    /// The first architecture that has it.
    pub(crate) sm: u32,
}

pub(crate) const fn row(operation: &'static str, template: &'static str) -> Row {
    Row { operation, template, flow: Flow::Plain, weight: 1, sm: 0 }
}

impl Row {
    pub(crate) const fn flow(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }

    pub(crate) const fn times(self, weight: usize) -> Self {
        Self { weight, ..self }
    }

    pub(crate) const fn since(self, sm: u32) -> Self {
        Self { sm, ..self }
    }
}

pub(crate) struct Feature {
    /// Of a hundred programs, how many draw on it.
    pub(crate) share: u8,
    pub(crate) rows: &'static [Row],
}

/// The statements that bring values in and out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plumbing {
    /// From the thread's own row.
    Load,
    /// From the first thread's row.
    UniformLoad,
    Parameter,
    Constant,
    Assign,
    /// To the thread's own row, with every NaN made the same.
    Store,
}

/// A kernel's statements as text, with what they need around them.
pub(crate) struct Body {
    pub(crate) text: String,
    pub(crate) variables: Vec<(u32, Kind)>,
    /// With the number of the statement that has each, and its offset in a row.
    pub(crate) slots: Vec<(u32, Slot, usize)>,
    pub(crate) row_bytes: usize,
    pub(crate) has_bounds: bool,
}

pub(crate) trait Dialect: Sync {
    fn features(&self) -> &'static [Feature];

    /// The usual way to come by a truth value.
    fn comparison(&self) -> &'static Row;

    /// Plain operations that a reduction tries in place of others, the plainest first.
    fn stand_ins(&self) -> &'static [Row];

    fn plumbing(&self, plumbing: Plumbing, kind: Kind) -> String;

    /// Whether a variable of one kind can be read as the other.
    fn reads_as(&self, variable: Kind, hole: Kind) -> bool;

    /// Whether a variable of one kind can be assigned to as the other.
    fn is_alike(&self, variable: Kind, hole: Kind) -> bool;

    /// Whether a constant can be an operand.
    fn has_literal(&self, kind: Kind) -> bool;

    fn literal(&self, kind: Kind, bits: u64) -> String;

    fn variable(&self, number: u32) -> String;

    /// A variable where it is first set.
    fn definition(&self, number: u32, kind: Kind) -> String;

    /// A variable that is read as another kind.
    fn converted(&self, number: u32, to: Kind) -> String;

    fn slot(&self, statement: u32, offset: usize) -> String;

    /// A kernel called `reduced`. It takes a pointer to the rows and, if it names `args`, a copy of the first row.
    fn kernel(&self, body: &Body) -> String;

    /// One file that holds these kernels, each under the name that is given with it.
    fn module(&self, kernels: &[(&str, &str)], arch: Arch) -> String;
}
