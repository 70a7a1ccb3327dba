//! Which registers an instruction reads and writes.
//!
//! The text names only the first register of a pair or a vector. Where the width is in doubt it is taken as one, so a
//! register that is in a set here is surely used.

use super::opcodes::Form;
use super::registers::Registers;
use crate::syntax::{Address, File, Instruction, Kind, Operand, Register};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Accesses {
    pub(super) reads: Registers,
    pub(super) writes: Registers,
}

impl Accesses {
    /// Without the guard.
    pub(super) fn of(instruction: &Instruction, form: Form) -> Self {
        let (mut accesses, results) = (Self::default(), result_count(instruction, form));
        // The place of an operand among those that are not predicates.
        let mut place = 0;
        for (index, operand) in instruction.operands.iter().enumerate() {
            let set = if index < results { &mut accesses.writes } else { &mut accesses.reads };
            match operand.kind {
                Kind::Register(register) if register.is_predicate() || register.file == File::Barrier => {
                    set.add(register, 1);
                    continue;
                }
                Kind::Register(register) if operand.text.contains(".F32x2") => set.add(register, 2),
                Kind::Register(register) => set.add(register, width(instruction, form, place, register.file)),
                Kind::Constant { address, .. } => add_address(&mut accesses.reads, address, false),
                Kind::Memory(Address { general: Some((first, _)), .. }) if instruction.opcode.starts_with("SU") => {
                    accesses.reads.add(first, coordinate_count(instruction));
                }
                Kind::Memory(address) => {
                    // The first address of a copy is in shared memory.
                    let is_wide = instruction.has("E") && (instruction.opcode != "LDGSTS" || place > 0);
                    add_address(&mut accesses.reads, address, is_wide);
                }
                Kind::Name(name @ ("PR" | "UPR")) => add_masked_predicates(set, name, instruction),
                _ => {}
            }
            descriptor(operand.text).into_iter().for_each(|first| accesses.reads.add(first, 2));
            place += 1;
        }
        accesses
    }
}

impl Instruction<'_> {
    fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub(super) fn has_any(&self, modifiers: &[&str]) -> bool {
        modifiers.iter().any(|modifier| self.has(modifier))
    }

    /// The mask that ends `P2R`, `R2P` and a texture fetch.
    fn last_integer(&self) -> Option<i64> {
        if let Kind::Integer(value) = self.operands.last()?.kind { Some(value) } else { None }
    }
}

fn is_predicate(operand: &Operand) -> bool {
    operand.register().is_some_and(Register::is_predicate)
}

fn result_count(instruction: &Instruction, form: Form) -> usize {
    let predicates_from = |start| instruction.operands.iter().skip(start).take_while(|one| is_predicate(one)).count();
    match form {
        Form::Sources | Form::Store | Form::Bulk => 0,
        Form::Single if instruction.opcode.ends_with("PLOP3") => 2,
        Form::Single | Form::Matrix | Form::Convert => 1,
        Form::Word | Form::Typed | Form::Pairs | Form::Multiply => 1 + predicates_from(1),
        Form::Load if instruction.has("256") => predicates_from(0) + 2,
        Form::Flagged | Form::Load => predicates_from(0) + 1,
        Form::Texture => predicates_from(0) + 2,
        Form::Vote => instruction.operands.len().saturating_sub(1),
    }
}

fn add_address(reads: &mut Registers, address: Address, is_wide: bool) {
    for (register, suffix) in address.general.into_iter().chain(address.uniform) {
        reads.add(register, if suffix == "64" || is_wide && suffix.is_empty() { 2 } else { 1 });
    }
}

fn coordinate_count(instruction: &Instruction) -> usize {
    if instruction.has_any(&["3D", "2D_ARRAY"]) { 3 } else { 1 + usize::from(instruction.has_any(&["2D", "1D_ARRAY"])) }
}

/// The uniform register in `desc[UR4][R2.64]` or `gdesc[UR4]`.
fn descriptor(text: &str) -> Option<Register> {
    let number = text.split_once("desc[UR")?.1.split_once(']')?.0.parse().ok()?;
    Some(Register { file: File::Uniform, number: Some(number) })
}

fn add_masked_predicates(set: &mut Registers, name: &str, instruction: &Instruction) {
    let file = if name == "PR" { File::Predicate } else { File::UniformPredicate };
    let mask = instruction.last_integer().unwrap_or(0);
    (0..7).filter(|bit| mask >> bit & 1 != 0).for_each(|bit| set.add(Register { file, number: Some(bit) }, 1));
}

const WIDE_TYPES: &[&str] = &["64", "U64", "S64", "F64"];

