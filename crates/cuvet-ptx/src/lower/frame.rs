//! Where a function keeps its registers, parameters and local variables.

use cuvet_ir::address_map::STACK_TOP;
use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Access, Builder, Op, Reg, Space, Src, ValueKind, VariableRole};
use rustc_hash::FxHashMap;

use super::context::Lowering;
use super::operands::Words;
use super::scopes::{Meaning, Scopes};
use crate::Kernel;
use crate::syntax::{Class, Declaration, Signature, StateSpace, Statement, StatementKind, Type};

/// The most that a function's parameter can take up; a kernel's limit is half of it.
const MAX_PARAMETER_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    /// Registers, and the parameters of calls unless their address is taken.
    Registers,
    /// As `Registers`, but written less than a word at a time, and so cleared first.
    Pieces,
    /// At this offset in the stack frame.
    Stack(u32),
    /// At this offset in the kernel's parameters.
    Launch(u32),
    /// Shared, global and constant variables.
    Static,
}

pub(super) struct Frame {
    /// For each of the function's locals.
    pub(super) homes: Vec<Home>,
    size: u32,
    align: u32,
    /// The local address of the frame.
    pub(super) base: Src,
    /// Where the next frame or `alloca` ends. It is a constant in a kernel that never moves it.
    pub(super) stack_pointer: Src,
    moves_stack_pointer: bool,
    registers: FxHashMap<(usize, u32), Reg>,
}

/// How many words pass a parameter or hold a register.
pub(super) fn words_of(declaration: &Declaration) -> usize {
    match declaration.space {
        StateSpace::Register => declaration.ty.words() * declaration.lanes as usize,
        _ => declaration.size().min(MAX_PARAMETER_BYTES).div_ceil(4) as usize,
    }
}

impl Frame {
    /// `None` if it is too large.
    pub(super) fn new<'a>(
        scopes: &Scopes<'a>,
        signature: &Signature,
        statements: &'a [Statement<'a>],
        parameter_base: u32,
    ) -> Option<Self> {
        let home = |declaration: &Declaration| match declaration.space {
            StateSpace::Register | StateSpace::Param => Home::Registers,
            StateSpace::Local => Home::Stack(0),
            _ => Home::Static,
        };
        let mut homes: Vec<Home> = scopes.locals.iter().map(|local| home(local.declaration)).collect();
        let mut moves_stack_pointer = false;
        for (index, statement) in statements.iter().enumerate() {
            let StatementKind::Instruction(instruction) = &statement.kind else { continue };
            moves_stack_pointer |= matches!(instruction.opcode, "alloca" | "stackrestore");
            let is_narrow = || instruction.modifiers.iter().filter_map(|name| Type::named(name)).any(|ty| ty.bits < 32);
            let (operand, wanted) = match (instruction.opcode, &instruction.operands[..]) {
                ("mov" | "cvta", [_, source]) => (source, Home::Stack(0)),
                ("ld", [_, place, ..]) | ("st", [place, ..]) if instruction.modifiers.contains(&"local") => {
                    (place, Home::Stack(0))
                }
                ("st", [place, ..]) if is_narrow() => (place, Home::Pieces),
                _ => continue,
            };
            operand.for_each_name(&mut |name| {
                if let Some(Meaning::Local(local, _)) = scopes.find(name, index)
                    && scopes.locals[local].declaration.space == StateSpace::Param
                    && homes[local] != Home::Stack(0)
                {
                    homes[local] = wanted;
                }
            });
        }
        if signature.is_kernel {
            let parameters = Kernel::of(signature, parameter_base)?.parameters;
            homes.iter_mut().zip(parameters).for_each(|(home, parameter)| *home = Home::Launch(parameter.offset));
        }

        let (mut size, mut align) = (0u64, 8);
        for (home, local) in homes.iter_mut().zip(&scopes.locals) {
            let declaration = local.declaration;
            if declaration.space == StateSpace::Param && declaration.size() > MAX_PARAMETER_BYTES {
                return None;
            }
            if let Home::Stack(offset) = home {
                let own_align = declaration.align().max(4);
                *offset = u32::try_from(size.next_multiple_of(own_align)).ok()?;
                (size, align) = (u64::from(*offset) + declaration.size().next_multiple_of(4), align.max(own_align));
            }
        }
        (size + align < STACK_TOP.into()).then(|| Frame {
            homes,
            size: size as u32,
            align: align as u32,
            base: Src::ZERO,
            stack_pointer: Src::ZERO,
            moves_stack_pointer,
            registers: FxHashMap::default(),
        })
    }

    /// Takes the frame from the stack, whose pointer so far is `incoming`.
    pub(super) fn enter(&mut self, ir: &mut Builder, incoming: Src) {
        let keep = |ir: &mut Builder, name: &str, value: Src| {
            let reg = ir.variable(name, 1, ValueKind::Bits);
            ir.assign(reg, value);
            Src::Reg(reg)
        };
        self.base = incoming;
        if self.size > 0 {
            let lowered = ir.value(IntOp::Sub, (incoming, self.size));
            let aligned = ir.value(BitOp::And, (lowered, self.align.wrapping_neg()));
            self.base = if aligned.reg().is_some() { keep(ir, "frame", aligned) } else { aligned };
        }
        self.stack_pointer = if self.moves_stack_pointer { keep(ir, "stack pointer", self.base) } else { self.base };
    }
}

