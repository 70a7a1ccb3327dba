//! Launches that fail, and launches that cuvet could not finish.

use cuvet_device::Resource;
use cuvet_engine::{AccessKind, CodePoint, Failure, Fault, FaultKind, Unfinished, WaitKind, Waiter};
use cuvet_ir::{Op, Space};
use cuvet_report::{Finding, Gap, Limit, Reason, Rule};

use super::{asynchronous, count};
use crate::job::Job;
use crate::variants::LoweredKernel;

/// As the user's own error.
pub(crate) fn failure(job: Job, code: &LoweredKernel, failure: &Failure) -> Finding {
    if let Failure::Fault(fault) = failure
        && let Some(finding) = super::denial::denial(job, code, fault)
    {
        return finding;
    }
    let rule = rule(job, failure);
    let what = match rule {
        Rule::UseAfterFree => "uses memory that was freed".into(),
        Rule::HostPointerToKernel => "follows a pointer to the host's own memory".into(),
        _ => what_happens(failure),
    };
    let mut finding = rule.error(format!("{} {what}", job.name()));
    match failure {
        Failure::Fault(Fault { kind, site }) => {
            finding.locations = job.variants.locations(code, site);
            finding.notes.push(job.who(site.thread));
            finding.notes.extend(whereabouts(job, kind));
            if matches!(code.kernel.instr(site.stack[0]).op, Op::Bulk(copy) if copy.has_tensor_map())
                && rule == Rule::OutOfBounds
            {
                finding.notes.push("the tensor map's sizes and strides reach past its allocation".into());
            }
            finding.notes.push(instruction(code, site.stack[0]));
        }
        Failure::Deadlock(waiters) => add_waiters(&mut finding, job, code, waiters),
    }
    if finding.locations.is_empty() || matches!(rule, Rule::UseAfterFree | Rule::HostPointerToKernel) {
        finding = finding.at(job.launch_location().map(|location| location.with_label("launched here")));
    }
    rule.advise(finding)
}

pub(crate) fn instruction(code: &LoweredKernel, point: CodePoint) -> String {
    format!("{}  {}", if code.variant.is_sass() { "SASS" } else { "PTX " }, code.kernel.origin(point).text)
}

fn rule(job: Job, failure: &Failure) -> Rule {
    let Failure::Fault(fault) = failure else { return Rule::Deadlock };
    match fault.kind {
        FaultKind::OutOfBounds { space: Space::Shared, .. } => Rule::SharedOutOfBounds,
        FaultKind::OutOfBounds { space: Space::Local, .. } => Rule::LocalOutOfBounds,
        FaultKind::OutOfBounds { address, .. } => job.shadow.diagnose(address),
        FaultKind::NoSuchTexture(_) | FaultKind::OutsideSurface => Rule::OutOfBounds,
        FaultKind::Misaligned { .. } => Rule::Misaligned,
        FaultKind::IllegalCopy(_) => Rule::InvalidBulkCopy,
        FaultKind::PartialWarpgroup => Rule::WarpMask,
        FaultKind::InvalidFree(_) => Rule::InvalidFree,
        FaultKind::Assert { .. } => Rule::DeviceAssert,
        FaultKind::StackOverflow => Rule::StackOverflow,
        FaultKind::WrongSpace { .. } | FaultKind::BadTarget(_) | FaultKind::BadBarrier(_) | FaultKind::Trap => {
            Rule::Trap
        }
    }
}

pub(super) fn verb(access: AccessKind) -> &'static str {
    match access {
        AccessKind::Load => "reads",
        AccessKind::Store => "writes",
        AccessKind::Atomic => "updates",
    }
}

