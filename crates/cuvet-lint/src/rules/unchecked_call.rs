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
//! Test the status, or cast it to `void` to drop it on purpose. A function gets one warning for all its calls.
//!
//! These are left alone: clean-up such as `cudaFree` and `cudaStreamDestroy`; hints such as `cudaMemPrefetchAsync`; a
//! call after which the code tests `cudaGetLastError()` before its next launch; and a bare `cudaGetLastError();` that
//! clears an error which the code has just tested.

use rustc_hash::FxHashMap;

use super::statuses::{checked_as_last_error, clearing_calls, is_variable, status_of};
use super::{Issue, Program};
use crate::tree::{Expr, ExprKind, Stmt, Storage, Unit, VariableId};
use crate::walk::Node;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    let unit = program.unit;
    // Each mention of a variable counts as a read, less those that are the target of an assignment.
    let (mut reads, mut stores) = (FxHashMap::<VariableId, i32>::default(), Vec::new());
    let (mut excused, mut stores_at_the_end) = (Vec::new(), Vec::new());
    program.walk(|function, node| match node {
        Node::Expr(Expr { kind: ExprKind::Variable(id), .. }) => *reads.entry(*id).or_default() += 1,
        Node::Expr(_) => {}
        Node::Stmt(statement) => {
            if let Some((id, value)) = stored_status(unit, statement) {
                *reads.entry(id).or_default() -= i32::from(matches!(statement, Stmt::Expr(_)));
                stores.push((id, value));
            }
            match statement {
                Stmt::If { condition, then, otherwise } if condition.has(|part| part.ty.is_status()) => {
                    excused.extend([then].into_iter().chain(otherwise).flat_map(|branch| clearing_calls(unit, branch)));
                }
                Stmt::Expr(expression) if !excused.contains(&expression.span) => discarded(unit, expression, issues),
                Stmt::Block(statements) => {
                    excused.extend(checked_as_last_error(unit, statements));
                    overwritten(unit, statements, issues);
                    if let Some(Stmt::Block(parts)) = &function.body
                        && parts.last().is_some_and(|body| std::ptr::eq(body, statement))
                    {
                        stores_at_the_end.extend(never_read_again(unit, statement, statements));
                    }
                }
                _ => {}
            }
        }
    });
    let unread = stores.into_iter().filter(|(id, _)| reads[id] == 0).chain(stores_at_the_end);
    for (id, value) in unread.filter(|(id, _)| !unit.variables[*id].may_be_unused) {
        let variable = &unit.variables[id].name;
        issues.extend(status_of(unit, value).map(|status| {
            Issue::new(value.span, format!("{status} is stored in `{variable}`, which is never read")).folded()
        }));
    }
}

/// The stores among the statements of a function's body after which nothing mentions their variable.
fn never_read_again<'t>(unit: &Unit, body: &Stmt, statements: &'t [Stmt]) -> Vec<(VariableId, &'t Expr)> {
    let mut jumps = false;
    body.walk(&mut |node| jumps |= matches!(node, Node::Stmt(Stmt::Goto(_))));
    let is_shared = |id| {
        body.has(|part| match &part.kind {
            ExprKind::AddressOf(operand) => is_variable(operand, id),
            ExprKind::Closure { used, .. } => used.contains(&id),
            ExprKind::Call(call) if call.constructs => call.arguments.iter().any(|given| is_variable(given, id)),
            _ => false,
        })
    };
    let last_store = |(index, statement)| {
        let (id, value) = stored_status(unit, statement).filter(|_| !jumps)?;
        let is_read = statements[index + 1..].iter().any(|later: &Stmt| later.has(|part| is_variable(part, id)));
        (!is_read && !is_shared(id)).then_some((id, value))
    };
    statements.iter().enumerate().filter_map(last_store).collect()
}

fn discarded(unit: &Unit, expression: &Expr, issues: &mut Vec<Issue>) {
    match &expression.kind {
        ExprKind::Conditional(parts) => parts[1..].iter().for_each(|part| discarded(unit, part, issues)),
        ExprKind::Sequence(before, value) if before.len() == 1 => discarded(unit, value, issues),
        _ => issues.extend(status_of(unit, expression).map(|status| {
            Issue::new(expression.span, format!("{status} is discarded"))
                .note("test it, or cast it to `void` if a failure does not matter")
                .folded()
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
    let (variable, value) = (&unit.variables[id], value.without_implicit_casts());
    let holds_status = variable.ty.is_status() || variable.ty.integer().is_some() && value.ty.is_status();
    (variable.storage == Storage::Local && holds_status).then_some((id, value))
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
                    may_read |= call.object.as_ref().is_some_and(|object| object.ty.is_closure());
                }
                Node::Stmt(Stmt::Break | Stmt::Continue | Stmt::Goto(_)) => may_read = true,
                _ => {}
            });
            if let Some((_, next)) =
                stored_status(unit, later).filter(|(other, _)| *other == id && mentions == 1 && !may_read)
            {
                let issue = Issue::new(value.span, format!("{status} is overwritten before it is read"));
                issues.push(issue.related(next.span, "overwritten here").folded());
            }
            if mentions > 0 || may_read {
                break;
            }
        }
    }
}
