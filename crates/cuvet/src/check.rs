//! `cuvet check`: a verdict.

use anyhow::Result;
use clap::Args;
use cuvet_check::Settings;

use crate::inputs::Inputs;
use crate::options::{Format, Options};

#[derive(Args, Debug)]
pub(crate) struct Check {
    #[command(flatten)]
    options: Options,

    /// Run all of every launch at the source level too, however long that takes
    #[arg(long)]
    thorough: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Check {
    pub(crate) fn execute(self) -> Result<u8> {
        let program_output_to_stderr = self.options.format != Format::Human;
        let settings = Settings { thorough: self.thorough, program_output_to_stderr, ..self.options.settings()? };
        let config = self.inputs.config()?;
        let mut report = self.inputs.session(&self.options, settings)?.check()?.report;
        report.silence(&config);
        self.options.print(&report)?;
        Ok(report.exit_status())
    }
}
