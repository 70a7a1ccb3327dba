//! `cuvet prove`: whether the SASS does what the PTX says, for every input.

use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use cuvet_check::{Clock, Settings, StartError};
use cuvet_device::Gpu;
use cuvet_inputs::Exploration;
use cuvet_report::Report;

use crate::inputs::Inputs;
use crate::options::Options;

#[derive(Args, Debug)]
#[command(mut_args(Inputs::describe_for_proofs))]
pub(crate) struct Prove {
    #[command(flatten)]
    options: Options,

    /// Prove only the kernels whose name holds this
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,

    /// Start on no further kernel after this long, not counting builds
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,

    /// The seed of the launches that are tried on a kernel
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,

    #[command(flatten)]
    inputs: Inputs,
}

impl Prove {
    pub(crate) fn execute(self) -> Result<u8> {
        ensure!(self.inputs.are_sources(), "name source files or a PTX file, since `prove` runs no program");
        let (config, mut architectures) = (self.inputs.config()?, self.options.architectures());
        if architectures.is_empty() {
            architectures.push(self.inputs.fitting_arch());
        }
        let mut runs = Vec::new();
        for arch in architectures {
            let (gpu, options) =
                (Gpu::for_sm(arch.number()).ok_or(StartError::UnknownGpu(arch))?, self.options.for_arch(arch));
            let settings = Settings {
                shows_progress: true,
                kernel: self.kernel.clone(),
                clock: self.timeout.map(|seconds| Arc::new(Clock::new(seconds.get()))),
                ..options.settings()?.for_project(&config)
            };
            let session = self.inputs.session(&options, settings)?;
            let mut report = cuvet_inputs::prove(&session, &Exploration { seed: self.seed, ..Exploration::default() })?;
            session.progress().finish();
            report.name_architecture(arch.to_string(), gpu.is_hardware_checked());
            runs.push(report);
        }
        let report = Report::across(runs);
        self.options.print(&report, &self.inputs.words())?;
        Ok(report.exit_status())
    }
}
