//! `cuvet build`: the user's own build, recorded. The hidden commands are those that run beside its compilers.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use cuvet_builds::Ending;
use cuvet_check::{Level, Settings};
use cuvet_host::DRIVER_STUB;
use cuvet_toolchain::{Home, Toolkit};

use crate::inputs::Inputs;
use crate::options::{Format, Options};
use crate::run::{COULD_NOT_RUN, has_news, print};

#[derive(Args, Debug)]
#[command(mut_args = Options::describe_for_builds)]
pub(crate) struct Build {
    #[command(flatten)]
    options: Options,

    /// The build, such as `make` or `cmake --build build`
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Build {
    /// A build may run CUDA programs, to detect the GPU or to list its tests, so it has the reference device too.
    pub(crate) fn execute(self) -> Result<u8> {
        let settings = Settings { sass_may_stand_in: true, ..self.options.settings()? };
        let finished = Inputs::of_command(self.command).session(&self.options, settings)?.run(Level::Ptx)?;
        if has_news(&finished.report) {
            print(&finished.report, Format::Human, &[]);
        }
        Ok(finished.exit_status().unwrap_or(COULD_NOT_RUN))
    }
}

#[derive(Subcommand)]
pub(crate) enum BuildStep {
    /// Record a compiler that has ended
    #[command(hide = true)]
    Record {
        /// When it began, in nanoseconds since 1970, if it succeeded
        #[arg(long)]
        started: Option<u64>,
        #[arg(last = true)]
        words: Vec<OsString>,
    },
    /// Install what a host compiler needs of the toolkit
    #[command(hide = true)]
    FillToolkit {
        toolkit: PathBuf,
        #[arg(last = true)]
        words: Vec<OsString>,
    },
    /// Run a program of the toolkit
    #[command(hide = true)]
    Tool {
        toolkit: PathBuf,
        name: String,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
}

impl BuildStep {
    pub(crate) fn run(self) -> Result<()> {
        // `--timeout` knows a build's time by the names of its processes.
        _ = std::fs::write("/proc/self/comm", "cuvet-tool");
        match self {
            Self::Record { started, words } => {
                let started = started.map(|nanoseconds| UNIX_EPOCH + Duration::from_nanos(nanoseconds));
                let ending = started.map_or(Ending::Unfinished, |started| Ending::Succeeded { started });
                let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into()).collect();
                let recorded = cuvet_builds::record(&Home::from_env()?, &words, ending);
                // A compiler that has failed has said why.
                recorded
                    .or_else(|error| started.map_or(Ok(()), |_| Err(error)))
                    .context("cuvet cannot record this build")
            }
            Self::FillToolkit { toolkit, words } => Ok(Toolkit::open(&toolkit)?.fill(&words, DRIVER_STUB)?),
            Self::Tool { toolkit, name, arguments } => {
                let toolkit = Toolkit::open(&toolkit)?;
                toolkit.fill(&arguments, DRIVER_STUB)?;
                let mut tool = toolkit.command(&name, &arguments)?;
                Err(tool.exec()).with_context(|| format!("cannot run {}", tool.get_program().display()))
            }
        }
    }
}
