//! The IR verifier: checks the structural rules that the engine and the analyses rely on, in one pass over the code.
//!
//! A violation is a fault of whatever made the program, never of the user's kernel. The verifier does no dataflow
//! analysis, so a variable may be read before it is written. It does not match a call with its callee either, since
//! a call through a pointer of the wrong type is something that a kernel can do.

use std::fmt;
use std::ops::RangeInclusive;

use crate::bulk::Request;
use crate::matrix::MatrixOp;
use crate::pure::IntOp;
use crate::{
    Access, BarrierKind, Callee, Convergence, Function, FunctionId, Instr, Label, Op, Program, Pure, Reg, Update,
    WarpOp,
};

/// The first rule that a program breaks, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyError {
    pub violation: Violation,
    /// `None` if the violation is in the program's own tables.
    pub function: Option<FunctionId>,
    /// An index into the function's code, or `None` if the violation is in its declarations.
    pub index: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    NoKernel,
    NoSuchRegister(Reg),
    NoSuchLabel(Label),
    NoSuchFunction(FunctionId),
    NoSuchOrigin(u32),
    /// The operation does not take these numbers of words.
    OperandCount {
        sources: usize,
        results: usize,
    },
    AccessSize(u8),
    /// An atomic's operations disagree with each other, or with the size of the access.
    AtomicUpdate,
    /// The variable that starts at this register is empty, or starts before the previous one ends.
    MisplacedVariable(Reg),
    UnorderedObjectUses,
    FallsOffTheEnd,
    TemporaryWrittenTwice(Reg),
    /// No earlier instruction of the same origin writes the temporary that this one reads.
    TemporaryNotAvailable(Reg),
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid IR: {:?}", self.violation)?;
        self.function.map_or(Ok(()), |id| write!(f, " in function {}", id.0))?;
        self.index.map_or(Ok(()), |index| write!(f, " at instruction {index}"))
    }
}

impl std::error::Error for VerifyError {}

/// Checks a program as lowering makes it.
pub fn verify(program: &Program) -> Result<(), VerifyError> {
    let tables = require(!program.functions.is_empty(), Violation::NoKernel)
        .and_then(|()| program.function_pointers.iter().try_for_each(|&(_, id)| check_function_id(program, id)));
    tables.map_err(|violation| VerifyError { violation, function: None, index: None })?;
    for (function, id) in program.functions.iter().zip((0..).map(FunctionId)) {
        Verifier { program, id, function, is_optimized: false }.run()?;
    }
    Ok(())
}

/// Checks what an optimizer has made of the function `id` of a valid program. Its instructions name the original's
/// origins, a `Move` may have any number of words, and a temporary may be read anywhere.
pub fn verify_optimized(program: &Program, id: FunctionId, function: &Function) -> Result<(), VerifyError> {
    Verifier { program, id, function, is_optimized: true }.run()
}

type Checked = Result<(), Violation>;

fn require(holds: bool, violation: Violation) -> Checked {
    if holds { Ok(()) } else { Err(violation) }
}

fn check_function_id(program: &Program, id: FunctionId) -> Checked {
    require((id.0 as usize) < program.functions.len(), Violation::NoSuchFunction(id))
}

struct Verifier<'a> {
    program: &'a Program,
    id: FunctionId,
    function: &'a Function,
    is_optimized: bool,
}

