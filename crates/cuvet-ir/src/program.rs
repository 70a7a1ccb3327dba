//! A kernel with everything that it can call.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Access, Attributes, Guard, Op, Reg, Space, Src};

/// All addresses in a program are final: whoever lowers it has bound its symbols.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The kernel comes first.
    pub functions: Vec<Function>,
    /// What each function pointer's value means in an indirect call.
    pub function_pointers: Vec<(u64, FunctionId)>,
    /// The shared address, without the rank, at which static shared memory ends and dynamic shared memory starts.
    pub static_shared_end: u32,
    /// Where the module's `__constant__` data lies in device memory.
    pub constant_bank: Range<u64>,
    /// Constant data that only this kernel's code reads, such as jump tables.
    pub tables: Vec<Vec<u8>>,
}

impl Program {
    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.functions.iter().flat_map(|function| &function.origins)
    }

    /// Whether any instruction is such an operation.
    pub fn uses(&self, is_wanted: impl Fn(&Op) -> bool) -> bool {
        self.functions.iter().flat_map(|function| &function.code).any(|instr| is_wanted(&instr.op))
    }

    /// Whether one of its loads or atomics may be of the word that encloses an 8- or 16-bit atomic's bytes.
    pub fn may_be_narrow_atomic(&self, access: &Access) -> bool {
        let updates_word = |op: &Op| matches!(op, Op::Atomic(Access { bytes: 4, .. }, _));
        access.bytes == 4 && (access.order != crate::Order::Weak || self.uses(updates_word))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    pub const KERNEL: FunctionId = FunctionId(0);
}

/// In a finished function, an index into its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// Of diverged threads, those earliest in `code` run first, so the order of the code decides where they meet again.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub code: Vec<Instr>,
    /// Where a call puts its arguments.
    pub parameters: Vec<Reg>,
    pub register_count: u32,
    /// Ordered by register. Any other register is a temporary: written once, and read only under the same origin.
    pub variables: Vec<Variable>,
    pub origins: Vec<Origin>,
    /// Ordered by origin. Only PTX names its objects.
    pub object_uses: Vec<ObjectUse>,
}

impl Function {
    pub fn variable_of(&self, reg: Reg) -> Option<&Variable> {
        let candidate = self.variables[..self.variables.partition_point(|variable| variable.first <= reg)].last()?;
        (reg.0 < candidate.first.0 + candidate.words).then_some(candidate)
    }

    /// For each register, whether it is a temporary.
    pub fn temporaries(&self) -> Vec<bool> {
        let mut temporary = vec![true; self.register_count as usize];
        for variable in &self.variables {
            temporary[variable.first.0 as usize..][..variable.words as usize].fill(false);
        }
        temporary
    }

    pub fn attributes_of(&self, instr: &Instr) -> &Attributes {
        &self.origin_of(instr).attributes
    }

    pub fn origin_of(&self, instr: &Instr) -> &Origin {
        &self.origins[instr.origin as usize]
    }
}

/// All sources are read before any destination is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Instr {
    pub op: Op,
    pub guard: Option<Guard>,
    /// Writes every lane of each warp in which a lane executes it. SASS's uniform registers are kept this way.
    pub per_warp: bool,
    pub dst: SmallVec<[Reg; 4]>,
    pub src: SmallVec<[Src; 4]>,
    /// An index into [`Function::origins`].
    pub origin: u32,
}

impl Instr {
    /// The registers among its sources and guard.
    pub fn reads(&self) -> impl Iterator<Item = Reg> + '_ {
        self.src.iter().filter_map(|src| src.reg()).chain(self.guard.map(|guard| guard.reg))
    }

    /// The indices at which a thread may go on, if this one's is `index`.
    pub fn successors(&self, index: u32) -> impl Iterator<Item = u32> + '_ {
        let falls_through = self.guard.is_some() || !self.op.never_falls_through();
        self.op.targets().map(|label| label.0).chain(falls_through.then_some(index + 1))
    }
}

/// The PTX or SASS instruction that a run of instructions was lowered from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    /// The line in the PTX text, or the byte offset in the SASS.
    pub position: u32,
    /// For display only.
    pub text: Box<str>,
    pub attributes: Attributes,
    pub source: Option<Arc<SourceLine>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: Arc<str>,
    pub line: u32,
    /// From 1; 0 if unknown.
    pub column: u32,
    pub inlined_at: Option<Arc<SourceLine>>,
    /// The symbol of the function that the line is in, if that was inlined and the line table names it.
    pub function: Option<Arc<str>>,
}

/// A place where the code names a variable in memory, to take its address or to access it.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectUse {
    /// An index into [`Function::origins`].
    pub origin: u32,
    pub object: Object,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub name: Box<str>,
    pub space: Space,
    /// The address in its space, without any cluster rank. If there is a `frame`, it counts from there.
    pub address: u64,
    /// The register that holds the address of a device function's stack frame.
    pub frame: Option<Reg>,
    /// `None` for dynamic shared memory.
    pub size: Option<u64>,
    /// What its address is sure to be a multiple of, wherever ptxas puts it.
    pub align: u64,
}

/// A register of the PTX or SASS, such as `%rd4` or `UR7`, or state that outlives an instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: Box<str>,
    pub first: Reg,
    pub words: u32,
    pub kind: ValueKind,
    pub role: VariableRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableRole {
    /// A PTX register of this many bits, which an `asm` statement may have declared for itself.
    Register {
        bits: u32,
        is_local_to_asm: bool,
    },
    /// PTX's carry flag.
    Carry,
    Other,
}

/// How a report prints a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Predicate,
    Bits,
    Float,
}
