//! The typed facts of a PTX instruction, for the checks that must not read its text.

use cuvet_ir::float::Format;
use cuvet_ir::{Attributes, InstrClass};

use crate::syntax::{Class, Instruction, Operand, Statement, StatementKind, Type};

/// These take a float type, and compute no float.
const MOVING_OR_COMPARING: [&str; 13] =
    ["mov", "ld", "ldu", "st", "selp", "slct", "shfl", "setp", "set", "testp", "call", "tex", "tld4"];

/// Those of the last of `statements`. The earlier ones may hold a pragma that is about it.
pub(super) fn of_last(statements: &[Statement]) -> Attributes {
    let Some((Statement { kind: StatementKind::Instruction(instruction), inline_asm, .. }, earlier)) =
        statements.split_last()
    else {
        return Attributes::default();
    };
    let Instruction { opcode, modifiers, operands, .. } = instruction;
    let has = |names: &[&str]| modifiers.iter().any(|modifier| names.contains(modifier));
    let types = || modifiers.iter().filter_map(|name| Type::named(name));
    let in_memory = |operand: &&Operand| match operand {
        Operand::Address(_) => true,
        Operand::Element(..) => !matches!(*opcode, "mov" | "cvta"),
        _ => false,
    };
    let class = class_of(instruction);
    Attributes {
        class,
        // The destination's type comes first.
        float: types().next().and_then(float_format).filter(|_| !MOVING_OR_COMPARING.contains(opcode)),
        source_float: types().next_back().and_then(float_format).filter(|_| class == InstrClass::Convert),
        has_rounding: has(&["rn", "rz", "rm", "rp"]),
        is_approximate: has(&["approx"]) || *opcode == "div" && has(&["full"]),
        has_float_literal: operands.iter().any(|operand| matches!(operand, Operand::Single(_) | Operand::Double(_))),
        is_16_bit: types().next_back().is_some_and(|ty| ty.bits == 16),
        is_vector: has(&["v2", "v4", "v8"]),
        is_aligned: *opcode == "bar" || *opcode == "barrier" && has(&["aligned"]),
        memory_operands: operands.iter().filter(in_memory).count().min(u8::MAX.into()) as u8,
        unused_bytes: if *opcode == "ld" { used_bytes(earlier).map_or(0, |used| !used) } else { 0 },
        frame_offset: match (*opcode, &operands[..]) {
            ("add", [_, Operand::Name("%SP" | "%SPL"), Operand::Integer(offset)]) => (*offset).try_into().ok(),
            _ => None,
        },
        inline_asm: *inline_asm,
    }
}

fn class_of(instruction: &Instruction) -> InstrClass {
    match instruction.opcode {
        "mov" | "ld" | "st" => InstrClass::Copy,
        "selp" => InstrClass::Select,
        "mul" if instruction.modifiers.contains(&"wide") => InstrClass::WideMultiply,
        "mul" => InstrClass::Multiply,
        "fma" => InstrClass::FusedMultiplyAdd,
        "shl" => InstrClass::ShiftLeft,
        "cvt" => InstrClass::Convert,
        "mma" => InstrClass::MatrixProduct,
        "wmma" if instruction.modifiers.contains(&"mma") => InstrClass::MatrixProduct,
        "wgmma" if instruction.modifiers.contains(&"mma_async") => InstrClass::MatrixProduct,
        "atom" | "red" => InstrClass::Atomic,
        _ => InstrClass::Other,
    }
}

fn float_format(ty: Type) -> Option<Format> {
    if let Class::Float(format) = ty.class { Some(format) } else { None }
}

/// A compiler that widens a load says in a pragma before it which bytes it wants.
fn used_bytes(earlier: &[Statement]) -> Option<u32> {
    let previous = earlier.iter().rfind(|statement| !matches!(statement.kind, StatementKind::Location(_)))?;
    let StatementKind::Pragma(texts) = &previous.kind else { return None };
    let mask = texts.iter().find_map(|text| text.trim_matches('"').strip_prefix("used_bytes_mask"))?.trim();
    mask.strip_prefix("0x").map_or_else(|| mask.parse(), |digits| u32::from_str_radix(digits, 16)).ok()
}