impl Verifier<'_> {
    fn run(&self) -> Result<(), VerifyError> {
        let error = |violation, index| VerifyError { violation, function: Some(self.id), index };
        self.check_declarations().map_err(|violation| error(violation, None))?;
        let mut temporaries = (!self.is_optimized).then(|| Temporaries::new(self.function));
        for (instr, index) in self.function.code.iter().zip(0..) {
            self.check_instr(instr, index)
                .and_then(|()| temporaries.as_mut().map_or(Ok(()), |temporaries| temporaries.check(instr)))
                .map_err(|violation| error(violation, Some(index)))?;
        }
        Ok(())
    }

    fn check_register(&self, reg: Reg) -> Checked {
        require(reg.0 < self.function.register_count, Violation::NoSuchRegister(reg))
    }

    fn check_origin(&self, origin: u32) -> Checked {
        let origins = &self.program.functions[self.id.0 as usize].origins;
        require((origin as usize) < origins.len(), Violation::NoSuchOrigin(origin))
    }

    fn check_declarations(&self) -> Checked {
        let function = self.function;
        let mut end = 0;
        for variable in &function.variables {
            require(variable.words > 0 && variable.first.0 >= end, Violation::MisplacedVariable(variable.first))?;
            let last = variable.first.0.saturating_add(variable.words - 1);
            self.check_register(Reg(last))?;
            end = last + 1;
        }
        function.parameters.iter().try_for_each(|&reg| self.check_register(reg))?;
        for used in &function.object_uses {
            self.check_origin(used.origin)?;
            used.object.frame.map_or(Ok(()), |reg| self.check_register(reg))?;
        }
        require(function.object_uses.is_sorted_by_key(|used| used.origin), Violation::UnorderedObjectUses)?;
        require(!function.code.is_empty(), Violation::FallsOffTheEnd)
    }

    fn check_instr(&self, instr: &Instr, index: u32) -> Checked {
        let is_in_code = |index: u32| (index as usize) < self.function.code.len();
        instr.reads().chain(instr.dst.iter().copied()).try_for_each(|reg| self.check_register(reg))?;
        self.check_origin(instr.origin)?;
        instr.op.targets().try_for_each(|label| require(is_in_code(label.0), Violation::NoSuchLabel(label)))?;
        require(instr.successors(index).all(is_in_code), Violation::FallsOffTheEnd)?;
        match instr.op {
            Op::Call(Callee::Direct(id)) => check_function_id(self.program, id)?,
            Op::Load(access) | Op::Store(access) => check_size(access, 32)?,
            Op::Atomic(access, update) => check_size(access, 16).and_then(|()| check_update(access, update))?,
            _ => {}
        }
        let (sources, results) = (instr.src.len(), instr.dst.len());
        let fits = match instr.op {
            Op::Pure(Pure::Int(IntOp::Move)) if self.is_optimized => sources == results,
            _ => takes(&instr.op, sources, results),
        };
        require(fits, Violation::OperandCount { sources, results })
    }
}

fn check_size(access: Access, largest: u8) -> Checked {
    require(access.bytes.is_power_of_two() && access.bytes <= largest, Violation::AccessSize(access.bytes))
}

fn check_update(access: Access, update: Update) -> Checked {
    let (reads, writes) = update.global.arity();
    let fits = update.shared.arity() == (reads, writes) && writes == access.data_words() && reads >= writes;
    require(fits, Violation::AtomicUpdate)
}

/// Whether `op` can have these numbers of source and result words.
fn takes(op: &Op, sources: usize, results: usize) -> bool {
    let counts = (sources, results);
    let warp_takes = |op: WarpOp, inputs: usize| {
        let (allowed, outputs) = warp_arity(op);
        allowed.contains(&inputs) && results == outputs
    };
    match *op {
        Op::Pure(op) => counts == op.arity(),
        Op::Special(_) | Op::Converge(Convergence::Begin) => counts == (0, 1),
        Op::Load(access) => counts == (access.space.address_words(), access.data_words()),
        Op::Store(access) => counts == (access.space.address_words() + access.data_words(), 0),
        Op::Atomic(access, update) => {
            let (reads, old) = update.global.arity();
            sources + old == access.space.address_words() + reads && [0, old].contains(&results)
        }
        Op::Bulk(_) => counts == (Request::<u32>::WORDS, 0),
        Op::WarpgroupMma(mma) => mma.is_valid() && counts == (mma.places().sums + mma.sum_words(), mma.sum_words()),
        Op::Texture(_) => counts == (6, 4),
        Op::Warp(op) => warp_takes(op, sources),
        Op::SyncedWarp(op) => sources > 0 && warp_takes(op, sources - 1),
        Op::Barrier(BarrierKind::Sync | BarrierKind::Arrive) => counts == (2, 0),
        Op::Barrier(_) => counts == (3, 1),
        Op::Converge(_) | Op::Switch(_) | Op::EndLifetime { .. } => counts == (1, 0),
        Op::Call(Callee::Direct(_)) => sources >= 1,
        Op::Call(Callee::Indirect) => sources >= 3,
        Op::Return | Op::Hook(_) => results == 0,
        Op::System(call) => counts == call.arity(),
        Op::Fence(_)
        | Op::ProxyFence(..)
        | Op::WarpgroupSync
        | Op::RegisterLimit(_)
        | Op::Async(_)
        | Op::ClusterArrive { .. }
        | Op::ClusterWait
        | Op::Sleep
        | Op::GridDependency(_)
        | Op::Jump(_)
        | Op::Exit
        | Op::Trap
        | Op::Unsupported(_) => counts == (0, 0),
    }
}

