//! One run of one level, with no sanitizers and no confirmation, for kernels that are known to be well defined.

use std::time::Duration;

use cuvet_engine::{Schedule, Unfinished, View};

use super::Harness;
use crate::code::Variant;
use crate::explain;
use crate::saved_launch::{SavedLaunch, SavedLaunchError};

const MAX_STEPS: u64 = 1 << 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// Only if the project has sources.
    Source,
    Ptx,
    Sass,
    /// With the diverged threads that are latest in the code going first.
    SassLateFirst,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UncheckedRun {
    /// The allocations' bytes, one after another.
    Ended(Vec<u8>),
    /// What the kernel does wrong, as in "can never finish".
    Failed(String),
    /// Why cuvet could not run it.
    Unknown(String),
}

impl Harness {
    /// A launch that takes more than two million steps counts as one that can never finish.
    pub fn run_unchecked(&self, saved_launch: &SavedLaunch, tier: Tier) -> Result<UncheckedRun, SavedLaunchError> {
        let staged = saved_launch.stage(&self.module, &self.memory)?;
        let variant = match tier {
            Tier::Source => Variant::SOURCE,
            Tier::Ptx => Variant::Ptx,
            Tier::Sass | Tier::SassLateFirst => Variant::Sass,
        };
        let schedule = Schedule {
            late_branch_first: tier == Tier::SassLateFirst,
            step_limit: MAX_STEPS,
            timeout: Duration::from_millis(200),
            ..Schedule::default()
        };
        let ending = self.with_job(&staged.launch, |job| {
            job.code(variant).map(|code| job.run(&code, View::Real(&self.memory), &schedule, None))
        });
        Ok(match ending.map(|ending| ending.map(|outcome| outcome.failure)) {
            Err(why) => UncheckedRun::Unknown(why.to_string()),
            Ok(Err(Unfinished::StepLimit | Unfinished::Stalled(_))) => UncheckedRun::Failed("can never finish".into()),
            Ok(Err(reason)) => UncheckedRun::Unknown(reason.to_string()),
            Ok(Ok(Some(failure))) => UncheckedRun::Failed(explain::what_happens(&failure)),
            Ok(Ok(None)) => {
                let mut bytes = Vec::new();
                for allocation in &saved_launch.allocations {
                    let start = bytes.len();
                    bytes.resize(start + allocation.size as usize, 0);
                    let read = self.memory.read(allocation.address, &mut bytes[start..]);
                    read.map_err(|error| SavedLaunchError(error.to_string()))?;
                }
                UncheckedRun::Ended(bytes)
            }
        })
    }
}
