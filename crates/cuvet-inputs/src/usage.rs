//! What a kernel's code says of the input that it expects.

use cuvet_ir::float::Format;
use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Axis, Callee, Function, Instr, InstrClass, Op, Program, Pure, Reg, Space, Special};

/// What a loaded word is used for. A later kind overrides an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Use {
    #[default]
    Integer,
    Half,
    Single,
    /// Either word of one.
    Double,
    /// It goes into an address, or bounds a loop.
    Index,
    /// The low word of one.
    Pointer,
}

pub(crate) struct InputUsage {
    /// By function and register.
    uses: Vec<Vec<Use>>,
    /// The numbers that the code compares with or computes with.
    pub(crate) constants: Vec<u32>,
    /// How many axes of the block or the grid it asks about.
    pub(crate) axes: usize,
    pub(crate) has_dynamic_shared: bool,
    pub(crate) is_cooperative: bool,
    pub(crate) writes: bool,
    /// Directions in all: two for each guard.
    pub(crate) branches: usize,
}

impl InputUsage {
    pub(crate) fn of(program: &Program) -> Self {
        let code = || program.functions.iter().flat_map(|function| &function.code);
        let specials =
            || code().filter_map(|instr| if let Op::Special(special) = instr.op { Some(special) } else { None });
        let asks = |axis| {
            specials()
                .any(|special| matches!(special, Special::ThreadId(asked) | Special::BlockId(asked) if asked == axis))
        };
        let mut constants: Vec<u32> = code()
            .filter(|instr| matches!(instr.op, Op::Pure(_)))
            .flat_map(|instr| &instr.src)
            .filter_map(|src| src.imm())
            .collect();
        constants.sort_unstable();
        constants.dedup();
        let objects = || program.functions.iter().flat_map(|function| &function.object_uses);
        InputUsage {
            uses: uses(program),
            constants,
            axes: Axis::ALL.into_iter().rposition(asks).map_or(1, |last| last + 1),
            has_dynamic_shared: objects().any(|used| used.object.space == Space::Shared && used.object.size.is_none()),
            is_cooperative: specials().any(|special| special == Special::GridWorkspaceLow),
            writes: code().any(is_write),
            branches: 2 * code().filter(|instr| is_branch(instr)).count(),
        }
    }

    pub(crate) fn use_of(&self, function: usize, reg: Reg) -> Use {
        self.uses[function][reg.0 as usize]
    }
}

/// To memory that may outlast the launch.
pub(crate) fn is_write(instr: &Instr) -> bool {
    matches!(&instr.op, Op::Store(access) | Op::Atomic(access, _) if matches!(access.space, Space::Global | Space::Generic))
}

pub(crate) fn is_branch(instr: &Instr) -> bool {
    instr.guard.is_some() && instr.op.ends_basic_block()
}

/// Works back from each use through copies and arithmetic, until nothing changes.
fn uses(program: &Program) -> Vec<Vec<Use>> {
    let mut uses: Vec<Vec<Use>> =
        program.functions.iter().map(|function| vec![Use::Integer; function.register_count as usize]).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (number, function) in program.functions.iter().enumerate() {
            for (index, instr) in function.code.iter().enumerate().rev() {
                let result = instr.dst.first().map_or(Use::Integer, |reg| uses[number][reg.0 as usize]);
                let of_argument = |word: usize| {
                    let Op::Call(Callee::Direct(callee)) = instr.op else { return None };
                    Some(uses[callee.0 as usize][program.functions[callee.0 as usize].parameters.get(word)?.0 as usize])
                };
                let found: Vec<Use> = (0..instr.src.len())
                    .map(|word| of_argument(word).unwrap_or_else(|| use_by(function, instr, word, result)))
                    .collect();
                let repeats = instr.op.targets().any(|label| label.0 as usize <= index);
                let guard = instr.guard.filter(|_| repeats).map(|guard| (guard.reg, Use::Index));
                for (reg, found) in
                    instr.src.iter().zip(found).filter_map(|(src, found)| Some((src.reg()?, found))).chain(guard)
                {
                    has_changed |= found > uses[number][reg.0 as usize];
                    uses[number][reg.0 as usize] = found.max(uses[number][reg.0 as usize]);
                }
            }
        }
    }
    uses
}

/// What an instruction uses a source word for, given what its result is used for.
fn use_by(function: &Function, instr: &Instr, word: usize, result: Use) -> Use {
    let op = match &instr.op {
        Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) if word == 0 => {
            return if access.space.address_words() == 2 { Use::Pointer } else { Use::Index };
        }
        Op::Atomic(_, update) if word >= 2 => update.global,
        Op::SyncedWarp(_) if word == 1 => return result,
        Op::Pure(op) => *op,
        _ => return Use::Integer,
    };
    match op {
        Pure::Single(_) | Pure::Mufu(_) => Use::Single,
        Pure::Double(_) => Use::Double,
        Pure::Half(_) => Use::Half,
        Pure::Convert(_) => match function.attributes_of(instr).source_float {
            Some(Format::F32) => Use::Single,
            Some(Format::F64) => Use::Double,
            Some(Format::F16 | Format::Bf16) => Use::Half,
            _ => Use::Integer,
        },
        Pure::Int(IntOp::Move) => result,
        Pure::Int(IntOp::Select) if word > 0 => result,
        // A compiler puts the pointer first, and an offset is scaled or widened before it is added.
        Pure::Long(LongOp::Add) if result == Use::Pointer && word.is_multiple_of(2) => {
            let is_offset = |word: usize| is_computed(function, instr.src[word]);
            if word == 0 && !is_offset(0) || word == 2 && is_offset(0) && !is_offset(2) {
                Use::Pointer
            } else {
                Use::Index
            }
        }
        Pure::Long(LongOp::MulAddWideSigned | LongOp::MulAddWideUnsigned) if word == 2 => result,
        Pure::Bit(BitOp::And) if instr.src.iter().any(|src| src.imm().is_some_and(|mask| mask < 1 << 16)) => {
            Use::Integer
        }
        _ if result >= Use::Index => Use::Index,
        _ => Use::Integer,
    }
}

/// Whether a register comes from a multiplication, a shift or a 32-bit value, and so is no pointer.
fn is_computed(function: &Function, src: cuvet_ir::Src) -> bool {
    let Some(reg) = src.reg() else { return true };
    let writer = function.code.iter().find(|instr| instr.dst.contains(&reg));
    writer.is_some_and(|instr| {
        matches!(
            function.attributes_of(instr).class,
            InstrClass::Multiply | InstrClass::WideMultiply | InstrClass::ShiftLeft | InstrClass::Convert
        )
    })
}
