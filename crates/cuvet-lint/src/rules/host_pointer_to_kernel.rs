//! A kernel is given a pointer to pageable host memory: a variable, `malloc`, `new` or a `std::vector`.
//!
//! On most systems the kernel faults with an illegal address. Pinned, registered and managed memory are fine. The
//! pointer is followed through helpers, fields and containers, and into a structure or a lambda that is passed by value.
//!
//! ```cuda
//! std::vector<float> weights(4);
//! weigh<<<blocks, 256>>>(samples, weights.data(), n);
//! ```
//!
//! Copy the data to memory from `cudaMalloc`, or use `cudaMallocManaged`. If the program only runs on systems with
//! HMM or ATS, where a GPU can read pageable memory, ignore this rule.

use super::{Issue, Program};
use crate::flow::{Kind, Term};
use crate::tree::{ExprKind, Function};

const ADVICE: &str = "copy the data to device memory, or allocate it with `cudaMallocManaged`";

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (event, launch) in program.host_runs().flat_map(|run| run.launches()) {
        let kernel = launch.kernel.map(|id| &program.unit.functions[id]);
        for (name, pointer) in &launch.captured {
            if let Some(object) = pointer.pointee().filter(|object| object.origin().is_pageable()) {
                let message =
                    format!("a lambda captures `{name}`, a pointer to host memory, which the kernel cannot reach");
                let advice = if name == "this" { "capture `*this`, or copies of the members" } else { ADVICE };
                issues.push(Issue::at(event, message).about(object).note(advice));
            }
        }
        for (index, argument) in launch.arguments.iter().enumerate() {
            let is_reference =
                kernel.and_then(|kernel| kernel.parameter_types.get(index)).is_some_and(|ty| ty.is_reference());
            if is_reference || kernel.is_some_and(|kernel| ignores(kernel, index)) || argument.written.ty.is_closure() {
                continue;
            }
            // A structure may carry a host pointer along for the host's own use.
            let is_used = |field: &&Term| {
                let id = field.pointee().map(|object| object.id);
                let mut accesses = launch.run.into_iter().flat_map(|run| program.runs[run].accesses());
                accesses.any(|(_, access)| access.address.pointee().map(|object| object.id) == id)
            };
            let (pointers, verb) = match argument.value.kind() {
                Kind::Record(fields, _) => (fields.iter().map(|(_, field)| field).filter(is_used).collect(), "holds"),
                _ => (vec![&argument.value], "is"),
            };
            if let Some(object) =
                pointers.into_iter().filter_map(Term::pointee).find(|object| object.origin().is_pageable())
            {
                let name = program.unit.sources.quote(argument.written.span, &format!("argument {}", index + 1));
                let issue =
                    Issue::at(event, format!("{name} {verb} a pointer to host memory, which the kernel cannot reach"));
                let issue = issue.related(argument.written.span, "passed here").about(object);
                issues.push(issue.note(ADVICE));
            }
        }
    }
}

fn ignores(kernel: &Function, index: usize) -> bool {
    let (Some(body), Some(parameter)) = (&kernel.body, kernel.parameters.get(index)) else { return false };
    !body.has(|part| match &part.kind {
        ExprKind::Variable(id) => id == parameter,
        ExprKind::Closure { used, .. } => used.contains(parameter),
        _ => false,
    })
}
