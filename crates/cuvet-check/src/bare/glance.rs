//! One run of one level, with no sanitizers and no confirmation, for kernels that are known to be well defined.

use std::time::Duration;

use cuvet_engine::{Schedule, Unfinished, View};

use super::Bare;
use crate::code::Form;
use crate::explain;
use crate::specimen::{Specimen, SpecimenError};

const MOST_STEPS: u64 = 1 << 21;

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
pub enum Glance {
    /// The allocations' bytes, one after another.
    Ended(Vec<u8>),
    /// What the kernel does wrong, as in "can never finish".
    Failed(String),
    /// Why cuvet could not run it.
    Unknown(String),
}

impl Bare {
    /// A launch that takes more than two million steps counts as one that can never finish.
    pub fn glance(&self, specimen: &Specimen, tier: Tier) -> Result<Glance, SpecimenError> {
        let staged = specimen.stage(&self.module, &self.memory)?;
        let form = match tier {
            Tier::Source => Form::SOURCE,
            Tier::Ptx => Form::Ptx,
            Tier::Sass | Tier::SassLateFirst => Form::Sass,
        };
        let schedule = Schedule {
            late_branch_first: tier == Tier::SassLateFirst,
            step_limit: MOST_STEPS,
            patience: Duration::from_millis(200),
            ..Schedule::default()
        };
        let ending = self.with_job(&staged.launch, |job| {
            job.code(form).map(|code| job.run(&code, View::Real(&self.memory), &schedule, None))
        });
        Ok(match ending.map(|ending| ending.map(|outcome| outcome.failure)) {
            Err(why) => Glance::Unknown(why.to_string()),
            Ok(Err(Unfinished::StepLimit | Unfinished::Stalled(_))) => Glance::Failed("can never finish".into()),
            Ok(Err(reason)) => Glance::Unknown(reason.to_string()),
            Ok(Ok(Some(failure))) => Glance::Failed(explain::what_happens(&failure)),
            Ok(Ok(None)) => {
                let mut bytes = Vec::new();
                for allocation in &specimen.allocations {
                    let start = bytes.len();
                    bytes.resize(start + allocation.size as usize, 0);
                    let read = self.memory.read(allocation.address, &mut bytes[start..]);
                    read.map_err(|error| SpecimenError(error.to_string()))?;
                }
                Glance::Ended(bytes)
            }
        })
    }
}
