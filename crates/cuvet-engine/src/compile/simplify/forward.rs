//! Constant and copy propagation: replaces each source by a constant, a result of the prologue, or the original of a
//! copy. The prologue's instructions are shared by value numbering.
//!
//! It reads the code once, from top to bottom. Only invariant values outlast their basic block.

use cuvet_ir::pure::MAX_WORDS;
use cuvet_ir::{Function, Instr, Op, Reg, Src};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::reach::{Entry, entries};
use super::{MOVE, fuse, may_change};
use crate::compile::liveness::basic_block_starts;
use crate::compile::slots::kills;

type Sources = SmallVec<[Src; 4]>;

/// Places in the code are counted from 1 here, so that 0 is before them all.
#[derive(Clone, Copy, Default)]
struct Register {
    /// The place of the latest definition so far, and of the last of all.
    defined: u32,
    last_defined: u32,
    /// Lanes that are elsewhere may write it, and with another value.
    is_shared: bool,
    value: Option<Src>,
}

pub(super) struct KnownValues {
    /// Those of the prologue come after these.
    registers: Vec<Register>,
    /// The registers whose values outlast their basic block, each with its place, in order.
    lasting: Vec<(Reg, u32)>,
    /// The place before the present basic block.
    basic_block: u32,
    prologue: Vec<Instr>,
    /// Indices into the prologue.
    by_sources: FxHashMap<Sources, Vec<usize>>,
    next_register: u32,
}

/// Gives the prologue.
pub(super) fn propagate(function: &mut Function) -> Vec<Instr> {
    let (temporary, starts, entries) = (function.temporaries(), basic_block_starts(function), entries(&function.code));
    let mut known = KnownValues::new(function);
    for index in 0..function.code.len() {
        let (earlier, [instr, ..]) = function.code.split_at_mut(index) else { break };
        if starts[index] {
            known.enter_basic_block(index as u32, entries[index]);
        }
        let is_changeable = may_change(instr);
        known.substitute(instr);
        if is_changeable && instr.src.iter().all(|&src| known.is_invariant(src)) {
            (instr.src, instr.op) = (known.invariant(instr), MOVE);
        } else {
            fuse::fuse(instr, |reg| known.definition(earlier, reg));
        }
        for (word, &reg) in instr.dst.iter().enumerate() {
            let value = (instr.op == MOVE && kills(instr, reg, &temporary)).then(|| instr.src[word]);
            known.define(reg, index as u32 + 1, value);
        }
    }
    function.register_count = known.next_register;
    known.prologue
}

impl KnownValues {
    fn new(function: &Function) -> Self {
        let mut registers = vec![Register::default(); function.register_count as usize];
        let mut is_per_warp = vec![false; registers.len()];
        for (instr, place) in function.code.iter().zip(1..) {
            for reg in instr.dst.iter().map(|reg| reg.0 as usize) {
                is_per_warp[reg] |= instr.per_warp;
                registers[reg].is_shared = is_per_warp[reg] && registers[reg].last_defined != 0;
                registers[reg].last_defined = place;
            }
        }
        let (lasting, prologue, by_sources) = Default::default();
        KnownValues { registers, lasting, basic_block: 0, prologue, by_sources, next_register: function.register_count }
    }

    fn is_invariant(&self, src: Src) -> bool {
        src.reg().is_none_or(|reg| reg.0 as usize >= self.registers.len())
    }

    fn enter_basic_block(&mut self, index: u32, entry: Option<Entry>) {
        self.basic_block = index;
        let (Some(Entry { earliest_jump, is_in_loop }), registers) = (entry, &mut self.registers) else { return };
        while let Some((reg, _)) = self.lasting.pop_if(|&mut (_, place)| place > earliest_jump) {
            registers[reg.0 as usize].value = None;
        }
        if is_in_loop {
            self.lasting.retain(|&(reg, place)| {
                let register = &mut registers[reg.0 as usize];
                register.value = register.value.filter(|_| register.last_defined <= index);
                register.value.is_some() && register.defined == place
            });
        }
    }

    fn define(&mut self, reg: Reg, place: u32, value: Option<Src>) {
        if value.is_some_and(|value| self.is_invariant(value)) {
            self.lasting.push((reg, place));
        }
        let register = &mut self.registers[reg.0 as usize];
        (register.defined, register.value) = (place, value);
    }

    /// Whether nothing has written it from `place` on.
    fn is_unchanged_since(&self, src: Src, place: u32) -> bool {
        src.reg().and_then(|reg| self.registers.get(reg.0 as usize)).is_none_or(|register| register.defined < place)
    }

    fn value_of(&self, reg: Reg) -> Src {
        let Register { defined, is_shared, value, .. } = self.registers[reg.0 as usize];
        let holds = |&value: &Src| match self.is_invariant(value) && !is_shared {
            true => true,
            false => defined > self.basic_block && self.is_unchanged_since(value, defined),
        };
        value.filter(holds).unwrap_or(Src::Reg(reg))
    }

    /// The instruction of this basic block that wrote `reg` in all its lanes, if its sources are still as they were.
    fn definition<'a>(&self, code: &'a [Instr], reg: Reg) -> Option<&'a Instr> {
        let place = Some(self.registers.get(reg.0 as usize)?.defined).filter(|&place| place > self.basic_block)?;
        let instr = &code[place as usize - 1];
        let is_whole = instr.dst.iter().all(|reg| self.registers[reg.0 as usize].defined == place);
        (is_whole && instr.guard.is_none() && instr.src.iter().all(|&src| self.is_unchanged_since(src, place)))
            .then_some(instr)
    }

    fn substitute(&mut self, instr: &mut Instr) {
        instr.src.iter_mut().for_each(|src| *src = src.reg().map_or(*src, |reg| self.value_of(reg)));
        if let Some(guard) = &mut instr.guard {
            guard.reg = match self.value_of(guard.reg) {
                Src::Reg(reg) => reg,
                constant => self.in_prologue(&MOVE, &[constant], 1)[0],
            };
        }
    }

    /// The results of an instruction whose sources are invariant.
    fn invariant(&mut self, instr: &Instr) -> Sources {
        let constants: Option<SmallVec<[u32; MAX_WORDS]>> = instr.src.iter().map(|src| src.imm()).collect();
        match (&instr.op, constants) {
            (&MOVE, _) => instr.src.clone(),
            (Op::Pure(op), Some(inputs)) => {
                let mut results = [0; MAX_WORDS];
                op.evaluate(&inputs, &mut results);
                results.into_iter().take(instr.dst.len()).map(Src::Imm).collect()
            }
            (op, _) => self.in_prologue(op, &instr.src, instr.dst.len()).iter().copied().map(Src::Reg).collect(),
        }
    }

    fn in_prologue(&mut self, op: &Op, src: &[Src], words: usize) -> &[Reg] {
        let alike = self.by_sources.entry(src.into()).or_default();
        let found = alike.iter().copied().find(|&index| self.prologue[index].op == *op);
        let index = found.unwrap_or_else(|| {
            let dst = (self.next_register..).take(words).map(Reg).collect();
            self.next_register += words as u32;
            self.prologue.push(Instr { op: op.clone(), guard: None, per_warp: false, dst, src: src.into(), origin: 0 });
            alike.push(self.prologue.len() - 1);
            self.prologue.len() - 1
        });
        &self.prologue[index].dst
    }
}
