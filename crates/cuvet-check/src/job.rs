//! One launch, ready to be run in any of its variants.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use cuvet_debuginfo::{CallSite, PassedAs, SharedType, SourceLine};
use cuvet_device::memory::View;
use cuvet_device::{Child, CudaError, Gpu, Launch, Residency};
use cuvet_engine::{Failure, FaultKind, Kernel, Observer, Outcome, Request, Schedule, Site, Unfinished};
use cuvet_host::LaunchOutcome;
use cuvet_ir::ThreadId;
use cuvet_ir::address_map::PARAM_WINDOW;
use cuvet_report::{Config, Finding, Limits, Location, Silencer};
use cuvet_sanitize::{ProcessShadow, Tally};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::device_runtime::DeviceRuntime;
use crate::variants::{LoweredKernel, ModuleVariants, Unavailable, Variant};

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) launch: &'a Launch,
    pub(crate) variants: &'a Arc<ModuleVariants>,
    pub(crate) shadow: &'a ProcessShadow,
    pub(crate) tally: &'a Tally,
    pub(crate) config: &'a Config,
    pub(crate) clock: Option<&'a crate::Clock>,
}

pub(crate) type Ending = Result<Outcome, Unfinished>;

impl<'a> Job<'a> {
    pub(crate) fn limits(self) -> &'a Limits {
        &self.shadow.limits
    }

    /// Whether there are any, and the user has accepted them all.
    pub(crate) fn silences<'f>(self, errors: impl Iterator<Item = &'f Finding>) -> bool {
        let (mut silencer, mut errors) = (Silencer::new(self.config), errors.peekable());
        errors.peek().is_some() && errors.all(|error| silencer.covers(error))
    }

    pub(crate) fn gpu(self) -> Option<&'static Gpu> {
        Gpu::for_sm(self.variants.project.gpu().number())
    }

    pub(crate) fn residency(self) -> Option<Residency> {
        Some(self.gpu()?.residency(self.launch))
    }

    pub(crate) fn code(self, variant: Variant) -> Result<Arc<LoweredKernel>, Unavailable> {
        self.variants.kernel(&self.launch.kernel, variant)
    }

    pub(crate) fn run(
        self,
        code: &LoweredKernel,
        view: View,
        schedule: &Schedule,
        observer: Option<&dyn Observer>,
    ) -> Ending {
        self.run_observed(code, view, schedule, observer.as_slice())
    }

    pub(crate) fn run_observed(
        self,
        code: &LoweredKernel,
        view: View,
        schedule: &Schedule,
        observers: &[&dyn Observer],
    ) -> Ending {
        self.run_as(code, &code.kernel, view, schedule, observers)
    }

    /// Runs `kernel`, which is a form of `code`.
    pub(crate) fn run_as(
        self,
        code: &LoweredKernel,
        kernel: &Kernel,
        view: View,
        schedule: &Schedule,
        observers: &[&dyn Observer],
    ) -> Ending {
        let launch = self.launch;
        // A replay has nobody to wait for but its own threads.
        let spin_limit = schedule.spin_limit.or(matches!(view, View::Overlay(_)).then_some(self.limits().replay_spin));
        // One host thread gives the requests an order that they can really have, and the same one each time.
        let threads = if code.issues_work { 1 } else { schedule.threads };
        let schedule = Schedule { threads, spin_limit, deadline: self.clock.map(crate::Clock::deadline), ..*schedule };
        let runtime =
            self.gpu().filter(|_| code.calls_runtime).map(|gpu| DeviceRuntime::new(launch, gpu, self.variants));
        let repacked = code.repack.as_ref().map(|repack| repack.apply(&launch.parameters));
        let plain =
            cuvet_engine::Launch::new(launch.grid, launch.block, repacked.as_ref().unwrap_or(&launch.parameters));
        // Every level has the room of the shipped SASS. A run that starts the last block first only varies the order,
        // and needs more room if blocks wait for earlier ones.
        let room = self.residency().map_or(plain.resident_blocks, |residency| residency.blocks);
        let shape = cuvet_engine::Launch {
            resident_blocks: if schedule.backward { room.max(plain.resident_blocks) } else { room },
            cluster: launch.cluster,
            cooperative: launch.cooperative,
            dynamic_shared: launch.dynamic_shared_bytes,
            number: launch.number,
            stack_limit: if code.variant == Variant::Sass {
                launch.limits.stack_bytes
            } else {
                self.limits().reference_stack as u32
            },
            // A side build keeps on its stack, at places of its own, the arrays that the shipped code has in registers.
            local_alignment: if code.variant == Variant::Ptx || code.variant.is_sass() {
                plain.local_alignment
            } else {
                4
            },
            heap_limit: launch.limits.heap_bytes,
            multiprocessors: self.gpu().map_or(1, |gpu| gpu.multiprocessors),
            textures: Some(&launch.textures),
            has_device_runtime: runtime.is_some(),
            abandoned: Some(&launch.cancel),
            ..plain
        };
        let run = |observers: &[&dyn Observer]| {
            let ending = kernel.run_observed(&shape, view, &schedule, observers);
            self.clock.zip(schedule.deadline).into_iter().for_each(|(clock, deadline)| clock.catch_up_with(deadline));
            ending
        };
        let Some(runtime) = runtime else { return run(observers) };
        // The others see its results.
        let observers = [&[&runtime as &dyn Observer], observers].concat();
        let outcome = run(&observers)?;
        Ok(Outcome { requests: runtime.finish()?, ..outcome })
    }

    /// What a run that has ended well has given to the device runtime's streams.
    fn children(self, code: &Arc<LoweredKernel>, outcome: &Outcome) -> Vec<Child> {
        let mut sites = FxHashMap::default();
        let requests = outcome.requests.iter().filter(|_| outcome.failure.is_none());
        let children = requests.filter_map(|Request { site, number, effect, .. }| {
            let (stream, work) = effect.clone().ok()?;
            let call_site = sites.entry(&site.stack).or_insert_with(|| self.call_site(code, site)).clone();
            Some(Child { call: (site.thread, *number), site: call_site, stream, work })
        });
        children.collect()
    }

    fn call_site(self, code: &Arc<LoweredKernel>, site: &Site) -> CallSite {
        let key = FxBuildHasher.hash_one((&code.name, &site.stack));
        let (variants, code, site) = (self.variants.clone(), code.clone(), site.clone());
        self.launch.site.in_kernel(key, move || {
            let Location { file, line, column, .. } = variants.locations(&code, &site).into_iter().next()?;
            Some(SourceLine { file, line, column, function: None })
        })
    }

    /// The kernel's name as the source has it, in backticks.
    pub(crate) fn name(self) -> String {
        format!("`{}`", cuvet_debuginfo::short_name(&self.launch.kernel))
    }

    pub(crate) fn may_take_closures(self) -> bool {
        cuvet_debuginfo::may_take_closures(&self.launch.kernel)
    }

    /// The generic addresses of the first value of this type, and of those that may follow it.
    pub(crate) fn values_of(self, shared_type: &SharedType) -> Option<Range<u64>> {
        let launch = self.launch;
        let (start, size) = match &shared_type.passed_as {
            &PassedAs::Argument { offset, size } => (PARAM_WINDOW + u64::from(offset), size.into()),
            &PassedAs::Pointer { offset } => {
                let start = u64::from_le_bytes(*launch.parameters.get(offset as usize..)?.first_chunk()?);
                (start, launch.memory.find(start)?.range().end - start)
            }
            PassedAs::Variable(name) => {
                (launch.module.variable_address(name)?, launch.module.cubin().variable(name)?.size)
            }
        };
        Some(start..start + size)
    }

    /// As in "thread (1,0,0) of block (0,0,0), launch 1".
    pub(crate) fn who(self, thread: ThreadId) -> String {
        format!("{}, launch {}", thread.describe(self.launch.grid, self.launch.block), self.launch.number)
    }

    pub(crate) fn launch_location(self) -> Option<Location> {
        self.shadow.suppressions.call_location(&self.launch.site)
    }
}