/// How many registers the operand at `place` takes.
fn width(instruction: &Instruction, form: Form, place: usize, file: File) -> usize {
    let is_pair = match (form, instruction.opcode) {
        (Form::Load | Form::Store, "SULD" | "SUATOM" | "SUST" | "SURED") if file == File::Uniform => false,
        (Form::Load | Form::Store, _) => return data_width(instruction, form, place),
        (Form::Matrix, _) => return fragment_width(instruction, place).unwrap_or(1).max(1),
        (Form::Texture, _) => return texel_width(instruction, place),
        (Form::Pairs, _) => true,
        (Form::Typed, _) => instruction.has_any(WIDE_TYPES),
        (Form::Multiply, _) => {
            instruction.has("WIDE") && place == 0 || instruction.has_any(&["WIDE", "HI"]) && place == 3
        }
        (Form::Convert, _) => is_converted_pair(instruction, place),
        (_, "CS2R" | "CS2UR") => !instruction.has("32"),
        (_, "FADD2" | "FFMA2" | "FMUL2") => place == 0,
        (_, "MATCH") => instruction.has("U64") && place == 1,
        (_, "SYNCS") => instruction.has("64") || instruction.has("ARRIVE") && place == 0,
        (_, "RET" | "CALL" | "BRX" | "BRXU") => true,
        _ => false,
    };
    1 + usize::from(is_pair)
}

fn data_width(instruction: &Instruction, form: Form, place: usize) -> usize {
    match instruction.opcode {
        "LDSM" | "STSM" => {
            instruction.modifiers.last().and_then(|count| count.parse().ok()).filter(|&count| count <= 4).unwrap_or(1)
        }
        // The data is followed by the surface's handle.
        "SULD" | "SUST" | "SURED" if place != usize::from(form == Form::Store) => 1,
        "SUATOM" if place > 2 => 1,
        // Its result only says whether the swap took place.
        "ATOMS" | "ATOM" if instruction.has("SPIN") && place == 0 => 1,
        _ if instruction.has_any(&["128", "256", "F32x4", "F16x8", "BF16x8"]) => 4,
        _ if instruction.has_any(WIDE_TYPES) || instruction.has_any(&["F32x2", "F16x4", "BF16x4"]) => 2,
        _ => 1,
    }
}

fn is_converted_pair(instruction: &Instruction, place: usize) -> bool {
    let (is_double, is_long) = (instruction.has("F64"), instruction.has_any(&["U64", "S64"]));
    match (instruction.opcode, place) {
        ("F2F", _) => {
            let mut types = instruction.modifiers.iter().filter(|name| ["F16", "BF16", "F32", "F64"].contains(name));
            types.nth(place) == Some(&"F64")
        }
        ("F2I", 0) | ("I2F", 1) => is_long,
        _ => is_double,
    }
}

/// A fetch has two results: the second takes the first two channels, and the first takes the rest.
fn texel_width(instruction: &Instruction, place: usize) -> usize {
    let channels = instruction.last_integer().map_or(4, |mask| mask.count_ones() as usize);
    let words = if instruction.has("F16") { channels.div_ceil(2) } else { channels };
    match place {
        _ if instruction.has("F16") => 1,
        0 => words.saturating_sub(2).min(2),
        1 => words.min(2),
        _ => 1,
    }
}

/// The operands are D, A, B and C, each spread over a warp or a warpgroup.
fn fragment_width(instruction: &Instruction, place: usize) -> Option<usize> {
    let shape = instruction.modifiers.iter().find(|name| name.starts_with(|c: char| c.is_ascii_digit()))?;
    let (m, n, k): (usize, usize, usize) = match shape.split('x').collect::<Vec<_>>()[..] {
        [m, n, k] => (m.parse().ok()?, n.parse().ok()?, k.parse().ok()?),
        _ if let Some(k) = shape.strip_prefix("168") => (16, 8, k.parse().ok()?),
        // The first tensor cores work in steps, on parts of their operands.
        _ if instruction.opcode == "HMMA" => return None,
        _ => (8, 8, shape.strip_prefix("88")?.parse().ok()?),
    };
    let sum_bits = match instruction.opcode {
        "DMMA" => 64,
        _ if instruction.has("F16") && !instruction.has("F32") => 16,
        _ => 32,
    };
    let factor_bits = match instruction.opcode {
        "DMMA" => 64,
        "HMMA" if instruction.has("TF32") => 32,
        "HMMA" => 16,
        "BMMA" => 1,
        _ if instruction.has_any(&["S4", "U4"]) => 4,
        _ => 8,
    };
    let is_warpgroups = instruction.opcode.ends_with("GMMA");
    let bits = match place {
        0 => m.checked_mul(n)?.checked_mul(sum_bits)?,
        1 if is_warpgroups => return Some(4),
        _ if is_warpgroups => return None,
        1 => m.checked_mul(k)?.checked_mul(factor_bits)? >> u32::from(instruction.has("SP")),
        2 => n.checked_mul(k)?.checked_mul(factor_bits)?,
        3 => m.checked_mul(n)?.checked_mul(sum_bits)?,
        _ => return None,
    };
    Some(bits / if is_warpgroups { 128 * 32 } else { 32 * 32 })
}