impl Lowering<'_> {
    /// The first of the IR registers that hold a local. They are declared on first use.
    pub(super) fn first_register(&mut self, local: usize, number: u32) -> Reg {
        let (declaration, statement) = (self.scopes.locals[local].declaration, self.scopes.locals[local].statement);
        *self.frame.registers.entry((local, number)).or_insert_with(|| {
            let kind = match declaration.ty.class {
                Class::Predicate => ValueKind::Predicate,
                Class::Float(_) if declaration.ty.bits >= 32 && !declaration.ty.packed => ValueKind::Float,
                _ => ValueKind::Bits,
            };
            let suffix = if declaration.count.is_some() { number.to_string() } else { String::new() };
            let statement = self.unit.statements.as_ref().zip(statement).map(|(all, index)| &all[index]);
            let role = match statement.filter(|_| declaration.space == StateSpace::Register) {
                Some(declared) => {
                    VariableRole::Register { bits: declaration.ty.bits, is_local_to_asm: declared.inline_asm.is_some() }
                }
                None => VariableRole::Other,
            };
            self.ir.variable_as(role, &(declaration.name.clone() + &suffix), words_of(declaration).max(1) as u32, kind)
        })
    }

    pub(super) fn registers_of(&mut self, local: usize, number: u32) -> Vec<Reg> {
        let first = self.first_register(local, number);
        (0..words_of(self.scopes.locals[local].declaration) as u32).map(|word| first.plus(word)).collect()
    }

    fn stack_word(offset: u32, word: usize) -> Access {
        Access::new(Space::Local, 4, offset as i32 + 4 * word as i32)
    }

    /// All the words of a register or a call's parameter.
    pub(super) fn read_local(&mut self, local: usize, number: u32) -> Words {
        let Home::Stack(offset) = self.frame.homes[local] else {
            return self.registers_of(local, number).into_iter().map(Src::Reg).collect();
        };
        let words = 0..words_of(self.scopes.locals[local].declaration);
        words.map(|word| self.ir.results(Op::Load(Self::stack_word(offset, word)), 1, self.frame.base)[0]).collect()
    }

    pub(super) fn write_local(&mut self, local: usize, number: u32, words: &[Src]) {
        if let Home::Stack(offset) = self.frame.homes[local] {
            for (word, &value) in words.iter().enumerate() {
                self.ir.effect(Op::Store(Self::stack_word(offset, word)), (self.frame.base, value));
            }
        } else {
            let registers = self.registers_of(local, number);
            registers.into_iter().zip(words).for_each(|(reg, &value)| self.ir.assign(reg, value));
        }
    }

    /// Runs where a local comes into being.
    pub(super) fn create_local(&mut self, local: usize) {
        if self.frame.homes[local] == Home::Pieces {
            self.write_local(local, 0, &vec![Src::ZERO; words_of(self.scopes.locals[local].declaration)]);
        }
    }
}
