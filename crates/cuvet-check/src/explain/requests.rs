//! What is wrong with a kernel's calls to the device runtime.

use cuvet_debuginfo::short_name;
use cuvet_device::{ChildWork, CudaError, Refusal};
use cuvet_engine::Request;
use cuvet_ir::RuntimeCall;
use cuvet_report::{Finding, Report, Rule, Severity, Stage};
use rustc_hash::FxHashSet;

use crate::device_runtime::is_grids_own;
use crate::job::Job;
use crate::variants::LoweredKernel;

/// A finding for the first request of each kind at each place.
pub(crate) fn requests(job: Job, code: &LoweredKernel, requests: &[Request]) -> Vec<Finding> {
    let mut seen = FxHashSet::default();
    let located = |(request, finding): (&Request, Finding)| {
        let mut finding = Finding { locations: job.variants.locations(code, &request.site), ..finding };
        finding.notes.insert(0, job.who(request.site.thread));
        if finding.locations.is_empty() { finding.at(job.launch_location()) } else { finding }
    };
    let found = requests.iter().filter_map(|request| Some((request, about(job, request)?)));
    let found = found.chain(too_many(job, requests));
    let first = found.filter(|(request, one)| seen.insert((&request.site.stack, one.rule.clone(), one.severity as u8)));
    first.map(located).collect()
}

fn about(job: Job, request: &Request) -> Option<Finding> {
    match &request.effect {
        Err(refusal) => Some(failed(job, request, refusal)),
        Ok((_, ChildWork::Launch(child, parameters))) => {
            let holds_own = |parameter: &cuvet_sass::Parameter| {
                let (start, end) = (parameter.offset.next_multiple_of(8), parameter.offset + parameter.size);
                let words = parameters.get(start as usize..end as usize).unwrap_or_default().as_chunks().0;
                words.iter().any(|&word| is_grids_own(u64::from_le_bytes(word)))
            };
            let index = job.launch.module.cubin().kernel(&child.kernel)?.parameters.iter().position(holds_own)?;
            let (rule, child) = (Rule::LocalPointerToChild, short_name(&child.kernel));
            let message = format!("{} passes `{child}` a pointer to its local or shared memory", job.name());
            Some(rule.advise(rule.error(message).with_note(format!("it is in argument {}", index + 1))))
        }
        Ok((_, ChildWork::Fill { value: 1.., .. })) => {
            let message = format!("{} calls cudaMemsetAsync with a value that a GPU does not write", job.name());
            let finding = Finding::new(Severity::Warning, Stage::Source, Rule::ApiError, message);
            Some(finding.with_note("help: the device runtime leaves zeros instead; fill the memory with a kernel"))
        }
        Ok(_) => None,
    }
}

/// As on the host, a program recovers from an error that it fetches and does not print.
fn failed(job: Job, request: &Request, Refusal { error, reason, .. }: &Refusal) -> Finding {
    let is_launch = matches!(request.call, RuntimeCall::LaunchDevice(_) | RuntimeCall::LaunchDeviceV2(_));
    let orders = matches!(request.call, RuntimeCall::EventRecord(_) | RuntimeCall::StreamWaitEvent(_));
    let (stage, rule, message) = match is_launch {
        true => (Stage::Launch, Rule::LaunchFailure, format!("a launch in {} fails: {reason}", job.name())),
        false => (Stage::Source, Rule::ApiError, format!("{} fails in {}: {reason}", name(request.call), job.name())),
    };
    let finding = Finding::error(stage, rule, message).with_note(format!("the thread gets {error}"));
    match request.call.issues_work() || orders {
        _ if request.is_checked && !request.is_printed || *error == CudaError::MEMORY_ALLOCATION && !is_launch => {
            Finding { severity: Severity::Note, ..finding }
        }
        true => rule.advise(finding),

        false => Finding { severity: Severity::Warning, ..finding },
    }
}

