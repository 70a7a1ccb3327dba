//! `cuvet check`: a verdict.

use std::io::{self, IsTerminal, Write};
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use cuvet_check::{Clock, Settings, StartError};
use cuvet_device::Gpu;
use cuvet_gpu::Hardware;
use cuvet_inputs::Exploration;
use cuvet_report::{Gap, Limits, Reason, Report, Severity, Stage, Verdict};
use cuvet_toolchain::{Arch, Home, IoContext, Toolchain};
use cuvet_triage::{Trial, Versions, Workaround, blames_compiler};

use crate::inputs::Inputs;
use crate::interruption::{Interruption, cut_short, findings_of};
use crate::options::{Format, Options};

#[derive(Args, Debug)]
pub(crate) struct Check {
    #[command(flatten)]
    options: Options,

    /// Run all of every launch at the source level too, and lift the limits that drop a check, however long that takes
    #[arg(long)]
    thorough: bool,

    /// Run each launch again on this machine's GPU, as a fourth level
    #[arg(long)]
    gpu: bool,

    /// Check only the kernels whose name holds this
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,

    /// Check only the first N launches of each kernel
    #[arg(long, value_name = "N")]
    launches: Option<NonZeroU64>,

    /// Stop after this long, not counting builds, and report on what has run
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,

    /// The grid of generated launches
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = shape)]
    grid: Option<[u32; 3]>,

    /// The block of generated launches
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = shape)]
    block: Option<[u32; 3]>,

    /// The seed of generated launches
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,

    /// Check this saved launch in place of the program
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,

    /// Look for a workaround to any fault of a compiler, and download other versions for that
    #[arg(long)]
    workaround: bool,

    /// Do not run the program again to find a workaround to a crash or to a fault of the front end
    #[arg(long, conflicts_with = "workaround")]
    no_workaround: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Check {
    pub(crate) fn execute(self) -> Result<u8> {
        self.replay.iter().try_for_each(|path| path.metadata().cannot_read_input(path).map(drop))?;
        let (mut architectures, hardware) = (self.options.architectures(), self.open_gpu()?);
        if architectures.is_empty() {
            architectures.push(hardware.as_ref().map_or_else(|| self.inputs.fitting_arch(), |gpu| Arch::new(gpu.sm())));
        }
        let model = |arch: Arch| Gpu::for_sm(arch.number()).map(|gpu| (arch, gpu)).ok_or(StartError::UnknownGpu(arch));
        let models = architectures.into_iter().map(model).collect::<Result<Vec<_>, _>>()?;
        let (interruption, mut runs, mut errors) = (Interruption::watch()?, Vec::new(), Vec::new());
        for (arch, gpu) in models {
            let options = self.options.for_arch(arch);
            let named = move |mut report: Report| {
                report.name_architecture(arch.to_string(), gpu.is_hardware_checked());
                report
            };
            let on_interruption = |so_far: Box<dyn FnOnce() -> Report + Send>| {
                let (options, mut runs, words) = (options.clone(), runs.clone(), self.inputs.words());
                interruption.prepare(move || {
                    runs.push(named(cut_short(so_far())));
                    _ = options.print(&Report::across(runs), &words);
                })
            };
            let outcome = self.check(&options, hardware.clone().filter(|real| real.sm() == gpu.sm), on_interruption);
            runs.push(named(outcome.unwrap_or_else(|error| {
                let gaps = vec![Gap::new(Reason::Unavailable, "the program", first_complaint(&error))];
                errors.push(error);
                Report { gaps, ..Report::default() }
            })));
        }
        interruption.finish();
        if errors.len() == runs.len() {
            return Err(errors.swap_remove(0));
        }
        let report = Report::across(runs);
        self.options.print(&report, &self.inputs.words())?;
        Ok(report.exit_status())
    }

    fn open_gpu(&self) -> Result<Option<Arc<Hardware>>> {
        if !self.gpu {
            return Ok(None);
        }
        let mut worker = Command::new(std::env::current_exe()?);
        worker.arg("gpu-worker");
        let (hardware, named) = (Hardware::open(worker)?, self.options.architectures());
        let (name, sm) = (hardware.name(), hardware.sm());
        ensure!(
            named.is_empty() || named.iter().any(|arch| arch.number() == sm),
            "the {name} is an sm_{sm} GPU, which --arch does not name; leave --arch out"
        );
        Ok(Some(Arc::new(hardware)))
    }

    /// On the one architecture that `options` names. `on_interruption` is told how to get what has been found.
    fn check(
        &self,
        options: &Options,
        gpu: Option<Arc<Hardware>>,
        on_interruption: impl Fn(Box<dyn FnOnce() -> Report + Send>),
    ) -> Result<Report> {
        // Whoever limits the check does not want the whole program run several times more.
        let is_limited = self.kernel.is_some() || self.launches.is_some() || self.timeout.is_some();
        let config = self.inputs.config()?;
        let settings = Settings {
            limits: if self.thorough { Limits::DEFAULT.thorough() } else { Limits::DEFAULT },
            program_output_to_stderr: options.format != Format::Human,
            shows_progress: true,
            kernel: self.kernel.clone(),
            launches: self.launches.map(u64::from),
            clock: self.timeout.map(|seconds| Arc::new(Clock::new(seconds.get()))),
            on_launch: Some(cuvet_triage::cc::keep_failing_launches(Home::from_env()?)),
            gpu,
            ..options.settings()?.for_project(&config)
        };
        let trial = self.workaround.then(|| self.inputs.trial(options)).transpose()?;
        let how = Exploration { grid: self.grid, block: self.block, seed: self.seed, ..Exploration::default() };
        let session = self.inputs.session(options, settings)?;
        on_interruption(Box::new(findings_of(&session, &config)));
        let mut report = match &self.replay {
            Some(path) => cuvet_inputs::replay(&session, path)?,
            None => cuvet_inputs::check(&session, &how)?,
        };
        session.progress().finish();
        report.silence(&config);
        if let Some(name) = &self.kernel
            && (report.verdict(), report.coverage.seen, report.gaps.len()) == (Verdict::Inconclusive, 0, 0)
        {
            let why = format!("the program launched no kernel with `{name}` in its name, which --kernel asks for");
            report.push_gap(Gap::new(Reason::NotRun, "the device code", why));
        }
        let search = match report.verdict() {
            Verdict::Fault(Stage::FrontEnd | Stage::Ptxas | Stage::CompilerCrash) if self.workaround => {
                trial.map(|trial| (trial, Versions::All))
            }
            Verdict::Fault(Stage::FrontEnd | Stage::CompilerCrash) if !self.no_workaround && !is_limited => {
                self.inputs.trial(options).ok().map(|trial| (trial, Versions::Installed))
            }
            _ => None,
        };
        if let Some(((toolchain, trial), versions)) = search
            && let Some(error) = report.findings.iter_mut().find(|finding| finding.severity == Severity::Error)
        {
            error.notes.push(workaround_note(&toolchain, &trial, versions));
        }
        Ok(report)
    }
}

