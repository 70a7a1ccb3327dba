//! The direction of a copy contradicts the memory that its pointers lead to.
//!
//! Either the kind is wrong or the two pointers are swapped. The call fails, or copies the other way than was meant.
//! Managed and pinned memory may stand for device memory.
//!
//! ```cuda
//! cudaMemcpy(host, device, bytes, cudaMemcpyHostToDevice);
//! ```
//!
//! The target comes first, then the source. There is no automatic fix, because only you know which of the two
//! mistakes it is.

use super::api::{as_copy, origin};
use super::{Issue, Program};
use crate::flow::Origin;

/// By the value of `cudaMemcpyKind`, in which 2 means from the device and 1 to it.
const KINDS: [&str; 4] = ["HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice"];

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (event, name, arguments) in program.host_runs().flat_map(|run| run.library_calls()) {
        let Some(copy) = as_copy(name, arguments) else { continue };
        let Some(kind @ 0..4) = copy.kind.value.as_constant().map(|kind| kind as usize) else { continue };
        let ends = [(copy.target, "target", 1), (copy.source, "source", 2)];
        let wrong = ends.into_iter().filter_map(|(end, role, bit)| {
            let (origin, claims_device) = (end.map_or(Origin::Device, origin), kind & bit != 0);
            let is_wrong = if claims_device { origin.is_pageable() } else { origin == Origin::Device };
            is_wrong.then(|| (format!("its {role} is {} memory", if claims_device { "host" } else { "device" }), bit))
        });
        let (facts, bits): (Vec<String>, Vec<usize>) = wrong.unzip();
        if facts.is_empty() {
            continue;
        }
        let issue = Issue::at(event, format!("the copy says `cudaMemcpy{}`, but {}", KINDS[kind], facts.join(" and ")));
        let objects = [copy.target, copy.source].into_iter().flatten().filter_map(|end| end.value.pointee());
        let issue =
            objects.fold(issue.related(copy.kind.written.span, "the direction"), |issue, object| issue.about(object));
        let swap = if bits.len() == 2 && matches!(kind, 1 | 2) { ", or swap the pointers" } else { "" };
        issues.push(issue.note(format!("use `cudaMemcpy{}`{swap}", KINDS[kind ^ bits.iter().sum::<usize>()])));
    }
}
