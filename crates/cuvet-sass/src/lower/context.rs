//! The state of a lowering, and the rule that every part of an instruction must be understood.

use cuvet_ir::{Builder, Function, Guard, InstrClass, Label, Origin, Reg, Src};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::algebra::Condition;
use super::banks::Banks;
use super::families::warp::Group;
use super::layout::{Layout, Section};
use super::registers::Registers;
use super::{Outcome, Unknown, table, unknown};
use crate::cubin::Patch;
use crate::syntax::{INSTRUCTION_SIZE, Instruction, Line, Operand, UNREADABLE};

/// A family's function takes the modifiers and operands that it knows, in order, and queues its results with
/// [`Lowering::write`]. Anything that it leaves makes the instruction unsupported.
pub(super) struct Lowering<'a> {
    pub(super) ir: Builder,
    pub(super) registers: Registers,
    pub(super) banks: Banks<'a>,
    pub(super) layout: &'a Layout<'a>,
    pub(super) section: &'a Section<'a>,
    /// Of the instruction being lowered, in its section.
    pub(super) offset: u32,
    /// Set while the lanes of a warp act as separate groups.
    pub(super) group: Option<Group>,
    pub(super) instruction: Instruction<'a>,
    /// The instruction's relocation, until an operand takes it.
    pub(super) patch: Option<&'a Patch>,
    operands_taken: usize,
    /// (register, value, whether the register is uniform)
    pub(super) writes: SmallVec<[(Reg, Src, bool); 4]>,
    /// By address.
    labels: FxHashMap<u32, Label>,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(name: &str, layout: &'a Layout<'a>, banks: Banks<'a>) -> Self {
        Self {
            ir: Builder::new(name),
            registers: Registers::default(),
            banks,
            layout,
            section: &layout.sections[0],
            offset: 0,
            group: None,
            instruction: Instruction::default(),
            patch: None,
            operands_taken: 0,
            writes: SmallVec::new(),
            labels: FxHashMap::default(),
        }
    }

    /// The function, and what it has made of the banks.
    pub(super) fn run(mut self) -> (Function, Banks<'a>) {
        for (index, section) in self.layout.sections.iter().enumerate() {
            self.section = section;
            let joins: FxHashSet<u32> = section.listing.named_offsets().collect();
            for line in &section.listing.lines {
                if joins.contains(&line.offset) {
                    self.group = None;
                }
                let position = if index == 0 { line.offset } else { section.address(line.offset) };
                let label = self.label_at(section.address(line.offset));
                self.ir.place(label);
                self.ir.begin(Origin { position, text: line.text.into(), ..Origin::default() });
                self.lower_line(line);
            }
        }
        (self.ir.finish(), self.banks)
    }

    fn lower_line(&mut self, line: &Line<'a>) {
        let patches = &self.section.binary.code.patches;
        let first_patch = patches.get(patches.partition_point(|patch| patch.offset < line.offset.into()));
        self.patch = first_patch.filter(|patch| patch.offset < u64::from(line.offset + INSTRUCTION_SIZE));
        (self.offset, self.instruction, self.operands_taken) = (line.offset, line.parse(), 0);
        self.writes.clear();
        self.ir.attributes().is_aligned = self.instruction.opcode == "BAR";
        if self.instruction.only_fetches_operand() {
            self.ir.attributes().class = InstrClass::OperandFetch;
        }

        let condition = self.instruction.guard.map_or(Ok(Condition::TRUE), |guard| self.condition_of(guard));
        if condition.as_ref().is_ok_and(|condition| condition.known() == Some(false)) {
            return;
        }
        let guard = condition.as_ref().ok().and_then(|condition| condition.guard());
        self.ir.set_guard(guard);
        match condition.and_then(|_| self.lower_instruction()) {
            Ok(()) => self.commit_writes(),
            Err(Unknown(what)) => {
                self.ir.give_up(&format!("the SASS instruction `{}` ({what})", line.mnemonic()), guard);
            }
        }
    }

    fn lower_instruction(&mut self) -> Outcome {
        if self.instruction.opcode == UNREADABLE {
            return unknown("nvdisasm cannot read it");
        }
        let Some(lower) = table::lowering_of(self.instruction.opcode) else { return unknown("unknown opcode") };
        lower(self)?;
        if let Some(modifier) = self.instruction.modifiers.first() {
            return unknown(format!("modifier .{modifier}"));
        }
        match (self.peek(), self.patch) {
            (Some(operand), _) => operand.rejected(),
            (_, Some(patch)) => unknown(format!("relocation type {}", patch.kind)),
            _ => Ok(()),
        }
    }

    fn commit_writes(&mut self) {
        for uniform in [false, true] {
            let writes = self.writes.iter().filter(|write| write.2 == uniform);
            let (registers, values): (SmallVec<[Reg; 4]>, SmallVec<[Src; 4]>) =
                writes.map(|&(register, value, _)| (register, value)).unzip();
            self.set_uniform(uniform);
            self.ir.assign_all(&registers, &values[..]);
        }
    }

    /// Makes what follows write whole warps. While a warp acts as several groups, each keeps its own copy instead.
    pub(super) fn set_uniform(&mut self, uniform: bool) {
        self.ir.set_per_warp(uniform && self.group.is_none());
    }

    pub(super) fn label_at(&mut self, address: u32) -> Label {
        *self.labels.entry(address).or_insert_with(|| self.ir.label())
    }

    pub(super) fn hidden(&mut self, name: &'static str) -> Reg {
        self.registers.hidden(&mut self.ir, name)
    }

    /// Takes the modifier if the instruction has it.
    pub(super) fn has(&mut self, name: &str) -> bool {
        self.choice(&[(name, ())]).is_some()
    }

    pub(super) fn require(&mut self, name: &str) -> Outcome {
        if self.has(name) { Ok(()) } else { unknown(format!("without .{name}")) }
    }

    /// Takes any of these modifiers, which do not change what the instruction computes.
    pub(super) fn allow(&mut self, names: &[&str]) {
        self.instruction.modifiers.retain(|modifier| !names.contains(modifier));
    }

    /// Takes the first modifier that `meaning` knows.
    pub(super) fn modifier<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let mut modifiers = self.instruction.modifiers.iter().enumerate();
        let (index, value) = modifiers.find_map(|(index, modifier)| Some((index, meaning(modifier)?)))?;
        self.instruction.modifiers.remove(index);
        Some(value)
    }

    /// Takes the first modifier that is among `options`.
    pub(super) fn choice<T: Copy>(&mut self, options: &[(&str, T)]) -> Option<T> {
        self.modifier(|modifier| options.iter().find(|(name, _)| *name == modifier).map(|&(_, value)| value))
    }

    pub(super) fn one_of<T: Copy>(&mut self, options: &[(&str, T)]) -> Outcome<T> {
        self.choice(options).map_or_else(|| unknown("this variant"), Ok)
    }

    pub(super) fn peek(&self) -> Option<Operand<'a>> {
        self.instruction.operands.get(self.operands_taken).copied()
    }

    pub(super) fn take(&mut self) -> Outcome<Operand<'a>> {
        let operand = self.peek().map_or_else(|| unknown("too few operands"), Ok)?;
        self.operands_taken += 1;
        Ok(operand)
    }

    /// Emits `body` for only those executing threads in which `condition` holds.
    pub(super) fn only_if<T>(&mut self, condition: Condition, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.ir.guard();
        let both = match (outer, condition.known()) {
            (_, Some(true)) => outer,
            (None, None) => condition.guard(),
            _ => {
                // Computed in every thread, because a guarded temporary is stale in the others.
                self.ir.set_guard(None);
                let value =
                    self.select(Condition::of_guard(outer), condition.value, Src::Imm(condition.inverted.into()));
                let reg = self.ir.temporary();
                self.ir.assign(reg, value);
                Some(Guard { reg, negated: condition.inverted })
            }
        };
        self.ir.set_guard(both);
        let result = body(self);
        self.ir.set_guard(outer);
        result
    }
}

impl Operand<'_> {
    pub(super) fn rejected<T>(&self) -> Outcome<T> {
        unknown(format!("operand `{}`", self.text))
    }
}
