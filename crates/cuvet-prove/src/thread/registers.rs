//! Registers, as the list of what has been written to each and on which conditions.
//!
//! Paths that meet need no merging then: only a read makes a selection.

use super::Thread;
use crate::Level;
use crate::terms::{Condition, Term};

/// How many words below the top of the stack are followed. They count as registers.
pub(super) const STACK_WORDS: u32 = 512;

#[derive(Clone, Copy)]
pub(super) enum Content {
    Value(Term),
    /// Whatever it holds at the start of a turn of the loop with this number.
    Header(usize),
}

#[derive(Clone, Copy)]
struct Write {
    condition: Condition,
    content: Content,
    earlier: History,
}

/// A register's latest write, as an index.
pub(super) type History = Option<u32>;

pub(super) struct Registers {
    pub(super) latest: Vec<History>,
    writes: Vec<Write>,
    /// What the SASS finds in a register that it has not written.
    leftovers: Vec<Option<Term>>,
    /// How many words of the stack have been used.
    pub(super) stack_depth: u32,
}

impl Registers {
    pub(super) fn new(count: u32) -> Self {
        let count = (count + STACK_WORDS) as usize;
        Self { latest: vec![None; count], writes: Vec::new(), leftovers: vec![None; count], stack_depth: 0 }
    }
}

impl Thread<'_, '_> {
    pub(super) fn write(&mut self, register: u32, condition: Condition, value: Term) {
        self.put(register, condition, Content::Value(value));
    }

    pub(super) fn put(&mut self, register: u32, condition: Condition, content: Content) {
        if condition == Condition::FALSE {
            return;
        }
        let Registers { latest, writes, .. } = &mut self.registers;
        let mut earlier = latest[register as usize];
        while let Some(write) = earlier.map(|index| writes[index as usize])
            && self.cx.terms.logic.implies(write.condition, condition)
        {
            earlier = write.earlier;
        }
        latest[register as usize] = Some(writes.len() as u32);
        writes.push(Write { condition, content, earlier });
    }

    /// Its value wherever `care` holds.
    pub(super) fn read(&mut self, register: u32, care: Condition) -> Term {
        let latest = self.registers.latest[register as usize];
        let value = self.read_from(latest, register, care);
        // A later selection then builds on this one, as the PTX's does, and not on all that went into it.
        if latest
            .is_some_and(|write| !self.cx.terms.logic.implies(care, self.registers.writes[write as usize].condition))
        {
            self.write(register, care, value);
        }
        value
    }

    pub(super) fn read_from(&mut self, mut history: History, register: u32, care: Condition) -> Term {
        let (mut open, mut cases) = (care, Vec::new());
        while let Some(index) = history.filter(|_| open != Condition::FALSE) {
            let Write { condition, content, earlier } = self.registers.writes[index as usize];
            history = earlier;
            let reached = self.cx.terms.logic.and(open, condition);
            if reached != Condition::FALSE {
                open = self.cx.terms.logic.without(open, condition);
                let value = match content {
                    Content::Value(value) => value,
                    Content::Header(cycle) => self.header_value(cycle, register),
                };
                cases.push((self.cx.terms.narrow(value, reached), reached));
            }
        }
        if open != Condition::FALSE && self.level == Level::Ptx {
            cases.push((self.cx.undefined, open));
        } else if open != Condition::FALSE {
            let leftover =
                self.registers.leftovers[register as usize].get_or_insert_with(|| self.cx.terms.unknown_word());
            cases.push((*leftover, open));
        }
        if cases.is_empty() {
            return self.cx.undefined;
        }
        let value = self.cx.terms.first_of(&cases, care);
        self.listener.merged(self.cx, value, care)
    }
}
