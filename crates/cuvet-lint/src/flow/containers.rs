//! Pointers in the host's containers and arrays.
//!
//! Which element an index names is seldom known. So each object keeps a list of the pointers that were stored in it,
//! and a load gives a pointer into a kind of memory if all that it may read agree on that kind.

use std::rc::Rc;

use super::{Interpreter, Kind, Object, Origin, Term, Traits};
use crate::tree::{Call, Expr, Function, Operator};
use crate::types::Type;

const POINTER: i64 = 8;
/// Of a larger element, only this many bytes are searched for pointers.
const LARGEST_ELEMENT: i64 = 256;
/// The methods that give an element, a pointer to one, or an iterator.
const ACCESSORS: &[&str] = &["at", "front", "back", "top", "data", "begin", "cbegin", "end", "cend", "find"];
/// Those that put no pointer in.
const HARMLESS: &[&str] = &["reserve", "shrink_to_fit", "clear", "erase", "pop", "pop_back", "pop_front"];
/// Those after which each element is where it was.
const KEEP_ORDER: &[&str] = &["reserve", "shrink_to_fit"];

pub(super) struct Stored {
    /// `None` for anywhere.
    offset: Option<Term>,
    /// `None` if it is not known.
    pub(super) pointee: Option<Rc<Object>>,
}

impl<'t> Interpreter<'t> {
    /// Notes the pointers in a value that the host stores.
    pub(super) fn note_pointers(&mut self, address: &Term, ty: &Type, value: &Term) {
        let Some((object, offset)) = address.as_address().filter(|_| !self.on_device()) else { return };
        if let Kind::Record(fields, _) = value.kind() {
            let fields = fields.iter().filter(|_| !ty.is_closure());
            fields.for_each(|(at, field)| self.note_pointers(&address.clone().plus(*at), &Type::default(), field));
        } else if value.pointee().is_some() || ty.is_pointer() && value.as_constant().is_none() {
            let pointee = value.pointee().filter(|pointee| pointee.origin() != Origin::Unknown).cloned();
            self.stored.entry(object.id).or_default().push(Stored { offset: Some(offset.clone()), pointee });
        }
    }

    /// Code that was not followed may have stored anything in the object.
    pub(super) fn forget_pointers(&mut self, object: u32) {
        if let Some(list) = self.stored.get_mut(&object) {
            *list = vec![Stored { offset: None, pointee: None }];
        }
    }

    /// A pointer like all those that may be at this address. It is a new object, since it may be any one of them.
    pub(super) fn stored_pointer(&mut self, address: &Term) -> Option<Term> {
        let (object, offset) = address.as_address()?;
        let list = self.stored.get(&object.id)?;
        let is_seen = !self.is_callers(object) || list.iter().any(|stored| stored.offset.as_ref() == Some(offset));
        let mut candidates = list.iter().filter(|stored| stored.offset.as_ref().is_none_or(|at| may_meet(at, offset)));
        let first = candidates.next().filter(|_| is_seen)?.pointee.clone()?;
        let agrees = |stored: &Stored| stored.pointee.as_ref().is_some_and(|other| other.origin() == first.origin());
        candidates.all(agrees).then(|| self.allocate(first.origin(), &first.name, first.span, None))
    }

    /// Whether it is older than the function that is followed, and so may hold what was never seen.
    fn is_callers(&self, object: &Object) -> bool {
        let in_main = self.callers.first().is_some_and(|&root| self.unit.functions[root].name == "main");
        object.origin() == Origin::Unknown
            || self.callers_elements.contains(&object.id)
            || !in_main && self.globals.values().any(|global| global.id == object.id)
    }

    /// The pointers in a structure at this address, by their offsets.
    pub(super) fn stored_fields(&mut self, address: &Term, ty: &Type) -> Vec<(i64, Term)> {
        let has_any = address.pointee().is_some_and(|object| self.stored.contains_key(&object.id));
        let size = ty.size.filter(|_| has_any).unwrap_or(0).min(LARGEST_ELEMENT);
        let offsets = (0..size / POINTER).map(|index| index * POINTER);
        offsets.filter_map(|at| Some((at, self.stored_pointer(&address.clone().plus(at))?))).collect()
    }

    /// The address of some element of an array, or of a container whose pointers are followed.
    pub(super) fn any_element(&mut self, range: &'t Expr, element: &Type) -> Option<Term> {
        let size = element.size.filter(|_| !self.on_device() && (element.is_pointer() || element.is_record()))?;
        let (start, stride) = if range.ty.is_array() || range.ty.name == "array" {
            (self.address(range), size)
        } else {
            let (stride, _) = range.ty.pointer_layout()?;
            let container = self.address(range);
            (self.elements_of(&container, range), stride)
        };
        Some(self.somewhere(start, stride))
    }

    fn somewhere(&mut self, start: Term, stride: i64) -> Term {
        Term::binary(Operator::Add, start, self.unknown(Traits::UNFOLLOWED).times(stride))
    }

    /// A container's first word leads to its elements, so that a copy of it, as a function returns, has them too.
    fn elements_of(&mut self, this: &Term, container: &Expr) -> Term {
        let first = self.read(this, &Type::default());
        if first.as_address().is_some() {
            return first;
        }
        let elements = self.elements_object(this, container, Origin::HostContainer);
        if this.pointee().is_none_or(|owner| self.is_callers(owner)) {
            self.callers_elements.insert(elements.id);
        }
        Term::address(elements, Term::constant(0))
    }

