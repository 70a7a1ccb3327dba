//! `cuvet reduce`: a bug report.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use cuvet_triage::reduce::{Reduced, reduce};
use serde_json::json;

use crate::inputs::Inputs;
use crate::options::{Format, Options};

#[derive(Args, Debug)]
pub(crate) struct Reduce {
    #[command(flatten)]
    options: Options,

    /// The folder for reduced.cu, reduced.ptx and REPORT.md
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    #[command(flatten)]
    inputs: Inputs,
}

impl Reduce {
    pub(crate) fn execute(self) -> Result<u8> {
        if self.options.format == Format::Sarif {
            bail!("`cuvet reduce` has no SARIF form; use --format json");
        }
        let (program, threads) = (self.inputs.program(&self.options)?, self.options.settings()?.threads);
        let progress = |step: &str| _ = writeln!(io::stderr(), "{step}");
        let Reduced { verdict, files, instructions } =
            reduce(&program, std::env::current_exe()?, &self.out, threads, self.options.devices, &progress)?;
        let files: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
        if self.options.format == Format::Json {
            let report = json!({"format": 1, "verdict": verdict, "files": files, "instructions": instructions});
            writeln!(io::stdout(), "{report:#}")?;
        } else {
            writeln!(io::stdout(), "verdict: {verdict}\nwrote {}", files.join(", "))?;
        }
        Ok(0)
    }
}
