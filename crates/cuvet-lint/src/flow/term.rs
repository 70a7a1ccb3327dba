//! Symbolic values.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::BitOr;
use std::rc::Rc;

use super::object::Object;
use crate::tree::{Builtin, FunctionId, Operator};

/// A larger term keeps only its traits.
const LARGEST: u32 = 200;

/// What went into a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traits(u32);

impl Traits {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const THREAD: Self = Self(7);
    pub(crate) const BLOCK: Self = Self(8);
    pub(crate) const SIZE_OF: Self = Self(16);
    pub(crate) const STATUS: Self = Self(32);
    pub(crate) const MEMORY: Self = Self(64);
    /// Threads exchanged it, so they may agree on it although each started with its own.
    pub(crate) const EXCHANGED: Self = Self(128);
    /// No value can be assumed for it, because the code that made it was not followed.
    pub(crate) const UNFOLLOWED: Self = Self(256);
    pub(crate) const SUBTRACTION: Self = Self(512);
    pub(crate) const REMAINDER: Self = Self(1024);
    pub(crate) const ACTIVE_MASK: Self = Self(2048);
    pub(crate) const ITERATION: Self = Self(4096);
    /// The `size()` of a container.
    pub(crate) const ELEMENT_COUNT: Self = Self(8192);
    /// It has 64 bits where it is compared, so large values are expected.
    pub(crate) const WIDE: Self = Self(1 << 14);
    /// It was cut down from 64 bits, as the sizes of a tensor are on their way to a kernel.
    pub(crate) const NARROWED: Self = Self(1 << 15);
    /// A product that was computed in 32 bits.
    pub(crate) const NARROW_PRODUCT: Self = Self(1 << 16);
    /// A small number that describes the GPU, such as its multiprocessors.
    pub(crate) const DEVICE_PROPERTY: Self = Self(1 << 17);

    pub(crate) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn only(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    pub(crate) fn of<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Self {
        terms.into_iter().fold(Self::NONE, |all, term| all | term.traits())
    }
}

impl BitOr for Traits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Two terms are equal if they are built alike.
#[derive(Clone, Debug)]
pub(crate) struct Term(Rc<TermData>);

#[derive(Debug)]
struct TermData {
    kind: Kind,
    traits: Traits,
    size: u32,
    digest: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Constant(i128),
    /// With its axis.
    Builtin(Builtin, usize),
    Unknown,
    /// How often a loop has gone round, from 1 to the last time if that is known.
    Iteration(Rc<Cell<Option<i128>>>),
    /// What a table, or a function, gives for a key.
    Lookup {
        table: Term,
        key: Term,
    },
    Binary(Operator, Term, Term),
    Wrapped {
        bits: u32,
        is_signed: bool,
        value: Term,
    },
    Select(Term, Term, Term),
    /// With an offset in bytes.
    Address(Rc<Object>, Term),
    /// The fields that are known, by offset, and a table of the others.
    Record(Vec<(i64, Term)>, Term),
    Function(FunctionId),
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        self.0.digest == other.0.digest
    }
}

impl Kind {
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Term> {
        let (direct, fields): ([Option<&Term>; 3], &[(i64, Term)]) = match self {
            Self::Lookup { table: one, key: other } | Self::Binary(_, one, other) => {
                ([Some(one), Some(other), None], &[])
            }
            Self::Wrapped { value, .. } | Self::Address(_, value) => ([Some(value), None, None], &[]),
            Self::Select(condition, then, otherwise) => ([Some(condition), Some(then), Some(otherwise)], &[]),
            Self::Record(fields, rest) => ([Some(rest), None, None], fields),
            _ => ([None; 3], &[]),
        };
        direct.into_iter().flatten().chain(fields.iter().map(|(_, field)| field))
    }
}

impl Term {
    /// `identity` is what tells it from others of its kind with the same parts.
    pub(crate) fn new(kind: Kind, identity: impl Hash, mut traits: Traits) -> Self {
        let mut hasher = DefaultHasher::new();
        (std::mem::discriminant(&kind), identity).hash(&mut hasher);
        let mut size = 1_u32;
        for part in kind.parts() {
            hasher.write_u64(part.0.digest);
            (size, traits) = (size.saturating_add(part.0.size), traits | part.0.traits);
        }
        let digest = hasher.finish();
        Self(Rc::new(match kind {
            Kind::Address(..) | Kind::Record(..) => TermData { kind, traits, size, digest },
            _ if size > LARGEST => {
                TermData { kind: Kind::Unknown, traits: traits | Traits::UNFOLLOWED, size: 1, digest }
            }
            _ => TermData { kind, traits, size, digest },
        }))
    }

