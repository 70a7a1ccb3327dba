//! Device code computes in `double` because a literal lacks its `f`.
//!
//! Most GPUs have 32 or 64 times less throughput in double precision than in single.
//!
//! ```cuda
//! out[i] = in[i] * 0.5;
//! ```
//!
//! Write `0.5f`. There is no automatic fix, because the result's last bit may change.

use super::{Issue, Program};
use crate::tree::{Expr, ExprKind, Operator};
use crate::walk::Node;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    program.walk(|function, node| {
        let Node::Expr(Expr { kind, .. }) = node else { return };
        let (operator, left, right) = match kind {
            ExprKind::Binary(operator, left, right)
            | ExprKind::Assign { target: left, operator: Some(operator), value: right, .. } => (operator, left, right),
            _ => return,
        };
        if !function.is_device_only
            || !matches!(operator, Operator::Add | Operator::Subtract | Operator::Multiply | Operator::Divide)
        {
            return;
        }
        for (literal, other) in [(left, right), (right, left)] {
            if matches!(literal.kind, ExprKind::FloatLiteral)
                && literal.ty.name == "double"
                && other.without_implicit_casts().ty.name == "float"
            {
                let name = program.unit.sources.quote(literal.span, "a literal");
                issues.push(
                    Issue::new(literal.span, format!("{name} makes this `float` operation a `double` one"))
                        .note("add the suffix `f`"),
                );
            }
        }
    });
}
