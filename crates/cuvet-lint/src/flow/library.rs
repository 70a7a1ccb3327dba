//! What the C++ library's containers, smart pointers and helpers do with values.

use std::rc::Rc;

use super::{Interpreter, Kind, Object, Origin, Term, Traits};
use crate::tree::{Expr, ExprKind, Function, Operator};

impl<'t> Interpreter<'t> {
    /// The result of a function whose meaning is known on both sides, such as a container's.
    pub(super) fn library_value(
        &mut self,
        callee: &'t Function,
        this: Option<&Term>,
        values: &[Term],
        whole: &'t Expr,
    ) -> Option<Term> {
        let by_reference =
            |index: usize| callee.parameter_types.get(index).and_then(|ty| ty.target().filter(|_| ty.is_reference()));
        let plain = |this: &mut Self, index: usize| {
            by_reference(index).map_or(values[index].clone(), |ty| this.read(&values[index], ty))
        };
        let is_standard = callee.namespace.starts_with("std");
        if let (ExprKind::Call(call), Some(this), false) = (&whole.kind, this, self.on_device())
            && let Some(result) = self.container_call(callee, this, values, whole, call)
        {
            return Some(result);
        }
        let is_pointer = |index: usize| by_reference(index).is_some_and(|ty| ty.is_pointer());
        Some(match (callee.owner.as_str(), callee.name.as_str(), this, values) {
            ("dim3", "dim3", Some(this), [_, _, _]) => {
                let axes = [0, 4, 8].into_iter().zip(values.iter().cloned()).collect();
                self.write(this, &whole.ty, Term::record(axes, Term::constant(0)));
                this.clone()
            }
            (owner, _, Some(this), []) if owner.starts_with("__cuda_builtin_") => self.read(this, &whole.ty),
            ("", "move" | "forward" | "addressof" | "raw_pointer_cast" | "__builtin_expect", _, [value])
                if by_reference(0).is_some() =>
            {
                if callee.name == "raw_pointer_cast" {
                    self.read(value, &Default::default())
                } else {
                    value.clone()
                }
            }
            ("", "raw_pointer_cast", _, [pointer]) if let Kind::Record(fields, _) = pointer.kind() => {
                fields.first()?.1.clone()
            }
            ("", "raw_pointer_cast", _, [value]) | ("", "__builtin_expect", _, [value, _]) => value.clone(),
            ("", name @ ("min" | "max"), _, [_, _]) if whole.ty.integer().is_some() => {
                let operator = if name == "min" { Operator::Min } else { Operator::Max };
                let value = Term::binary(operator, plain(self, 0), plain(self, 1));
                if !callee.result.is_reference() {
                    return Some(value);
                }
                let temporary = self.local("", &whole.ty, whole.span);
                self.write(&temporary, &whole.ty, value);
                temporary
            }
            ("", "swap", _, [one, other])
                if let Some(ty) = by_reference(0).filter(|ty| !ty.is_record() && !ty.is_array()) =>
            {
                let (first, second) = (self.read(one, ty), self.read(other, ty));
                self.write(one, ty, second);
                self.write(other, ty, first);
                Term::constant(0)
            }
            ("unique_ptr" | "shared_ptr", name, Some(this), [pointer, ..])
                if is_standard
                    && (name == callee.owner || name == "reset")
                    && callee.parameter_types[0].is_pointer() =>
            {
                self.write(this, &Default::default(), pointer.clone());
                this.clone()
            }
            ("unique_ptr" | "__shared_ptr", "get", Some(this), []) if is_standard => self.read(this, &whole.ty),
            ("pair", "pair", _, [_, _]) | ("", "make_pair", _, [_, _])
                if is_standard && !self.on_device() && (is_pointer(0) || is_pointer(1)) =>
            {
                let places = [(0, 0), (1, whole.ty.size? - 8)].into_iter().filter(|(index, _)| is_pointer(*index));
                let pointers = places.map(|(index, offset)| (offset, plain(self, index))).collect();
                let pair = Term::record(pointers, self.unknown(Traits::NONE));
                this.into_iter().for_each(|this| self.write(this, &whole.ty, pair.clone()));
                pair
            }
            ("unique_ptr", "operator[]", Some(this), [index]) if is_standard => {
                Term::binary(Operator::Add, self.read(this, &Default::default()), index.clone().times(whole.ty.size?))
            }
            // The division has rounded down already.
            ("", "ceil" | "ceilf", _, [value])
                if let ExprKind::Call(call) = &whole.kind
                    && call.arguments[0].without_implicit_casts().ty.integer().is_some() =>
            {
                value.clone()
            }
            ("", "make_unique", _, _)
                if is_standard
                    && !self.on_device()
                    && values.len() == 1
                    && whole.ty.name == "unique_ptr"
                    && whole.ty.holds_numbers() =>
            {
                Term::record(vec![(0, self.allocate(Origin::HostContainer, "", whole.span, None))], Term::constant(0))
            }
            ("", "size" | "ssize", _, [_]) if let Some(array) = by_reference(0).filter(|ty| ty.is_array()) => {
                Term::constant(array.size?.checked_div(array.target()?.size?)?.into())
            }
            ("array", "data" | "begin" | "cbegin", Some(this), []) if is_standard => this.clone(),
            ("array", "end" | "cend", Some(this), []) if is_standard && let ExprKind::Call(call) = &whole.kind => {
                this.clone().plus(call.object.as_ref()?.ty.size?)
            }
            ("array", "operator[]" | "at", Some(this), [index]) if is_standard => {
                Term::binary(Operator::Add, this.clone(), index.clone().times(whole.ty.size?))
            }
            (_, "data" | "c_str" | "operator[]" | "front" | "size", Some(this), _) => {
                self.container_part(callee, this, values, whole)?
            }
            _ => return None,
        })
    }