fn workaround_note(toolchain: &Toolchain, trial: &Trial, versions: Versions) -> String {
    if io::stderr().is_terminal() {
        _ = writeln!(io::stderr(), "running the program again to find a workaround; --no-workaround skips this");
    }
    // A trial has no standard input, and a program that then does nothing would make any flag look right.
    if !trial.run().is_ok_and(|report| blames_compiler(&report)) {
        return "no workaround was tried, since the fault does not show again without standard input and options"
            .into();
    }
    match (Workaround::find(toolchain, trial, versions), versions) {
        (Some(way), _) => format!("workaround, tried: {way}"),
        (None, Versions::All) => "no optimisation level and no other version gets it right".into(),
        (None, Versions::Installed) => {
            "no optimisation level and no installed version gets it right; --workaround downloads and tries others"
                .into()
        }
    }
}

/// Why the program could not be built for one of several architectures.
fn first_complaint(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    let line = text.lines().find(|line| line.contains("error") || line.contains("fatal")).or(text.lines().next());
    line.unwrap_or_default().trim().into()
}

fn shape(text: &str) -> Result<[u32; 3], String> {
    let sizes: Result<Vec<NonZeroU32>, _> = text.split([',', 'x']).map(|size| size.trim().parse()).collect();
    match sizes {
        Ok(sizes) if sizes.len() <= 3 => Ok(std::array::from_fn(|axis| sizes.get(axis).map_or(1, |size| size.get()))),
        _ => Err("give one to three sizes above 0, such as 16,16".into()),
    }
}
