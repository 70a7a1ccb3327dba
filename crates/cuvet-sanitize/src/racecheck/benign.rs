//! Which conflicting accesses do no harm though nothing orders them.
//!
//! The memory model allows only atomics whose scopes include each other. The rest are idioms that CUDA programs rely on,
//! and that compilers and GPUs honour. `docs/explanation/races.md` lists them.

use cuvet_ir::{Order, Scope};

use super::history::{Kind, Touch};
use crate::roles::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tolerance {
    /// Between threads that share this scope.
    Within(Scope),
    /// No value is torn or stale, but the result depends on the order.
    CheckThenAct,
    None,
}

/// Each access comes with whether it is a write that several threads make alike.
pub(super) fn tolerance(a: (&Touch, bool), b: (&Touch, bool)) -> Tolerance {
    if let Some(tolerance) = of_read(a.0, b).or_else(|| of_read(b.0, a)) {
        return tolerance;
    }
    let (a, b) = (a.0, b.0);
    let reach = |touch: &Touch| touch.order.scope().or((touch.order == Order::Volatile).then_some(Scope::System));
    match reach(a).zip(reach(b)) {
        _ if a.stores_the_same(b) => Tolerance::Within(Scope::System),
        // Two `volatile` accesses are strong too, but programs use those for data that needs a barrier.
        Some(scopes) if a.order.scope().or(b.order.scope()).is_some() => Tolerance::Within(scopes.0.min(scopes.1)),
        _ => Tolerance::None,
    }
}

fn of_read(read: &Touch, (write, is_repeated): (&Touch, bool)) -> Option<Tolerance> {
    let Kind::Read { role, sure_of } = read.kind else { return None };
    let is_atomic = write.order.scope().is_some();
    match role {
        Role::Spin | Role::Peek => Some(Tolerance::Within(Scope::System)),
        Role::PreAtomic if is_atomic => Some(Tolerance::Within(Scope::System)),
        Role::Check if is_atomic => Some(Tolerance::CheckThenAct),
        Role::Check if read.order == Order::Volatile => Some(Tolerance::Within(Scope::System)),
        _ => (is_repeated && read.gets(sure_of, write)).then_some(Tolerance::Within(Scope::System)),
    }
}
