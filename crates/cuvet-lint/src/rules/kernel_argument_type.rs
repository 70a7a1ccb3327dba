//! A kernel's parameter has a type that does not survive the way to the device.
//!
//! A launch copies the bytes of its arguments. A reference then still points into the host's stack, a virtual table
//! is the host's, and the copy of an object that frees its memory in its destructor frees it as the launch returns.
//!
//! ```cuda
//! __global__ void step(const Settings &settings);
//! ```
//!
//! Pass plain values and device pointers. Give an owning class a small view that kernels take.

use super::{Issue, Program};
use crate::tree::CopyHazard;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (id, kernel) in program.unit.functions.iter().enumerate().filter(|(_, function)| function.is_kernel) {
        for (index, parameter) in kernel.parameters.iter().map(|&id| &program.unit.variables[id]).enumerate() {
            let is_given_host_object = || {
                let launches =
                    program.host_runs().flat_map(|run| run.launches()).filter(|(_, launch)| launch.kernel == Some(id));
                launches
                    .filter_map(|(_, launch)| launch.arguments.get(index)?.value.pointee())
                    .any(|object| object.origin().is_pageable())
            };
            let fault = match parameter.copy_hazard {
                Some(CopyHazard::VirtualFunctions) => "has virtual functions, whose table is the host's",
                Some(CopyHazard::OwnsMemory) => "owns memory, which a copy of its bytes cannot share",
                None if parameter.ty.is_reference() && is_given_host_object() => {
                    "is a reference to an object in host memory"
                }
                None => continue,
            };
            issues.push(Issue::new(
                parameter.span,
                format!("the parameter `{}` of the kernel `{}` {fault}", parameter.name, kernel.name),
            ));
        }
    }
}
