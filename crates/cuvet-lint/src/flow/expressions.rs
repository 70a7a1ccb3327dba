//! The value and the address of an expression.

use super::operators::Purpose;
use super::state::FREED;
use super::{GuardKind, Interpreter, Kind, Origin, Term, Traits, What};
use crate::tree::{Builtin, Expr, ExprKind, Operator, Unit};
use crate::types::{Shape, Type};
use crate::walk::Node;

impl<'t> Interpreter<'t> {
    /// A value that is not in memory is put in a temporary.
    pub(super) fn address(&mut self, expression: &'t Expr) -> Term {
        match &expression.kind {
            ExprKind::Variable(id) => self.address_of_variable(*id),
            ExprKind::Member(base, offset) if !matches!(base.kind, ExprKind::Builtin(_)) => {
                self.address(base).plus(*offset)
            }
            ExprKind::Dereference(pointer) => self.value(pointer),
            ExprKind::Element(range) => self.any_element(range, &expression.ty).unwrap_or_else(|| {
                let range = self.escape(range);
                self.unknown(range.traits() | Traits::UNFOLLOWED)
            }),
            ExprKind::StringLiteral => self.allocate(Origin::HostVariable, "", expression.span, None),
            ExprKind::Cast { operand, .. } if is_view(expression, operand) => self.address(operand),
            ExprKind::Call(call) if self.returns_reference(call) => self.call(call, expression, None),
            ExprKind::Assign { target, yields_old_value: false, .. }
                if matches!(target.kind, ExprKind::Variable(_)) =>
            {
                self.value(expression);
                self.address(target)
            }
            ExprKind::Conditional(parts) => {
                self.choose(&parts[0], |this| this.address(&parts[1]), |this| this.address(&parts[2]))
            }
            _ => {
                let temporary = self.local("", &expression.ty, expression.span);
                self.initialize(&temporary, expression);
                temporary
            }
        }
    }

    pub(super) fn initialize(&mut self, address: &Term, value: &'t Expr) {
        match &value.kind {
            ExprKind::Call(call) if call.constructs => drop(self.call(call, value, Some(address.clone()))),
            ExprKind::Aggregate(parts) => {
                if value.ty.is_array() && value.ty.innermost().is_pointer() {
                    self.pointer_lists.extend(address.pointee().map(|object| (object.id, &parts[..])));
                }
                parts.iter().for_each(|(offset, part)| self.initialize(&address.clone().plus(*offset), part));
            }
            ExprKind::StringLiteral | ExprKind::Variable(_) | ExprKind::Member(..) | ExprKind::Dereference(_)
                if value.ty.is_array() => {}
            _ => {
                let term = self.value_of_kind(value);
                self.write(address, &value.ty, term);
            }
        }
    }

    pub(super) fn value(&mut self, expression: &'t Expr) -> Term {
        if expression.ty.is_array() { self.address(expression) } else { self.value_of_kind(expression) }
    }