    /// `None` unless it is a method of a container that may hold pointers, or of an iterator over one.
    pub(super) fn container_call(
        &mut self,
        callee: &Function,
        this: &Term,
        values: &[Term],
        whole: &'t Expr,
        call: &'t Call,
    ) -> Option<Term> {
        let (name, container) = (callee.name.as_str(), call.object.as_ref().map_or(whole, Expr::without_casts));
        if container.ty.name.contains("iterator") && !call.constructs {
            let position = Some(self.read(this, &Type::default())).filter(|position| position.pointee().is_some())?;
            return match name {
                "operator*" | "operator->" => Some(position),
                "operator++" | "operator--" if callee.result.is_reference() => Some(this.clone()),
                _ => None,
            };
        }
        let (stride, value_offset) = container.ty.pointer_layout()?;
        if call.constructs {
            let elements =
                Term::address(self.elements_object(this, container, Origin::HostContainer), Term::constant(0));
            let rest = self.unknown(Traits::NONE);
            self.write(this, &container.ty, Term::record(vec![(0, elements)], rest));
        }
        let (elements, is_map) = (self.elements_of(this, container), value_offset > 0);
        let mut given =
            values.iter().zip(&call.arguments).zip(&callee.parameter_types).map(|((value, written), ty)| {
                (if ty.is_reference() { self.read(value, &written.ty) } else { value.clone() }, &*written.ty)
            });
        let (first, last) = (given.next(), given.next_back());
        let slot = match &first {
            _ if name == "data" => elements.clone(),
            Some((index, ty)) if matches!(name, "operator[]" | "at") && ty.integer().is_some() => {
                Term::binary(Operator::Add, elements.clone(), index.clone().times(stride))
            }
            _ => self.somewhere(elements.clone(), stride),
        };
        if matches!(name, "operator[]" | "at") {
            return Some(slot.plus(value_offset));
        }
        if ACCESSORS.contains(&name) {
            let is_iterator = whole.ty.is_record() && !callee.result.is_reference();
            return Some(if is_iterator { Term::record(vec![(0, slot)], Term::constant(0)) } else { slot });
        }
        if callee.is_const_method {
            return None;
        }
        let held = container.ty.held.as_ref()?;
        let is_element = |ty: &Type| ty.is_pointer() && (held.is_pointer() || held.held.is_some()) || ty.is_same(held);
        let is_number = |given: &Option<(Term, &Type)>| given.as_ref().is_none_or(|(_, ty)| ty.integer().is_some());
        match last
            .iter()
            .chain(&first)
            .find(|(_, ty)| is_element(ty) || ty.name == "initializer_list" || is_map && ty.name == "pair")
        {
            // Two pointers are a range to copy from.
            Some(_) if first.iter().chain(&last).filter(|(_, ty)| ty.is_pointer()).count() > 1 && !is_map => {
                self.store_unknown(&elements)
            }
            Some((list, ty)) if ty.name == "initializer_list" => match list.as_address() {
                Some((array, _)) => {
                    for (at, value) in self.state.contents(array.id) {
                        let place = if call.constructs && !is_map { elements.clone() } else { slot.clone() };
                        self.note_pointers(&place.plus(at), held, &value);
                    }
                }
                None => self.store_unknown(&elements),
            },
            Some((entry, ty)) if !is_element(ty) => self.note_pointers(&slot, ty, entry),
            Some((value, _)) => self.note_pointers(&slot.clone().plus(value_offset), held, value),
            None if HARMLESS.contains(&name) => {}
            None if (call.constructs || name == "resize") && is_number(&first) => {}
            None if name == "emplace_back" && values.is_empty() => {}
            None => {
                self.store_unknown(&elements);
                return None;
            }
        }
        if !call.constructs && !KEEP_ORDER.contains(&name) {
            self.move_elements(&elements, stride);
        }
        // The size has changed.
        let (object, rest) = (this.as_address().map(|(object, _)| object.id), self.unknown(Traits::NONE));
        object.into_iter().for_each(|object| self.state.set_rest(object, rest.clone()));
        Some(if name == "emplace_back" { slot } else { self.unknown(Traits::NONE) })
    }

    /// Any element may now be at any index.
    fn move_elements(&mut self, elements: &Term, stride: i64) {
        let shift = self.somewhere(Term::constant(0), stride);
        // A store at an unknown index drops what is known of each.
        self.write(&Term::binary(Operator::Add, elements.clone(), shift.clone()), &Type::default(), Term::constant(0));
        let list = elements.pointee().and_then(|object| self.stored.get_mut(&object.id));
        for offset in list.into_iter().flatten().filter_map(|stored| stored.offset.as_mut()) {
            *offset = Term::binary(Operator::Add, offset.clone(), shift.clone());
        }
    }

    fn store_unknown(&mut self, elements: &Term) {
        self.stored.extend(elements.pointee().map(|object| (object.id, vec![Stored { offset: None, pointee: None }])));
    }
}

/// An offset as a constant plus any multiple of a stride. The stride of a constant is 0.
fn progression(offset: &Term) -> (i128, i128) {
    match offset.kind() {
        Kind::Constant(value) => (*value, 0),
        Kind::Binary(Operator::Add, one, other) => {
            let (one, other) = (progression(one), progression(other));
            (one.0.saturating_add(other.0), common_divisor(one.1, other.1))
        }
        Kind::Binary(Operator::Multiply, _, factor) => (0, factor.as_constant().unwrap_or(1)),
        _ => (0, 1),
    }
}

fn common_divisor(one: i128, other: i128) -> i128 {
    one.checked_rem(other).map_or(one, |rest| common_divisor(other, rest))
}

fn may_meet(one: &Term, other: &Term) -> bool {
    let (one, other) = (progression(one), progression(other));
    let distance = one.0.saturating_sub(other.0);
    distance.checked_rem(common_divisor(one.1, other.1)).unwrap_or(distance) == 0
}