/// A predicate whose subject is the kernel.
pub(crate) fn what_happens(failure: &Failure) -> String {
    let Failure::Fault(fault) = failure else { return "can never finish".into() };
    let memory = |space| match space {
        Space::Shared => "shared memory",
        Space::Local => "local memory",
        Space::Param => "its parameters",
        Space::Constant | Space::Table(_) => "constant memory",
        Space::Global | Space::Generic => "global memory",
    };
    match &fault.kind {
        &FaultKind::OutOfBounds { access, space, bytes, .. } => {
            format!("{} {} of {} out of bounds", verb(access), count(bytes.into(), "byte"), memory(space))
        }
        &FaultKind::Misaligned { access, space, bytes, .. } => {
            format!("{} {bytes} bytes of {} at an address that is no multiple of {bytes}", verb(access), memory(space))
        }
        &FaultKind::WrongSpace { access: AccessKind::Atomic, space } => {
            format!("does an atomic operation on {}", memory(space))
        }
        &FaultKind::WrongSpace { access, space } => format!("{} {}", verb(access), memory(space)),
        FaultKind::StackOverflow => "overflows its stack".into(),
        FaultKind::BadTarget(target) => format!("jumps to {target:#x}, which is not code"),
        FaultKind::BadBarrier(barrier) => format!("uses barrier {barrier}, and a block has only 16"),
        FaultKind::InvalidFree(_) => "frees memory that device code's malloc did not give it".into(),
        &FaultKind::IllegalCopy(why) => asynchronous::illegal_copy(why),
        FaultKind::PartialWarpgroup => "runs a wgmma in a warp that lacks some of its 32 threads".into(),
        FaultKind::Trap => "traps".into(),
        FaultKind::NoSuchTexture(handle) => format!("uses {handle:#x}, which is no texture or surface object"),
        FaultKind::OutsideSurface => "accesses a surface out of bounds".into(),
        FaultKind::Assert { condition, .. } => format!("fails the assertion `{condition}`"),
    }
}

fn whereabouts(job: Job, kind: &FaultKind) -> Option<String> {
    let (&FaultKind::OutOfBounds { space, address, .. } | &FaultKind::Misaligned { space, address, .. }) = kind else {
        return None;
    };
    // The shadow hears of variables only once they have been touched.
    job.launch.memory.nearest(address).iter().for_each(|near| job.shadow.know(near));
    job.shadow
        .whereabouts(address)
        .filter(|_| space == Space::Global)
        .or_else(|| Some(format!("the address is {address:#x}")))
}

fn add_waiters(finding: &mut Finding, job: Job, code: &LoweredKernel, waiters: &[Waiter]) {
    let unstarted = waiters.iter().find(|waiter| waiter.kind == WaitKind::Room);
    for waiter in waiters.iter().take(job.limits().shown_waiters as usize) {
        let what = match waiter.kind {
            WaitKind::Room => continue,
            WaitKind::Spinning if unstarted.is_some() => "for memory that no resident block writes".into(),
            WaitKind::Barrier(barrier) => format!("at barrier {barrier}"),
            WaitKind::ClusterBarrier => "at the cluster's barrier".into(),
            WaitKind::Warpgroup => "at a wgmma, for the other warps of the warpgroup".into(),
            WaitKind::Mbarrier { address, .. } => format!("on {}", asynchronous::mbarrier(code, address)),
            WaitKind::Warp(mask) => format!("for the lanes of mask {mask:#010x}"),
            WaitKind::Convergence => "for the rest of the warp".into(),
            WaitKind::Spinning => "for memory that nothing writes".into(),
        };
        let waiting = format!("{} waiting {what}", count(waiter.threads, "thread"));
        let mut locations = job.variants.locations(code, &waiter.site).into_iter();
        finding.locations.extend(locations.next().map(|location| location.with_label(&waiting)));
        // A wait for an mbarrier is nearly always in a small function, and only its caller says which wait it is.
        finding.locations.extend(locations.filter(|_| matches!(waiter.kind, WaitKind::Mbarrier { .. })));
        finding.notes.push(format!("{waiting}, the first being {}", job.who(waiter.site.thread)));
        if let WaitKind::Mbarrier { word, .. } = waiter.kind {
            finding.notes.push(asynchronous::missing(word));
        }
    }
    if let Some(unstarted) = unstarted {
        let (blocks, grid) = (unstarted.threads / job.launch.block.count(), job.launch.grid.count());
        let label = format!("{blocks} of its {grid} blocks cannot start until others have ended");
        finding.locations.extend(job.launch_location().map(|location| location.with_label(&label)));
        finding.notes.extend([label].into_iter().chain(residency(job)));
        finding.notes.push(
            "a grid whose blocks wait for each other must be sized with cudaOccupancyMaxActiveBlocksPerMultiprocessor"
                .into(),
        );
    }
}

