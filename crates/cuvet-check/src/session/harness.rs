//! One module on a device of its own, for running saved launches with no program around them.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cuvet_debuginfo::short_name;
use cuvet_device::memory::{Kind, Memory, Snapshot, View};
use cuvet_device::{Code, FunctionSettings, Gpu, Launch, Module, Refusal};
use cuvet_engine::{Observer, Outcome, Schedule, Unfinished};
use cuvet_ir::address_map::DEVICE;
use cuvet_report::{Finding, Gap, Report, Rule, Stage};
use cuvet_toolchain::{Home, Project};

use super::checker::{Checker, Task};
use super::{Device, Level, Settings, StartError};
use crate::conclude::add_missing_wait;
use crate::explain::{self, BuildTrouble};
use crate::job::Job;
use crate::replay::Replayer;
use crate::saved_launch::{SavedLaunch, SavedLaunchError, Staged};
use crate::variants::{LoweredKernel, Unavailable, Variant};

/// One module, loaded on a device of its own. It runs one launch at a time.
pub struct Harness {
    device: Arc<Device>,
    home: Home,
    gpu: &'static Gpu,
    memory: Arc<Memory>,
    module: Arc<Module>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UncheckedRun {
    /// The allocations' bytes, one after another.
    Ended(Vec<u8>),
    /// What the kernel does wrong, as in "can never finish".
    Failed(String),
    /// Why cuvet could not run it.
    Unknown(String),
}

impl Harness {
    /// `cubin` is what the project's ptxas made of `ptx`. If the project has sources, `ptx` is from one of them.
    pub fn new(project: Arc<Project>, settings: Settings, ptx: String, cubin: Vec<u8>) -> Result<Self, StartError> {
        let gpu = Gpu::for_sm(project.gpu().number()).ok_or(StartError::UnknownGpu(project.gpu()))?;
        let memory = Arc::new(Memory::new());
        // The variables go above the addresses that a saved launch's allocations have.
        memory.reserve((DEVICE.end - DEVICE.start) / 8 * 7, Kind::Device).map_err(cuvet_device::LoadError::from)?;
        let code = Code { cubin, ptx: vec![ptx], assembled_at_load: !project.has_sources(), ..Code::default() };
        let module = Module::load(code, &memory)?;
        Ok(Harness {
            home: project.home().clone(),
            device: Arc::new(Device::new(
                project,
                Default::default(),
                Settings { limits: settings.limits.thorough(), ..settings },
            )),
            gpu,
            memory,
            module,
        })
    }