    fn value_of_kind(&mut self, expression: &'t Expr) -> Term {
        let Expr { kind, ty, span } = expression;
        self.steps = self.steps.saturating_add(1);
        match kind {
            ExprKind::Integer(value) | ExprKind::Defaulted(Some(value)) => Term::constant(*value),
            ExprKind::Named(value, name) if comes_from_size_of(self.unit, name, 4) => {
                Term::constant(*value).with_traits(Traits::SIZE_OF)
            }
            ExprKind::Named(value, _) => Term::constant(*value),
            ExprKind::SizeOf(Some(size)) => Term::constant(*size).with_traits(Traits::SIZE_OF),
            ExprKind::SizeOf(None) => self.unknown(Traits::SIZE_OF | Traits::UNFOLLOWED),
            ExprKind::FloatLiteral | ExprKind::Defaulted(None) => self.unknown(Traits::NONE),
            ExprKind::Function(id) => Term::new(Kind::Function(*id), id, Traits::NONE),
            ExprKind::This => self.frame.this.clone().unwrap_or_else(|| self.unknown(Traits::UNFOLLOWED)),
            ExprKind::Builtin(builtin) => {
                let axes = (0..3).map(|axis| (axis as i64 * 4, self.builtin(*builtin, axis))).collect();
                Term::record(axes, Term::constant(0))
            }
            ExprKind::Member(base, offset) if let ExprKind::Builtin(builtin) = base.kind => {
                self.builtin(builtin, (*offset as usize / 4).min(2))
            }
            ExprKind::Dereference(function) | ExprKind::AddressOf(function)
                if matches!(function.kind, ExprKind::Function(_)) =>
            {
                self.value(function)
            }
            ExprKind::Call(call) if !call.constructs && !self.returns_reference(call) => {
                self.call(call, expression, None)
            }
            ExprKind::Variable(_)
            | ExprKind::Member(..)
            | ExprKind::Dereference(_)
            | ExprKind::Element(_)
            | ExprKind::StringLiteral
            | ExprKind::Call(_)
            | ExprKind::Aggregate(_) => {
                let address = self.address(expression);
                self.load(&address, ty, *span)
            }
            ExprKind::AddressOf(operand) => self.address(operand),
            ExprKind::Not(operand) => self.value(operand).negated(),
            ExprKind::Binary(Operator::And, left, right) => self.short_circuit(Operator::And, left, right),
            ExprKind::Binary(Operator::Or, left, right) => self.short_circuit(Operator::Or, left, right),
            ExprKind::Binary(operator, left, right) => self.binary(*operator, [left, right], expression),
            ExprKind::Assign { target, operator, value, yields_old_value } => {
                let (mut new, address) = (self.value_of_kind(value), self.address(target));
                let old = operator.map(|_| self.load(&address, &target.ty, target.span));
                if let Some((operator, old)) = operator.zip(old.clone()) {
                    new = self.operate(operator, [target, value], [old, new], &target.ty, *span);
                }
                self.store(&address, &target.ty, new.clone(), target.span);
                old.filter(|_| *yields_old_value).unwrap_or(new)
            }
            ExprKind::Conditional(parts) => {
                self.choose(&parts[0], |this| this.value(&parts[1]), |this| this.value(&parts[2]))
            }
            ExprKind::Sequence(statements, value) => {
                self.block(statements);
                self.value(value)
            }
            ExprKind::Cast { operand, is_implicit: true } => self.convert(operand, ty, Purpose::Other),
            // clang does the work of a written cast in an implicit one below it.
            ExprKind::Cast { operand, .. } => match &operand.kind {
                ExprKind::Cast { operand: narrow, is_implicit: true }
                    if operand.ty.integer().is_some() && operand.ty.integer() == ty.integer() =>
                {
                    self.convert(narrow, ty, Purpose::Written)
                }
                _ => self.convert(operand, ty, Purpose::Written),
            },
            ExprKind::Closure { used, holds_this } => {
                let this = self.frame.this.clone().filter(|_| *holds_this).map(|this| {
                    let pointer = Type { size: Some(8), ..Type::default() };
                    let holder = self.local("this", &pointer, *span);
                    self.write(&holder, &pointer, this);
                    holder
                });
                let addresses = used.iter().filter_map(|id| self.bindings.get(id).cloned()).chain(this);
                Term::record((0..).zip(addresses).collect(), Term::constant(0))
            }
            ExprKind::New { count } => {
                let count = count.as_ref().map_or(Term::constant(1), |count| self.value(count));
                let bytes = ty
                    .target()
                    .and_then(|element| element.size)
                    .map(|size| count.times(size).with_traits(Traits::SIZE_OF));
                self.allocate(if self.on_device() { Origin::Unknown } else { Origin::New }, "", *span, bytes)
            }
            ExprKind::Delete(pointer) => {
                let arguments = self.arguments(None, std::slice::from_ref(pointer));
                let value = arguments[0].value.clone();
                let event = self.record(What::Delete(arguments), *span);
                self.set_mark(&value, FREED, event);
                value
            }
            ExprKind::Throw => {
                self.leave(GuardKind::Assertion);
                Term::constant(0)
            }
            ExprKind::Opaque(operands) => {
                let values: Vec<Term> = operands.iter().map(|operand| self.escape(operand)).collect();
                self.unknown(Traits::of(&values) | Traits::UNFOLLOWED)
            }
        }
    }

