//! Whether a wait is needed, decided without the scoreboard check.
//!
//! The registers come from the lowering, which recordings hold against a GPU, and not from the check's tables. Only
//! paths on which no branch is taken count, and nothing is assumed of the order in which the hardware works.

use std::collections::BTreeSet;

use cuvet_ir::{Function, Reg};
use cuvet_sass::Control;

#[derive(Clone, Default)]
pub(super) struct Instruction {
    pub(super) text: String,
    pub(super) control: Control,
    reads: BTreeSet<String>,
    writes: BTreeSet<String>,
}

/// The kernel's own instructions, from its lowering and its `code`.
pub(super) fn instructions(function: &Function, code: &[[u8; 16]]) -> Vec<Instruction> {
    let with_control = |&encoding| Instruction { control: Control::decode(encoding), ..Instruction::default() };
    let mut all: Vec<Instruction> = code.iter().map(with_control).collect();
    for origin in function.origins.iter().filter(|origin| !origin.text.is_empty()) {
        all.get_mut(origin.position as usize / 16).into_iter().for_each(|one| one.text = origin.text.to_string());
    }
    let name = |reg: Reg| {
        let name = function.variable_of(reg)?.name.to_string();
        name.ends_with(|c: char| c.is_ascii_digit()).then_some(name)
    };
    for instr in function.code.iter().filter(|instr| !function.origin_of(instr).text.is_empty()) {
        if let Some(one) = all.get_mut(function.origin_of(instr).position as usize / 16) {
            one.reads.extend(instr.reads().filter_map(name));
            one.writes.extend(instr.dst.iter().copied().filter_map(name));
        }
    }
    all
}

impl Instruction {
    pub(super) fn opcode(&self) -> &str {
        self.text.split([' ', '.']).find(|word| !word.starts_with('@')).unwrap_or_default()
    }

    fn waits_on(&self, scoreboard: Option<u8>) -> bool {
        scoreboard
            .is_some_and(|number| self.control.waits >> number & 1 != 0 || self.text.contains(&format!("SB{number}")))
    }

    fn falls_through(&self) -> bool {
        self.text.starts_with('@') || !["BRA", "BRX", "CALL", "RET", "EXIT", "BPT"].contains(&self.opcode())
    }
}

/// Two instructions that conflict with no wait between them, once the one at `index` no longer waits on `scoreboard`.
pub(super) fn conflict(code: &[Instruction], index: usize, scoreboard: u8) -> Option<[&Instruction; 2]> {
    let scoreboard = Some(scoreboard);
    let mut producers = (0..index)
        .rev()
        .take_while(|&at| code[at].falls_through() && (at + 1 == index || !code[at + 1].waits_on(scoreboard)));
    producers.find_map(|at| {
        let (producer, Control { write, read, .. }) = (&code[at], code[at].control);
        for (later, consumer) in code.iter().enumerate().skip(at + 1) {
            // An instruction that has written its results has read its operands.
            let waits_on = |one| (later != index || one != scoreboard) && consumer.waits_on(one);
            if waits_on(write) || waits_on(scoreboard) {
                return None;
            }
            let uses_result = consumer.reads.union(&consumer.writes).any(|name| producer.writes.contains(name));
            // Predicates and uniform registers are read as the instruction issues.
            let overwrites = consumer.writes.intersection(&producer.reads).any(|name| name.starts_with('R'));
            if later >= index && (write == scoreboard && uses_result || read == scoreboard && overwrites) {
                return Some([producer, consumer]);
            }
            if !consumer.falls_through() {
                return None;
            }
        }
        None
    })
}
