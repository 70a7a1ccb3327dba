//! `cuvet run`: the program as on a GPU. Its streams and exit status are its own, and cuvet speaks on stderr.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use cuvet_check::Clock;
use cuvet_report::Report;

use crate::inputs::Inputs;
use crate::interruption::{Interruption, cut_short, findings_of};
use crate::options::{Format, Options};

pub(crate) const COULD_NOT_RUN: u8 = 125;

#[derive(Args, Debug)]
#[command(mut_args = |one| if one.get_id() == "inputs" { one.help("Source files, or one executable") } else { one })]
pub(crate) struct Run {
    #[command(flatten)]
    options: Options,

    /// Which code runs [default: ptx, and sass for a kernel that has no PTX]
    #[arg(long, value_enum)]
    level: Option<Level>,

    /// Also look for memory errors, races and undefined behaviour
    #[arg(long)]
    sanitize: bool,

    /// Stop the program after this long, not counting builds
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,

    #[command(flatten)]
    inputs: Inputs,
}

#[derive(ValueEnum, Clone, Copy, Debug, Default)]
enum Level {
    /// What the PTX means
    #[default]
    Ptx,
    /// What the GPU would do, faults of ptxas included
    Sass,
}

impl Run {
    pub(crate) fn execute(self) -> Result<u8> {
        let level = match self.level.unwrap_or_default() {
            Level::Ptx => cuvet_check::Level::Ptx,
            Level::Sass => cuvet_check::Level::Sass,
        };
        let config = self.inputs.config()?;
        let settings = cuvet_check::Settings {
            clock: self.timeout.map(|seconds| Arc::new(Clock::new(seconds.get()))),
            sass_may_stand_in: self.level.is_none(),
            ..self.options.settings()?.for_project(&config)
        };
        let session = self.inputs.session(&self.options, settings)?;
        let (interruption, so_far, format) =
            (Interruption::watch()?, findings_of(&session, &config), self.options.format);
        let words = self.inputs.words();
        interruption.prepare(move || {
            Some(so_far()).filter(has_news).into_iter().for_each(|report| print(&cut_short(report), format, &words))
        });
        let finished = if self.sanitize { session.sanitize(level) } else { session.run(level) };
        interruption.finish();
        let mut finished = finished?;
        finished.report.silence(&config);
        let report = &finished.report;
        if has_news(report) {
            print(report, format, &self.inputs.words());
        }
        Ok(finished.exit_status().filter(|_| report.gaps.is_empty()).unwrap_or(COULD_NOT_RUN))
    }
}

pub(crate) fn has_news(report: &Report) -> bool {
    !report.findings.is_empty() || !report.gaps.is_empty()
}

/// The program's status matters more than a closed stderr.
pub(crate) fn print(report: &Report, format: Format, named: &[PathBuf]) {
    _ = match format {
        Format::Human => report.write_findings(io::stderr()),
        Format::Json => writeln!(io::stderr(), "{}", report.to_json()),
        Format::Sarif => writeln!(io::stderr(), "{}", report.to_sarif(named, crate::explain::help)),
    };
}
