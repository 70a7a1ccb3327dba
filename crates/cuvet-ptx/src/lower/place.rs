//! Addresses: of variables and functions, and in square brackets.

use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use cuvet_ir::pure::{IntOp, LongOp};
use cuvet_ir::{Access, Object, Order, Pair, Space, Special, Src};

use super::context::Lowering;
use super::frame::Home;
use super::link::Declared;
use super::operands::{Words, pair_of, rejected};
use super::scopes::Meaning;
use super::shared::DYNAMIC_ALIGNMENT;
use super::{Outcome, unknown};
use crate::syntax::{Linkage, Operand, StateSpace, Type};

/// A state space as an instruction names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Named {
    Generic,
    Global,
    Constant,
    Local,
    /// This block's shared memory, or that of any block in its cluster.
    Shared {
        cluster: bool,
    },
    /// The kernel's parameters.
    Entry,
    /// A call's parameters, which are local memory once they have an address.
    Call,
}

impl Named {
    pub(super) const SHARED: Named = Named::Shared { cluster: false };

    pub(super) fn space(self) -> Space {
        match self {
            Named::Generic => Space::Generic,
            Named::Global | Named::Constant => Space::Global,
            Named::Local | Named::Call => Space::Local,
            Named::Shared { .. } => Space::Shared,
            Named::Entry => Space::Param,
        }
    }
}

/// The generic address of address 0 in `space`.
pub(super) fn window(space: Space) -> u64 {
    match space {
        Space::Shared => SHARED_WINDOW,
        Space::Local => LOCAL_WINDOW,
        Space::Param => PARAM_WINDOW,
        _ => 0,
    }
}

#[derive(Clone)]
pub(super) struct Place {
    pub(super) space: Space,
    pub(super) base: Words,
    pub(super) offset: i32,
}

impl Place {
    pub(super) fn access(&self, bytes: u32, order: Order) -> Access {
        Access { order, ..Access::new(self.space, bytes as u8, self.offset) }
    }

    pub(super) fn plus(&self, bytes: u32) -> Place {
        Place { offset: self.offset.wrapping_add(bytes as i32), ..self.clone() }
    }
}

/// The name in an address, if there is one, and the constant that is added to it.
pub(super) fn split_address<'a>(operand: &Operand<'a>) -> Option<(Option<&'a str>, i64)> {
    match operand {
        Operand::Address(inside) => match inside[..] {
            [Operand::Name(name)] => Some((Some(name), 0)),
            [Operand::Offset(name, offset)] => Some((Some(name), offset)),
            [Operand::Integer(address)] => Some((None, address)),
            _ => None,
        },
        _ => None,
    }
}

impl<'a> Lowering<'a> {
    /// Takes the instruction's state space; with none, addresses are generic.
    pub(super) fn state_space(&mut self) -> Named {
        // A device function can also be handed the address of its kernel's parameter.
        let parameters = &self.frame.homes[..self.unit.signature.parameters.len()];
        let own = if parameters.iter().any(|home| matches!(home, Home::Stack(_))) { Named::Call } else { Named::Entry };
        let spaces = [
            ("global", Named::Global),
            ("shared", Named::SHARED),
            ("local", Named::Local),
            ("param", own),
            ("const", Named::Constant),
            ("shared::cta", Named::SHARED),
            ("shared::cluster", Named::Shared { cluster: true }),
            ("param::entry", Named::Entry),
            ("param::func", Named::Call),
        ];
        self.choice(&spaces).unwrap_or(Named::Generic)
    }

