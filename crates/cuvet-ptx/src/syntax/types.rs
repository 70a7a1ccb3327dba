//! The types of registers, variables and instructions.

use std::fmt;

use cuvet_ir::float::Format;
use cuvet_ir::pure::Sign;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Bits,
    Signed,
    Unsigned,
    Float(Format),
    /// A reference to a texture, sampler or surface, by its type's name.
    Opaque(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    /// Of the whole value.
    pub bits: u32,
    /// Whether it holds two values side by side, as `f16x2` does.
    pub packed: bool,
}

const FORMATS: [(&str, Format); 7] = [
    ("f32", Format::F32),
    ("f64", Format::F64),
    ("f16", Format::F16),
    ("bf16", Format::Bf16),
    ("tf32", Format::Tf32),
    ("e4m3", Format::E4m3),
    ("e5m2", Format::E5m2),
];

impl Type {
    pub const PREDICATE: Type = Type::new(Class::Predicate, 1);
    pub const B32: Type = Type::new(Class::Bits, 32);
    pub const B64: Type = Type::new(Class::Bits, 64);
    pub const S32: Type = Type::new(Class::Signed, 32);
    pub const U32: Type = Type::new(Class::Unsigned, 32);
    pub const F32: Type = Type::new(Class::Float(Format::F32), 32);

    pub const fn new(class: Class, bits: u32) -> Type {
        Type { class, bits, packed: false }
    }

    /// By its spelling without the dot.
    pub fn named(name: &str) -> Option<Type> {
        let (element, packed) = name.strip_suffix("x2").map_or((name, false), |element| (element, true));
        let width = || {
            let widths = [("32", 32), ("64", 64), ("16", 16), ("8", 8), ("128", 128), ("4", 4), ("2", 2)];
            widths.into_iter().find(|&(digits, _)| element.get(1..) == Some(digits)).map(|(_, bits)| bits)
        };
        let (class, bits) = match (element.as_bytes().first()?, width()) {
            (b'b', Some(bits)) => (Class::Bits, bits),
            (b's', Some(bits @ ..=64)) => (Class::Signed, bits),
            (b'u', Some(bits @ ..=64)) => (Class::Unsigned, bits),
            _ if name == "pred" => return Some(Type::PREDICATE),
            _ if name.ends_with("ref") => {
                let kind = ["texref", "samplerref", "surfref"].into_iter().find(|&kind| kind == name)?;
                (Class::Opaque(kind), 64)
            }
            _ => {
                let &(_, format) = FORMATS.iter().find(|&&(spelling, _)| spelling == element)?;
                (Class::Float(format), format.bits().next_power_of_two())
            }
        };
        Some(Type { class, bits: bits << u32::from(packed), packed })
    }

    pub fn bytes(self) -> u32 {
        self.bits.div_ceil(8)
    }

    /// How many of the IR's registers hold it.
    pub fn words(self) -> usize {
        self.bits.div_ceil(32) as usize
    }

    pub fn sign(self) -> Sign {
        Sign::signed_if(self.class == Class::Signed)
    }

    pub fn format(self) -> Option<Format> {
        if let Class::Float(format) = self.class { Some(format) } else { None }
    }

    /// The type of one of its packed values.
    pub fn element(self) -> Type {
        Type::new(self.class, self.bits >> u32::from(self.packed))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.element().bits;
        match self.class {
            Class::Predicate => f.write_str(".pred"),
            Class::Bits => write!(f, ".b{bits}"),
            Class::Signed => write!(f, ".s{bits}"),
            Class::Unsigned => write!(f, ".u{bits}"),
            Class::Float(format) => {
                FORMATS.iter().filter(|entry| entry.1 == format).try_for_each(|(name, _)| write!(f, ".{name}"))
            }
            Class::Opaque(name) => write!(f, ".{name}"),
        }?;
        f.write_str(if self.packed { "x2" } else { "" })
    }
}
