//! The operands of instructions, and the values in initialisers.

use std::fmt;

use cuvet_ir::float::{Format, Mode};

use super::{Class, Commas, Type};

/// Constant expressions are already folded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand<'a> {
    /// A register, variable, function or label, or the sink `_`.
    Name(&'a str),
    /// `%tid.x`, `%r1.h0`
    Selected(&'a str, &'a str),
    /// `name+4`
    Offset(&'a str, i64),
    /// `array[index]`
    Element(&'a str, Box<Operand<'a>>),
    Integer(i64),
    /// The bits of a `0f` literal.
    Single(u32),
    /// The bits of any other float literal.
    Double(u64),
    /// `!p`
    Not(Box<Operand<'a>>),
    /// `-a`
    Negated(Box<Operand<'a>>),
    /// `d|p`
    Both(Box<[Operand<'a>; 2]>),
    /// `[address]`, or a texture and its coordinates.
    Address(Vec<Operand<'a>>),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
}

impl<'a> Operand<'a> {
    /// The bits of a literal, as a value of type `ty`.
    pub fn literal_bits(&self, ty: Type) -> Option<u64> {
        let value = match (self, ty.class) {
            (&Operand::Integer(value), Class::Predicate) => return Some((value != 0).into()),
            (&Operand::Integer(value), Class::Float(Format::F32 | Format::F64)) if !ty.packed => value as f64,
            (&Operand::Integer(value), _) => return Some(value as u64 & !u64::MAX.unbounded_shl(ty.bits)),
            // ptxas keeps these bits even in an `f64`.
            (&Operand::Single(bits), _) if ty.bits >= 32 => return Some(bits.into()),
            (&Operand::Double(bits), _) if ty.bits == 64 => return Some(bits),
            (&Operand::Double(bits), _) => f64::from_bits(bits),
            _ => return None,
        };
        match (ty.class, ty.bits) {
            _ if ty.packed => None,
            (Class::Bits | Class::Float(_), 64) => Some(value.to_bits()),
            (Class::Bits | Class::Float(_), 32) => Some((value as f32).to_bits().into()),
            (Class::Float(format), 16) => Some(format.round(value, Mode::NEAREST).into()),
            _ => None,
        }
    }

    /// Calls `visit` with every name in it.
    pub fn for_each_name(&self, visit: &mut impl FnMut(&'a str)) {
        match self {
            Operand::Name(name) | Operand::Selected(name, _) | Operand::Offset(name, _) => visit(name),
            Operand::Element(name, index) => {
                visit(name);
                index.for_each_name(visit);
            }
            Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) => {}
            Operand::Not(inner) | Operand::Negated(inner) => inner.for_each_name(visit),
            Operand::Both(parts) => parts.iter().for_each(|part| part.for_each_name(visit)),
            Operand::Address(parts) | Operand::Vector(parts) | Operand::List(parts) => {
                parts.iter().for_each(|part| part.for_each_name(visit));
            }
        }
    }
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Operand::Name(name) => f.write_str(name),
            Operand::Selected(name, selector) => write!(f, "{name}.{selector}"),
            Operand::Offset(name, offset) => write!(f, "{name}+{offset}"),
            Operand::Element(name, index) => write!(f, "{name}[{index}]"),
            Operand::Integer(value) => write!(f, "{value}"),
            Operand::Single(bits) => write!(f, "0f{bits:08X}"),
            Operand::Double(bits) => write!(f, "0d{bits:016X}"),
            Operand::Not(inner) => write!(f, "!{inner}"),
            Operand::Negated(inner) => write!(f, "-{inner}"),
            Operand::Both(parts) => write!(f, "{}|{}", parts[0], parts[1]),
            Operand::Address(parts) => write!(f, "[{}]", Commas(parts)),
            Operand::Vector(parts) => write!(f, "{{{}}}", Commas(parts)),
            Operand::List(parts) => write!(f, "({})", Commas(parts)),
        }
    }
}
