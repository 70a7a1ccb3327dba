//! Promotes the stack to registers, but for the variables that are accessed at varying places.
//!
//! A word that is accessed in parts gets a register for each part, so that each can be written without the others.

use cuvet_ir::address_map::{LOCAL_WINDOW, window_of};
use cuvet_ir::pure::BitOp;
use cuvet_ir::{Access, Instr, Op, Reg, Src};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::body::{Body, Emitter, MOVE, Register, UNWRITE, marker};
use super::filter::AccessBounds;
use super::values::{StackByte, Target, Values};
use crate::log::access_of;

#[derive(Default)]
struct Parts {
    /// The bytes at which some access starts, or before which one ends.
    cuts: FxHashSet<StackByte>,
    /// By the first byte of each part. A register holds its part in its low bits, and zeros above.
    registers: FxHashMap<StackByte, Reg>,
}

/// A part's register, with its place and its width in bits among those that an access moves in one word.
type Part = (Reg, u32, u32);

/// Gives, by origin, where each remaining access may go, if that is known.
pub(super) fn promote(body: &mut Body, values: &Values) -> Vec<Option<AccessBounds>> {
    let (mut parts, mut bounds) = (Parts::default(), vec![None; body.places.len()]);
    for instr in &body.code {
        let bytes = match instr.op {
            Op::EndLifetime { bytes, .. } => bytes.into(),
            ref op if let Some((access, _)) = access_of(op) => u64::from(access.bytes),
            _ => continue,
        };
        if let (Target::Stack(first), _) = values.target(instr) {
            parts.cuts.extend([first, StackByte { address: first.address + bytes, ..first }]);
        }
    }
    body.rewrite(|out, _, instr| {
        if let Op::EndLifetime { bytes, .. } = instr.op {
            return parts.end_lifetime(out, instr, values, bytes);
        }
        let Some((access, _)) = access_of(&instr.op) else { return out.code.push(instr) };
        let (target, stores_pointer) = values.target(&instr);
        let within = match target {
            Target::Stack(first) => {
                let in_memory = (0..access.data_words()).filter(|&count| values.is_in_memory(first.word(count)));
                match in_memory.count() {
                    0 => return parts.replace(out, &instr, access, first),
                    count if count < access.data_words() => return out.trap(instr.guard),
                    _ => Some(AccessBounds {
                        range: first.address..first.address + u64::from(access.bytes),
                        holes: Vec::new(),
                    }),
                }
            }
            Target::Within(object) => Some(values.bounds(object)),
            Target::Anywhere => None,
            Target::Doubtful => return out.trap(instr.guard),
        };
        // A pointer keeps its bounds on the stack, and the filter would lose them.
        if stores_pointer && within.as_ref().is_some_and(|within| window_of(within.range.start) == LOCAL_WINDOW) {
            return out.trap(instr.guard);
        }
        bounds[instr.origin as usize] = within;
        out.code.push(instr);
    });
    bounds
}

impl Parts {
    fn replace(&mut self, out: &mut Emitter, instr: &Instr, access: &Access, first: StackByte) {
        let (address, data) = instr.src.split_at(access.space.address_words());
        // The address must still have been written.
        out.push(marker(), instr.guard, &[], address);
        for count in 0..access.data_words() {
            let start = StackByte { address: first.address + 4 * count as u64, ..first };
            let parts = self.of(out, start, access.bytes.min(4).into());
            if let Some(&result) = instr.dst.get(count) {
                let value = joined(out, &parts, access);
                out.push(MOVE, instr.guard, &[result], value);
            } else if let Some(&word) = data.get(count) {
                for (reg, shift, width) in parts {
                    let value =
                        if shift == 0 { word } else { out.value(BitOp::ShiftRightUnsigned, (word, shift)).into() };
                    let value =
                        if width == 32 { value } else { out.value(BitOp::And, (value, (1 << width) - 1)).into() };
                    out.push(MOVE, instr.guard, &[reg], value);
                }
            }
        }
    }

    /// The instruction itself stays only if the filter has some of its bytes to forget.
    fn end_lifetime(&mut self, out: &mut Emitter, instr: Instr, values: &Values, bytes: u32) {
        let (Target::Stack(first), _) = values.target(&instr) else { return out.trap(None) };
        let (end, mut is_any_in_memory) = (first.address + u64::from(bytes), false);
        for word in (0..).map(|count| first.word(count)).take_while(|word| word.address < end) {
            if values.is_in_memory(word) {
                is_any_in_memory = true;
                continue;
            }
            let start = word.max(first);
            for (reg, ..) in self.of(out, start, (end.min(word.address + 4) - start.address) as u32) {
                out.push(UNWRITE, None, &[reg], ());
            }
        }
        out.code.extend(is_any_in_memory.then_some(instr));
    }

    /// Those of `length` bytes within one word.
    fn of(&mut self, out: &mut Emitter, first: StackByte, length: u32) -> SmallVec<[Part; 4]> {
        let mut parts: SmallVec<[Part; 4]> = SmallVec::new();
        for offset in 0..length {
            let byte = StackByte { address: first.address + u64::from(offset), ..first };
            if let Some((.., width)) = parts.last_mut().filter(|_| !self.cuts.contains(&byte)) {
                *width += 8;
                continue;
            }
            let new = || out.register(Register { call: byte.call, is_variable: true });
            parts.push((*self.registers.entry(byte).or_insert_with(new), 8 * offset, 8));
        }
        parts
    }
}

fn joined(out: &mut Emitter, parts: &[Part], access: &Access) -> Src {
    let mut value = parts[0].0;
    for &(reg, shift, _) in &parts[1..] {
        let shifted = out.value(BitOp::ShiftLeft, (reg, shift));
        value = out.value(BitOp::Or, (value, shifted));
    }
    if access.signed && access.bytes < 4 {
        let spare = 32 - 8 * u32::from(access.bytes);
        let shifted = out.value(BitOp::ShiftLeft, (value, spare));
        value = out.value(BitOp::ShiftRightSigned, (shifted, spare));
    }
    value.into()
}
