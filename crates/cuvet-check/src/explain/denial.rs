//! Kernels that follow a pointer to memory which is there, and which their GPU may not reach.

use cuvet_device::memory::Denial;
use cuvet_engine::{AccessKind, Fault, FaultKind};
use cuvet_ir::Space;
use cuvet_report::{Finding, Rule};

use crate::job::Job;
use crate::variants::LoweredKernel;

/// `None` for any other fault.
pub(super) fn denial(job: Job, code: &LoweredKernel, Fault { kind, site }: &Fault) -> Option<Finding> {
    let &FaultKind::OutOfBounds { access, space: Space::Global, address, .. } = kind else { return None };
    let (denial, allocation) = job.launch.memory.denial(address, access != AccessKind::Load)?;
    let (ours, theirs, verb) = (job.launch.memory.device(), allocation.device(), super::failure::verb(access));
    let of_peer = format!("runs on GPU {ours} and {verb} memory of GPU {theirs}");
    let (rule, what, help) = match denial {
        Denial::NoPeerAccess => (
            Rule::PeerAccess,
            format!("{of_peer}, with no peer access to it"),
            format!(
                "call cudaDeviceEnablePeerAccess({theirs}, 0) while GPU {ours} is current, or cudaSetDevice({theirs}) before the launch"
            ),
        ),
        Denial::NoPoolAccess => (
            Rule::PeerAccess,
            format!("{of_peer}, whose pool gives it no access"),
            format!("name GPU {ours} in cudaMemPoolSetAccess or in the graph's node; peer access does not cover pools"),
        ),
        Denial::NoAccess => (
            Rule::MemoryProtection,
            format!("{verb} a mapping to which GPU {ours} has been given no access"),
            Rule::MemoryProtection.advice().into(),
        ),
        Denial::ReadOnly => (
            Rule::MemoryProtection,
            format!("{verb} memory that GPU {ours} may only read"),
            "give it CU_MEM_ACCESS_FLAGS_PROT_READWRITE, or write elsewhere".into(),
        ),
        Denial::FreedByExporter => (
            Rule::UseAfterFree,
            "uses memory that the process which exported it has freed".into(),
            "free exported memory only after every other process has closed it".into(),
        ),
    };
    let mut finding = rule.error(format!("{} {what}", job.name()));
    finding.locations = job.variants.locations(code, site);
    finding.notes.push(job.who(site.thread));
    job.shadow.know(&allocation);
    finding.notes.extend(job.shadow.whereabouts(address));
    finding.notes.push(super::failure::instruction(code, site.stack[0]));
    let made = if allocation.is_alias() { "mapped here".into() } else { format!("allocated here, on GPU {theirs}") };
    let finding = finding
        .at(job.launch_location().map(|location| location.with_label(format!("launched here, on GPU {ours}"))))
        .at(job.shadow.allocated_at(&allocation).map(|location| location.with_label(&made)))
        .at(job.shadow.freed_by_exporter_at(&allocation).map(|location| location.with_label("freed here")));
    Some(finding.with_note(format!("help: {help}")))
}