/// How many input words a warp operation may have, and how many output words it has.
fn warp_arity(op: WarpOp) -> (RangeInclusive<usize>, usize) {
    let exactly = |inputs: usize, outputs: usize| (inputs..=inputs, outputs);
    match op {
        WarpOp::Sync => exactly(0, 0),
        WarpOp::Shuffle(_) => exactly(3, 2),
        WarpOp::Ballot | WarpOp::All | WarpOp::Any | WarpOp::Same | WarpOp::Reduce(_) | WarpOp::First => exactly(1, 1),
        WarpOp::MatchAny => (1..=2, 1),
        WarpOp::MatchAll => (1..=2, 2),
        WarpOp::Elect => exactly(0, 2),
        WarpOp::Matrix(MatrixOp::Multiply(mma)) => {
            let [a, b, c] = mma.words();
            exactly(a + b + c + usize::from(mma.sparse.is_some()), c)
        }
        WarpOp::Matrix(MatrixOp::MultiplyQuads(mma)) => {
            let [a, b, c, result] = mma.words();
            exactly(a + b + c, result)
        }
        WarpOp::Matrix(MatrixOp::Transpose) => exactly(1, 1),
        WarpOp::Matrix(MatrixOp::RowsToTiles(count)) => exactly(4, count.into()),
        WarpOp::Matrix(MatrixOp::TilesToRows) => (1..=4, 4),
    }
}

/// Follows the rule that a temporary is written once, and read only later under the same origin.
struct Temporaries {
    is_temporary: Vec<bool>,
    /// For each register, the origin that has written it.
    written_by: Vec<Option<u32>>,
}

impl Temporaries {
    fn new(function: &Function) -> Self {
        Temporaries { is_temporary: function.temporaries(), written_by: vec![None; function.register_count as usize] }
    }

