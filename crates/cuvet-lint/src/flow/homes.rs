//! Where a member or a global pointer points, if every store to it in the file agrees.
//!
//! A method that nothing in the file calls is followed on its own, and would not know what its constructor allocated.

use rustc_hash::FxHashMap;

use super::Origin;
use super::runtime::allocator;
use crate::source::Span;
use crate::tree::{Expr, ExprKind, Function, Storage, Unit, VariableId};
use crate::walk::Node;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place<'t> {
    Global(VariableId),
    /// A class, and an offset in it.
    Member(&'t str, i64),
}

pub(super) struct Home<'t> {
    pub(super) place: Place<'t>,
    pub(super) origin: Origin,
    pub(super) span: Span,
}

#[derive(Default)]
struct Stores {
    allocations: Vec<(Origin, Span)>,
    /// Assignments, and uses of its address, that are not known to allocate.
    others: i32,
}

pub(super) fn homes(unit: &Unit) -> Vec<Home<'_>> {
    let mut stores = FxHashMap::<Place<'_>, Stores>::default();
    for function in &unit.functions {
        let mut note = |pointer, allocation: Option<(Origin, Span)>, others| {
            let Some(place) = place_of(unit, function, pointer) else { return };
            // What another method allocates may be one of several states, of which other files make the rest.
            let lasts = matches!(place, Place::Global(_)) || function.name == function.owner;
            let stores = stores.entry(place).or_default();
            stores.allocations.extend(allocation);
            stores.others += others + i32::from(allocation.is_some() && !lasts);
        };
        let Some(body) = &function.body else { continue };
        body.walk(&mut |node| match node {
            Node::Expr(Expr { kind: ExprKind::AddressOf(pointer), .. }) => note(pointer, None, 1),
            Node::Expr(Expr { kind: ExprKind::Assign { target, operator: None, value, .. }, .. }) => {
                let allocation = host_allocation(unit, value);
                let is_null = matches!(value.without_casts().kind, ExprKind::Integer(0));
                note(target, allocation, i32::from(allocation.is_none() && !is_null));
            }
            Node::Expr(Expr { kind: ExprKind::Call(call), span, .. }) => {
                let Some(callee) = call.callee.map(|id| &unit.functions[id]) else { return };
                for (argument, ty) in call.arguments.iter().zip(&callee.parameter_types) {
                    if ty.is_reference() {
                        note(argument, None, 1);
                    }
                }
                if let Some((origin, _)) = allocator(&callee.name)
                    && let Some(ExprKind::AddressOf(pointer)) =
                        call.arguments.first().map(|to| &to.without_casts().kind)
                {
                    note(pointer, Some((origin, *span)), -1);
                }
            }
            _ => {}
        });
    }
    let agreed = |(place, stores): (_, Stores)| {
        let &(origin, span) = stores.allocations.first()?;
        let agree = stores.others == 0 && stores.allocations.iter().all(|(other, _)| *other == origin);
        agree.then_some(Home { place, origin, span })
    };
    stores.into_iter().filter_map(agreed).collect()
}

fn place_of<'t>(unit: &Unit, function: &'t Function, pointer: &'t Expr) -> Option<Place<'t>> {
    match &pointer.kind {
        _ if !pointer.ty.is_pointer() => None,
        ExprKind::Variable(id) if unit.variables[*id].storage == Storage::Static => Some(Place::Global(*id)),
        // An implicit `this` has no type.
        ExprKind::Member(base, offset) if base.ty.name.is_empty() => Some(Place::Member(&function.owner, *offset)),
        ExprKind::Member(base, offset) => Some(Place::Member(&base.ty.name, *offset)),
        _ => None,
    }
}

fn host_allocation(unit: &Unit, value: &Expr) -> Option<(Origin, Span)> {
    match &value.without_casts().kind {
        ExprKind::Sequence(_, value) => host_allocation(unit, value),
        ExprKind::New { .. } => Some((Origin::New, value.span)),
        ExprKind::Call(call) if matches!(unit.functions[call.callee?].name.as_str(), "malloc" | "calloc") => {
            Some((Origin::Malloc, value.span))
        }
        _ => None,
    }
}
