//! `cuvet cc`: an nvcc that checks and repairs its output.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, bail};
use clap::Args;
use cuvet_toolchain::{Home, PROBE_VARIABLE};

#[derive(Args, Debug)]
#[command(disable_help_flag = true)]
pub(crate) struct Cc {
    /// Whatever nvcc takes
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "NVCC_ARGUMENTS")]
    arguments: Vec<OsString>,
}

impl Cc {
    pub(crate) fn execute(self) -> Result<u8> {
        if env::var_os(PROBE_VARIABLE).is_some() {
            bail!("{PROBE_VARIABLE} is set, so another cuvet is looking for a real nvcc");
        }
        let mut nvcc = cuvet_triage::cc::command(&Home::from_env()?, &env::current_exe()?, &self.arguments)?;
        Err(nvcc.exec()).with_context(|| format!("cannot run {}", nvcc.get_program().display()))
    }
}
