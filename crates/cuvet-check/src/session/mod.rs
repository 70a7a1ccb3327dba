//! From sources or a command to a finished run, and from a saved launch to its report.
//!
//! A session serves the program's calls and hands each launch to a backend: the checker, or the plain runner.

mod checker;
mod clock;
mod command;
mod copies;
mod harness;
mod journal;
mod progress;
mod python;
mod repeats;
mod runner;
mod sass_only;
mod settings;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cuvet_builds::{Builds, HostLines};
use cuvet_device::{Event, EventKind, Gpu, Launch, Module};
use cuvet_host::{Backend, ServeError};
use cuvet_report::{Gap, Reason, Report, Targets};
use cuvet_sanitize::{ProcessShadow, SharedStreams, Tally};
use cuvet_toolchain::{Build, Memo, Project};

use self::checker::{Checker, Task};
pub use self::clock::Clock;
use self::command::{Prepared, faults_in_build};
pub use self::harness::{Harness, UncheckedRun};
use self::journal::{Journal, When};
pub use self::progress::Progress;
use self::python::{Hook, Python};
use self::repeats::Repeats;
use self::runner::Runner;
pub use self::settings::{LaunchHook, Settings};
use crate::definitions::compare_definitions;
use crate::explain::{self, BuildTrouble, Exit};
use crate::gather::usual_references;
use crate::job::Job;
use crate::saved_launch::SavedLaunchError;
use crate::variants::{ModuleSettings, Modules, disassemble_early};

/// A helper that ends with its parent, such as `tee`, takes a moment to notice.
const BACKGROUND_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    /// What the PTX means.
    #[default]
    Ptx,
    /// What the GPU would do, faults of ptxas included.
    Sass,
}