    /// The value of an operand of code that is not understood, and that may change it.
    pub(super) fn escape(&mut self, operand: &'t Expr) -> Term {
        if !matches!(operand.kind, ExprKind::Variable(_) | ExprKind::Member(..)) || operand.ty.is_const {
            let value = self.value(operand);
            self.forget(&value, Traits::NONE, 1);
            return value;
        }
        let address = self.address(operand);
        let value = self.read(&address, &operand.ty);
        self.forget(&address, Traits::NONE, 1);
        value
    }

    pub(super) fn builtin(&mut self, builtin: Builtin, axis: usize) -> Term {
        let Some(geometry) = &mut self.geometry else { return self.unknown(Traits::UNFOLLOWED) };
        geometry.uses_thread |= builtin == Builtin::ThreadIdx;
        geometry.uses_thread_y |= builtin == Builtin::ThreadIdx && axis > 0;
        geometry.uses_grid_size |= builtin == Builtin::GridDim;
        let (size, traits) = match builtin {
            Builtin::ThreadIdx => (geometry.block[axis].filter(|size| *size == 1).map(|_| 0), Traits::THREAD),
            Builtin::BlockIdx => (geometry.grid[axis].filter(|size| *size == 1).map(|_| 0), Traits::BLOCK),
            Builtin::BlockDim => (geometry.block[axis], Traits::NONE),
            Builtin::GridDim => (geometry.grid[axis], Traits::NONE),
        };
        size.map_or_else(|| Term::new(Kind::Builtin(builtin, axis), (builtin, axis), traits), Term::constant)
    }

    fn short_circuit(&mut self, operator: Operator, left: &'t Expr, right: &'t Expr) -> Term {
        let first = self.value(left).truth();
        let goes_on = if operator == Operator::And { first.clone() } else { first.negated() };
        let (second, _) = self.fork(goes_on, left.span, |this| this.value(right), |_| ());
        Term::binary(operator, first, second.unwrap_or(Term::constant(0)))
    }

    fn choose(
        &mut self,
        condition: &'t Expr,
        then: impl FnOnce(&mut Self) -> Term,
        otherwise: impl FnOnce(&mut Self) -> Term,
    ) -> Term {
        let test = self.value(condition).truth();
        match self.fork(test.clone(), condition.span, then, otherwise) {
            (Some(then), Some(otherwise)) => Term::select(test, then, otherwise),
            (then, otherwise) => then.or(otherwise).unwrap_or_else(|| self.unknown(Traits::UNFOLLOWED)),
        }
    }
}

/// Whether a cast gives its operand's object under another type, such as a base class or a reference.
fn is_view(cast: &Expr, operand: &Expr) -> bool {
    let is_implicit = matches!(cast.kind, ExprKind::Cast { is_implicit: true, .. });
    let is_number =
        |ty: &Type| matches!(ty.shape, Shape::Bool | Shape::Integer { .. } | Shape::Float | Shape::Pointer(_));
    !(is_implicit && (is_number(&cast.ty) || is_number(&operand.ty)))
        && !(cast.ty.is_pointer() && operand.ty.is_array())
        && (is_implicit || cast.ty.size == operand.ty.size || !is_number(&cast.ty))
}

fn comes_from_size_of(unit: &Unit, expression: &Expr, depth: u32) -> bool {
    let mut found = false;
    expression.walk(&mut |node| {
        let Node::Expr(Expr { kind, .. }) = node else { return };
        found = found
            || match kind {
                ExprKind::SizeOf(_) => true,
                ExprKind::Named(_, name) => comes_from_size_of(unit, name, depth),
                ExprKind::Variable(id) if depth > 0 => {
                    unit.variables[*id].value.as_ref().is_some_and(|value| comes_from_size_of(unit, value, depth - 1))
                }
                _ => false,
            };
    });
    found
}