    /// Takes the instruction's `.v2`, `.v4` or `.v8`.
    pub(super) fn vector_length(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub(super) fn add_offset(&mut self, address: Pair, offset: i64) -> Pair {
        if offset == 0 { address } else { self.ir.pair(LongOp::Add, (address, Src::pair(offset as u64))) }
    }

    /// The shared address of `offset` in this block's own memory.
    fn own_shared(&mut self, offset: Src) -> Src {
        let rank = self.ir.special(Special::ClusterRank);
        self.ir.value(IntOp::ShiftAdd, (rank, CLUSTER_RANK_SHIFT, offset))
    }

    fn variable(&self, name: &'a str) -> Option<(Declared<'a>, Home)> {
        let module = self.unit.module;
        let Some(meaning) = self.scopes.find(name, self.statement) else {
            return Some((self.link.variable(module, name)?, Home::Static));
        };
        let Meaning::Local(index, _) = meaning else { return None };
        let local = &self.scopes.locals[index];
        let line = local.statement.zip(self.unit.statements.as_ref()).map_or(0, |(at, statements)| statements[at].line);
        Some((Declared { declaration: local.declaration, module, line }, self.frame.homes[index]))
    }

    /// A variable's space and its address there. Every pointer to a named object starts here.
    pub(super) fn address_of(&mut self, name: &'a str) -> Outcome<(Space, Pair)> {
        let Some((variable, home)) = self.variable(name) else { return unknown(format!("the unknown name `{name}`")) };
        let declaration = variable.declaration;
        let found = match (home, declaration.space) {
            (Home::Launch(offset), _) => Some((Space::Param, offset.into())),
            (Home::Stack(offset), _) => Some((Space::Local, (self.frame.base.imm().unwrap_or(0) + offset).into())),
            (Home::Static, StateSpace::Shared) => {
                self.link.shared.offset(variable).map(|at| (Space::Shared, at.into()))
            }
            (Home::Static, StateSpace::Global | StateSpace::Constant) => {
                self.link.symbols.variable(variable.module, name).map(|address| (Space::Global, address))
            }
            _ => None,
        };
        let Some((space, address)) = found else { return unknown(format!("`{name}`, which has no address")) };
        let frame = self.frame.base.reg().filter(|_| space == Space::Local);
        let size = Some(declaration.size()).filter(|_| declaration.linkage != Linkage::Extern);
        let is_dynamic = space == Space::Shared && size.is_none();
        let align = declaration.align().max(if is_dynamic { DYNAMIC_ALIGNMENT } else { 1 });
        self.ir.use_object(Object { name: name.into(), space, address, frame, size, align });
        let mut words = Src::pair(address);
        words[0] = match frame {
            Some(frame) => self.ir.value(IntOp::Add, (frame, words[0])),
            None if space == Space::Shared => self.own_shared(words[0]),
            None => words[0],
        };
        Ok((space, words))
    }

    /// The variable in `name`, `name+4` or `name[1]`, and how far into it the operand points.
    pub(super) fn variable_in(&self, operand: &Operand<'a>) -> Option<(&'a str, i64)> {
        let (Operand::Name(name) | Operand::Offset(name, _) | Operand::Element(name, _)) = *operand else {
            return None;
        };
        let declaration = self.variable(name)?.0.declaration;
        let offset = match operand {
            Operand::Offset(_, offset) => *offset,
            Operand::Element(_, index) => {
                index.literal_bits(Type::B64)?.wrapping_mul(declaration.element_size()) as i64
            }
            _ => 0,
        };
        (declaration.space != StateSpace::Register).then_some((name, offset))
    }

    /// The value of a name that is no register: an address, a function pointer or a special register.
    pub(super) fn symbol_value(&mut self, operand: &Operand<'a>) -> Outcome<Pair> {
        if let Some((name, offset)) = self.variable_in(operand) {
            let (_, address) = self.address_of(name)?;
            return Ok(self.add_offset(address, offset));
        }
        match *operand {
            Operand::Name(name) => match self.link.function(self.unit.module, name) {
                Some((_, function)) => match self.link.symbols.function_pointer(&function.signature.name) {
                    Some(pointer) => Ok(Src::pair(pointer)),
                    None => unknown(format!("the address of `{name}`")),
                },
                None => self.special_register(name, None),
            },
            Operand::Selected(name, axis) => self.special_register(name, Some(axis)),
            Operand::Offset(name, offset) => {
                let base = self.address_in(name)?;
                Ok(self.add_offset(pair_of(&base), offset))
            }
            _ => rejected(operand),
        }
    }

    /// The one or two words of a register that holds an address.
    fn address_in(&mut self, name: &'a str) -> Outcome<Words> {
        let operand = Operand::Name(name);
        match self.register(&operand)?.1 {
            ty @ Type { bits: 16..=64, .. } => self.value_of(&operand, ty),
            _ => rejected(&operand),
        }
    }

    /// Takes an address in `named`.
    pub(super) fn place(&mut self, named: Named) -> Outcome<Place> {
        let operand = self.take()?;
        self.place_of(operand, named)
    }

    /// A place's address as a generic one. Its low word is the address in a space that has a window.
    pub(super) fn address_at(&mut self, place: &Place) -> Pair {
        let base = pair_of(&place.base);
        if place.space.address_words() == 2 {
            return self.add_offset(base, place.offset.into());
        }
        let low = if place.offset == 0 { base[0] } else { self.ir.value(IntOp::Add, (base[0], place.offset as u32)) };
        [low, Src::pair(window(place.space))[1]]
    }

    pub(super) fn place_of(&mut self, operand: &Operand<'a>, named: Named) -> Outcome<Place> {
        let element = || self.variable_in(operand).map(|(name, offset)| (Some(name), offset));
        let Some((name, offset)) = split_address(operand).or_else(element) else { return rejected(operand) };
        let (space, base) = match name {
            None => (named.space(), Src::pair(0)),
            Some(name) if self.find_register(name).is_some() => {
                let mut words = self.address_in(name)?;
                if named == Named::Constant && words.len() == 1 {
                    words.push(Src::pair(self.link.constants().first().map_or(0, |range| range.start))[1]);
                }
                (named.space(), pair_of(&words))
            }
            Some(name) => match self.address_of(name)? {
                (space, base) if space == named.space() || matches!(named, Named::Generic | Named::Call) => {
                    (space, base)
                }
                _ => return unknown(format!("`{name}`, which is in another state space")),
            },
        };
        // Half of the range is left for the parts of a split access.
        let (base, offset) = match i32::try_from(offset) {
            Ok(small) if small < 1 << 30 => (base, small),
            _ => (self.add_offset(base, offset), 0),
        };
        Ok(Place { space, base: base[..space.address_words()].into(), offset })
    }
}