    /// The memory in which a container keeps its elements.
    pub(super) fn elements_object(&mut self, this: &Term, container: &Expr, origin: Origin) -> Rc<Object> {
        if !self.elements.contains_key(&this.digest()) {
            let variable = this.pointee().filter(|object| !object.name.is_empty());
            let (name, span) = variable.map_or(("", container.span), |object| (&object.name, object.span));
            let elements = self.object(origin, name, span, None);
            self.elements.insert(this.digest(), elements);
        }
        self.elements[&this.digest()].clone()
    }

    fn container_part(&mut self, callee: &Function, this: &Term, values: &[Term], whole: &'t Expr) -> Option<Term> {
        let ExprKind::Call(call) = &whole.kind else { return None };
        let container = call.object.as_ref().filter(|_| !self.on_device())?.without_casts();
        let origin = match (container.ty.name.as_str(), callee.name.as_str()) {
            ("vector" | "basic_string" | "host_vector", _) => Origin::HostContainer,
            ("device_vector", "data" | "size") => Origin::Device,
            _ => return None,
        };
        if callee.name == "size" {
            let version = this.as_address().map_or_else(|| this.clone(), |(object, _)| self.state.rest(object.id));
            let counts_bytes = container.ty.held.as_ref().is_some_and(|element| element.size == Some(1));
            let meaning = if counts_bytes { Traits::SIZE_OF } else { Traits::ELEMENT_COUNT };
            return Some(Term::lookup(version, this.clone()).with_traits(meaning));
        }
        // The container's own methods write the elements too, so no offset is ever known.
        let offset = Term::binary(
            Operator::Add,
            self.unknown(Traits::UNFOLLOWED),
            values.first().cloned().unwrap_or(Term::constant(0)),
        );
        let pointer = Term::address(self.elements_object(this, container, origin), offset);
        Some(if whole.ty.is_record() && !callee.result.is_reference() {
            Term::record(vec![(0, pointer)], Term::constant(0))
        } else {
            pointer
        })
    }
}