    pub(crate) fn constant(value: i128) -> Self {
        Self::new(Kind::Constant(value), value, Traits::NONE)
    }

    pub(crate) fn address(object: Rc<Object>, offset: Term) -> Self {
        let id = object.id;
        Self::new(Kind::Address(object, offset), id, Traits::NONE)
    }

    pub(crate) fn lookup(table: Term, key: Term) -> Self {
        Self::new(Kind::Lookup { table, key }, (), Traits::MEMORY)
    }

    pub(crate) fn record(fields: Vec<(i64, Term)>, rest: Term) -> Self {
        let offsets: Vec<i64> = fields.iter().map(|(offset, _)| *offset).collect();
        Self::new(Kind::Record(fields, rest), offsets, Traits::NONE)
    }

    pub(crate) fn select(condition: Term, then: Term, otherwise: Term) -> Self {
        match (condition.as_constant(), then.kind(), otherwise.kind()) {
            (Some(0), ..) => otherwise,
            (Some(_), ..) => then,
            _ if then == otherwise => then,
            // Nothing can be done with the null pointer, so what is done concerns the other one.
            (_, Kind::Address(..), Kind::Constant(0)) if !condition.varies() => then,
            (_, Kind::Constant(0), Kind::Address(..)) if !condition.varies() => otherwise,
            (_, Kind::Address(one, first), Kind::Address(other, second)) if one.id == other.id => {
                Self::address(one.clone(), Self::select(condition, first.clone(), second.clone()))
            }
            _ => Self::new(Kind::Select(condition, then, otherwise), (), Traits::NONE),
        }
    }

    pub(crate) fn with_traits(&self, traits: Traits) -> Self {
        let TermData { kind, size, digest, .. } = &*self.0;
        Self(Rc::new(TermData { kind: kind.clone(), traits: self.0.traits | traits, size: *size, digest: *digest }))
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub(crate) fn traits(&self) -> Traits {
        self.0.traits
    }

    pub(crate) fn has(&self, traits: Traits) -> bool {
        self.0.traits.has(traits)
    }

    pub(crate) fn digest(&self) -> u64 {
        self.0.digest
    }

    /// Whether the threads of a block may disagree on it.
    pub(crate) fn varies(&self) -> bool {
        self.has(Traits::THREAD)
    }

    pub(crate) fn uses_block_size(&self) -> bool {
        self.contains(&mut |part| matches!(part.kind(), Kind::Builtin(Builtin::BlockDim, _)))
    }

    pub(crate) fn as_constant(&self) -> Option<i128> {
        if let Kind::Constant(value) = self.kind() { Some(*value) } else { None }
    }

    pub(crate) fn as_address(&self) -> Option<(&Rc<Object>, &Term)> {
        if let Kind::Address(object, offset) = self.kind() { Some((object, offset)) } else { None }
    }

    /// What a pointer points into. If it may be either of two objects in the same kind of memory, one of them.
    pub(crate) fn pointee(&self) -> Option<&Rc<Object>> {
        match self.kind() {
            Kind::Address(object, _) => Some(object),
            Kind::Select(_, one, other) => {
                let other = other.pointee()?.origin();
                one.pointee().filter(|one| one.origin() == other || (one.origin().is_pageable() && other.is_pageable()))
            }
            Kind::Binary(Operator::Add, pointer, _) => pointer.pointee(),
            _ => None,
        }
    }

    pub(crate) fn field(&self, offset: i64) -> Self {
        match self.kind() {
            Kind::Record(fields, rest) => match fields.iter().find(|(at, _)| *at == offset) {
                Some((_, field)) => field.clone(),
                None => Self::lookup(rest.clone(), Self::constant(offset.into())),
            },
            Kind::Select(condition, one, other) => {
                Self::select(condition.clone(), one.field(offset), other.field(offset))
            }
            _ => Self::lookup(self.clone(), Self::constant(offset.into())),
        }
    }

    /// Whether `test` holds for this term or for any part of it.
    pub(crate) fn contains(&self, test: &mut dyn FnMut(&Term) -> bool) -> bool {
        test(self) || self.kind().parts().any(|part| part.contains(test))
    }
}
