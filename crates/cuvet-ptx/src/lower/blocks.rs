//! Cuts a function's body into basic blocks.

use std::ops::Range;

use super::scopes::{Meaning, Scopes};
use crate::syntax::{Instruction, Operand, Statement, StatementKind};

pub(super) struct Block {
    pub(super) statements: Range<usize>,
    pub(super) falls_through: bool,
}

/// The first block and the last are empty: the function's entry, and the return at the end of its text.
pub(super) struct Blocks {
    pub(super) all: Vec<Block>,
}

fn branch<'s, 'a>(statement: &'s Statement<'a>) -> Option<&'s Instruction<'a>> {
    match &statement.kind {
        StatementKind::Instruction(instruction) => {
            matches!(instruction.opcode, "bra" | "brx" | "ret" | "exit" | "trap").then_some(instruction)
        }
        _ => None,
    }
}

impl Blocks {
    pub(super) fn new(statements: &[Statement]) -> Self {
        let (mut all, mut start) = (vec![Block { statements: 0..0, falls_through: true }], 0);
        for (index, statement) in statements.iter().enumerate() {
            let (end, falls_through) = match branch(statement) {
                Some(instruction) => (index + 1, instruction.guard.is_some()),
                None if matches!(statement.kind, StatementKind::Label(_)) && index > start => (index, true),
                None => continue,
            };
            all.push(Block { statements: start..end, falls_through });
            start = end;
        }
        all.push(Block { statements: start..statements.len(), falls_through: true });
        all.push(Block { statements: statements.len()..statements.len(), falls_through: false });
        Blocks { all }
    }

    /// The block that `label` starts, for a branch in `statement`.
    pub(super) fn labelled<'a>(&self, scopes: &Scopes<'a>, label: &'a str, statement: usize) -> Option<usize> {
        let Meaning::Label(target) = scopes.find(label, statement)? else { return None };
        Some(self.all.partition_point(|block| block.statements.end <= target))
    }

    pub(super) fn successors<'a>(&self, scopes: &Scopes<'a>, statements: &'a [Statement<'a>]) -> Vec<Vec<usize>> {
        let targets = |last: usize| {
            let Operand::Name(name) = branch(&statements[last])?.operands.last()? else { return None };
            let labels = match scopes.find(name, last)? {
                Meaning::BranchTargets(labels) => labels,
                _ => std::slice::from_ref(name),
            };
            Some(labels.iter().filter_map(move |label| self.labelled(scopes, label, last)))
        };
        let of_block = |(index, block): (usize, &Block)| {
            let taken = block.statements.clone().last().and_then(targets).into_iter().flatten();
            block.falls_through.then_some(index + 1).into_iter().chain(taken).collect()
        };
        self.all.iter().enumerate().map(of_block).collect()
    }
}
