//! How a session runs, and how much of it is checked.

use std::sync::Arc;

use cuvet_debuginfo::short_name;
use cuvet_engine::Simd;
use cuvet_gpu::Hardware;
use cuvet_report::{Config, Limits, Report};
use cuvet_sanitize::Suppressions;

use super::Clock;
use crate::saved_launch::SavedLaunch;

/// Is shown each checked launch: its part of the report, its PTX, and a way to copy its input.
pub type LaunchHook = dyn Fn(&Report, &[&str], &dyn Fn() -> SavedLaunch) + Send + Sync;

#[derive(Clone)]
pub struct Settings {
    /// How many host threads run a launch.
    pub threads: usize,
    /// How many GPUs are modelled, if the user has said.
    pub devices: Option<usize>,
    pub simd: Simd,
    pub limits: Limits,
    pub suppressions: Arc<Suppressions>,
    /// Says which errors the user has accepted, so that a check goes on past them.
    pub config: Arc<Config>,
    /// A run at the PTX level uses the SASS of a kernel that has no PTX, and says so.
    pub sass_may_stand_in: bool,
    /// Keeps standard output free for a report.
    pub program_output_to_stderr: bool,
    pub shows_progress: bool,
    /// Only kernels whose name holds this are checked.
    pub kernel: Option<String>,
    /// Only so many launches of each kernel are checked.
    pub launches: Option<u64>,
    /// The program is killed when it runs out.
    pub clock: Option<Arc<Clock>>,
    /// It is not called for a launch that equals an earlier one with no findings.
    pub on_launch: Option<Arc<LaunchHook>>,
    /// Runs each launch again, as a fourth level. It must be of the modelled architecture.
    pub gpu: Option<Arc<Hardware>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: 1,
            devices: None,
            simd: Simd::widest(),
            limits: Limits::DEFAULT,
            suppressions: Arc::default(),
            config: Arc::default(),
            sass_may_stand_in: false,
            program_output_to_stderr: false,
            shows_progress: false,
            kernel: None,
            launches: None,
            clock: None,
            on_launch: None,
            gpu: None,
        }
    }
}

impl Settings {
    /// With the libraries and silences that a project's `cuvet.toml` names.
    pub fn for_project(self, config: &Config) -> Self {
        Self { suppressions: Arc::new(Suppressions::new(config.libraries())), config: Arc::new(config.clone()), ..self }
    }

    pub fn is_out_of_time(&self) -> bool {
        self.clock.as_deref().is_some_and(Clock::has_run_out)
    }

    pub fn selects(&self, mangled: &str) -> bool {
        self.kernel.as_ref().is_none_or(|wanted| mangled.contains(wanted) || short_name(mangled).contains(wanted))
    }
}