    /// Builds a source file, or else the project's PTX file. A build that is a verdict in itself gives its report.
    pub fn build(
        project: &Arc<Project>,
        settings: &Settings,
        source: Option<&Path>,
    ) -> Result<Result<Self, Report>, StartError> {
        match project.device_code(source).map_err(|error| explain::build_trouble(project, error)) {
            Ok((ptx, cubin)) => Self::new(project.clone(), settings.clone(), ptx, cubin).map(Ok),
            Err(BuildTrouble::Other(error)) => Err(error.into()),
            Err(BuildTrouble::Fault(finding)) => Ok(Err(Report { findings: vec![finding], ..Report::default() })),
            Err(BuildTrouble::Gap(gap)) => Ok(Err(Report { gaps: vec![gap], ..Report::default() })),
        }
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    pub fn settings(&self) -> &Settings {
        &self.device.settings
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn code(
        &self,
        kernel: &str,
        variant: Variant,
    ) -> Result<Result<Arc<LoweredKernel>, Unavailable>, SavedLaunchError> {
        let launch = Launch::new(self.module.clone(), kernel, self.memory.clone());
        let launch = launch.ok_or_else(|| SavedLaunchError::no_such_kernel(kernel))?;
        Ok(self.with_job(&launch, |job| job.code(variant)))
    }

    /// The finding, if the kernel's SASS lacks a wait on a scoreboard. That holds for every launch.
    pub fn missing_wait(&self, kernel: &str) -> Option<Finding> {
        let (launch, mut report) = (Launch::new(self.module.clone(), kernel, self.memory.clone())?, Report::default());
        self.with_job(&launch, |job| add_missing_wait(job, &mut report));
        report.findings.pop()
    }

    /// Puts the launch's input in the device's memory.
    pub fn stage(&self, saved_launch: &SavedLaunch) -> Result<Staged, SavedLaunchError> {
        saved_launch.stage(&self.module, &self.memory)
    }

    /// The mangled names in the PTX's order, without those that the device runtime has brought along.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        let ptx = self.module.code().ptx.first().and_then(|text| cuvet_ptx::Module::parse(text.as_str()).ok());
        let place = move |name: &str| match &ptx {
            Some(ptx) => ptx.kernels().iter().position(|kernel| kernel.name == name),
            None => Some(0),
        };
        let mut names = Vec::from_iter(self.module.cubin().kernels().iter().map(|kernel| &*kernel.name));
        names.retain(|name| place(name).is_some());
        names.sort_by_cached_key(|name| place(name));
        names.into_iter()
    }

    /// The whole examination of one launch.
    pub fn check(&self, saved_launch: &SavedLaunch) -> Result<Report, SavedLaunchError> {
        let staged = self.stage(saved_launch)?;
        let mut report = super::built_for(&self.module);
        report.coverage.seen = 1;
        match self.admit(&staged.launch) {
            Ok(()) => {
                _ = self.with_job(&staged.launch, |job| {
                    Checker::new(self.device.clone(), Task::Check).examine(job, &mut report)
                })
            }
            Err(refusal) => {
                let message = format!("`{}` never runs: {}", short_name(&saved_launch.kernel), refusal.reason);
                report.push(Finding::error(Stage::Launch, Rule::LaunchFailure, message));
            }
        }
        Ok(report)
    }

    /// The launch with its memory as one level leaves it; `None` unless it ends well, and soon.
    pub fn run(&self, saved_launch: &SavedLaunch, level: Level) -> Result<Option<SavedLaunch>, SavedLaunchError> {
        let staged = self.stage(saved_launch)?;
        let (view, launch) = (View::Real(&self.memory), &staged.launch);
        let schedule = self.schedule();
        let ends_well = self.admit(launch).is_ok()
            && self.with_job(launch, |job| {
                let code = job.code(if level == Level::Ptx { Variant::Ptx } else { Variant::Sass });
                code.is_ok_and(|code| {
                    job.run(&code, view, &schedule, None).is_ok_and(|outcome| outcome.failure.is_none())
                })
            });
        Ok(ends_well.then(|| SavedLaunch::capture(launch, view, staged.allocations.iter().copied())))
    }

    /// One run with no sanitizers and no confirmation, for a kernel that is known to be well defined.
    pub fn run_unchecked(
        &self,
        saved_launch: &SavedLaunch,
        variant: Variant,
        late_branch_first: bool,
    ) -> Result<UncheckedRun, SavedLaunchError> {
        let staged = self.stage(saved_launch)?;
        let schedule = Schedule { late_branch_first, ..self.schedule() };
        let ending = self.with_job(&staged.launch, |job| {
            job.code(variant).map(|code| job.run(&code, View::Real(&self.memory), &schedule, None))
        });
        Ok(match ending.map(|ending| ending.map(|outcome| outcome.failure)) {
            Err(why) => UncheckedRun::Unknown(why.to_string()),
            Ok(Err(Unfinished::StepLimit | Unfinished::Stalled(_))) => UncheckedRun::Failed("can never finish".into()),
            Ok(Err(reason)) => UncheckedRun::Unknown(reason.to_string()),
            Ok(Ok(Some(failure))) => UncheckedRun::Failed(explain::what_happens(&failure)),
            Ok(Ok(None)) => {
                let mut bytes = Vec::new();
                for allocation in &saved_launch.allocations {
                    let start = bytes.len();
                    bytes.resize(start + allocation.size as usize, 0);
                    let read = self.memory.read(allocation.address, &mut bytes[start..]);
                    read.map_err(|error| SavedLaunchError(error.to_string()))?;
                }
                UncheckedRun::Ended(bytes)
            }
        })
    }

    /// Runs the PTX on the device's memory. If it does not finish, the gap says why.
    pub fn observe(
        &self,
        staged: &Staged,
        ptx: &LoweredKernel,
        schedule: &Schedule,
        observer: &dyn Observer,
    ) -> Result<Outcome, Box<Gap>> {
        self.with_job(&staged.launch, |job| {
            job.run(ptx, View::Real(&self.memory), schedule, Some(observer))
                .map_err(|reason| explain::unfinished(job, ptx, "the PTX", &reason).into())
        })
    }

    /// The bytes in which the SASS, or else the source level if that is wanted, differs from PTX that ends well. There
    /// may be none, if they differ in another way or the SASS cannot be run. `None` if the levels agree.
    pub fn differing_bytes(
        &self,
        saved_launch: &SavedLaunch,
        schedule: Schedule,
        tries_source: bool,
    ) -> Result<Option<Vec<Range<u64>>>, SavedLaunchError> {
        let (staged, snapshot) = (self.stage(saved_launch)?, Snapshot::new(&self.memory));
        Ok(self.with_job(&staged.launch, |job| {
            let replayer = Replayer { job, snapshot: &snapshot, schedule };
            let ptx = replayer.replay_with(&*job.code(Variant::Ptx).ok()?, &schedule, None).ok();
            let ptx = ptx.filter(|replay| replay.outcome.failure.is_none())?;
            let difference = match replayer.difference_of(Variant::Sass, ptx.result()) {
                Some(none) if none.is_empty() => {
                    let from_source = tries_source.then(|| replayer.difference_of(Variant::SOURCE, ptx.result()));
                    from_source?.filter(|found| !found.is_empty())?
                }
                other => other.unwrap_or_default(),
            };
            Some(difference.bytes)
        }))
    }

    pub fn admit(&self, launch: &Launch) -> Result<(), Refusal> {
        let settings = FunctionSettings {
            max_dynamic_shared: Some(launch.dynamic_shared_bytes),
            non_portable_clusters: true,
            ..FunctionSettings::default()
        };
        self.gpu.admit(launch, &settings, 13)
    }

    /// Nothing outside the launch can end a wait, and a launch that runs long is taken never to end.
    fn schedule(&self) -> Schedule {
        let limits = &self.settings().limits;
        Schedule { step_limit: limits.saved_launch, spin_limit: Some(limits.replay_spin), ..Schedule::default() }
    }

    fn with_job<R>(&self, launch: &Launch, act: impl FnOnce(Job) -> R) -> R {
        self.device.with_job_in(&self.device.new_shadow(), launch, act)
    }
}
