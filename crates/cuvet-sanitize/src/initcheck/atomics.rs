//! What atomics make of unwritten bits.

use cuvet_engine::Mask;
use cuvet_ir::pure::{AtomicOp, BitOp, IntOp};
use cuvet_ir::{Access, Op, Program, Pure, Reg, Src, Update};

use super::{CLEAN, History, Meta, Step, is_exchange};
use crate::enclosing::{Enclosing, is_word_swap};
use crate::shadow::BitUpdates;

const USE: &str = "goes into this atomic";

/// The value to which a bitwise atomic forces the bits that it does not keep.
fn forced_value(update: &Update) -> Option<bool> {
    match update.global {
        Pure::Bit(BitOp::Or) | Pure::Atomic(AtomicOp::OrLong) => Some(true),
        Pure::Bit(BitOp::And) | Pure::Atomic(AtomicOp::AndLong) => Some(false),
        _ => None,
    }
}

pub(super) fn bit_updates(program: &Program) -> BitUpdates {
    let forces = |value| program.uses(|op| matches!(op, Op::Atomic(_, update) if forced_value(update) == Some(value)));
    BitUpdates { sets: forces(true), clears: forces(false) }
}

impl Step<'_, '_, '_, '_> {
    /// An exchange copies, and a bitwise atomic defines some bits. Any other computes with the old value and its
    /// operands, and keeps the result.
    pub(super) fn update(&mut self, access: &Access, update: &Update) {
        let (instr, extent) = (self.cx.instr(), self.check_address(access));
        let operands = &instr.src[access.space.address_words()..];
        let teams = if self.is_clean(access, extent, false) { Default::default() } else { self.teams(extent) };
        let merges = if is_word_swap(&instr.op) { self.merges(operands) } else { Vec::new() };
        let others = merges.iter().fold(self.cx.lanes(), |others, merge| others - merge.0);
        if !is_exchange(update) {
            self.require_in(others, operands, USE);
        }
        instr.dst.iter().for_each(|&reg| self.write(reg, self.cx.lanes(), CLEAN));
        for &(lanes, expected, new) in &merges {
            instr.dst.iter().for_each(|&reg| self.write(reg, lanes, Meta { history: History::Swapped, ..expected }));
            for &(address, team) in teams.iter().filter(|team| !(team.1 & lanes).is_empty()) {
                let old = self.loaded(address, team, access)[0].1;
                self.put(address, team, 4, Meta { uninitialized: old.uninitialized & new.uninitialized, ..old });
            }
        }
        for (address, lanes) in teams.into_iter().map(|(address, team)| (address, team & others)) {
            for word in (0..access.data_words()).filter(|_| !lanes.is_empty()) {
                let address = address.wrapping_add(4 * word as u64);
                let Some(&(_, old)) = self.loaded(address, lanes, access).iter().find(|part| part.1.uninitialized != 0)
                else {
                    continue;
                };
                let operand = access.space.address_words() + word;
                let left = match (forced_value(update), instr.dst.get(word)) {
                    (Some(value), result) => self.force_bits(lanes, (address, operand), value, old, result),
                    _ if self.keeps_unwritten_bytes(update, lanes, operand, old) => {
                        instr.dst.iter().for_each(|&reg| self.write(reg, lanes, old));
                        old
                    }
                    (None, result) if is_exchange(update) => {
                        result.inspect(|&&reg| self.write(reg, Mask::only(lanes.first()), old));
                        CLEAN
                    }
                    _ => {
                        self.report_use(old, lanes.first(), USE);
                        CLEAN
                    }
                };
                self.put(address, lanes, access.bytes, left);
            }
        }
    }

    /// The lanes whose compare-and-swap only carries unwritten bytes along, as that of a narrow atomic does with the rest
    /// of its word. Each comes with the expected and the new value.
    fn merges(&mut self, operands: &[Src]) -> Vec<(Mask, Meta, Meta)> {
        let mut merges = Vec::new();
        for (lanes, expected) in self.read(operands[0], self.cx.lanes()) {
            for (lanes, new) in self.read(operands[1], lanes) {
                let carried = if new.uninitialized == 0 { expected } else { new };
                if expected.uninitialized != 0
                    && carried.uninitialized != u32::MAX
                    && !expected.is_computed
                    && !carried.is_computed
                {
                    merges.push((lanes, expected, new));
                }
            }
        }
        merges
    }

    /// Whether it is a narrow sum or flip, made in the enclosing word, beside bytes that are unwritten.
    fn keeps_unwritten_bytes(&self, update: &Update, lanes: Mask, operand: usize, old: Meta) -> bool {
        let point = self.cx.point();
        let facts = &self.initcheck.plan[point.function.0 as usize][point.index as usize];
        facts.enclosing != Enclosing::No
            && matches!(update.global, Pure::Bit(BitOp::Xor) | Pure::Int(IntOp::Add))
            && old.uninitialized != u32::MAX
            && lanes.iter().all(|lane| self.cx.source(operand, lane) & old.uninitialized == 0)
    }

    /// Gives what is left of `old` once each lane has forced the bits of its source word `operand` to `value`.
    fn force_bits(
        &mut self,
        lanes: Mask,
        (address, operand): (u64, usize),
        value: bool,
        old: Meta,
        result: Option<&Reg>,
    ) -> Meta {
        let mut left = old;
        for lane in lanes.iter() {
            result
                .inspect(|&&reg| self.write(reg, Mask::only(lane), if left.uninitialized == 0 { CLEAN } else { left }));
            left.uninitialized &= if value { !self.cx.source(operand, lane) } else { self.cx.source(operand, lane) };
        }
        let earlier = if let History::Mask(earlier) = old.history { earlier } else { BitUpdates::default() };
        // The other bytes of a narrow atomic's word are no part of a mask.
        if left.uninitialized == old.uninitialized
            && old.uninitialized != u32::MAX
            && !matches!(old.history, History::Mask(_))
        {
            return old;
        }
        let updates = earlier.with(self.initcheck.bit_updates);
        // The host may read its own memory at any time, so there is no later use to wait for.
        if !updates.are_both() && self.cx.view().find(address).is_some_and(|found| found.kind().is_host_visible()) {
            self.report_use(old, lanes.first(), USE);
            return CLEAN;
        }
        Meta { history: History::Mask(updates), ..left }
    }
}
