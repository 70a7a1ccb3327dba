//! The state of one function's lowering, and the modifiers of the instruction in hand.
//!
//! A family takes modifiers and operands as it understands them. Whatever it leaves makes the instruction
//! unsupported, so nothing is ignored by accident.

use cuvet_ir::float::Rounding;
use cuvet_ir::pure::BitOp;
use cuvet_ir::{Builder, Guard, Origin, Reg, Src, ValueKind, VariableRole};

use super::frame::Frame;
use super::function::Flow;
use super::link::{Link, Unit};
use super::scopes::Scopes;
use super::{Outcome, Unknown, table, unknown};
use crate::syntax::{Class, Instruction, Operand, Type};

pub(super) struct Lowering<'a> {
    pub(super) ir: Builder,
    pub(super) link: &'a Link<'a>,
    pub(super) unit: &'a Unit<'a>,
    pub(super) scopes: Scopes<'a>,
    pub(super) frame: Frame,
    pub(super) flow: Flow,
    /// The index of the instruction in hand.
    pub(super) statement: usize,
    pub(super) opcode: &'a str,
    /// Those not yet taken.
    modifiers: Vec<&'a str>,
    pub(super) operands: &'a [Operand<'a>],
    /// Made all at once when the instruction is complete, so that it can read what it writes.
    pub(super) writes: Vec<(Reg, Src)>,
    carry: Option<Reg>,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(
        ir: Builder,
        link: &'a Link<'a>,
        unit: &'a Unit<'a>,
        scopes: Scopes<'a>,
        frame: Frame,
        flow: Flow,
    ) -> Self {
        let (statement, opcode, modifiers, operands, writes, carry) = (0, "", Vec::new(), &[][..], Vec::new(), None);
        Lowering { ir, link, unit, scopes, frame, flow, statement, opcode, modifiers, operands, writes, carry }
    }

    pub(super) fn instruction(&mut self, origin: Origin, statement: usize, instruction: &'a Instruction<'a>) {
        self.ir.begin(origin);
        (self.statement, self.opcode, self.operands) = (statement, instruction.opcode, &instruction.operands);
        self.modifiers.clear();
        self.modifiers.extend(&instruction.modifiers);
        self.writes.clear();
        let mut guard = None;
        let outcome = self.guard_of(instruction).and_then(|found| {
            guard = found;
            self.ir.set_guard(guard);
            self.complete()
        });
        if let Err(Unknown(what)) = outcome {
            let (name, separator) = (instruction.full_name(), if what.is_empty() { "" } else { " with " });
            self.ir.give_up(&format!("the PTX instruction `{name}`{separator}{what}"), guard);
        }
    }

    fn guard_of(&mut self, instruction: &Instruction<'a>) -> Outcome<Option<Guard>> {
        let Some((name, negated)) = instruction.guard else { return Ok(None) };
        match self.register(&Operand::Name(name))? {
            (reg, Type::PREDICATE) => Ok(Some(Guard { reg, negated })),
            _ => unknown(format!("the guard `{name}`")),
        }
    }

    fn complete(&mut self) -> Outcome {
        table::family_of(self.opcode).ok_or(Unknown(String::new()))?(self)?;
        if let Some(modifier) = self.modifiers.first() {
            return unknown(format!("the modifier `.{modifier}`"));
        }
        if let Some(operand) = self.operands.first() {
            return unknown(format!("the extra operand `{operand}`"));
        }
        let (registers, values): (Vec<Reg>, Vec<Src>) = self.writes.drain(..).unzip();
        self.ir.assign_all(&registers, &values[..]);
        Ok(())
    }

    /// Takes the first modifier that `parse` accepts.
    pub(super) fn modifier<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, name)| Some((index, parse(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub(super) fn has(&mut self, name: &str) -> bool {
        self.modifier(|modifier| (modifier == name).then_some(())).is_some()
    }

    /// Whether any of them is still to be taken.
    pub(super) fn has_modifier(&self, names: &[&str]) -> bool {
        self.modifiers.iter().any(|modifier| names.contains(modifier))
    }

    pub(super) fn require(&mut self, name: &str) -> Outcome {
        self.one_of(&[(name, ())])
    }

    /// Takes modifiers that change nothing on the reference device.
    pub(super) fn allow(&mut self, names: &[&str]) {
        self.modifiers.retain(|modifier| !names.contains(modifier));
    }

    pub(super) fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.modifier(|modifier| choices.iter().find(|choice| choice.0 == modifier).map(|choice| choice.1))
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Outcome<T> {
        self.choice(choices).map_or_else(|| unknown("these modifiers"), Ok)
    }

    /// Takes the next type.
    pub(super) fn ty(&mut self) -> Outcome<Type> {
        self.type_where(|ty| ty.bits >= 8 || ty == Type::PREDICATE)
    }

    pub(super) fn type_where(&mut self, fits: impl Fn(Type) -> bool) -> Outcome<Type> {
        self.modifier(Type::named).filter(|&ty| fits(ty)).map_or_else(|| unknown("this type"), Ok)
    }

    /// Takes a type that is one integer, or untyped, and has one of these widths.
    pub(super) fn integer_type(&mut self, widths: &[u32]) -> Outcome<Type> {
        let is_integer = |ty: Type| matches!(ty.class, Class::Bits | Class::Signed | Class::Unsigned) && !ty.packed;
        self.type_where(|ty| is_integer(ty) && widths.contains(&ty.bits))
    }

    /// The next type, which stays to be taken.
    pub(super) fn peek_type(&self) -> Option<Type> {
        self.modifiers.iter().find_map(|name| Type::named(name))
    }

    pub(super) fn rounding(&mut self) -> Option<Rounding> {
        self.choice(&[("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)])
    }

    /// The condition code that `.cc` sets.
    pub(super) fn carry(&mut self) -> Reg {
        *self.carry.get_or_insert_with(|| self.ir.variable_as(VariableRole::Carry, "CC.CF", 1, ValueKind::Predicate))
    }

    /// Limits what `emit` emits to the threads in which the predicate `condition` holds too.
    pub(super) fn only_if(&mut self, condition: Src, emit: impl FnOnce(&mut Self)) {
        let outer = self.ir.guard();
        let both = match (outer, condition) {
            (_, Src::Imm(0)) => return,
            (_, Src::Imm(_)) => outer,
            (None, Src::Reg(reg)) => Some(Guard { reg, negated: false }),
            (Some(guard), _) => {
                self.ir.set_guard(None);
                let running = if guard.negated { self.ir.negate(guard.reg.into()) } else { guard.reg.into() };
                self.ir.value(BitOp::And, (running, condition)).reg().map(|reg| Guard { reg, negated: false })
            }
        };
        self.ir.set_guard(both);
        emit(self);
        self.ir.set_guard(outer);
    }
}
