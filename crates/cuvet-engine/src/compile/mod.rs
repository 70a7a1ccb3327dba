//! Compiles a program to the form that runs: operands become slot numbers, and operations become handlers.
//!
//! This is closure generation, and no machine code is emitted. Each step keeps the index of its instruction, so that
//! a fault or an observer can name it. Only the kernel's own function is simplified, and calls are not inlined.

mod counts;
mod liveness;
mod simplify;
mod slots;
mod step;

use std::fmt;
use std::sync::OnceLock;

use cuvet_ir::{Function, FunctionId, Instr, Op, Origin, Program};

use crate::state::{Action, Code, CompiledFunction, Liveness, Step};
use crate::{CodePoint, Simd};
pub(crate) use simplify::may_change;
use slots::SlotMap;
use step::Uses;

/// A program that is ready to be launched, any number of times and from any thread.
pub struct Kernel {
    pub(crate) code: Code,
    simplified: OnceLock<CompiledFunction>,
    pub(crate) simd: Simd,
    /// The most words that one instruction writes.
    pub(crate) max_results: usize,
    /// Whether any instruction reads memory that another thread may be changing.
    pub(crate) polls: bool,
    communicates: bool,
}

impl Kernel {
    /// `program` must pass [`cuvet_ir::verify`], which a build with debug assertions checks.
    pub fn new(program: Program, simd: Simd) -> Kernel {
        debug_assert_eq!(cuvet_ir::verify(&program), Ok(()));
        let code = program.functions.iter().flat_map(|function| &function.code);
        let max_results = code.map(|instr| instr.dst.len()).max().unwrap_or(0);
        let polls = program.functions.iter().any(|function| {
            let uses = Uses::new(function);
            function.code.iter().any(|instr| uses.polls(instr))
        });
        let communicates = program.functions.iter().any(|function| {
            let uses = Uses::new(function);
            function.code.iter().any(|instr| uses.communicates(instr))
        });
        let code =
            Code::new(program, |program, id| compile(&program.functions[id.0 as usize], &[], id == FunctionId::KERNEL));
        Kernel { code, simplified: OnceLock::new(), simd, max_results, polls, communicates }
    }

    pub fn program(&self) -> &Program {
        self.code.program()
    }

    pub fn simd(&self) -> Simd {
        self.simd
    }

    /// Whether the kernel reads memory that another thread may be changing.
    pub fn polls(&self) -> bool {
        self.polls
    }

    /// Whether the kernel has the means to wait for the host or another kernel, or to signal to them.
    pub fn communicates(&self) -> bool {
        self.communicates
    }

    pub fn instr(&self, point: CodePoint) -> &Instr {
        self.code.instr(point)
    }

    pub fn origin(&self, point: CodePoint) -> &Origin {
        self.program().functions[point.function.0 as usize].origin_of(self.instr(point))
    }

    /// The kernel's own function, with less to do.
    pub(crate) fn simplified(&self) -> &CompiledFunction {
        self.simplified.get_or_init(|| {
            let (function, prologue) = simplify::simplify(&self.program().functions[0]);
            debug_assert_eq!(cuvet_ir::verify_optimized(self.program(), FunctionId::KERNEL, &function), Ok(()));
            let mut compiled = compile(&function, &prologue, true);
            // The parameters' slots are in order, and the prologue has set them.
            compiled.liveness.at_entry.retain(|slot| compiled.parameters.binary_search(slot).is_err());
            compiled
        })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.program().functions.first().map(|kernel| &kernel.name)).finish()
    }
}

fn compile(function: &Function, prologue: &[Instr], is_kernel: bool) -> CompiledFunction {
    let (uses, starts) = (Uses::new(function), liveness::basic_block_starts(function));
    let mut slots = SlotMap::new(function, &uses.temporary, &starts);
    let liveness = Liveness::new(function, &uses.temporary, &starts, &slots);

    let ends_thread = |instr: &Instr| instr.op == Op::Exit || is_kernel && instr.op == Op::Return;
    let exits = |instr: &Instr| match instr.op {
        // Lanes that leave at once need not be waited for.
        Op::Jump(label) => function.code.get(label.0 as usize).is_some_and(|to| ends_thread(to) && to.guard.is_none()),
        _ => ends_thread(instr),
    };
    let mut step =
        |(instr, pc): (&Instr, u32)| Step::new(instr, pc, slots.operands(pc as usize, instr), &uses, exits(instr));
    let prologue = prologue.iter().zip(0..).map(&mut step).collect();
    let mut steps: Vec<Step> = function.code.iter().zip(0..).map(&mut step).collect();
    counts::assign(&function.code, &mut steps);
    for pc in (1..steps.len()).rev() {
        // An observer may watch a hook, which does nothing either.
        if !starts[pc] && matches!(steps[pc].action, Action::Nothing) && may_change(&function.code[pc]) {
            steps[pc - 1].next = steps[pc].next;
        }
    }
    let parameters = function.parameters.iter().filter_map(|&reg| slots.crossing(reg)).collect();
    CompiledFunction { steps, prologue, parameters, initial: slots.into_initial(), liveness }
}