/// Why nothing could be run.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Toolchain(#[from] cuvet_toolchain::Error),
    #[error(transparent)]
    Serve(#[from] ServeError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cuvet has no model of an {0} GPU; it has {list}", list = modelled())]
    UnknownGpu(cuvet_toolchain::Arch),
    #[error("cuvet has no runtime for CUDA {0}")]
    UnknownRuntime(u32),
    #[error("cannot run {}: the file is cut short; build or copy it again", .0.display())]
    Truncated(OsString),
    #[error("there is no program to run")]
    NoProgram,
    #[error("the code has no `main`, so there is nothing to run; `cuvet check` can generate launches for it")]
    NoMain,
    #[error(transparent)]
    Load(#[from] cuvet_device::LoadError),
    #[error(transparent)]
    SavedLaunch(#[from] SavedLaunchError),
}

fn modelled() -> String {
    Gpu::all().iter().map(|gpu| format!("sm_{}", gpu.sm)).collect::<Vec<_>>().join(", ")
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if the program could not be built.
    pub status: Option<ExitStatus>,
    pub report: Report,
}

/// What every launch of a session shares.
struct Device {
    modules: Modules,
    /// By process.
    shadows: Memo<u32, Arc<ProcessShadow>>,
    shared_streams: Arc<SharedStreams>,
    /// The modules whose target is in the journal.
    launched_from: Memo<u64, ()>,
    journal: Journal,
    settings: Settings,
    progress: Progress,
    python: Python,
    repeats: Repeats,
    /// The first part of the user's own build for which a compiler was blamed.
    miscompiled: OnceLock<Arc<Project>>,
}

impl Device {
    fn new(project: Arc<Project>, builds: Builds, settings: Settings) -> Self {
        let shared = ModuleSettings {
            simd: settings.simd,
            limits: settings.limits,
            suppressions: settings.suppressions.clone(),
        };
        let modules = Modules::new(project, builds, shared);
        let progress = Progress::new(settings.shows_progress, settings.clock.clone());
        Device {
            modules,
            shadows: Memo::default(),
            shared_streams: Arc::default(),
            launched_from: Memo::default(),
            journal: Journal::default(),
            settings,
            progress,
            python: Python::default(),
            repeats: Repeats::default(),
            miscompiled: OnceLock::new(),
        }
    }

    fn new_shadow(&self) -> Arc<ProcessShadow> {
        Arc::new(ProcessShadow::new(self.settings.limits, self.settings.suppressions.clone()))
    }

    fn shadow_of(&self, process: u32) -> Arc<ProcessShadow> {
        let new = || ProcessShadow::new(self.settings.limits, self.settings.suppressions.clone());
        self.shadows.get(process, || Arc::new(new().of_process(process, self.shared_streams.clone())))
    }

    fn with_job<R>(&self, launch: &Launch, act: impl FnOnce(Job) -> R) -> R {
        self.launched_from.get(launch.module.id(), || self.journal.add(When::START, built_for(&launch.module)));
        self.with_job_in(&self.shadow_of(launch.process), launch, act)
    }

    fn with_job_in<R>(&self, shadow: &ProcessShadow, launch: &Launch, act: impl FnOnce(Job) -> R) -> R {
        let (variants, tally) = (&self.modules.of(launch), &Tally::default());
        act(Job {
            launch,
            variants,
            shadow,
            tally,
            config: &self.settings.config,
            clock: self.settings.clock.as_deref(),
        })
    }

    /// The sanitizers follow the event only if `is_followed`.
    fn note(&self, event: &Event, is_followed: bool) {
        let when = When::after(event);
        explain::event(event, &self.settings.suppressions).into_iter().for_each(|part| self.journal.add(when, part));
        let shadow = self.shadow_of(event.process);
        let report = is_followed.then(|| shadow.follow(event));
        if let Some(report) = report.filter(|report| !report.findings.is_empty() || !report.gaps.is_empty()) {
            self.journal.add(when, report);
        }
        if let EventKind::ProcessEnded = event.kind {
            self.modules.forget(event.process);
            self.shadows.retain(|other| !Arc::ptr_eq(other, &shadow));
        }
    }
}

/// A report that only names the module's target.
fn built_for(module: &Module) -> Report {
    let (code, sm) = (module.code(), module.cubin().sm());
    let of_ptx = code.ptx.first().and_then(|ptx| cuvet_toolchain::target_of(ptx));
    let name = match of_ptx {
        Some(arch) if code.assembled_at_load => arch.compute_name(),
        Some(arch) if arch.number() == sm => arch.to_string(),
        _ => format!("sm_{sm}"),
    };
    Report { targets: Targets { built: [name].into(), ..Targets::default() }, ..Report::default() }
}

/// One run of a program: that which the project's sources make, with `words` as its arguments, or else the
/// command that `words` spell.
pub struct Session {
    project: Arc<Project>,
    words: Vec<OsString>,
    device: Arc<Device>,
}

impl Session {
    pub fn new(project: Project, builds: Builds, words: Vec<OsString>, settings: Settings) -> Self {
        let project = Arc::new(project);
        Self { device: Arc::new(Device::new(project.clone(), builds, settings)), project, words }
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    /// The files of the user's own build for which a compiler was first blamed.
    pub fn miscompiled(&self) -> Option<&Arc<Project>> {
        self.device.miscompiled.get().filter(|project| project.has_sources() && !project.makes_program())
    }

    pub fn settings(&self) -> &Settings {
        &self.device.settings
    }

    pub fn progress(&self) -> &Progress {
        &self.device.progress
    }

    /// Gives, whenever it is called and on any thread, all that the session has found.
    pub fn observer(&self) -> impl Fn() -> Report + Send + use<> {
        let device = self.device.clone();
        move || device.journal.so_far()
    }

    /// Shows the observer what was found without running the program.
    pub fn remember(&self, part: &Report) {
        self.device.journal.remember(part.clone());
    }

    /// Runs every launch at one level. The report has the launches that failed and what cuvet could not do.
    pub fn run(self, level: Level) -> Result<Finished, StartError> {
        self.serve(Arc::new(Runner { device: self.device.clone(), level }), None)
    }

    /// Runs the program with every launch checked at every level.
    pub fn check(&self) -> Result<Finished, StartError> {
        self.examine(Task::Check)
    }

    /// As [`Session::run`], and the report has the user's own errors too.
    pub fn sanitize(self, level: Level) -> Result<Finished, StartError> {
        self.examine(Task::Sanitize(level))
    }

    fn examine(&self, task: Task) -> Result<Finished, StartError> {
        let (project, references) = (&self.project, &self.device.modules.references);
        if project.makes_program() {
            project.build()?;
        }
        std::thread::scope(|scope| {
            for build in usual_references(project, task == Task::Check) {
                scope.spawn(move || {
                    // The program's own build is the longest, and is needed first.
                    cuvet_toolchain::lower_priority();
                    project.device_sources().iter().for_each(|source| _ = references.ptx(source, build))
                });
            }
            self.serve(Arc::new(Checker::new(self.device.clone(), task)), Some(task))
        })
    }

    /// With no `task`, nothing is checked.
    fn serve(&self, backend: Arc<dyn Backend>, task: Option<Task>) -> Result<Finished, StartError> {
        let (project, journal) = (&self.project, &self.device.journal);
        let gpu = Gpu::for_sm(project.gpu().number()).ok_or(StartError::UnknownGpu(project.gpu()))?;
        let libraries = cuvet_host::Libraries::install(&project.home().folder("guest")?)?;
        let Some(Prepared { mut command, watch, moves_toolkit }) = self.command(&libraries, task)? else {
            return Ok(Finished { status: None, report: journal.take() });
        };
        if task.is_some() && project.makes_program() {
            self.examine_build(project.build()?);
        }
        if self.device.settings.program_output_to_stderr {
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
        }
        let for_driver = project.clone();
        let assemble = move |ptx: &str| {
            for_driver.link(&[cuvet_toolchain::LinkInput::Ptx(ptx.into())], &[]).map_err(|error| error.to_string())
        };
        let mut options = cuvet_host::Options::new(gpu, libraries, Arc::new(assemble));
        options.devices = self.device.settings.devices;
        options.threads = self.device.settings.threads;
        options.watch_host = task.is_some();
        options.grace = (task == Some(Task::Check)).then_some(BACKGROUND_GRACE);
        options.graph_branches = self.device.settings.limits.graph_branches;
        let for_driver = project.clone();
        options.link =
            Some(Arc::new(move |inputs, flags| for_driver.link(inputs, flags).map_err(|error| error.to_string())));
        options.out_of_time = self.device.settings.clock.as_ref().map(|clock| clock.has_run_out.clone());
        options.moves_toolkit = moves_toolkit;
        let builds = &self.device.modules.builds;
        if !project.makes_program() {
            options.line_lender = Some(Arc::new(HostLines::new(project.clone(), builds.clone())));
        }
        options.runtime_version =
            project.makes_program().then(|| project.toolchain().ok()?.runtime_version()).flatten();
        let hook = (!project.makes_program())
            .then(|| Hook::install(project.home(), &mut command, task.is_some()))
            .transpose()?;
        let ending = cuvet_host::serve(command, options, backend)?;
        for note in hook.iter().filter(|_| task.is_some()).flat_map(|hook| self.device.python.notes(hook)) {
            journal.finding(When::END, note);
        }
        if self.device.settings.is_out_of_time() {
            journal.gap(When::END, explain::out_of_time());
        } else if ending.killed > 0 {
            let what = format!("{} process{}", ending.killed, if ending.killed == 1 { "" } else { "es" });
            journal.gap(When::END, Gap::new(Reason::NotRun, format!("the rest of {what}"), "the command ended first"));
        }
        let mut report = journal.take();
        if task == Some(Task::Check) {
            let failed = watch.filter(|_| !ending.status.success()).map(|watch| watch.unfinished()).unwrap_or_default();
            for (part, finding) in faults_in_build(project, builds, &failed) {
                self.device.miscompiled.get_or_init(|| Arc::new(part));
                report.push(finding);
            }
            let has_build_failed = !failed.is_empty() && ending.succeeded == ending.processes;
            let (status, used_cuda) = (ending.status, ending.processes > 0);
            Exit { status, used_cuda, is_command: !project.makes_program(), has_build_failed }.explain(&mut report);
        }
        Ok(Finished { status: Some(ending.status), report })
    }

    fn examine_build(&self, build: &Build) {
        let Device { modules, settings, journal, .. } = &*self.device;
        let mut report = compare_definitions(build, &modules.references, &settings.suppressions.namespaces());
        report.targets.unloadable_default = build.unloadable_default().map(|arch| arch.to_string());
        journal.add(When::START, report);
    }

    /// `None` if the build failed in a way that the journal now tells.
    fn command(&self, libraries: &cuvet_host::Libraries, task: Option<Task>) -> Result<Option<Prepared>, StartError> {
        let (project, journal) = (&self.project, &self.device.journal);
        if project.ptx_file().is_some() {
            return Err(StartError::NoMain);
        }
        if !project.makes_program() {
            return Prepared::of_users(project, &self.device.modules.builds, libraries, &self.words).map(Some);
        }
        let major = project.toolchain()?.cuda_major();
        let stubs = libraries.stubs(major).ok_or(StartError::UnknownRuntime(major))?;
        let meanwhile = |objects: &[&Path]| {
            // Of several files, some may never have a kernel launched.
            if let ([object], Some(Task::Check)) = (objects, task) {
                disassemble_early(project, object);
            }
        };
        match project
            .build()?
            .program_overlapping(&stubs, meanwhile)
            .map_err(|error| explain::build_trouble(project, error))
        {
            Ok(program) => return Prepared::of_own(project, &program.path, &self.words).map(Some),
            Err(BuildTrouble::Fault(finding)) => journal.finding(When::START, finding),
            Err(BuildTrouble::Gap(gap)) => journal.gap(When::START, gap),
            Err(BuildTrouble::Other(hung @ cuvet_toolchain::Error::Hung { .. })) => {
                journal.gap(When::START, Gap::new(Reason::Timeout, "the program", hung.to_string()));
            }
            Err(BuildTrouble::Other(cuvet_toolchain::Error::Link { undefined, .. }))
                if undefined.iter().any(|name| name == "main") =>
            {
                return Err(StartError::NoMain);
            }
            Err(BuildTrouble::Other(error)) => return Err(error.into()),
        }
        Ok(None)
    }
}

impl Finished {
    /// As a shell would give it.
    pub fn exit_status(&self) -> Option<u8> {
        let status = self.status?;
        status.code().or(status.signal().map(|signal| 128 + signal)).map(|code| code as u8)
    }
}
