//! Variables, loads and stores.

use std::cell::Cell;
use std::rc::Rc;

use super::state::{BUSY, FREED};
use super::{Access, Interpreter, Kind, Object, Origin, Term, Traits, What};
use crate::source::Span;
use crate::tree::{Storage, VariableId};
use crate::types::Type;

impl Interpreter<'_> {
    pub(super) fn object(&mut self, origin: Origin, name: &str, span: Span, bytes: Option<Term>) -> Rc<Object> {
        Rc::new(Object { id: self.fresh_name(), origin: Cell::new(origin), name: name.into(), span, bytes })
    }

    pub(super) fn allocate(&mut self, origin: Origin, name: &str, span: Span, bytes: Option<Term>) -> Term {
        Term::address(self.object(origin, name, span, bytes), Term::constant(0))
    }

    /// A variable or a temporary that lasts until the current call returns.
    pub(super) fn local(&mut self, name: &str, ty: &Type, span: Span) -> Term {
        let origin = if self.on_device() { Origin::Private } else { Origin::HostVariable };
        let object = self.object(origin, name, span, size_of_type(ty));
        self.frame.objects.push(object.id);
        Term::address(object, Term::constant(0))
    }

    /// Gives a local variable a new life. The value of a reference is an address.
    pub(super) fn bind(&mut self, id: VariableId, value: Option<Term>) -> Term {
        let variable = &self.unit.variables[id];
        if variable.ty.is_stream() && !self.frame.streams.contains(&id) {
            self.frame.streams.push(id);
        }
        let address = match value {
            Some(address) if variable.ty.is_reference() => address,
            value => {
                let address = self.local(&variable.name, &variable.ty, variable.span);
                value.into_iter().for_each(|value| self.write(&address, &variable.ty, value));
                address
            }
        };
        self.bindings.insert(id, address.clone());
        address
    }

    pub(super) fn address_of_variable(&mut self, id: VariableId) -> Term {
        let variable = &self.unit.variables[id];
        let origin = match variable.storage {
            Storage::Local if let Some(address) = self.bindings.get(&id) => return address.clone(),
            Storage::Static if !self.on_device() && !variable.ty.is_reference() => Origin::HostVariable,
            Storage::Local | Storage::Static => Origin::Unknown,
            Storage::Shared => Origin::Shared,
            Storage::Device | Storage::Constant => Origin::Symbol,
            Storage::Managed => Origin::Managed,
        };
        if let Some(value) = &variable.value
            && !self.bindings.contains_key(&id)
        {
            let address = self.local(&variable.name, &variable.ty, variable.span);
            // The constant outlives the call that first used it.
            self.frame.objects.pop();
            self.bindings.insert(id, address.clone());
            self.initialize(&address, value);
            self.bindings.remove(&id);
            return address;
        }
        if !self.globals.contains_key(&id) {
            let object = self.object(origin, &variable.name, variable.span, size_of_type(&variable.ty));
            self.globals.insert(id, object);
        }
        Term::address(self.globals[&id].clone(), Term::constant(0))
    }

    /// Whether what is stored in the object is remembered. Memory that other threads share is not.
    fn tracks(&self, object: &Object) -> bool {
        match object.origin() {
            Origin::Private => true,
            Origin::Device | Origin::Symbol | Origin::Shared | Origin::Managed | Origin::Pinned => false,
            _ => !self.on_device(),
        }
    }

    fn slot(&self, address: &Term) -> Option<(u32, i64)> {
        let (object, offset) = address.as_address().filter(|(object, _)| self.tracks(object))?;
        Some((object.id, i64::try_from(offset.as_constant()?).ok().filter(|offset| *offset >= 0)?))
    }

    pub(super) fn load(&mut self, address: &Term, ty: &Rc<Type>, span: Span) -> Term {
        self.note_access(address, ty, None, span);
        self.read(address, ty)
    }

    pub(super) fn store(&mut self, address: &Term, ty: &Rc<Type>, value: Term, span: Span) {
        self.note_access(address, ty, Some(value.clone()), span);
        self.write(address, ty, value);
    }

    pub(super) fn read(&mut self, address: &Term, ty: &Type) -> Term {
        let value = self.read_exactly(address, ty);
        match value.kind() {
            _ if self.on_device() => value,
            Kind::Unknown | Kind::Lookup { .. } if ty.is_pointer() => self.stored_pointer(address).unwrap_or(value),
            Kind::Unknown if ty.is_record() => match self.stored_fields(address, ty) {
                fields if fields.is_empty() => value,
                fields => Term::record(fields, value),
            },
            Kind::Record(known, rest) => {
                let mut fields = self.stored_fields(address, ty);
                fields.retain(|(offset, _)| known.iter().all(|(other, _)| other != offset));
                if fields.is_empty() { value } else { Term::record([known.clone(), fields].concat(), rest.clone()) }
            }
            _ => value,
        }
    }

    fn read_exactly(&mut self, address: &Term, ty: &Type) -> Term {
        match self.slot(address) {
            Some((object, start)) if ty.is_record() || ty.is_array() => {
                let fields =
                    self.state.fields(object, start, ty.size).into_iter().map(|(at, value)| (at - start, value));
                let rest = self.state.rest(object);
                let rest = if start == 0 { rest } else { Term::lookup(rest, Term::constant(start.into())) };
                Term::record(fields.collect(), rest)
            }
            Some(slot) if !ty.is_volatile => self.state.get(slot),
            _ => match address.as_address().filter(|(object, _)| self.tracks(object)) {
                Some((object, _)) => {
                    let known = self.state.contents(object.id);
                    let traits =
                        Traits::of(known.iter().map(|(_, value)| value).chain([address, &self.state.rest(object.id)]));
                    self.unknown(traits | Traits::UNFOLLOWED | Traits::MEMORY)
                }
                None => Term::lookup(self.unknown(Traits::NONE), address.clone()),
            },
        }
    }

    pub(super) fn write(&mut self, address: &Term, ty: &Type, value: Term) {
        self.note_pointers(address, ty, &value);
        let Some(slot @ (object, start)) = self.slot(address) else {
            // The pointers in the value are now out of sight.
            if !self.on_device() {
                self.forget_variables_in(&value);
            }
            let stored = address.as_address().and_then(|(object, _)| self.stored.remove_entry(&object.id));
            self.forget(address, value.traits() | address.traits(), 0);
            return self.stored.extend(stored);
        };
        if !ty.is_record() && !ty.is_array() && !matches!(value.kind(), Kind::Record(..)) {
            self.state.slots.insert(slot, value);
            return;
        }
        for (offset, _) in self.state.fields(object, start, ty.size) {
            self.state.slots.remove(&(object, offset));
        }
        let rest = match value.kind() {
            Kind::Record(fields, rest) => {
                let placed =
                    fields.iter().map(|(offset, field)| ((object, start.saturating_add(*offset)), field.clone()));
                self.state.slots.extend(placed);
                rest.clone()
            }
            _ => value,
        };
        let is_whole = start == 0 && address.pointee().is_some_and(|object| object.bytes == size_of_type(ty));
        let rest = if is_whole {
            rest
        } else {
            self.unknown(Traits::of([&rest, &self.state.rest(object)]) | Traits::UNFOLLOWED)
        };
        self.state.set_rest(object, rest);
    }

    fn forget_variables_in(&mut self, value: &Term) {
        if value.pointee().is_some_and(|object| object.origin() == Origin::HostVariable) {
            self.forget(value, Traits::NONE, 0);
        }
    }

    /// Forgets what is stored in every object that `pointer` may lead to, through `depth` further pointers.
    pub(super) fn forget(&mut self, pointer: &Term, traits: Traits, depth: u32) {
        match pointer.kind() {
            Kind::Address(object, _) if self.tracks(object) => {
                self.forget_pointers(object.id);
                let mut traits = traits | self.state.rest(object.id).traits();
                for (offset, value) in self.state.contents(object.id) {
                    self.state.slots.remove(&(object.id, offset));
                    traits = traits | value.traits();
                    if depth > 0 {
                        self.forget(&value, traits, depth - 1);
                    }
                }
                let rest = self.unknown(if self.on_device() { traits | Traits::UNFOLLOWED } else { Traits::NONE });
                self.state.set_rest(object.id, rest);
            }
            Kind::Select(_, one, other) | Kind::Binary(_, one, other) => {
                [one, other].into_iter().for_each(|part| self.forget(part, traits, depth));
            }
            Kind::Record(fields, _) => fields.iter().for_each(|(_, field)| self.forget(field, traits, depth)),
            _ => {}
        }
    }

    /// The event that a mark on the pointer's object names, if every path agrees on it.
    pub(super) fn mark(&self, pointer: &Term, mark: i64) -> Option<usize> {
        let event = self.state.slots.get(&(pointer.as_address()?.0.id, mark))?.as_constant()?;
        usize::try_from(event - 1).ok()
    }

    pub(super) fn set_mark(&mut self, pointer: &Term, mark: i64, event: usize) {
        if let Some((object, _)) = pointer.as_address() {
            self.state.slots.insert((object.id, mark), Term::constant(event as i128 + 1));
        }
    }

    pub(super) fn note_access(&mut self, address: &Term, ty: &Rc<Type>, stored: Option<Term>, span: Span) {
        let (freed_by, awaits) = (self.mark(address, FREED), self.mark(address, BUSY));
        let matters = match address.pointee().map(|object| object.origin()) {
            Some(Origin::Device | Origin::Symbol | Origin::Managed | Origin::Pinned) => true,
            None | Some(Origin::Private) => false,
            _ => self.on_device() || freed_by.or(awaits).is_some(),
        };
        if matters {
            self.record(
                What::Access(Access { address: address.clone(), ty: ty.clone(), stored, freed_by, awaits }),
                span,
            );
        }
    }
}

fn size_of_type(ty: &Type) -> Option<Term> {
    ty.size.map(|size| Term::constant(size.into()).with_traits(Traits::SIZE_OF))
}
