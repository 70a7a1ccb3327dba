//! The device behind `cuvet run`: one level, on the real memory.

use cuvet_engine::{Schedule, Unfinished, View};
use cuvet_host::{Backend, Event, EventKind, Launch, LaunchOutcome};
use cuvet_report::Gap;

use crate::code::Form;
use crate::job::{Job, refused, seen_by_program};
use crate::session::Device;
use crate::{Level, explain};

pub(crate) struct Runner {
    pub(crate) device: std::sync::Arc<Device>,
    pub(crate) level: Level,
}

impl Backend for Runner {
    fn launch(&self, launch: &Launch) -> LaunchOutcome {
        let Device { libraries, journal, settings } = &*self.device;
        let job = Job { launch, library: &libraries.of(launch) };
        let (form, what) = match self.level {
            Level::Ptx => (Form::Ptx, "the PTX"),
            Level::Sass => (Form::Sass, "the SASS"),
        };
        let code = match job.code(form) {
            Ok(code) => code,
            Err(why) => {
                journal.gap(job.when(), Gap::new(format!("{what} of {}", job.name()), &*why).at(job.launch_location()));
                return refused();
            }
        };
        let schedule = Schedule { threads: settings.threads, ..Schedule::default() };
        let ending = job.run(&code, View::Real(&launch.memory), &schedule, None);
        match &ending {
            Ok(outcome) => outcome
                .failure
                .iter()
                .for_each(|failure| journal.finding(job.when(), explain::failure(job, &code, failure))),
            Err(Unfinished::Abandoned) => return LaunchOutcome::default(),
            Err(reason) => journal.gap(job.when(), explain::unfinished(job, &code, what, reason)),
        }
        seen_by_program(&ending)
    }

    fn event(&self, event: Event) {
        // The program may well expect a call to fail.
        if !matches!(event.kind, EventKind::CallFailed { .. }) {
            self.device.note(&event);
        }
    }
}