/// How many blocks fit at once, and why no more.
fn residency(job: Job) -> Option<String> {
    let (gpu, residency, launch) = (job.gpu()?, job.residency()?, job.launch);
    let threads = launch.block.count();
    let why = match residency.limited_by {
        Resource::Blocks => "the most that one can hold".into(),
        Resource::Threads => {
            format!("limited by threads ({threads} a block, of {})", gpu.warps_per_multiprocessor * 32)
        }
        Resource::Registers => format!(
            "limited by registers ({} for each of {threads} threads, of {})",
            launch.facts().registers,
            gpu.registers_per_multiprocessor
        ),
        Resource::SharedMemory(bytes) => {
            format!("limited by shared memory ({bytes} bytes a block, of {})", gpu.shared_per_multiprocessor)
        }
    };
    let (blocks, each, multiprocessors) = (residency.blocks, residency.per_multiprocessor, gpu.multiprocessors);
    Some(format!("{blocks} blocks fit at once: {each} on each of {multiprocessors} multiprocessors, {why}"))
}

/// `what` is such as "the SASS".
pub(crate) fn unfinished(job: Job, code: &LoweredKernel, what: &str, reason: &Unfinished) -> Gap {
    let site = match reason {
        Unfinished::Unsupported { site, .. } => Some(site),
        Unfinished::Stalled(waiters) => waiters
            .iter()
            .find(|waiter| matches!(waiter.kind, WaitKind::Spinning | WaitKind::Mbarrier { .. }))
            .map(|waiter| &waiter.site),
        _ => None,
    };
    let location = site.and_then(|site| job.variants.locations(code, site).into_iter().next());
    Gap::new(reason_of(reason), format!("{what} of {}", job.name()), in_users_terms(&reason.to_string()))
        .at(location.or_else(|| job.launch_location()))
}

/// Spells the symbols that a message quotes as the source does, and names the feature that they belong to.
fn in_users_terms(message: &str) -> String {
    let spelled = |quoted: &str| match quoted.strip_prefix("__cudaCDP2") {
        Some(call) => format!("cuda{call}"),
        None if quoted.starts_with("_Z") => cuvet_debuginfo::short_name(quoted),
        None => quoted.into(),
    };
    let feature = message.split('`').find_map(|quoted| match quoted {
        "%current_graph_exec" | "cudaGraphLaunch" => Some(" (launching a graph from device code)"),
        _ if quoted.starts_with("cudaGraphKernelNode") => Some(" (updating a graph from device code)"),
        _ if quoted.starts_with("cudaCG") => Some(" (cooperative groups)"),
        _ if cuvet_ir::is_device_runtime(quoted) => Some(" (dynamic parallelism)"),
        _ => None,
    });
    message.split('`').map(spelled).collect::<Vec<_>>().join("`") + feature.unwrap_or_default()
}

fn reason_of(unfinished: &Unfinished) -> Reason {
    match unfinished {
        Unfinished::Unsupported { .. } => Reason::Unsupported,
        Unfinished::StepLimit => Reason::Limit(Limit::ReplayFactor),
        Unfinished::Abandoned => Reason::NotRun,
        Unfinished::OutOfTime => Reason::Timeout,
        Unfinished::Stalled(_) => Reason::Stalled,
        Unfinished::OutOfMemory => Reason::OutOfMemory,
    }
}

/// For a launch that ran to its end on the real memory, and not on a copy.
pub(crate) fn unreplayable(job: Job, code: &LoweredKernel, what: &str, reason: &Unfinished) -> Gap {
    let mut gap = unfinished(job, code, what, reason);
    if let Unfinished::Stalled(_) = reason {
        gap.why = "it waits for the host or another kernel, and what they wrote could not be played back".into();
    }
    gap
}

#[cfg(test)]
mod tests {
    use super::in_users_terms;

    #[test]
    fn symbols_are_spelled_as_in_the_source() {
        assert_eq!(in_users_terms("the function `_ZN2ns6helperEi`"), "the function `ns::helper`");
        assert_eq!(in_users_terms("`__cudaCDP2Malloc`"), "`cudaMalloc` (dynamic parallelism)");
        assert_eq!(in_users_terms("the instruction `tcgen05.mma`"), "the instruction `tcgen05.mma`");
    }
}
