//! The status that a CUDA function returns is thrown away.
//!
//! A failed allocation or copy leaves the program running on stale data, and the error shows up far from its cause,
//! if at all. The rule covers the runtime, the driver, NVIDIA's libraries, your own functions that return their
//! statuses, and a status that is stored and then overwritten or never read.
//!
//! ```cuda
//! cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice);
//! ```
//!
//! Test the status. To drop one on purpose, write `(void)cudaFree(device);`.

use rustc_hash::FxHashMap;

use super::{Issue, Program};
use crate::tree::{Expr, ExprKind, Stmt, Storage, Unit, VariableId};
use crate::walk::Node;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    let unit = program.unit;
    // Each mention of a variable counts as a read, less those that are the target of an assignment.
    let (mut reads, mut stores) = (FxHashMap::<VariableId, i32>::default(), Vec::new());
    program.walk(|_, node| match node {
        Node::Expr(Expr { kind: ExprKind::Variable(id), .. }) => *reads.entry(*id).or_default() += 1,
        Node::Expr(_) => {}
        Node::Stmt(statement) => {
            if let Some((id, value)) = stored_status(unit, statement) {
                *reads.entry(id).or_default() -= i32::from(matches!(statement, Stmt::Expr(_)));
                stores.push((id, value));
            }
            match statement {
                Stmt::Expr(expression) => discarded(unit, expression, issues),
                Stmt::Block(statements) => overwritten(unit, statements, issues),
                _ => {}
            }
        }
    });
    for (id, value) in stores.into_iter().filter(|(id, _)| reads[id] == 0) {
        let variable = &unit.variables[id].name;
        issues.extend(
            status_of(unit, value).map(|status| {
                Issue::new(value.span, format!("{status} is stored in `{variable}`, which is never read"))
            }),
        );
    }
}

/// Names the status, if the expression is a call that returns one which nothing has looked at.
fn status_of(unit: &Unit, expression: &Expr) -> Option<String> {
    let ExprKind::Call(call) = &expression.kind else { return None };
    let callee = call.callee.map(|id| &unit.functions[id]);
    let status = expression.ty.is_status() || callee.is_some_and(|callee| callee.result.is_status());
    // A function that is given a status is the checker, even if it hands the status back.
    let checks = call.arguments.iter().any(|argument| argument.ty.is_status());
    (status && !checks).then(|| callee.map_or("the status".into(), |callee| format!("the status of `{}`", callee.name)))
}

fn discarded(unit: &Unit, expression: &Expr, issues: &mut Vec<Issue>) {
    match &expression.kind {
        ExprKind::Conditional(parts) => parts[1..].iter().for_each(|part| discarded(unit, part, issues)),
        ExprKind::Sequence(before, value) if before.len() == 1 => discarded(unit, value, issues),
        _ => issues.extend(status_of(unit, expression).map(|status| {
            Issue::new(expression.span, format!("{status} is discarded"))
                .note("test it, or cast it to `void` if a failure does not matter")
        })),
    }
}

fn stored_status<'t>(unit: &Unit, statement: &'t Stmt) -> Option<(VariableId, &'t Expr)> {
    let (id, value) = match statement {
        Stmt::Declare(id, Some(value)) => (*id, value),
        Stmt::Expr(Expr { kind: ExprKind::Assign { target, operator: None, value, .. }, .. }) => {
            let ExprKind::Variable(id) = target.kind else { return None };
            (id, &**value)
        }
        _ => return None,
    };
    let variable = &unit.variables[id];
    (variable.storage == Storage::Local && variable.ty.is_status()).then_some((id, value))
}

fn overwritten(unit: &Unit, statements: &[Stmt], issues: &mut Vec<Issue>) {
    for (index, statement) in statements.iter().enumerate() {
        let Some((id, value)) = stored_status(unit, statement) else { continue };
        let Some(status) = status_of(unit, value) else { continue };
        for later in &statements[index + 1..] {
            let (mut mentions, mut may_read) = (0, false);
            later.walk(&mut |node| match node {
                Node::Expr(Expr { kind: ExprKind::Variable(other), .. }) if *other == id => mentions += 1,
                Node::Expr(Expr { kind: ExprKind::Call(call), .. }) => {
                    may_read |= call.object.as_ref().is_some_and(|object| object.ty.name.contains("lambda at"));
                }
                Node::Stmt(Stmt::Break | Stmt::Continue | Stmt::Goto(_)) => may_read = true,
                _ => {}
            });
            if let Some((_, next)) =
                stored_status(unit, later).filter(|(other, _)| *other == id && mentions == 1 && !may_read)
            {
                let issue = Issue::new(value.span, format!("{status} is overwritten before it is read"));
                issues.push(issue.related(next.span, "overwritten here"));
            }
            if mentions > 0 || may_read {
                break;
            }
        }
    }
}