fn name(call: RuntimeCall) -> &'static str {
    match call {
        RuntimeCall::Memcpy(_) | RuntimeCall::Memcpy2D(_) | RuntimeCall::Memcpy3D(_) => "a copy",
        RuntimeCall::Memset(_) | RuntimeCall::Memset2D(_) | RuntimeCall::Memset3D(_) => "a memset",
        RuntimeCall::StreamCreate => "cudaStreamCreateWithFlags",
        RuntimeCall::StreamDestroy => "cudaStreamDestroy",
        RuntimeCall::StreamWaitEvent(_) => "cudaStreamWaitEvent",
        RuntimeCall::EventCreate => "cudaEventCreateWithFlags",
        RuntimeCall::EventRecord(_) => "cudaEventRecord",
        RuntimeCall::EventDestroy => "cudaEventDestroy",
        RuntimeCall::Malloc => "cudaMalloc",

        _ => "a query of the device runtime",
    }
}

/// A GPU keeps up with one thread that launches child after child. It does not keep up with many.
fn too_many<'a>(job: Job, requests: &'a [Request]) -> Option<(&'a Request, Finding)> {
    let launches = || requests.iter().filter(|request| matches!(request.effect, Ok((_, ChildWork::Launch(..)))));
    let limit = job.launch.nesting.settings.pending_launches;
    let beyond = launches().nth(usize::try_from(limit).ok()?)?;
    launches().find(|other| other.site.thread != beyond.site.thread)?;
    let message = format!("{} launches more children than the {limit} that can be pending", job.name());
    let finding = Finding::new(Severity::Warning, Stage::Launch, Rule::LaunchFailure, message)
        .with_note(format!("it launches {}, and a GPU refuses any that finds no free slot", launches().count()))
        .with_note("help: raise cudaLimitDevRuntimePendingLaunchCount with cudaDeviceSetLimit");
    Some((beyond, finding))
}

/// Has the errors and warnings of a child launch show the line that launched it.
pub(crate) fn name_parent(job: Job, report: &mut Report) {
    let Some(parent) = &job.launch.nesting.parent else { return };
    for finding in report.findings.iter_mut().filter(|finding| finding.severity != Severity::Note) {
        let Some(call) = job.launch_location() else { return };
        if !finding.locations.iter().any(|place| (&place.file, place.line) == (&call.file, call.line)) {
            finding.locations.push(call.with_label("launched here"));
        }
        finding.notes.insert(0, format!("{} is a child of `{}`", job.name(), short_name(parent)));
    }
}

/// For a launch that can never finish, why the children that it may be waiting for do not run.
pub(crate) fn note_unstarted_children(requests: &[Request], report: &mut Report) {
    if requests.iter().any(|request| matches!(request.effect, Ok((_, ChildWork::Launch(..))))) {
        for finding in report.findings.iter_mut().filter(|finding| finding.rule == Rule::Deadlock) {
            finding.notes.insert(0, "its children have not run, since CUDA need not start them before it ends".into());
        }
    }
}

/// What one thread asks of the device runtime, as the object of "asks for".
pub(crate) fn describe_request(request: Option<&Request>) -> String {
    match request.map(|request| &request.effect) {
        None => "nothing more".into(),
        Some(Err(refusal)) => format!("what fails with {}", refusal.error.name()),
        Some(Ok((stream, work))) => {
            let what = match work {
                ChildWork::Launch(child, _) => {
                    let (name, grid, block) = (short_name(&child.kernel), child.grid, child.block);
                    format!("`{name}<<<{grid}, {block}, {}>>>`", child.shared_bytes)
                }
                ChildWork::Copy { to, from, extent } => {
                    format!("a copy of {} bytes from {:#x} to {:#x}", extent.bytes(), from.address, to.address)
                }
                ChildWork::Fill { to, extent, value } => {
                    format!("a memset of {} bytes at {:#x} to {value}", extent.bytes(), to.address)
                }
                ChildWork::Record(event) => format!("a record of event {event:#x}"),
                ChildWork::Wait(event) => format!("a wait for event {event:#x}"),
            };
            format!("{what} in {}", describe_stream(*stream))
        }
    }
}

fn describe_stream(stream: cuvet_device::DeviceStream) -> String {
    use cuvet_device::DeviceStream::*;
    match stream {
        Named(handle) => format!("stream {handle:#x}"),
        Block(_) => "the null stream".into(),
        Thread(_) => "cudaStreamPerThread".into(),
        FireAndForget => "cudaStreamFireAndForget".into(),
        Tail => "cudaStreamTailLaunch".into(),
    }
}
