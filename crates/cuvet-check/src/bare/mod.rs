//! Kernels with no program around them.

mod explore;
mod grow;
mod run_unchecked;
mod usage;
mod values;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cuvet_engine::{Kind, Memory, Schedule, View};
use cuvet_host::{Code, FunctionSettings, Gpu, Launch, Module, Refusal};
use cuvet_ir::address_map::DEVICE;
use cuvet_report::{Finding, Report, Stage};
use cuvet_sanitize::{ProcessShadow, Rule};
use cuvet_toolchain::{Error, PtxBuild};

use crate::check::Checker;
use crate::code::{ModuleVariants, Variant};
use crate::explain::{self, BuildTrouble};
use crate::job::Job;
use crate::saved_launch::{SavedLaunch, SavedLaunchError};
use crate::session::Device;
use crate::{Level, Project, Session, Settings, StartError};
pub use explore::Exploration;
pub use run_unchecked::{Tier, UncheckedRun};

/// One module, loaded on a device of its own. It runs one launch at a time.
pub struct Harness {
    device: Arc<Device>,
    gpu: &'static Gpu,
    memory: Arc<Memory>,
    module: Arc<Module>,
}

pub struct Outcome {
    pub report: Report,
    /// The launch that shows the report's error.
    pub failing: Option<SavedLaunch>,
}

impl Harness {
    /// `cubin` is what the project's ptxas made of `ptx`. If the project has sources, `ptx` is from one of them.
    pub fn new(project: Arc<Project>, settings: Settings, ptx: String, cubin: Vec<u8>) -> Result<Self, StartError> {
        let gpu = Gpu::for_sm(project.gpu().number()).ok_or(StartError::UnknownGpu(project.gpu()))?;
        let memory = Arc::new(Memory::new());
        // The variables go above the addresses that a saved launch's allocations have.
        memory.reserve((DEVICE.end - DEVICE.start) / 8 * 7, Kind::Device).map_err(cuvet_host::LoadError::from)?;
        let code = Code { cubin, ptx: vec![ptx], assembled_at_load: !project.has_sources() };
        let module = Module::load(code, &memory)?;
        Ok(Harness {
            device: Arc::new(Device::new(project, Settings { thorough: true, ..settings })),
            gpu,
            memory,
            module,
        })
    }

    /// The mangled names.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.module.cubin().kernels().iter().map(|kernel| &*kernel.name)
    }

    /// The whole examination of one launch.
    pub fn check(&self, saved_launch: &SavedLaunch) -> Result<Report, SavedLaunchError> {
        let staged = saved_launch.stage(&self.module, &self.memory)?;
        let mut report = Report::default();
        report.coverage.seen = 1;
        match self.admit(&staged.launch) {
            Ok(()) => {
                _ = self
                    .with_job(&staged.launch, |job| Checker::for_check(self.device.clone()).examine(job, &mut report))
            }
            Err(refusal) => {
                let message = format!("`{}` never runs: {}", explain::short_name(&saved_launch.kernel), refusal.reason);
                report.push(Finding::error(Stage::Launch, Rule::LaunchFailure.name(), message));
            }
        }
        Ok(report)
    }

    /// The launch with its memory as one level leaves it; `None` unless it ends well, and soon.
    pub fn run(&self, saved_launch: &SavedLaunch, level: Level) -> Result<Option<SavedLaunch>, SavedLaunchError> {
        const MAX_STEPS: u64 = 1 << 24;
        let staged = saved_launch.stage(&self.module, &self.memory)?;
        let (view, launch) = (View::Real(&self.memory), &staged.launch);
        let schedule = Schedule { step_limit: MAX_STEPS, timeout: Duration::from_millis(200), ..Schedule::default() };
        let ends_well = self.admit(launch).is_ok()
            && self.with_job(launch, |job| {
                let code = job.code(if level == Level::Ptx { Variant::Ptx } else { Variant::Sass });
                code.is_ok_and(|code| {
                    job.run(&code, view, &schedule, None).is_ok_and(|outcome| outcome.failure.is_none())
                })
            });
        Ok(ends_well.then(|| SavedLaunch::capture(launch, view, staged.allocations.iter().copied())))
    }

    fn admit(&self, launch: &Launch) -> Result<(), Refusal> {
        let settings = FunctionSettings {
            max_dynamic_shared: Some(launch.dynamic_shared_bytes),
            non_portable_clusters: true,
            ..FunctionSettings::default()
        };
        self.gpu.admit(launch, &settings, 13)
    }

    fn with_job<R>(&self, launch: &Launch, act: impl FnOnce(Job) -> R) -> R {
        act(Job {
            launch,
            variants: &self.device.libraries.of(launch),
            shadow: &ProcessShadow::default(),
            deadline: self.device.settings.deadline,
        })
    }

    fn variants(&self, kernel: &str) -> Result<Arc<ModuleVariants>, SavedLaunchError> {
        let launch = Launch::new(self.module.clone(), kernel, self.memory.clone());
        Ok(self
            .device
            .libraries
            .of(&launch.ok_or_else(|| SavedLaunchError(format!("the code has no kernel `{kernel}`")))?))
    }
}