    fn check(&mut self, instr: &Instr) -> Checked {
        for reg in instr.reads().filter(|reg| self.is_temporary[reg.0 as usize]) {
            require(self.written_by[reg.0 as usize] == Some(instr.origin), Violation::TemporaryNotAvailable(reg))?;
        }
        for &reg in instr.dst.iter().filter(|reg| self.is_temporary[reg.0 as usize]) {
            let earlier = self.written_by[reg.0 as usize].replace(instr.origin);
            require(earlier.is_none(), Violation::TemporaryWrittenTwice(reg))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pure::LongOp;
    use crate::{Builder, Guard, Object, ObjectUse, Origin, Space, Src, ValueKind};

    const TEMPORARY: Reg = Reg(3);
    const WORD: Access = Access::new(Space::Shared, 4, 0);

    /// The code is a load, an addition, a jump, and the builder's closing instruction.
    fn valid() -> Program {
        let mut ir = Builder::new("kernel");
        let (a, b, top) = (ir.variable("a", 2, ValueKind::Bits), ir.variable("b", 1, ValueKind::Bits), ir.label());
        ir.place(top);
        ir.begin(Origin::default());
        let loaded = ir.results(Op::Load(WORD), 1, a)[0];
        ir.emit(Op::Pure(IntOp::Add.into()), &[b], (loaded, b));
        ir.begin(Origin::default());
        ir.effect(Op::Jump(top), ());
        Program { functions: vec![ir.finish()], ..Program::default() }
    }

    #[track_caller]
    fn rejects(index: Option<u32>, violation: Violation, damage: impl FnOnce(&mut Function)) {
        let mut program = valid();
        damage(&mut program.functions[0]);
        assert_eq!(verify(&program), Err(VerifyError { violation, function: Some(FunctionId::KERNEL), index }));
    }

    #[test]
    fn what_the_builder_makes_is_valid() {
        assert_eq!(verify(&valid()), Ok(()));
    }

    #[test]
    fn a_program_needs_a_kernel() {
        assert_eq!(verify(&Program::default()).unwrap_err().violation, Violation::NoKernel);
    }

    #[test]
    fn registers_are_in_range() {
        let (reg, violation) = (Reg(4), Violation::NoSuchRegister(Reg(4)));
        rejects(Some(0), violation, |f| f.code[0].src[0] = Src::Reg(reg));
        rejects(Some(1), violation, |f| f.code[1].dst[0] = reg);
        rejects(Some(2), violation, |f| f.code[2].guard = Some(Guard { reg, negated: false }));
        rejects(None, violation, |f| f.parameters.push(reg));
        rejects(None, violation, |f| f.variables[1].words = 3);
    }

    #[test]
    fn labels_are_in_range() {
        rejects(Some(2), Violation::NoSuchLabel(Label(4)), |f| f.code[2].op = Op::Jump(Label(4)));
    }

    #[test]
    fn functions_are_in_range() {
        let violation = Violation::NoSuchFunction(FunctionId(1));
        rejects(Some(0), violation, |f| f.code[0].op = Op::Call(Callee::Direct(FunctionId(1))));
        let program = Program { function_pointers: vec![(16, FunctionId(1))], ..valid() };
        assert_eq!(verify(&program), Err(VerifyError { violation, function: None, index: None }));
    }

    #[test]
    fn origins_are_in_range() {
        rejects(Some(2), Violation::NoSuchOrigin(9), |f| f.code[2].origin = 9);
    }

    #[test]
    fn operands_suit_their_operation() {
        let global = Access { space: Space::Global, ..WORD };
        let ops = [
            Op::Pure(IntOp::Add.into()),
            Op::Load(global),
            Op::Store(WORD),
            Op::Atomic(WORD, Update::everywhere(IntOp::Add)),
            Op::SyncedWarp(WarpOp::Ballot),
            Op::Barrier(BarrierKind::Count),
            Op::Call(Callee::Indirect),
            Op::Return,
        ];
        for op in ops {
            rejects(Some(0), Violation::OperandCount { sources: 1, results: 1 }, |f| f.code[0].op = op);
        }
    }

    #[test]
    fn access_sizes_are_powers_of_two_up_to_32() {
        for bytes in [0, 3, 64] {
            rejects(Some(0), Violation::AccessSize(bytes), |f| f.code[0].op = Op::Load(Access { bytes, ..WORD }));
        }
    }

    #[test]
    fn an_atomic_updates_as_many_words_as_it_accesses() {
        let op = Op::Atomic(WORD, Update::everywhere(LongOp::Add));
        rejects(Some(1), Violation::AtomicUpdate, |f| f.code[1].op = op);
    }

    #[test]
    fn variables_are_ordered_and_disjoint() {
        rejects(None, Violation::MisplacedVariable(Reg(0)), |f| f.variables.swap(0, 1));
        rejects(None, Violation::MisplacedVariable(Reg(2)), |f| f.variables[0].words = 3);
        rejects(None, Violation::MisplacedVariable(Reg(2)), |f| f.variables[1].words = 0);
    }

    #[test]
    fn object_uses_are_ordered() {
        let object =
            Object { name: "tile".into(), space: Space::Shared, address: 0, frame: None, size: None, align: 4 };
        let uses = [2, 1].map(|origin| ObjectUse { origin, object: object.clone() });
        rejects(None, Violation::UnorderedObjectUses, |f| f.object_uses = uses.into());
    }

    #[test]
    fn no_thread_falls_off_the_end() {
        rejects(Some(1), Violation::FallsOffTheEnd, |f| f.code.truncate(2));
        rejects(Some(3), Violation::FallsOffTheEnd, |f| f.code[3].guard = Some(Guard { reg: Reg(0), negated: true }));
        rejects(None, Violation::FallsOffTheEnd, |f| f.code.clear());
    }

    #[test]
    fn a_temporary_is_written_once() {
        rejects(Some(1), Violation::TemporaryWrittenTwice(TEMPORARY), |f| f.code[1].dst[0] = TEMPORARY);
    }

    #[test]
    fn a_temporary_is_read_after_its_write_and_under_its_origin() {
        rejects(Some(0), Violation::TemporaryNotAvailable(TEMPORARY), |f| f.code.swap(0, 1));
        rejects(Some(1), Violation::TemporaryNotAvailable(TEMPORARY), |f| f.code[1].origin = 2);
    }

    #[test]
    fn optimized_code_has_wide_moves_and_lasting_temporaries_but_keeps_the_other_rules() {
        let program = valid();
        let mut function = program.functions[0].clone();
        let copy = &mut function.code[1];
        (copy.op, copy.origin) = (Op::Pure(IntOp::Move.into()), 2);
        copy.dst.push(Reg(0));
        assert_eq!(verify_optimized(&program, FunctionId::KERNEL, &function), Ok(()));
        function.code[1].src.pop();
        let error = verify_optimized(&program, FunctionId::KERNEL, &function).unwrap_err();
        assert_eq!(error.violation, Violation::OperandCount { sources: 1, results: 2 });
    }
}
