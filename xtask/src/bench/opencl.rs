//! The same kernels under PoCL, which compiles them for the processor, and Oclgrind, which checks them.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::timing::{Bench, Time, best, figure, succeed};

const POCL_DRIVER: &str = "/etc/OpenCL/vendors/pocl.icd";
/// Oclgrind would take hours, so it does this share of the work, and its time is scaled up.
const OCLGRIND_SHARE: f64 = 0.004;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Peer {
    Pocl,
    Oclgrind,
}

pub(super) struct Peers<'a> {
    pub(super) bench: &'a Bench,
    /// `None` if it cannot be built, for want of OpenCL's headers.
    pub(super) runner: OnceCell<Option<PathBuf>>,
}

impl Peers<'_> {
    fn runner(&self) -> Option<&PathBuf> {
        self.runner.get_or_init(|| self.bench.build("runner", &["-lOpenCL"]).ok()).as_ref()
    }

    pub(super) fn is_installed(&self, peer: Peer) -> bool {
        let is_installed = self.runner().is_some()
            && match peer {
                Peer::Pocl => PathBuf::from(POCL_DRIVER).exists(),
                Peer::Oclgrind => succeed(Command::new("oclgrind").arg("--version")).is_ok(),
            };
        if !is_installed {
            println!("{peer:?} is left out, since it or OpenCL's headers are not installed");
        }
        is_installed
    }

    /// On one thread.
    pub(super) fn time(&self, peer: Peer, kernel: &str, checksum: &str) -> Result<Time> {
        let runner = self.runner().context("cannot build runner.c")?;
        if peer == Peer::Pocl {
            let variables =
                [("OCL_ICD_VENDORS", POCL_DRIVER), ("POCL_MAX_PTHREAD_COUNT", "1"), ("POCL_CPU_MAX_CU_COUNT", "1")];
            return best(Command::new(runner).arg(kernel).envs(variables).current_dir(&self.bench.folder), checksum);
        }
        let mut command = Command::new("oclgrind");
        command.args(["--data-races", "--uninitialized", "--num-threads", "1"]).arg(runner).arg(kernel);
        command.arg(OCLGRIND_SHARE.to_string()).env("BENCH_NO_WARMUP", "1").current_dir(&self.bench.folder);
        let seconds = figure(&succeed(&mut command)?, "kernel_seconds")? / OCLGRIND_SHARE;
        Ok(Time { kernel: seconds, wall: seconds })
    }
}
