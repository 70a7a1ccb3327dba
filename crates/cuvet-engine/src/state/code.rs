//! A program with its compiled functions.

use std::sync::OnceLock;

use cuvet_ir::{FunctionId, Instr, Program};

use super::{Liveness, Step};
use crate::CodePoint;

pub(crate) struct Code {
    program: Program,
    /// Each is compiled when it is first run, since a kernel may reach far more functions than it calls.
    functions: Vec<OnceLock<CompiledFunction>>,
    compile: fn(&Program, FunctionId) -> CompiledFunction,
}

pub(crate) struct CompiledFunction {
    /// There is one step for each instruction.
    pub(crate) steps: Vec<Step>,
    /// These steps run once in a new frame.
    pub(crate) prologue: Vec<Step>,
    pub(crate) parameters: Vec<u32>,
    /// What each slot holds in a new frame. Constants are slots too.
    pub(crate) initial: Vec<u32>,
    pub(crate) liveness: Liveness,
}

impl Code {
    pub(crate) fn new(program: Program, compile: fn(&Program, FunctionId) -> CompiledFunction) -> Code {
        Code { functions: program.functions.iter().map(|_| OnceLock::new()).collect(), program, compile }
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn instr(&self, point: CodePoint) -> &Instr {
        &self.program.functions[point.function.0 as usize].code[point.index as usize]
    }

    #[inline]
    pub(crate) fn function(&self, id: FunctionId) -> &CompiledFunction {
        self.functions[id.0 as usize].get_or_init(|| (self.compile)(&self.program, id))
    }
}
