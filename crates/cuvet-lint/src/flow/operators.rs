//! Arithmetic and conversions by the rules of C++, and the events that they leave.

use super::{Interpreter, Kind, Origin, Term, Traits, What};
use crate::source::Span;
use crate::tree::{Expr, ExprKind, Operator};
use crate::types::{Shape, Type};

/// A smaller constant factor counts the parts of an element, and is not worth an event.
const SMALLEST_STRIDE: i128 = 32;

/// Why a value is converted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It is multiplied by a wider value.
    Factor,
    Written,
    Other,
}

impl<'t> Interpreter<'t> {
    pub(super) fn binary(&mut self, operator: Operator, [left, right]: [&'t Expr; 2], expression: &'t Expr) -> Term {
        let Expr { ty, span, .. } = expression;
        let values = [left, right].map(|side| match &side.kind {
            ExprKind::Cast { operand, is_implicit: true }
                if operator == Operator::Multiply && side.ty.integer().is_some() =>
            {
                self.convert(operand, &side.ty, Purpose::Factor)
            }
            _ => self.value(side),
        });
        let is_product = operator == Operator::Multiply
            && ty.integer().is_some_and(|(bits, _)| bits == 32)
            && values.iter().all(|factor| factor.as_constant().is_none_or(|size| size >= SMALLEST_STRIDE));
        let value = self.operate(operator, [left, right], values, ty, *span);
        if !is_product || !self.on_device() || value.as_constant().is_some() {
            return value;
        }
        self.record(What::Product { value: value.clone(), written: expression }, *span);
        value.with_traits(Traits::NARROW_PRODUCT)
    }

    pub(super) fn operate(
        &mut self,
        operator: Operator,
        written: [&'t Expr; 2],
        values: [Term; 2],
        ty: &Type,
        span: Span,
    ) -> Term {
        let [mut left, mut right] = values;
        if matches!(operator, Operator::Less | Operator::LessOrEqual | Operator::Greater | Operator::GreaterOrEqual) {
            [left, right] = [(left, written[0]), (right, written[1])]
                .map(|(value, side)| marked_if_wide(value, side, Traits::WIDE));
        }
        // In a template, the pointer's type may not be known.
        let is_pointer = written[0].ty.target().is_some() || left.pointee().is_some();
        let is_local = left.pointee().is_some_and(|object| matches!(object.origin(), Origin::Shared | Origin::Private));
        if operator == Operator::Add && is_pointer && !is_local && right.has(Traits::NARROW_PRODUCT) {
            self.record(What::Index(right.clone()), span);
        }
        let stride = |side: &Expr| side.ty.target().map(|element| element.size.unwrap_or(1));
        match (operator, written.map(stride)) {
            (Operator::Subtract, [Some(size), Some(_)]) => {
                return Term::binary(
                    Operator::Divide,
                    Term::binary(operator, left, right),
                    Term::constant(size.into()),
                );
            }
            (Operator::Add | Operator::Subtract, [Some(size), None]) => {
                return Term::binary(operator, left, right.times(size));
            }
            (Operator::Add, [None, Some(size)]) => return Term::binary(operator, right, left.times(size)),
            _ => {}
        }
        let is_integer = |side: &&Expr| side.ty.integer().is_some() || matches!(side.kind, ExprKind::Integer(_));
        let divides = matches!(operator, Operator::Divide | Operator::Remainder);
        if operator == Operator::Remainder || (divides && written.iter().all(is_integer)) {
            self.record(What::Division { divisor: right.clone(), written: written[1] }, span);
        }
        // A negative number that was converted to an unsigned type is subtracted by adding it.
        let is_negative = |side: &Term| {
            side.as_constant().zip(ty.integer()).is_some_and(|(value, (bits, _))| value >> (bits - 1) == 1)
        };
        let may_wrap = matches!(operator, Operator::Add | Operator::Subtract | Operator::Multiply);
        let subtracts = may_wrap && (is_negative(&left) || is_negative(&right));
        let result = Term::binary(operator, left, right);
        match ty.integer() {
            Some((bits, false)) if subtracts && result.as_constant().is_none() => {
                result.with_traits(Traits::SUBTRACTION).wrapped(bits, false)
            }
            Some((bits, is_signed)) if result.as_constant().is_some() || (!is_signed && may_wrap) => {
                result.wrapped(bits, is_signed)
            }
            _ if ty.is_float() && result.as_constant().is_some() => self.unknown(Traits::NONE),
            _ => result,
        }
    }

    pub(super) fn convert(&mut self, operand: &'t Expr, ty: &'t Type, purpose: Purpose) -> Term {
        let value = self.value(operand);
        // `size_t(row()) * width` is the right way to use a 32-bit index.
        let is_product = || {
            operand.product().is_some() || purpose == Purpose::Other && self.unit.returned_product(operand).is_some()
        };
        match (operand.ty.integer(), ty.integer()) {
            (Some((32, _)), Some((64, _))) if is_product() => {
                let exact = self.unwrapped_constant(operand).map_or_else(|| value.clone(), Term::constant);
                let (is_factor, within) = (purpose == Purpose::Factor, &self.unit.functions[self.frame.function]);
                self.record(
                    What::Widening { value: exact, narrow: operand, wide: ty, is_factor, within },
                    operand.span,
                );
            }
            _ => {}
        }
        match (&ty.shape, ty.integer()) {
            (Shape::Bool, _) => value.truth(),
            (Shape::Float, _) if value.as_constant().is_some() => self.unknown(Traits::NONE),
            (_, Some((bits, is_signed))) if operand.ty.integer() != ty.integer() => match operand.ty.integer() {
                // What was loaded has no range until it is given that of its type.
                Some((own @ ..32, is_signed))
                    if own < bits && matches!(value.kind(), Kind::Lookup { .. } | Kind::Unknown) =>
                {
                    value.wrapped(own, is_signed)
                }
                _ if bits < 64 => marked_if_wide(value, operand, Traits::NARROWED).wrapped(bits, is_signed),
                _ => value.wrapped(bits, is_signed),
            },
            _ => value,
        }
    }

    /// What a product of constants would be if nothing overflowed.
    fn unwrapped_constant(&mut self, expression: &'t Expr) -> Option<i128> {
        match &expression.kind {
            ExprKind::Binary(operator @ (Operator::Add | Operator::Multiply), left, right) => {
                let [left, right] =
                    [self.unwrapped_constant(left)?, self.unwrapped_constant(right)?].map(Term::constant);
                Term::binary(*operator, left, right).as_constant()
            }
            ExprKind::Cast { operand, is_implicit: true } => self.unwrapped_constant(operand),
            ExprKind::Integer(_) | ExprKind::Named(..) => self.value(expression).as_constant(),
            ExprKind::Variable(id) if self.bindings.contains_key(id) => self.value(expression).as_constant(),
            _ => None,
        }
    }
}

/// Marks a value that has 64 bits in its own right, and not only by a conversion or for a `sizeof` in it.
fn marked_if_wide(value: Term, written: &Expr, mark: Traits) -> Term {
    let is_wide = written.without_casts().ty.is_wide_integer() && value.as_constant().is_none();
    if is_wide && !value.has(Traits::SIZE_OF) { value.with_traits(mark) } else { value }
}
