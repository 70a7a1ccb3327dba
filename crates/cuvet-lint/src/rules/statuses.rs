//! Which calls return a status that has to be looked at, and which code looks at it.

use crate::source::Span;
use crate::tree::{Call, Expr, ExprKind, Function, Stmt, Unit, VariableId};
use crate::walk::Node;

/// In the name of a function that gives a resource back. A program can do nothing about its failure.
const CLEAN_UP: &[&str] = &[
    "Free",
    "Destroy",
    "Unregister",
    "Unbind",
    "Unload",
    "Close",
    "Release",
    "DeviceReset",
    "ThreadExit",
    "Shutdown",
    "Finalize",
];
/// In the name of a function whose failure changes no result.
const HINTS: &[&str] = &["Profiler", "CacheConfig", "SharedMemConfig", "MemAdvise", "MemPrefetch"];
/// How many calls deep a helper is searched for a launch or a check.
const DEEPEST_HELPER: u32 = 3;

/// Names the status, if the expression is a call that returns one which nothing has looked at.
pub(super) fn status_of(unit: &Unit, expression: &Expr) -> Option<String> {
    let ExprKind::Call(call) = &expression.kind else { return None };
    let callee = call.callee.map(|id| &unit.functions[id]);
    let status = expression.ty.is_status() || callee.is_some_and(|callee| callee.result.is_status());
    // A function that is given a status is the checker, even if it hands the status back.
    let checks = call.arguments.iter().any(|argument| argument.ty.is_status())
        || status && callee.is_some_and(|callee| stops_on_failure(unit, callee));
    let is_harmless = callee.is_some_and(|callee| {
        let is_library = callee.is_toolchains || callee.body.is_none();
        is_library && CLEAN_UP.iter().chain(HINTS).any(|word| callee.name.contains(word))
    });
    (status && !checks && !is_harmless)
        .then(|| callee.map_or("the status".into(), |callee| format!("the status of `{}`", callee.name)))
}

/// Whether a helper returns only a variable that it has tested, and ends the program or throws if that is a failure.
fn stops_on_failure(unit: &Unit, helper: &Function) -> bool {
    let stops = |part: &Expr| match &part.kind {
        ExprKind::Call(call) => call.callee.is_some_and(|id| unit.functions[id].never_returns),
        other => matches!(other, ExprKind::Throw),
    };
    let (mut tests, mut results) = (Vec::new(), Vec::new());
    helper.body.iter().for_each(|body| {
        body.walk(&mut |node| match node {
            Node::Stmt(Stmt::If { condition, then, .. }) if then.has(stops) => tests.push(condition),
            Node::Stmt(Stmt::Return(Some(result))) => results.push(result),
            _ => {}
        });
    });
    let is_tested = |result: &&Expr| matches!(result.kind, ExprKind::Variable(id) if tests.iter().any(|test| test.has(|part| is_variable(part, id))));
    !results.is_empty() && results.iter().all(is_tested)
}

pub(super) fn is_variable(expression: &Expr, id: VariableId) -> bool {
    matches!(expression.kind, ExprKind::Variable(other) if other == id)
}

/// The calls that fetch the last error in a branch that launches nothing.
pub(super) fn clearing_calls(unit: &Unit, branch: &Stmt) -> Vec<Span> {
    let (mut calls, mut launches) = (Vec::new(), false);
    branch.walk(&mut |node| {
        let Node::Expr(Expr { kind: ExprKind::Call(call), span, .. }) = node else { return };
        launches |= call.configuration.is_some();
        calls.extend(call.callee.filter(|&id| unit.functions[id].fetches_last_error()).map(|_| *span));
    });
    if launches { Vec::new() } else { calls }
}

/// The calls among these statements whose failure a later statement fetches as the last error, with no launch between.
pub(super) fn checked_as_last_error(unit: &Unit, statements: &[Stmt]) -> Vec<Span> {
    let is_runtimes = |call: &Call| {
        let callee = call.callee.map(|id| &unit.functions[id]);
        callee.is_some_and(|callee| {
            callee.is_toolchains && callee.name.starts_with("cuda") && !callee.fetches_last_error()
        })
    };
    let (mut checked, mut waiting) = (Vec::new(), Vec::new());
    for statement in statements {
        match statement {
            Stmt::Expr(Expr { kind: ExprKind::Call(call), span, .. }) if is_runtimes(call) => waiting.push(*span),
            _ if waiting.is_empty() => {}
            _ if reaches(unit, statement, DEEPEST_HELPER, &|call| call.configuration.is_some()) => waiting.clear(),
            Stmt::Expr(Expr { kind: ExprKind::Call(call), .. }) if fetches(unit, call) => waiting.clear(),
            _ if reaches(unit, statement, DEEPEST_HELPER, &|call| fetches(unit, call)) => checked.append(&mut waiting),
            _ => {}
        }
    }
    checked
}

fn fetches(unit: &Unit, call: &Call) -> bool {
    call.callee.is_some_and(|id| unit.functions[id].fetches_last_error())
}

/// Whether the code, or a helper of it, makes such a call.
fn reaches(unit: &Unit, code: &Stmt, depth: u32, test: &dyn Fn(&Call) -> bool) -> bool {
    code.has(|part| {
        let ExprKind::Call(call) = &part.kind else { return false };
        let helper = call.callee.filter(|_| depth > 0).and_then(|id| unit.functions[id].body.as_ref());
        test(call) || helper.is_some_and(|body| reaches(unit, body, depth - 1, test))
    })
}