/// What the program gets to see of a run.
pub(crate) fn seen_by_program(job: Job, code: &Arc<LoweredKernel>, ending: &Ending) -> LaunchOutcome {
    let Ok(outcome) = ending else { return refused() };
    let stdout = outcome.printed.iter().flat_map(|printed| &printed.text).copied().collect();
    let (mut stderr, mut error) = (Vec::new(), None);
    match &outcome.failure {
        None => {}
        Some(Failure::Deadlock(_)) => error = Some(CudaError::LAUNCH_TIMEOUT),
        Some(Failure::Fault(fault)) => {
            if let FaultKind::Assert { output, .. } = &fault.kind {
                stderr.clone_from(output);
            }
            error = Some(error_of(&fault.kind));
        }
    }
    LaunchOutcome { stdout, stderr, error, is_recoverable: false, children: job.children(code, outcome) }
}

/// For a launch that cuvet cannot run. The program must not go on as if it had.
pub(crate) fn refused() -> LaunchOutcome {
    LaunchOutcome { error: Some(CudaError::NOT_SUPPORTED), ..LaunchOutcome::default() }
}

fn error_of(kind: &FaultKind) -> CudaError {
    match kind {
        FaultKind::OutOfBounds { .. } | FaultKind::StackOverflow => CudaError::ILLEGAL_ADDRESS,
        FaultKind::NoSuchTexture(_) | FaultKind::OutsideSurface => CudaError::ILLEGAL_ADDRESS,
        FaultKind::Misaligned { .. } => CudaError::MISALIGNED_ADDRESS,
        FaultKind::WrongSpace { .. } => CudaError::INVALID_ADDRESS_SPACE,
        FaultKind::BadTarget(_) => CudaError::INVALID_PC,
        FaultKind::BadBarrier(_) | FaultKind::IllegalCopy(_) | FaultKind::PartialWarpgroup => {
            CudaError::ILLEGAL_INSTRUCTION
        }
        FaultKind::InvalidFree(_) | FaultKind::Trap => CudaError::LAUNCH_FAILURE,
        FaultKind::Assert { .. } => CudaError::ASSERT,
    }
}