impl Session {
    /// Checks the kernels of a PTX file, or of sources with no `main`, on generated launches or on a saved one.
    pub(crate) fn check_bare(&self) -> Result<Report, StartError> {
        let (settings, mut report) = (&self.device.settings, Report::default());
        let saved = settings.replay.as_deref().map(SavedLaunch::read).transpose()?;
        let sources = self.project.device_sources().into_iter().map(Some);
        let mut has_matched = false;
        for source in sources.chain(self.project.ptx_file().map(|_| None)) {
            let bare =
                match self.assemble(source.as_deref()).map_err(|error| explain::build_trouble(&self.project, error)) {
                    Ok((ptx, cubin)) => Harness::new(self.project.clone(), settings.clone(), ptx, cubin)?,
                    Err(BuildTrouble::Other(error)) => return Err(error.into()),
                    Err(BuildTrouble::Fault(finding)) => return Ok(Report { findings: vec![finding], ..report }),
                    Err(BuildTrouble::Gap(gap)) => return Ok(Report { gaps: vec![gap], ..report }),
                };
            let is_wanted = |kernel: &&str| {
                saved.as_ref().map_or_else(|| settings.selects(kernel), |saved| saved.kernel == *kernel)
            };
            for kernel in bare.kernels().filter(is_wanted) {
                has_matched = true;
                self.device.progress.show(kernel);
                report.absorb(match &saved {
                    Some(saved) => bare.check(saved)?,
                    None => self.with_saved_input(bare.explore(kernel, &settings.exploration)?),
                });
            }
        }
        if let Some(saved) = saved.filter(|_| !has_matched) {
            return Err(SavedLaunchError(format!("the code has no kernel `{}`", saved.kernel)).into());
        }
        if !has_matched {
            let why = if settings.kernel.is_some() {
                "no kernel has that name"
            } else {
                "there is no `main`, and no kernel; a template has to be instantiated"
            };
            report.push_gap(cuvet_report::Gap::new("the device code", why));
        }
        report.gaps.extend(self.device.is_out_of_time().then(explain::out_of_time));
        Ok(report)
    }

    /// The PTX and cubin of a source file, or else of the project's PTX file.
    fn assemble(&self, source: Option<&Path>) -> Result<(String, Vec<u8>), Error> {
        let Some(source) = source else {
            let path = self.project.ptx_file().unwrap_or(Path::new(""));
            let ptx = cuvet_toolchain::read_ptx(path)?;
            let (ptxas, arch) = self.project.own_ptxas(&ptx)?;
            return match ptxas.assemble(&ptx, arch, &[]) {
                Err(Error::InvalidPtx { output, .. }) => {
                    Err(Error::Rejected { tool: cuvet_toolchain::Tool::Ptxas, output })
                }
                cubin => Ok((ptx, cubin?)),
            };
        };
        let build = self.project.build_of(source)?;
        let (ptx, target) = (build.ptx(source, PtxBuild::Shipped)?.text, build.target(source)?);
        let arch = target.cubin_arch.unwrap_or(self.project.gpu());
        let cubin = target.ptxas.assemble(&ptx, arch, &[])?;
        let is_relocatable = target.ptxas.flags().iter().any(|flag| flag == "--compile-only" || flag == "-c");
        Ok((ptx, if is_relocatable { target.ptxas.link(&[("cubin", cubin)], arch)? } else { cubin }))
    }

    /// Stores the failing input, and says where.
    fn with_saved_input(&self, Outcome { mut report, failing }: Outcome) -> Report {
        let Some(saved_launch) = failing else { return report };
        let (grid, block) = (crate::saved_launch::dim(saved_launch.grid), crate::saved_launch::dim(saved_launch.block));
        let note = match saved_launch.keep(self.project.home()) {
            Ok(path) => format!(
                "the launch was generated, with grid {grid} and block {block}; run it again with --replay {}",
                path.display()
            ),
            Err(error) => format!("the launch was generated, and could not be saved: {error}"),
        };
        let errors = report.findings.iter_mut().filter(|finding| finding.severity == cuvet_report::Severity::Error);
        errors.for_each(|finding| finding.notes.push(note.clone()));
        report
    }
}
